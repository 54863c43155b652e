"""Excel and OpenDocument workbooks, through calamine, which is imported only when needed."""

import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import XML  # expat limits the growth of entities, and fetches none

import numpy as np
import pandas as pd

from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing, suggest
from modelspec.readers.cleaning import cleaned, decimal_mark
from modelspec.readers.codes import Codes
from modelspec.readers.header import SEARCHED_ROWS, find_header
from modelspec.readers.values import UNCOMPUTED, value_name

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
_MERGED_ROWS = re.compile(rb'number-rows-spanned="(?!1")')


def read_workbook(
    path: Path, wanted: list[str], codes: Codes, sheet: str | int | None, decimal: str | None
) -> pd.DataFrame:
    """Read the given sheet, or else the visible one that holds the wanted columns."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    suffix = path.suffix.lower()
    with CalamineWorkbook.from_path(path) as book:
        every = book.sheet_names
        tables = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        visible = [about.name for about in tables if about.visible == SheetVisibleEnum.Visible]
        names = visible if sheet is None else [_sheet_name(path, sheet, visible, every)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=suffix != ".ods") for name in names}
    tops = {name: sheets[name].to_python(skip_empty_area=False, nrows=SEARCHED_ROWS) for name in names}
    found = {name: find_header([list(map(value_name, row)) for row in top], wanted) for name, top in tops.items()}
    headers = {name: header for name, header in found.items() if header}
    if not headers:
        raise DataError(f"{path.name} is empty.")
    most = max(header.hits for header in headers.values())
    best, *tied = [name for name, header in headers.items() if header.hits == most]
    if tied:
        raise DataError(
            f"The data could be on several sheets of {path.name}: {listing([best, *tied])}. Set sheet to one."
        )
    header, grid = headers[best], np.array(sheets[best].to_python(skip_empty_area=False), dtype=object)
    if suffix in (".xlsx", ".xlsm"):
        grid = _with_uncomputed(grid, path, every.index(best))
    if suffix == ".ods":
        _refuse_merged_rows(path, every.index(best))
    for (top, left), (bottom, right) in () if suffix == ".ods" else sheets[best].merged_cell_ranges:
        if header.row < top < grid.shape[0] and left < grid.shape[1]:
            grid[top : bottom + 1, left : right + 1] = grid[top, left]
    cells = grid[header.row + 1 :]
    texts = (cell for cell in cells[:SEARCHED_ROWS, header.named].flat if isinstance(cell, str))
    decimal = decimal or decimal_mark(texts, path.name, either=False)
    frame = pd.DataFrame(cells[:, : len(header.names)], columns=list(header.names), dtype=object)
    return cleaned(frame, path.name, codes, decimal)


def _sheet_name(path: Path, sheet: str | int, visible: list[str], every: list[str]) -> str:
    if isinstance(sheet, int) and 0 <= sheet < len(visible):
        return visible[sheet]
    # The command line gives a position as text. A sheet of that name comes first.
    known = {str(position): name for position, name in enumerate(visible)} | {name: name for name in every}
    if str(sheet) not in known:
        raise DataError(f"{path.name} has no sheet {sheet!r}. {suggest(str(sheet), every, 'sheets')}")
    return known[str(sheet)]


def _reaching(grid: Any, row: int, column: int) -> Any:
    """The grid, with empty cells added so that it holds this one."""
    more = ((0, max(0, row + 1 - grid.shape[0])), (0, max(0, column + 1 - grid.shape[1])))
    return np.pad(grid, more, constant_values="") if np.any(more) else grid


def _with_uncomputed(grid: Any, path: Path, position: int) -> Any:
    """Mark the formulas that no spreadsheet has computed, which calamine cannot tell from empty cells or zeros.

    Libraries that write workbooks store no result, or 0 for every formula and a request to compute them on opening.
    """
    with zipfile.ZipFile(path) as archive:
        book = XML(archive.read("xl/workbook.xml"))
        links = {link.get("Id"): link.attrib["Target"] for link in XML(archive.read("xl/_rels/workbook.xml.rels"))}
        link = next(value for key, value in book.findall("{*}sheets/*")[position].items() if key.endswith("}id"))
        content = archive.read(links[link][1:] if links[link].startswith("/") else f"xl/{links[link]}")
    if not _FORMULA.search(content):
        return grid
    cells = XML(content).iterfind("{*}sheetData/*/{*}c[@r]")
    formulas = [(cell, cell.findtext("{*}v")) for cell in cells if cell.find("{*}f") is not None]
    zeros = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None and all(value == "0" for _, value in formulas)
    for cell, value in reversed(formulas):  # the last first, so that the grid grows once
        if zeros or value is None or (not value and cell.get("t") != "str"):
            letters = cell.attrib["r"].rstrip("0123456789")
            row = int(cell.attrib["r"][len(letters) :]) - 1
            column = sum((ord(letter) - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters))) - 1
            if column < grid.shape[1]:
                grid = _reaching(grid, row, column)
                grid[row, column] = UNCOMPUTED
    return grid


def _refuse_merged_rows(path: Path, position: int) -> None:
    """Calamine reads all but the first row of an OpenDocument file's merged cell as empty."""
    with zipfile.ZipFile(path) as archive:
        sheets = re.split(rb"<table:table\s", archive.read("content.xml"))[1:]
    if _MERGED_ROWS.search(sheets[position]):
        raise DataError(f"{path.name} has cells merged across rows. Unmerge and fill them, or save it as .xlsx.")
