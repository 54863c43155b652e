"""The first block of the tilting moments, r/π · g(β): g is the regression's quasi-score, or the user's own moments."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from modelspec.backends.arrays import Array, apply, gram, standard_deviation, summed
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.kernels.stack import Block
from modelspec.backends.kernels.vectors import RowVector, RowVectorAt
from modelspec.backends.lowering.vectorized import compile_rows
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Design
from modelspec.errors import UsageError
from modelspec.estimation.columns import Columns
from modelspec.estimation.layout import Coefficient, Group, Layout
from modelspec.graphs.links import Link
from modelspec.graphs.moments import Moments, inverse_propensity
from modelspec.submodels.likelihood import Glm
from modelspec.submodels.ordinal import Ordinal


class Score(Protocol):
    """`size` moments g(β) of the observed rows, scaled to be near 1, in `rank` parameters that can move them."""

    layout: Layout
    neutral: Array
    size: int
    rank: int

    def blocks(self, propensity: Linear, link: Link) -> list[Block]:
        """r/π · g, given the propensity's predictor."""

    def start(self, weights: Array) -> Array:
        """A β (B, p) to search from, under weights on all rows of the design."""

    def separation(self, weights: Array) -> Array:
        """The part of β that diverges under separation, for each row of `weights`, (B, p)."""

    def units(self, *, standardized: bool) -> Array:
        """T such that g · T are the moments on standardized columns, or else in the data's own units."""


def column_units(columns: Columns, raw: Array, everyone: Array, weights: Array, *, standardized: bool) -> Array:
    """T such that the live whitened columns times T are the `raw` ones, or those standardized as on `everyone`."""
    shares = columns.weights / columns.weights.sum()
    if not standardized:
        return np.asarray(gram(columns.matrix, shares, raw)[columns.live])
    mean = weights @ everyone
    varies = summed(lambda rows: (everyone[rows] != everyone[0]).sum(axis=0), len(weights)) > 0
    variance = summed(lambda rows: weights[rows] @ (everyone[rows] - mean) ** 2, len(weights))
    spread = np.where(varies, np.sqrt(variance), np.abs(mean) + (mean == 0))
    centre = mean * varies * columns.terms.intercept
    products = summed(lambda rows: gram(columns.matrix[rows], shares[rows], raw[rows] - centre), len(shares))
    return np.asarray((products[columns.live] / spread)[:, columns.live[: raw.shape[1]]])


class QuasiScore:
    """The instruments times the log-density's derivative in the predictor: x (y - μ) under a canonical link.

    Its mean is zero at any dispersion, so that is held at the complete cases' estimate.
    """

    def __init__(self, outcome: Glm) -> None:
        design, self.outcome, width = outcome.design, outcome, outcome.width
        given = design.spec.instruments
        self.instruments = outcome.columns if given is None else Columns(design, given, outcome.rows)
        self.unit = outcome.unit if given is None else 1.0
        self.layout, self.neutral = outcome.layout.head(width), outcome.neutral[:width]
        self.size, self.rank = outcome.rank if given is None else int(self.instruments.live.sum()), outcome.rank

    def blocks(self, propensity: Linear, link: Link) -> list[Block]:
        """The derivative of log p(y | x) / π in the outcome's predictor, times the instruments."""
        blocks = self.outcome.score_blocks(inverse_propensity(link), [propensity])
        if self.instruments is self.outcome.columns:
            return blocks
        columns = self.instruments.matrix[:, self.instruments.live]
        return [replace(block, columns=columns, scale=1 / self.outcome.score_scale) for block in blocks]

    def _refit(self, weights: Array) -> Solution:
        return self.outcome.approach(weights, np.tile(self.outcome.safe_start, (len(weights), 1)))

    def start(self, weights: Array) -> Array:
        """The weighted regression."""
        return self._refit(weights).point[:, : len(self.neutral)]

    def separation(self, weights: Array) -> Array:
        """The weighted regression's move from its start along flat directions, where it diverges, (B, p)."""
        if self.outcome.identity:
            return np.zeros((len(weights), len(self.neutral)))
        solution = self._refit(weights)
        return apply(solution.flat, solution.point - self.outcome.safe_start)[:, : len(self.neutral)]

    def units(self, *, standardized: bool) -> Array:
        """An outcome under the identity link is standardized too. An ordinal one's moments have no units."""
        outcome, design = self.outcome, self.outcome.design
        if isinstance(outcome, Ordinal):
            return np.eye(self.size)
        natural = outcome.score_scale
        if outcome.identity:  # then the score in the data's units is the residual
            total = outcome.row_sum()
            arguments = (each(outcome.safe_start[None])[0] for each in total.predictors)
            (slope,) = total.summand(((0, 0),), *arguments, *total.data)
            natural /= abs(np.sum(outcome.columns.weights * slope) / outcome.columns.weights.sum())
        everyone = self.instruments.encoder.matrix(design.table)
        spread = (
            standard_deviation(outcome.response, outcome.columns.weights) if outcome.identity and standardized else 1
        )
        units = column_units(
            self.instruments, everyone[outcome.rows], everyone, design.weights, standardized=standardized
        )
        return np.asarray(units * natural / (self.unit * spread))


class CustomScore:
    """A user's moments, each scaled by its size at the start, and each parameter by its effect on them."""

    def __init__(self, design: Design, moments: Moments) -> None:
        self.rows, start = np.flatnonzero(design.observed), np.array(list(moments.start.values()), dtype=float)
        if not len(start) or not np.isfinite(start).all() or not set(moments.keep) <= set(moments.start):
            raise UsageError("Moments need a finite start for each parameter, and `keep` may name only those.")
        data = design.responses()[self.rows], design.encoder(design.spec.outcome.terms).matrix(design.table)[self.rows]
        with np.errstate(all="ignore"):
            values = compile_rows(moments.function, len(start), *(each.shape[1] for each in data)).values(start, *data)
        if not np.isfinite(values).all():
            raise UsageError("The moments are not finite at their starting values. Choose another start.")
        shares, self.rank, self.size = design.weights[self.rows], len(start), values.shape[1]
        scales = np.sqrt(np.average(np.broadcast_to(values, (len(shares), self.size)) ** 2, axis=0, weights=shares))
        vector = RowVector(moments.function, slice(0, self.rank), data, np.ones(self.rank), scales + (scales == 0))
        effects = np.linalg.norm(RowVectorAt(vector, start[None]).jacobian(shares[None] / shares.sum())[0], axis=0)
        self.vector = replace(vector, units=1 / np.where(effects > 1e-12, effects, 1.0))
        coefficients = tuple(
            Coefficient("outcome", name, None if name in moments.keep else Group(name, frozenset([name])))
            for name in moments.start
        )
        self.layout = Layout(coefficients, np.diag(self.vector.units), np.zeros(self.rank))
        self.neutral = start / self.vector.units

    def blocks(self, propensity: Linear, link: Link) -> list[Block]:
        """1/π, times the user's vector."""
        return [Block(inverse_propensity(link), [propensity], [], self.vector, self.rows)]

    def start(self, weights: Array) -> Array:
        """The user's start."""
        return np.tile(self.neutral, (len(weights), 1))

    def separation(self, weights: Array) -> Array:
        """Zeros, since separation cannot be detected in a user's moments."""
        return np.zeros((len(weights), self.rank))

    def units(self, *, standardized: bool) -> Array:
        """The identity if `standardized`, and otherwise the diagonal matrix of the moments' scales."""
        return np.eye(self.size) if standardized else np.diag(self.vector.scales)
