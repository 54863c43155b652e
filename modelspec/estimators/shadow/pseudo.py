"""The pseudo-likelihood: Σ_i w_i r_i [M_ii - log Σ_j w_j exp(M_ij)]."""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.grids import LogSum
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Derivatives, Objective
from modelspec.estimation.protocol import Departure, Graph, Linearization, Solutions
from modelspec.estimators.quadrature import check_size, log_sum, refine
from modelspec.estimators.shadow.likelihood import ShadowLikelihood
from modelspec.submodels.departures import shadow_departure
from modelspec.submodels.nodes import Nodes
from modelspec.submodels.nuisance.base import NuisanceFit


class Pseudo(ShadowLikelihood):
    """`level` sets how many nodes stand for a continuous shadow, and `kappa` is the sensitivity offset."""

    level = 0
    kappa = 0.0

    @cached_property
    def nodes(self) -> Nodes:
        """What j runs over."""
        nodes = self.nuisance.nodes(self.level)
        check_size(len(self.outcome.rows), len(nodes.groups), "Use one continuous shadow, or method(et).")
        return nodes

    @cached_property
    def denominator(self) -> LogSum:
        """Σ_i w_i r_i log Σ_j."""
        return log_sum(self.factors(self.outcome.rows, self.nodes.table, self.nodes.groups), 1, self.layout.size)

    @property
    def terms(self) -> int:
        """Rows times nodes."""
        return len(self.outcome.rows) * len(self.nodes.groups)

    @property
    def _tilt(self) -> Array:
        """exp(κz) at the nodes, up to a constant."""
        if not self.kappa:
            return np.ones(len(self.nodes.groups))
        values = self.nodes.table[self.design.spec.shadows[0]].values
        return np.asarray(np.exp(self.kappa * (values - values.mean())))

    def given(self, weights: Array, fit: NuisanceFit) -> Objective:
        """It leaves out the nuisance's part of M_ii, which does not depend on θ."""
        masses = self.nuisance.masses(self.nodes, weights, fit) * self._tilt
        observed, numerator = weights[:, self.outcome.rows], self.outcome.row_sum()

        def objective(point: Array, members: Array) -> Derivatives:
            full = np.concatenate([point, fit.parameters[members]], axis=1)
            above = numerator.derivatives(point, observed[members])
            below = self.denominator.derivatives(full, observed[members], masses[members])
            return Derivatives(
                above.value - below.value, above.gradient - below.gradient, above.hessian - below.hessian
            )

        return objective

    def _masses(self) -> Array:
        return np.asarray(self.nuisance.masses(self.nodes, self.weights[None], self.nuisance.fitted)[0] * self._tilt)

    def linearize(self, point: Array) -> Linearization:
        """A row's weight acts on its own term, on the nuisance, and on the distribution of the shadow."""
        rows, above = self.outcome.rows, self.outcome.linearize(point)
        below = self.denominator.sensitivities(
            self.with_nuisance(point), self.weights[rows], self._masses(), in_masses=self.nuisance.empirical
        )
        if below.by_mass is None:
            through = self.nuisance.through_parameters(below.cross)
        else:
            through = self.nuisance.through_masses(self.nodes, below.cross, below.by_mass * self._tilt[:, None])
        through[rows] += below.scores
        return Linearization(above.hessian - below.hessian, above.scores - through)

    def _at_level(self, level: int) -> tuple["Pseudo", bool]:
        finer = self if level == self.level else self.altered("nodes", "denominator", level=level)
        return finer, finer.nodes.exact

    def settle(self) -> Solutions:
        """Double the nodes until the estimate stops moving."""
        return refine(self._at_level, self.notes)

    def graph(self, point: Tensor) -> Graph:
        """With γ at its estimate, and without the nuisance's part of M_ii."""
        weights, full = self.weights[self.outcome.rows], pt.concatenate([point, self.nuisance.fitted.parameters[0]])
        return Graph(self.outcome.graph(point).objective - self.denominator.graph(full, weights, self._masses()))

    def departure(self) -> Departure:
        """An offset in the shadow's distribution among those who respond."""
        return shadow_departure(self.design, self.weights, "The chance of being observed is multiplied by exp({}).")[0]

    def shifted(self, value: float) -> "Pseudo":
        """With κ = value."""
        return self.altered(kappa=value)
