"""An estimator on a linear subspace of another's parameters: a model with some coefficients held at zero."""

from typing import Self

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array, symmetric_inverse
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Objective, Solution, restrict
from modelspec.estimation.columns import orthonormal
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Departure, Estimator, Graph, Linearization
from modelspec.estimation.records import Weighting


class Restricted(Estimator):
    """The inner estimator's θ is `directions` (P', P) times this one's. `layout` lists the removed coefficients too."""

    def __init__(self, inner: Estimator, directions: Array, layout: Layout, start: Array) -> None:
        self.inner, self.directions, self.layout, self.start = inner, directions, layout, start
        self.design, self.weights, self.sides = inner.design, inner.weights, inner.sides
        self.assumption, self.likelihood = inner.assumption, inner.likelihood
        self.outcome, self.by_moments = inner.outcome, inner.by_moments
        self.needs_shadow, self.needs_distribution = inner.needs_shadow, inner.needs_distribution
        self.single_peak, self.many_peaks, self.failure = inner.single_peak, inner.many_peaks, inner.failure
        self.neutral = np.linalg.lstsq(directions, inner.neutral)[0]
        if self.by_moments:  # each removed coefficient leaves a moment to spare
            self.conditions = inner.conditions + len(directions) - layout.size
            self.failure = "no solution" if self.conditions else inner.failure

    @property
    def terms(self) -> int:
        """As many as the inner estimator's."""
        return self.inner.terms

    @property
    def used(self) -> Array:
        """The inner estimator's rows."""
        return self.inner.used

    def embed(self, point: Array) -> Array:
        """The inner estimator's θ: (..., P) -> (..., P')."""
        return np.asarray(point @ self.directions.T)

    def _lifted(self, objective: Objective) -> Objective:
        return restrict(objective, self.directions)

    def objective(self, weights: Array) -> Objective:
        """The inner objective on the subspace."""
        return self._lifted(self.inner.objective(weights))

    def prepare(self, weights: Array) -> tuple[Objective, tuple[Solution, ...], Array | bool]:
        """What is fitted first is not restricted."""
        objective, sides, found = self.inner.prepare(weights)
        return self._lifted(objective), sides, found

    def linearize(self, point: Array) -> Linearization:
        """By the chain rule."""
        full, along = self.inner.linearize(self.embed(point)), self.directions
        information = None if full.information is None else along.T @ full.information @ along
        return Linearization(along.T @ full.hessian @ along, full.scores @ along, information)

    def residual_moments(self, point: Array) -> Array:
        """The inner estimator's, and the scores of the removed coefficients that the others cannot absorb."""
        if not self.conditions:
            return super().residual_moments(point)
        full = self.inner.linearize(self.embed(point))
        removed = np.linalg.svd(self.directions)[0][:, self.layout.size :]
        parts = [self.inner.residual_moments(self.embed(point))] if self.inner.conditions else []
        parts.append(full.scores @ symmetric_inverse(full.hessian) @ removed)
        return orthonormal(np.concatenate(parts, axis=1), self.weights)

    def graph(self, point: Tensor) -> Graph:
        """The inner graph on the subspace."""
        return self.inner.graph(pt.dot(self.directions, point))

    def diagnostics(self, point: Array) -> Weighting | None:
        """The inner estimator's."""
        return self.inner.diagnostics(self.embed(point))

    def departure(self) -> Departure:
        """The inner estimator's."""
        return self.inner.departure()

    def shifted(self, value: float) -> Self:
        """The same terms under the departure."""
        return self.altered(inner=self.inner.shifted(value))
