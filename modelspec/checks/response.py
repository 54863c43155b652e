"""Tests of the missingness mechanism that need no model of it: covariate-adjusted comparisons of the shadow."""

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array, gram, symmetric_inverse
from modelspec.checks.features import adjusters, plain
from modelspec.checks.significance import excess_pvalues, finite, independent_covariance, joint_pvalue, show
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Finding
from modelspec.errors import FitError
from modelspec.estimation.columns import orthonormal, with_constant


def _smallest(subject: CheckedFit, groups: list[Array]) -> float:
    subject.require_missing()
    units = min(float(subject.design.counts @ group) for group in groups)
    if units < thresholds.SMALLEST_GROUP:
        raise FitError(f"It needs {thresholds.SMALLEST_GROUP} people in each group, and one has {units:.0f}.")
    return units


def missing_at_random(subject: CheckedFit) -> Finding | None:
    """Test that r and the shadow are independent given the other covariates, as missing at random implies."""
    if not subject.spec.shadows:
        return None
    seen, weights, sampling = subject.design.observed, subject.weights, subject.sampling
    columns = adjusters(subject, 2 * _smallest(subject, [seen, ~seen]))
    scores = plain(subject, subject.spec.shadows)
    shadows = orthonormal(with_constant(*scores, *(each**2 for each in scores)), weights)[:, 1:]
    both = np.column_stack([seen, shadows])
    both -= columns @ gram(columns, weights, both)
    products = both[:, :1] * both[:, 1:]
    spare = max(1 - columns.shape[1] / sampling.counts.sum(), 1e-3)
    covariance = independent_covariance(sampling, products) / spare
    pvalue = joint_pvalue(sampling, weights @ products, products, covariance, 1e-9 * (weights @ sampling.shares))
    if pvalue is None:
        raise FitError("The other covariates determine the shadow, or who responds.")
    given = " given the other covariates" * (columns.shape[1] > 1)
    if pvalue >= thresholds.CHECK_LEVEL:
        message = f"At the {thresholds.CHECK_LEVEL:.0%} level, responding shows no link to {subject.shadows}{given}"
        return Finding("ok", f"{message} ({show(pvalue)}). That does not prove it.", pvalue=pvalue)
    message = f"Responding is linked to {subject.shadows}{given} ({show(pvalue)})"
    if not subject.spec.ignorable:
        return Finding(
            "note", f"{message}. For a true shadow that rules it out; this fit does not assume it.", "", pvalue
        )
    return Finding(
        "objection",
        f"{message}, which this fit rules out.",
        f"Add {subject.outcome} to the propensity. Or, if {subject.shadows} itself affects who responds, put it there "
        "and remove shadow().",
        pvalue,
    )


def _gap(subject: CheckedFit, columns: Array, score: Array, group: Array) -> tuple[float, Array]:
    """The nonrespondents' mean `score` less that of `group`, given `columns`, and its influence function (n,)."""
    weights, missing = subject.weights, ~subject.design.observed
    missing = missing / (weights @ missing)
    inverse = symmetric_inverse(gram(columns, weights * group, columns), 1e-9)
    residuals = score - columns @ (inverse @ ((weights * group * score) @ columns))
    gap = float(weights @ (missing * residuals))
    spare = max(1 - columns.shape[1] / (subject.design.counts @ group), 1e-3)
    balancing = group * (columns @ (inverse @ ((weights * missing) @ columns))) / np.sqrt(spare)
    return gap, missing * (residuals - gap) - balancing * residuals


def binary_chances(subject: CheckedFit) -> Finding:
    """Test that the nonrespondents' mean shadow lies between those of the respondents with y = 0 and with y = 1.

    Otherwise P(r = 1 | y) would, for one y, be outside [0, 1]. The test needs no estimate, so it holds however
    weak the shadow is. Shadows are scored by how they predict the outcome, which always ranks the events higher.
    """
    design, regression, weights = subject.design, subject.regression, subject.weights
    events = design.response(regression.model).values == 1
    groups = [design.observed & ~events, design.observed & events]
    columns = adjusters(subject, _smallest(subject, [*groups, ~design.observed]))
    own = design.encoder(design.spec.outcome.terms).matrix(design.table)
    outside = sorted(set(design.spec.shadows) - design.spec.outcome.terms.columns)
    predictors = orthonormal(with_constant(own, *plain(subject, outside)), weights)
    seen = weights * design.observed
    score = predictors @ symmetric_inverse(gram(predictors, seen, predictors), 1e-9) @ ((seen * events) @ predictors)
    score -= columns @ ((weights * score) @ columns)
    if weights @ score**2 < 1e-16:
        raise FitError("The shadow says nothing about the outcome.")
    gaps, influences = zip(*(_gap(subject, columns, score, group) for group in groups), strict=True)
    # Beyond both groups: each comparison must be significant, on the same side.
    above = excess_pvalues(subject.sampling, np.array(gaps), np.column_stack(influences))
    pvalue = finite(min(above.max(), (1 - above).max()))
    if pvalue >= thresholds.ONE_SIDED_LEVEL:
        return Finding("ok", f"The data agree with chances between 0 and 1 ({show(pvalue)}).", pvalue=pvalue)
    return Finding(
        "objection",
        f"No chances between 0 and 1 explain the data ({show(pvalue)}): in {subject.shadows}, the people whose "
        f"{subject.outcome} is missing are no mixture of those with either value.",
        f"Probably {subject.shadows} itself affects who responds. Try another shadow, or add the covariates that "
        "explain the link.",
        pvalue,
    )
