"""Whether Heckman's model is identified by an exclusion restriction, and not by normality alone."""

import numpy as np

from modelspec.checks.significance import finite, show
from modelspec.checks.strength import WEAK_PVALUE
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Finding
from modelspec.inference.testing.hypotheses import linear_test
from modelspec.submodels.exclusion import excluded

_ADVICE = (
    "Add to propensity() a column that affects who responds but not the outcome, or assume missing at random with "
    "method(ipw) and use fit.sensitivity()."
)


def exclusion_restriction(subject: CheckedFit) -> Finding:
    """The Wald test of the selection equation's terms in columns that the regression leaves out."""
    estimate = subject.estimate
    names = excluded(estimate.estimator.design)
    if not names:
        message = "Every column of the propensity is in the regression, so the correction rests on normality alone."
        return Finding("objection", message, _ADVICE)
    coefficients = estimate.estimator.layout.coefficients
    rows = np.eye(len(coefficients))[[bool(each.group and each.group.columns & set(names)) for each in coefficients]]
    rows = rows[estimate.determined(rows) & estimate.measurable(rows)]
    rows = rows[: int(min(len(rows), estimate.sampling.degrees_of_freedom))]
    message = f"Left out of the regression: {', '.join(names)}."
    if not len(rows):
        return Finding("objection", f"{message} The data do not determine their part in who responds.", _ADVICE)
    test = linear_test(estimate, rows, np.zeros(len(rows)))
    pvalue = finite(test.pvalue)
    figure = f"Wald statistic {test.statistic:,.1f} on {test.df} df, {show(pvalue)}"
    if pvalue <= WEAK_PVALUE:
        return Finding("ok", f"{message} That predicts who responds clearly ({figure}).", pvalue=pvalue)
    message += f" That predicts who responds only weakly ({figure}), so the correction rests mostly on normality."
    return Finding("objection", message, _ADVICE, pvalue)
