"""One table gives one model, whatever holds it."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import modelspec as ms

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")
WORDS = ["north", "South", "Zürich, ZH", "None", 'the "end"', "a;b", "two\nlines"]


def sample(seed=0, rows=150):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    levels = rng.permutation(WORDS)[:4].tolist()
    frame = pd.DataFrame(
        {
            "y": 1 + x / 2 + rng.normal(size=rows),
            "b": np.where(x + 2 * rng.normal(size=rows) > 0, "yes", "no"),
            "x": x * 10.0 ** rng.integers(-3, 5),
            "n": rng.integers(-3, 40, rows),
            "g": rng.choice(levels, rows),
            "flag": rng.random(rows) < 0.4,
            "site": rng.integers(100, 130, rows),
            "w": rng.uniform(1, 3, rows),
            "day": pd.Timestamp("2021-03-01") + pd.to_timedelta(rng.integers(3, size=rows), "D"),
        }
    )
    lacking = {name: frame[name].mask(rng.random(rows) < 0.1) for name in ("y", "b", "x", "n", "g")}
    return frame.assign(**lacking), levels


def holders(frame, folder, typed=False):
    """Text files and workbooks store no categories, so a `typed` table leaves them out."""
    frame.to_parquet(folder / "a.parquet")
    pl.from_pandas(frame).write_parquet(folder / "b.parquet")
    categories = {name: dict(enumerate(frame[name].cat.categories)) for name in frame.select_dtypes("category")}
    coded = frame.assign(
        **{name: frame[name].cat.codes.replace(-1, np.nan) for name in categories}, flag=1 * frame.flag
    )
    pyreadstat.write_dta(coded, folder / "a.dta", variable_value_labels=categories)
    pyreadstat.write_sav(coded, folder / "a.sav", variable_value_labels=categories)
    if not typed:
        frame.to_excel(folder / "a.xlsx", index=False)
        frame.to_csv(folder / "a.csv", index=False)
        frame.rename(columns=str.upper).to_csv(folder / "b.csv.bz2", sep=";", decimal=",", na_rep="NA")
        frame.to_csv(folder / "c.tsv.xz", sep="\t")
    polars = pl.from_pandas(frame)
    if typed:
        polars = polars.with_columns(pl.col(n).cast(str).cast(pl.Enum(list(c.values()))) for n, c in categories.items())
        polars.write_parquet(folder / "b.parquet")
    return [polars, pa.Table.from_pandas(frame), *sorted(folder.iterdir())]


def assert_same(formula, source, frame):
    got, expected = ms.fit(formula, source), ms.fit(formula, frame)
    assert (got.event, list(got.coef.index)) == (expected.event, list(expected.coef.index)), source
    np.testing.assert_allclose(
        [got.coef, got.se], [expected.coef, expected.se], rtol=1e-6, err_msg=getattr(source, "name", "")
    )


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_random_table_in_every_format(tmp_path, seed, typed):
    frame, levels = sample(seed)
    if typed:
        frame = frame.astype({"g": pd.CategoricalDtype(levels), "b": pd.CategoricalDtype(["yes", "no"])})
    for source in holders(frame, tmp_path, typed):
        assert_same("y ~ x + n + g + flag + C(day) | weights(w) | cluster(site)", source, frame)
        assert_same("b ~ x + g", source, frame)
        with pytest.raises(ms.DataError, match="cannot use dates"):
            ms.Model("y ~ day", source)


@pytest.mark.parametrize("first", ["yes", "no"])
def test_an_unordered_dictionary_does_not_follow_its_first_row(tmp_path, first):
    frame = sample()[0].sort_values("b", ascending=first == "no")[["b", "x"]]
    polars = pl.from_pandas(frame).with_columns(pl.col("b").cast(pl.Categorical))
    polars.write_parquet(tmp_path / "a.parquet")
    arrow = pa.table({"b": pa.array(frame.b).dictionary_encode(), "x": frame.x})
    for source in (polars, tmp_path / "a.parquet", arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_same("b ~ x", source, frame)


def test_integer_categories_and_partitions_in_parquet(tmp_path):
    frame = sample()[0].assign(k=lambda d: pd.Categorical(d.index % 3), year=lambda d: 2000 + d.index % 4)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_parquet(tmp_path / "parts", partition_cols=["year", "k"])
    for name in ("a.parquet", "parts"):
        assert_same("y ~ k + year", tmp_path / name, frame)
        assert len(ms.compare({"a": "y ~ k + year"}, tmp_path / name, workers=1).fits["a"].coef) == 4


@pytest.mark.parametrize("drop", [True, False])
def test_an_index_is_a_column_only_where_the_formula_names_it(tmp_path, drop):
    plain = sample()[0][["y", "x", "site"]]
    frame = plain.set_index("site", drop=drop, append=True)
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        assert_same("y ~ .", source, frame.reset_index(drop=True))
        assert_same("y ~ x | cluster(site)", source, plain)
    assert ("site" in frame) != drop


def test_unused_columns_never_stop_a_fit(tmp_path):
    frame = sample()[0][["y", "x"]]
    number = pl.int_range(pl.len())
    odd = pl.from_pandas(frame).with_columns(
        time=number.cast(pl.Time),
        far=(number + 99_999_999).cast(pl.Date),
        span=number.cast(pl.Duration("ns")),
        times=pl.concat_list(number.cast(pl.Time)),
    )
    wide = odd.with_columns(long=number.cast(pl.Int128))
    odd.write_parquet(tmp_path / "a.parquet")
    wide.write_parquet(tmp_path / "b.parquet")
    pyreadstat.write_dta(frame.assign(day=99_999_999.0), tmp_path / "a.dta", variable_format={"day": "%td"})
    pyreadstat.write_sav(
        frame.assign(day=9e15, span=9e5), tmp_path / "a.sav", variable_format={"day": "DATE11", "span": "TIME8"}
    )
    frame.assign(day=np.float32(21_000)).to_stata(tmp_path / "b.dta", write_index=False, version=118)
    (tmp_path / "b.dta").write_bytes((tmp_path / "b.dta").read_bytes().replace(b"%9.0g", b"%td\0\0"))
    frame.assign(span=dt.timedelta(hours=30), time=dt.time(3)).to_excel(tmp_path / "a.xlsx")
    objects = wide.with_columns(pl.Series("thing", [object()] * len(frame), dtype=pl.Object))
    for source in (objects, frame.assign(lists=[[1, {}]] * len(frame)), *tmp_path.iterdir()):
        assert_same("y ~ x", source, frame)
        assert_same("y ~ x", ms.read_table(source, missing=[-99]), frame)
    assert_same("y ~ long", wide, frame.assign(long=frame.index))
    assert ms.read_table(tmp_path / "b.dta").day[0] == pd.Timestamp("2017-06-30")


def test_sas_dates(tmp_path):
    frame = pd.DataFrame({"day": [dt.date(2021, 3, 1)], "moment": [pd.Timestamp("2021-03-01 10:30")]})
    pyreadstat.write_xport(frame, tmp_path / "a.xpt")
    assert ms.read_table(tmp_path / "a.xpt").iloc[0].tolist() == [pd.Timestamp("2021-03-01"), frame.moment[0]]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ"])
def test_dates_as_text_are_dates(form):
    frame = sample()[0].assign(day=lambda d: d.day.dt.strftime(form))
    with pytest.raises(ms.DataError, match="cannot use dates"):
        ms.Model("y ~ day", frame)
    assert len(ms.fit("y ~ C(day)", frame).coef) == 3


@pytest.mark.parametrize("levels", [["18-24", "25-34"], ["1:10", "1:20"], ["May", "June"], ["2010-11", "2011-12"]])
def test_bands_ratios_and_months_are_levels(levels):
    assert len(ms.fit("y ~ k", sample()[0].assign(k=levels * 75)).coef) == 2


def test_case_settles_only_a_name_with_one_match():
    frame = sample()[0]
    assert_same("y ~ x", frame.assign(X=frame.w), frame)
    with pytest.raises(ms.ModelspecError, match="no column `age`"):
        ms.Model("y ~ age", frame.assign(Age=1, AGE=2))


def test_spaces_around_a_level_are_trimmed_in_a_frame_too():
    frame = sample()[0]
    assert_same("y ~ g", frame.assign(g=frame.g.where(frame.flag, frame.g + " ")), frame)


def test_a_nul_in_a_path():
    with pytest.raises(ms.DataError, match="NUL"):
        ms.fit("y ~ x", "a\0.csv")
