"""The jackknife and replicate weights, against fits made afresh with units left out or weights changed."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
import statsmodels.formula.api as smf
from samples import quiet_fit, study

import modelspec as ms
from modelspec.estimation import jackknife

ROWS = np.arange(600)
DATA = study(3, 600, outcome_effect=0.2).assign(k=ROWS // 20, s=ROWS // 60, w=1 + ROWS % 3)
MANY = "propensity(u) | calibrate(u + b + z + I(u^2) + u:z)"


@pytest.mark.parametrize("weights", ["", " | weights(w)"])
def test_it_is_hc3_for_least_squares(weights):
    data = DATA.dropna().head(40)
    theirs = smf.wls("y ~ u + z", data, weights=data["w"] if weights else 1.0).fit(cov_type="HC3")
    ours = quiet_fit(f"y ~ u + z{weights}", data, vcov="jackknife")
    np.testing.assert_allclose(ours.vcov, theirs.cov_params(), rtol=1e-6)


def test_a_counted_row_loses_one_unit_at_a_time():
    data = DATA.head(150)
    counted = quiet_fit("y ~ u + z | propensity(u) | counts(w)", data)
    jittered = data.loc[data.index.repeat(data["w"])].assign(u=lambda rows: rows["u"] + 1e-9 * np.arange(len(rows)))
    np.testing.assert_allclose(counted.se, quiet_fit("y ~ u + z | propensity(u)", jittered).se, rtol=1e-6)


@pytest.mark.parametrize("design", ["", " | weights(w) | cluster(k)", " | cluster(k) | strata(s)", " | strata(s)"])
@pytest.mark.parametrize("clauses", ["propensity(u + b + z)", MANY, f"{MANY} | method(el)", f"{MANY} | method(gmm)"])
def test_one_step_is_near_refitting(clauses, design):
    fit = quiet_fit(f"y ~ u + b + z | {clauses}{design}", DATA if "cluster" in design else DATA.head(240))
    estimate, estimator = fit._estimate, fit._estimate.estimator

    def refit(weights):
        return estimator.refit(weights, np.tile(estimate.point, (len(weights), 1))).main

    influence = jackknife.refitted_influence(refit, estimate.sampling, estimate.point, 60) @ estimate.jacobian[:4].T
    assert fit.vcov_kind == "jackknife"
    exact = np.sqrt(np.diag(estimate.sampling.covariance(influence)))
    np.testing.assert_allclose(fit.se, exact, rtol=0.02 if fit.method == "et" else 0.03)


def test_clusters_are_left_out_as_in_a_literal_jackknife():
    data, formula = DATA.assign(k=ROWS // 30), "y ~ u + z | propensity(u + z) | cluster(k)"
    left_out = np.array([quiet_fit(formula, data[data["k"] != each], vcov="robust").coef for each in range(20)])
    np.testing.assert_allclose(quiet_fit(formula, data).se, np.sqrt(19 * left_out.var(axis=0)), rtol=0.02)


def test_long_clusters_and_many_rows_take_the_same_steps(monkeypatch):
    formulas = [f"y ~ u + z | {MANY}{design}" for design in ("", " | cluster(s)")]
    data = DATA.assign(s=ROWS // 100)
    whole = [quiet_fit(formula, data).se for formula in formulas]
    for name, value in (("_NUMBERS_AT_ONCE", 1), ("_ROWS_TO_STEP", 400), ("_ROWS_PER_PARAMETER", 1)):
        monkeypatch.setattr(jackknife, name, value)
    np.testing.assert_allclose(quiet_fit(formulas[0], data).se, whole[0], rtol=2e-3)
    np.testing.assert_allclose(quiet_fit(formulas[1], data).se, whole[1], rtol=1e-8)


def test_custom_moments_have_the_leverages_of_the_regression_that_they_restate():
    def moments(theta, y, x):
        return x * (y[0] - pt.exp(pt.dot(x, theta)))

    data = DATA.head(200).assign(y=lambda rows: np.round(np.exp(rows["y"] / 3)))
    custom = quiet_fit(f"y ~ u | {MANY}", data, moments=ms.Moments(moments, {"Intercept": 0, "u": 0}))
    np.testing.assert_allclose(custom.se, quiet_fit(f"y ~ u | family(poisson) | {MANY}", data).se, rtol=1e-5)


def test_it_is_the_default_after_a_penalty_and_reaches_means_and_differences():
    formula, data = "y ~ u + z + k | propensity(u + z) | penalty(scad)", DATA.head(150)
    fit, plain = (quiet_fit(formula, data, vcov=kind) for kind in (None, "robust"))
    assert fit.vcov_kind == "jackknife"
    assert (fit.se > 1.01 * plain.se)[["u", "z"]].all()
    assert fit.effect("z")["se"].item() == pytest.approx(fit.se["z"])
    others = [quiet_fit("y ~ u + z", data, vcov=kind) for kind in ("jackknife", "robust")]
    assert fit.difference(others[0]).loc["z", "se"] > 1.01 * plain.difference(others[1]).loc["z", "se"]
    pd.testing.assert_frame_equal(fit.influence(), plain.influence())


def test_a_row_that_alone_sets_a_coefficient_leaves_the_others_as_they_are():
    data = DATA.dropna().head(60).assign(lone=lambda rows: np.arange(len(rows)) == 0)
    fit = quiet_fit(
        "y ~ u + lone | propensity(1)", pd.concat([data, DATA[DATA["y"].isna()].head(9).assign(lone=False)])
    )
    assert fit.se.isna().tolist() == [False, False, True]
    assert fit.se["u"] == pytest.approx(smf.ols("y ~ u", data[1:]).fit(cov_type="HC3").bse["u"], rel=0.1)


def replicated(data):
    factors = np.random.default_rng(0).choice([0.5, 1.5], (30, 8))[data["k"]]
    return data.join(pd.DataFrame(factors * data[["w"]].to_numpy()).add_prefix("rw"))


REPLICATES = 'weights(w) | replicates(cols("rw*"), type=fay, rho=0.5)'


@pytest.mark.parametrize("clauses", ["shadow(z) | method(et)", "propensity(u) | method(aipw)"])
def test_each_replicate_refits_the_response_model_too(clauses):
    data = replicated(DATA)
    fit, other = (quiet_fit(f"y ~ u + z | {each} | {REPLICATES}", data) for each in (clauses, "method(complete_case)"))
    refits, plain = (
        np.array([quiet_fit(f"y ~ u + z | {each} | weights(rw{r})", data, vcov="robust").coef for r in range(8)])
        for each in (clauses, "method(complete_case)")
    )
    assert fit.vcov_kind == "replicates"
    np.testing.assert_allclose(fit.se, 2 * refits.std(axis=0), rtol=1e-5)
    np.testing.assert_allclose(fit.difference(other)["se"], 2 * (refits - plain).std(axis=0), rtol=1e-4)


def test_a_replicate_with_no_estimate_is_named():
    data = replicated(DATA)
    data.loc[data["g"] == "c", "rw5"] = 0.0
    with pytest.raises(ms.FitError, match="replicate weights rw5, and leaving"):
        ms.fit(f"y ~ u + g | {REPLICATES}", data)


@pytest.mark.parametrize(
    ("clauses", "kind", "message"),
    [
        ("shadow(z) | method(pseudo)", "jackknife", r"method\(pseudo\) gives no leverage"),
        (REPLICATES, "jackknife", "needs the clusters"),
        ("weights(w)", "replicates", "needs replicate weights"),
    ],
)
def test_a_kind_that_cannot_be_had_is_refused(clauses, kind, message):
    with pytest.raises(ms.UsageError, match=message):
        ms.fit(f"y ~ u + z | {clauses}", replicated(DATA), vcov=kind)
