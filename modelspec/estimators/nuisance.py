"""Models of how the shadow and the other covariates go together: a chain, the shadow given the rest, or cells."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, group_sums, symmetric_inverse
from modelspec.backends.newton import Solution
from modelspec.backends.slots import Indicators, Slot
from modelspec.design import Design, Table, cell_codes
from modelspec.design.cells import representatives
from modelspec.errors import DataError, FitError
from modelspec.estimators.base import row_weights
from modelspec.estimators.columns import take
from modelspec.estimators.multinomial import Multinomial
from modelspec.estimators.nodes import Nodes, empirical_nodes, trapezoid
from modelspec.estimators.regression import Factor, Glm
from modelspec.graphs.densities import LogWeight
from modelspec.graphs.registry import Registry
from modelspec.spec import Regression

MAX_CELLS = 5_000


@dataclass(frozen=True)
class NuisanceFit:
    """Parameters γ (B, Q), whether each replicate's were found, and the solution of each reported model."""

    parameters: Array
    found: Array
    solutions: tuple[Solution, ...] = ()


def other_covariates(design: Design) -> list[str]:
    """The regression's columns that are not shadows."""
    return sorted(set(design.spec.outcome.terms.columns) - set(design.spec.shadows))


class Nuisance(ABC):
    """Supplies the part of M_ij that does not hold the outcome, and the masses of the nodes that j runs over."""

    models: tuple[Glm | Multinomial, ...] = ()
    note: str | None = None
    empirical = True  # whether the masses move with the rows' weights

    def __init__(self, design: Design) -> None:
        self.design, self.weights = design, row_weights(design)
        self.groups = np.zeros(len(self.weights), dtype=int)

    @abstractmethod
    def refit(self, weights: Array) -> NuisanceFit:
        """γ under each row of `weights` (B, n)."""

    @cached_property
    def fitted(self) -> NuisanceFit:
        """γ on the data itself."""
        return self.refit(self.weights[None])

    def under(self, weights: Array) -> NuisanceFit:
        """As `refit`, but with no work for the data's own weights."""
        if (weights == self.weights).all():
            fit = self.fitted
            return NuisanceFit(fit.parameters.repeat(len(weights), 0), fit.found.repeat(len(weights)), fit.solutions)
        return self.refit(weights)

    @abstractmethod
    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[Factor]:
        """Its densities for these rows of the design and these nodes, with γ from θ[start] on."""

    @abstractmethod
    def through_parameters(self, cross: Array) -> Array:
        """A derivative in γ (P, Q), as a derivative in the rows' weights (n, P)."""

    def nodes(self, level: int) -> Nodes:
        """The nodes of the pseudo-likelihood's sum."""
        return empirical_nodes(self.design, self.weights, self.groups, level)

    def masses(self, nodes: Nodes, weights: Array, fit: NuisanceFit) -> Array:
        """(B, K)."""
        return nodes.masses(weights)

    def through_masses(self, nodes: Nodes, cross: Array, by_mass: Array) -> Array:
        """Derivatives in γ (P, Q) and in the masses (K, P), as one derivative in the rows' weights (n, P)."""
        return self.through_parameters(cross) + nodes.spread(by_mass)


