"""Imputation: the coverage of pooled intervals, and the memory on large data.

python benchmarks/imputation.py coverage [scenario ...] [--samples 1000] [--rows 1000] [--imputations 5] [--minutes 600]
    [--workers 1]
python benchmarks/imputation.py memory | brandsma
"""

import argparse
import contextlib
import io
import multiprocessing
import resource
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness.workloads import incomplete_covariates
from scipy.special import expit

import modelspec as ms
from modelspec.api.common_rows import bind_all

# For each scenario: the regression's terms and further clauses. The covariate x is missing in 30% of the rows.
SCENARIOS = {
    "gaussian": ("x + u + z", ""),
    "binary": ("x + u + z", ""),
    "interaction": ("x * u + z", ""),
    "square": ("x + I(x^2) + u + z", ""),
    "binary-interaction": ("x * u + z", ""),
    "clusters": ("x + u + z", " | cluster(k)"),
    "counts": ("x + u + z", " | counts(n)"),
    "interaction-square-clusters": ("x * u + I(x^2) + z", " | cluster(k)"),
    "binary-interaction-counts": ("x * u + z", " | counts(n)"),
}
SLOPES = {"Intercept": 0.2, "x": 0.8, "u": -0.5, "z": 1.0, "x:u": 0.5, "I(x^2)": 0.3}
METHODS = {"complete_case": "", "et": " | propensity(x + u + z)", "shadow": " | shadow(z)"}


def samples(scenario: str, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One sample twice: with its outcome missing at random, and with the outcome deciding that."""
    cluster, shared = np.arange(rows) // 10, 0.5 * ("clusters" in scenario)

    def noise() -> np.ndarray:
        return np.sqrt(1 - shared**2) * rng.normal(size=rows) + shared * rng.normal(size=rows)[cluster]

    u, z = rng.normal(size=(2, rows))
    x = 0.4 * u + 0.3 * z + 0.85 * noise()
    if "counts" in scenario:
        u, z, x = (u > 0) * 1.0, (z > 0) * 2.0 - 1, (x > 0) * 1.0
    mean = 0.2 + 0.8 * x - 0.5 * u + z + 0.5 * x * u * ("interaction" in scenario) + 0.3 * x**2 * ("square" in scenario)
    binary = "binary" in scenario or "counts" in scenario
    y = (rng.random(rows) < expit(mean)) * 1.0 if binary else mean + noise()
    signal, frames = 2 * y - 1 if binary else 0.6 * y, []
    for responding in (1.0 + 0.4 * u + 0.3 * z, 1.0 + 0.4 * u + 0.7 * signal):
        seen = rng.random(rows) < expit(responding)
        lacking = rng.random(rows) < expit(-1.05 + 0.5 * u + 0.5 * signal * seen)  # by what is observed alone
        frame = pd.DataFrame({"y": np.where(seen, y, np.nan), "x": np.where(lacking, np.nan, x), "u": u, "z": z})
        counted = "counts" in scenario
        frames.append(frame.value_counts(dropna=False).reset_index(name="n") if counted else frame.assign(k=cluster))
    return frames[0], frames[1]


def one_sample(scenario: str, seed: int, rows: int, imputations: int) -> Iterator[tuple]:
    """For each method that has a fit and each term: the estimate's error, and whether its interval covers."""
    terms, clauses = SCENARIOS[scenario]
    at_random, by_outcome = samples(scenario, rows, np.random.default_rng([seed, list(SCENARIOS).index(scenario)]))
    rest = f"{clauses} | incomplete(impute, m={imputations}, seed={seed})"
    formulas = {method: f"y ~ {terms}{clause}{rest}" for method, clause in METHODS.items()}
    shadow = {"shadow": formulas.pop("shadow")}
    for method, model in {**bind_all(formulas, at_random).models, **bind_all(shadow, by_outcome).models}.items():
        with contextlib.suppress(ms.FitError):
            table = model.fit().params
            for (block, term), estimate, lower, upper in table[["estimate", "lower", "upper"]].itertuples():
                if block == "outcome":
                    yield scenario, method, term, estimate - SLOPES[term], lower <= SLOPES[term] <= upper


def one_round(scenarios: list[str], rows: int, imputations: int, seed: int) -> list[tuple]:
    """One sample of every scenario."""
    warnings.simplefilter("ignore", ms.ModelspecWarning)
    return [row for scenario in scenarios for row in one_sample(scenario, seed, rows, imputations)]


def coverage(scenarios: list[str], count: int, rows: int, imputations: int, minutes: float, workers: int) -> None:
    """Each term's coverage and bias. The scenarios take turns, so that all have as many samples when time runs out."""
    found, start, done = [], time.monotonic(), 0
    with multiprocessing.Pool(workers) as pool:
        for part in pool.imap(partial(one_round, scenarios, rows, imputations), range(count)):
            found, done = found + part, done + 1
            if time.monotonic() - start > 60 * minutes:
                break
    results = pd.DataFrame(found, columns=["scenario", "method", "term", "error", "covered"])
    for (scenario, method), table in results.groupby(["scenario", "method"], sort=False):
        means = table.groupby("term", sort=False)[["error", "covered"]].mean()
        cells = ", ".join(f"{term} {row.covered:.1%} ({row.error:+.3f})" for term, row in means.iterrows())
        print(f"{scenario:19}{method:14}{len(table) // len(means)}/{done} fits, {table.covered.mean():.1%}: {cells}")
    print(results.groupby("method")["covered"].mean().round(3).to_dict(), f"{time.monotonic() - start:.0f} s")


def brandsma() -> None:
    """Our imputation of a real school study beside mice's. It needs R, with mice."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "brandsma.csv"), Path(__file__).parent / "harness/brandsma.R"
        printed = subprocess.run(["Rscript", script, path], capture_output=True, text=True, check=True).stdout
        fit = ms.fit("lpo ~ lpr + iqv + iqp + sex + ses + min + rpg + ssi + C(den) | incomplete(impute)", path)
    table = pd.read_csv(io.StringIO(printed)).assign(ours=fit.coef.to_numpy(), our_se=fit.se.to_numpy())
    table["apart"] = (table["ours"] - table["estimate"]) / table["std.error"]
    print(f"{fit.notes[0]}\n{table.round(3)}\nAt most {table['apart'].abs().max():.2f} standard errors apart")


def memory() -> None:
    """The peak of the whole process, for twenty imputations of 200,000 × 30."""
    start, fit = time.process_time(), ms.fit("y ~ . | incomplete(impute, m=20)", incomplete_covariates(200_000, 30))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{fit.notes[0][-90:]}\n{time.process_time() - start:.0f} s, peak memory {peak:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["coverage", "memory", "brandsma"])
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    for option, default in (("samples", 1000), ("rows", 1000), ("imputations", 5), ("minutes", 600), ("workers", 1)):
        parser.add_argument(f"--{option}", type=int, default=default)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ms.ModelspecWarning)
    if arguments.study == "coverage":
        options = (getattr(arguments, name) for name in ("samples", "rows", "imputations", "minutes", "workers"))
        coverage(arguments.scenarios, *options)
    else:
        {"memory": memory, "brandsma": brandsma}[arguments.study]()
