"""Cumulative link models on plain arrays: P(y ≤ k | x) = F(ζ_k - xᵀβ), as in McCullagh (1980).

A row's likelihood has two linear predictors, its category's upper and lower cut point less xᵀβ. It is concave, and
is not finite where the cut points are out of order, so a solver keeps them in order by itself.
"""

from dataclasses import dataclass

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.graphs.densities import category_summand, link_summand, mean_summand
from modelspec.graphs.links import Link


@dataclass(frozen=True, eq=False)
class CumulativeLink:
    """θ is β, for the columns of `matrix` (n, p), which has no constant, and then the `categories` - 1 cut points."""

    link: Link
    matrix: Array
    categories: int
    offset: Array | None = None

    def row_sum(self, codes: Array, start: int = 0) -> RowSum:
        """The log-likelihood of each row's category (n,), counted from 0, with its parameters from θ[start] on."""
        offset, cuts = None if self.offset is None else -self.offset, np.arange(self.categories - 1)
        sides = [Linear(np.hstack([-self.matrix, each[:, None] == cuts]), start, offset) for each in (codes, codes - 1)]
        return RowSum(category_summand(self.link), sides, [(codes < len(cuts)) * 1.0, (codes > 0) * 1.0])

    def neutral(self, codes: Array, weights: Array) -> Array:
        """The θ with no slopes that fits each category's share."""
        shares = np.cumsum(np.bincount(codes.astype(int), weights, self.categories))
        centre = 0.0 if self.offset is None else np.average(self.offset, weights=weights)
        cuts = link_summand(self.link).value(shares[:-1] / shares[-1]) + centre
        return np.concatenate([np.zeros(self.matrix.shape[1]), cuts])

    def probabilities(self, point: Array) -> Array:
        """Each row's chance of each category: (..., P) -> (..., n, categories)."""
        slopes, cuts = np.split(point, [self.matrix.shape[1]], axis=-1)
        predictor = slopes @ self.matrix.T + (0.0 if self.offset is None else self.offset)
        return category_probabilities(self.link, predictor, cuts)


def category_probabilities(link: Link, predictor: Array, cuts: Array) -> Array:
    """F(ζ_k - η) - F(ζ_(k-1) - η), from predictors η (..., n) and cut points ζ (..., K - 1): (..., n, K)."""
    return np.diff(mean_summand(link).value(cuts[..., None, :] - predictor[..., None]), prepend=0.0, append=1.0)
