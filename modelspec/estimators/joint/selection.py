"""The selection model: the likelihood of the outcome together with whether it is observed."""

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.design import Column, Design, Table
from modelspec.errors import UsageError
from modelspec.estimation.protocol import Departure
from modelspec.estimators.joint.likelihood import Joint
from modelspec.estimators.shadow.likelihood import shadow_assumption
from modelspec.graphs.densities import link_summand
from modelspec.graphs.registry import Registry
from modelspec.submodels.departures import outcome_departure, shadow_departure
from modelspec.submodels.regression import Glm
from modelspec.submodels.responding import OFFSET, response_model


class SelectionModel(Joint):
    """The likelihood of who responds and what they answer. `shift` is the sensitivity analysis's κ or δ."""

    likelihood = "observed outcomes and who responds"
    shift = 0.0

    def __init__(self, design: Design, registry: Registry) -> None:
        super().__init__(design, registry)
        self.ignorable = self.name not in self.second.model.terms.columns
        self.assumption = f"The chance that {self.name} is observed follows the propensity model, " + (
            f"and so does not depend on {self.name} itself."
            if self.ignorable
            else f"and {self.name} has exactly the regression's distribution, also where it is missing."
        )
        if design.spec.shadows:
            self.assumption += f" {shadow_assumption(design)}"

    def _propensity(self, offset: Array | None = None) -> Glm:
        """The regression of being observed, with this added to its predictor."""
        terms = self.design.spec.propensity
        assert terms is not None
        return response_model(self.design, self.registry, terms, self.outcome.rows, offset)

    def _second(self) -> tuple[Glm, Array, Array]:
        """The search starts where everyone has the same chance."""
        propensity = self._propensity()
        level = link_summand(propensity.density.link).value(self.weights[self.outcome.rows].sum())
        even = propensity.columns.project(np.full(len(self.outcome.rows), level))
        return propensity, even, even

    def protected(self) -> frozenset[tuple[str, str]]:
        """The outcome in the propensity, and the shadows that identify its effect."""
        terms, shadows = self.second.model.terms.terms, set(self.design.spec.shadows)
        return frozenset(
            [("propensity", term.label) for term in terms if term.columns == {self.name}]
            + [("outcome", term.label) for term in self.outcome.model.terms.terms if term.columns <= shadows]
        )

    def _departure(self) -> tuple[Departure, Array]:
        """The departure, and the column that it multiplies."""
        if self.ignorable:
            departure, _ = outcome_departure(self.design, self.weights)
            return departure, self.design.table[self.name].values - self.outcome.centre
        if not self.design.spec.shadows:
            raise UsageError(
                f"The propensity already holds {self.name}, so there is no assumption to vary until you name, in "
                "shadow(...), the covariate that it leaves out."
            )
        return shadow_departure(self.design, self.weights)

    def departure(self) -> Departure:
        """An offset in the propensity: in the outcome where it had none, else in the shadow."""
        return self._departure()[0]

    def _nodes(self) -> Table:
        offset = {OFFSET: Column(self.shift * (self.values - self.outcome.centre))}
        return super()._nodes() | (offset if self.shift and self.ignorable else {})

    def shifted(self, value: float) -> "SelectionModel":
        """With κ or δ = value."""
        second = self._propensity(value * self._departure()[1])
        return self.altered("unseen", shift=value, second=second)
