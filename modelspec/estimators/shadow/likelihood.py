"""What the pseudo and conditional likelihoods share: the outcome's model, and a nuisance model fitted before it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.objectives import Objective
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Design, Table
from modelspec.design.columns import take
from modelspec.estimation.capabilities import Sensitive
from modelspec.estimation.protocol import Estimator, Traits
from modelspec.graphs.registry import Registry
from modelspec.submodels.departures import shadow_assumption
from modelspec.submodels.likelihood import Glm, GridFactor
from modelspec.submodels.nuisance.automatic import Automatic
from modelspec.submodels.nuisance.base import Nuisance, NuisanceFit, other_covariates
from modelspec.submodels.nuisance.cells import Cells
from modelspec.submodels.nuisance.chain import Chain, ShadowGivenRest
from modelspec.submodels.regression import complete_case


def _nuisance(design: Design, registry: Registry) -> Nuisance:
    model = design.spec.nuisance
    assert model is not None
    if model.kind == "cells":
        return Cells(design)
    if model.kind == "auto" and other_covariates(design):
        return Automatic(design)
    return (ShadowGivenRest if model.kind == "shadow" else Chain)(design, registry, model.links)


@dataclass(frozen=True, eq=False)
class ShadowModels:
    """The two models in M_ij = log p(y_i | u_i, z_j) + log p(u_i | z_j)."""

    outcome: Glm
    nuisance: Nuisance

    @staticmethod
    def of(design: Design, registry: Registry) -> ShadowModels:
        """Those of the design's formula."""
        return ShadowModels(complete_case(design, registry), _nuisance(design, registry))

    def factors(self, rows: Array, nodes: Table, groups: Array) -> list[GridFactor]:
        """Their densities on a grid, the outcome's first. The nuisance's parameters γ follow θ."""
        outcome, design = self.outcome, self.outcome.design
        response = design.response(outcome.model).values[rows]
        own = outcome.factor(0, take(design.table, rows), nodes, response, by_row=True)
        return [own, *self.nuisance.factors(outcome.layout.size, rows, nodes, groups)]

    def with_nuisance(self, point: Array) -> Array:
        """θ followed by the fitted γ."""
        return np.concatenate([point, self.nuisance.fitted.parameters[0]])

    def fields(self) -> dict[str, Any]:
        """The fields of a `ShadowLikelihood`. Without the shadow in the regression, nothing is identified."""
        outcome, design = self.outcome, self.outcome.design
        own = [term.label for term in outcome.model.terms.terms if term.columns <= set(design.spec.shadows)]
        traits = Traits(
            shadow_assumption(design),
            regression=outcome,
            first_stages=self.nuisance.models,
            protected=frozenset(("outcome", label) for label in own),
        )
        start = {"layout": outcome.layout, "neutral": outcome.neutral, "start": outcome.safe_start}
        return {"design": design, "traits": traits, "models": self, **start}


@dataclass(eq=False, kw_only=True)
class ShadowLikelihood(Estimator, Sensitive):
    """θ is the parameters of the outcome's model."""

    models: ShadowModels

    @abstractmethod
    def given(self, weights: Array, fit: NuisanceFit) -> Objective:
        """The objective with the nuisance model fitted."""

    def objective(self, weights: Array) -> Objective:
        """The objective, after refitting the nuisance model."""
        return self.prepare(weights)[0]

    def prepare(self, weights: Array) -> tuple[Objective, tuple[Solution, ...], Array]:
        """The nuisance model is the first stage."""
        fit = self.models.nuisance.under(weights)
        return self.given(weights, fit), fit.solutions, fit.found
