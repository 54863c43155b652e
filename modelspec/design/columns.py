"""A column as an array of floats, whatever type it came in."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelspec.errors import DataError
from modelspec.grammar.printer import show_number

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]

MAX_DISCRETE = 12
MAX_MAGNITUDE = 1e100  # so that sums of squares stay finite


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or codes into `levels`, with NaN where missing. A logical column is numbers, 0 and 1."""

    values: Floats
    levels: tuple[str, ...] | None = None
    discrete: bool = False
    logical: bool = False

    def take(self, rows: Any) -> Column:
        """The values at these rows, with the same levels."""
        positions = isinstance(rows, np.ndarray) and rows.dtype.kind == "i"  # for which `take` is a third faster
        return Column(
            self.values.take(rows) if positions else self.values[rows], self.levels, self.discrete, self.logical
        )

    @cached_property
    def _least(self) -> float:
        return float(self.values.min(initial=np.inf))

    @property
    def complete(self) -> bool:
        """Whether no value is missing."""
        return not math.isnan(self._least)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value."""
        least = self._least if self.complete else float(np.fmin.reduce(self.values, initial=np.inf))
        return least, float(np.fmax.reduce(self.values, initial=-np.inf))

    @property
    def magnitude(self) -> float:
        """The greatest absolute value."""
        return max(-self.ends[0], self.ends[1], 0.0)

    @cached_property
    def _distinct(self) -> Floats:
        ordered = np.unique(self.values)
        return ordered[~np.isnan(ordered)]

    def distinct(self) -> Floats:
        """The values that occur, in order."""
        return self._distinct

    def name_of(self, value: float) -> str:
        """One value as users know it."""
        if self.levels is not None:
            return self.levels[int(value)]
        return str(bool(value)) if self.logical else show_number(value)

    def find(self, name: str) -> float | None:
        """The value that occurs under this name, if any."""
        for value in self.distinct().tolist():
            known = self.name_of(value)
            if name == known or (self.logical and name.lower() in (known.lower(), show_number(value))):
                return float(value)
        return None

    def settled(self) -> Column:
        """The column without unused levels, and with `discrete` decided."""
        if self.levels is None:
            head = {value for value in self.values[: 4 * MAX_DISCRETE].tolist() if value == value}
            discrete = len(head) <= MAX_DISCRETE and len(self.distinct()) <= MAX_DISCRETE
            return Column(self.values, None, discrete, self.logical)
        used = self.distinct()
        if len(used) == len(self.levels):
            return replace(self, discrete=True)
        codes = np.where(np.isnan(self.values), np.nan, np.searchsorted(used, self.values))
        return Column(codes, tuple(self.levels[int(code)] for code in used), True)


type Table = dict[str, Column]


def take(table: Table, rows: Any) -> Table:
    """Some rows of a table."""
    return {name: column.take(rows) for name, column in table.items()}


def require_magnitude(label: str, magnitude: float) -> None:
    """Refuse values that are all so near 0 that their squares, or the variance of their coefficient, are no floats."""
    if 0 < magnitude < 1 / MAX_MAGNITUDE:
        raise DataError(f"`{label}` is within {1 / MAX_MAGNITUDE:g} of 0 in every row. Rescale it.")


def length_of(table: Table) -> int:
    """The number of rows."""
    return len(next(iter(table.values())).values)
