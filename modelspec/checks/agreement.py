"""A Hausman-type test of a shadow likelihood against weighting. They share the shadow assumption and the regression."""

from dataclasses import replace

import numpy as np

from modelspec import thresholds
from modelspec.backends.solvers.newton import Solution
from modelspec.checks.distribution import chances_are_possible, distribution_fits
from modelspec.checks.features import curved
from modelspec.checks.nuisance import nuisance_fits
from modelspec.checks.significance import independent_covariance, joint_pvalue, restrictions_pvalue, show
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Finding
from modelspec.design import Column, Design
from modelspec.design.resolving import default_nuisance
from modelspec.errors import FitError, ModelspecError
from modelspec.graphs.registry import Registry
from modelspec.inference.search import infer
from modelspec.spec import Spec, Terms, Vocabulary
from modelspec.spec.defaults import with_weighting
from modelspec.submodels.nodes import ranks

_MOST_COLUMNS = 30  # for a pseudo fit that the user did not ask for


def _tilting(subject: CheckedFit) -> Spec:
    spec = replace(subject.spec, method="et", nuisance=None, pairs=None, propensity_link="logit")
    return with_weighting(spec, Vocabulary({}, ()))


def _pseudo(subject: CheckedFit) -> Spec:
    spec, design = subject.spec, subject.design
    if sum(not design.table[name].discrete for name in spec.shadows) > 1:
        raise FitError("With several continuous shadows pseudo is slow. Fit it yourself, and use fit.difference().")
    if subject.regression.columns.size > _MOST_COLUMNS:
        raise FitError("With so many columns pseudo is slow. Fit it yourself, and use fit.difference().")
    spec = replace(spec, propensity=None, propensity_link=None, calibrate=None, instruments=None)
    return replace(spec, method="pseudo", nuisance=default_nuisance(design))


def _fitted(design: Design, registry: Registry) -> CheckedFit:
    try:
        solutions = registry.build(design).search()
    except ModelspecError as error:
        cause = str(error).split(". ")[0].rstrip(".")
        raise FitError(f"method({design.spec.method}) has no fit to compare with. {cause}.") from error
    return CheckedFit(infer(solutions, multistart=False), registry)


def _compare(subject: CheckedFit, other: CheckedFit, root: Solution) -> tuple[float, str]:
    """The p-value of the difference from the other method at this root, and the widest gap in words."""
    mine, theirs, layout = subject.estimate, other.estimate, subject.regression.layout
    if root is not theirs.solution:
        theirs = replace(theirs, sandwich=replace(theirs.sandwich, solution=root))
    size, sampling = subject.regression.columns.size, subject.sampling
    # Linearization is poor for a coefficient with a large standard error. The intercept needs every slope.
    firm = np.all([(each.reportable & ~each.wide)[:size] for each in (mine, theirs)], axis=0)
    slopes = [row for row in np.flatnonzero(firm) if layout.coefficients[row].group]
    shared = np.flatnonzero(firm) if firm.all() else np.array(slopes, dtype=int)
    if not len(shared):
        raise FitError("There is no coefficient that both methods determine well.")
    # From the last coefficient to the first, so that the intercept is centred whatever the columns' origins.
    axes = np.linalg.qr(layout.basis[shared[::-1], :size].T)[0]
    (one, along), (two, across) = (subject.on_scale(each, each.point, size) for each in (mine, theirs))
    first, second = mine.influence(along)[subject.rows], theirs.influence(across)
    # On a subsample, the mean influence moves this fit to where it would be on those rows.
    gaps, first = one + subject.weights @ first - two, sampling.centred(first)
    parts = np.sqrt([1.0, thresholds.AGREEMENT_SLACK / 2, thresholds.AGREEMENT_SLACK / 2])[:, None, None] * np.stack(
        [first - second, first, second]
    )
    covariance = sum(independent_covariance(sampling, part) for part in parts)
    covariance += (shocks := mine.sandwich.covariance.shocks @ along.T).T @ shocks
    spread = axes.T @ covariance @ axes
    pvalue = joint_pvalue(sampling, gaps @ axes, parts[0] @ axes, spread, 1e-12 * np.trace(spread))
    named = slopes or list(shared)
    rows = layout.basis[named, :size]
    widest = named[int(np.argmax((rows @ gaps) ** 2 / np.vecdot(rows @ covariance, rows)))]
    label, values = layout.coefficients[widest].label, [each.values[widest] for each in (mine, theirs)]
    return 1.0 if pvalue is None else pvalue, f"{label} is {values[0]:.3g} here and {values[1]:.3g} there"


