"""Excel, Parquet, Stata, SPSS and SAS files, each through its reader, which is imported only when needed."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from modelspec.errors import DataError, ModelspecError
from modelspec.grammar.mistakes import listing, suggest
from modelspec.readers.cleaning import cleaned, decimal_mark, without_codes
from modelspec.readers.header import SEARCHED_ROWS, find_header
from modelspec.readers.values import value_name

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
ENCODED = tuple(suffix for suffix in STATISTICAL if suffix != ".por")  # a portable file has its own character table

_TRANSPORT_RECORD = 80  # bytes
_TRANSPORT_MEMBER = b"HEADER RECORD*******MEMB"  # starts each data set, in versions 5 and 8


def long_integers(arrow_type: object) -> Any:
    """The pandas type for Arrow's 64-bit integers, which by default become floats if one is missing."""
    return {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype()}.get(str(arrow_type))


def read_parquet(path: Path) -> pd.DataFrame:
    """The columns of a Parquet file, with a named index among them."""
    from pyarrow import parquet

    with _refusing_damage(path):
        frame: pd.DataFrame = parquet.read_table(path).to_pandas(types_mapper=long_integers)
    return frame.reset_index(drop=None in frame.index.names, allow_duplicates=True)


def read_statistical(path: Path, wanted: list[str], codes: list[str], encoding: str | None) -> pd.DataFrame:
    """Declared missing values become NaN, and a column in which every value has a label becomes categorical."""
    import pyreadstat

    kind = STATISTICAL[path.suffix.lower()]
    if kind == "xport":
        _check_transport(path)
    with _refusing_damage(path):
        reader = getattr(pyreadstat, f"read_{kind}")
        frame, metadata = reader(str(path), **({"encoding": encoding} if encoding else {}))
    if kind == "por":
        _refuse_lost_letters(path, frame, metadata.variable_value_labels, wanted)
    # ReadStat widens Stata's floats, and a code must be rounded as they were.
    singles = [name for name, stored in metadata.readstat_variable_types.items() if stored == "float"]
    frame = without_codes(frame.astype(dict.fromkeys(singles, "float32")), codes).astype(dict.fromkeys(singles, float))
    for name, labels in metadata.variable_value_labels.items():
        frame[name] = _labelled(frame[name], labels, codes)
    return frame


def read_workbook(
    path: Path, wanted: list[str], codes: list[str], sheet: str | int | None, decimal: str | None
) -> pd.DataFrame:
    """Read the given sheet, or else the one that holds the wanted columns."""
    with _refusing_damage(path), warnings.catch_warnings(), pd.ExcelFile(path, engine="calamine") as book:
        # pandas leaves an option of calamine's at a default that is about to change, and does not use it.
        warnings.filterwarnings("ignore", "The default load_merged_cells", DeprecationWarning)
        sheets = [str(name) for name in book.sheet_names]
        grids = {
            name: pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
            for name in (sheets if sheet is None else [_sheet_name(path, sheet, sheets)])
        }
    tops = {name: grid.head(SEARCHED_ROWS).map(value_name).to_numpy().tolist() for name, grid in grids.items()}
    headers = {name: header for name, rows in tops.items() if (header := find_header(rows, wanted))}
    if not headers:
        raise DataError(f"{path.name} is empty.")
    most = max(header.hits for header in headers.values())
    best = [name for name, header in headers.items() if header.hits == most]
    if len(best) > 1:
        raise DataError(f"The data could be on several sheets of {path.name}: {listing(best)}. Set sheet to one.")
    header = headers[best[0]]
    frame = grids[best[0]].iloc[header.row + 1 :, header.named].reset_index(drop=True)
    texts = (cell for cell in frame.head(SEARCHED_ROWS).to_numpy().flat if isinstance(cell, str))
    decimal = decimal or decimal_mark(texts, path.name, either=False)
    return cleaned(frame.set_axis([header.names[at] for at in header.named], axis=1), path.name, codes, decimal)


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ModelspecError, PermissionError, ImportError):
        raise
    except Exception as error:  # The readers share no type of error.
        advice = ' If it has another encoding, set encoding to a name that iconv knows, such as "cp1252".'
        raise DataError(
            f"{path.name} cannot be read as a {path.suffix} file ({str(error)[:200]}). "
            "It may be damaged, locked by a password, or in another format than its extension says."
            + (advice if path.suffix.lower() in ENCODED else "")
        ) from error


def _check_transport(path: Path) -> None:
    """ReadStat takes a second data set for more rows of the first, and a file cut short for a whole one."""
    content = path.read_bytes()
    members = content.count(_TRANSPORT_MEMBER)
    if members > 1:
        raise DataError(f"{path.name} holds {members} data sets. Export the one to be used to a file of its own.")
    if members and len(content) % _TRANSPORT_RECORD:
        raise DataError(f"{path.name} ends in the middle of a record, so rows may be lost. Copy or export it again.")


def _refuse_lost_letters(
    path: Path, frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]], wanted: list[str]
) -> None:
    """Every letter outside a portable file's character table is read as U+FFFD, so distinct levels could merge."""
    for name in frame.columns.intersection(wanted) if wanted else frame.columns:
        for value in frame[name].unique():
            text = labels.get(name, {}).get(value, value)
            if "\ufffd" in f"{value}{text}":
                raise DataError(
                    f"In {path.name}, `{name}` has letters that cannot be read from a .por file, as in {text[:60]!r}. "
                    "Save the data as a .sav file."
                )


def _sheet_name(path: Path, sheet: str | int, sheets: list[str]) -> str:
    if isinstance(sheet, int) and 0 <= sheet < len(sheets):
        return sheets[sheet]
    # The command line gives a position as text. A sheet of that name comes first.
    known = {str(position): name for position, name in enumerate(sheets)} | {name: name for name in sheets}
    if str(sheet) not in known:
        raise DataError(f"{path.name} has no sheet {sheet!r}. {suggest(str(sheet), sheets, 'sheets')}")
    return known[str(sheet)]


def _labelled(column: pd.Series, labels: Mapping[Any, str], codes: list[str]) -> pd.Series:
    absent = [value for value, label in labels.items() if label in codes]
    column = column.mask(column.isin(absent if "" in labels else [*absent, ""]))
    values = sorted(column.dropna().unique().tolist())
    names = [labels.get(value) for value in values]
    if not all(names) or len(set(names)) < len(names):
        return column
    return column.map(labels).astype(pd.CategoricalDtype(names))
