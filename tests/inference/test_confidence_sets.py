"""Confidence sets for weak shadows, and the ratio tests that agree with them."""

import numpy as np
import pandas as pd
import pytest
from samples import quiet_fit, study
from scipy.special import expit

import modelspec as ms

STRONG, FORMULA = study(2, 2000, outcome_effect=0.3), "y ~ u + b + z | shadow(z)"


def sample(seed, slope, direct=0.0, rows=600):
    rng = np.random.default_rng(seed)
    u, z, v, noise = rng.normal(size=(4, rows))
    y = 1 + 0.5 * u + slope * (z + v) + noise
    seen = rng.random(rows) < expit(0.5 + 0.4 * y + direct * v)
    return pd.DataFrame({"y": np.where(seen, y, np.nan), "u": u, "z": z, "v": v})


def holds(pieces, value):
    return ((pieces["lower"] <= value) & (value <= pieces["upper"])).any()


@pytest.mark.parametrize("design", ["", " | weights(w) | cluster(k)"])
def test_with_a_strong_shadow_it_is_nearly_the_wald_interval(design):
    data = STRONG.assign(k=STRONG.index // 10, w=1 + STRONG.index % 2)
    fit = ms.fit(f"{FORMULA} | method(et){design}", data)
    for term in ("Intercept", "z"):
        np.testing.assert_allclose(fit.confidence_set(term), fit.interval(terms=term), atol=0.25 * fit.se[term])
        np.testing.assert_allclose(
            fit.confidence_set(term, 0.1), fit.interval(0.1, terms=term), atol=0.003 * fit.se[term]
        )


def test_it_is_the_same_whichever_method_made_the_fit():
    data = STRONG.head(500)
    expected = ms.Model(f"{FORMULA} | method(et)", data).confidence_set("u", 0.9)
    for method in ("ipw", "pseudo"):
        pd.testing.assert_frame_equal(
            quiet_fit(f"{FORMULA} | method({method})", data).confidence_set("u", 0.9), expected
        )


def test_it_holds_both_roots_and_ratio_tests_agree(shared):
    data = pd.read_csv(shared / "data" / "actg175.csv")
    formula = "cd496 ~ age + treat + cd420 + cd40 | shadow(cd40) | method(et)"
    fit, plain = quiet_fit(formula, data), quiet_fit(formula, data, vcov="robust")
    assert fit.roots["treat"].round().tolist() == [33, 93]
    for term in ("treat", "cd40"):
        pieces = fit.confidence_set(term, 0.8)
        assert len(pieces) == 2
        assert fit.interval(0.8, "ratio", term).iloc[0].tolist() == pytest.approx(
            [pieces.iloc[0, 0], pieces.iloc[1, 1]]
        )
        for root in fit.roots[term]:
            assert holds(pieces, root)
            assert min(each.test(f"{term} = {root}", "ratio").pvalue for each in (fit, plain)) > 0.999
        for end in (pieces.iloc[0, 1], pieces.iloc[1, 0]):
            assert fit.test(f"{term} = {end}", "ratio").pvalue == pytest.approx(0.2, abs=1e-4)
    assert fit.profile("treat")["value"].max() > 93
    outlines = fit.region("treat", "cd40", 0.8)
    assert outlines["treat"].isna().sum() == 1
    treat, cd40 = outlines.iloc[20]
    assert fit.test(f"treat = {treat}, cd40 = {cd40}", "ratio").pvalue == pytest.approx(0.2, abs=1e-3)


def test_a_useless_shadow_with_no_root_leaves_the_intercept_unbounded():
    models = (ms.Model("y ~ u + z | shadow(z) | method(et)", sample(seed, 0.0)) for seed in range(20))

    def rootless(model):
        try:
            return not model.solutions
        except ms.FitError:
            return True

    pieces = next(filter(rootless, models)).confidence_set("Intercept", 0.99)
    assert holds(pieces, 1.0)
    assert np.isinf(pieces).any(axis=None)


def test_two_shadows_that_contradict_each_other_leave_it_empty():
    formula = "y ~ u + z + v | shadow(z, v)"
    assert holds(ms.Model(formula, sample(0, 1.0, rows=2000)).confidence_set("u"), 0.5)
    assert ms.Model(formula, sample(0, 1.0, direct=-1.0, rows=2000)).confidence_set("u").empty


def test_a_coefficient_that_nothing_determines_may_be_anything():
    model = ms.Model("y ~ u + twin + z | shadow(z)", STRONG.head(500).assign(twin=2 * STRONG["u"]))
    assert model.confidence_set("twin").to_numpy().tolist() == [[-np.inf, np.inf]]
    assert holds(model.confidence_set("z"), 1.2)


@pytest.mark.parametrize(
    ("clauses", "term", "message"),
    [
        ("propensity(u)", "u", "for a model with a shadow"),
        ("shadow(z) | penalty(scad)", "u", "does not allow for selection"),
        ("shadow(z) | propensity(y + u + y:u) | calibrate(u * z)", "u", "just one column"),
        ("shadow(z)", "uu", "not a coefficient"),
    ],
)
def test_refusals(clauses, term, message):
    with pytest.raises(ms.UsageError, match=message):
        ms.Model(f"y ~ u + z | {clauses}", STRONG).confidence_set(term)


def test_a_replicate_has_no_root_only_if_a_full_search_finds_none():
    data, formula = sample(1, 0.12, rows=300), "y ~ u + z | shadow(z) | method(et)"
    estimate = quiet_fit(formula, data)._estimate
    estimator, design = estimate.estimator, estimate.estimator.design
    factors = design.sampling.resample(np.random.default_rng(0), 30)
    starts = np.tile(estimate.point, (30, 1))
    near, found = (
        estimator._climb(factors * design.weights, starts),
        estimator.refit(factors * design.weights, starts).main,
    )
    assert found.converged.sum() > near.converged.sum()
    for each in factors[~found.converged]:
        with pytest.raises(ms.FitError, match="no root"):
            quiet_fit(f"{formula} | counts(n)", data.assign(n=each[design.source_rows].round()))


def test_a_term_is_tested_by_its_name():
    fit = ms.fit("y ~ u * g + poly(z, 2)", STRONG)
    assert fit.test("g") == fit.test("g[T.b], g[T.c]")
    assert fit.test("u:g = 0, u = 0.5", "ratio") == fit.test("u:g[T.b], u:g[T.c], u = 0.5", "ratio")
    assert fit.test("poly(z,2)").df == 2
    with pytest.raises(ms.UsageError, match=r"whole term.*g\[T.b\]"):
        fit.test("g = 1")
