"""Refuses to drop rows with missing covariates where that would remove a disproportionate share of nonrespondents."""

import math

from modelspec import thresholds
from modelspec.design import Design
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing


def models_responding(design: Design) -> bool:
    """Whether a resolved design's method has a model of whose outcome is observed."""
    return design.spec.propensity is not None or design.spec.method == "ipw"


def defeats(design: Design, lost_missing: float, lost_observed: float) -> bool:
    """Whether dropping so many units without and with an outcome removes a disproportionate share of the former."""
    observed = float(design.counts @ design.observed)
    missing = float(design.counts.sum()) - observed
    return _disproportionate(lost_missing, missing - lost_missing, lost_observed, observed - lost_observed)


def _disproportionate(lost_missing: float, missing: float, lost_observed: float, observed: float) -> bool:
    if lost_missing <= thresholds.LOST_SHARE * (lost_missing + missing):
        return False
    cross, other = lost_missing * observed, lost_observed * missing
    lost, kept = lost_missing + lost_observed, missing + observed
    variance = (lost_missing + missing) * (lost_observed + observed) * lost * kept / (lost + kept)
    return cross > thresholds.LOST_RATIO * other and cross - other > thresholds.LOST_Z * math.sqrt(variance)


def require_harmless_dropping(design: Design) -> None:
    """Refuse a design that lost a disproportionate share of its nonrespondents, unless it has incomplete(...)."""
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
