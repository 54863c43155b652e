"""The moments g(β) of the observed rows: what tilting needs of them, and a regression's own, scaled to be near 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from modelspec.backends.arrays import Array, apply, gram, standard_deviation
from modelspec.backends.lowering.summand import Tensor
from modelspec.estimation.columns import Columns, take
from modelspec.estimation.layout import Layout
from modelspec.graphs.densities import row_summand
from modelspec.submodels.regression import Glm


class ScoreAt(Protocol):
    """g at B points, on the n observed rows."""

    @property
    def values(self) -> Array:
        """(B, n, m)."""

    def jacobian(self, weights: Array) -> Array:
        """Σ_i c_i ∂g_i/∂β, (B, m, p)."""

    def directional(self, multipliers: Array) -> Array:
        """∂(λᵀg_i)/∂β, (B, n, p)."""

    def curvature(self, multipliers: Array, weights: Array) -> Array:
        """Σ_i c_i ∂²(λᵀg_i)/∂β², (B, p, p)."""


class Score(Protocol):
    """`size` moments in `rank` parameters that can move them."""

    layout: Layout
    neutral: Array
    size: int
    rank: int

    def __call__(self, point: Array) -> ScoreAt:
        """At (B, p)."""

    def weighted(self, weights: Array) -> Array:
        """A start (B, p) under weights on all rows of the design."""

    def escape(self, weights: Array) -> Array:
        """How far separation sends β under each row of weights, (B, p)."""

    def standard(self) -> Array:
        """The matrix that turns g into the moments on standardized columns."""

    def graph(self, point: Tensor) -> Any:
        """G in the data's own units, (n, m)."""


def standardizer(columns: Columns, raw: Array, everyone: Array, weights: Array) -> Array:
    """T such that the live whitened columns times T are the `raw` ones, centred and scaled as on `everyone`."""
    mean = weights @ everyone
    spread = np.sqrt(weights @ (everyone - mean) ** 2)
    varies = np.ptp(everyone, axis=0) > 0
    scaled = (raw - mean * varies * columns.terms.intercept) / np.where(varies, spread, np.abs(mean) + (mean == 0))
    return gram(columns.matrix[:, columns.live], columns.weights / columns.weights.sum(), scaled[:, columns.live])


@dataclass(frozen=True)
class _QuasiScoreAt:
    columns: Array
    instruments: Array
    derivatives: list[Array]  # the scalar score, and its first two derivatives in the predictor

    @cached_property
    def values(self) -> Array:
        return np.asarray(self.derivatives[0][..., None] * self.instruments)

    def jacobian(self, weights: Array) -> Array:
        return gram(self.instruments, weights * self.derivatives[1], self.columns)

    def directional(self, multipliers: Array) -> Array:
        return np.asarray((apply(self.instruments, multipliers) * self.derivatives[1])[..., None] * self.columns)

    def curvature(self, multipliers: Array, weights: Array) -> Array:
        return gram(self.columns, weights * apply(self.instruments, multipliers) * self.derivatives[2], self.columns)


class QuasiScore:
    """The instruments times the log-density's derivative in the predictor.

    Its mean is zero at any dispersion, so that is held at the complete cases' estimate.
    """

    def __init__(self, outcome: Glm) -> None:
        design, self.outcome, width = outcome.design, outcome, outcome.columns.size
        given = design.spec.instruments
        self.instruments = outcome.columns if given is None else Columns(design, given, outcome.rows)
        self.unit = outcome.unit if given is None else 1.0
        self.matrix = self.instruments.matrix[:, self.instruments.live] / self.unit
        self.layout = outcome.columns.layout("outcome", centre=outcome.centre)
        self.neutral, self.dispersion = outcome.neutral[:width], outcome.safe_start[width:].tolist()
        self.size, self.rank = self.matrix.shape[1], int(outcome.columns.live.sum())
        score, slope, _ = (each[0] for each in self._derivatives(outcome.safe_start[None, :width]))
        shares = outcome.columns.weights / outcome.columns.weights.sum()
        self.scale = float(np.sqrt(shares @ score**2))
        # Under the identity link the score in the data's units is the residual.
        self.natural = float(1 / abs(shares @ slope)) if outcome.identity else 1.0

    def _derivatives(self, point: Array) -> list[Array]:
        predictor = self.outcome.columns.linear(0)(point)
        orders = ((0,), (0, 0), (0, 0, 0))
        found = row_summand(self.outcome.density)(orders, predictor, *self.dispersion, self.outcome.response)
        return [np.broadcast_to(each, predictor.shape) for each in found]

    def __call__(self, point: Array) -> ScoreAt:
        """At (B, p)."""
        derivatives = [each / self.scale for each in self._derivatives(point)]
        return _QuasiScoreAt(self.outcome.columns.matrix, self.matrix, derivatives)

    def weighted(self, weights: Array) -> Array:
        """The weighted regression."""
        start = np.tile(self.outcome.safe_start, (len(weights), 1))
        return self.outcome.refit(weights, start).main.point[:, : len(self.neutral)]

    def escape(self, weights: Array) -> Array:
        """The part of the regression's estimate that ran off."""
        outcome = self.outcome
        if outcome.identity:
            return np.zeros((len(weights), len(self.neutral)))
        solution = outcome.refit(weights, np.tile(outcome.safe_start, (len(weights), 1))).main
        return apply(solution.flat, solution.point - outcome.safe_start)[:, : len(self.neutral)]

    def standard(self) -> Array:
        """An outcome under the identity link is standardized too."""
        outcome = self.outcome
        everyone = self.instruments.encoder.matrix(outcome.design.table)
        spread = standard_deviation(outcome.response, outcome.columns.weights) if outcome.identity else 1.0
        columns = standardizer(self.instruments, everyone[outcome.rows], everyone, outcome.weights) / self.unit
        return np.asarray(columns * self.scale * self.natural / spread)

    def graph(self, point: Tensor) -> Any:
        """X (y - μ) under a canonical link."""
        outcome = self.outcome
        arguments = [outcome.columns.linear(0).graph(point), *map(np.float64, self.dispersion), outcome.response]
        score = row_summand(outcome.density).graph(*arguments, order=(0,)) * self.natural
        return score[:, None] * self.instruments.encoder.matrix(take(outcome.design.table, outcome.rows))
