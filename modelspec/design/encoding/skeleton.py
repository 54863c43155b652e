"""A low-rank form of a matrix too large to hold, from a few of its rows and columns (adaptive cross approximation)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modelspec.backends import tolerances
from modelspec.design.columns import MAX_DISCRETE, Floats, Indices

MAX_RANK = 64
_WATCHED = 200_000  # entries; a matrix with no more, or with few rows or columns, is checked in full

Entries = Callable[[Indices, Indices], Floats]  # the entries at row and column numbers that broadcast


@dataclass
class _Sample:
    """Some entries of the matrix, less what the terms so far explain."""

    rows: Indices
    columns: Indices
    residual: Floats

    def worst(self) -> tuple[float, int]:
        """The largest error, and its column."""
        at = np.unravel_index(np.argmax(np.abs(self.residual)), self.residual.shape)
        return abs(float(self.residual[at])), int(np.broadcast_to(self.columns, self.residual.shape)[at])


def skeleton(entries: Entries, height: int, width: int) -> list[tuple[Floats, Floats]] | None:
    """Pairs of (height,) and (width,) vectors whose outer products sum to the matrix; None past MAX_RANK pairs."""
    pairs: list[tuple[Floats, Floats]] = []
    all_rows, all_columns = np.arange(height), np.arange(width)

    def sample(rows: Indices, columns: Indices) -> _Sample:
        residual = np.array(entries(rows, columns))
        for left, right in pairs:
            residual -= left[rows] * right[columns]
        return _Sample(rows, columns, residual)

    watched = [
        sample(all_rows[:, None], _spaced(width, height)[None, :]),
        sample(_spaced(height, width)[:, None], all_columns[None, :]),
    ]
    low, high = min(part.residual.min() for part in watched), max(part.residual.max() for part in watched)
    rounding = 16 * np.finfo(float).eps * max(abs(low), abs(high))
    tolerance = max(tolerances.LOW_RANK * (high - low), 10 * rounding)
    random = np.random.default_rng(0)
    while True:
        error, column = max(part.worst() for part in watched)
        if error <= tolerance / 10:
            size = min(height * width, max(height, width, _WATCHED // 4))
            error, column = sample(random.integers(height, size=size), random.integers(width, size=size)).worst()
            if error <= tolerance:
                return pairs or [(np.zeros(height), np.ones(width))]
        if len(pairs) == MAX_RANK:
            return None
        # Pivoting on the largest entry of a row keeps the right vector within [-1, 1].
        row = np.argmax(np.abs(sample(all_rows, np.array([column])).residual))
        right = sample(np.array([row]), all_columns).residual
        pivot = np.argmax(np.abs(right))
        left, right = sample(all_rows, np.array([pivot])).residual, right / right[pivot]
        pairs.append((left, right))
        for part in watched:
            part.residual -= left[part.rows] * right[part.columns]


def _spaced(size: int, across: int) -> Indices:
    """Evenly spaced numbers below `size`, with both ends."""
    return np.linspace(0, size - 1, min(size, max(MAX_DISCRETE, _WATCHED // across))).round().astype(np.intp)
