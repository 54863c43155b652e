"""Trials with dropout: whether intervals cover, whether the reference strategies hold their size, and their speed.

The race needs R with nlme, and ../shared/data/antidepressant.csv.
"""

import subprocess
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness.goals import Part, main, report

import modelspec as ms
from modelspec.study.designs import Trial

TERM = "arm[T.drug]"
ANTIDEPRESSANT = Path(__file__).resolve().parents[2] / "shared" / "data" / "antidepressant.csv"
FORMULA = 'CHANGE ~ C(THERAPY, ref="PLACEBO") + BASVAL | visits(time=VISIT, id=PATIENT)'
GLS = """
library(nlme)
d <- read.csv(commandArgs(TRUE)[1])
d$visit <- factor(d$VISIT)
d$position <- as.integer(d$visit)
once <- function() system.time(gls(
  CHANGE ~ visit * (THERAPY + BASVAL), d, method = "ML",
  correlation = corSymm(form = ~ position | PATIENT), weights = varIdent(form = ~ 1 | visit)
))
cat(min(replicate(5, sum(once()[1:2]))))
"""


def coverage(design, clauses, run):
    """Measure the bias and coverage of the effect at the last visit, where leaving depends on the last value seen."""
    study = run.simulate(design, design.regression + clauses)
    row = study.summary().xs(TERM, level=-1).iloc[0]
    report("bias, in standard deviations", row["bias"] / row["sd"], run.samples**-0.5, low=-0.1, high=0.1)
    report(f"covered (SE/SD {row['se'] / row['sd']:.2f})", row["coverage"], row["coverage_mcse"], low=0.93, high=0.97)
    report("share of samples that reported it", row["reported"])


def size(strategy, run):
    """Measure how often the 5% test rejects where the drug has no effect."""
    design = Trial(rows=200, effect=0.0, gaps=0.03)
    study = run.simulate(design, f'{design.regression} | dropout({strategy}, arm=arm, reference="placebo")')
    row = study.summary().xs(TERM, level=-1).iloc[0]
    report("rejected", 1 - row["coverage"], row["coverage_mcse"], high=0.065)


def best_time(work, repeats):
    """Return the least processor time of several runs, after one that fills the caches."""
    work()
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeats))


def race(run):
    """Time a fit with jackknife errors against one by nlme::gls, and a 21 by 21 map against that fit."""
    data = pd.read_csv(ANTIDEPRESSANT)
    ours = best_time(partial(ms.fit, FORMULA, data), run.samples)
    theirs = float(subprocess.check_output(["Rscript", "-e", GLS, str(ANTIDEPRESSANT)], text=True))
    report(f"times faster than gls ({ours:.4f} s against {theirs:.3f} s)", theirs / ours, low=10)
    tipping = best_time(partial(ms.fit(FORMULA, data).tipping, "THERAPY"), run.samples)
    report(f"a 21 by 21 map and its tipping points, in fits ({tipping:.4f} s)", tipping / ours, high=2)


def large(_):
    """Time 100,000 subjects at 12 visits, from long data."""
    for design in (Trial(rows=100_000, visits=12, gaps=0.03), Trial(rows=100_000, visits=12, family="binomial")):
        data, started = design(np.random.default_rng(1)), time.process_time()
        fit = ms.fit(design.regression, data)
        report(f"{design.family}: seconds ({len(fit.patterns()):,} patterns)", time.process_time() - started, high=20)
        report(
            "error of the effect, in standard errors", (fit.coef[TERM] - design.truth["outcome", TERM]) / fit.se[TERM]
        )


def _parts():
    for rows in (200, 2000):
        yield f"cover-gaussian-{rows}", Part(partial(coverage, Trial(rows=rows, gaps=0.03), ""), 2000)
        yield f"cover-binary-{rows}", Part(partial(coverage, Trial(rows=rows, family="binomial"), ""), 2000)
        yield (
            f"weighted-binary-{rows}",
            Part(partial(coverage, Trial(rows=rows, family="binomial"), " | method(ipw)"), 1000),
        )
    for strategy in ("jump_to_reference", "copy_reference", "copy_increments"):
        yield f"size-{strategy}", Part(partial(size, strategy), 2000)
    yield "race", Part(race, 10)
    yield "large", Part(large, 1)


if __name__ == "__main__":
    main(__doc__, dict(_parts()))
