"""The tables of a comparison, with a column for each model."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from modelspec.errors import UsageError
from modelspec.report import document
from modelspec.report.document import Block, Item, Items, Paragraph, Table, number, percent, sentence
from modelspec.report.paging import Cells, Grid
from modelspec.report.render import render
from modelspec.report.serializing import to_csv, to_json
from modelspec.report.summary import caution_notes, selection_notes, supplement_block
from modelspec.results.answers import SensitivityCurve
from modelspec.results.comparison import ComparisonResults
from modelspec.results.summary import Summary, regression


def _joined(names: Sequence[str]) -> str:
    return ("; " if any("," in name for name in names) else ", ").join(names)


def grouped(notes: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """Say each note once, after the names of the models that it applies to."""
    names: dict[str, list[str]] = {}
    for name, sentences in notes.items():
        for text in sentences:
            names.setdefault(text, []).append(name)
    return tuple(f"[{_joined(who)}] {text}" for text, who in names.items())


def _cells(frame: pd.DataFrame, label: str, cell: Callable[[Any, float], tuple[str, ...]]) -> Cells:
    """`cell` takes a row and the typical standard error of its label, so that all models get the same decimals."""
    typical = frame["se"].where(frame["se"] > 0).astype(float).groupby(frame[label]).median()
    return {
        str(name): {row[label]: cell(row, typical[row[label]]) for row in rows.to_dict("records")}
        for name, rows in frame.groupby("model", sort=False)
    }


def _with_error(row: Any, scale: float) -> tuple[str, ...]:
    status = row.get("status")
    if status == "zeroed" or row["estimate"] == row["se"] == 0:
        return ("0",)
    if math.isnan(row["estimate"]):
        return (status or "-",)
    scale = row["se"] if 0 < row["se"] < scale / 10 else scale  # an error must not be rounded to nothing
    mark = "weak: " if status == "weak" else ""
    return (mark + number(row["estimate"], scale, 3), f"({number(row['se'], scale, 3) or '?'})")


def _with_interval(row: Any, scale: float) -> tuple[str, ...]:
    if math.isnan(row["estimate"]):
        return (row["status"] if "term" in row else "-",)
    if row["se"] == 0:  # a penalty removed the term, and an interval of no width would claim certainty
        return (f"{row['estimate']:g}",)
    mark = "weak: " if row["status"] == "weak" else ""
    second = document.interval(row.get("bootstrap_lower", math.nan), row.get("bootstrap_upper", math.nan), scale, 3)
    limits = document.interval(row["lower"], row["upper"], scale, 3)
    return (mark + number(row["estimate"], scale, 3), limits, *([f"[{second[1:-1]}]"] if second else []))


def _dashes(rows: pd.DataFrame) -> list[str]:
    lacking = rows["estimate"].isna().any()
    return ["A dash stands for what depends on a coefficient that cannot be reported."] if lacking else []


def _facts(comparison: ComparisonResults) -> Cells:
    facts: dict[str, dict[str, tuple[str, ...]]] = {name: {"Method": ("failed",)} for name in comparison.errors}
    for name, record in comparison.records.items():
        facts[name] = {
            "Method": (record.method,),
            record.units: (f"{record.rows.total:,}",),
            "Observed": (f"{record.rows.observed:,}",),
            "Objections": (str(len(record.cautions.objections) or "none") if record.checks else "no checks",),
        }
    return facts


def _cautions(comparison: ComparisonResults, name: str) -> list[str]:
    if name in comparison.errors:
        return [f"Failed: {comparison.errors[name].splitlines()[0]}"]
    record = comparison.records[name]
    return [*caution_notes(record.cautions), *selection_notes(record)]


def _regressions(comparison: ComparisonResults) -> dict[str, frozenset[str]]:
    return {name: frozenset(record.terms) for name, record in comparison.records.items()}


def scales(records: Iterable[Summary]) -> tuple[str, ...]:
    """A caution, when the models' coefficients are not in the same units."""
    if len({record.scale for record in records}) < 2:
        return ()
    return ("The models differ in their outcome, link or event, so their coefficients are not on one scale.",)


