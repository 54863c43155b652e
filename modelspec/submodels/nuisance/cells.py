"""The nuisance model that assumes nothing: the frequencies of discrete covariates."""

import numpy as np

from modelspec.backends.arrays import Array, group_sums
from modelspec.backends.kernels.slots import Indicators, Slot
from modelspec.design import Design, Table, cell_codes
from modelspec.design.cells import representatives
from modelspec.design.columns import take
from modelspec.errors import DataError
from modelspec.graphs.densities import LogWeight
from modelspec.submodels.likelihood import GridFactor
from modelspec.submodels.nodes import Nodes
from modelspec.submodels.nuisance.base import Nuisance, NuisanceFit, other_covariates

MAX_CELLS = 5_000


class Cells(Nuisance):
    """The empirical frequencies of the covariates. γ is the log share of each (covariate cell, shadow value)."""

    empirical = False

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.groups = cell_codes(design.table, design.spec.shadows)
        self.others = cell_codes(design.table, other_covariates(design))
        self.shape = (int(self.others.max()) + 1, int(self.groups.max()) + 1)
        self.size = self.shape[0] * self.shape[1]
        self.cells = self.others * self.shape[1] + self.groups
        if self.size > MAX_CELLS:
            raise DataError(
                f"nuisance(cells) would have {self.size:,} cells, and the limit is {MAX_CELLS:,}. Use nuisance(auto)."
            )

    def refit(self, weights: Array) -> NuisanceFit:
        """An empty cell gets a share too small to matter."""
        shares = np.maximum(group_sums(weights, self.cells, self.size), 1e-60)
        return NuisanceFit(np.log(shares), np.ones(len(weights), dtype=bool))

    def nodes(self, level: int) -> Nodes:
        """The shadows' distinct values."""
        rows = representatives(self.groups)
        table = take({name: self.design.table[name] for name in self.design.spec.shadows}, rows)
        return Nodes(table, self.groups[rows], self.groups[:, None], np.ones((len(self.groups), 1)), exact=True)

    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[GridFactor]:
        """The log share of the cell (u_i, z_j)."""
        slot = Slot.product(Indicators(self.others[rows], self.shape[0]), Indicators(groups, self.shape[1]), start)
        own = Slot.product(Indicators(self.cells[rows], self.size), None, start)
        return [GridFactor(LogWeight(), np.zeros(len(rows)), True, (slot,), (lambda: own,))]

    def masses(self, nodes: Nodes, weights: Array, fit: NuisanceFit) -> Array:
        """The cells' shares already count the nodes' own."""
        return np.ones((len(weights), len(nodes.groups)))

    def through_parameters(self, cross: Array) -> Array:
        """A row's weight moves its own cell alone."""
        return np.asarray((cross / np.exp(self.fitted.parameters)).T[self.cells])
