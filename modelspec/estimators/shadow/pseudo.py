"""The pseudo-likelihood: Σ_i w_i r_i [M_ii - log Σ_j w_j exp(M_ij)]."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.factored import Factored, Scaled
from modelspec.backends.kernels.grids import LogSum
from modelspec.backends.kernels.objectives import Objective, Weighted
from modelspec.design import Design
from modelspec.estimation.capabilities import Departure
from modelspec.estimation.protocol import Linearization, Solutions
from modelspec.estimators.quadrature import check_size, log_sum, refine
from modelspec.estimators.shadow.likelihood import ShadowLikelihood, ShadowModels
from modelspec.graphs.registry import Registry
from modelspec.submodels.departures import shadow_departure
from modelspec.submodels.nodes import Nodes
from modelspec.submodels.nuisance.base import NuisanceFit


@dataclass(frozen=True, eq=False)
class _Grid:
    """The observed rows by some nodes. Its sum is as large as the data, so it is made only when it is used."""

    models: ShadowModels
    nodes: Nodes

    @cached_property
    def total(self) -> LogSum:
        models, nodes = self.models, self.nodes
        return log_sum(models.factors(models.outcome.rows, nodes.table, nodes.groups), 1, models.outcome.layout.size)


@dataclass(eq=False, kw_only=True)
class Pseudo(ShadowLikelihood):
    """j runs over the nodes of `grid`. `kappa` is the sensitivity parameter."""

    grid: _Grid
    kappa: float = 0.0

    @property
    def nodes(self) -> Nodes:
        """The values of the shadow that j runs over."""
        return self.grid.nodes

    @property
    def cost(self) -> int:
        """Observed rows times nodes."""
        return len(self.models.outcome.rows) * len(self.nodes.groups)

    @property
    def _tilt(self) -> Array:
        """exp(κz) at the nodes, up to a constant."""
        values = self.nodes.table[self.design.spec.shadows[0]].values
        return np.asarray(np.exp(self.kappa * (values - values.mean())))

    def given(self, weights: Array, fit: NuisanceFit) -> Objective:
        """It leaves out the nuisance's part of M_ii, which does not depend on θ."""
        outcome, masses = self.models.outcome, self.models.nuisance.masses(self.nodes, weights, fit) * self._tilt
        below = Weighted(self.grid.total, weights[:, outcome.rows], masses, held=fit.parameters)
        return outcome.objective(weights) - below

    def linearize(self, point: Array) -> Linearization:
        """A row's weight acts on its own term, on the nuisance model, and on the distribution of the shadow."""
        outcome, nuisance, weights = self.models.outcome, self.models.nuisance, self.design.weights
        above, masses = outcome.linearize(point), nuisance.masses(self.nodes, weights[None], nuisance.fitted)[0]
        below = self.grid.total.sensitivities(
            self.models.with_nuisance(point), weights[outcome.rows], masses * self._tilt, in_masses=nuisance.empirical
        )
        if below.by_mass is None:
            through = nuisance.through_parameters(below.cross)
        else:
            through = nuisance.through_masses(self.nodes, below.cross, below.by_mass * self._tilt[:, None])
        minus = np.full(len(through), -1.0)
        blocks = Scaled(through, minus), Scaled(below.scores, minus[outcome.rows], outcome.rows)
        return Linearization(above.jacobian - below.hessian, Factored.of(above.scores).plus(*blocks))

    def at_level(self, level: int) -> tuple[Pseudo, bool]:
        """The method on 2^level times the nodes, and whether its sum is exact."""
        finer = _on_nodes(self.models, level) if level else replace(self, grid=replace(self.grid))
        return finer, finer.nodes.exact

    def search(self) -> Solutions:
        """Double the nodes until the estimate stops moving."""
        return replace(refine(self.at_level), notes=self.models.nuisance.notes)

    def departure(self) -> Departure:
        """An offset in the shadow's distribution among those who respond."""
        return shadow_departure(self.design, "The chance of being observed is multiplied by exp({}).")[0]

    def shifted(self, value: float) -> Pseudo:
        """With κ = value."""
        return replace(self, kappa=value)


def _on_nodes(models: ShadowModels, level: int) -> Pseudo:
    nodes, rows = models.nuisance.nodes(level), models.outcome.rows
    check_size(len(rows), len(nodes.groups), "Use one continuous shadow, or method(et).")
    return Pseudo(**models.fields(), grid=_Grid(models, nodes))


def pseudo(design: Design, registry: Registry) -> Pseudo:
    """The method on its fewest nodes."""
    return _on_nodes(ShadowModels.of(design, registry), 0)
