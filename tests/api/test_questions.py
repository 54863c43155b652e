"""Each question gives the fit's own numbers through a comparison, a model file, saved results and the command line."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import modelspec as ms
from modelspec.cli import main
from modelspec.report.folder import saved

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")
WEIGHTED = "y ~ x + g | propensity(x) | method(ipw)"
VISITS = "score ~ arm + baseline | visits(time=week, id=patient)"


def reloaded(comparison, folder):
    for name, content in saved.files(comparison, dict.fromkeys(comparison.bootstraps, "a")).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    again = ms.load(folder)
    assert str(again) == str(comparison)
    assert [again.summary(name) for name in again.names] == [comparison.summary(name) for name in again.names]
    return again


def test_subgroups_quantiles_and_tests(trial, tmp_path):
    data = trial.assign(site=np.where(trial["noise"] > 0, "west", "east"))
    asked = {"mean": True, "quantiles": [0.5], "effects": "g", "adjusted_means": "g", "by": "site", "tests": "g"}
    comparison = ms.compare({"m": WEIGHTED}, data, **asked, bootstrap=20, seed=1, workers=1)
    fit, loaded = ms.fit(WEIGHTED, data), reloaded(comparison, tmp_path)
    west = loaded.effects[loaded.effects["quantity"].str.endswith("where site = west")]
    adjusted = fit.adjusted_means("g", by="site").loc["west", "estimate"]
    own = [fit.mean(by="site"), fit.quantile(0.5, by="site"), fit.effect("g", by="site")]
    mean, median, effect = (each.loc["west", "estimate"] for each in own)
    np.testing.assert_allclose(west["estimate"], [mean, median, *adjusted, effect])
    assert west["bootstrap_lower"].iloc[0] == comparison.bootstraps["m"].mean(by="site").loc["west", "lower"]
    tests = loaded.supplements["tests"]["pvalue"]
    np.testing.assert_allclose(tests[:2], [fit.test("g").pvalue, own[0].attrs["test"].pvalue])
    assert pickle.loads(pickle.dumps(comparison.fits["m"])).mean(by="site").equals(own[0])  # as a worker has it
    assert loaded.records["m"].vcov_kind == fit.vcov_kind == "jackknife"


def test_a_trial_from_a_model_file(tmp_path):
    (tmp_path / "trial.toml").write_text(
        'tipping = [{ term = "arm", by = "arm", shifts = { drug = [0, 9], placebo = [-9, 0] } }]\n'
        f'[data]\nexample = "trial"\n[table]\nlabels = {{ arm = "Treatment" }}\n[models]\nm = "{VISITS}"\n'
    )
    comparison = ms.run(tmp_path / "trial.toml", tmp_path / "out", workers=1)
    loaded = ms.load(tmp_path / "out")
    grid = comparison.fits["m"].tipping("arm", by="arm", shifts={"drug": [0, 9], "placebo": [-9, 0]}).grid
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out/tables/tipping.csv")["estimate"], grid["estimate"])
    assert (str(loaded), loaded.summary("m")) == (str(comparison), comparison.summary("m"))
    assert loaded.table().to_latex() == (tmp_path / "out/tables/table.tex").read_text()
    assert "Treatment" in loaded.table().to_latex()
    names = {path.name for path in (tmp_path / "out").rglob("*")}
    assert names >= {"table.docx", "01-m-tipping.svg", "01-m-by_visit.svg", "01-m-trajectories.svg"}


def test_pooled_fits_keep_their_intervals(trial, tmp_path):
    rng = np.random.default_rng(0)
    frames = [trial.assign(x=trial["x"] + 0.5 * rng.normal(size=len(trial))) for _ in range(3)]
    pooled = ms.fit("y ~ x", frames).params
    loaded = reloaded(ms.compare({"m": "y ~ x"}, frames, workers=1), tmp_path)
    np.testing.assert_allclose(loaded.table().to_frame()["lower"], pooled.loc["outcome", "lower"])
    pd.concat([each.assign(imp=number) for number, each in enumerate(frames, 1)]).to_csv(
        tmp_path / "long.csv", index=False
    )
    printed = CliRunner().invoke(
        main, ["fit", "y ~ x", str(tmp_path / "long.csv"), "--imputation=imp", "--format=json"]
    )
    np.testing.assert_allclose([row["lower"] for row in json.loads(printed.stdout)["params"]], pooled["lower"])


def test_models_with_their_own_rows_show_their_counts(trial):
    models = {"part": "y ~ x | subset(x > 0)", "all": "y ~ x", "weighted": "y ~ x | propensity(x) | method(ipw)"}
    comparison = ms.compare(models, trial, workers=1)
    assert (set(comparison.differences["reference"]), comparison.notes) == ({"all"}, ())
    counts = next(line for line in comparison.table(pvalues=False).to_text().splitlines() if line.startswith("Rows"))
    assert counts.split()[1:] == [str((trial["x"] > 0).sum()), "400", "400"]


def test_answers_on_the_command_line():
    formula, data = "weight_kg ~ age + waist_cm | shadow(waist_cm)", ms.example_data("health")
    options = ["--mean", "--by=smoker", "--confidence-set=age", "--format=json"]
    content = json.loads(CliRunner().invoke(main, ["fit", formula, "example:health", *options]).stdout)
    tables, fit = {each["name"]: pd.DataFrame(each["frame"]) for each in content["supplements"]}, ms.fit(formula, data)
    np.testing.assert_allclose(tables["effects"]["estimate"][1:], fit.mean(by="smoker")["estimate"])
    np.testing.assert_allclose(tables["confidence_sets"]["upper"], fit.confidence_set("age")["upper"])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"by": "g"}, "Ask for one of them"),
        ({"by": ["g"], "mean": True}, "one name"),
        ({"quantiles": [50]}, "between 0 and 1"),
        ({"sensitivity": {"term": "x", "mean": True}}, "one thing"),
        ({"tipping": {"trem": "x"}}, "is a name, or like"),
        ({"vcov": "hc3"}, "jackknife"),
    ],
)
def test_wrong_questions_are_refused_before_fitting(asked, message, trial):
    with pytest.raises(ms.UsageError, match=message):
        ms.compare({"m": "y ~ x"}, trial, **asked)
