"""The auxiliary model: the likelihood of the outcome together with a proxy of it that is always observed."""

from functools import partial

from modelspec.design import Design
from modelspec.estimation.protocol import Traits
from modelspec.estimators.joint.likelihood import Joint, incomplete_outcome, joint_fields
from modelspec.graphs.registry import Registry
from modelspec.submodels.regression import glm


def auxiliary(design: Design, registry: Registry) -> Joint:
    """A penalty leaves the outcome in the proxy's model, which otherwise says nothing about it."""
    outcome, model, (name,) = incomplete_outcome(design, registry), design.spec.auxiliary, design.spec.outcome_columns
    assert model is not None
    second, proxy = glm(design, model, registry, outcome.rows, "auxiliary"), model.response.label
    traits = Traits(
        f"Whether {name} is observed may depend on {proxy} and on the covariates, but given those it does not "
        f"depend on {name} itself; and {proxy} follows the auxiliary model.",
        likelihood=f"observed outcomes and {proxy}",
        protected=frozenset(("auxiliary", term.label) for term in model.terms.terms if term.columns == {name}),
    )
    fields = joint_fields(outcome, second, second.neutral, second.safe_start, traits)
    return Joint(**fields, rebuild=partial(auxiliary, registry=registry))
