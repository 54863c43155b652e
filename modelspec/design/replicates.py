"""Replicate weights: the survey's own resamples, and the variance that estimates under them give."""

from dataclasses import dataclass, replace

import numpy as np

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, group_sums
from modelspec.errors import DataError
from modelspec.spec import ReplicateSpec


@dataclass(frozen=True, eq=False)
class Replicates:
    """R replicates of n rows. The variance of an estimate θ is Σ_r scales[r] (θ_r - centre)²."""

    names: tuple[str, ...]
    factors: Array  # (R, n) each replicate's weight over the sampling weight
    scales: Array  # (R,)
    mse: bool  # whether the centre is the estimate itself, and not the mean of the replicates
    degrees_of_freedom: float  # the rank of the respondents' replicate weights, less 1

    @classmethod
    def of(cls, given: ReplicateSpec, columns: Array, weights: Array, observed: Array) -> Replicates:
        """From the replicate weights (R, n), each of which includes the sampling `weights` (n,)."""
        if (empty := ~columns[:, observed].any(axis=1)).any() and observed.any():
            raise DataError(
                f"The replicate `{given.columns[np.argmax(empty)]}` has weight 0 in every row with an outcome, so "
                "these rows are too few for the survey's variance. Use a wider subpopulation."
            )
        means, count, seen = columns.mean(axis=0), len(columns), columns[:, observed]
        if _unequal(means / weights) > thresholds.UNCOMBINED * _unequal(means) + np.sqrt(tolerances.REPLICATE_RANK):
            raise DataError(
                "The replicate weights do not follow the sampling weights, so they seem to be factors on them, or to "
                "belong to other weights. Multiply each by the sampling weight, or name the weights that they go with."
            )
        scale = {
            "jk1": (count - 1) / count,
            "jkn": 1.0,
            "brr": 1 / count,
            "fay": 1 / (count * (1 - (given.rho or 0.0)) ** 2),
            "bootstrap": 1 / (count - 1),
            "sdr": 4 / count,
        }[given.type]
        scales = (given.scale or scale) * np.broadcast_to(given.rscales or 1.0, count)
        rank = np.linalg.matrix_rank(seen @ seen.T, rtol=tolerances.REPLICATE_RANK, hermitian=True)
        return cls(given.columns, columns / weights, scales, bool(given.mse), float(rank - 1))

    def merged(self, cells: Array, counts: Array) -> Replicates:
        """For rows of `counts` (n,) units that are merged into `cells` (n,): each cell has its units' mean factor."""
        sizes = np.bincount(cells, counts)
        return replace(self, factors=group_sums(self.factors, cells, len(sizes), counts) / sizes)

    def covariance(self, values: Array, estimate: Array) -> Array:
        """(k, k) from the estimates in each replicate (R, k) and in the whole sample (k,)."""
        deviations = values - (estimate if self.mse else values[self.scales > 0].mean(axis=0))
        return np.asarray(deviations.T * self.scales @ deviations)


def _unequal(values: Array) -> float:
    """The coefficient of variation."""
    return float(values.std() / (values.mean() or 1.0))
