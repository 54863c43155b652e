"""Between pandas columns of any type and our own."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends.arrays import by_size
from modelspec.design.codes import Uses, ValueLabels, by_codes
from modelspec.design.columns import MAX_MAGNITUDE, Column, Floats, Indices, Mask, Table, length_of
from modelspec.design.encoding.arithmetic import Expression
from modelspec.design.labels import (
    check_spellings,
    label_columns,
    refuse_merged,
    refuse_respelt,
    refuse_rounded,
    valued_columns,
)
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing
from modelspec.grammar.printer import show_name, show_text
from modelspec.readers.arrow import from_dictionary
from modelspec.readers.values import DOUBTFUL, EXACT_INTEGERS, NUMERAL, UNCOMPUTED, value_name
from modelspec.spec import Spec, Vocabulary
from modelspec.spec.vocabulary import ORDINAL

_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[-+]\d\d:?\d\d)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|"
_DAY += rf"(\d\d?[-/ ]?{_MONTH}[-/ ]?|{_MONTH} \d\d?,? )(\d\d){{1,2}}"
_DATE = re.compile(rf"({_DAY})([ t]{_CLOCK})?|(?=\d\d:|\d:\d\d[: ]){_CLOCK}", re.IGNORECASE)  # 1:10 is a ratio
_DRESSED_NUMERAL = re.compile(r"[-+\u2212($\u20ac\u00a3\s]*[0-9][0-9.,'\u2019\s]*[-%)$\u20ac\u00a3\s]*")


def table_for(spec: Spec, vocabulary: Vocabulary, frame: pd.DataFrame, header: list[str]) -> Table:
    """The columns that an expanded spec uses, each as numbers or categories according to its use."""
    labels, valued, uses = label_columns(spec), valued_columns(spec), Uses.of(spec, vocabulary)
    given = _named(frame, header, sorted(spec.columns))

    def converted(name: str) -> tuple[str, Column]:
        series, value_labels = given[name]
        column = _convert(series, name, name in labels and name not in valued)
        if column.levels is not None and name not in uses.kept and series.dtype != "category":
            refuse_respelt(name, column.levels, identifiers=name not in spec.variables)
        column = uses.taken(name, column, value_labels)
        if name in labels and name in valued and column.levels is None:
            refuse_merged(name, series)
        return name, column

    table = dict(by_size(converted, list(given), len(frame)))
    # How often each row counts: not at all if it is left out, and once if its count is missing.
    sizes = {clause: np.nan_to_num(table[name].values, nan=1.0) for clause, name in spec.sampling.items()}
    counts = sizes.get("counts", np.ones(len(frame))) * (sizes.get("weights", 1.0) != 0)
    inside = counts * (in_subset(spec, table) == 1)
    deciding = spec.subset.columns if spec.subset else frozenset()
    for name in sorted((spec.variables | spec.imputed | deciding) & valued | set(spec.shadows) - labels):
        if table[name].levels is None:
            series, value_labels = given[name]
            scale = bool(value_labels) and series.dtype == "category"
            uses.refuse_codes(name, table[name], counts if name in deciding else inside, value_labels, scale)
            _refuse_last_sum(name, table[name])
    if spec.outcome.family == ORDINAL and (outcome := spec.outcome.response.column) and table[outcome].levels:
        _require_order(outcome, table[outcome], *given[outcome])
        numbers = by_codes(table[outcome], given[outcome][1])
        if numbers.levels is None:
            uses.refuse_codes(outcome, numbers, inside, given[outcome][1], scale=True)
    return table


def _require_order(name: str, column: Column, series: pd.Series, labels: ValueLabels) -> None:
    """The alphabet, in which high comes before low, is no order. A labelled scale has that of its codes."""
    levels, kind = list(column.levels or ()), series.dtype
    arranged = isinstance(kind, pd.CategoricalDtype) and kind.ordered
    if len(column.distinct()) > 2 and not (arranged or labels or all(map(NUMERAL.fullmatch, levels))):
        raise DataError(
            f"`{name}` holds text ({listing(levels[:5])}), whose order is not known. Code it as numbers, or make it "
            "pd.Categorical(column, categories=[lowest, ..., highest], ordered=True)."
        )


def in_subset(spec: Spec, table: Table) -> Floats:
    """For each row, 1 inside the spec's subpopulation, 0 outside it, and NaN where that is not known."""
    everyone = np.ones(length_of(table))
    if spec.subset is None:
        return everyone
    column = Expression.learn(spec.subset, spec.subset.expression, table, everyone).column(table)
    values = column.distinct()
    if column.levels is not None or not np.isin(values, (0, 1)).all():
        example = f"{show_name(min(spec.subset.columns))} == "
        example += show_text(column.levels[0]) if column.levels else column.name_of(values[-1])
        raise DataError(
            f"subset() needs a condition, but {spec.subset.text} holds {listing(map(column.name_of, values[:4]))}. "
            f"Write it as in subset({example})."
        )
    if 1 not in values:
        raise DataError(f"No rows are left to fit. {spec.subset.text} holds in none of them.")
    return column.values


