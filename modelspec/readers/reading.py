"""Frames and files to a pandas frame."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing
from modelspec.readers.cleaning import without_codes
from modelspec.readers.delimited import read_delimited
from modelspec.readers.formats import (
    ENCODED,
    STATISTICAL,
    WORKBOOKS,
    long_integers,
    read_parquet,
    read_statistical,
    read_workbook,
)

_PARQUET = (".parquet", ".pq")
_UNREAD = (".json", ".jsonl", ".rds", ".rda", ".rdata", ".pkl", ".pickle", ".feather", ".zip", ".numbers", ".toml")


def read_table(
    source: object,
    *,
    columns: Iterable[str] = (),
    labels: Iterable[str] | None = None,
    missing: Iterable[str | float] = (),
    not_missing: Iterable[str] = (),
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file, or take a pandas or polars frame.

    `columns` are names that the header is known to hold; they tell it from a title above it. `labels` are the columns
    of a text file that hold ids or codes, in which 1.1 and 1.10 differ; by default the first rows show which may.
    `missing` are codes for a missing value, beyond the format's own. `sheet` is a name, or a position from 0. The
    source is never changed.
    """
    codes = [str(code) for code in ([missing] if isinstance(missing, str | int | float) else missing)]
    if not isinstance(source, str | os.PathLike):
        return without_codes(_as_frame(source), codes)
    path = Path(os.path.expanduser(source))  # noqa: PTH111  (Path.expanduser raises on Excel's ~$ names)
    suffix = path.suffix.lower()
    options = {"sheet": sheet, "separator": separator, "decimal": decimal, "encoding": encoding}
    _check_options(path, {name for name, value in options.items() if value is not None})
    if decimal not in (None, ".", ","):
        raise DataError(f'The decimal mark is "." or ",", not {decimal!r}.')
    try:
        _check_file(path)
        if suffix in WORKBOOKS:
            return read_workbook(path, list(columns), codes, sheet, decimal)
        if suffix in STATISTICAL:
            return read_statistical(path, list(columns), codes, encoding)
        if suffix in _PARQUET:
            return without_codes(read_parquet(path), codes)
        named = None if labels is None else [labels] if isinstance(labels, str) else list(labels)
        return read_delimited(
            path, list(columns), codes, labels=named, separator=separator, decimal=decimal, encoding=encoding
        )
    except OSError as error:
        raise DataError(f"Cannot read {str(path)[:200]}: {error.strerror or error}.") from None


def _as_frame(source: object) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    # Frames of typed Arrow columns have a schema. Others with this method, such as xarray's, take no types_mapper.
    to_pandas = getattr(source, "to_pandas", None) if hasattr(type(source), "schema") else None
    frame = to_pandas(types_mapper=long_integers) if to_pandas else None
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"The data must be a pandas or polars DataFrame or a file's path, not {type(source).__name__}.")
    return frame


def _check_options(path: Path, given: set[str]) -> None:
    taken: dict[str, tuple[str, ...]] = dict.fromkeys([*_PARQUET, *STATISTICAL], ())
    taken |= dict.fromkeys(WORKBOOKS, ("sheet", "decimal")) | dict.fromkeys(ENCODED, ("encoding",))
    usable = taken.get(path.suffix.lower(), ("separator", "decimal", "encoding"))
    if unusable := sorted(given.difference(usable)):
        raise DataError(f"The option {listing(unusable)} does not apply to {path.name}. Remove it.")


def _check_file(path: Path) -> None:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise DataError(f"The data file {str(path)[:200]} {problem}. Check the path, and the folder it starts from.")
    if path.suffix.lower() in _UNREAD:
        raise DataError(f"{path.name} is in a format that cannot be read. Save the data as CSV, Excel or Parquet.")
