"""Random draws that the chained equations are made of. A matrix of predictors is (p, n), with the constant first."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special
from scipy.linalg import lapack

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array

DONORS = 5  # of predictive mean matching, as in mice
PRIOR_PRECISION = 0.25  # of a standardized slope: collinear columns and separation then leave every draw finite
_LEAST_WITHIN = 0.01  # share of the residual variance that is left within clusters
_NEWTON_STEPS = 50


def with_prior(gram: Array) -> Array:
    """A Gram matrix (p, p) plus the precision of the prior, which is flat for the constant."""
    precision = gram.copy()
    precision.flat[len(gram) + 1 :: len(gram) + 1] += PRIOR_PRECISION
    return precision


def normal_coefficients(gram: Array, rng: Generator) -> tuple[Array, Array, float]:
    """The posterior mean of a normal regression's coefficients, a draw of them, and the draw of σ behind that.

    `gram` holds the sums of products of the predictors, with the response last.
    """
    root = lapack.dpotrf(with_prior(gram))[0]
    freedom = max(gram[0, 0] - len(gram) + 1, 3.0)
    sigma = np.sqrt(max(root[-1, -1] ** 2 - PRIOR_PRECISION, 1e-12) / rng.chisquare(freedom))
    sides = np.array([root[:-1, -1], root[:-1, -1] + sigma * rng.standard_normal(len(gram) - 1)])
    mean, draw = lapack.dtrtrs(root[:-1, :-1], sides.T)[0].T
    return mean, draw, float(sigma)


@dataclass(frozen=True)
class Canonical:
    """An exponential family under its canonical link: log p(y) = y η - b(η), up to a factor and a term in y."""

    name: str  # gaussian, binomial or poisson

    def log(self, response: Array, predictor: Array) -> Array:
        """Y η - b(η)."""
        if self.name == "gaussian":
            return np.asarray(-0.5 * (response - predictor) ** 2)
        if self.name == "poisson":
            return np.asarray(response * predictor - np.exp(predictor))
        return np.asarray(response * predictor - np.maximum(predictor, 0) - np.log1p(np.exp(-np.abs(predictor))))

    def moments(self, predictor: Array) -> tuple[Array, Array]:
        """The mean b'(η) and the variance function b''(η)."""
        if self.name == "gaussian":
            return predictor, np.ones_like(predictor)
        mean = np.exp(predictor) if self.name == "poisson" else special.expit(predictor)
        return mean, mean if self.name == "poisson" else mean * (1 - mean)

    def coefficients(self, matrix: Array, response: Array, weights: Array, start: Array) -> Array:
        """The posterior mode under these row weights. With exponential weights it is a Bayesian bootstrap's draw."""

        def evaluate(point: Array) -> tuple[float, Array]:
            predictor = point @ matrix
            return weights @ self.log(response, predictor) - PRIOR_PRECISION * point[1:] @ point[1:] / 2, predictor

        point, (value, predictor) = start, evaluate(start)
        for _ in range(_NEWTON_STEPS):
            mean, variance = self.moments(predictor)
            gradient = matrix @ (weights * (response - mean)) - PRIOR_PRECISION * np.append(0.0, point[1:])
            scaled = matrix * np.sqrt(weights * variance + 1e-12)
            step = lapack.dposv(with_prior(scaled @ scaled.T), gradient)[1]
            if step @ gradient < tolerances.IMPUTATION_DECREMENT:
                return np.asarray(point + step)
            for length in 0.5 ** np.arange(_NEWTON_STEPS):
                if (found := evaluate(point + length * step))[0] > value:
                    point, (value, predictor) = point + length * step, found
                    break
        return point


GAUSSIAN, BINOMIAL, POISSON = Canonical("gaussian"), Canonical("binomial"), Canonical("poisson")


def between_variance(scores: Array, information: Array, clusters: Array) -> float:
    """The variance τ² of a random intercept, from the products of the scores of pairs of rows in one cluster."""
    products, pairs = ((np.bincount(clusters, each) ** 2).sum() - each @ each for each in (scores, information))
    return float(max(products, 0.0) / pairs) if pairs > 1e-9 * information @ information else 0.0


def intercepts(scores: Array, information: Array, between: float, clusters: Array, count: int, rng: Generator) -> Array:
    """A draw of each of `count` clusters' random intercepts, from the normal approximation to its posterior."""
    variances = between / (1 + between * np.bincount(clusters, information, count))
    return np.asarray(
        variances * np.bincount(clusters, scores, count) + np.sqrt(variances) * rng.standard_normal(count)
    )


def variance_components(residuals: Array, clusters: Array) -> tuple[float, float]:
    """The variances of a normal regression's errors within clusters and between them."""
    total = float(np.mean(residuals**2)) + 1e-300
    between = min(between_variance(residuals, np.ones(len(residuals)), clusters), (1 - _LEAST_WITHIN) * total)
    return total - between, between


def _ranked(values: Array) -> tuple[Array, Array]:
    """The values in order, rounded so that equal rows tie, and their positions. One sort of packed keys gives both."""
    keys = (values * 2.0**20).clip(-(2.0**30), 2.0**30).astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(values))
    keys.sort()
    return keys >> 32, keys & 0xFFFFFFFF


def matched(donors: Array, targets: Array, rng: Generator) -> Array:
    """For each target's predicted mean, the position of one of the nearest of the donors' (Little 1988).

    The donors are resampled first, as in the approximate Bayesian bootstrap. Otherwise every imputation would reuse
    the same few where they are sparse, and a cell of categories would be imputed as if its distribution were known.
    """
    pool = (rng.random(len(donors)) * len(donors)).astype(np.intp)
    ranked, order = _ranked(donors[pool])
    count, (wanted, back) = min(DONORS, len(donors)), _ranked(targets)
    picks = np.empty(len(targets), dtype=np.intp)
    picks[back] = np.searchsorted(ranked[:-count] + ranked[count:], 2 * wanted)
    picks += (rng.random(len(targets)) * count).astype(np.intp)
    if (ranked[2 * count :] == ranked[: -2 * count]).any():  # all the donors that tie are equally near
        picks = rng.integers(np.searchsorted(ranked, ranked[picks]), np.searchsorted(ranked, ranked[picks], "right"))
    return np.asarray(pool[order[picks]])


def local_residuals(means: Array, residuals: Array, targets: Array, count: int, rng: Generator) -> Array:
    """`count` draws for each target's mean, (count, k): that plus the residual of a row whose mean is near.

    The rows are the nearest fifth of a resample, so the draws follow skewed errors and a spread that varies
    (Schenker and Taylor 1996).
    """
    pool = rng.integers(len(means), size=len(means))
    pool = pool[_ranked(means[pool])[1]]
    width = min(len(pool), max(len(pool) // 5, 50))
    ordered = np.round(means[pool], 6)
    centres = (np.searchsorted(ordered, targets - 2e-6) + np.searchsorted(ordered, targets + 2e-6)) // 2
    starts = np.clip(centres - width // 2, 0, len(pool) - width)
    return np.asarray(targets + residuals[pool][starts + rng.integers(width, size=(count, len(targets)))])


def chosen(logs: Array, rng: Generator) -> Array:
    """For each column of log weights (K, k), a row drawn in proportion to them. NaN counts as a weight of zero."""
    logs = np.where(np.isfinite(logs), logs, -1e300)
    totals = np.exp(logs - logs.max(axis=0)).cumsum(axis=0)
    return np.asarray((totals < totals[-1] * rng.random(logs.shape[1])).sum(axis=0))
