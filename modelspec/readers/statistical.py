"""Stata, SPSS and SAS files, through ReadStat, which is imported only when needed."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from modelspec.errors import DataError
from modelspec.readers.codes import Codes, without_codes
from modelspec.readers.header import name_key
from modelspec.readers.values import value_name

STATISTICAL = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
ENCODED = tuple(suffix for suffix in STATISTICAL if suffix != ".por")  # a portable file has its own character table

_TRANSPORT_RECORD = 80  # bytes
_TRANSPORT_MEMBER = b"HEADER RECORD*******MEMB"  # starts each data set, in versions 5 and 8

# By program: the formats that mark a number as a date or a time, with the seconds in its unit and its origin.
_STATA = ((r"%-?t?d.*", 86_400, "1960-01-01"), (r"%-?t[cC].*", 0.001, "1960-01-01"))
_SPSS = ((r"([AEJS]?DATE|DATETIME|YMDHMS|[MQW]{1,2}[OK]?YR)[\d.]*", 1, "1582-10-14"), (r"[DM]?TIME[\d.]*", 1, None))
_SAS = (
    (r"(DATETIME|DATEAMPM|MDYAMPM|(E|B|IS)8601DT)[\d.]*", 1, "1960-01-01"),
    (
        r"(DATE|WEEKDAT[EX]|WORDDAT[EX]|MONYY|(MMDDYY|DDMMYY|YYMMDD)[BCDNPS]?|(E|B|IS)8601DA)[\d.]*",
        86_400,
        "1960-01-01",
    ),
    (r"(TIME|TIMEAMPM|HHMM|TOD|(E|B|IS)8601TM)[\d.]*", 1, None),
)
_DATES = {"dta": _STATA, "sav": _SPSS, "por": _SPSS, "sas7bdat": _SAS, "xport": _SAS}


def read_statistical(path: Path, wanted: list[str], codes: Codes, encoding: str | None) -> pd.DataFrame:
    """Declared missing values become NaN, and a column in which every value has a label becomes categorical.

    `attrs["labels"]` has each column's label, and `attrs["value_labels"]` its values' labels by their codes as text.
    """
    import pyreadstat

    kind = STATISTICAL[path.suffix.lower()]
    if kind == "xport":
        _check_transport(path)
    # ReadStat's own conversion fails the whole file for one date in single precision, or one past the year 9999.
    options = {"disable_datetime_conversion": True} | ({"encoding": encoding} if encoding else {})
    frame, metadata = getattr(pyreadstat, f"read_{kind}")(str(path), **options)
    value_labels = metadata.variable_value_labels
    if kind == "por":
        _refuse_lost_letters(path, frame, value_labels, wanted)
    # ReadStat widens Stata's floats, and a code must be rounded as they were.
    singles = [name for name, stored in metadata.readstat_variable_types.items() if stored == "float"]
    frame = without_codes(frame.astype(dict.fromkeys(singles, "float32")), codes).astype(dict.fromkeys(singles, float))
    for name, shown in metadata.original_variable_types.items():
        for pattern, seconds, origin in _DATES[kind]:
            if re.fullmatch(pattern, shown or "") and metadata.readstat_variable_types[name] != "string":
                frame[name] = _dates(frame[name].to_numpy(float, na_value=np.nan) * seconds, origin)
    for name, labels in value_labels.items():
        frame[name] = _labelled(frame[name], labels, codes.of(name).missing)
    frame.attrs = {
        "labels": {name: label for name, label in metadata.column_names_to_labels.items() if label},
        "value_labels": {
            name: {value_name(code): label for code, label in labels.items()} for name, labels in value_labels.items()
        },
    }
    return frame


def _dates(seconds: Any, origin: str | None) -> Any:
    """Times since the origin, or durations if there is none. Those outside the calendar are missing."""
    start = np.datetime64(origin or "1970-01-01", "ms")
    first, last = ((np.datetime64(day) - start) / np.timedelta64(1, "s") for day in ("0001-01-01", "9999-12-31"))
    spans = np.round(1000 * np.where((seconds >= first) & (seconds <= last), seconds, np.nan)).astype("m8[ms]")
    return start + spans if origin else spans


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
    keys = set(map(name_key, wanted))
    for name in (name for name in frame.columns if name_key(name) in keys or not wanted):
        for value in frame[name].unique():
            text = labels.get(name, {}).get(value, value)
            if "\ufffd" in f"{value}{text}":
                raise DataError(
                    f"In {path.name}, `{name}` has letters that cannot be read from a .por file, as in {text[:60]!r}. "
                    "Save the data as a .sav file."
                )


def _labelled(column: pd.Series, labels: Mapping[Any, str], codes: Sequence[str]) -> pd.Series:
    absent = [value for value, label in labels.items() if label in codes]
    column = column.mask(column.isin(absent if "" in labels else [*absent, ""]))
    values = sorted(column.dropna().unique().tolist())
    names = [labels.get(value) for value in values]
    if not all(names) or len(set(names)) < len(names):
        return column
    return column.map(labels).astype(pd.CategoricalDtype(names))
