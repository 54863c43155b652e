"""The left-hand side of a regression: its family, its event, and whether its values suit them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from modelspec import thresholds
from modelspec.design.columns import Column, Floats, Mask, Table
from modelspec.design.encoding.bases import check_levels
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing, suggest
from modelspec.grammar.tree import Call
from modelspec.spec import Regression, Vocabulary
from modelspec.spec.limits import MAX_LEVELS
from modelspec.spec.vocabulary import MULTINOMIAL, ORDINAL


@dataclass(frozen=True, eq=False)
class Response:
    """(n,) values, NaN where missing. For a binomial or multinomial, codes into `levels`, with the event last.

    Ordered categories are codes too, from the lowest. With `trials` (n,), a binomial's values count the successes.
    """

    values: Floats
    levels: tuple[str, ...] | None = None
    trials: Floats | None = None


def code_response(model: Regression, column: Column) -> Response:
    """Code a column as the model's family needs it."""
    if model.trials is not None:
        return Response(column.values)
    if model.family in (MULTINOMIAL, ORDINAL):
        values = column.distinct()
        codes = np.searchsorted(values, column.values)
    elif model.family == "binomial" or model.event is not None:
        values = other_and_event(model, column).values
        codes = column.values == values[1]
    else:
        return Response(column.values)
    return Response(np.where(np.isnan(column.values), np.nan, codes), tuple(map(column.name_of, values)))


def other_and_event(model: Regression, column: Column) -> Column:
    """The two values of a binary response, with the event second."""
    distinct = column.distinct()
    event = distinct[-1] if model.event is None else column.find(model.event)
    if event is None:
        advice = suggest(model.event or "", map(column.name_of, distinct), "values")
        raise DataError(f"The event {model.event!r} is not a value of `{model.response.label}`. {advice}")
    return replace(column, values=distinct if event == distinct[-1] else distinct[::-1])


def resolve_family(
    model: Regression,
    column: Column,
    vocabulary: Vocabulary,
    locate: Callable[[Mask], str],
    *,
    table: Table,
    categories: bool,
) -> Regression:
    """Write out the family, link and event, and check the values against them.

    `locate` names the first of some rows. `categories` says that the column stands for categories, in a model that
    may be multinomial.
    """
    name, distinct = model.response.label, column.distinct()
    if model.trials is not None:
        _check_support(name, "binomial", "count", column, distinct, locate)
        return _with_link(model, "binomial", vocabulary, f"`{name}` counts successes")
    if len(distinct) == 1:
        raise DataError(
            f"`{name}` is {column.name_of(distinct[0])} in every row where it is observed, so there is nothing to "
            "model. Check the column, and how its missing values are coded."
        )
    family = model.family or _default_family(model, distinct, table, categories)
    _check_support(name, family, vocabulary.support(family), column, distinct, locate)
    linked = _with_link(model, family, vocabulary, f"`{name}` has {len(distinct):,} values")
    event = None
    if vocabulary.support(family) == "binary":
        event = column.name_of(other_and_event(model, column).values[1])
    elif model.event is not None:
        raise DataError(f"event= needs a response with two values, and `{name}` has {len(distinct):,}. Remove it.")
    return replace(linked, event=event)


def _with_link(model: Regression, family: str, vocabulary: Vocabulary, reason: str) -> Regression:
    links = vocabulary.links(family)
    if model.link is not None and model.link not in links:
        raise DataError(
            f"{reason}, so its family is {family}, which has no {model.link} link. "
            f"Name the family, or use one of: {listing(links)}."
        )
    return replace(model, family=family, link=model.link or links[0])


def _default_family(model: Regression, distinct: Floats, table: Table, categories: bool) -> str:
    if len(distinct) == 2:
        return "binomial"
    if categories:
        return MULTINOMIAL
    if distinct[0] < 0 or (distinct % 1).any() or model.link not in (None, "log"):
        return "gaussian"
    for offset in model.terms.offsets:
        if any(isinstance(node, Call) and node.function in ("log", "log1p") for node in offset.expression.walk()):
            return "poisson"
    for offset in model.terms.offsets:
        # Whole numbers, such as a score at baseline, are in the outcome's own units.
        fractional = any((table[name].values % 1 > 0).any() for name in offset.columns)
        calls = (node.function for node in offset.expression.walk() if isinstance(node, Call))
        small = all(np.abs(table[name].values).max() < thresholds.LARGEST_LOG for name in offset.columns)
        if (fractional and small) or not {"log10", "log2"}.isdisjoint(calls):
            raise DataError(
                f"`{model.response.label}` holds counts, and offset({offset.text}) may be a log exposure or a part of "
                "its mean. Write family(poisson) for a rate, with the exposure's natural log, or family(gaussian)."
            )
    return "gaussian"


def _check_support(
    name: str, family: str, support: str, column: Column, distinct: Floats, locate: Callable[[Mask], str]
) -> None:
    if support == "categorical":
        check_levels(f"`{name}`", len(distinct), np.inf)
    elif support == "ordinal":
        if len(distinct) > MAX_LEVELS:
            raise DataError(
                f"`{name}` has {len(distinct):,} values, and the {family} family takes up to {MAX_LEVELS}. Group them, "
                "or use another family."
            )
    elif (support == "binary" or column.levels is not None) and len(distinct) > 2:
        example = "> 0" if column.levels is None else f'== "{column.levels[-1]}"'
        need = f"the {family} family needs two" if support == "binary" else "a response is numeric or has two"
        counts = "" if column.levels else ", and counts of successes trials(n)"
        raise DataError(
            f"`{name}` has {len(distinct):,} values ({listing(map(column.name_of, distinct[:5]))}"
            f"{', ...' if len(distinct) > 5 else ''}), and {need}. Declare any code for missing, or model one "
            f"contrast, such as I({name} {example}). Ordered categories take family(ordinal){counts}."
        )
    elif support != "binary" and column.levels is not None:
        raise DataError(f"`{name}` holds text, and the {family} family needs numbers. Use binomial, or recode it.")
    elif support in ("count", "positive"):
        values = column.values
        faulty = values <= 0 if support == "positive" else (values < 0) | (values % 1 > 0)
        if faulty.any():
            need = "numbers above 0" if support == "positive" else "whole numbers from 0"
            raise DataError(
                f"The {family} family needs {need}, but `{name}` is {locate(faulty)}. "
                "Declare it as a code for missing, or use another family."
            )