def convert_frame(frame: pd.DataFrame, header: list[str], names: Iterable[str], labels: Collection[str]) -> Table:
    """The named columns of new data: `labels` as categories, and the others as numbers where they can be."""
    table = {}
    for name, (series, value_labels) in _named(frame, header, names).items():
        column = _convert(series, name, name in labels)
        table[name] = column if name in labels else by_codes(column, value_labels)
    return table


def _named(frame: pd.DataFrame, header: list[str], names: Iterable[str]) -> dict[str, tuple[pd.Series, ValueLabels]]:
    """Each column, with the labels that its file gave its values."""
    originals, uses = dict(zip(header, frame.columns.tolist(), strict=True)), Counter(header)
    value_labels = frame.attrs.get("value_labels", {})
    frame = pd.DataFrame(frame) if frame.attrs else frame  # pandas would copy attrs for every column
    for name in names:
        if uses[name] > 1:
            raise DataError(f"The data has {uses[name]} columns called `{name}`. Rename all but one.")
    return {name: (frame[originals[name]], value_labels.get(originals[name], {})) for name in names}


def _refuse_last_sum(name: str, column: Column) -> None:
    """A row of totals may have no word to mark it. Among small numbers of both signs, a sum can recur by chance."""
    last, above = column.values[-1], column.values[:-1]
    if last and abs((above.sum() if column.complete else np.nansum(above)) - last) <= 1e-9 * abs(last):
        above = above[np.abs(above) > 0]
        if len(above) >= thresholds.SUMMED_VALUES and last not in above and (above.min() > 0 or last != round(last, 3)):
            raise DataError(
                f"In the last row, `{name}` is {last:g}, the sum of all the values above it, so that seems to be a row "
                "of totals. Remove it."
            )


def to_series(column: Column) -> Any:
    """An array for a frame, which converts back to the same column."""
    if column.levels is not None:
        codes = np.nan_to_num(column.values, nan=-1).astype(np.intp)
        return pd.Categorical.from_codes(codes, categories=pd.Index(column.levels))
    return pd.Series(column.values).astype("boolean").array if column.logical else column.values


def first_row(index: pd.Index, faulty: Mask) -> str:
    """The first faulty row, by its position from 1 and by its label."""
    position = int(np.argmax(faulty))
    others = int(faulty.sum()) - 1
    return f"row {position + 1} (index {index[position]})" + (f" and {others:,} more" if others else "")


def _convert(series: pd.Series, name: str, as_labels: bool) -> Column:
    if isinstance(series.dtype, pd.ArrowDtype) and hasattr(series.dtype.pyarrow_dtype, "index_type"):
        series = from_dictionary(series)
    kind = series.dtype.kind
    if kind in "fiub" and not (as_labels and kind in "iu" and (series.abs() >= EXACT_INTEGERS).any()):
        plain = isinstance(series.dtype, np.dtype)
        values = np.ascontiguousarray(series.to_numpy(), dtype=float) if plain else series.to_numpy(float, True, np.nan)
        column = Column(values, logical=kind == "b")
    elif isinstance(series.dtype, pd.CategoricalDtype):
        names = [value_name(value) for value in series.cat.categories.tolist()]
        column = _categorical(series.cat.codes.to_numpy(), names, names)
    else:
        column = _from_objects(series, name, as_labels)
    if column.magnitude > MAX_MAGNITUDE:
        huge = np.abs(column.values) > MAX_MAGNITUDE
        size = "infinite" if np.isinf(column.values[huge][0]) else f"beyond {MAX_MAGNITUDE:g}"
        raise DataError(f"`{name}` is {size} in {first_row(series.index, huge)}. Correct it, or make it missing.")
    if as_labels and kind == "f":
        refuse_rounded(name, column.values)
    return column


