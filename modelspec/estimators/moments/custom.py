"""A user's own moments g(β) of the observed rows, scaled to be near 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.lowering.vectorized import compile_rows, over_rows
from modelspec.design import Design
from modelspec.errors import UsageError
from modelspec.estimation.layout import Coefficient, Group, Layout
from modelspec.estimators.moments.scores import ScoreAt
from modelspec.graphs.moments import Moments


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
        shares = design.weights[None, rows] / design.weights[rows].sum()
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
