"""Nuisance models made of regressions: of the other covariates on the shadow, or of the shadow on them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, symmetric_inverse
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Design, Table
from modelspec.design.columns import take
from modelspec.errors import FitError
from modelspec.graphs.registry import Registry
from modelspec.spec import Regression
from modelspec.submodels.likelihood import Glm, GridFactor, Likelihood
from modelspec.submodels.nodes import Nodes, trapezoid
from modelspec.submodels.nuisance.base import Nuisance, NuisanceFit
from modelspec.submodels.regression import nuisance_regression


class Chain(Nuisance):
    """Regressions of the other covariates on the shadow, each fitted on all rows."""

    def __init__(self, design: Design, registry: Registry, links: tuple[Regression, ...]) -> None:
        super().__init__(design)
        self.models = tuple(nuisance_regression(design, link, registry) for link in links)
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

    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[GridFactor]:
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
            along = symmetric_inverse(linear.jacobian, 1e-9) @ cross[:, at : at + model.layout.size].T
            total -= np.asarray(linear.scores @ along)
        return total


class ShadowGivenRest(Chain):
    """Regressions of the shadows on the other covariates. The sum runs over levels, or is an integral."""

    empirical = False

    def factors(self, start: int, rows: Array, nodes: Table, groups: Array) -> list[GridFactor]:
        """p(z_j | u_i) for each shadow."""
        table = take(self.design.table, rows)
        return [
            model.factor(start + at, table, nodes, _recoded(self.design, model.model, nodes), by_row=False)
            for model, at in zip(self.models, self.starts, strict=False)
        ]

    def nodes(self, level: int) -> Nodes:
        """Every combination of the shadows' levels and grid points."""
        axes = {name: _support(model, level) for model in self.models for name in model.model.response.columns}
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


def _support(model: Likelihood, level: int) -> Array:
    """The values of a model's response column to sum over: its levels, or a grid around its means."""
    (name,) = model.model.response.columns
    if not isinstance(model, Glm) or model.density.family.support == "binary":
        return model.design.table[name].distinct()
    return trapezoid(model.means(model.safe_start), model.spread(), level)


def _recoded(design: Design, model: Regression, nodes: Table) -> Array:
    """The nodes' values of a model's response column, coded as the model codes them."""
    (name,) = model.response.columns
    response, values = design.response(model), design.table[name].values
    if response.levels is None:
        return np.asarray(nodes[name].values)
    known = np.flatnonzero(~np.isnan(values))
    levels, rows = np.unique(values[known], return_index=True)
    return np.asarray(response.values[known[rows]][np.searchsorted(levels, nodes[name].values)])
