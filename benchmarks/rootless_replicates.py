"""Coverage of 95% bootstrap intervals under method(et) as the shadow weakens, and some replicates have no root.

    python benchmarks/rootless_replicates.py [SAMPLES] [REPLICATES]

`dropped` is the percentile interval of the replicates that have a root. Coverage is pooled over the coefficients, in
the samples that have a fit.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import modelspec as ms


def trial(seed, strength, replicates, rows=400):
    """The figures of one sample, in which the shadow has the coefficient `strength`."""
    rng = np.random.default_rng(seed)
    u, z = rng.normal(size=(2, rows))
    y = 0.5 * u + strength * z + rng.normal(size=rows)
    data = pd.DataFrame({"u": u, "z": z, "y": np.where(rng.random(rows) < expit(1 + y), y, np.nan)})
    boot = ms.fit("y ~ u + z | shadow(z) | method(et)", data).bootstrap(
        replicates, seed=seed, workers=1, progress=False
    )
    truth, percentile = np.array([0, 0.5, strength]), boot.interval()
    limits = {
        "dropped": boot.draws.quantile([0.025, 0.975]).T,
        "percentile": percentile,
        "bca": boot.interval(kind="bca"),
    }
    covers = {name: ((each.iloc[:, 0] < truth) & (truth < each.iloc[:, 1])).mean() for name, each in limits.items()}
    return {"no root": (boot.status != "ok").mean(), **covers, "finite": np.isfinite(percentile).mean(axis=None)}


def main(samples=200, replicates=200):
    """Print a line for each strength."""
    warnings.simplefilter("ignore")
    for strength in (0.05, 0.15, 0.3, 1.0):
        rows = []
        for seed in range(samples):
            try:
                rows.append(trial(seed, strength, replicates))
            except ms.FitError:
                continue
        figures = ", ".join(f"{name} {share:.1%}" for name, share in pd.DataFrame(rows).mean().items())
        print(f"shadow's coefficient {strength}: {len(rows)} fits, {figures}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