class Chain(Nuisance):
    """Regressions of the other covariates on the shadow, each fitted on all rows."""

    def __init__(self, design: Design, registry: Registry, links: tuple[Regression, ...]) -> None:
        super().__init__(design)
        everyone = np.arange(len(self.weights))
        self.models = tuple(
            Multinomial(design, link)
            if link.family == "multinomial"
            else Glm(design, link, registry, everyone, block="nuisance", prefix=f"{link.response.label} ~ ")
            for link in links
        )
        for model in self.models:
            if not model.solution.converged[0]:
                raise FitError(f"The nuisance model of {model.model.response.label} did not converge. Try fewer terms.")
        self.starts = np.cumsum([0, *(model.layout.size for model in self.models)]).tolist()

    def _gather(self, solutions: list[Solution], count: int) -> NuisanceFit:
        parameters = np.concatenate([np.zeros((count, 0)), *(solution.point for solution in solutions)], axis=1)
        found = np.all([np.ones(count, dtype=bool), *(solution.converged for solution in solutions)], axis=0)
        return NuisanceFit(parameters, found, tuple(solutions))

    @cached_property
    def fitted(self) -> NuisanceFit:
        """γ on the data itself."""
        return self._gather([model.solution for model in self.models], 1)

    def refit(self, weights: Array) -> NuisanceFit:
        """γ under each row of `weights` (B, n)."""
        count = len(weights)
        return self._gather([m.refit(weights, m.solution.point.repeat(count, 0)).main for m in self.models], count)

    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[Factor]:
        """The links that hold a shadow. The others cancel."""
        table = take(self.design.table, rows)
        return [
            model.factor(start + at, table, nodes, self.design.response(model.model).values[rows], by_row=True)
            for model, at in zip(self.models, self.starts, strict=False)
            if set(model.model.terms.columns) & set(nodes)
        ]

    def through_parameters(self, cross: Array) -> Array:
        """By each link's influence function."""
        total = np.zeros((len(self.weights), len(cross)))
        for model, at in zip(self.models, self.starts, strict=False):
            linear = model.linearize(model.solution.point[0])
            total -= linear.scores @ (symmetric_inverse(linear.hessian, 1e-9) @ cross[:, at : at + model.layout.size].T)
        return total


class ShadowGivenRest(Chain):
    """Regressions of the shadows on the other covariates. The sum runs over levels, or is an integral."""

    empirical = False

    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[Factor]:
        """p(z_j | u_i) for each shadow."""
        table = take(self.design.table, rows)
        return [
            model.factor(start + at, table, nodes, recoded(self.design, model.model, nodes), by_row=False)
            for model, at in zip(self.models, self.starts, strict=False)
        ]

    def nodes(self, level: int) -> Nodes:
        """Every combination of the shadows' levels and grid points."""
        axes = {name: support(model, level) for model in self.models for name in model.model.response.columns}
        mesh = np.meshgrid(*axes.values(), indexing="ij", copy=False)
        table = {
            name: replace(self.design.table[name], values=each.ravel()) for name, each in zip(axes, mesh, strict=True)
        }
        exact = all(self.design.response(model.model).levels is not None for model in self.models)
        return Nodes(table, np.zeros(mesh[0].size, dtype=int), np.zeros((0, 1), dtype=int), np.zeros((0, 1)), exact)

    def masses(self, nodes: Nodes, weights: Array, fit: NuisanceFit) -> Array:
        """The volume of a grid cell."""
        steps = [
            np.diff(np.unique(nodes.table[name].values)[:2])[0]
            for model in self.models
            for name in model.model.response.columns
            if self.design.response(model.model).levels is None
        ]
        return np.full((len(weights), len(nodes.groups)), np.prod(steps))


def support(model: Glm | Multinomial, level: int, rows: Table | None = None) -> Array:
    """The values of a model's response column to sum over: its levels, or a grid around its means on `rows`."""
    (name,) = model.model.response.columns
    if isinstance(model, Multinomial) or model.density.family.support == "binary":
        values = model.design.table[name].values
        return np.unique(values[~np.isnan(values)])
    return trapezoid(model.means(model.safe_start, rows), model.spread(), level)


def recoded(design: Design, model: Regression, nodes: Table) -> Array:
    """The nodes' values of a model's response column, coded as the model codes them."""
    (name,) = model.response.columns
    response, values = design.response(model), design.table[name].values
    if response.levels is None:
        return np.asarray(nodes[name].values)
    known = np.flatnonzero(~np.isnan(values))
    levels, rows = np.unique(values[known], return_index=True)
    return np.asarray(response.values[known[rows]][np.searchsorted(levels, nodes[name].values)])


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

    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[Factor]:
        """The log share of the cell (u_i, z_j)."""
        slot = Slot.product(Indicators(self.others[rows], self.shape[0]), Indicators(groups, self.shape[1]), start)
        own = Slot.product(Indicators(self.cells[rows], self.size), None, start)
        return [Factor(LogWeight(), np.zeros(len(rows)), True, (slot,), (own,))]

    def masses(self, nodes: Nodes, weights: Array, fit: NuisanceFit) -> Array:
        """The cells' shares already count the nodes' own."""
        return np.ones((len(weights), len(nodes.groups)))

    def through_parameters(self, cross: Array) -> Array:
        """A row's weight moves its own cell alone."""
        return np.asarray((cross / np.exp(self.fitted.parameters)).T[self.cells])
