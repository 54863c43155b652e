"""Race modelspec against its peers, check that both sides got the same answer, and print each ratio by its goal.

Missing peers are installed: jax, statsmodels, glum and scikit-learn into this environment,
and R's gmm through apt when run as root. Our side always includes parsing, design and standard errors.
In-process times are the best of several runs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import growth, peers, races, refits
from harness.goals import best_time, matching, report, report_gap, report_race
from harness.workloads import CHAIN, METHODS, MODELSPEC, Input, timed

import modelspec as ms
from modelspec.study.designs import ContinuousShadow, TiltingExperiment

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
TABLE_1 = "teacher ~ health + father | shadow(father) | nuisance(health ~ father, link=logit)"
TILTING = TiltingExperiment(rows=500, columns=23)


def fitted(formula, data):
    """Fit, with standard errors."""
    return ms.fit(formula, data).params.xs("outcome")


@cache
def _gel(variant):
    data = TILTING(np.random.default_rng(1))
    return data, peers.gel(data, variant)


def gel(variant, goal, _):
    """Tilting with 35 parameters and 46 moments on 500 rows, against R."""
    data, theirs = _gel(variant)
    seconds, ours = best_time(lambda: fitted(TILTING.formula, data), 10)
    report_race(seconds, theirs.seconds, goal)
    report_gap(ours, theirs.coef)
    plain, _ = best_time(lambda: ms.fit(TILTING.formula, data, vcov="robust"), 10)
    report(f"times faster with the plain sandwich ({plain:.4f} s)", theirs.seconds / plain)


def scad_path(_):
    """The same with a tuned SCAD path, against one unpenalized fit in R, whose answer is therefore another."""
    data, theirs = _gel("plain")
    seconds, ours = best_time(lambda: fitted(f"{TILTING.formula} | penalty(scad)", data))
    report_race(seconds, theirs.seconds, 20)
    print(f"  selected: {', '.join(ours.index[ours['estimate'] != 0])} (true: Intercept, u1, u2)")


def shadow(method, clause, rows, goal, _):
    """A shadow likelihood with a continuous shadow, against JAX."""
    data = ContinuousShadow(rows=rows, family="binomial")(np.random.default_rng(1))
    seconds, ours = best_time(lambda: fitted(f"y ~ u1 + u2 + z | {CHAIN} | {clause}", data), 3)
    theirs = peers.jax_shadow(data, method)
    report_race(seconds, theirs.seconds, goal)
    report_gap(ours, theirs.coef)


def bootstrap(options):
    """A pseudo fit and 1,000 replicates, against one statsmodels logit, whose `father` is the same estimate."""
    formulas, data = peers.python_peer("statsmodels.formula.api"), pd.read_csv(options.data / "connecticut.csv")
    theirs, logit = best_time(lambda: formulas.logit("teacher ~ health + father", data).fit(disp=False), 30)
    ours, _ = best_time(lambda: ms.fit(TABLE_1, data).bootstrap(1000, seed=1).interval(), 10)
    report(f"times one logit ({ours:.4f} s against {theirs:.4f} s)", ours / theirs, high=30)
    report_gap(fitted(TABLE_1, data).loc[["father"]], logit.params["father"])


def start_up(options):
    """The whole `modelspec fit` process against importing statsmodels, as medians of alternating runs."""
    peers.python_peer("statsmodels")
    command = [MODELSPEC, "fit", TABLE_1, options.data / "connecticut.csv"]

    def seconds(arguments, **environment):
        run = partial(subprocess.run, arguments, env=os.environ | environment, capture_output=True, check=True)
        return timeit.timeit(run, number=1)

    def with_empty_caches():
        with tempfile.TemporaryDirectory() as home:
            return seconds(command, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=home)

    importing = [sys.executable, "-c", "import statsmodels.formula.api"]
    rounds = [(seconds(importing), seconds(command), with_empty_caches()) for _ in range(6)]
    theirs, warm, cold = map(statistics.median, zip(*rounds[1:], strict=True))
    report(f"times the import ({warm:.2f} s against {theirs:.2f} s)", warm / theirs, high=1.5)
    report(f"the same with empty caches ({cold:.2f} s)", cold / theirs, high=4)


def scaling(method, _):
    """One method at 100,000 and 1,000,000 rows of 10 covariates."""
    timed(f"fit-{method}", Input(20_000, 10, 1), 600)  # fills the compile cache
    small, large = (timed(f"fit-{method}", Input(rows, 10, 1), 600) for rows in (100_000, 1_000_000))
    if problem := small.problem or large.problem:
        print(f"  MISSED: {problem}")
        return
    report(
        f"times longer ({large.seconds:.2f} s against {small.seconds:.2f} s)", large.seconds / small.seconds, high=12
    )
    report("peak gigabytes, data included", large.gigabytes, high=2)


def threads(_):
    """The pair sum on two threads against one."""
    one, two = (timed("pair-sum", Input(12_000, 3, 1), 600, MODELSPEC_THREADS=count) for count in "12")
    if problem := one.problem or two.problem:
        print(f"  MISSED: {problem}")
        return
    report_race(two.seconds, one.seconds, 1.6)
    report("largest difference, in millionths", 1e6 * np.abs(np.subtract(one.answer, two.answer)).max(), high=1)


def workers(_):
    """A long bootstrap on two workers against one, starting the workers included."""
    given = Input(20_000, 10, 1)
    fit = ms.fit(given.formula("et"), given.data())
    draws = []
    one, two = (
        timeit.timeit(lambda count=count: draws.append(fit.bootstrap(4000, seed=1, workers=count).draws), number=1)
        for count in (1, 2)
    )
    report_race(two, one, 1.6)
    report("largest difference, in millionths", 1e6 * (draws[0] - draws[1]).abs().max().max(), high=1)


ROWS = {
    "gel": partial(gel, "plain", 100),
    "gel-gradient": partial(gel, "gradient", 2),
    "gel-scad": scad_path,
    "conditional": partial(shadow, "conditional", "method(conditional, pairs=all)", 4_000, 10),
    "pseudo": partial(shadow, "pseudo", "method(pseudo)", 10_000, 50),
    "connecticut-bootstrap": bootstrap,
    "connecticut-process": start_up,
    "logistic": refits.logistic,
    "lasso-cv": refits.lasso,
    "lasso-cv-et": partial(refits.in_fits, Input(20_000, 31, 1), "et-at-random", refits.cross_validated, 10),
    "bootstrap-et": partial(refits.in_fits, Input(20_000, 31, 1), "et", refits.resampled, 5),
    "bootstrap-pseudo": partial(refits.in_fits, Input(20_000, 31, 1), "pseudo", refits.resampled, 5),
    "sensitivity-pseudo": partial(refits.in_fits, Input(1_000_000, 3, 1), "pseudo", refits.traced, 1),
    "binary-conditional": refits.binary_conditional,
    "antidepressant": races.trial,
    "imputation": races.imputation,
    "heckman": races.heckman,
    **{f"growth-{name}": partial(growth.tenfold, job) for name, job in growth.JOBS.items()},
    **{f"scaling-{method}": partial(scaling, method) for method in METHODS},
    "threads": threads,
    "workers": workers,
}


def main():
    """Run the rows that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Rows: {', '.join(ROWS)}")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="ROW", help="names or glob patterns")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of connecticut.csv and antidepressant.csv")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ms.ModelspecWarning)
    for name in matching(parser, ROWS, options.only):
        print(name, flush=True)
        if name.startswith(("connecticut", "antidepressant")) and not options.data.exists():
            print("  not run: give the study's folder with --data")
        else:
            ROWS[name](options)


if __name__ == "__main__":
    main()
