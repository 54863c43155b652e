"""The refusal to drop incomplete rows where they are the rows that a model of responding exists to stand in for."""

import math

from modelspec.design import Design
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing

LOST_SHARE = 0.2  # of the missing outcomes; past it, the correction leaves out much of what it is to correct
LOST_RATIO = 2.0  # of the odds of being dropped without the outcome to those with it
LOST_Z = 3.0  # so that rows which lack a covariate completely at random are refused once in 700 samples at most


def models_responding(design: Design) -> bool:
    """Whether a resolved design's method has a model of whose outcome is observed."""
    return design.spec.propensity is not None or design.spec.method == "ipw"


def defeats(design: Design, lost_missing: float, lost_observed: float) -> bool:
    """Whether losing these of a design's units would take far more than their share of those with no outcome."""
    observed = float(design.counts @ design.observed)
    missing = float(design.counts.sum()) - observed
    return _disproportionate(lost_missing, missing - lost_missing, lost_observed, observed - lost_observed)


def _disproportionate(lost_missing: float, missing: float, lost_observed: float, observed: float) -> bool:
    if lost_missing <= LOST_SHARE * (lost_missing + missing):
        return False
    cross, other = lost_missing * observed, lost_observed * missing
    lost, kept = lost_missing + lost_observed, missing + observed
    variance = (lost_missing + missing) * (lost_observed + observed) * lost * kept / (lost + kept)
    return cross > LOST_RATIO * other and cross - other > LOST_Z * math.sqrt(variance)


def require_harmless_dropping(design: Design) -> None:
    """For a model of responding whose formula does not say what to do with incomplete rows."""
    lost, observed = design.dropped_missing, float(design.counts @ design.observed)
    missing, others = float(design.counts.sum()) - observed, design.dropped_total - lost
    if design.spec.incomplete is None and _disproportionate(lost, missing, others, observed):
        raise DataError(
            f"Dropping the rows that lack {listing(f'`{name}`' for name in design.dropped)} would remove "
            f"{lost:,} of the {lost + missing:,.0f} missing outcomes but only {others:,} of the "
            f"{others + observed:,.0f} observed ones, so the model of responding would correct for little. If these "
            "columns are earlier measurements of the outcome, name them in visits(...) instead. Otherwise write "
            "incomplete(impute) to impute them, or incomplete(drop) to drop those rows all the same."
        )
