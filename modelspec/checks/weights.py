"""Diagnostics of a weighting method: overidentifying restrictions, balance, effective size, roots and tails."""

import numpy as np

from modelspec import thresholds
from modelspec.checks.discretized import Discretized
from modelspec.checks.significance import finite, show
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Finding
from modelspec.design.columns import take
from modelspec.inference.distributions import upper_tail
from modelspec.submodels.propensity import collapsed, effective_units
from modelspec.thresholds import SMALL_CHANCE

_SIMPLER = "Use fewer terms in the propensity, or restrict the data to where outcomes are seen."


def overidentification(subject: CheckedFit) -> Finding | None:
    """The score test of the overidentifying restrictions. Unlike the ratio test, it allows many moments."""
    pvalue = subject.restrictions_pvalue
    if pvalue is None:
        return None
    count = subject.estimate.estimator.traits.restrictions
    moments = f"{count} spare moment{'s' * (count != 1)}"
    if pvalue >= thresholds.CHECK_LEVEL:
        return Finding("ok", f"The data agree with the {moments} ({show(pvalue)}).", pvalue=pvalue)
    return Finding(
        "objection",
        f"The data contradict the {moments} ({show(pvalue)}), so the propensity, the regression or an instrument is "
        "wrong.",
        "Add to the propensity the terms that fit.weighting.balance shows to be out of balance.",
        pvalue,
    )


def balance(subject: CheckedFit) -> Finding | None:
    """The largest standardized mean difference between the weighted respondents and all rows, and its significance."""
    weighting = subject.weighting
    if weighting is None or weighting.balance.empty:
        return None
    gaps = weighting.balance.abs()
    worst, before, after = gaps["after"].idxmax(), gaps["before"].max(), finite(gaps["after"].max())
    message = (
        f"Weighting takes the largest gap between the observed rows and everyone from {before:.2f} to {after:.2f} "
        "standard deviations"
    )
    if after <= thresholds.IMBALANCE:
        return Finding("ok", f"{message}.")
    pvalue = subject.restrictions_pvalue
    if pvalue is None:  # the gap of a weighted mean from the whole one has about this variance, or less
        everyone = effective_units(subject.estimate.estimator.design)
        variance = max(1 / weighting.effective_size - 1 / everyone, 1 / everyone)
        pvalue = len(gaps) * float(upper_tail(after**2 / variance, 1, subject.sampling.degrees_of_freedom))
    if pvalue >= thresholds.CHECK_LEVEL:
        return Finding("note", f"{message}, in {worst}. That is large, but within chance for so few rows.")
    advice = f"Add {worst} to the propensity, or a curve in it. If it is a shadow, it may itself affect who responds."
    return Finding("objection", f"{message}, in {worst}.", advice)


def effective_size(subject: CheckedFit) -> Finding | None:
    """Compare Kish's effective sample size with that under sampling weights alone, and with the number of moments."""
    weighting = subject.weighting
    if weighting is None:
        return None
    counts = weighting.counts
    message = f"The {counts.sum():,.0f} observed people count as {weighting.effective_size:,.0f} after weighting"
    estimator = subject.estimate.estimator
    if collapsed(estimator.design, finite(weighting.effective_size)):
        message += ", so a few decide the fit and its standard errors are too small."
        return Finding("objection", message, _SIMPLER)
    moments = estimator.layout.size + (estimator.traits.restrictions or 0)
    if weighting.effective_size < thresholds.UNITS_PER_MOMENT * moments:
        message += (
            f". That is under {thresholds.UNITS_PER_MOMENT} for each of the {moments} moments, so intervals run short."
        )
        return Finding("note", message, "Compare the bootstrap's, and use fewer terms if you can.")
    return Finding("ok", f"{message}.")


def extreme_chances(subject: CheckedFit) -> Finding | None:
    """The share of the total weight that is on units with a propensity below `SMALL_CHANCE`."""
    weighting = subject.weighting
    if weighting is None:
        return None
    extreme, masses = weighting.propensities < SMALL_CHANCE, weighting.counts * weighting.weights
    if not extreme.any():
        return Finding("ok", f"The smallest fitted chance of responding is {weighting.propensities.min():.2g}.")
    units, share = weighting.counts @ extreme, finite(masses @ extreme / masses.sum())
    message = (
        f"Observed people with a chance of responding below {SMALL_CHANCE} ({units:,.0f} of them) stand for "
        f"{share:.1%} of everyone."
    )
    return Finding("objection", message, _SIMPLER) if share > thresholds.EXTREME_SHARE else Finding("note", message)


def one_root(subject: CheckedFit) -> Finding | None:
    """Object if the equations have several roots that fit equally well, as they can with y in the propensity."""
    if not subject.tilts_on_outcome:
        return None
    if (count := 1 + len(subject.estimate.rivals)) == 1:
        if subject.spec.calibrate is None:
            return Finding("ok", "The likelihood of responding points to one solution, which is the one reported.")
        return Finding("ok", "A scan of the outcome's effect on responding found one solution.")
    return Finding(
        "objection",
        f"The equations have {count} solutions that fit equally well, and the data cannot choose.",
        "See fit.roots, and report all that are plausible. A further shadow, or a transform of this one in "
        "calibrate(), may tell them apart.",
    )


def light_tails(subject: CheckedFit) -> Finding | None:
    """Compare the residuals' kurtosis with the family's. A few extreme outcomes can set a propensity linear in y."""
    if not subject.tilts_on_outcome or subject.support in (None, "binary", "ordinal"):
        return None
    model = subject.regression
    fitted = Discretized.of(model, model.safe_start, take(subject.design.table, model.rows))
    shares, residuals = (
        model.columns.weights / model.columns.weights.sum(),
        fitted.standardized(model.response[:, None]),
    )
    kurtosis = finite(shares @ residuals[:, 0] ** 4 / (shares @ residuals[:, 0] ** 2) ** 2)
    usual = finite(shares @ fitted.mean(np.square(fitted.standardized(fitted.values) ** 2)))
    message = (
        f"The observed residuals have a kurtosis of {kurtosis:,.1f}, where {model.model.family} ones have {usual:.1f}"
    )
    if kurtosis <= thresholds.HEAVY_KURTOSIS * usual:
        return Finding("ok", f"{message}.")
    if subject.spec.propensity is None:
        return Finding(
            "note", f"{message}. The weights go by the outcome's rank, so a few outcomes cannot decide them."
        )
    return Finding(
        "objection",
        f"{message}. With such tails a few outcomes decide the weights, and weighting can do far worse than the "
        "complete cases.",
        f"Transform {subject.outcome}, as by a logarithm, or use shadow() alone, whose weights go by its rank.",
    )
