"""Confounders that are too weak in the outcome to be selected, and more columns than rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import modelspec as ms
from modelspec.study.designs import TiltingExperiment

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")


def confounded(seed, strength=0.15):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(500, 12))
    a = 0.8 * u[:, :4].sum(1) + rng.normal(size=500)
    y = 0.5 * a + strength * u[:, :4].sum(1) + rng.normal(size=500)
    return pd.DataFrame(u).add_prefix("u").assign(a=a, y=np.where(rng.random(500) < expit(1 + u[:, 5]), y, np.nan))


@pytest.mark.parametrize("clause", ["", ' | propensity(cols("u*"))'])
def test_a_kept_term_has_the_interval_of_the_model_with_its_confounders(clause):
    data = confounded(0)
    fit = ms.fit(f"y ~ .{clause} | penalty(scad, keep=a)", data)
    right = ms.fit("y ~ u0 + u1 + u2 + u3 + a" + " | propensity(u5)" * bool(clause), data)
    np.testing.assert_allclose(fit.interval().loc["a"], right.interval().loc["a"], rtol=1e-6)
    assert any("u0, u1, u2, u3 stayed" in note for note in fit.notes)


def test_a_kept_term_covers():
    limits = [ms.fit("y ~ . | penalty(scad, keep=a)", confounded(seed)).interval().loc["a"] for seed in range(30)]
    assert sum(each["lower"] < 0.5 < each["upper"] for each in limits) >= 26


def test_the_propensity_retains_a_weak_term_that_predicts_the_outcome():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "v", "noise"])
    data["y"] = (data["a"] + data["v"] + rng.normal(size=600)).where(rng.random(600) < expit(1 + 0.1 * data["v"]))
    formula = "y ~ a | propensity(v + noise) | penalty(scad{})"
    assert ms.fit(formula.format(""), data).selection.selected["propensity"] == ()
    assert ms.fit(formula.format(", keep=a"), data).selection.selected["propensity"] == ("v",)


@pytest.mark.parametrize("clause", ["", ' | propensity(cols("u*")) | method(gmm)'])
def test_more_columns_than_observed_outcomes(clause):
    data = TiltingExperiment(rows=200, columns=301)(np.random.default_rng(1))
    fit = ms.fit(f"y ~ .{clause} | penalty(scad)", data)
    assert fit.selection.selected["outcome"] == ("u1", "u2")
    assert len(fit.coef) == 301
    propensity = " + ".join(fit.selection.selected.get("propensity", ()))
    short = ms.fit("y ~ u1 + u2" + (clause and f" | propensity({propensity}) | method(gmm)"), data)
    np.testing.assert_allclose(
        fit.params.loc[short.params.index, ["estimate", "se"]], short.params[["estimate", "se"]], rtol=1e-4
    )
    np.testing.assert_allclose(fit.effect("u1"), short.effect("u1"), rtol=1e-3)
    assert "forward selection" in str(fit)
    assert (fit.bootstrap(4, seed=1, workers=1, reselect=True).status == "ok").all()


def test_the_check_objects_to_a_removed_confounder():
    def objections(strength):
        fits = (ms.fit("y ~ . | penalty(scad)", confounded(seed, strength)) for seed in range(12))
        return [fit.check()["removed terms"].verdict == "objection" for fit in fits]

    assert sum(objections(0.15)) >= 6
    assert sum(objections(0.0)) <= 2
