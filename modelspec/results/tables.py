"""The tables of a comparison, with a column for each model."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from modelspec.results import document
from modelspec.results.document import Block, Item, Items, Table, number, percent, sentence
from modelspec.results.summary import objections, reasons

if TYPE_CHECKING:
    from modelspec.results.comparison import Comparison

_PANEL_CHARACTERS = 88  # about what a page of LaTeX or a terminal holds
_Cells = Mapping[str, Mapping[str, tuple[str, ...]]]  # by model and then row: a cell, which may take several lines


def _panels(comparison: "Comparison", cells: _Cells) -> Iterator[list[str]]:
    """Split the models into groups that fit across a page, and start a new one where the regression changes."""
    labels = max((len(row) for column in cells.values() for row in column), default=0)
    widths = {n: max([len(n), *(len(x) for cell in column.values() for x in cell)]) + 4 for n, column in cells.items()}
    room = max(_PANEL_CHARACTERS - max(labels, 12), 48)
    groups: dict[frozenset[str], list[str]] = {}
    key: frozenset[str] = frozenset()
    for name in cells:
        if sum(widths.values()) > room and name in comparison.records:
            key = frozenset(comparison.records[name].regression.query("block == 'outcome'").index)
        groups.setdefault(key, []).append(name)
    # Models that each have their own regression are a sequence of adjustments, and belong side by side.
    for names in groups.values() if min(map(len, groups.values()), default=0) > 1 else [list(cells)]:
        count = math.ceil(sum(widths[name] for name in names) / room)
        size = math.ceil(len(names) / count)
        yield from (names[start : start + size] for start in range(0, len(names), size))


def _rows(cells: _Cells, names: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    rows: list[tuple[str, ...]] = []
    for label in dict.fromkeys(row for name in names for row in cells[name]):
        across = [cells[name].get(label, ()) for name in names]
        rows += itertools.zip_longest([label], *across, fillvalue="")
    return tuple(rows)


def _grouped(notes: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """Say each note once, after the names of the models that it applies to."""
    names: dict[str, list[str]] = {}
    for name, sentences in notes.items():
        for text in sentences:
            names.setdefault(text, []).append(name)
    return tuple(f"[{', '.join(who)}] {text}" for text, who in names.items())


def _estimate_cell(row: Mapping[Any, Any]) -> tuple[str, ...]:
    if row["status"] == "zeroed":
        return ("0",)
    if math.isnan(row["estimate"]):
        return (row["status"],)
    mark = "weak: " if row["status"] == "weak" else ""
    return (mark + number(row["estimate"], row["se"], 3), f"({number(row['se'], row['se'], 3) or '?'})")


def _footer(comparison: "Comparison", names: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    records = [comparison.records.get(name) for name in names]
    return (
        ("Method", *(record.method if record else "failed" for record in records)),
        ("Rows", *(f"{record.rows.total:,}" if record else "" for record in records)),
        ("Observed", *(f"{record.rows.observed:,}" if record else "" for record in records)),
        ("Objections", *(str(len(objections(record)) or "none") if record else "" for record in records)),
    )


def _cautions(comparison: "Comparison", name: str) -> list[str]:
    if name in comparison.errors:
        return [f"Failed: {comparison.errors[name].splitlines()[0]}"]
    record = comparison.records[name]
    selected = ["Standard errors take the selected terms as given."] if record.selection else []
    return [*reasons(record.regression.reset_index()), *selected, *objections(record)]


def scales(comparison: "Comparison") -> tuple[str, ...]:
    """A caution, when the models' coefficients are not in the same units."""
    if len({record.scale for record in comparison.records.values()}) < 2:
        return ()
    return ("The models differ in their outcome, link or event, so their coefficients are not on one scale.",)


def estimates(comparison: "Comparison") -> list[Block]:
    """Coefficients over their standard errors, with the verdict where there is no number."""
    cells: dict[str, dict[str, tuple[str, ...]]] = {name: {} for name in comparison.names}
    for name, record in comparison.records.items():
        cells[name] = {row["term"]: _estimate_cell(row) for row in record.regression.reset_index().to_dict("records")}
    return [
        Table(
            ("", *names),
            _rows(cells, names),
            footer=_footer(comparison, names),
            title="Estimates (standard errors)" + (", continued" if position else ""),
            notes=(
                *_grouped({name: _cautions(comparison, name) for name in names}),
                *(() if position else (*scales(comparison), *comparison.notes)),
            ),
        )
        for position, names in enumerate(_panels(comparison, cells))
    ]


def _cells(frame: pd.DataFrame, label: str, cell: Callable[[Any], tuple[str, ...]]) -> _Cells:
    return {
        str(name): {row[label]: ("-",) if math.isnan(row["estimate"]) else cell(row) for row in rows.to_dict("records")}
        for name, rows in frame.groupby("model", sort=False)
    }


