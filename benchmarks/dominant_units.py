"""Coverage where one weight or cluster dominates, and false alarms under ordinary survey weights.

    python benchmarks/dominant_units.py [SAMPLES]

`ok` is the share of coefficients with that status, and `cover` how many of those have the truth in their 95% interval.
For the mean and the effect, `given` is the share that have an interval.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import modelspec as ms

WEIGHTED, CLUSTERED = "y ~ x | weights(w)", "y ~ x | cluster(k)"
TILTED = "y ~ x | propensity(x)"


def sample(rng, rows=400):
    """Rows with y = 1 + x / 2 + noise, a quarter of it missing, but never in the first row and always in the last."""
    x, missing = rng.normal(size=rows), np.r_[False, rng.random(rows - 2) < 0.25, True]
    return pd.DataFrame({"x": x, "y": np.where(missing, np.nan, 1 + x / 2 + rng.normal(size=rows))})


def one_weight(weight, row=0):
    """Samples in which every other row has the weight 1."""
    return lambda rng: sample(rng).assign(w=np.where(np.arange(400) == row, weight, 1.0))


def lognormal(sigma, rows):
    """Samples with skewed weights."""
    return lambda rng: sample(rng, rows).assign(w=rng.lognormal(0, sigma, rows))


def clustered(sizes):
    """Samples with a correlation of 0.2 within clusters, whose `sizes` may be random."""

    def draw(rng):
        k = np.arange(len(each := sizes(rng))).repeat(each)
        data = sample(rng, len(k))
        return data.assign(k=k, y=data["y"] + rng.normal(0, 0.5, len(each))[k])

    return draw


def survey(rng):
    """Fifteen strata of two clusters, with weights that vary within and between clusters."""
    data = clustered(lambda rng: rng.integers(30, 90, 30))(rng)
    return data.assign(s=data["k"] // 2, w=rng.lognormal(0, 0.8, len(data)) * rng.lognormal(0, 0.3, 30)[data["k"]])


def tilted(slope):
    """Samples whose propensity has this slope in x."""

    def draw(rng):
        x = rng.normal(size=400)
        seen = rng.random(400) < expit(0.5 + slope * x)
        return pd.DataFrame({"x": x, "y": np.where(seen, 1 + x / 2 + rng.normal(size=400), np.nan)})

    return draw


DESIGNS = {
    **{f"one weight of {weight}": (WEIGHTED, one_weight(weight)) for weight in (30, 100, 300, 999)},
    "one weight of 999 with no outcome, et": (WEIGHTED + " | propensity(1)", one_weight(999, 399)),
    **{f"tilting, slope {slope}": (TILTED, tilted(slope)) for slope in (0.5, 1, 2, 3)},
    **{
        f"one cluster of {size} beside 40 of 5": (CLUSTERED, clustered(lambda _, size=size: [size, *[5] * 40]))
        for size in (50, 130, 400)
    },
    **{
        f"lognormal({sigma}) weights, {rows} rows": (WEIGHTED, lognormal(sigma, rows))
        for sigma, rows in ((0.5, 100), (1, 400), (1, 2000), (1.5, 2000))
    },
    "30 clusters of lognormal(0.7) size": (CLUSTERED, clustered(lambda rng: 1 + rng.lognormal(3, 0.7, 30).astype(int))),
    "stratified survey": (WEIGHTED + " | cluster(k) | strata(s)", survey),
}


def trial(formula, data):
    """For each answer of one fit: its kind, whether it is vouched for, and whether it covers."""
    fit = ms.fit(formula, data)
    table, mean, effect = fit.params.loc["outcome"], fit.mean(over="all"), fit.effect("x").iloc[0]
    for term, truth in (("Intercept", 1), ("x", 0.5)):
        row = table.loc[term]
        yield "coefficients", row["status"] == "ok", row["lower"] < truth < row["upper"]
    yield "mean", np.isfinite(mean["se"]), mean["lower"] < 1 < mean["upper"]
    yield "effect", np.isfinite(effect["se"]), effect["lower"] < 0.5 < effect["upper"]


def main(samples=200):
    """Print a line for each design."""
    warnings.simplefilter("ignore")
    print(f"{'':42}{'ok':>6}{'cover':>6}{'mean: given':>14}{'cover':>6}{'effect: given':>14}{'cover':>6}")
    for name, (formula, draw) in DESIGNS.items():
        rows = []
        for seed in range(samples):
            try:
                rows += trial(formula, draw(np.random.default_rng(seed)))
            except ms.FitError:
                continue
        parts = pd.DataFrame(rows, columns=["what", "given", "covers"]).groupby("what", sort=False)
        cells = (f"{each['given'].mean():6.0%}{each['covers'][each['given']].mean():6.0%}" for _, each in parts)
        print(f"{name:42}" + (" " * 8).join(cells).replace("nan%", "   -"), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
