"""Frames and files to a pandas frame."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from modelspec.errors import DataError, ModelspecError
from modelspec.grammar.mistakes import listing
from modelspec.readers.arrow import from_arrow, from_polars, read_parquet
from modelspec.readers.codes import Codes, without_codes
from modelspec.readers.delimited import read_delimited
from modelspec.readers.header import name_key
from modelspec.readers.statistical import ENCODED, STATISTICAL, read_statistical
from modelspec.readers.totals import refuse_totals
from modelspec.readers.workbooks import WORKBOOKS, read_workbook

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
    `missing` are codes for a missing value, beyond the format's own, and `not_missing` are real levels that a file
    would lose, such as "NA". A code written as "age=-99" holds for that column alone. `sheet` is a name, or a position
    from 0. The source is never changed.
    """
    codes, wanted = Codes(_texts(missing), _texts(not_missing)), _texts(columns)
    if not isinstance(source, str | os.PathLike):
        return _checked(_as_frame(source), "the data", wanted, codes)
    if "\0" in str(source):
        raise DataError(f"The data's path holds a NUL character: {str(source)[:200]!r}. Remove it.")
    path = Path(os.path.expanduser(source))  # noqa: PTH111  (Path.expanduser raises on Excel's ~$ names)
    options = {"sheet": sheet, "separator": separator, "decimal": decimal, "encoding": encoding}
    if decimal not in (None, ".", ","):
        raise DataError(f'The decimal mark is "." or ",", not {decimal!r}.')
    try:
        suffix = _format(path)
        _check_options(path, suffix, {name for name, value in options.items() if value is not None})
        if suffix not in (*WORKBOOKS, *STATISTICAL, *_PARQUET):
            named = None if labels is None else _texts(labels)
            return read_delimited(
                path, wanted, codes, labels=named, separator=separator, decimal=decimal, encoding=encoding
            )
        with _refusing_damage(path, suffix):
            if suffix in WORKBOOKS:
                return read_workbook(path, wanted, codes, sheet, decimal)
            if suffix in STATISTICAL:
                return _checked(read_statistical(path, wanted, codes, encoding), path.name, wanted, Codes())
            return _checked(read_parquet(path), path.name, wanted, codes)
    except OSError as error:
        raise DataError(f"Cannot read {str(path)[:200]}: {error.strerror or error}.") from None


def _texts(given: Iterable[str | float] | float) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{name}={code}" for name, codes in given.items() for code in _texts(codes)]
    return [str(item) for item in ([given] if isinstance(given, str) or not isinstance(given, Iterable) else given)]


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    library, kind = type(source).__module__.partition(".")[0], type(source).__name__
    if library == "pyarrow" and kind in ("Table", "RecordBatch"):
        return from_arrow(source)
    if hasattr(type(source), "schema") and hasattr(type(source), "to_arrow"):
        return from_polars(source)
    raise DataError(f"The data must be a pandas or polars DataFrame or a file's path, not {kind}.")


def _checked(frame: pd.DataFrame, source: str, wanted: list[str], codes: Codes) -> pd.DataFrame:
    """A frame whose columns have types, with each wanted level of its index as a column too."""
    refuse_totals(pd.DataFrame(frame), source, typed=False)  # without attrs, which pandas copies for every column
    for at, name in enumerate(frame.index.names):
        if name is not None and name_key(str(name)) in {*map(name_key, wanted)} - {name_key(str(c)) for c in frame}:
            frame = frame.assign(**{str(name): frame.index.get_level_values(at)})
    return without_codes(frame, codes)


@contextmanager
def _refusing_damage(path: Path, suffix: str) -> Iterator[None]:
    try:
        yield
    except ModelspecError, PermissionError, ImportError:
        raise
    except Exception as error:  # The readers share no type of error.
        advice = ' If it has another encoding, set encoding to a name that iconv knows, such as "cp1252".'
        raise DataError(
            f"{path.name} cannot be read as a {suffix} file ({str(error)[:200]}). "
            "It may be damaged, locked by a password, or in another format than its extension says."
            + (advice if suffix in ENCODED else "")
        ) from error


def _check_options(path: Path, suffix: str, given: set[str]) -> None:
    taken: dict[str, tuple[str, ...]] = dict.fromkeys([*_PARQUET, *STATISTICAL], ())
    taken |= dict.fromkeys(WORKBOOKS, ("sheet", "decimal")) | dict.fromkeys(ENCODED, ("encoding",))
    usable = taken.get(suffix, ("separator", "decimal", "encoding"))
    if unusable := sorted(given.difference(usable)):
        raise DataError(f"The option {listing(unusable)} does not apply to {path.name}. Remove it.")


def _format(path: Path) -> str:
    """The extension that says how to read a file, or a folder of Parquet files."""
    if path.is_dir() and (path.suffix.lower() in _PARQUET or any(path.glob("*=*/")) or any(path.glob("part*.parquet"))):
        return _PARQUET[0]
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise DataError(f"The data file {str(path)[:200]} {problem}. Check the path, and the folder it starts from.")
    if path.suffix.lower() in _UNREAD:
        raise DataError(f"{path.name} is in a format that cannot be read. Save the data as CSV, Excel or Parquet.")
    return path.suffix.lower()
