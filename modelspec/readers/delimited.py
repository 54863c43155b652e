"""CSV, TSV and their kin."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import pandas as pd

from modelspec.errors import DataError
from modelspec.readers.cleaning import cleaned, decimal_mark, numbers_if_lossless
from modelspec.readers.codes import MISSING, Codes
from modelspec.readers.header import SEARCHED_ROWS, Header, find_header, header_of
from modelspec.readers.values import DOUBTFUL, NUMERAL, floats_merge

_COMPRESSED: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = ("\t", ";", ",", "|")
_MARKED = re.compile("[0-9][.,][0-9]")
_SAMPLE = 1_000_000  # characters read to find the separator, the header and the decimal mark
_SAMPLE_CELLS = 20_000
_SAMPLE_ROWS = 10_000  # read to find the columns that may hold codes
_REPEATED_SHARE = 0.1


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: Header
    lines_above: int  # above the data, the header's included
    cells: Iterator[str]  # the first of the data, parsed on demand


def read_delimited(
    path: Path,
    wanted: list[str],
    codes: Codes,
    *,
    labels: list[str] | None,
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
) -> pd.DataFrame:
    """Read a text file, finding whichever of the separator and the decimal mark is None."""
    separator = "\t" if separator in ("tab", "\\t") else separator
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise DataError(f'The separator is one character, such as ";", or "tab"; not {separator!r}.')
    opener = _COMPRESSED.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig") as file:
            return _read(file, path.name, wanted, codes, labels=labels, separator=separator, decimal=decimal)
    except UnicodeError:
        raise DataError(
            f'{path.name} is not text in the {encoding or "UTF-8"} encoding. Save it as "CSV UTF-8", or set encoding: '
            '"cp1252" for Windows CSV, "utf-16" for "Unicode text". Other formats need their extension, such as .xlsx.'
        ) from None
    except LookupError:
        raise DataError(f'There is no encoding {encoding!r}. Usual ones are "utf-8", "cp1252" and "utf-16".') from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(f'{path.name} has a quote (") that is never closed, or is not a table ({error}).') from None
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{path.name} is damaged ({error}). Save it again.") from None


def _read(
    file: IO[str],
    name: str,
    wanted: list[str],
    codes: Codes,
    *,
    labels: list[str] | None,
    separator: str | None,
    decimal: str | None,
) -> pd.DataFrame:
    lines = file.readlines(_SAMPLE)
    if any("\0" in line for line in lines):
        raise DataError(f'{name} holds NUL bytes, so it is damaged, not text, or needs encoding set to "utf-16".')
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    layouts = [layout for mark in separator or _SEPARATORS if (layout := _layout(lines, mark, wanted))]
    if not layouts:
        raise DataError(f"{name} is empty.")
    layout = max(layouts, key=lambda layout: (*layout.header.merit, len(layout.header.names)))
    # Titles and names hold spaces too, so spaces separate only if that alone finds every wanted column.
    if separator is None and layout.header.hits < len(wanted):
        spaced = _layout(lines, " ", wanted)
        layout = spaced if spaced and spaced.header.hits == len(wanted) else layout
    decimal = decimal or decimal_mark(islice(layout.cells, _SAMPLE_CELLS), name, either=False)
    _check_rows(file, name, layout)
    doubtful: dict[int, pd.Series] = {}
    if decimal is None and layout.separator == ";" and any(map(_MARKED.search, _data_lines(file, layout))):
        decimal, doubtful = _search_for_mark(_parse(file, layout, None, as_text=layout.header.named), name, wanted)
    coded = [] if labels == [] else _coded(file, layout, decimal, labels)
    # Where NA may be a level, `cleaned` decides column by column.
    missing = set(MISSING).difference(code.rpartition("=")[2].strip() for code in codes.not_missing)
    frame = _parse(file, layout, decimal, as_text=coded, missing=missing)
    for at in coded:
        frame.isetitem(at, numbers_if_lossless(frame.iloc[:, at], decimal))
    for at, texts in doubtful.items():
        frame.isetitem(at, texts.array)
    return cleaned(frame, name, codes, decimal)


def _search_for_mark(texts: pd.DataFrame, name: str, wanted: list[str]) -> tuple[str | None, dict[int, pd.Series]]:
    """The decimal mark that any cell proves. With no proof, the columns that need one, marked as unusable."""
    cells = [texts.iloc[:, at].dropna().astype(str).unique() for at in range(texts.shape[1])]
    decimal, doubtful = decimal_mark(chain.from_iterable(cells), name, either=False), {}
    for at, column in enumerate(() if decimal else header_of(texts, wanted)):
        try:
            decimal_mark(cells[at], name, either=True)
        except DataError:
            if column in wanted or not wanted:
                raise
            doubtful[at] = texts.iloc[:, at].str.replace(r"(?<=[0-9][.,][0-9]{3})\s*$", DOUBTFUL, regex=True)
    return decimal, doubtful


def _parse(
    file: IO[str],
    layout: _Layout,
    decimal: str | None,
    rows: int | None = None,
    as_text: Iterable[int] = (),
    *,
    missing: Iterable[str] = MISSING,
) -> pd.DataFrame:
    header = layout.header
    positions = range(header.named[-1] + 1)
    try:
        frame = pd.read_csv(
            _data_lines(file, layout),
            sep=layout.separator,
            header=None,
            names=positions,
            usecols=positions,
            index_col=False,
            nrows=rows,
            dtype=dict.fromkeys(as_text, object),
            decimal=decimal or ".",
            skipinitialspace=True,
            skip_blank_lines=len(header.names) > 1,
            keep_default_na=False,
            na_values=list(missing),
            low_memory=False,
        )
    except pd.errors.EmptyDataError:
        frame = pd.DataFrame(columns=positions)
    return frame.set_axis(list(header.names[: len(positions)]), axis=1)


def _coded(file: IO[str], layout: _Layout, decimal: str | None, labels: list[str] | None) -> list[int]:
    """The positions of the numeric columns whose spelling matters: `labels`, or if None those that look like codes.

    Reading every column as text would take several times as long.
    """
    sample = _parse(file, layout, decimal, _SAMPLE_ROWS)
    numeric = [at for at, dtype in enumerate(sample.dtypes) if dtype.kind in "fiu" and layout.header.names[at]]
    if labels is not None:
        names = header_of(sample, labels)
        return [at for at in numeric if names[at] in labels]
    texts = _parse(file, layout, decimal, _SAMPLE_ROWS, as_text=layout.header.named)
    whole_file = len(sample) < _SAMPLE_ROWS
    return [at for at in numeric if _may_be_codes(texts.iloc[:, at].dropna(), whole_file)]


def _may_be_codes(texts: pd.Series, whole_file: bool) -> bool:
    if floats_merge(text.replace(",", ".") for text in texts.unique()):
        return True
    if whole_file or texts.nunique() >= (1 - _REPEATED_SHARE) * len(texts):
        return False
    return not texts.str.fullmatch("0|-?[1-9][0-9]*").all()


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of lines read so far."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, row


def _layout(lines: list[str], separator: str, wanted: list[str]) -> _Layout | None:
    rows = _rows(lines, separator)
    first: list[tuple[int, list[str]]] = []
    # Under a wrong separator, a wide line is one field too long to read. Under the right one, the error comes later.
    with suppress(csv.Error):
        first.extend(islice(rows, SEARCHED_ROWS))
    header = find_header([row for _, row in first], wanted)
    if header is None:
        return None
    cells = (cell for _, row in chain(first[header.row + 1 :], rows) for cell in row)
    return _Layout(separator, header, first[header.row][0], cells)


def _data_lines(file: IO[str], layout: _Layout) -> IO[str]:
    file.seek(0)
    for _ in range(layout.lines_above):
        file.readline()
    return file


def _check_rows(file: IO[str], name: str, layout: _Layout) -> None:
    """Refuse a row that is longer or shorter than the header, or that has swallowed others between stray quotes."""
    width, needed = len(layout.header.names), layout.header.named[-1] + 1
    shapes = {(line.count(layout.separator), line.count('"') % 2) for line in _data_lines(file, layout)}
    # A run of spaces is one separator, so their count proves nothing.
    if layout.separator != " " and shapes <= {(width - 1, 0)}:
        return
    line = 0
    for end, row in _rows(_data_lines(file, layout), layout.separator):
        start, line = line + 1, end
        if end > start and _are_rows(layout.separator.join(row), layout.separator, needed):
            raise DataError(
                f'Line {layout.lines_above + start} of {name} opens a quote (") that is never closed on that line, so '
                f"the rows down to line {layout.lines_above + end} would be read as one value. Remove the quote, or "
                'put the whole value in quotes and double those inside it ("").'
            )
        if (len(row) < needed and "".join(row).strip()) or "".join(row[width:]).strip():
            advice = (
                "Remove it if it is a note, or give it every field."
                if len(row) < needed
                else f"Put values that hold {layout.separator!r} in quotes, and give every column a name."
            )
            if line == 1 and len(row) == width + 1 and row[0] == "1":
                advice = "If R's write.table numbered the rows, save it again with row.names = FALSE."
            raise DataError(
                f"Line {layout.lines_above + line} of {name} has {len(row)} field{'s' * (len(row) > 1)}, but the "
                f"header on line {layout.lines_above} has {needed}: {layout.separator.join(row)[:60]!r}. {advice}"
            )


def _are_rows(text: str, separator: str, width: int) -> bool:
    """Whether the lines of one record look like rows: each as wide as the table, with numbers where the first has."""
    first, *rest = [line.split(separator) for line in text.split("\n") if line.strip()] or [[]]
    numeric = [at for at, cell in enumerate(first[:width]) if NUMERAL.fullmatch(cell.replace(",", "."))]
    alike = sum(
        len(row) >= width
        and all(row[at].strip() in MISSING or NUMERAL.fullmatch(row[at].replace(",", ".")) for at in numeric)
        for row in rest
    )
    return len(first) >= width and 2 * alike >= len(rest) > 0
