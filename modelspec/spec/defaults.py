"""The default propensity and calibration, which need no data."""

from dataclasses import replace

from modelspec.errors import FormulaError
from modelspec.spec.limits import MAX_TERMS
from modelspec.spec.records import Spec
from modelspec.spec.terms import Term, Terms, in_order
from modelspec.spec.vocabulary import Vocabulary


def with_weighting(spec: Spec, vocabulary: Vocabulary) -> Spec:
    """Write out the propensity, its link and the calibration, where the spec's method uses them."""
    clauses = vocabulary.rule(spec.method).clauses
    if "propensity" not in clauses:
        return spec
    propensity = spec.propensity or _propensity(spec, vocabulary)
    calibrate = (spec.calibrate or default_calibration(spec, propensity)) if "calibrate" in clauses else None
    for clause, terms in (("propensity", propensity), ("calibrate", calibrate)):
        if terms and len(terms.terms) > MAX_TERMS:
            raise FormulaError(f"The default {clause}() has more than {MAX_TERMS:,} terms. Write a shorter one.")
    link = spec.propensity_link or vocabulary.links("binomial")[0]
    return replace(spec, propensity=propensity, propensity_link=link, calibrate=calibrate)


def _propensity(spec: Spec, vocabulary: Vocabulary) -> Terms:
    nonignorable = spec.shadows or vocabulary.rule(spec.method).joint
    outcomes = [Term((response,)) for response in spec.responses] if nonignorable else []
    return Terms(in_order([*outcomes, *spec.outcome.terms.without(spec.shadows).terms]))


def default_calibration(spec: Spec, propensity: Terms) -> Terms:
    """Every always-observed term of the model."""
    lists = (spec.outcome.terms, propensity.without(spec.outcome_columns), spec.instruments or Terms())
    terms = [term for terms in lists for term in terms.terms]
    # The levels of C(z) already span z.
    spanned = {term.factors[0].categorized for term in terms if len(term.factors) == 1}
    return Terms(in_order([*terms, *Terms.of(name for name in spec.shadows if name not in spanned).terms]))
