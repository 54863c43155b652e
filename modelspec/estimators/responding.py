"""The regression of whether the outcome is observed."""

from dataclasses import replace

from modelspec.backends.arrays import Array
from modelspec.design import Column, Design
from modelspec.estimators.regression import Glm
from modelspec.graphs.registry import Registry
from modelspec.spec import Factor, Regression, Terms

_OBSERVED = "`observed`"  # the backticks are part of the name, which keeps it apart from the data's columns


def response_model(design: Design, registry: Registry, terms: Terms, rows: Array) -> Glm:
    """Under the propensity's link, on these rows of a design that holds the response as a column."""
    model = Regression(Factor.of(_OBSERVED), terms, "binomial", design.spec.propensity_link)
    extended = replace(design, table=design.table | {_OBSERVED: Column(design.observed.astype(float), discrete=True)})
    return Glm(extended, model, registry, rows, block="propensity")
