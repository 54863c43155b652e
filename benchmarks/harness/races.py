"""The rows of speed.py for trials, imputation and Heckman's model."""

import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import modelspec as ms
from harness import peers
from harness.goals import best_time, report, report_gap, report_race
from harness.workloads import incomplete_covariates


def trial(options):
    """The antidepressant trial with jackknife errors, against one fit by nlme::gls; and its tipping map."""
    data = pd.read_csv(path := options.data / "antidepressant.csv")
    formula = 'CHANGE ~ C(THERAPY, ref="PLACEBO") + BASVAL | visits(time=VISIT, id=PATIENT)'
    seconds, fit = best_time(partial(ms.fit, formula, data), 10)
    command = ["Rscript", Path(__file__).with_name("gls.R"), path]
    theirs, *coef = map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split())
    report_race(seconds, theirs, 10)
    report_gap(fit.params.xs("outcome"), coef)
    tipping, _ = best_time(partial(fit.tipping, "THERAPY"), 10)
    report(f"a 21 by 21 tipping map, in fits ({tipping:.4f} s)", tipping / seconds, high=2)


def imputation(_):
    """Twenty imputations of 5,000 x 10, fitted and pooled, against twenty by IterativeImputer that are not fitted."""
    imputer, data = (
        peers.python_peer("sklearn.impute", "scikit-learn").IterativeImputer,
        incomplete_covariates(5_000, 10),
    )

    def imputed():
        return [imputer(max_iter=5, sample_posterior=True, random_state=seed).fit_transform(data) for seed in range(20)]

    seconds, fit = best_time(partial(ms.fit, "y ~ . | incomplete(impute, m=20)", data), 3)
    theirs, completed = best_time(imputed, 2)
    report_race(seconds, theirs, 4)
    frames = [pd.DataFrame(each, columns=data.columns).assign(y=data["y"]) for each in completed]
    report_gap(fit.params.xs("outcome"), ms.fit("y ~ .", frames).coef, most=0.5)  # the draws differ


def heckman(_):
    """Heckman's model at 100,000 x 11, against statsmodels' probit of the selection: the first of its two steps."""
    models, rng = peers.python_peer("statsmodels.api"), np.random.default_rng(0)
    matrix, (shared, own) = rng.normal(size=(100_000, 11)), rng.normal(size=(2, 100_000))
    names, seen = [f"x{index}" for index in range(11)], 0.5 + matrix @ np.linspace(0.1, 0.5, 11) + shared > 0
    outcome = np.where(seen, matrix[:, :10].sum(axis=1) + shared / 2 + own, np.nan)
    data = pd.DataFrame(matrix, columns=names).assign(y=outcome)

    def probit():
        fitted = models.Probit(seen * 1.0, models.add_constant(matrix)).fit(disp=0)
        return fitted.params, fitted.bse

    theirs, (coef, _) = best_time(probit)
    for method in ("heckman", "heckman, steps=2"):
        formula = f"y ~ {' + '.join(names[:10])} | propensity({' + '.join(names)}) | method({method})"
        seconds, fit = best_time(partial(ms.fit, formula, data))
        report(f"{method}: times the probit ({seconds:.3f} s against {theirs:.3f} s)", seconds / theirs, high=3)
    report_gap(fit.params.xs("propensity"), coef)
