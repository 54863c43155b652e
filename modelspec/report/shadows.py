"""The comparison of candidate shadows, as a table with its notes."""

import pandas as pd

from modelspec import thresholds
from modelspec.report.document import Table, number
from modelspec.report.render import render
from modelspec.report.serializing import to_csv, to_json


def _notes(frame: pd.DataFrame) -> list[str]:
    shift = (
        f"shift: how far the estimate moves if the candidate itself changes the log odds of responding by "
        f"{thresholds.SHADOW_DEPARTURE} "
        f"for each SD. It is fragile if that is over {thresholds.FRAGILE} SD of the outcome, or if the fit is weak."
    )
    notes = [shift]
    notes += [
        f"{name} is {row['status']}: {row['reason'].rstrip('.')}." for name, row in frame.iterrows() if row["reason"]
    ]
    if frame["contradicts"].any():
        notes.append("Two candidates that contradict each other cannot both be shadows.")
    elif len(frame) > 1:
        notes.append("No two contradict each other. That is no proof: related columns can fail in the same way.")
    return notes


def describe_shadows(frame: pd.DataFrame, style: str = "text") -> str:
    """The result of `shadows` as "text", "markdown", "latex", "html", "csv" or "json"."""
    if style in ("csv", "json"):
        plain = pd.DataFrame(frame).reset_index()
        return to_csv(plain) if style == "csv" else to_json({**frame.attrs, "candidates": plain})
    tail, rows = 50 * (1 - frame.attrs["level"]), []
    for name, row in frame.iterrows():
        numbers = [number(row[column]) for column in ("estimate", "se", "lower", "upper", "shift")]
        share = "" if pd.isna(row["partial_r2"]) else f"{row['partial_r2']:.3f}"
        rows.append((str(name), share, *numbers, "yes" if row["fragile"] else "no", row["contradicts"]))
    header = ("", "partial R2", "estimate", "se", f"{tail:g}%", f"{100 - tail:g}%", "shift", "fragile", "contradicts")
    title = (
        f"Nonrespondents' {frame.attrs['measure']}, by shadow; the respondents' is {number(frame.attrs['respondents'])}"
    )
    return render([Table(header, tuple(rows), title=title, notes=tuple(_notes(frame)))], style)
