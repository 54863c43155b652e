"""The rows of speed.py that multiply one size of a job by ten. Each prepares the job at a scale of 1 or 10."""

from functools import partial

import numpy as np

import modelspec as ms
from harness.goals import best_time, report
from harness.workloads import Input, incomplete_covariates
from modelspec.study.designs import Trial


def _survey(rows, clusters, strata):
    given, row = Input(rows, 3, 1), np.arange(rows)
    data = given.data().assign(k=row * clusters // rows, s=row * strata // rows)
    return partial(ms.fit, given.formula("et-at-random", "cluster(k)", "strata(s)"), data)


def _resampled(scale):
    data = _survey(20_000 * scale, 4_000 * scale, 2_000 * scale).args[1]
    return partial(ms.fit("y ~ u1 | cluster(k) | strata(s)", data).bootstrap, 20, seed=1, workers=1, progress=False)


def _visits(scale):
    design = Trial(rows=5_000, visits=3 * scale, gaps=0.01)
    return partial(ms.fit, design.regression, design(np.random.default_rng(1)))


JOBS = {
    "clusters": lambda scale: _survey(10_000 * scale, 2_000 * scale, 1),
    "strata": lambda scale: _survey(10_000 * scale, 2_000 * scale, 500 * scale),
    "bootstrap-strata": _resampled,
    "visits": _visits,
    "imputations": lambda scale: partial(
        ms.fit, f"y ~ . | incomplete(impute, m={5 * scale})", incomplete_covariates(5_000, 10)
    ),
}


def tenfold(job, _):
    """How many times longer the larger job takes."""
    small, large = (best_time(job(scale), 2)[0] for scale in (1, 10))
    report(f"times longer ({large:.2f} s against {small:.2f} s)", large / small, high=12)