def methods_agree(subject: CheckedFit) -> Finding | None:
    """Fit the other kind of method, and test the difference by the two influence functions."""
    spec = subject.spec
    tilted = bool(spec.shadows) and subject.tilts_on_outcome
    if not (spec.nuisance or (tilted and subject.plain_family and spec.outcome.terms.columns.issuperset(spec.shadows))):
        return None
    if spec.penalty is not None:
        raise FitError("Two methods would select different terms. Fit the selected terms with no penalty to run it.")
    subject.require_missing()
    other = _fitted(replace(subject.design, spec=(_pseudo if tilted else _tilting)(subject)), subject.registry)
    pvalue, gap = max(_compare(subject, other, root) for root in [other.estimate.solution, *other.estimate.rivals])
    name = "method(pseudo)" if tilted else "method(et)"
    if pvalue >= thresholds.CHECK_LEVEL:
        return Finding("ok", f"It agrees with {name}, which rests on other models ({show(pvalue)}).", pvalue=pvalue)
    message = f"It differs from {name} by more than chance ({show(pvalue)}): {gap}."
    if tilted and _likelihood_is_wrong(other):
        excuse = f"But pseudo needs a {spec.outcome.family} distribution, which the data reject; this fit does not."
        return Finding("note", f"{message} {excuse}", pvalue=pvalue)
    if not tilted and not _likelihood_is_wrong(subject) and _propensity_is_wrong(other):
        excuse = "But tilting needs a logistic propensity, which the data reject; this fit does not."
        return Finding("note", f"{message} {excuse}", pvalue=pvalue)
    advice = (
        "One of them has a wrong model: pseudo of the outcome's distribution or the nuisance, weighting of the "
        "propensity, or both of the regression. Compare them with ms.compare, and report both if you cannot tell."
    )
    return Finding("objection", message, advice, pvalue)


def _likelihood_is_wrong(subject: CheckedFit) -> bool:
    """Whether the data reject a model that only the shadow likelihood needs."""
    checks = [nuisance_fits, *([distribution_fits, chances_are_possible] if subject.support != "binary" else [])]
    return any(found.verdict == "objection" for check in checks if (found := subject.attempt(check)))


def _propensity_is_wrong(tilting: CheckedFit) -> bool:
    """Whether the overidentifying restrictions are rejected once the calibration has more columns.

    Those are powers of the rank of the outcome's linear predictor, and then `curved` functions of the covariates.
    """
    design, spec, regression = tilting.design, tilting.spec, tilting.regression
    assert spec.calibrate is not None
    predictor = regression.columns.linear(0, design.table)(regression.safe_start[None])[0]
    powers = (2 * ranks(predictor.round(9), tilting.weights)[:, None] - 1) ** np.arange(1, 4)
    for probes in (powers, curved(tilting, sorted(spec.outcome.terms.columns))[:, 1:]):
        # The backticks are part of their names, which keeps them apart from the data's.
        added = {f"`probe {index}`": Column(values) for index, values in enumerate(probes.T)}
        wider = replace(spec, calibrate=spec.calibrate.union(Terms.of(added)))
        probed = tilting.registry.build(replace(design, table=design.table | added, spec=wider))
        pvalue = restrictions_pvalue(probed, tilting.estimate.point, tilting.sampling)
        if pvalue is not None and pvalue < thresholds.OTHER_METHOD_LEVEL:
            return True
    return False
