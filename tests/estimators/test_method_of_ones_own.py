"""The recipe of docs/extending.md, run as it is written there, against a literal implementation."""

import re

import numpy as np
import pytest
from samples import study
from scipy.optimize import approx_fprime, root
from scipy.special import expit

import modelspec as ms
from modelspec.estimation.protocol import Linearization
from modelspec.inference.covariance import Sandwich

FORMULA = "y ~ u + b | propensity(u + z) | method(two_step)"
DATA = study(rows=600, outcome_effect=0).assign(site=np.arange(600) // 10, region=np.arange(600) // 200)
DATA["w"] = 1 + DATA["site"] % 3


@pytest.fixture(scope="module")
def method(checkout):
    (recipe,) = (
        each
        for each in re.findall(r"```python\n(.*?)```", (checkout / "docs/extending.md").read_text(), re.DOTALL)
        if "ms.Method" in each
    )
    assert len(recipe.splitlines()) < 60
    scope = {}
    exec(recipe, scope)
    return scope["two_step"]


def literal(weights):
    """The estimate, each row's influence on it, and the Jacobian."""
    x, v = (np.column_stack([np.ones(len(DATA)), DATA[names]]) for names in (["u", "b"], ["u", "z"]))
    r, y = DATA["y"].notna().to_numpy(), DATA["y"].fillna(0).to_numpy()

    def moments(theta):
        chance = expit(v @ theta[3:])
        return weights[:, None] * np.column_stack(
            [x * (r / chance * (y - x @ theta[:3]))[:, None], v * (r - chance)[:, None]]
        )

    theta = root(lambda each: moments(each).sum(axis=0), np.zeros(6), tol=1e-12).x
    jacobian = approx_fprime(theta, lambda each: moments(each).sum(axis=0), 1e-7)
    return theta, -np.linalg.solve(jacobian, moments(theta).T).T, jacobian


def test_the_sandwich(method):
    fit, (theta, influence, jacobian) = ms.fit(FORMULA, DATA, extensions=[method]), literal(np.ones(600))
    assert not np.allclose(jacobian, jacobian.T, atol=1)
    np.testing.assert_allclose(fit.params["estimate"], theta, rtol=1e-7)
    np.testing.assert_allclose(fit.params["se"], np.sqrt((influence**2).sum(axis=0)), rtol=1e-5)
    assert set(fit.params["status"]) == {"ok"}


def test_a_survey_design_and_an_effect(method):
    fit = ms.fit(f"{FORMULA} | weights(w) | cluster(site) | strata(region)", DATA, extensions=[method])
    theta, influence, _ = literal(DATA["w"].to_numpy())
    totals = influence.reshape(3, 20, 10, 6).sum(axis=2)
    errors = np.sqrt(20 / 19 * ((totals - totals.mean(axis=1, keepdims=True)) ** 2).sum(axis=(0, 1)))
    np.testing.assert_allclose(fit.params[["estimate", "se"]].T, [theta, errors], rtol=1e-5)
    np.testing.assert_allclose(fit.effect("b")[["estimate", "se"]], [[theta[2], errors[2]]], rtol=1e-5)


def test_the_bootstrap_and_the_ratio_test(method):
    fit = ms.fit(FORMULA, DATA, extensions=[method])
    boot = fit.bootstrap(600, seed=1, workers=1)
    assert (boot.status == "ok").all()
    np.testing.assert_allclose(boot.draws.std(), fit.se, rtol=0.1)
    np.testing.assert_allclose(fit.interval(kind="ratio"), fit.interval(), atol=0.2 * fit.se.min())


def test_the_units_of_the_outcome_change_nothing(method):
    plain, scaled = (ms.fit(FORMULA, DATA.assign(y=DATA["y"] * unit), extensions=[method]) for unit in (1, 1e6))
    np.testing.assert_allclose([scaled.coef, scaled.se], 1e6 * np.array([plain.coef, plain.se]), rtol=1e-6)


def test_the_sandwich_takes_equations_with_an_unsymmetric_jacobian(method, monkeypatch):
    model = ms.Model(FORMULA, DATA, extensions=[method])
    estimator, solution = model.solutions.estimator, model.solutions.solution
    expected, at = Sandwich(estimator, solution).covariance.matrix, estimator.stack(solution.point)
    plain = Linearization(at.jacobian(estimator.design.weights[None])[0], at.values[0])
    monkeypatch.setattr(estimator, "linearize", lambda _: plain)
    np.testing.assert_allclose(Sandwich(estimator, solution).covariance.matrix, expected, atol=1e-10)
