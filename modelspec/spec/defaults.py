"""The default propensity and calibration, which need no data."""

from collections.abc import Collection
from dataclasses import replace

from modelspec.errors import FormulaError
from modelspec.spec.limits import MAX_TERMS
from modelspec.spec.records import Spec
from modelspec.spec.terms import Factor, Term, Terms, in_order
from modelspec.spec.vocabulary import Vocabulary


def with_weighting(spec: Spec, vocabulary: Vocabulary, constant: Collection[str] = ()) -> Spec:
    """Write out the propensity, its link and the calibration, where the spec's method uses them.

    `constant` names the columns that have one value, such as an exposure that all share. No term is added for those.
    """
    clauses = vocabulary.rule(spec.method).clauses
    builds_its_own = spec.method == "ipw" and spec.shadows and not spec.propensity
    if "propensity" not in clauses or builds_its_own:
        return spec
    propensity = spec.propensity or _propensity(spec, vocabulary, constant)
    calibrate = (spec.calibrate or default_calibration(spec, propensity, constant)) if "calibrate" in clauses else None
    for clause, terms in (("propensity", propensity), ("calibrate", calibrate)):
        if terms and len(terms.terms) > MAX_TERMS:
            raise FormulaError(f"The default {clause}() has more than {MAX_TERMS:,} terms. Write a shorter one.")
    link = spec.propensity_link or ("probit" if spec.method == "heckman" else vocabulary.links("binomial")[0])
    return replace(spec, propensity=propensity, propensity_link=link, calibrate=calibrate)


def _propensity(spec: Spec, vocabulary: Vocabulary, constant: Collection[str]) -> Terms:
    nonignorable = spec.shadows or vocabulary.rule(spec.method).joint
    outcomes = [Term((response,)) for response in spec.responses] if nonignorable else []
    terms = [*outcomes, *spec.outcome.terms.without(spec.shadows).terms]
    return Terms(in_order([*terms, *_overlooked(spec, terms, constant)]))


def _overlooked(spec: Spec, terms: list[Term], constant: Collection[str]) -> list[Term]:
    """Main effects for the covariates that these terms lack: those in an offset, beside a shadow or in trials()."""
    added: list[Term] = []
    covered = set(spec.shadows).union(constant, *[term.columns for term in terms])
    trials = [] if spec.outcome.trials is None else [Factor.of(spec.outcome.trials)]
    for factor in (*spec.outcome.terms.factors, *trials):
        if lacking := factor.columns - covered:
            whole = factor.columns.isdisjoint(spec.shadows)
            added += [Term((factor.as_term,))] if whole else Terms.of(sorted(lacking)).terms
            covered |= lacking
    return added


def default_calibration(spec: Spec, propensity: Terms, constant: Collection[str] = ()) -> Terms:
    """Every always-observed term of the model, and a term for each covariate that is in none."""
    lists = (spec.outcome.terms, propensity.without(spec.outcome_columns), spec.instruments or Terms())
    terms = [term for terms in lists for term in terms.terms]
    # The levels of C(z) already span z.
    spanned = {term.factors[0].categorized for term in terms if len(term.factors) == 1}
    terms += _overlooked(spec, terms, constant)
    return Terms(in_order([*terms, *Terms.of(name for name in spec.shadows if name not in spanned).terms]))
