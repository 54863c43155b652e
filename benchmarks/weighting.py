"""Whether the intervals of `ipw` and `aipw` cover on correct designs, and how `ipw` varies beside `et`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from harness.goals import Part, main, report
from scipy.special import expit

import modelspec as ms
from modelspec.study.designs import ContinuousShadow, coefficients_of

FAMILIES = ("binomial", "gaussian", "poisson", "negbinomial", "gamma")
SURVEY = " | weights(w) | cluster(cluster) | strata(stratum)"


def _compared(generator, formula, truth, run):
    """Report the coverage over all coefficients and of the worst, and the largest ratio of a SD to et's."""
    study = run.simulate(generator, {method: f"{formula} | method({method})" for method in ("ipw", "et")}, truth)
    ours, theirs = (study.summary().xs(method, level="model") for method in ("ipw", "et"))
    worst = ours["coverage"].idxmin()
    report("covered", ours["coverage"].mean(), low=0.93, high=0.98)
    report(f"covered least: {worst[-1]}", *ours.loc[worst, ["coverage", "coverage_mcse"]])
    report("largest |bias| / SD", (ours["bias"] / ours["sd"]).abs().max())
    report("largest SD over et's", (ours["sd"] / theirs["sd"]).max(), high=1.25)
    report("least share of samples with a fit", ours["reported"].min())


def correct(design, run):
    """A design in which responding is logistic in the outcome and a covariate, just as et's default has it."""
    formula = f"{design.regression} | family({design.family}) | shadow(z){SURVEY * design.weighted}"
    _compared(design, formula, coefficients_of(design), run)


def _with_interaction(rows, rng):
    u1, u2, z = rng.normal(size=rows), rng.binomial(1, 0.5, rows), rng.normal(size=rows)
    y = rng.normal(0.3 + 0.5 * u1 - 0.4 * u2 + z + 0.5 * u1 * u2)
    seen = rng.random(rows) < expit(0.9 + 0.5 * y - 0.8 * u1 * u2)
    return pd.DataFrame({"y": np.where(seen, y, np.nan), "u1": u1, "u2": u2, "z": z})


def interaction(rows, run):
    """Responding follows an interaction that the regression holds."""
    truth = {"Intercept": 0.3, "u1": 0.5, "u2": -0.4, "z": 1.0, "u1:u2": 0.5}
    _compared(partial(_with_interaction, rows), "y ~ u1 * u2 + z | shadow(z)", truth, run)


def _with_noise(rng):
    data = ContinuousShadow()(rng)
    return data.assign(noise=rng.normal(size=len(data)))


def _is_ok(data):
    return {
        "ok": (ms.fit("y ~ u1 + u2 | shadow(noise) | method(ipw)", data).params.loc["outcome", "status"] == "ok").any()
    }


def noise(run):
    """A shadow of pure noise passes the strength test in 0.16% of samples."""
    report("some coefficient is ok", *run.rates(_with_noise, _is_ok).loc["ok"], high=0.005)


def _curved(rng):
    x, v = rng.normal(size=(2, 2000))
    y = rng.normal(1 + 0.5 * x + v + 0.5 * (v**2 - 1))
    seen = rng.random(2000) < expit(1.2 + 0.4 * x + 0.4 * v - 0.3 * v**2)
    return pd.DataFrame({"y": np.where(seen, y, np.nan), "x": x, "v": v})


def at_random(run):
    """Both models are right here, since each holds the square. The tests make one of them wrong at a time."""
    models = {each: f"y ~ x | propensity(x + v + I(v**2)) | method({each})" for each in ("ipw", "aipw")}
    for (method, *_, term), row in run.simulate(_curved, models, {"Intercept": 1.0, "x": 0.5}).summary().iterrows():
        report(f"{method}: {term} covered (SD {row['sd']:.3f})", row["coverage"], row["coverage_mcse"])


DESIGNS = {
    **{family: ContinuousShadow(family=family) for family in FAMILIES},
    **{f"skewed-{family}": ContinuousShadow(family=family, skewed=True) for family in FAMILIES},
    "survey": ContinuousShadow(clusters=200, weighted=True),
}
PARTS = {
    **{f"2000-{name}": Part(partial(correct, design), 1000) for name, design in DESIGNS.items()},
    "2000-interaction": Part(partial(interaction, 2000), 1000),
    **{f"50000-{name}": Part(partial(correct, replace(each, rows=50_000)), 200) for name, each in DESIGNS.items()},
    "50000-interaction": Part(partial(interaction, 50_000), 200),
    "noise": Part(noise, 1000),
    "at-random": Part(at_random, 1000),
}

if __name__ == "__main__":
    main(__doc__, PARTS)
