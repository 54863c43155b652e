"""The log-likelihood and the information criteria."""

import math
from dataclasses import dataclass

import numpy as np

from modelspec.estimation.capabilities import best_value
from modelspec.inference.estimate import Estimate


@dataclass(frozen=True)
class Criteria:
    """A true likelihood's maximum. Two fits to the same rows can be ranked if their `comparable` are equal."""

    loglik: float
    parameters: int
    aic: float
    bic: float
    comparable: str

    @staticmethod
    def of(estimate: Estimate, support: str) -> Criteria | None:
        """None unless the objective is the likelihood of independent rows."""
        estimator = estimate.estimator
        design = estimator.design
        if estimator.traits.likelihood is None or design.spec.is_survey:
            return None
        loglik = estimate.sample_size * best_value(estimator, estimate.solution)
        size = estimator.layout.size - round(np.trace(estimate.null))
        rows = float(design.counts @ (design.observed | (not estimator.traits.complete_cases)))
        # A density and a probability are not on one scale.
        scale = "probability" if support in ("binary", "count", "ordinal") else "density"
        name = f"{scale} of {estimator.traits.likelihood}: {design.spec.outcome.response.label}, {rows:.0f} rows"
        return Criteria(loglik, size, 2 * size - 2 * loglik, size * math.log(rows) - 2 * loglik, name)
