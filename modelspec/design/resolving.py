"""The defaults that depend on the data: families, the method and the kind of nuisance model."""

from dataclasses import replace

import numpy as np

from modelspec import thresholds
from modelspec.design.cells import cell_codes
from modelspec.design.codes import far_values
from modelspec.design.columns import MAX_DISCRETE, Column, Mask
from modelspec.design.conversion import first_row
from modelspec.design.design import Design
from modelspec.design.responses import other_and_event, resolve_family
from modelspec.design.visits.record import check_visits
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing
from modelspec.grammar.printer import show_name
from modelspec.spec import Nuisance, Regression, Spec, Vocabulary
from modelspec.spec.defaults import with_weighting
from modelspec.spec.functions import basis_of
from modelspec.spec.rules import implied_method, methods_for, refusal_of_link
from modelspec.spec.vocabulary import ORDINAL


def cells_are_well_filled(design: Design) -> bool:
    """Whether every covariate is discrete, and at most 5% of units are in cells of fewer than 10."""
    columns = design.spec.outcome.terms.columns.union(design.spec.shadows)
    if not all(design.table[name].discrete for name in columns):
        return False
    sizes = np.bincount(cell_codes(design.table, columns), design.counts)
    return bool(sizes[sizes < thresholds.FULL_CELL].sum() <= thresholds.SPARSE_SHARE * sizes.sum())


def default_nuisance(design: Design) -> Nuisance:
    """Cells where the data can bear them, and otherwise the automatic model."""
    return Nuisance("cells" if cells_are_well_filled(design) else "auto")


def resolve(design: Design, vocabulary: Vocabulary) -> Design:
    """Write out every default, and learn every term, so that all faults of the data show now."""
    _check_outcomes(design, vocabulary)
    spec = _with_families(design, vocabulary)
    _check_trials(design)
    method = implied_method(spec, vocabulary) or _method_for_shadow(design, spec)
    nuisance = spec.nuisance
    if "nuisance" in vocabulary.rule(method).clauses:
        nuisance = nuisance or default_nuisance(design)
    covariates = spec.outcome.terms.columns.union(filter(None, [spec.outcome.trials]))
    constant = [name for name in covariates if not np.subtract(*design.table[name].ends)]
    spec = with_weighting(replace(spec, method=method, nuisance=nuisance), vocabulary, constant)
    design = _with_coded_outcome(replace(design, spec=spec))
    _check_method(design, vocabulary)
    _check_fractions(design)
    for terms in spec.term_lists:
        design.encoder(terms)
    _check_far_values(design)
    if design.schedule:
        check_visits(design)
    return design


def _check_outcomes(design: Design, vocabulary: Vocabulary) -> None:
    if not design.observed.any():
        raise DataError(
            f"`{min(design.spec.outcome_columns)}` is missing in every row used, so there is nothing to fit. "
            "Check the column, and how its missing values are coded."
        )
    for response in design.spec.responses if vocabulary.custom_moments else ():
        if design.values_of(response).levels is not None:
            raise DataError(
                f"Custom moments need numeric outcomes, but `{response.label}` holds categories. Recode it."
            )


def _check_fractions(design: Design) -> None:
    """Refuse fpc() where it would remove variance that comes from who responds, which even a census has."""
    spec, missing = design.spec, ~design.observed
    if design.fractions is None or spec.method == "complete_case" or not missing.any():
        return
    largest = design.fractions[0 if design.strata is None else design.strata[missing]].max()
    if largest > thresholds.SMALL_FRACTION:
        where = "the population" if design.strata is None else "a stratum with missing outcomes"
        weights = "" if spec.weights else ", and give the inverse of the share sampled in weights()"
        raise DataError(
            f"fpc() cannot go with method({spec.method}) here, because {100 * largest:.3g}% of {where} was sampled. "
            "It would also shrink the variance that comes from who responds, which no share sampled removes. "
            f"Remove fpc(){weights}: the standard errors then err on the large side."
        )


def _check_trials(design: Design) -> None:
    outcome = design.spec.outcome
    if outcome.trials is None:
        return
    column, successes = design.table[outcome.trials], design.values_of(outcome.response).values
    trials = np.full(len(successes), 0.5) if column.levels else column.values
    for faulty, problem, advice in (
        (trials % 1 > 0, "is no whole number", "trials() names the number of trials in each row."),
        (trials < 1, "is below 1", f"Leave such rows out with subset({show_name(outcome.trials)} > 0)."),
        (successes > trials, f"is below `{outcome.response.label}`", "It counts successes and failures together."),
    ):
        if faulty.any():
            rows = faulty[design.source_rows] & (design.source_rows >= 0)
            raise DataError(f"`{outcome.trials}` {problem} in {first_row(design.source_index, rows)}. {advice}")


