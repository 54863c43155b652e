"""How often 95% intervals cover a subgroup's mean and median, under nonresponse.

    python benchmarks/subgroups.py [samples] [rows] [case ...]

The group `inside` is a covariate. The group `outside` is in no model, and is tied to the regression's error.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import modelspec as ms

# The clauses, and the outcome's coefficient in the log odds of responding.
CASES = {
    "complete_case": ("method(complete_case)", 0.0),
    "ipw at random": ("method(ipw)", 0.0),
    "ipw, shadow": ("shadow(z)", 0.6),
    "et, shadow": ("shadow(z) | method(et)", 0.6),
    "selection": ("propensity(y + u + inside) | method(selection)", 0.6),
}
GROUPS = ("inside", "outside")


def draw(generator: np.random.Generator, rows: int, slope: float) -> pd.DataFrame:
    """About a third of `y` is missing, and `full` has all of it."""
    z, error, noise = generator.normal(size=(3, rows))
    u, inside = generator.normal(0.3 * z), generator.binomial(1, 0.4, rows)
    full = 0.2 + 0.5 * u - 0.4 * inside + 1.2 * z + error
    seen = generator.random(rows) < expit(0.9 + slope * full + 0.5 * u)
    outside = (0.8 * error + 0.5 * u + noise > 0.3).astype(int)
    columns = {"y": np.where(seen, full, np.nan), "full": full, "u": u, "z": z, "inside": inside, "outside": outside}
    return pd.DataFrame(columns)


def coverage(clauses: str, slope: float, samples: int, rows: int) -> dict[str, float]:
    """By statistic and grouping, over both of its levels. A sample with no answer counts as a miss."""
    population = draw(np.random.default_rng(0), 4_000_000, slope)
    truth = {by: population.groupby(by)["full"].agg(["mean", "median"]) for by in GROUPS}
    covered = {f"{name}, {by}": 0.0 for name in ("mean", "median") for by in GROUPS} | {"refused": 0.0}
    for seed in range(samples):
        try:
            fit = ms.fit(f"y ~ u + inside + z | {clauses}", draw(np.random.default_rng([1, seed]), rows, slope))
            for by in GROUPS:
                tables = {"mean": fit.mean(over="all", by=by), "median": fit.quantile(0.5, by, over="all")}
                for name, table in tables.items():
                    covered[f"{name}, {by}"] += truth[by][name].between(table["lower"], table["upper"]).mean()
        except ms.ModelspecError:
            covered["refused"] += 1
    return {name: 100 * count / samples for name, count in covered.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", ms.ModelspecWarning)
    samples, rows = (int(each) for each in (*sys.argv[1:3], *("600", "1000")[len(sys.argv[1:3]) :]))
    for case in sys.argv[3:] or CASES:
        found = coverage(*CASES[case], samples, rows)
        print(f"{case:14}", *(f"{name} {share:.1f}%" for name, share in found.items()), sep=" | ", flush=True)
