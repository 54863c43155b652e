"""Numbering the distinct rows of a table."""

from collections.abc import Iterable

import numpy as np

from modelspec.design.columns import Indices, Table, length_of


def cell_codes(table: Table, columns: Iterable[str]) -> Indices:
    """(n,) codes 0..k-1 of the rows' values in these columns, in sorted order with NaN last.

    The first column sorts first. A set has no first column, so it is taken by name.
    """
    rows = length_of(table)
    codes, size = np.zeros(rows, dtype=np.intp), 1
    for name in sorted(columns) if isinstance(columns, set | frozenset) else columns:
        values, ranks = np.unique(table[name].values, return_inverse=True)
        codes, size = codes * len(values) + ranks, size * len(values)
        # Renumbering keeps the codes from overflowing, and shows when later columns have no ties left to break.
        if size >= min(rows * rows, 2**62 // rows) or len(values) == rows:
            codes = renumbered(codes)
            size = int(codes.max()) + 1
            if size == rows:
                return codes
    return renumbered(codes)


def renumbered(codes: Indices) -> Indices:
    """Whole numbers from 0 as codes with no gaps, in the same order."""
    if codes.max(initial=0) > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes])


def representatives(codes: Indices) -> Indices:
    """(k,) one row of each cell."""
    rows = np.empty(codes.max() + 1, dtype=np.intp)
    rows[codes] = np.arange(len(codes))
    return rows
