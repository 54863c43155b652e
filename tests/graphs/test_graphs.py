"""Contracts over the registries of families, links and methods, and a user's own."""

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import modelspec as ms
from modelspec.estimators import methods
from modelspec.graphs.densities import Linked, link_summand, mean_summand, row_summand
from modelspec.graphs.registry import Registry
from modelspec.spec import METHODS

REGISTRY = Registry.extended()
LAWS = {
    "binomial": lambda y, mean, _: stats.bernoulli.logpmf(y, mean),
    "gaussian": stats.norm.logpdf,
    "poisson": lambda y, mean, _: stats.poisson.logpmf(y, mean),
    "negbinomial": lambda y, mean, alpha: stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * mean)),
    "gamma": lambda y, mean, shape: stats.gamma.logpdf(y, shape, scale=mean / shape),
}
PREDICTORS = np.linspace(-4, 2, 13)


def _within_range(density):
    return PREDICTORS[PREDICTORS < 0] if density.bounded else PREDICTORS


@pytest.mark.parametrize("link", REGISTRY.links.values(), ids=REGISTRY.links)
def test_a_link_undoes_its_inverse(link):
    means = mean_summand(link).value(PREDICTORS)
    np.testing.assert_allclose(link_summand(link).value(means), PREDICTORS, atol=1e-9)


def _measure(support):
    """Values that cover a support, and the length that each stands for."""
    steps = np.linspace(-30, 30, 6001)
    return {
        "binary": (np.array([0.0, 1.0]), 1.0),
        "count": (np.arange(2000.0), 1.0),
        "real": (steps, 0.01),
        "positive": (np.exp(steps), 0.01 * np.exp(steps)),
    }[support]


@pytest.mark.parametrize(("name", "link"), [(name, link) for name in LAWS for link in REGISTRY.families[name].links])
def test_a_family_is_a_density_whose_mean_is_the_links(name, link):
    density = Linked(REGISTRY.families[name], REGISTRY.links[link])
    predictors = _within_range(density)[:, None]
    y, lengths = _measure(density.family.support)
    masses = lengths * np.exp(row_summand(density).value(*[predictors, np.log(0.6)][: density.size], y))
    np.testing.assert_allclose(masses.sum(axis=1), 1.0, rtol=1e-6)
    np.testing.assert_allclose(masses @ y, mean_summand(density.link).value(predictors[:, 0]), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("name", "link"), [(name, link) for name in LAWS for link in REGISTRY.families[name].links])
def test_a_family_is_the_density_that_it_is_named_for(name, link):
    density = Linked(REGISTRY.families[name], REGISTRY.links[link])
    y = np.array([[0.0], [1.0]] if density.family.support == "binary" else [[1.0], [7.0]])
    predictors = _within_range(density)
    ours = row_summand(density).value(*[predictors, np.log(0.6)][: density.size], y)
    np.testing.assert_allclose(ours, LAWS[name](y, mean_summand(density.link).value(predictors), 0.6), rtol=1e-10)


@pytest.mark.parametrize("link", REGISTRY.families["binomial"].links)
def test_a_binary_density_keeps_its_digits_in_the_tails(link):
    summand = row_summand(Linked(REGISTRY.families["binomial"], REGISTRY.links[link]))
    predictors = np.array([-1e4, -800.0, -45.0, 45.0, 800.0, 1e4])
    value, slope, curve = summand(((), (0,), (0, 0)), predictors, np.array([[0.0], [1.0]]))
    assert np.isfinite([value, slope, curve]).all()
    exact = special.log_ndtr(predictors[:3]) if link == "probit" else predictors[:3]
    np.testing.assert_allclose(value[1, :3], exact, rtol=1e-12)


def test_the_language_names_exactly_the_methods_that_have_estimators():
    assert METHODS.keys() == {method.name for method in methods.METHODS}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    z, u, noise = rng.normal(size=(3, 400))
    y = 0.5 * u + z + 0.7 * noise
    seen = rng.random(400) < special.expit(1 + 0.6 * y)
    return pd.DataFrame({"y": np.where(seen, y, np.nan), "high": np.where(seen, y > 0, np.nan), "u": u, "z": z})


def _by_precision(y, mean, precision):
    return (pt.log(precision / (2 * np.pi)) - precision * (y - mean.value) ** 2) / 2


@pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")
@pytest.mark.parametrize("method", ["nuisance(u ~ z)", "nuisance(u ~ z) | method(conditional)", "method(selection)"])
def test_a_family_of_ones_own(method, data):
    family = ms.Family("precise", _by_precision, dispersion="precision")
    fit = ms.fit(f"y ~ u + z | family(precise) | shadow(z) | {method}", data, extensions=[family])
    built_in = ms.fit(f"y ~ u + z | shadow(z) | {method}", data)
    np.testing.assert_allclose([fit.coef, fit.se], [built_in.coef, built_in.se], rtol=1e-5)


def test_a_link_of_ones_own(data):
    half = ms.Link("half", lambda mean: pt.arctanh(2 * mean - 1), lambda eta: (1 + pt.tanh(eta)) / 2)
    formula = "high ~ u + z | shadow(z) | nuisance(u ~ z)"
    fit, logit = ms.fit(f"{formula} | family(binomial, link=half)", data, extensions=[half]), ms.fit(formula, data)
    np.testing.assert_allclose([2 * fit.coef, 2 * fit.se], [logit.coef, logit.se], rtol=1e-5)


@pytest.mark.parametrize(
    ("extension", "message"),
    [
        ("student", "must be a Family, a Link, a Penalty or a Method"),
        (ms.Family("f", max, ("cauchit",)), "needs links from"),
    ],
)
def test_a_faulty_extension_is_named(extension, message, data):
    with pytest.raises(ms.UsageError, match=message):
        ms.fit("y ~ u", data, extensions=[extension])


def _skewed_t(y, mean, scale, df, skew):
    residual = (y - mean.value) / scale
    stretched = residual / pt.switch(residual > 0, 1 + skew, 1 - skew)
    constant = pt.gammaln((df + 1) / 2) - pt.gammaln(df / 2) - pt.log(df * np.pi) / 2 - pt.log(scale)
    return constant - (df + 1) / 2 * pt.log1p(stretched**2 / df)


def test_a_family_with_several_parameters_each_on_its_own_scale():
    rng = np.random.default_rng(0)
    u, size = rng.normal(size=3000), np.abs(rng.standard_t(5, 3000))
    data = pd.DataFrame({"u": u, "y": u + 2 * np.where(rng.random(3000) < 0.7, 1.4 * size, -0.6 * size)})
    family = ms.Family("t", _skewed_t, dispersion="scale", location=True, parameters={"df": "log", "skew": "atanh"})
    model = ms.Model("y ~ u | family(t)", data, extensions=[family])
    params, graph = model.fit(vcov="model").params, model.graph()
    assert (np.abs(params["estimate"] - [0, 1, 2, 5, 0.4]) < 3 * params["se"]).all()
    variables = list(graph.parameters.values())
    slope = pytensor.function(variables, pytensor.grad(graph.objective, variables), mode=pytensor.Mode("py", None))
    curvature = optimize.approx_fprime(params["estimate"], lambda at: np.concatenate(slope(at[:2], at[2:])), 1e-7)
    np.testing.assert_allclose(params["se"], np.sqrt(np.diag(np.linalg.inv(-3000 * curvature))), rtol=1e-3)
