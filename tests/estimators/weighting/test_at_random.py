"""`ipw` and `aipw` at random, against R's estimates and a literal stack of their equations."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from samples import study
from scipy.special import expit

import modelspec as ms

HERE = Path(__file__).parent
DATA = study(rows=300)


@pytest.mark.parametrize("method", ["ipw", "aipw"])
@pytest.mark.parametrize(("outcome", "link"), [("y", "logit"), ("high", "probit")])
def test_estimates_match_r(method, outcome, link):
    formula = f"{outcome} ~ u1 + u2 | propensity(u1 * z, link={link}) | weights(w) | method({method})"
    fit = ms.fit(formula, HERE.parents[1] / "oracles" / "against_r" / "survey.csv")
    np.testing.assert_allclose(fit.coef, json.loads((HERE / "answers.json").read_text())[outcome][method], atol=1e-6)


def literal(theta, augmented):
    """Each row's equations of y ~ u | propensity(z)."""
    r, y, ones = DATA["y"].notna().to_numpy(), DATA["y"].fillna(0).to_numpy(), np.ones(len(DATA))
    x, v, both = (np.column_stack([ones, DATA[names]]) for names in (["u"], ["z"], ["u", "z"]))
    chance = expit(v @ theta[2:4])
    residual = r / chance * (y - x @ theta[:2])
    if not augmented:
        return np.column_stack([x * residual[:, None], v * (r - chance)[:, None]])
    m = both @ theta[4:]
    residual += (1 - r / chance) * (m - x @ theta[:2])
    return np.column_stack([x * residual[:, None], v * (r - chance)[:, None], both * (r * (y - m))[:, None]])


@pytest.mark.parametrize("method", ["ipw", "aipw"])
def test_errors_are_the_sandwich_of_the_whole_stack(method):
    params = ms.fit(f"y ~ u | propensity(z) | method({method})", DATA, vcov="robust").params
    theta, augmented = params["estimate"].to_numpy(), method == "aipw"
    values = literal(theta, augmented)
    steps = 1e-6 * np.eye(len(theta))
    jacobian = np.array(
        [(literal(theta + each, augmented) - literal(theta - each, augmented)).sum(0) for each in steps]
    )
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-8)
    np.testing.assert_allclose(params["se"], np.linalg.norm(values @ np.linalg.inv(jacobian / 2e-6), axis=0), rtol=1e-6)


@pytest.mark.parametrize("right", ["propensity", "outcome"])
def test_aipw_needs_only_one_model_to_be_right(right):
    rng = np.random.default_rng(0)
    v = rng.uniform(-2, 2, 40_000)
    y = rng.normal(2 * v + (v**2 - 4 / 3) * (right == "propensity"))
    seen = rng.random(len(v)) < (expit(0.5 + v) if right == "propensity" else np.where(v > -1, 0.9, 0.2))
    data = pd.DataFrame({"y": np.where(seen, y, np.nan), "v": v})
    fit = ms.fit("y ~ 1 | propensity(v) | method(aipw)", data)
    rival = "y ~ v" if right == "propensity" else "y ~ 1 | propensity(v) | method(ipw)"
    assert abs(fit.coef.iloc[0]) < 3 * fit.se.iloc[0]
    assert abs(ms.fit(rival, data).mean(over="all")["estimate"]) > 5 * fit.se.iloc[0]


@pytest.mark.parametrize("method", ["ipw", "aipw"])
def test_the_true_departure_removes_the_bias(method):
    rng = np.random.default_rng(1)
    u = rng.normal(size=20_000)
    y = rng.normal(1 + u)
    data = pd.DataFrame({"y": np.where(rng.random(len(u)) < expit(0.3 + 0.5 * y + 0.3 * u), y, np.nan), "u": u})
    curve = ms.fit(f"y ~ u | method({method})", data).sensitivity("Intercept", values=[0, 0.5]).curve
    assert (((curve["estimate"] - 1).abs() / curve["se"]) > 3).tolist() == [True, False]


def test_tipping_moves_the_mean_by_the_missing_share():
    estimator = ms.fit("y ~ 1 | propensity(u) | method(aipw)", DATA).model.solutions.estimator
    tipped = estimator.tipped(2.0 * ~estimator.design.observed)
    before, after = (each.layout.values(each.solution.point[0])[0] for each in (estimator, tipped))
    assert after - before == pytest.approx(2 * DATA["y"].isna().mean())


def test_a_penalty_leaves_the_weights_alone():
    whole, selected = (ms.fit(f"y ~ u + z + g{each} | method(ipw)", DATA) for each in ("", " | penalty(scad)"))
    assert selected.selection.selected["outcome"] == ("u", "z")
    np.testing.assert_allclose(selected.weighting.weights, whole.weighting.weights, rtol=1e-6)


def test_refusals():
    lost = DATA.assign(g=DATA["g"].mask(DATA["y"].isna() & (DATA.index < 40), "lost"))
    with pytest.raises(ms.FitError, match="No outcome is observed where g is lost"):
        ms.fit("y ~ u | propensity(g) | method(ipw)", lost)

    def density(y, mean, scale):
        return (y - mean.value) / scale - 2 * pt.softplus((y - mean.value) / scale) - pt.log(scale)

    logistic = ms.Family("logistic", density, dispersion="scale", location=True)
    with pytest.raises(ms.UsageError, match="score is linear in the outcome"):
        ms.fit("y ~ u | family(logistic) | method(aipw)", DATA, extensions=[logistic])
