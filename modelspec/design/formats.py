"""Excel, Parquet, Stata, SPSS and SAS files, each through its reader, which is imported only when needed."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from modelspec.design.cleaning import cleaned, decimal_mark, without_codes
from modelspec.design.conversion import value_name
from modelspec.design.header import SEARCHED_ROWS, find_header
from modelspec.errors import DataError, ModelspecError
from modelspec.grammar.mistakes import listing, suggest

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}


def read_parquet(path: Path) -> pd.DataFrame:
    """The columns of a Parquet file, with a named index among them."""
    with _refusing_damage(path):
        frame = pd.read_parquet(path)
    return frame.reset_index(drop=None in frame.index.names, allow_duplicates=True)


def read_statistical(path: Path, codes: list[str], encoding: str | None) -> pd.DataFrame:
    """Declared missing values become NaN, and a column in which every value has a label becomes categorical."""
    import pyreadstat

    with _refusing_damage(path):
        reader = getattr(pyreadstat, f"read_{STATISTICAL[path.suffix.lower()]}")
        frame, metadata = reader(str(path), **({"encoding": encoding} if encoding else {}))
    frame = without_codes(frame, codes)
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
        raise DataError(
            f"{path.name} cannot be read as a {path.suffix} file ({str(error)[:200]}). "
            "It may be damaged, locked by a password, or in another format than its extension says."
        ) from error


def _sheet_name(path: Path, sheet: str | int, sheets: list[str]) -> str:
    if isinstance(sheet, int) and 0 <= sheet < len(sheets):
        return sheets[sheet]
    if str(sheet) not in sheets:
        raise DataError(f"{path.name} has no sheet {sheet!r}. {suggest(str(sheet), sheets, 'sheets')}")
    return str(sheet)


def _labelled(column: pd.Series, labels: Mapping[Any, str], codes: list[str]) -> pd.Series:
    column = column.mask(column.isin([value for value, label in labels.items() if label in codes]))
    values = sorted(column.dropna().unique().tolist())
    names = [labels.get(value) for value in values]
    if not all(names) or len(set(names)) < len(names):
        return column
    return column.map(labels).astype(pd.CategoricalDtype(names))
