"""Selection among more columns than the rows can carry. Forward selection first cuts them to n / log n (Wang 2009)."""

from dataclasses import replace

import numpy as np

from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.estimation.columns import coefficients_of
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator
from modelspec.estimation.shortening import shortened
from modelspec.penalized.restricted import Restricted
from modelspec.penalized.rules import Rules, term_lists
from modelspec.penalized.stepwise import Stepwise
from modelspec.spec import Terms


def _candidates(design: Design, rules: Rules, block: str, terms: Terms) -> set[str]:
    """The labels of a block's terms that go on to the penalty."""
    spec, observed = design.spec, design.counts @ design.observed
    # A tuned penalty needs an unpenalized fit that is more than noise. A fixed one needs only that it exists.
    if len(design.encoder(terms).labels) < (observed / 2 if rules.strength(block) is None else observed - 1):
        return {term.label for term in terms.terms}
    visible = terms.without(spec.outcome_columns)
    rows = np.flatnonzero(design.observed | (block == "propensity"))
    response = design.response(spec.outcome).values[rows] if block == "outcome" else design.observed * 1.0
    stepwise = Stepwise(design, visible, rows, response)
    given = [term for term in visible.terms if rules.frees(block, term.label) or term.columns <= set(spec.shadows)]
    size = float(observed)
    if np.isin(response, (0, 1)).all():  # the rarer value limits what a binary response can carry
        size = min(size, float(design.counts[rows] @ response), float(design.counts[rows] @ (1 - response)))
    found = stepwise.forward(-1, given, 0.0, size / np.log(max(size, 3)))
    return {term.label for term in terms.terms if term in found or term not in visible.terms}


def within_reach(design: Design, rules: Rules) -> Design:
    """The design, or where it is too wide, that of its candidate terms."""
    lists = term_lists(design)
    kept = {(block, label) for block, terms in lists.items() for label in _candidates(design, rules, block, terms)}
    if len(kept) == sum(len(terms.terms) for terms in lists.values()):
        return design
    # Forward selection takes the columns that fit the noise best, so no model may keep them all.
    block = "propensity" if "propensity" in lists else "outcome"  # an automatic propensity has the regression's terms
    method, cut = design.spec.method, any((block, each.label) not in kept for each in lists[block].terms)
    if method == "aipw" or (method == "ipw" and cut):
        raise FitError(
            f"Under method({method}) a penalty selects only the regression's terms, and its other models would have "
            "too many columns for the observed outcomes. Use method(et), which selects the propensity's terms too, or "
            "method(ipw) with a few terms in propensity(...)."
        )
    return replace(design, spec=shortened(design.spec, kept))


def widened(estimator: Estimator, design: Design) -> Estimator:
    """The estimator of the candidates as one of the whole design, with every other coefficient at zero."""
    own, lists = estimator.layout, term_lists(design)
    blocks = dict.fromkeys(each.block for each in own.coefficients)
    everything = [
        coefficient
        for block in blocks
        for coefficient in (
            coefficients_of(design.encoder(lists[block]), block)
            if block in lists
            else [each for each in own.coefficients if each.block == block]
        )
        if coefficient.group or coefficient in own.coefficients  # an ordinal model has no intercept
    ]
    if not set(own.coefficients) <= set(everything):
        raise FitError("With so many columns, a penalty needs an intercept, and the main effects of each interaction.")
    spread = np.eye(len(everything))[:, [everything.index(each) for each in own.coefficients]]
    layout = Layout(tuple(everything), spread @ own.basis, spread @ own.shift)
    return replace(Restricted.of(estimator, np.eye(own.size), layout, estimator.start), design=design)
