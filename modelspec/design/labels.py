"""Columns used as identifiers or categories, and checks that reading them as numbers merges or splits no values."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from modelspec.design.columns import Floats
from modelspec.errors import DataError, warn
from modelspec.grammar.printer import show_name
from modelspec.readers.values import EXACT_INTEGERS, NUMERAL, floats_merge, value_name
from modelspec.spec import Factor, Spec

_GENOTYPE = re.compile(r"(([a-z])\2)+")
_WORDS = re.compile(r"\D{3,}")
_WHOLE_WITH_POINT = re.compile(r"(-?[0-9]+)\.0*")


def label_columns(spec: Spec) -> set[str]:
    """The columns that are used to tell rows apart."""
    keys = spec.visits.keys if spec.visits else ()
    names = (spec.cluster, spec.strata, *keys, *(factor.categorized for factor in _factors(spec)))
    return {name for name in names if name is not None}


def valued_columns(spec: Spec) -> set[str]:
    """The columns that are used for their values, in a term or as sizes."""
    sizes = {name for name in (spec.weights, spec.counts, spec.outcome.trials) if name is not None}
    sizes.update(spec.visit_columns)
    return sizes.union(*(factor.columns for factor in _factors(spec) if factor.categorized is None))


def _factors(spec: Spec) -> list[Factor]:
    lists = [*spec.term_lists, *([spec.incomplete.using] if spec.incomplete else ())]
    terms = (factor for terms in lists for factor in terms.factors)
    return [*spec.responses, *terms, *([spec.subset] if spec.subset else ())]


def refuse_merged(name: str, given: pd.Series) -> None:
    """A column that is both labels and numbers is held as numbers, which must keep the labels apart."""
    if floats_merge(filter(NUMERAL.fullmatch, map(value_name, given.dropna().unique().tolist()))):
        raise DataError(
            f"`{name}` is used both as labels and as numbers, and as numbers some of its labels would merge, as 1.1 "
            "and 1.10 do. Give each use a column of its own."
        )


def refuse_rounded(name: str, values: Floats) -> None:
    """Labels that are stored as floats may have merged before they came here."""
    large = values[np.abs(values) >= EXACT_INTEGERS]
    if len(large):
        raise DataError(
            f"`{name}` holds floating-point numbers as large as {large[0]:g}, which have lost their last digits, so "
            "distinct labels may have merged. Read or export the column as text or as integers."
        )


def check_spellings(name: str, texts: list[str], numbers: list[float]) -> None:
    """Tell of distinct labels that are one number. `numbers` has each text's value, or NaN."""
    spelt = pd.Series(texts, numbers, dtype=object)
    tied = spelt[spelt.index.duplicated(keep=False) & (np.abs(numbers) < EXACT_INTEGERS)]
    tied = tied.drop_duplicates().sort_values().sort_index(kind="stable")
    tied = tied[tied.index.duplicated(keep=False)]
    advice = "If they are one label, write it in one way. If they are two, give the column the type `category`."
    known = set(tied)
    for text in tied:
        # Programs write a whole number in both ways, so two labels are the less likely meaning.
        if (match := _WHOLE_WITH_POINT.fullmatch(text)) and match[1] in known:
            raise DataError(f"`{name}` holds both {match[1]!r} and {text!r}, which are the same number. {advice}")
    if len(tied):
        message = f"`{name}` holds {tied.iloc[0]!r} and {tied.iloc[1]!r}, which are the same number but are kept apart."
        warn(f"{message} {advice}")


def refuse_respelt(name: str, levels: Iterable[str], identifiers: bool) -> None:
    """Refuse levels that differ only by case or a final full stop, as Male, male and male. do.

    Case is what tells the genotypes AA, Aa and aa apart, and `identifiers` such as x7Q and x7q, unless they are words.
    """
    seen: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
        cased = (_GENOTYPE.fullmatch(key) or (identifiers and not _WORDS.fullmatch(key))) if key in seen else False
        if seen.setdefault(key, level) != level and not cased:
            way = "" if identifiers else f"write I({show_name(name)}) or "
            raise DataError(
                f"`{name}` holds both {seen[key]!r} and {level!r}, which differ only by case, width or a full stop. "
                f"If they are one level, write it in one way. If two, {way}give the column the type `category`."
            )
