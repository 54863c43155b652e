"""The exclusion restriction: columns that affect who responds, and not the outcome."""

from modelspec.design import Design


def excluded(design: Design) -> list[str]:
    """The columns of the selection equation that the regression does not hold."""
    assert design.spec.propensity is not None
    return sorted(design.spec.propensity.columns - design.spec.outcome.terms.columns)