def estimates(comparison: ComparisonResults, style: str) -> list[Block]:
    """Coefficients with their standard errors, and the verdict where there is no number."""
    cells = _cells(regression(comparison.estimates).reset_index(), "term", _with_error)

    def notes(names: Sequence[str]) -> tuple[str, ...]:
        return grouped({name: _cautions(comparison, name) for name in names})

    grid = Grid({name: cells.get(name, {}) for name in comparison.names}, _regressions(comparison), _facts(comparison))
    return grid.tables(
        style, "Estimates (standard errors)", notes, (*scales(comparison.records.values()), *comparison.notes)
    )


def bootstrap(comparison: ComparisonResults, style: str) -> list[Block]:
    """Coefficients with their percentile intervals."""
    if not (runs := comparison.bootstraps):
        return [Paragraph(note) for note in unanswered(comparison, "Bootstrap")]

    def notes(names: Sequence[str]) -> tuple[str, ...]:
        said = {name: _doubts(comparison, name) for name in names}
        for name in names:
            if faults := runs[name].faults():
                said[name].append(f"Replicates with no finite estimate: {faults}.")
            said[name] += runs[name].shortfall(comparison.level)
            if not runs[name].replicates.reselected:
                said[name] += selection_notes(comparison.records[name])
        return grouped(said)

    title = (
        f"Estimates ({percent(comparison.level)} percentile intervals, {comparison.provenance.replicates:,} replicates)"
    )
    rows = comparison.bootstrap
    grid = Grid(_cells(rows, "term", _with_interval), _regressions(comparison))
    return grid.tables(style, title, notes, unanswered(comparison, "Bootstrap"))


def differences(comparison: ComparisonResults, style: str) -> list[Block]:
    """A table for each reference model."""
    return [
        table
        # The status is that of the model's coefficient: its difference from the reference is not zero if it is zeroed.
        for reference, rows in comparison.differences.drop(columns="status").groupby("reference", sort=False)
        for table in Grid(_cells(rows, "term", _with_error), _regressions(comparison)).tables(
            style,
            f"Differences from {reference} (standard errors of the differences)",
            partial(_doubts_about, comparison),
            [*_doubts_about(comparison, [str(reference)]), *_dashes(rows)],
        )
    ]


def unanswered(comparison: ComparisonResults, *kinds: str) -> tuple[str, ...]:
    """Why some models could not answer the questions whose names start with one of `kinds`."""
    return grouped(
        {
            result.name: [
                sentence(f"{asked}: {why}") for asked, why in result.unanswered.items() if asked.startswith(kinds)
            ]
            for result in comparison.results
        }
    )


def _doubts(comparison: ComparisonResults, name: str) -> list[str]:
    """Why to distrust whatever is worked out from one model's coefficients."""
    record = comparison.records[name]
    weak = ["Some of its coefficients are only weakly determined."] if record.cautions.weak else []
    return [*weak, *(f"Objection by the check of {c.name}." for c in record.checks if c.verdict == "objection")]


def _doubts_about(comparison: ComparisonResults, names: Iterable[str]) -> tuple[str, ...]:
    return grouped({name: _doubts(comparison, name) for name in names})


def effects(comparison: ComparisonResults, style: str) -> list[Block]:
    """Means and average effects with their intervals."""
    table = comparison.effects
    last = list(unanswered(comparison, "Mean", "Quantile", "Effect"))
    if table.empty:
        return [Paragraph(note) for note in last]
    last += _dashes(table)
    if any(comparison.records[name].method == "complete_case" for name in table["model"]):
        last.append("A complete-case model averages over the rows with an outcome; the others over all rows.")
    if table["quantity"].str.contains("odds ratio").any():
        last.append("An odds ratio here is marginal: it compares two population shares, and is not exp(coefficient).")
    if "bootstrap_lower" in table:
        last.append("In square brackets: the bootstrap's percentile interval.")
    elif comparison.bootstraps:
        last.append("These intervals come from the standard errors, not from the bootstrap.")
    return Grid(_cells(table, "quantity", _with_interval), _regressions(comparison), fold=52).tables(
        style,
        f"Means and average effects ({percent(comparison.level)} Wald intervals)",
        lambda names: grouped({n: [*_doubts(comparison, n), *selection_notes(comparison.records[n])] for n in names}),
        last,
    )