def _from_objects(series: pd.Series, name: str, as_labels: bool) -> Column:
    try:
        codes, uniques = pd.factorize(series)
    except TypeError, NotImplementedError:
        raise DataError(f"`{name}` holds lists or other compound values. Give each cell one number or text.") from None
    distinct = uniques.tolist()
    names = [value_name(value).strip() for value in distinct]
    if UNCOMPUTED in names:
        row = first_row(series.index, codes == names.index(UNCOMPUTED))
        raise DataError(
            f"`{name}` has a formula with no stored value in {row}. Open the workbook in a spreadsheet program and "
            "save it, which computes the formulas."
        )
    for text in (text.removesuffix(DOUBTFUL) for text in names if text.endswith(DOUBTFUL)):
        raise DataError(
            f"In `{name}`, {text} may have a decimal mark or a thousands separator. "
            'Set decimal to "." or "," to say which mark is the decimal one.'
        )
    dates = [
        value
        for value, text in (() if as_labels else zip(distinct, names, strict=True))
        if isinstance(value, date | time | timedelta | complex) or _DATE.fullmatch(text)
    ]
    if 2 * len(dates) >= len(distinct) > 0:
        raise DataError(
            f"`{name}` holds values such as {dates[0]}, and a model cannot use dates, times or complex numbers. "
            f"Convert it to plain numbers, or write C({show_name(name)}) to use its values as categories."
        )
    if all(isinstance(value, bool | np.bool_) for value in distinct):
        return Column(_spread(codes, distinct), logical=True)
    numbers = [float(text) if NUMERAL.fullmatch(text) else np.nan for text in names]
    words = np.array([np.isnan(number) and bool(text.strip()) for number, text in zip(numbers, names, strict=True)])
    if not words.any() and not as_labels:
        return Column(_spread(codes, numbers))
    if as_labels:
        refuse_rounded(name, np.array([value for value in distinct if isinstance(value, float)]))
        check_spellings(name, names, numbers)
    else:
        _refuse_stray_text(series.index, name, codes, names, words)
    if words.any():
        return _categorical(codes, names, sorted(names, key=lambda text: (text.casefold(), text)))
    return _categorical(codes, names, [names[at] for at in np.lexsort((names, numbers))])


def _refuse_stray_text(index: pd.Index, name: str, codes: Indices, names: list[str], words: Mask) -> None:
    """A column that is mostly numbers was meant to be numbers; as categories it would give a wrong fit."""
    numeric = np.array([bool(NUMERAL.fullmatch(text) or _DRESSED_NUMERAL.fullmatch(text)) for text in names])
    rows = np.bincount(codes[codes >= 0], minlength=len(names))
    other = words & ~numeric
    if numeric.sum() <= other.sum() and rows[numeric].sum() <= rows[other].sum():
        return
    faulty = words[codes] & (codes >= 0)
    value = names[codes[np.argmax(faulty)]]
    if _DRESSED_NUMERAL.fullmatch(value):
        advice = 'Write plain numbers such as -1234.5; for a file, set decimal to the mark it uses, "." or ",".'
    else:
        advice = "Correct it, or declare it as a code for missing."
    raise DataError(
        f"`{name}` looks numeric but holds text, {value[:60]!r}, in {first_row(index, faulty)}. {advice} "
        f"A covariate whose values are categories goes in C({show_name(name)})."
    )


def _categorical(codes: Any, names: list[str], order: list[str]) -> Column:
    """Blank text is missing, as in Stata, SPSS and SAS."""
    position = {level: code for code, level in enumerate(dict.fromkeys(text for text in order if text.strip()))}
    return Column(_spread(codes, [position.get(text, np.nan) for text in names]), tuple(position), discrete=True)


def _spread(codes: Any, values: list[Any]) -> Floats:
    """values[codes], with NaN for the code -1."""
    spread: Floats = np.array([*values, np.nan], dtype=float)[codes]
    return spread