def _check_far_values(design: Design) -> None:
    """Beside a few huge values, a column's others are all but equal, and no solver can tell what they do."""
    spec = design.spec
    for factor in dict.fromkeys(factor for terms in spec.term_lists for factor in terms.factors):
        if factor.columns & spec.outcome_columns or basis_of(factor.expression):
            continue
        column = design.values_of(factor)
        if column.levels is None and (far := far_values(column)).any():
            rows = far[design.source_rows] & (design.source_rows >= 0)
            value, others = column.values[design.source_rows[np.argmax(rows)]], column.values[~far]
            raise DataError(
                f"`{factor.label}` is {value:g} in {first_row(design.source_index, rows)}, while its other values are "
                f"between {others.min():g} and {others.max():g}, so that they would all count as equal. Correct it, "
                "declare it missing, or transform the column, as log() does."
            )


def _with_families(design: Design, vocabulary: Vocabulary) -> Spec:
    spec, index = design.spec, design.source_index
    categorized = {factor.categorized for factor in spec.outcome.terms.factors}

    def resolved(model: Regression, nuisance: bool = False) -> Regression:
        column = design.values_of(model.response)

        def locate(faulty: Mask) -> str:
            rows = faulty[design.source_rows] & (design.source_rows >= 0)
            return f"{column.name_of(column.values[design.source_rows[np.argmax(rows)]])} in {first_row(index, rows)}"

        categories = nuisance and (column.levels is not None or model.response.column in categorized)
        return resolve_family(model, column, vocabulary, locate, table=design.table, categories=categories)

    return replace(
        spec,
        outcome=spec.outcome if vocabulary.custom_moments else resolved(spec.outcome),
        nuisance=spec.nuisance and replace(spec.nuisance, links=tuple(resolved(m, True) for m in spec.nuisance.links)),
        auxiliary=spec.auxiliary and resolved(spec.auxiliary),
    )


def _method_for_shadow(design: Design, spec: Spec) -> str:
    saturable = spec.outcome.family == "binomial" and spec.outcome.terms.columns.issuperset(spec.shadows)
    plain = spec.outcome.trials is None and spec.outcome.link != "log"
    if saturable and plain and cells_are_well_filled(design):
        return "pseudo"
    return "et" if spec.penalty else "ipw"


def _with_coded_outcome(design: Design) -> Design:
    outcome = design.spec.outcome
    name = outcome.response.column
    if name is None or not (outcome.event is not None or (outcome.family == ORDINAL and design.table[name].levels)):
        return design
    column = design.table[name]
    ordinal = outcome.event is None
    pair = replace(column, values=column.distinct()) if ordinal else other_and_event(outcome, column)
    if pair.levels is not None or pair.values.tolist() != [0, 1]:
        for factor in (factor for terms in design.spec.term_lists for factor in terms.factors):
            if name in factor.columns and factor.column is None:
                kind, coding = ("ordinal", "its levels count from 0") if ordinal else ("binary", "1 is the event")
                raise DataError(f"{factor.text} is a function of the {kind} outcome. Use `{name}` itself: {coding}.")
    coded = Column(design.response(outcome).values, discrete=True)
    return replace(design, table=design.table | {name: coded}, outcome_values=pair)


def _check_method(design: Design, vocabulary: Vocabulary) -> None:
    spec, table = design.spec, design.table
    rule, family = vocabulary.rule(spec.method), spec.outcome.family
    if family and not rule.fits(vocabulary.support(family)):
        held = "counts with a log offset" if family == "poisson" else "two values"
        raise DataError(
            f"`{spec.outcome.response.label}` holds {held}, so its family is {family}, which the {spec.method} "
            f"method cannot fit. Write family(gaussian), or use one of: {listing(methods_for(family, vocabulary))}."
        )
    if refusal := refusal_of_link(spec, vocabulary):
        raise DataError(" ".join(refusal[1:]))
    if spec.dropout and spec.dropout.strategy != "at_random" and family and vocabulary.support(family) != "real":
        raise DataError(
            f"{spec.dropout.strategy} needs a gaussian outcome, and the family of `{spec.outcome.response.label}` is "
            f"{family}. Use dropout(at_random), and vary it with fit.tipping()."
        )
    if "propensity" in rule.clauses and design.observed.all():
        raise DataError(
            f"`{min(spec.outcome_columns)}` is never missing, so the {spec.method} method cannot model who "
            "responds. Declare its code for missing, if it has one; otherwise fit the regression alone."
        )
    for name in spec.shadows:
        values = table[name].values
        if values.min() == values.max():
            raise DataError(f"The shadow `{name}` has one value, so it says nothing about the outcome. Choose another.")
    if spec.nuisance and spec.nuisance.kind == "cells":
        continuous = sorted(name for name in spec.outcome.terms.columns if not table[name].discrete)
        if continuous:
            raise DataError(
                f"nuisance(cells) needs categories or at most {MAX_DISCRETE} values in each covariate, and there are "
                f"more in {listing(continuous)}. Use nuisance(auto), or write nuisance regressions."
            )