def _solved_range(record: SensitivityCurve) -> str:
    solved = [0.0, record.tipping_point or 0.0, *record.curve.dropna(subset="estimate")["value"]]
    return f"{min(solved):.3g} to {max(solved):.3g}"


def sensitivity(comparison: ComparisonResults, _: str) -> list[Block]:
    """The tipping point of each curve, and the range over which it has a fit."""
    rows = tuple(
        (
            result.name,
            curve.term,
            curve.parameter,
            _solved_range(curve),
            "none in this range" if curve.tipping_point is None else f"{curve.tipping_point:.3g}",
        )
        for result in comparison.results
        for curve in result.sensitivity
    )
    meanings = grouped(
        {
            r.name: dict.fromkeys(t for s in r.sensitivity for t in (s.meaning, s.conclusion) if t)
            for r in comparison.results
        }
    )
    notes = (*meanings, *_doubts_about(comparison, (row[0] for row in rows)), *unanswered(comparison, "Sensitivity"))
    if not rows:
        return [Paragraph(note) for note in notes]
    title = "Tipping points: how far the assumption must fail to change the conclusion about a term"
    return [Table(("model", "term", "parameter", "range", "tipping point"), rows, 3, title=title, notes=notes)]


def answers(comparison: ComparisonResults, _: str) -> list[Block]:
    """Tests, confidence sets and tipping points, with a table for each model."""
    blocks: list[Block] = [
        supplement_block(replace(each, title=f"[{result.name}] {each.title}", notes=(*each.notes, *doubts)))
        for result in comparison.results
        for doubts in [_doubts(comparison, result.name) if result.record else []]
        for each in result.supplements
    ]
    return blocks + [Paragraph(note) for note in unanswered(comparison, "Test", "Confidence set", "Tipping")]


def criteria(comparison: ComparisonResults, _: str) -> list[Block]:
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
            notes=_doubts_about(comparison, rows["model"]),
        )
        for _, rows in comparison.criteria.groupby("group")
    ]


def checks(comparison: ComparisonResults, style: str) -> list[Block]:
    """Verdicts, by check and model."""
    records = comparison.records
    cells = {name: {c.name: (c.verdict,) for c in record.checks} for name, record in records.items() if record.checks}

    def notes(names: Sequence[str]) -> tuple[str, ...]:
        said = ("objection", "note")
        return grouped({n: [f"{c.name}: {c.message}" for c in records[n].checks if c.verdict in said] for n in names})

    return Grid(cells).tables(style, "Verdicts of the checks", notes) if cells else []


def assumptions(comparison: ComparisonResults) -> list[Block]:
    """What each model assumes, with models that assume the same thing together."""
    names: dict[str, list[str]] = {}
    for name, record in comparison.records.items():
        names.setdefault(record.assumption, []).append(name)
    return [Items(tuple(Item(_joined(who), text) for text, who in names.items()))] if names else []


BUILDERS: Mapping[str, Callable[[ComparisonResults, str], list[Block]]] = {
    builder.__name__: builder for builder in (estimates, bootstrap, differences, effects, sensitivity, criteria, checks)
}


def overview(comparison: ComparisonResults, style: str) -> list[Block]:
    """What printing a comparison shows."""
    builders = (estimates, bootstrap, differences, effects, answers, sensitivity, criteria)
    return [block for build in builders for block in build(comparison, style)]


def export(comparison: ComparisonResults, table: str, style: str) -> str:
    """One of `BUILDERS` as "text", "markdown" or "latex", or its frame as "csv" or "json"."""
    if not isinstance(table, str) or table not in BUILDERS:
        raise UsageError(f"There is no table {table!r}. Use one of {', '.join(BUILDERS)}.")
    frame = getattr(comparison, table)
    if style in ("csv", "json"):
        return to_csv(frame) if style == "csv" else to_json(frame)
    if frame.empty:
        raise UsageError(f"This comparison has no {table} to show.")
    return render(BUILDERS[table](comparison, style), style)
