"""The moments g(β) of the observed rows: a regression's quasi-score, or a user's own. All are scaled to be near 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from modelspec.backends.arrays import Array, apply, gram
from modelspec.backends.summand import Tensor
from modelspec.backends.vectorized import compile_rows, over_rows
from modelspec.design import Design
from modelspec.errors import UsageError
from modelspec.estimators.base import row_weights
from modelspec.estimators.columns import Columns, take
from modelspec.estimators.layout import Coefficient, Group, Layout
from modelspec.estimators.regression import Glm
from modelspec.graphs.densities import row_summand
from modelspec.graphs.moments import Moments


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
        self.identity = outcome.density.link.name == "identity"
        self.natural = float(1 / abs(shares @ slope)) if self.identity else 1.0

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
        if self.identity:
            return np.zeros((len(weights), len(self.neutral)))
        solution = outcome.refit(weights, np.tile(outcome.safe_start, (len(weights), 1))).main
        return apply(solution.flat, solution.point - outcome.safe_start)[:, : len(self.neutral)]

    def standard(self) -> Array:
        """An outcome under the identity link is standardized too."""
        outcome = self.outcome
        everyone = self.instruments.encoder.matrix(outcome.design.table)
        spread = np.sqrt(np.cov(outcome.response, aweights=outcome.columns.weights, ddof=0)) if self.identity else 1.0
        columns = standardizer(self.instruments, everyone[outcome.rows], everyone, outcome.weights) / self.unit
        return np.asarray(columns * self.scale * self.natural / spread)

    def graph(self, point: Tensor) -> Any:
        """X (y - μ) under a canonical link."""
        outcome = self.outcome
        arguments = [outcome.columns.linear(0).graph(point), *map(np.float64, self.dispersion), outcome.response]
        score = row_summand(outcome.density).graph(*arguments, order=(0,)) * self.natural
        return score[:, None] * self.instruments.encoder.matrix(take(outcome.design.table, outcome.rows))


@dataclass(frozen=True)
class _CustomAt:
    score: "CustomScore"
    points: Array  # in the user's units

    def _each(self, name: str, *extra: Array) -> list[Array]:
        function = getattr(self.score.functions, name)
        return [function(point, *self.score.data, *rest) for point, *rest in zip(self.points, *extra, strict=True)]

    @cached_property
    def values(self) -> Array:
        rows = (len(self.score.data[0]), self.score.size)
        return np.asarray([np.broadcast_to(each, rows) / self.score.scales for each in self._each("values")])

    @cached_property
    def _slopes(self) -> Array:
        return np.asarray([each * (self.score.units / self.score.scales[:, None]) for each in self._each("jacobian")])

    @staticmethod
    def _sum(weights: Array, terms: Array) -> Array:
        if terms.shape[1] == 1:
            return np.asarray(weights.sum(axis=1)[:, None, None] * terms[:, 0])
        return np.asarray(np.einsum("bi,bijk->bjk", weights, terms))

    def jacobian(self, weights: Array) -> Array:
        return self._sum(weights, self._slopes)

    def directional(self, multipliers: Array) -> Array:
        slopes = (multipliers[:, None, None] @ self._slopes)[:, :, 0]
        return np.broadcast_to(slopes, (len(slopes), len(self.score.data[0]), slopes.shape[2]))

    def curvature(self, multipliers: Array, weights: Array) -> Array:
        curves = self._sum(weights, np.array(self._each("hessian", multipliers / self.score.scales)))
        return np.asarray(curves * np.outer(self.score.units, self.score.units))


class CustomScore:
    """A user's moments, each scaled by its size at the start, and each parameter by its pull on them."""

    def __init__(self, design: Design, moments: Moments) -> None:
        rows = np.flatnonzero(design.observed)
        start = np.array(list(moments.start.values()), dtype=float)
        if not len(start) or not np.isfinite(start).all() or not set(moments.keep) <= set(moments.start):
            raise UsageError("Moments need a finite start for each parameter, and `keep` may name only those.")
        self.moments, self.rank = moments, len(start)
        self.data = (design.responses()[rows], design.encoder(design.spec.outcome.terms).matrix(design.table)[rows])
        with np.errstate(all="ignore"):
            values = self.functions.values(start, *self.data)
        if not np.isfinite(values).all():
            raise UsageError("The moments are not finite at their starting values. Choose another start.")
        shares = row_weights(design)[None, rows] / row_weights(design)[rows].sum()
        self.size, self.units = values.shape[1], np.ones(len(start))
        self.scales = np.sqrt(shares[0] @ np.broadcast_to(values, (len(rows), self.size)) ** 2)
        self.scales[self.scales == 0] = 1.0
        pulls = np.linalg.norm(self(start[None]).jacobian(shares)[0], axis=0)
        self.units = 1 / np.where(pulls > 1e-12, pulls, 1.0)
        self.neutral = start / self.units
        coefficients = tuple(
            Coefficient("outcome", name, None if name in moments.keep else Group(name, frozenset([name])))
            for name in moments.start
        )
        self.layout = Layout(coefficients, np.diag(self.units), np.zeros(len(start)))

    @property
    def functions(self) -> Any:
        """Compiled once a process, and never pickled."""
        return compile_rows(self.moments.function, self.rank, *(each.shape[1] for each in self.data))

    def __call__(self, point: Array) -> ScoreAt:
        """At (B, p)."""
        return _CustomAt(self, point * self.units)

    def weighted(self, weights: Array) -> Array:
        """The user's start."""
        return np.tile(self.neutral, (len(weights), 1))

    def escape(self, weights: Array) -> Array:
        """Nothing is known of separation."""
        return np.zeros((len(weights), self.rank))

    def standard(self) -> Array:
        """They are standardized already."""
        return np.eye(self.size)

    def graph(self, point: Tensor) -> Any:
        """The user's expression on every row."""
        return over_rows(self.moments.function, point * self.units, *self.data)
