import json
import shutil
from pathlib import Path

import arviz_stats
import pandas as pd
import pytest
import xarray

import modelspec as ms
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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content | {"version": 2}, "format version 2.*Upgrade"),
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
