"""A fit that is broken says why."""

import numpy as np
import pytest
from samples import quiet_fit, statuses, study

import modelspec as ms

DATA = study(outcome_effect=0)


def test_a_propensity_at_infinity_makes_the_regression_weak():
    data = DATA.assign(v=np.random.default_rng(1).uniform(1, 5, len(DATA)) + 20 * DATA["y"].isna())
    fit = quiet_fit("y ~ u | propensity(u) | calibrate(u + v) | method(gmm)", data)
    assert "ok" not in statuses(fit).values()
    assert "the propensity runs to infinity" in fit.params["reason"].iloc[0]


def test_a_selection_model_on_its_boundary_is_weak():
    samples = (study(seed, binary=True, outcome_effect=30) for seed in range(5))
    fits = [quiet_fit("y ~ u + z | propensity(y + u) | method(selection)", data) for data in samples]
    (fit, *_) = (each for each in fits if statuses(each, "propensity")["y"] == "unbounded")
    assert "ok" not in statuses(fit).values()


@pytest.mark.parametrize("method", ["et", "gmm"])
def test_a_level_that_always_responds_leaves_the_regression_sound(method):
    data = DATA[(DATA["g"] != "c") | DATA["y"].notna()]
    fit = quiet_fit(f"y ~ u + z | propensity(u + g) | method({method})", data)
    assert statuses(fit, "propensity")["g[T.c]"] == "unbounded"
    assert set(statuses(fit).values()) == {"ok"}


@pytest.mark.parametrize(
    ("level", "advice"), [("a", ', the reference level; C(g, ref="b") compares the other levels'), ("c", "")]
)
def test_a_level_with_no_outcome_is_named(level, advice):
    data = DATA.assign(y=DATA["y"].where(DATA["g"] != level))
    reasons = quiet_fit("y ~ u + g", data).params.loc["outcome", "reason"]
    assert set(reasons) == {"", f"no outcome is observed where g is {level}{advice}"}
    with pytest.raises(ms.FitError, match=f"no outcome is observed where it is {level}|too little overlap"):
        ms.fit("y ~ u | propensity(g)", data)


def test_a_selection_model_at_random_says_that_it_corrects_nothing():
    fit = ms.fit("y ~ u | propensity(u) | method(selection)", DATA)
    np.testing.assert_allclose(fit.coef, ms.fit("y ~ u", DATA).coef)
    assert "complete-case fit" in fit.notes[0]


def test_conditional_does_not_depend_on_a_distant_origin():
    formula = "y ~ u + I(u^2) + z | shadow(z) | method(conditional)"
    plain, moved = (quiet_fit(formula, DATA.assign(u=DATA["u"] + shift)).coef["I(u^2)"] for shift in (0, 1e4))
    assert moved == pytest.approx(plain, rel=1e-3)


def test_a_joint_test_of_raw_powers_is_that_of_orthogonal_ones():
    data = DATA.assign(year=2010 + (3 * DATA["u"]).round())
    raw = ms.fit("y ~ year + I(year^2) + I(year^3)", data).test("year, I(year^2), I(year^3)")
    fit = ms.fit("y ~ poly(year, 3)", data)
    assert raw.statistic == pytest.approx(fit.test(", ".join(fit.coef.index[1:])).statistic, rel=1e-5)
