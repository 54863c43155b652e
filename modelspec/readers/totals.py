"""Rows that sum up the others, which would be fitted as more units."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.errors import DataError

_FIRST_ROWS, _LAST_ROWS = 200, 20  # searched for a subtotal, and for a block of summaries
_STATISTICS: dict[str, Callable[[Any], Any]] = {
    r"(.* )?(sub-?)?totals?|sum|all|overall": np.sum,
    r"mean|average|avg|all|overall": np.mean,
    r"median": np.median,
    r"s\.?d|st(an)?d(ard)?\.? ?(dev(iation)?)?|stdev": lambda values: np.std(values, ddof=1),
    r"min(imum)?": np.min,
    r"max(imum)?": np.max,
}
_SUMMARY = re.compile(rf"({'|'.join(_STATISTICS)}|n|count|se)\.?( ?\(.*\))?:?", re.IGNORECASE)
_CERTAIN = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def refuse_totals(frame: pd.DataFrame, source: str, typed: bool) -> None:
    """Refuse a row with a word such as Total or SD, in any column or in the index, whose numbers are that statistic.

    The numbers tell a standard deviation from South Dakota. In a file `typed` by hand, a last row marked
    Total or Mean needs no such proof, since its formulas may cover other rows than ours.
    """
    if len(frame) <= 2:
        return
    rows = np.r_[: min(_FIRST_ROWS, len(frame)), max(_FIRST_ROWS, len(frame) - _LAST_ROWS) : len(frame)]
    worded = [frame.iloc[:, at].array for at, dtype in enumerate(frame.dtypes) if _may_mark(dtype)]
    for column in (*worded, *([frame.index] if _may_mark(frame.index.dtype) else [])):
        cells = [cell.strip() if isinstance(cell, str) else "" for cell in column[rows].tolist()]
        words = {cell: match[1] for cell in dict.fromkeys(cells) if (match := _SUMMARY.fullmatch(cell))}
        marked = rows[[cell in words for cell in cells]] if words else rows[:0]
        for cell, word in words.items():
            row, once = int(rows[cells.index(cell)]), cells.count(cell) == 1
            last = row == len(frame) - 1
            if (typed and last and _CERTAIN.fullmatch(cell)) or _sums_up(frame, row, marked, word, once):
                raise DataError(
                    f"{'The last row' if last else f'Row {row + 1}'} of {source} is marked {cell!r}, so it seems "
                    "to sum up the others. Remove it, and any other rows of totals or summaries."
                )


def _may_mark(dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):  # a survey has hundreds, so their rows are not searched in vain
        return any(_SUMMARY.fullmatch(str(level).strip()) for level in dtype.categories.tolist())
    return bool(dtype.kind == "O")


def _sums_up(frame: pd.DataFrame, row: int, marked: Any, word: str, once: bool) -> bool:
    """Whether the row's numbers are the word's statistic of the unmarked rows above it, or below a first row.

    A word that recurs may be an ordinary level, so it takes two numbers or more, and all must agree. Otherwise half do.
    """
    statistics = [function for pattern, function in _STATISTICS.items() if re.fullmatch(pattern, word, re.IGNORECASE)]
    body = np.setdiff1d(np.arange(row if row > marked.searchsorted(row) else len(frame)), marked, assume_unique=True)
    agree = []
    for at in (at for at, dtype in enumerate(frame.dtypes) if dtype.kind in "fiu"):
        values = frame.iloc[:, at].to_numpy(float, na_value=np.nan)
        value, others = values[row], values[body][np.isfinite(values[body])]
        if np.isfinite(value) and len(others) > 1:
            rounding = 0.5 * 10.0 ** int(Decimal(f"{value:.7g}").as_tuple().exponent)
            with np.errstate(all="ignore"):
                close = min(rounding, np.ptp(others) / 200) + 1e-7 * abs(value)
                near = any(abs(function(others) - value) <= close for function in statistics)
            agree.append(near and bool(np.mean(others == value) <= thresholds.RARE_VALUE))
    return 0 < len(agree) <= 2 * sum(agree) if once else len(agree) > 1 and all(agree)
