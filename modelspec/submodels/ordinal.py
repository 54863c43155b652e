"""Cumulative link models: P(y ≤ k | x) = F(ζ_k - xᵀβ), as in McCullagh (1980).

A row's likelihood has two linear predictors, its category's upper and lower cut point less xᵀβ. It is concave, and
is not finite where the cut points are out of order, so a solver keeps them in order by itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, block_diagonal, group_sums
from modelspec.backends.kernels.objectives import Objective, Weighted
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.kernels.stack import Block
from modelspec.backends.lowering.summand import Summand
from modelspec.design import Design, Table
from modelspec.estimation.columns import Columns
from modelspec.estimation.layout import Coefficient, Layout
from modelspec.graphs.densities import category_summand, link_summand, mean_summand
from modelspec.graphs.links import Link
from modelspec.graphs.moments import category_by_chance, weighted
from modelspec.spec import Terms
from modelspec.submodels.likelihood import Glm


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


@dataclass(eq=False, kw_only=True)
class Ordinal(Glm):
    """A cumulative link model. θ is the slopes and then the cut points, and the response counts categories from 0."""

    spacing: Array

    @property
    def width(self) -> int:
        """The slopes and the cut points."""
        return self.layout.size

    def cumulative(self, table: Table | None = None) -> CumulativeLink:
        """The model on its rows, or on `table`."""
        linear, categories = self.columns.linear(0, table), len(self.spacing) + 1
        return CumulativeLink(self.density.link, linear.columns(slice(None)), categories, linear.offset, self.spacing)

    @cached_property
    def _own_sum(self) -> RowSum:
        return self.cumulative().row_sum(self.response)

    def row_sum(self, start: int = 0) -> RowSum:
        """In each row's upper and lower cut point less its predictor."""
        return replace(self._own_sum, predictors=[replace(each, start=start) for each in self._own_sum.predictors])

    def objective(self, weights: Array) -> Objective:
        """A middle category that a resample loses keeps a trace of its weight, so that its cut points meet."""
        own, codes = weights[:, self.rows], self.response.astype(int)
        lost = group_sums(own, codes, len(self.spacing) + 1) == 0
        lost[:, [0, -1]] = False
        return Weighted(
            self.row_sum(),
            own + tolerances.LOST_CATEGORY * lost[:, codes] * self.columns.weights if lost.any() else own,
        )

    def means(self, point: Array, table: Table | None = None) -> Array:
        """The mean of the category's number."""
        chances = self.cumulative(table).probabilities(point)
        return np.asarray(chances @ np.arange(chances.shape[1]))

    def working_weights(self) -> Array:
        """The curvature of each row's log-likelihood in its predictor."""
        return np.asarray(np.abs(self.row_sum().by_row(((0, 0), (0, 1), (0, 1), (1, 1)), self.safe_start).sum(axis=0)))

    def events(self) -> float:
        """The units outside the commonest category."""
        sizes = np.bincount(self.response.astype(int), self.design.counts[self.rows])
        return float(sizes.sum() - sizes.max())

    def _sides(self, sides: Sequence[Linear], block: Block) -> list[Block]:
        """The block's derivative in the upper predictor times its columns, plus the same for the lower."""
        return [
            replace(
                block, columns=side.columns(slice(None))[:, self.live], order=(at,), continues=block.continues or at > 0
            )
            for at, side in enumerate(sides)
        ]

    def score_blocks(
        self, weight: Summand, predictors: Sequence[Linear], data: Sequence[Array | float] = (), start: int = 0
    ) -> list[Block]:
        """One for each of the two predictors."""
        total = self.row_sum(start)
        summand, arguments = weighted(total.summand, 2, weight), [*total.predictors, *predictors]
        return self._sides(total.predictors, Block(summand, arguments, [*total.data, *data], self.response, self.rows))

    def expected_blocks(
        self, other: Glm, other_start: int, weight: Summand, predictors: Sequence[Linear],
        data: Sequence[Array | float] = (), start: int = 0,
    ) -> list[Block]:  # fmt: skip
        """Each category's score, times its chance under `other`."""
        assert isinstance(other, Ordinal)
        mine, theirs = self.cumulative(self.design.table), other.cumulative(self.design.table)
        summand, blocks = weighted(category_by_chance(self.density.link), 4, weight), []
        for category in range(mine.categories):
            codes = np.full(len(self.design.counts), category)
            own = mine.row_sum(codes, start)
            arguments = [*own.predictors, *theirs.row_sum(codes, other_start).predictors, *predictors]
            blocks += self._sides(own.predictors, Block(summand, arguments, [*own.data, *data], codes, continues=True))
        return blocks
