"""The methods for a formula with visits(), and the imputation that the complete cases imply."""

import numpy as np

from modelspec.design import Design
from modelspec.design.visits.record import Record
from modelspec.errors import DataError
from modelspec.estimators.dropout.analysis import Analysis, Imputed
from modelspec.estimators.dropout.assumptions import assumption
from modelspec.estimators.dropout.normal import NormalModel, conditional_means
from modelspec.estimators.dropout.outcome import Outcome
from modelspec.estimators.dropout.sequential import sequential_regression, sequential_weighting
from modelspec.graphs.registry import Registry


def _require_monotone(record: Record, what: str, advice: str) -> None:
    if record.gaps.any():
        who, row = record.subject(record.gaps.sum(axis=1) > 0)
        missed, labels = int(np.argmax(record.gaps[row])), record.schedule.labels
        raise DataError(
            f"{what} needs monotone dropout, but {who} missed visit {labels[missed]} and came back for visit "
            f"{labels[record.stay[row] - 1]}. Leave out the visits that have gaps, or make a subject's outcomes after "
            f"a gap missing, or {advice}."
        )


def visits(design: Design, registry: Registry) -> Imputed:
    """Imputation by a multivariate normal for a linear model, and otherwise by sequential regression."""
    outcome, record, spec = Outcome.of(design, registry, "visits()"), Record.of(design), design.spec
    if spec.outcome.family == "gaussian" and outcome.complete.identity:
        return conditional_means(outcome, record, NormalModel.of(outcome, record), record.schedule.at)
    if spec.dropout and spec.dropout.strategy != "at_random":
        raise DataError(f"dropout({spec.dropout.strategy}) needs a gaussian outcome with the identity link.")
    _require_monotone(record, f"family({spec.outcome.family})", "write family(gaussian) for a linear model")
    return sequential_regression(outcome, record.values, assumption(record, "regression"), record.schedule.at)


def weighted_visits(design: Design, registry: Registry) -> Analysis:
    """method(ipw) over visits."""
    outcome, record = Outcome.of(design, registry, "visits()"), Record.of(design)
    _require_monotone(record, "method(ipw)", "use method(visits) with a gaussian outcome")
    return sequential_weighting(outcome, registry, record.values, assumption(record, "weighting"), record.schedule.at)


def imputed_complete_cases(design: Design, registry: Registry) -> Imputed:
    """The regression on all rows, with the complete cases' predictions filled in. It has their estimate."""
    outcome = Outcome.of(design, registry, "A tipping analysis")
    values = design.response(design.spec.outcome).values
    return sequential_regression(outcome, values[:, None], outcome.complete.traits.assumption, 0)
