"""How well the shadow predicts the observed outcomes. Everything that a shadow identifies rests on that."""

from dataclasses import replace

import numpy as np

from modelspec import thresholds
from modelspec.checks.significance import finite, show
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Finding
from modelspec.design import Column, Design
from modelspec.estimation.capabilities import Reweighting
from modelspec.estimation.protocol import Estimator
from modelspec.graphs.registry import Registry
from modelspec.inference.covariance import Sandwich
from modelspec.inference.distributions import Test, upper_tail
from modelspec.inference.estimate import Estimate
from modelspec.inference.testing.hypotheses import linear_test
from modelspec.spec import Regression, Terms
from modelspec.submodels.nodes import ranks
from modelspec.submodels.regression import glm, regression_of

WEAK_PVALUE = float(upper_tail(thresholds.WEAK_SHADOW, 1, np.inf))


def _test(estimator: Estimator, registry: Registry, model: Regression, design: Design) -> Test:
    shadows = set(design.spec.shadows)
    terms = model.terms
    if design.spec.propensity is not None:
        terms = terms.union(design.spec.propensity.without(design.spec.outcome_columns))
    in_terms = {name for term in terms.terms for name in term.columns}
    model = replace(model, terms=terms.union(Terms.of(sorted(shadows - in_terms))))
    regression = regression_of(estimator)  # most methods start from this very regression
    if regression is None or regression.model != model or design is not estimator.design:
        regression = glm(design, model, registry, np.flatnonzero(design.observed))
    estimate = Estimate(Sandwich(regression, regression.solution))
    held = np.array([bool(each.group and each.group.columns & shadows) for each in regression.layout.coefficients])
    rows = np.eye(len(held))[held]
    rows = rows[estimate.determined(rows) & estimate.measurable(rows)][
        : int(min(len(rows), estimate.sampling.degrees_of_freedom))
    ]
    if len(rows):
        return linear_test(estimate, rows, np.zeros(len(rows)))
    # It separates the outcomes, or it repeats another column.
    return Test(np.inf, 0, 0.0, "wald") if estimate.diverged else Test(0.0, 0, 1.0, "wald")


def _by_ranks(estimator: Estimator, registry: Registry) -> Test:
    """The same test with continuous shadows replaced by their ranks. As a second test, its p-value is doubled."""
    design, spec = estimator.design, estimator.design.spec
    numeric = [name for name in spec.shadows if not design.table[name].discrete]
    table = design.table | {name: Column(ranks(design.table[name].values, design.weights)) for name in numeric}
    terms = spec.outcome.terms.without(spec.shadows)
    test = _test(
        estimator, registry, replace(spec.outcome, terms=terms), replace(design, table=table, _bases={}, _encoders={})
    )
    return replace(test, pvalue=min(2 * test.pvalue, 1.0))


def shadow_test(estimator: Estimator, registry: Registry) -> Test:
    """The Wald test of the shadows' terms among the complete cases; of several outcomes, on the best predicted."""
    spec, outcome = estimator.design.spec, estimator.design.spec.outcome
    if outcome.family is not None:
        test = _test(estimator, registry, outcome, estimator.design)
        if test.pvalue > WEAK_PVALUE and isinstance(estimator, Reweighting) and spec.calibrate is None:
            return min(test, _by_ranks(estimator, registry), key=lambda each: each.pvalue)
        return test
    models = [Regression(response, outcome.terms, "gaussian", "identity") for response in spec.responses]
    return min((_test(estimator, registry, model, estimator.design) for model in models), key=lambda test: test.pvalue)


def shadow_is_strong(subject: CheckedFit) -> Finding | None:
    """Report `shadow_test`. It uses all rows and not the subsample, so that it agrees with the fit's "weak" status."""
    if not subject.spec.shadows or subject.spec.ignorable:
        return None
    test = shadow_test(subject.estimate.estimator, subject.registry)
    pvalue = finite(test.pvalue)
    figure = f"Wald statistic {test.statistic:,.1f} on {test.df} df, {show(pvalue)}"
    if not test.df:
        figure = "it separates the outcomes" if test.statistic else "it repeats other columns"
    message = f"Among the complete cases, {subject.shadows} predicts {subject.outcome}"
    if pvalue <= WEAK_PVALUE:
        return Finding("ok", f"{message} clearly ({figure}).", pvalue=pvalue)
    return Finding(
        "objection",
        f"{message} only weakly ({figure}), so the correction is mostly noise and Wald intervals mislead.",
        "Find a shadow that is closer to the outcome, such as an earlier measurement of it, or fit a propensity() "
        "without one and use fit.sensitivity().",
        pvalue,
    )
