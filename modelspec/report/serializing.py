"""Write frames and records as CSV and JSON, for programs to read."""

import json
import math
from typing import Any

import pandas as pd


def to_csv(frame: pd.DataFrame) -> str:
    """Full-precision CSV of a frame's columns. An apostrophe goes before text that a spreadsheet would evaluate."""

    def guard(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    return frame.map(guard).rename(columns=guard).to_csv(index=False, lineterminator="\n")


def jsonable(value: Any) -> Any:
    """Plain data that strict JSON can hold: a frame is a list of rows, NaN is null and infinity is "inf"."""
    match value:
        case pd.DataFrame():
            return jsonable(value.to_dict("records"))
        case dict():
            return {key: jsonable(item) for key, item in value.items()}
        case list() | tuple():
            return [jsonable(item) for item in value]
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
    return value


def to_json(value: Any) -> str:
    """Strict JSON of frames, mappings and lists."""
    return json.dumps(jsonable(value), indent=2, ensure_ascii=False, allow_nan=False) + "\n"
