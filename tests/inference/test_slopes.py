"""Average slopes, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import modelspec as ms

RNG = np.random.default_rng(0)
X = np.r_[0.1 + 0.2 - 0.3, RNG.gamma(0.15, 10, 599)]  # a twentieth lie below 1e-8
DATA = pd.DataFrame({"x": X, "y": 0.5 * X + 0.1 * np.log(X) + RNG.normal(size=600)})


@pytest.mark.parametrize(
    ("terms", "derivatives"),
    [
        ("x", [1]),
        ("center(x) + I(x^2)", [1, 2 * X]),
        ("log(x + 1)", [1 / (X + 1)]),
        ("center(x) + log(x)", [1, 1 / X]),
        ("sqrt(x)", [0.5 / np.sqrt(X)]),
        ("I(x^2) + offset(x)", [2 * X]),
    ],
)
def test_values_near_zero_keep_their_slopes(terms, derivatives):
    fit = ms.fit(f"y ~ {terms}", DATA, vcov="model")
    gradient = np.array([0, *map(np.mean, derivatives)])
    effect = fit.effect("x", covariates="fixed").iloc[0]
    assert effect["estimate"] == pytest.approx(gradient @ fit.coef + ("offset" in terms), rel=1e-4)
    assert effect["se"] == pytest.approx(np.sqrt(gradient @ fit.vcov @ gradient), rel=1e-4)


@pytest.mark.parametrize(("kind", "scale"), [("ratio", np.log), ("odds_ratio", logit)])
def test_a_ratio_is_the_slope_of_the_means_log_or_logit(kind, scale):
    rng = np.random.default_rng(1)
    x = rng.normal(size=400)
    fit = ms.fit("y ~ x", pd.DataFrame({"x": x, "y": rng.random(400) < expit(x - 1)}))

    def slope(beta):
        above, below = (scale(expit(beta[0] + beta[1] * (x + step)).mean()) for step in (1e-4, -1e-4))
        return (above - below) / 2e-4

    beta, effect = fit.coef.to_numpy(), fit.effect("x", kind=kind, covariates="fixed").iloc[0]
    gradient = np.array([slope(beta + step) - slope(beta - step) for step in 1e-4 * np.eye(2)]) / 2e-4
    assert np.log(effect["estimate"]) == pytest.approx(slope(beta), rel=1e-6)
    assert effect["se"] / effect["estimate"] == pytest.approx(np.sqrt(gradient @ fit.vcov @ gradient), rel=1e-4)


def test_raw_powers_of_a_year_have_the_slope_of_orthogonal_ones():
    rng = np.random.default_rng(0)
    year = rng.integers(2005, 2016, 1500)
    data = pd.DataFrame({"year": year, "y": 0.01 * (year - 2010.0) ** 3 + rng.normal(size=1500)})
    raw, orthogonal = (ms.fit(f"y ~ poly(year, 4{more})", data).effect("year") for more in (", raw=true", ""))
    np.testing.assert_allclose(raw[["estimate", "se"]], orthogonal[["estimate", "se"]], rtol=5e-3)
