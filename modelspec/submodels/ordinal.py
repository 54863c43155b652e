"""Cumulative link models: P(y ≤ k | x) = F(ζ_k - xᵀβ), as in McCullagh (1980).

A row's likelihood has two linear predictors, its category's upper and lower cut point less xᵀβ. It is concave, and
is not finite where the cut points are out of order, so a solver keeps them in order by itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from modelspec.backends.arrays import Array, block_diagonal
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.design import Design
from modelspec.estimation.columns import Columns
from modelspec.estimation.layout import Coefficient, Layout
from modelspec.graphs.densities import category_summand, link_summand, mean_summand
from modelspec.graphs.links import Link
from modelspec.spec import Terms


@dataclass(frozen=True, eq=False)
class CumulativeLink:
    """θ is β, for the columns of `matrix` (n, p), which has no constant, and then the `categories` - 1 cut points.

    With `spacing`, the cut points are that matrix times the rest of θ.
    """

    link: Link
    matrix: Array
    categories: int
    offset: Array | None = None
    spacing: Array | None = None

    @property
    def _cuts(self) -> Array:
        return np.eye(self.categories - 1) if self.spacing is None else self.spacing

    def row_sum(self, codes: Array, start: int = 0) -> RowSum:
        """The log-likelihood of each row's category (n,), counted from 0, with its parameters from θ[start] on."""
        offset, cuts = None if self.offset is None else -self.offset, np.pad(self._cuts, ((1, 1), (0, 0)))
        sides = [Linear(np.hstack([-self.matrix, cuts[codes.astype(int) + side]]), start, offset) for side in (1, 0)]
        return RowSum(category_summand(self.link), sides, [(codes < self.categories - 1) * 1.0, (codes > 0) * 1.0])

    def neutral(self, codes: Array, weights: Array) -> Array:
        """The θ with no slopes that fits each category's share."""
        shares = np.cumsum(np.bincount(codes.astype(int), weights, self.categories))
        centre = 0.0 if self.offset is None else np.average(self.offset, weights=weights)
        cuts = link_summand(self.link).value(shares[:-1] / shares[-1]) + centre
        return np.concatenate([np.zeros(self.matrix.shape[1]), np.linalg.solve(self._cuts, cuts)])

    def spaced(self, codes: Array, weights: Array) -> CumulativeLink:
        """The model in its last cut point and the gaps below it, with a narrow gap as its own unit.

        Then a move of θ by less than 1 from `neutral` keeps the cut points in order.
        """
        gaps = np.minimum(np.diff(self._cuts @ self.neutral(codes, weights)[self.matrix.shape[1] :]), 1.0)
        return replace(self, spacing=np.triu(np.tile(np.append(-gaps, 1.0), (len(gaps) + 1, 1))))

    def probabilities(self, point: Array) -> Array:
        """Each row's chance of each category: (..., P) -> (..., n, categories)."""
        slopes, cuts = np.split(point, [self.matrix.shape[1]], axis=-1)
        predictor = slopes @ self.matrix.T + (0.0 if self.offset is None else self.offset)
        return category_probabilities(self.link, predictor, cuts @ self._cuts.T)


class Slopes(Columns):
    """Whitened columns without the constant, whose place the cut points take. So each has a mean of zero."""

    def __init__(self, design: Design, terms: Terms, rows: Array) -> None:
        super().__init__(design, terms, rows)
        self.basis, self.matrix, self.live = self.basis[:, 1:], self.matrix[:, 1:], self.live[1:]

    @property
    def size(self) -> int:
        """One fewer than the encoder's columns."""
        return len(self.live)

    def with_cut_points(self, levels: Sequence[str], spacing: Array, block: str, prefix: str) -> Layout:
        """The slopes, and the cut points between these levels. In θ the cut points are those at the columns' means."""
        own = "thresholds" if block == "outcome" else block
        cuts = tuple(Coefficient(own, f"{prefix}{low}|{high}") for low, high in pairwise(levels))
        basis = block_diagonal([self.basis[1:], spacing])
        basis[self.size :, : self.size] = -self.basis[0]
        return Layout((*self.layout(block, prefix).coefficients[1:], *cuts), basis, np.zeros(len(basis)))


def category_probabilities(link: Link, predictor: Array, cuts: Array) -> Array:
    """F(ζ_k - η) - F(ζ_(k-1) - η), from predictors η (..., n) and cut points ζ (..., K - 1): (..., n, K)."""
    return np.diff(mean_summand(link).value(cuts[..., None, :] - predictor[..., None]), prepend=0.0, append=1.0)
