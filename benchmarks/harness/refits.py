"""The rows of speed.py that race tuned libraries, or that count a repeated job in plain fits of our own."""

from functools import partial

import numpy as np
import pandas as pd

import modelspec as ms
from harness import peers
from harness.goals import best_time, report, report_gap, report_race
from harness.workloads import Input, timed


def _complete_cases(data):
    rows = data.dropna(subset="y")
    return rows.drop(columns=["y", "proxy"]), rows["y"]


def _glum(data):
    columns, outcome = _complete_cases(data)
    model = peers.python_peer("glum").GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-7)
    model.fit(columns, outcome).covariance_matrix(columns, outcome, robust=True)
    return pd.Series([model.intercept_, *model.coef_], ["Intercept", *columns])


def logistic(_):
    """Logistic complete cases at 1,000,000 x 31 with robust errors, against glum; then the default shadow fit."""
    given = Input(1_000_000, 31, 1)
    data = given.data("binomial")
    theirs, coef = best_time(lambda: _glum(data), 2)
    seconds, ours = best_time(lambda: ms.fit(given.regression, data).params.xs("outcome"), 2)
    report_race(seconds, theirs, 2)
    report_gap(ours, coef)
    shadow = timed("fit-ipw-binomial", given, 600)
    report(f"shadow(z): times glum's ({shadow.seconds:.1f} s)", shadow.seconds / theirs, high=10)
    report("shadow(z): peak gigabytes, data included", shadow.gigabytes, high=2)


def lasso(_):
    """A ten-fold cross-validated lasso at 20,000 x 101, against LassoCV.

    Ours refits the terms that it selects and theirs stay shrunk, so the two are compared by how well they predict.
    """
    given, linear = Input(20_000, 101, 1), peers.python_peer("sklearn.linear_model", "scikit-learn")
    data = given.data()
    theirs, model = best_time(lambda: linear.LassoCV(cv=10).fit(*_complete_cases(data)), 3)
    seconds, fit = best_time(lambda: ms.fit(f"{given.regression} | penalty(lasso, tune=cv)", data), 3)
    report_race(seconds, theirs, 2)
    columns, outcome = _complete_cases(Input(20_000, 101, 2).data())
    errors = [np.mean((each - outcome) ** 2) for each in (fit.predict(columns)["estimate"], model.predict(columns))]
    report("mean squared error on a new sample, over theirs", errors[0] / errors[1], low=0.99, high=1.01)


def in_fits(given, method, work, goal, _):
    """The time of `work(formula, data, fit)`, in plain fits."""
    data, formula = given.data(), given.formula(method)
    plain, fit = best_time(lambda: ms.fit(formula, data), 2)
    seconds, _ = best_time(lambda: work(formula, data, fit), 2)
    report(f"plain fits ({seconds:.2f} s against {plain:.2f} s)", seconds / plain, high=goal)


def cross_validated(formula, data, _):
    """The same formula under a cross-validated lasso."""
    ms.fit(f"{formula} | penalty(lasso, tune=cv)", data)


def resampled(_formula, _data, fit):
    """100 bootstrap replicates."""
    fit.bootstrap(100, seed=1, progress=False)


def traced(_formula, _data, fit):
    """A sensitivity curve."""
    fit.sensitivity("u1")


def binary_conditional(_):
    """A binary conditional fit at 5,000 x 61, against the gaussian one."""
    given = Input(5_000, 61, 1)
    formula = given.formula("conditional")
    gaussian, binary = (
        best_time(partial(ms.fit, formula, given.data(each)), 1)[0] for each in ("gaussian", "binomial")
    )
    report(f"times the gaussian fit ({binary:.1f} s against {gaussian:.1f} s)", binary / gaussian, high=3)
