"""Tests that the fitted distribution of the outcome implies response probabilities of at most 1.

For any range A of the outcome, P(r = 1, y ∈ A) / P(y ∈ A) ≤ 1. The data give the numerator, and the fit the
denominator. An ordinary test of fit on the observed outcomes would be invalid, since selection changes their shape.
"""

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array
from modelspec.checks.response import binary_chances
from modelspec.checks.significance import excess_pvalues, finite, show
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Finding
from modelspec.errors import FitError

_SOFTNESS = 0.4  # standard deviations; a sharp edge would fall between the points of the grid
_RESIDUALS = np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
_PLACES = ("far below", "well below", "just below", "near", "just above", "well above", "far above")
_QUANTILES = np.array([0.1, 0.35, 0.65, 0.9])
_BANDS = ("the lowest", "low", "middling", "high", "the highest")


def _worst_range(subject: CheckedFit, edges: Array) -> tuple[int, float, float]:
    """Test P(r = 1 | range) ≤ 1 in each range between `edges` (n or 1, m) of the standardized residuals.

    Returns the index of the range with the least p-value, its implied probability, and Bonferroni's p-value.
    """
    fitted, weights, estimate = subject.distribution, subject.weights, subject.estimate
    _, along = subject.on_scale(estimate, estimate.point, fitted.model.layout.size)
    own = np.nan_to_num(subject.design.response(fitted.model.model).values) - fitted.model.centre
    residuals = fitted.standardized(np.column_stack([fitted.values, own])) / _SOFTNESS
    scores = [
        (np.where(fitted.probabilities > 0, slope, 0.0), columns) for slope, columns in fitted.scores(fitted.values)
    ]
    below, observed, expected, slopes = np.zeros_like(residuals), [], [], []
    for edge in [*edges.T, np.full(1, np.inf)]:
        inside = (1 + np.tanh(edge[:, None] / _SOFTNESS - residuals)) / 2 - below
        below += inside
        observed.append(inside[:, -1] * subject.design.observed)
        expected.append(fitted.mean(inside[:, :-1]))
        slopes.append(np.concatenate([(weights * fitted.mean(inside[:, :-1] * s)) @ columns for s, columns in scores]))
    # One unit more on each side keeps an empty range from deciding anything.
    seen, whole = (np.column_stack(each) + weights @ subject.sampling.shares for each in (observed, expected))
    gradients = np.array(slopes) / (weights @ whole)[:, None] @ along
    if not estimate.diverged and np.abs(gradients @ estimate.solution.flat[0]).max() > 1e-4:
        raise FitError("This fit does not determine the whole distribution of the outcome.")
    moves = estimate.influence(gradients)[subject.rows]
    chances = (weights @ seen) / (weights @ whole)
    influence = seen / (weights @ seen) - whole / (weights @ whole) - moves
    pvalues = excess_pvalues(subject.sampling, np.log(chances) - weights @ moves, influence)
    worst = int(np.lexsort((-chances, pvalues))[0])
    return worst, float(chances[worst]), finite(np.minimum(pvalues[worst] * len(pvalues), 1.0))


def _times(chance: float) -> str:
    return f"{chance:.2g} times" if chance < 99 else "over 100 times"


def distribution_fits(subject: CheckedFit) -> Finding | None:
    """Test P(r = 1 | range) ≤ 1 over ranges of the residual, which detects a wrong spread, skew or tail."""
    if subject.support == "binary" or not subject.plain_family:
        return None
    family = subject.spec.outcome.family
    worst, chance, pvalue = _worst_range(subject, _RESIDUALS[None])
    if pvalue >= thresholds.CHECK_LEVEL:
        message = f"The fitted {family} distribution has room for the observed outcomes ({show(pvalue)})."
        return Finding("ok", message, pvalue=pvalue)
    other = (
        "family(negbinomial)"
        if subject.support == "count" and not subject.distribution.model.density.family.dispersion
        else ""
    )
    return Finding(
        "objection",
        f"The fitted {family} distribution cannot be right ({show(pvalue)}): {_times(chance)} as many outcomes are "
        f"observed {_PLACES[worst]} their mean as it allows among everyone, and this method depends on it.",
        f"Try {other or 'a transformed outcome or another family'}, or method(ipw), which needs only the mean.",
        pvalue,
    )


def chances_are_possible(subject: CheckedFit) -> Finding | None:
    """Test P(r = 1 | range) ≤ 1 over ranges of the outcome. With a propensity model, only for a binary outcome."""
    if not subject.spec.shadows or subject.spec.ignorable:
        return None
    if subject.support == "binary" and subject.spec.outcome.trials is None:
        return binary_chances(subject)
    if subject.spec.propensity is not None or subject.weighting is not None:
        return None
    model = subject.regression
    cuts = np.quantile(model.response, _QUANTILES, weights=model.columns.weights, method="inverted_cdf")
    worst, chance, pvalue = _worst_range(subject, subject.distribution.standardized(cuts[None]))
    if pvalue >= thresholds.CHECK_LEVEL:
        return Finding("ok", f"The data agree with chances between 0 and 1 ({show(pvalue)}).", pvalue=pvalue)
    return Finding(
        "objection",
        f"The fit implies a chance of responding above 1 ({show(pvalue)}): {_times(chance)} as many people are "
        f"observed with {_BANDS[worst]} values of {subject.outcome} as it allows among everyone.",
        f"Either {subject.shadows} itself affects who responds, or the family or the nuisance model is wrong. Try "
        "another shadow, or method(ipw).",
        pvalue,
    )
