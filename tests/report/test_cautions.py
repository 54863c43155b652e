"""No output loses an objection or a status."""

import numpy as np
import pandas as pd
import pytest

import modelspec as ms
from modelspec.report.summary import export
from modelspec.report.tables import BUILDERS

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")
FORMATS = ["text", "markdown", "latex", "csv", "json"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "noise"])
    return data.assign(y=(data["x"] + 0.12 * data["noise"] + rng.normal(size=400)).where(rng.random(400) < 0.7))


@pytest.fixture(scope="module")
def doubtful(data):
    """The shadow of the model "bad" is nearly noise, so a check objects and its coefficients are weak."""
    models = {"plain": "y ~ x + noise", "bad": "y ~ x + noise | shadow(noise) | propensity(y)"}
    comparison = ms.compare(models, data, effects=["x"], sensitivity=["x"], bootstrap=10, seed=1, workers=1)
    assert comparison.fits["bad"].check().objections
    assert not comparison.fits["plain"].check().objections
    assert comparison.records["bad"].regression.loc["x", "status"] == "weak"
    return comparison


def cautious(text):
    return "object" in text.lower() and "weak" in text


@pytest.mark.parametrize("style", [*FORMATS, "html"])
def test_a_fit(doubtful, style):
    assert cautious(export(doubtful.fits["bad"], style))


@pytest.mark.parametrize("style", FORMATS)
@pytest.mark.parametrize("table", [name for name in BUILDERS if name not in ("criteria", "checks")])
def test_each_table_of_a_comparison(doubtful, table, style):
    assert cautious(getattr(doubtful, f"to_{style}")(table))


def test_an_objection_stands_in_its_own_models_rows(doubtful):
    for table in (doubtful.estimates, doubtful.bootstrap, doubtful.effects, doubtful.sensitivity):
        assert ((table["objections"] != "") == (table["model"] == "bad")).all()


def test_a_difference_carries_its_references_cautions(doubtful, data):
    comparison = ms.compare({r.name: r.formula for r in doubtful.results}, data, reference="bad", workers=1)
    assert all(cautious(getattr(comparison, f"to_{style}")("differences")) for style in FORMATS)


def test_a_difference_is_shown_whatever_the_status_of_either_coefficient(rich):
    rows = rich.differences.set_index(["model", "term"])
    assert rows.loc[("selected", "noise"), "status"] == "zeroed"
    line = next(line for line in rich.to_text("differences").splitlines() if line.startswith("noise"))
    assert f"{rows.loc[('selected', 'noise'), 'estimate']:.3f}" in line
    assert "not identified" in rich.to_text("bootstrap")


def test_a_bootstrap_fresh_or_saved(doubtful, tmp_path):
    for boot in (doubtful.bootstraps["bad"], ms.load(doubtful.save(tmp_path).parent).bootstraps["bad"]):
        assert all(map(cautious, [str(boot), boot._repr_html_(), str(boot.posterior().attrs)]))
    assert not cautious(str(doubtful.bootstraps["plain"]))
    assert cautious((tmp_path / "report.html").read_text(encoding="utf-8"))


def test_plots(doubtful):
    fit, boot = doubtful.fits["bad"], doubtful.bootstraps["bad"]
    figures = [fit.plot(), boot.plot(), boot.plot("convergence"), fit.sensitivity("x", [0]).plot()]
    figures += [doubtful.plot(kind) for kind in ("forest", "effects", "sensitivity", "convergence")]
    assert [cautious(figure.get_supxlabel()) for figure in figures] == [True] * 8


def test_the_status_of_a_propensity_goes_under_the_regression(trial):
    data = trial.assign(sure=(trial["y"].notna() & (trial["noise"] > 1)).astype(int))
    comparison = ms.compare({"a": "y ~ x | propensity(x + sure)"}, data, workers=1)
    for text in (comparison.to_latex(), export(comparison.fits["a"], "latex")):
        assert "Propensity model. sure: unbounded" in text


def test_wald_intervals_say_so_beside_a_bootstrap(doubtful):
    assert "95% Wald intervals" in doubtful.to_text("effects")
    assert "In square brackets: the bootstrap" in doubtful.to_text("effects")


def test_an_effect_is_labelled_with_its_scale_and_plotted_against_its_null():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"pay": rng.lognormal(size=80), "g": rng.choice(["a", "b"], 80)})
    effects = ["g", {"column": "g", "kind": "ratio"}]
    comparison = ms.compare({"a": "log(pay) ~ g"}, data, mean=True, effects=effects, workers=1)
    mean, difference, ratio = comparison.effects["quantity"]
    assert mean == "mean of log(pay)"
    assert "log(pay)" in difference
    assert "geometric means of pay" in ratio
    assert [axes.lines[0].get_xdata()[0] for axes in comparison.plot("effects").axes] == [0, 0, 1]