def differences(comparison: "Comparison") -> list[Block]:
    """A table for each reference model."""

    def cell(row: Any) -> tuple[str, ...]:
        return (number(row["estimate"], row["se"], 3), f"({number(row['se'], row['se'], 3) or '?'})")

    blocks: list[Block] = []
    for reference, rows in comparison.differences.groupby("reference", sort=False):
        cells = _cells(rows, "term", cell)
        title = f"Differences from {reference} (standard errors of the differences)"
        blocks += [Table(("", *names), _rows(cells, names), title=title) for names in _panels(comparison, cells)]
    return blocks


def unanswered(comparison: "Comparison", *kinds: str) -> tuple[str, ...]:
    """Why some models could not answer the questions whose names start with one of `kinds`."""
    return _grouped(
        {
            result.name: [
                sentence(f"{asked}: {why}") for asked, why in result.unanswered.items() if asked.startswith(kinds)
            ]
            for result in comparison.results
        }
    )


def effects(comparison: "Comparison") -> list[Block]:
    """Means and average effects over their intervals."""

    def cell(row: Any) -> tuple[str, ...]:
        return (number(row["estimate"], row["se"], 3), document.interval(row["lower"], row["upper"], row["se"], 3))

    table = comparison.effects
    notes = list(unanswered(comparison, "Mean", "Effect"))
    if table["estimate"].isna().any():
        notes.append("A dash marks a quantity that depends on a coefficient which the model cannot report.")
    if any(comparison.records[name].method == "complete_case" for name in table["model"]):
        notes.append("A complete-case model averages over the rows with an outcome; the others over all rows.")
    cells = _cells(table, "quantity", cell)
    panels = list(_panels(comparison, cells)) if cells else []
    title = f"Average effects ({percent(comparison.level)} intervals)"
    return [
        Table(("", *names), _rows(cells, names), title=title, notes=tuple(notes) if names is panels[-1] else ())
        for names in panels
    ] or [document.Paragraph(note) for note in notes]


def sensitivity(comparison: "Comparison") -> list[Block]:
    """The tipping point of each curve."""
    rows = tuple(
        (
            result.name,
            curve.term,
            curve.parameter,
            f"{curve.curve['value'].min():.3g} to {curve.curve['value'].max():.3g}",
            "none in this range" if curve.tipping_point is None else f"{curve.tipping_point:.3g}",
        )
        for result in comparison.results
        for curve in result.sensitivity
    )
    meanings = _grouped({r.name: dict.fromkeys(s.meaning for s in r.sensitivity) for r in comparison.results})
    notes = (*meanings, *unanswered(comparison, "Sensitivity"))
    if not rows:
        return [document.Paragraph(note) for note in notes]
    title = "Tipping points: how far the assumption must fail to change the conclusion about a term"
    return [Table(("model", "term", "parameter", "range", "tipping point"), rows, 3, title=title, notes=notes)]


def criteria(comparison: "Comparison") -> list[Block]:
    """A ranking for each group of comparable models."""
    return [
        Table(
            ("model", "log-likelihood", "parameters", "AIC", "BIC", "rank"),
            tuple(
                (
                    r["model"],
                    f"{r['loglik']:.2f}",
                    f"{r['parameters']:g}",
                    f"{r['aic']:.2f}",
                    f"{r['bic']:.2f}",
                    f"{r['rank']:g}",
                )
                for r in rows.to_dict("records")
            ),
            title="Ranking by AIC, among models whose objectives are comparable",
        )
        for _, rows in comparison.criteria.groupby("group")
    ]


def checks(comparison: "Comparison") -> list[Block]:
    """Verdicts, by check and model."""
    cells = {
        name: {check.name: (check.verdict,) for check in record.checks}
        for name, record in comparison.records.items()
        if record.checks
    }
    return [
        Table(("", *names), _rows(cells, names), title="Verdicts of the checks")
        for names in (_panels(comparison, cells) if cells else ())
    ]


def assumptions(comparison: "Comparison") -> list[Block]:
    """What each model assumes, with models that assume the same thing together."""
    names: dict[str, list[str]] = {}
    for name, record in comparison.records.items():
        names.setdefault(record.assumption, []).append(name)
    return [Items(tuple(Item(", ".join(who), text) for text, who in names.items()))] if names else []


BUILDERS: Mapping[str, Callable[["Comparison"], list[Block]]] = {
    builder.__name__: builder for builder in (estimates, differences, effects, sensitivity, criteria, checks)
}


def overview(comparison: "Comparison") -> list[Block]:
    """What printing a comparison shows."""
    return [block for build in (estimates, differences, effects, sensitivity, criteria) for block in build(comparison)]
