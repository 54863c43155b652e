"""An estimator on a linear subspace of another's parameters: a model with some coefficients held at zero."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, symmetric_inverse
from modelspec.backends.kernels.leverages import Leverages
from modelspec.backends.kernels.objectives import Objective, OnSubspace
from modelspec.backends.solvers.newton import Solution
from modelspec.backends.solvers.proximal import GroupPenalty, SmoothedPenalty
from modelspec.estimation.capabilities import (
    Departure,
    Overidentified,
    Reweighting,
    Sensitive,
    Shrunk,
    sensitivity_of,
    weighting_of,
)
from modelspec.estimation.columns import orthonormal
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator, Linearization
from modelspec.estimation.records import Weighting
from modelspec.submodels.regression import regression_of


@dataclass(eq=False, kw_only=True)
class Restricted(Estimator, Sensitive, Overidentified, Reweighting):
    """The `inner` estimator's θ is `directions` (P', P) times this one's. `layout` lists removed coefficients too."""

    inner: Estimator
    directions: Array

    @classmethod
    def of(cls, inner: Estimator, directions: Array, layout: Layout, start: Array, **more: Any) -> Self:
        """Each removed coefficient of a moment estimator leaves one more overidentifying restriction."""
        traits, removed = replace(inner.traits, regression=regression_of(inner)), len(directions) - layout.size
        if traits.restrictions is not None:
            traits = replace(traits, restrictions=traits.restrictions + removed)
        neutral = np.linalg.lstsq(directions, inner.neutral)[0]
        return cls(
            design=inner.design,
            layout=layout,
            neutral=neutral,
            start=start,
            traits=traits,
            inner=inner,
            directions=directions,
            **more,
        )

    @property
    def cost(self) -> int:
        """That of the inner estimator."""
        return self.inner.cost

    def objective(self, weights: Array) -> Objective:
        """The inner objective on the subspace."""
        return self.prepare(weights)[0]

    def prepare(self, weights: Array) -> tuple[Objective, tuple[Solution, ...], Array | bool]:
        """The first stages are not restricted."""
        objective, first_stages, found = self.inner.prepare(weights)
        return OnSubspace(objective, self.directions), first_stages, found

    def linearize(self, point: Array) -> Linearization:
        """By the chain rule."""
        full, along = self.inner.linearize(self.directions @ point), self.directions
        information = None if full.information is None else along.T @ full.information @ along
        shocks = None if full.shocks is None else full.shocks @ along
        return Linearization(along.T @ full.jacobian @ along, full.scores @ along, information, shocks)

    def leverages(self, point: Array) -> Leverages | None:
        """The inner estimator's, on the subspace."""
        full = self.inner.leverages(self.directions @ point)
        return full and full.along(self.directions)

    def residual_moments(self, point: Array) -> Array:
        """The inner estimator's, and the scores of the removed coefficients that the others cannot absorb."""
        inner, point = self.inner, self.directions @ point
        full, removed = inner.linearize(point), np.linalg.svd(self.directions)[0][:, self.layout.size :]
        parts = (
            [inner.residual_moments(point)] if isinstance(inner, Overidentified) and inner.traits.restrictions else []
        )
        parts.append(np.asarray(full.scores @ (symmetric_inverse(full.jacobian) @ removed)))
        return orthonormal(np.concatenate(parts, axis=1), self.design.weights)

    def weighting(self, point: Array) -> Weighting | None:
        """The inner estimator's weights, if it has any."""
        return weighting_of(self.inner, self.directions @ point)

    def departure(self) -> Departure:
        """The inner estimator's sensitivity parameter."""
        return sensitivity_of(self.inner).departure()

    def shifted(self, value: float) -> Self:
        """The same terms under the departure."""
        return replace(self, inner=sensitivity_of(self.inner).shifted(value))


@dataclass(eq=False, kw_only=True)
class Penalized(Restricted, Shrunk):
    """An objective with a penalty, so that standard errors, tests and resamples count the shrinkage.

    θ is standardized by term, and `start` is the penalized estimate. A resample or a hypothesis can push a selected
    term to zero, where the penalty has a kink that Newton's method cannot settle on. So the kink is smoothed, within a
    distance that never reaches the estimate itself.
    """

    penalty: GroupPenalty

    @property
    def smoothed(self) -> SmoothedPenalty:
        """Minus the penalty."""
        sizes = self.penalty.sizes(self.start)
        radii = np.where(sizes > 0, np.minimum(sizes / 2, tolerances.KINK_RADIUS), tolerances.ZERO_SIZE)
        return SmoothedPenalty(self.penalty, radii)

    def prepare(self, weights: Array) -> tuple[Objective, tuple[Solution, ...], Array | bool]:
        """The first stages are not penalized."""
        objective, first_stages, found = super().prepare(weights)
        return objective + self.smoothed, first_stages, found

    def unpenalized(self, solution: Solution) -> Solution:
        """The refit of the selected terms."""
        return Restricted.of(self.inner, self.directions, self.layout, solution.point[0]).solution

    def linearize(self, point: Array) -> Linearization:
        """The penalty adds to the curvature, but nothing to the scores' variance."""
        plain, bend = super().linearize(point), self.smoothed(point[None], np.zeros(1, int)).hessian[0]
        information = plain.information
        if information is not None:
            information = (information - bend) @ symmetric_inverse(information) @ (information - bend)
        return replace(plain, jacobian=plain.jacobian + bend, information=information)

    def leverages(self, point: Array) -> Leverages | None:
        """The penalty stays when a unit is left out."""
        plain = super().leverages(point)
        return plain and plain.bent(self.smoothed(point[None], np.zeros(1, int)).hessian[0])
