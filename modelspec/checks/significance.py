"""Tests that a weighted mean is zero, under any sampling design."""

import numpy as np

from modelspec.backends.arrays import Array, gram, whitening
from modelspec.design.sampling import Sampling
from modelspec.errors import FitError
from modelspec.estimation.capabilities import Overidentified
from modelspec.estimation.protocol import Estimator
from modelspec.inference.distributions import rescaled, upper_tail


def independent_covariance(sampling: Sampling, influence: Array) -> Array:
    """The covariance of the weighted mean of values (n, k) if there were no clusters or strata."""
    return gram(influence, sampling.counts * sampling.shares**2, influence)


def joint_pvalue(sampling: Sampling, means: Array, influence: Array, covariance: Array, floor: float) -> float | None:
    """The score test's p-value for `means` (k,) = 0, in directions with a variance above `floor`; None if it has none.

    `covariance` is theirs among independent rows. Clusters and strata enter by Rao and Scott's correction, from the
    `influence` (n, k), which unlike a Wald test needs no more clusters than means.
    """
    whitened = whitening(covariance, floor)
    if not whitened.shape[1]:
        return None
    factors: Array = np.ones(whitened.shape[1])
    if sampling.designed:
        parts = sampling.centred(influence @ whitened)
        parts = parts @ whitening(independent_covariance(sampling, parts), 1e-9)
        factors = np.linalg.eigvalsh(sampling.covariance(parts)) if parts.shape[1] else factors
    statistic = float(np.sum((means @ whitened) ** 2)) * len(factors) / whitened.shape[1]
    return finite(rescaled(statistic, factors, sampling.degrees_of_freedom, "score").pvalue)


def restrictions_pvalue(estimator: Estimator, point: Array, sampling: Sampling) -> float | None:
    """The p-value of the overidentifying restrictions, by a score test at any consistent θ; None if there are none."""
    if not (isinstance(estimator, Overidentified) and estimator.traits.restrictions):
        return None
    moments = estimator.residual_moments(point)
    covariance = independent_covariance(sampling, moments)
    return joint_pvalue(sampling, estimator.design.weights @ moments, moments, covariance, 1e-9 * np.trace(covariance))


def excess_pvalues(sampling: Sampling, means: Array, influence: Array) -> Array:
    """One-sided p-values (k,) for the hypotheses that each of `means` is at most zero."""
    variances = np.diag(sampling.covariance(sampling.centred(influence)))
    tails = upper_tail(means**2 / np.maximum(variances, 1e-20), 1, sampling.degrees_of_freedom) / 2
    return np.where(means > 0, tails, 1 - tails)


def finite(value: float | Array) -> float:
    """The value as a float. NaN raises a `FitError`, and infinity passes."""
    if np.isnan(value):
        raise FitError("Its statistic is not a number at this estimate.")
    return float(value)


def show(pvalue: float) -> str:
    """A p-value in a message."""
    return "p < 0.0001" if pvalue < 1e-4 else "p > 0.99" if pvalue > 0.99 else f"p = {pvalue:.2g}"
