"""An estimator whose objective carries a penalty, so that standard errors, tests and resamples count the shrinkage."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array, symmetric_inverse
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Objective, Solution
from modelspec.backends.solvers.proximal import GroupPenalty
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator, Graph, Linearization
from modelspec.penalized.restricted import Restricted

_ROUNDING = 1e-3
_ZERO = 1e-10  # a zero that has passed through a change of coordinates is smaller than this


class Penalized(Restricted):
    """θ is standardized by term, and `start` is the penalized estimate.

    A resample or a hypothesis can push a selected term to zero, where the penalty has a kink that Newton's method
    cannot settle on. So the kink is rounded, within a distance that never reaches the estimate itself.
    """

    def __init__(
        self, inner: Estimator, directions: Array, layout: Layout, start: Array, penalty: GroupPenalty
    ) -> None:
        super().__init__(inner, directions, layout, start)
        sizes = penalty.sizes(start)
        self.penalty, self.radii = penalty, np.where(sizes > 0, np.minimum(sizes / 2, _ROUNDING), _ZERO)

    def _lifted(self, objective: Objective) -> Objective:
        restricted = super()._lifted(objective)
        return lambda point, members: restricted(point, members) + self.penalty.rounded(point, self.radii)

    def best_value(self, solution: Solution) -> float:
        """Without the penalty, on the selected terms."""
        plain = Restricted(self.inner, self.directions, self.layout, solution.point[0])
        return float(plain.solution.value[0])

    def linearize(self, point: Array) -> Linearization:
        """The penalty adds to the curvature, but nothing to the scores' variance."""
        plain = super().linearize(point)
        bend = self.penalty.rounded(point[None], self.radii).hessian[0]
        information = plain.information
        if information is not None:
            information = (information - bend) @ symmetric_inverse(information) @ (information - bend)
        return Linearization(plain.hessian + bend, plain.scores, information)

    def graph(self, point: Tensor) -> Graph:
        """The objective less the penalty. At a term that is zero, the penalty's gradient is taken as zero."""
        plain, penalty = super().graph(point), self.penalty
        members = penalty.groups == np.flatnonzero(penalty.strengths)[:, None]
        sizes = pt.sqrt(pt.maximum(pt.dot(members.astype(float), point * point), _ZERO**2))
        costs = penalty.summand.graph(sizes, penalty.strengths[penalty.strengths > 0])
        return replace(plain, objective=plain.objective - costs.sum())
