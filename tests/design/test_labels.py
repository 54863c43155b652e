import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray
from click.testing import CliRunner
from spec.small_vocabulary import bound, encoded

import modelspec as ms
from modelspec.cli import main
from modelspec.design import read_table
from modelspec.errors import DataError, ModelspecWarning

LONG = [10**17 + 1, 10**17 + 2, 10**17 + 3]


def table(codes):
    return pd.DataFrame({"y": np.sin(np.arange(4 * len(codes))), "k": pd.Series(codes * 4, dtype=object)})


def saved(folder, codes):
    table(codes).to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


def levels(source):
    return [label[5:-1] for label in encoded(bound("y ~ 0 + C(k)", source))[0]]


@pytest.mark.parametrize("codes", [["1.1", "1.10", "2.5", "10.5"], ["01", "1", "2"], ["250.0", "250.00", "401.9"]])
def test_codes_that_are_one_number_stay_apart(tmp_path, codes):
    path, frame = saved(tmp_path, codes), table(codes)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.assign(k=frame.k.str.replace(".", ",")).to_csv(tmp_path / "b.csv", sep=";", decimal=",")
    for source in (frame, path, read_table(path), tmp_path / "a.xlsx", tmp_path / "b.csv"):
        with pytest.warns(ModelspecWarning, match=f"'{codes[0]}' and '{codes[1]}', which are the same number"):
            assert levels(source) == codes
    assert bound("y ~ k", read_table(path)).frame.k.tolist() == [float(code) for code in codes] * 4


@pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")
def test_every_entry_point_finds_a_clash_far_down_a_file(tmp_path):
    codes = [f"{number}.1" for number in range(10_001)] + ["1.10"]
    path, formula = tmp_path / "a.csv", "y ~ 1 | cluster(k)"
    table(codes).to_csv(path)
    (tmp_path / "a.toml").write_text(f'[data]\npath = "a.csv"\n[models]\na = "{formula}"\n')
    assert bound(formula, read_table(path, labels=["k"])).clusters.max() + 1 == len(codes)
    fit = ms.fit(formula, path)
    assert fit.rows.clusters == ms.compare({"a": formula}, path, workers=1).fits["a"].rows.clusters == len(codes)
    printed = CliRunner().invoke(main, ["fit", formula, str(path), "--format", "json"]).stdout
    assert json.loads(printed)["rows"]["clusters"] == len(codes)
    with pytest.warns(ModelspecWarning, match="kept apart"):
        ms.check(tmp_path / "a.toml")


@pytest.mark.parametrize(("common", "late"), [("1.1", "1.10"), ("01", "1")])
def test_repeated_codes_are_checked_to_the_end_without_a_formula(tmp_path, common, late):
    assert read_table(saved(tmp_path, [common] * 10_001 + [late])).k.nunique() == 2


def test_a_whole_number_with_and_without_a_point_is_refused(tmp_path):
    path = saved(tmp_path, ["1", "1.0", "2"])
    with pytest.raises(DataError, match=r"`k` holds both '1' and '1\.0', which are the same number"):
        levels(path)
    assert levels(read_table(path).astype({"k": "category"})) == ["1", "1.0", "2"]


@pytest.mark.parametrize("codes", [["10", "01", "02"], ["10.0", "1.0", "2.0"], ["10", "+1", "1", "2.00"]])
def test_ordinary_codes_are_numbers(tmp_path, codes):
    labels = encoded(bound("y ~ C(k, ref=2)", saved(tmp_path, codes)))[0]
    assert labels[1:] == ("C(k, ref=2)[T.1]", "C(k, ref=2)[T.10]")


@pytest.mark.parametrize("codes", [["1.1", "1.10", "2"], LONG])
def test_labels_do_not_merge_where_they_are_also_numbers(tmp_path, codes):
    with pytest.raises(DataError, match="both as labels and as numbers"):
        bound("y ~ k | cluster(k)", saved(tmp_path, codes))


def test_signed_zeros_and_missing_codes_are_no_clash(tmp_path):
    column = read_table(saved(tmp_path, ["-0.0", "0.0", "-99", "-99.0", "1.5"]), missing=["-99"]).k
    np.testing.assert_array_equal(column[:5], [0, 0, np.nan, np.nan, 1.5])


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("ids", [LONG, [2**63 + 1, 2**63 + 2], [2**53, 2**53 + 1], [10**24 + 1, 10**24 + 2]])
def test_long_ids_keep_their_digits_beside_a_missing_one(tmp_path, ids):
    frame, path = table([*ids, None]), saved(tmp_path, [*ids, None])
    text = table([*map(str, ids), None])
    text.to_excel(tmp_path / "a.xlsx", index=False)
    sources = [frame, path, read_table(path), text, tmp_path / "a.xlsx", table([*map(Decimal, ids), None])]
    if ids[0] < 2**64:
        typed = frame.astype({"k": "Int64" if ids[0] < 2**63 else "UInt64"})
        pl.from_pandas(typed).write_parquet(tmp_path / "a.parquet")
        sources += [typed, pl.from_pandas(typed), tmp_path / "a.parquet"]
    for source in sources:
        assert levels(source) == list(map(str, ids))


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("code", [-99, 10**17])
def test_a_missing_code_leaves_long_ids_whole(tmp_path, code):
    for source in (table([*LONG, code]).astype({"k": "int64"}), saved(tmp_path, [*LONG, code])):
        assert levels(read_table(source, missing=[code])) == list(map(str, LONG))


@pytest.mark.parametrize("dtype", [float, object])
def test_ids_that_are_already_rounded_are_refused(dtype):
    with pytest.raises(DataError, match="lost their last digits"):
        bound("y ~ 1 | cluster(k)", table([1e17, 2e17]).astype({"k": dtype}))


def test_a_number_in_new_data_does_not_pass_for_one_of_two_levels(tmp_path):
    design = bound("y ~ C(k)", table(["1.1", "1.10", "2"]).astype({"k": "category"}))
    assert design.new_table(table(["1.10"]), ["k"])["k"].values[0] == 1
    assert design.new_table(saved(tmp_path, ["2"]), ["k"])["k"].values[0] == 2
    with pytest.raises(DataError, match=r"could be the level '1\.1' or '1\.10'"):
        design.new_table(saved(tmp_path, ["1.10"]), ["k"])


def test_another_kind_of_frame_is_refused_by_name():
    with pytest.raises(ms.DataError, match="pandas or polars DataFrame or a file's path, not Dataset"):
        ms.read_table(xarray.Dataset({"y": ("row", [1.0, 2.0])}))
