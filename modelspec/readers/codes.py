"""The codes that a user declares missing, or not missing, in every column or in one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from modelspec.readers.header import name_key
from modelspec.readers.values import EXACT_INTEGERS, NUMERAL

_ERROR_CELLS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
MISSING = ("", "NA", ".", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", *_ERROR_CELLS)


@dataclass(frozen=True)
class Codes:
    """Each code holds for all columns, as "-99" does, or for one, as "age=-99" does."""

    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()

    def of(self, column: object) -> Codes:
        """The codes of one column."""

        def own(codes: Sequence[str]) -> list[str]:
            parts = (code.rpartition("=") for code in codes)
            return [*codes, *(code.strip() for name, _, code in parts if name_key(name) == name_key(str(column)))]

        return Codes(own(self.missing), own(self.not_missing))

    def with_mark(self, decimal: str | None) -> Codes:
        """With decimal commas, "-9,9" also stands for the number -9.9."""
        pointed = [code.replace(",", ".") for code in self.missing] if decimal == "," else []
        return replace(self, missing=[*self.missing, *pointed])


def without_codes(frame: pd.DataFrame, codes: Codes) -> pd.DataFrame:
    """A frame in which the codes are missing; "-99" also matches the number -99.0, and a value labelled "-99"."""
    if not codes.missing:
        return frame
    attrs, frame = frame.attrs, pd.DataFrame(frame.copy(deep=False))  # pandas would copy attrs for every column
    for position, name in enumerate(frame.columns):
        column, own = frame.iloc[:, position], codes.of(name).missing
        labels, numbers = attrs.get("value_labels", {}).get(name, {}), exact_numbers(own)
        own = [*own, *(code for code, label in labels.items() if label in own)]
        own += [label for code, label in labels.items() if code in own or exact_numbers([code]) & numbers]
        coded = _matches(column, own)
        if coded.any():
            # Long integers must not pass through floats to make room for NaN.
            long = column.dtype.kind in "iu" and (column.abs() >= EXACT_INTEGERS).any()
            frame.isetitem(position, (column.convert_dtypes() if long else column).mask(coded).array)
    frame.attrs = attrs
    return frame


def exact_numbers(codes: Iterable[str]) -> set[Decimal]:
    """The codes that are numbers, with every digit."""
    return {Decimal(code) for code in codes if NUMERAL.fullmatch(code)}


def _matches(column: pd.Series, codes: Sequence[str]) -> Any:
    exact, kind = exact_numbers(codes), column.dtype.kind
    numbers = [float(code) for code in exact]
    # A column may have been widened from single precision. A whole number could be a true value, unlike -99.90000153.
    numbers += [number for number in _rounded(numbers, np.float32) if number % 1 > 0]
    whole = [int(code) for code in exact if code.copy_abs() < 2**64 and code == int(code)]
    stored: Any = getattr(column.dtype, "numpy_dtype", column.dtype.type)
    if kind in "bmM":
        return np.zeros(len(column), dtype=bool)
    if kind == "f":
        return column.isin(_rounded(numbers, stored))
    if kind in "iu":
        limits = np.iinfo(stored)
        return column.isin(np.array([code for code in whole if limits.min <= code <= limits.max], limits.dtype))
    return column.astype(object).isin([*codes, *numbers, *whole])


def _rounded(numbers: list[float], precision: Any) -> list[float]:
    """The numbers as a column of this precision holds them, less those that are too large for it."""
    largest = float(np.finfo(precision).max)
    return [float(np.array(number, precision)) for number in numbers if abs(number) <= largest or np.isinf(number)]
