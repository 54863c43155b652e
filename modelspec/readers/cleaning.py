"""What a table typed or saved by hand needs before use: missing codes, decimal marks, blank rows and totals."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from modelspec.errors import DataError
from modelspec.readers.codes import MISSING, Codes, exact_numbers, without_codes
from modelspec.readers.totals import refuse_totals
from modelspec.readers.values import NUMERAL, floats_merge, value_name

# By decimal mark: a number whose digits may be grouped in threes by the other mark, a space or an apostrophe.
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?=[{mark}]?[0-9])([1-9][0-9]{{0,2}}([{other}'\u2019\s][0-9]{{3}})+|[0-9]*)"
        rf"([{mark}][0-9]*)?([eE][-+]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}


def decimal_mark(cells: Iterable[str], file: str, either: bool) -> str | None:
    """The mark that some cell proves, such as "," by 0,25; None if there is no proof.

    Where `either` mark is usual, numbers such as 1.234 with no proof of their meaning are refused.
    """
    proven, doubtful = set(), []
    for cell in map(str.strip, cells):
        marks = [mark for mark in ".," if _NUMBER[mark].fullmatch(cell)] if "." in cell or "," in cell else []
        if len(marks) == 1:
            proven.add(marks[0])
        elif marks:
            doubtful.append(cell)
    if doubtful and either and not proven:
        raise DataError(
            f"In {file}, {doubtful[0]} may have a decimal mark or a thousands separator. "
            'Set decimal to "." or "," to say which mark is the decimal one.'
        )
    return "." if "." in proven else "," if proven else None


def cleaned(frame: pd.DataFrame, file: str, codes: Codes, decimal: str | None) -> pd.DataFrame:
    """Trim text, read the numbers in it, apply the missing codes, and leave out empty rows and nameless columns."""
    codes = codes.with_mark(decimal)
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind not in "fiubmM":
            column, own = frame.iloc[:, position], codes.of(name)
            missing = {*MISSING, *own.missing}
            values = _cleaned_text(column, missing, decimal)
            if own.not_missing and values.dtype.kind != "f":  # among numbers, NA can only mean missing
                values = _cleaned_text(column, missing.difference(own.not_missing), decimal)
            frame.isetitem(position, values)
    named = frame.columns != ""
    if named.sum() > 1:
        frame = frame[frame.loc[:, named].notna().any(axis=1)].reset_index(drop=True)
    refuse_totals(frame, file, typed=True)
    return without_codes(frame.loc[:, named], codes)


def numbers_if_lossless(column: pd.Series, decimal: str | None) -> Any:
    """A column of text as numbers, if that keeps its values apart. Any other is left for `cleaned`, which is slower."""
    rows, texts = pd.factorize(column)
    if decimal == ",":
        texts = texts.str.replace(".", "!").str.replace(",", ".")  # a point is then no decimal mark
    numbers = pd.to_numeric(texts.to_numpy(), errors="coerce")
    if pd.isna(numbers).any() or floats_merge(texts):
        return column.array
    return pd.api.extensions.take(numbers, rows, allow_fill=True)


def _cleaned_text(column: pd.Series, missing: set[str], decimal: str | None) -> Any:
    if isinstance(column.dtype, pd.StringDtype):  # words, such as a million identifiers, need no loop
        text = column.str.strip()
        text = text.mask(text.isin(missing))
        if text.notna().any() and not text.str.match("[-+\u2212.,0-9]", na=False).any():
            return text.array
    rows, uniques = pd.factorize(column)
    values = [value.strip() if isinstance(value, str) else value for value in uniques.tolist()]
    values = [np.nan if value in missing else value for value in values]
    numerals = [_numeral(value, decimal) for value in values]
    numbers = [None if numeral is None else float(numeral) for numeral in numerals]
    if None not in numbers:
        spelt = {numeral for numeral in numerals if numeral and numeral != "nan"}
        if floats_merge(spelt):
            codes = exact_numbers(missing)
            spelt = {numeral for numeral in spelt if Decimal(numeral) not in codes}
            if floats_merge(spelt):
                return pd.array([numeral if numeral in spelt else None for numeral in [*numerals, None]])[rows]
            numbers = [float(str(numeral)) if numeral in spelt else np.nan for numeral in numerals]
        return np.array([*numbers, np.nan], dtype=float)[rows]
    # The numbers are rewritten even so: an error about this column must point at the value that is none.
    if sum(number is not None and number == number for number in numbers) > numbers.count(None):
        values = [
            value if number is None or number != number or NUMERAL.fullmatch(str(value)) else value_name(number)
            for value, number in zip(values, numbers, strict=True)
        ]
    return np.array([*values, np.nan], dtype=object)[rows]


def _numeral(value: object, decimal: str | None) -> str | None:
    """A number with the digits that it was written with, a point for its mark, and no sign that changes nothing."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value_name(value)
    mark = decimal or "."
    if not isinstance(value, str) or not _NUMBER[mark].fullmatch(value) or (decimal is None and "," in value):
        return None
    numeral = re.sub(rf"[^-+0-9eE{mark}]", "", value.replace("\u2212", "-")).replace(mark, ".")
    return numeral.lstrip("+" if float(numeral) else "+-")
