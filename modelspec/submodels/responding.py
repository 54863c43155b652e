"""The regression of whether the outcome is observed."""

from dataclasses import replace

from modelspec.backends.arrays import Array
from modelspec.design import Column, Design
from modelspec.graphs.registry import Registry
from modelspec.spec import Factor, Regression, Terms
from modelspec.submodels.regression import Glm

# The backticks are part of these names, which keeps them apart from the data's columns.
_OBSERVED, OFFSET = "`observed`", "`offset`"


def response_model(design: Design, registry: Registry, terms: Terms, rows: Array, offset: Array | None = None) -> Glm:
    """Under the propensity's link, on these rows of a design that holds the response and any offset (n,) as columns."""
    table = design.table | {_OBSERVED: Column(design.observed.astype(float), discrete=True)}
    if offset is not None:
        terms, table = replace(terms, offsets=(Factor.of(OFFSET),)), table | {OFFSET: Column(offset)}
    model = Regression(Factor.of(_OBSERVED), terms, "binomial", design.spec.propensity_link)
    return Glm(replace(design, table=table), model, registry, rows, block="propensity")
