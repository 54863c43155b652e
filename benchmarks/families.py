"""Error rates of Heckman's model, of ordinal and binomial outcomes with a shadow, and of `ms.shadows`."""

from functools import partial

import numpy as np
import pandas as pd
from harness.goals import Part, main, report
from scipy.special import expit

import modelspec as ms


def selected(rng, rows=1000, rho=0.6):
    """Heckman's model, where the slope of x is 1 and z is excluded."""
    x, z, e, a = rng.normal(size=(4, rows))
    y = x + rho * e + np.sqrt(1 - rho**2) * a
    return pd.DataFrame({"x": x, "z": z, "y": np.where(0.4 + 0.5 * x + z + e > 0, y, np.nan)})


def shadowed(rng, rows=2000):
    """Two shadows, and outcomes whose slopes of x and z are 1. Each is missing by its own value."""
    x, z, other = rng.normal(size=(3, rows))
    trials, eta = rng.integers(2, 12, rows), x + z
    grade, hits = np.digitize(eta + rng.logistic(size=rows), [-1, 0, 2]), rng.binomial(trials, expit(eta))
    y = eta + other + rng.normal(size=rows)
    drivers = {"grade": (grade, grade / 2), "hits": (hits, 2 * hits / trials + (trials - 6) / 5), "y": (y, y / 2 + 1)}
    outcomes = {
        name: np.where(rng.random(rows) < expit(driver - x / 2), values, np.nan)
        for name, (values, driver) in drivers.items()
    }
    return pd.DataFrame({"x": x, "z": z, "other": other, "trials": trials, **outcomes})


def _covers(formula, truth, data):
    params = ms.fit(formula, data).params
    covered = {
        f"{key[1]} is covered": params.loc[key, "lower"] < true < params.loc[key, "upper"] for key, true in truth
    }
    return covered | {"weak": (params.loc["outcome", "status"] != "ok").any()}


def _show(rates):
    for name, (mean, error) in rates.iterrows():
        report(f"  {name}", mean, error, **({"low": 0.93, "high": 0.975} if "covered" in name else {}))


def heckman(run):
    """On 1,000 rows, with ρ = 0.6."""
    for steps in ("", ", steps=2"):
        print(f"  method(heckman{steps})")
        formula, truth = f"y ~ x | propensity(x + z) | method(heckman{steps})", [(("outcome", "x"), 1.0)]
        truth += [(("dispersion", "rho"), 0.6), (("dispersion", "sigma"), 1.0), (("dispersion", "lambda"), 0.6)]
        _show(run.rates(selected, partial(_covers, formula, truth)))


def outcomes(run):
    """The default method for a shadow, on 2,000 rows."""
    for formula in ("grade ~ x + z | family(ordinal) | shadow(z)", "hits ~ x + z | trials(trials) | shadow(z)"):
        print(f"  {formula}")
        _show(run.rates(shadowed, partial(_covers, formula, [(("outcome", "x"), 1.0), (("outcome", "z"), 1.0)])))


def _contradiction(truth, data):
    table = ms.shadows("y ~ x", data, candidates=["z", "other"])
    covered = table.loc["z", "lower"] < truth < table.loc["z", "upper"]
    return {"the nonrespondents' mean is covered": covered, "they contradict each other": table["contradicts"].any()}


def candidates(run):
    """Two true shadows."""
    x, rest = np.random.default_rng(0).normal(size=(2, 4_000_000))
    y = x + np.sqrt(3) * rest
    _show(run.rates(shadowed, partial(_contradiction, np.average(y, weights=expit(x / 2 - y / 2 - 1)))))


PARTS = {
    "heckman": Part(heckman, 1500),
    "outcomes": Part(outcomes, 300),
    "candidates": Part(candidates, 200),
}

if __name__ == "__main__":
    main(__doc__, PARTS)
