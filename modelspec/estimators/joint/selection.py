"""The selection model: the likelihood of the outcome together with whether it is observed."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.design import Column, Design, Table
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import Departure, Sensitive
from modelspec.estimation.protocol import Solutions, Traits
from modelspec.estimators.joint.likelihood import Joint, incomplete_outcome, joint_fields
from modelspec.graphs.densities import link_summand
from modelspec.graphs.registry import Registry
from modelspec.submodels.departures import outcome_departure, shadow_assumption, shadow_departure
from modelspec.submodels.propensity import OFFSET, response_regression

_FACTORS = "With no outcome in the propensity, the regression's coefficients are those of the complete-case fit."


@dataclass(eq=False, kw_only=True)
class SelectionModel(Joint, Sensitive):
    """The joint likelihood of r and the observed outcomes. `shift` is the sensitivity parameter, κ or δ."""

    registry: Registry
    shift: float = 0.0

    def search(self) -> Solutions:
        """With no outcome in the propensity the likelihood factors, which a note says."""
        return replace(super().search(), notes=(_FACTORS,) if self.design.spec.ignorable else ())

    def _departure(self) -> tuple[Departure, Array]:
        """The departure, and the column that it multiplies."""
        (name,) = self.design.spec.outcome_columns
        if self.design.spec.ignorable:
            return outcome_departure(self.design)[0], self.design.table[name].values - self.outcome.centre
        if not self.design.spec.shadows:
            raise UsageError(
                f"The propensity already holds {name}, so there is no assumption to vary until you name, in "
                "shadow(...), the covariate that it leaves out."
            )
        return shadow_departure(self.design)

    def departure(self) -> Departure:
        """An offset in the propensity: in the outcome where it had none, else in the shadow."""
        return self._departure()[0]

    def _nodes(self) -> Table:
        offset = {OFFSET: Column(self.shift * (self.values - self.outcome.centre))}
        return super()._nodes() | (offset if self.shift and self.design.spec.ignorable else {})

    def shifted(self, value: float) -> SelectionModel:
        """With κ or δ = value."""
        terms, offset = self.second.model.terms, value * self._departure()[1]
        second = response_regression(self.design, self.registry, terms, self.outcome.rows, offset)
        return replace(self, shift=value, second=second)


def selection_model(design: Design, registry: Registry) -> SelectionModel:
    """A penalty leaves the outcome in the propensity, and the shadows that identify its effect in the regression."""
    spec, outcome, (name,) = design.spec, incomplete_outcome(design, registry), design.spec.outcome_columns
    assert spec.propensity is not None
    second = response_regression(design, registry, spec.propensity, outcome.rows)
    level = link_summand(second.density.link).value(outcome.columns.weights.sum())
    even = second.columns.project(np.full(len(outcome.rows), level))  # the same π for every unit
    assumption = f"The chance that {name} is observed follows the propensity model, " + (
        f"and so does not depend on {name} itself."
        if spec.ignorable
        else f"and {name} has exactly the regression's distribution, also where it is missing."
    )
    traits = Traits(
        f"{assumption} {shadow_assumption(design)}" if spec.shadows else assumption,
        likelihood="observed outcomes and who responds",
        protected=frozenset(
            [("propensity", term.label) for term in spec.propensity.terms if term.columns == {name}]
            + [("outcome", term.label) for term in spec.outcome.terms.terms if term.columns <= set(spec.shadows)]
        ),
    )
    fields = joint_fields(outcome, second, even, even, traits)
    return SelectionModel(**fields, registry=registry, rebuild=partial(selection_model, registry=registry))
