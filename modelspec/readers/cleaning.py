"""What a table typed or saved by people needs before use: missing codes, decimal marks, blank rows and totals."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from modelspec.errors import DataError
from modelspec.readers.values import EXACT_INTEGERS, NUMERAL, value_name

MISSING = ("", "NA", ".", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")

# By decimal mark: a number whose digits may be grouped in threes by the other mark, a space or an apostrophe.
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?=[{mark}]?[0-9])([1-9][0-9]{{0,2}}([{other}'\u2019\s][0-9]{{3}})+|[0-9]*)"
        rf"([{mark}][0-9]*)?([eE][-+]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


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


def cleaned(frame: pd.DataFrame, file: str, codes: Sequence[str], decimal: str | None) -> pd.DataFrame:
    """Trim text, read the numbers in it, apply the missing codes and leave out rows that hold nothing."""
    codes = codes if decimal != "," else [*codes, *(code.replace(",", ".") for code in codes)]
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "fiubmM":
            frame.isetitem(position, _cleaned_text(frame.iloc[:, position], {*MISSING, *codes}, decimal))
    if frame.shape[1] > 1:
        frame = frame.dropna(how="all").reset_index(drop=True)
    _refuse_totals(frame, file)
    return without_codes(frame, codes)


def without_codes(frame: pd.DataFrame, codes: Sequence[str]) -> pd.DataFrame:
    """A frame in which these codes are missing; "-99" also matches the number -99.0."""
    if not codes:
        return frame
    numbers = [float(code) for code in codes if NUMERAL.fullmatch(code)]
    # A column may have been widened from single precision. A whole number could be a true value, unlike -99.90000153.
    numbers += [number for number in _rounded(numbers, np.float32) if number % 1 > 0]
    whole = [int(code) for code in _exact(codes) if code.copy_abs() < 2**64 and code == int(code)]
    frame = frame.copy(deep=False)
    for position in range(frame.shape[1]):
        column = frame.iloc[:, position]
        if column.dtype.kind in "bmM":
            continue
        if column.dtype.kind == "f":
            coded = column.isin(_rounded(numbers, getattr(column.dtype, "numpy_dtype", column.dtype.type)))
        elif column.dtype.kind in "iu":
            # Long integers must not pass through floats, either to be compared or to make room for NaN.
            stored = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype.type))
            coded = column.isin(np.array([code for code in whole if stored.min <= code <= stored.max], stored.dtype))
            column = column.convert_dtypes() if (column.abs() >= EXACT_INTEGERS).any() else column
        else:
            coded = column.astype(object).isin([*codes, *numbers, *whole])
        if coded.any():
            frame.isetitem(position, column.mask(coded).array)
    return frame


def numbers_if_lossless(column: pd.Series, decimal: str | None) -> Any:
    """A column of text as numbers, if that keeps its values apart. Any other is left for `cleaned`."""
    rows, texts = pd.factorize(column)
    if decimal == ",":
        texts = texts.str.replace(".", "!").str.replace(",", ".")  # a point is then no decimal mark
    numbers = pd.Series(pd.to_numeric(texts.to_numpy(), errors="coerce"))
    large = (numbers.abs() >= EXACT_INTEGERS).any()
    if numbers.hasnans or not numbers.is_unique or (large and numbers.dtype.kind not in "iu"):
        return column.array
    values = numbers.convert_dtypes().array if large else numbers.to_numpy()
    return pd.api.extensions.take(values, rows, allow_fill=True)


def _exact(codes: Iterable[str]) -> set[Decimal]:
    return {Decimal(code) for code in codes if NUMERAL.fullmatch(code)}


def _rounded(numbers: list[float], precision: Any) -> list[float]:
    """The numbers as a column of this precision holds them, less those that are too large for it."""
    largest = float(np.finfo(precision).max)
    return [float(np.array(number, precision)) for number in numbers if abs(number) <= largest or np.isinf(number)]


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
        if _floats_lose_labels(spelt):
            codes = _exact(missing)
            spelt = {numeral for numeral in spelt if Decimal(numeral) not in codes}
            if _floats_lose_labels(spelt):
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


def _floats_lose_labels(numerals: set[str]) -> bool:
    """Whether two would merge, as 1.1 and 1.10 do, or a long integer be rounded."""
    merged = len(set(map(float, numerals))) < len(numerals)
    return merged or any(text.lstrip("-").isdigit() and abs(float(text)) >= EXACT_INTEGERS for text in numerals)


def _refuse_totals(frame: pd.DataFrame, file: str) -> None:
    """A spreadsheet's row of totals would be fitted as one more person."""
    last = frame.iloc[-1].dropna() if len(frame) > 2 else pd.Series()
    label = last.iloc[0] if len(last) else None
    if isinstance(label, str) and _TOTAL.fullmatch(label) and (frame[last.index[0]] == label).to_numpy().sum() == 1:
        raise DataError(f"The last row of {file} starts with {label!r}, so it seems to sum up the others. Remove it.")
