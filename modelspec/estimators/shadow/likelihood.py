"""What the pseudo and conditional likelihoods share: the outcome's model, and a nuisance fitted before it."""

from abc import abstractmethod

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.solvers.newton import Objective, Solution
from modelspec.design import Design, Table
from modelspec.estimation.columns import take
from modelspec.estimation.protocol import Estimator
from modelspec.graphs.registry import Registry
from modelspec.submodels.nuisance.automatic import Automatic
from modelspec.submodels.nuisance.base import Nuisance, NuisanceFit, other_covariates
from modelspec.submodels.nuisance.cells import Cells
from modelspec.submodels.nuisance.chain import Chain, ShadowGivenRest
from modelspec.submodels.regression import Glm, GridFactor, complete_case


def shadow_assumption(design: Design) -> str:
    """The shadow assumption in words."""
    spec = design.spec
    shadows, outcome = " and ".join(spec.shadows), spec.outcome.response.label
    return (
        f"Whether {outcome} is observed may depend on {outcome} itself and on the other covariates, but given those it "
        f"does not depend on {shadows}. If it does, these estimates can be far worse than the complete cases'."
    )


def _nuisance(design: Design, registry: Registry) -> Nuisance:
    model = design.spec.nuisance
    assert model is not None
    if model.kind == "cells":
        return Cells(design)
    if model.kind == "auto" and other_covariates(design):
        return Automatic(design)
    return (ShadowGivenRest if model.kind == "shadow" else Chain)(design, registry, model.links)


class ShadowLikelihood(Estimator):
    """θ is the outcome's parameters; the nuisance's follow them in the grid's slots."""

    outcome: Glm
    needs_distribution = True

    def __init__(self, design: Design, registry: Registry) -> None:
        self.design, self.weights = design, design.weights
        self.outcome = complete_case(design, registry)
        self.nuisance = _nuisance(design, registry)
        self.layout, self.neutral, self.start = self.outcome.layout, self.outcome.neutral, self.outcome.safe_start
        self.sides = self.nuisance.models
        self.notes: tuple[str, ...] = (self.nuisance.note,) if self.nuisance.note else ()
        self.assumption = shadow_assumption(design)

    def factors(self, rows: Array, nodes: Table, groups: Array) -> list[GridFactor]:
        """The densities in M_ij, the outcome's first."""
        response = self.design.response(self.outcome.model).values[rows]
        outcome = self.outcome.factor(0, take(self.design.table, rows), nodes, response, by_row=True)
        return [outcome, *self.nuisance.factors(self.layout.size, rows, nodes, groups)]

    def with_nuisance(self, point: Array) -> Array:
        """θ followed by the fitted γ."""
        return np.concatenate([point, self.nuisance.fitted.parameters[0]])

    @abstractmethod
    def given(self, weights: Array, fit: NuisanceFit) -> Objective:
        """The objective with the nuisance fitted."""

    def objective(self, weights: Array) -> Objective:
        """The objective, after refitting the nuisance."""
        return self.given(weights, self.nuisance.under(weights))

    def prepare(self, weights: Array) -> tuple[Objective, tuple[Solution, ...], Array]:
        """Refit the nuisance first."""
        fit = self.nuisance.under(weights)
        return self.given(weights, fit), fit.solutions, fit.found

    def protected(self) -> frozenset[tuple[str, str]]:
        """Without the shadow in the regression, nothing else is identified."""
        shadows = set(self.design.spec.shadows)
        return frozenset(
            ("outcome", t.label) for t in self.design.spec.outcome.terms.terms if set(t.columns) <= shadows
        )
