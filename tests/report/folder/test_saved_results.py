import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import arviz_stats
import pandas as pd
import pytest
import xarray

import modelspec as ms
from modelspec.report.folder import migration, saved
from modelspec.report.tables import BUILDERS

VERSION_1 = Path(__file__).parent / "saved_version_1"


def test_loaded_results_give_the_same_tables_and_draws(rich, written):
    loaded = ms.load(written)
    assert str(loaded) == str(rich)
    assert loaded.provenance == rich.provenance
    for table in BUILDERS:
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(rich, table), check_dtype=False)
    for name, boot in rich.bootstraps.items():
        assert loaded.summary(name) == rich.summary(name)
        pd.testing.assert_frame_equal(loaded.bootstraps[name].interval(kind="bca"), boot.interval(kind="bca"))


def test_arviz_opens_the_saved_draws(rich, written):
    with xarray.open_datatree(written / "draws/01-naive.nc") as tree:
        summary = arviz_stats.summary(tree, round_to="none")
    assert summary.loc["outcome[x]", "mean"] == pytest.approx(rich.bootstraps["naive"].draws["x"].mean())


def test_version_1_stays_readable(tmp_path):
    """Never regenerate this folder: it stands for the results that users have on their disks."""
    loaded = ms.load(VERSION_1 / "results.json")
    expected = pd.read_csv(VERSION_1 / "estimates.csv")
    numbers = ["estimate", "se", "bootstrap_sd", "bootstrap_lower"]
    pd.testing.assert_frame_equal(loaded.estimates[numbers], expected[numbers])
    loaded.save(tmp_path)
    kinds = {path.stem.split("-")[-1] for path in tmp_path.glob("plots/*.svg")}
    assert kinds >= {"forest", "effects", "sensitivity", "convergence", "path", "balance", "weights", "profile"}


def test_version_1_gains_a_table_for_a_paper():
    content = json.loads((VERSION_1 / "results.json").read_bytes(), object_hook=saved._frame)
    record = content["models"][0]["record"] | {"family": "binomial", "link": "logit", "event": "1"}
    record["params"] = pd.DataFrame({"block": "outcome", "term": ["Intercept", "C(g, ref=2)[T.3]", "x:h[T.b]"]})
    coding = migration.from_version_1({"models": [{"record": record}]})["models"][0]["record"]["coding"]
    assert coding.ratio == "odds ratio"
    assert [[(p.variable, p.level) for p in each] for each in coding.pieces.values()] == [
        [],
        [("g", "3")],
        [("x", None), ("h", "b")],
    ]
    loaded = ms.load(VERSION_1)
    lines = (
        loaded.table()
        .to_frame()
        .dropna(subset="term")
        .merge(loaded.estimates.query("block == 'outcome'"), on=["model", "term"])
    )
    assert len(lines) == loaded.coef.count().sum()
    pd.testing.assert_series_equal(lines["lower_x"], lines["lower_y"], check_names=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content | {"version": 3}, "format version 3.*Upgrade"),
        (lambda content: content | {"format": "other"}, "does not hold saved modelspec results"),
        (lambda content: content | {"models": [{"name": 1}]}, "damaged"),
        (lambda content: content | {"differences": []}, "damaged"),
        (lambda content: [content], "does not hold saved modelspec results"),
        (lambda content: content, "Copy the whole results folder"),
    ],
)
def test_what_cannot_be_loaded_is_named(tmp_path, change, message):
    shutil.copy(VERSION_1 / "results.json", tmp_path)
    (tmp_path / "results.json").write_text(json.dumps(change(json.loads((tmp_path / "results.json").read_bytes()))))
    with pytest.raises(ms.ModelspecError, match=message):
        ms.load(tmp_path)


def test_a_folder_without_results_is_named(tmp_path):
    with pytest.raises(ms.ModelspecError, match="Give the folder that `modelspec run` wrote"):
        ms.load(tmp_path)


def test_other_draws_are_refused(written, tmp_path):
    shutil.copytree(written, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*manifest*"))
    ms.load(tmp_path)
    shutil.copy(tmp_path / "draws/03-selected.nc", tmp_path / "draws/01-naive.nc")
    with pytest.raises(ms.DataError, match=r"01-naive.nc .* another run's"):
        ms.load(tmp_path)


def test_the_manifest_vouches_for_draws_that_were_saved_with_no_hash(tmp_path):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    hashes = {f"draws/{p.name}": hashlib.sha256(p.read_bytes()).hexdigest() for p in tmp_path.glob("draws/*")}
    (tmp_path / "modelspec-manifest.json").write_text(json.dumps({"sha256": hashes}))
    ms.load(tmp_path)
    shutil.copy(tmp_path / "draws/03-selected.nc", tmp_path / "draws/01-naive.nc")
    with pytest.raises(ms.DataError, match="another run's"):
        ms.load(tmp_path)


def test_loading_undoes_a_killed_save(rich, written, tmp_path):
    shutil.copytree(written, tmp_path, dirs_exist_ok=True)
    program = """import os, sys; from pathlib import Path; from modelspec.report.folder.output import write_folder
sys.addaudithook(lambda event, names: event == "os.rename" and str(names[0]).endswith("last") and os._exit(1))
write_folder(Path(sys.argv[1]), {"results.json": b"{}", "last": b""})"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=False)
    assert (tmp_path / "results.json").read_bytes() == b"{}"
    assert str(ms.load(tmp_path)) == str(rich)
