"""Large simulated samples give back their truth, where no other program offers an answer to compare with."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import modelspec as ms
from modelspec.study.designs import ContinuousShadow, TiltingExperiment, coefficients_of


def complete(design, seed=1):
    rng = np.random.default_rng(seed)
    return replace(design, complete=True)(rng), rng


@pytest.mark.parametrize("method", ["pseudo", "et"])
@pytest.mark.parametrize("family", ["binomial", "gaussian", "poisson", "negbinomial", "gamma"])
def test_a_skewed_shadow_removes_the_bias_of_complete_cases(family, method):
    # A gamma outcome varies little about its mean, so the bias is small and needs more rows to show.
    design = ContinuousShadow(rows=20_000 if family == "gamma" else 5000, family=family, skewed=True)
    data, truth = design(np.random.default_rng(2)), pd.Series(coefficients_of(design))
    regression = f"{design.regression} | family({family})"
    naive, fit = ms.fit(regression, data), ms.fit(f"{regression} | shadow(z) | method({method})", data)
    assert abs(naive.coef - truth)["Intercept"] > 3.5 * naive.se["Intercept"]
    assert (abs(fit.coef - truth) < 3.5 * fit.se).all()


BREACHES = {
    "pseudo": (
        "shadow(z) | nuisance(u1 ~ u2 + z) | nuisance(u2 ~ z)",
        lambda d: expit(1 + 0.5 * d["y"]) * np.exp(0.3 * (d["z"] - d["z"].max())),
        0.3,
    ),
    "et, shadow": ("shadow(z)", lambda d: expit(1 + 0.2 * d["y"] + 0.4 * d["z"]), 0.4),
    "et, at random": ("propensity(u1 + z)", lambda d: expit(0.8 + 0.3 * d["u1"] + 0.5 * d["y"]), 0.5),
}


@pytest.mark.parametrize("name", BREACHES)
def test_a_sensitivity_curve_passes_through_the_truth_at_the_true_breach(name):
    clauses, chance, breach = BREACHES[name]
    design = ContinuousShadow(rows=30_000)
    data, rng = complete(design)
    data["y"] = data["y"].where(rng.random(len(data)) < chance(data))
    curve = ms.fit(f"{design.regression} | {clauses}", data).sensitivity("Intercept", values=[0.0, breach]).curve
    distance = abs(curve["estimate"] - coefficients_of(design)["Intercept"]) / curve["se"]
    assert distance.iloc[0] > 4
    assert distance.iloc[1] < 3


def test_the_tilting_papers_literal_design_is_refused_for_want_of_overlap():
    design = TiltingExperiment(coupling=10)
    with pytest.raises(ms.FitError, match=r"overlap|calibrat"):
        ms.fit(design.formula, design(np.random.default_rng(1)))
