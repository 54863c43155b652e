"""Hard and soft thresholding of a complete-case logistic fit: comparators in the tilting paper's Experiment 2."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit

FOLDS = 5
Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]


def hard(slopes: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """Keep the slopes beyond the threshold."""
    return slopes * (np.abs(slopes) > threshold)


def soft(slopes: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """Move every slope towards zero by the threshold."""
    return np.sign(slopes) * np.maximum(np.abs(slopes) - threshold, 0)


def _logistic(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # A unit ridge keeps the estimate finite on the many folds that are separated.
    beta = np.zeros(x.shape[1])
    for _ in range(50):
        chance = expit(x @ beta)
        step = np.linalg.solve((x.T * chance * (1 - chance)) @ x + np.eye(len(beta)), x.T @ (y - chance) - beta)
        beta += step
        if np.abs(step).max() < 1e-8:
            break
    return beta


def thresholded(rule: Rule, data: pd.DataFrame) -> pd.DataFrame:
    """Estimate `y` on every other column, with the threshold that has the least cross-validated deviance."""
    seen = data.dropna()
    covariates = seen.drop(columns="y")
    x, y = np.column_stack([np.ones(len(seen)), covariates]), seen["y"].to_numpy()
    beta = _logistic(x, y)
    # One row for each threshold. The intercept's is always zero.
    thresholds = np.outer(np.linspace(0, np.abs(beta[1:]).max(), 30), np.arange(len(beta)) > 0)
    deviance = np.zeros(len(thresholds))
    for fold in range(FOLDS):
        held = np.arange(len(y)) % FOLDS == fold
        predictor = rule(_logistic(x[~held], y[~held]), thresholds) @ x[held].T
        deviance += (np.logaddexp(0, predictor) - y[held] * predictor).sum(axis=1)
    return pd.DataFrame({"estimate": rule(beta, thresholds[deviance.argmin()])}, index=["Intercept", *covariates])
