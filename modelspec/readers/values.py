"""Single values as text and as numbers, and when the two differ."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from numbers import Real

import numpy as np

from modelspec.grammar.printer import show_number

NUMERAL = re.compile(r"\s*[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)\s*", re.IGNORECASE)
EXACT_INTEGERS = 2**53  # from here, neighbouring whole numbers share a float
DOUBTFUL = " (decimal mark unknown)"  # follows a number such as 1.200, in a column that was not asked for
UNCOMPUTED = "<formula with no value>"  # stands in a workbook's cell, and is refused if a model uses the column


def value_name(value: object) -> str:
    """One value as text; 1.0 is "1", and a date has no time of 00:00:00."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)  # an accent may be stored as part of its letter, or after it
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return f"{value.to_integral_value():f}" if value else "0"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | np.integer) or not isinstance(value, Real | Decimal):
        return str(value)
    return show_number(float(value))


def floats_merge(numerals: Iterable[str]) -> bool:
    """Whether floats would lose these labels: two are one number, as 1.1 and 1.10 are, or an integer is too long."""
    texts = np.array(list(set(numerals)), dtype=object)
    numbers = texts.astype(float)
    long = texts[np.abs(numbers) >= EXACT_INTEGERS]
    return len(np.unique(numbers)) < len(texts) or any(text.strip().lstrip("+-").isdigit() for text in long)


def level_order(value: object) -> tuple[float, str, str]:
    """The key that sorts levels: numbers by size, then words alphabetically whatever their case."""
    text = value_name(value)
    return float(text) if NUMERAL.fullmatch(text) else np.inf, text.casefold(), text
