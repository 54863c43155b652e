"""The table for a paper: labelled rows, a column of estimates with intervals for each model, and footnotes."""

import itertools
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from modelspec.errors import UsageError
from modelspec.grammar.mistakes import listing, suggest
from modelspec.report import document
from modelspec.report.document import Table, footnote_mark, percent, sentence
from modelspec.report.paging import ROOM, parts
from modelspec.report.summary import errors_in_words, selection_notes
from modelspec.report.tables import scales
from modelspec.results.coding import Piece, term_name
from modelspec.results.comparison import ComparisonResults, TableOptions
from modelspec.results.summary import REGRESSION_BLOCKS, Summary, regression

_BASELINES = {
    "odds ratio": "odds",
    "risk ratio": "risk",
    "rate ratio": "rate",
    "hazard ratio": "cumulative hazard",
    "ratio of means": "mean",
    "ratio of geometric means": "geometric mean",
}
_NAME = re.compile(r"""(?:"[^"]*")|`([^`]*)`|([^\W\d][\w.]*+)(?![(=])""")
_LINES_ON_A_PAGE = 36  # of the article class, with room for a caption and notes


@dataclass(frozen=True)
class Row:
    """One line of the table. `terms` gives each model's coefficient, and `references` the models that lack one."""

    label: str
    group: str  # the heading that it is indented under, if any
    pieces: tuple[Piece, ...]
    terms: Mapping[str, str]
    references: tuple[str, ...] = ()


class Publication:
    """The chosen models and rows of a comparison, on the chosen scale. Wrong options are refused at once."""

    def __init__(self, comparison: ComparisonResults, options: TableOptions) -> None:
        self.comparison, self.options = comparison, options
        self.headings = options.models or {name: name for name in comparison.names}
        results = [comparison.result(name) for name in self.headings]
        self.records = {result.name: result.record for result in results if result.record}
        if not self.records:
            raise UsageError("No model of this table has a fit.")
        for name, record in self.records.items():
            if options.exponentiate and record.coding.ratio is None:
                raise UsageError(no_ratio(name, record.family, record.link, record.response))
            if options.intervals == "bootstrap" and name not in comparison.bootstraps:
                raise UsageError(f"{name or 'The fit'} has no bootstrap to take the intervals from.")
        self.labels = {key: text for r in self.records.values() for key, text in r.coding.labels.items()}
        self.labels |= options.labels
        self.rows = list(self._rows())
        numbers = regression(comparison.estimates).reset_index()
        if options.intervals == "bootstrap":
            numbers = numbers.assign(lower=numbers["bootstrap_lower"], upper=numbers["bootstrap_upper"])
        if options.exponentiate:
            with np.errstate(over="ignore"):
                numbers = numbers.assign(**{name: np.exp(numbers[name]) for name in ("estimate", "lower", "upper")})
        self.numbers: dict[tuple[str, str], Any] = {(n["model"], n["term"]): n for n in numbers.to_dict("records")}

    # Rows

    def _variable(self, piece: Piece) -> str:
        """A variable's label, or else the factor with its columns' labels written in."""

        def labelled(match: re.Match[str]) -> str:
            return self.labels.get(match[1] or match[2] or "", match[0])

        inner = piece.variable[2:-1] if piece.variable.startswith("I(") else piece.variable
        return self.labels.get(piece.variable) or (_NAME.sub(labelled, inner) if "(" in piece.variable else inner)

    def _level(self, piece: Piece) -> str:
        if piece.level is None:
            return f"Term {piece.basis}"
        keys = (f"{piece.variable}[T.{piece.level}]", f"{piece.variable}[{piece.level}]")
        return next((self.labels[key] for key in keys if key in self.labels), piece.level)

    def _row(self, pieces: tuple[Piece, ...], terms: Mapping[str, str], references: tuple[str, ...] = ()) -> Row:
        variables = " × ".join(map(self._variable, pieces))
        levels = " × ".join(self._level(piece) for piece in pieces if piece.level is not None or piece.basis)
        label = levels or variables or "Intercept"
        if self.options.exponentiate and not pieces:
            kinds = {_BASELINES.get(self.records[name].coding.ratio or "", "value") for name in terms}
            label += f" (baseline {' or '.join(sorted(kinds))})"
        label = next((self.labels[term] for term in terms.values() if term in self.labels), label)
        return Row(label, variables if levels else "", pieces, terms, references)

    def _rows(self) -> Iterator[Row]:
        """Coefficients in the models' order, with the columns of one term together and each reference in its place."""
        named: dict[str, dict[tuple[Piece, ...], dict[str, str]]] = {}
        references: dict[tuple[Piece, ...], list[str]] = {}
        for name, record in self.records.items():
            for term in record.terms if self.options.exponentiate else record.regression.index:
                pieces = record.coding.pieces.get(term, (Piece(term),))
                group = named.setdefault(term_name(pieces), {})
                key = tuple(replace(piece, reference=None) for piece in pieces)
                if name in group.get(key, {}):  # as in g + C(g)
                    key = (Piece(term),)
                group.setdefault(key, {})[name] = term
                if len(pieces) == 1 and pieces[0].reference is not None:
                    base = (Piece(pieces[0].variable, pieces[0].reference),)
                    group.setdefault(base, {})
                    references.setdefault(base, []).append(name)
        for wanted in self.options.terms or named:
            if wanted not in named:
                raise UsageError(f"The table has no term `{wanted}`. {suggest(wanted, named, 'terms')}")
            order = [level for r in self.records.values() for level in r.coding.levels.get(wanted, ())]
            for key in sorted(
                named[wanted], key=lambda k: order.index(k[0].level) if k and k[0].level in order else -1
            ):
                yield self._row(key, named[wanted][key], tuple(references.get(key, ())))

    def measure(self, name: str) -> str:
        """What one model's column holds."""
        record = self.records.get(name) or next(iter(self.records.values()))  # a failed model follows the first
        ratio = record.coding.ratio if self.options.exponentiate else None
        return (ratio or "estimate").capitalize()

    def frame(self) -> pd.DataFrame:
        """A row for each cell that holds a coefficient or a reference level, at full precision."""
        null = {"estimate": float(self.options.exponentiate), "status": "reference", "reason": ""}
        cells = [
            (self.numbers[name, row.terms[name]] if name in row.terms else null)
            | {"model": self.headings[name], "variable": row.group or row.label, "level": row.group and row.label}
            | {"measure": self.measure(name).lower(), "objections": " ".join(record.cautions.objections)}
            for name, record in self.records.items()
            for row in self.rows
            if name in row.terms or name in row.references
        ]
        first = ["model", "variable", "level", "term", "measure"]
        last = ["estimate", "lower", "upper", "pvalue", "status", "reason", "objections"]
        return pd.DataFrame(cells).reindex(columns=first + last)

    # Cells

    def _places(self, row: Row) -> int:
        """Those asked for, or else two, and more where the row's narrowest interval needs them."""
        if self.options.digits is not None:
            return self.options.digits
        widths = [(n["upper"] - n["lower"]) / 2 for n in (self.numbers[key] for key in row.terms.items())]
        return max([2, *(-math.floor(math.log10(width)) for width in widths if 0 < width < 1)])

    def _number(self, value: float, places: int) -> str:
        if not math.isfinite(value):
            return "?" if math.isnan(value) else "∞" if value > 0 else "-∞"
        if abs(value) >= 1e9 or (places > 6 and self.options.digits is None):
            return f"{value:.2e}"
        if self.options.exponentiate and value > 0 and round(value, places) == 0:  # a ratio of 0 would be another claim
            return f"<{10.0**-places:.{places}f}"
        return f"{value:z.{places}f}"

    def cell(self, name: str, row: Row) -> tuple[str, str]:
        """The estimate, or the words in its place, and the interval."""
        if name not in row.terms:
            return ("Reference" if name in row.references else "", "")
        found, places = self.numbers[name, row.terms[name]], self._places(row)
        if found["status"] == "zeroed" or math.isnan(found["estimate"]):
            return ("not selected" if found["status"] == "zeroed" else found["status"], "")
        estimate, lower, upper = (self._number(found[key], places) for key in ("estimate", "lower", "upper"))
        return (estimate, f"({lower}, {upper})")

    def _status(self, name: str, row: Row) -> list[str]:
        found = self.numbers.get((name, row.terms.get(name, "")), {"status": "ok"})
        if found["status"] == "zeroed":
            return ["The penalty set the coefficient to 0."]
        because = f", because {found['reason']}" if found.get("reason") else ""
        return [] if found["status"] == "ok" else [sentence(found["status"].capitalize() + because)]

    def _cautions(self, name: str) -> list[str]:
        """What concerns a whole column: objections, and the statuses whose reason no cell of the table gives."""
        if name not in self.records:
            return [sentence(f"No fit: {self.comparison.errors[name].splitlines()[0]}")]
        record, shown = self.records[name], {row.terms.get(name) for row in self.rows}
        params = record.params[~record.params["status"].isin(["ok", "zeroed"])]
        said = params["reason"][params["block"].isin(REGRESSION_BLOCKS) & params["term"].isin(shown)]
        hidden = params[~params["reason"].isin(said)]
        statuses = [
            sentence(f"{listing(rows['term'])} ({block} model): {status}" + (f", because {why}" if why else ""))
            for (block, status, why), rows in hidden.groupby(["block", "status", "reason"], sort=False)
        ]
        return [*record.cautions.objections, *statuses, *selection_notes(record)]

    def _remarks(self, names: Sequence[str], rows: Sequence[Row]) -> Iterator[str]:
        """The notes that need no mark."""
        records = [self.records[name] for name in names if name in self.records]

        def by_model(words: Callable[[Summary], str]) -> str:
            kinds: dict[str, list[str]] = {}
            for name in (name for name in names if name in self.records):
                kinds.setdefault(words(self.records[name]), []).append(self.headings[name])
            return "; ".join(f"for {', '.join(who)}, " * (len(kinds) > 1) + kind for kind, who in kinds.items())

        wald = "Wald p-values" if self.options.intervals == "bootstrap" else "Wald intervals"
        words = [f"Outcome: {by_model(self._outcome)}.", "CI: confidence interval."]
        if self.options.intervals == "bootstrap":
            replicates = max(len(run.replicates.draws) for run in self.comparison.bootstraps.values())
            words.append(f"Percentile intervals from {replicates:,} bootstrap replicates.")
        if self.options.intervals == "wald" or self.options.pvalues:
            words.append(f"{wald}. Standard errors: {by_model(errors_in_words)}.")
        if self.options.exponentiate:
            words += self._ratio_remarks(records, rows)
        if records:
            yield " ".join(words)
        if len(self.headings) == 1:
            yield from (record.assumption for record in records)
        yield from scales(self.records.values())
        yield from (note for note in self.comparison.notes if not note.startswith("No difference"))

    def _outcome(self, record: Summary) -> str:
        event, visit = "" if record.event is None else f" = {record.event}", f" at {record.visit}" * bool(record.visit)
        return self._variable(Piece(record.response)) + event + visit

    def _ratio_remarks(self, records: Sequence[Summary], rows: Sequence[Row]) -> Iterator[str]:
        """Where the exponential is not the ratio that heads its column."""
        coded = [r.coding.pieces.get(t, ()) for r in records for row in rows for t in set(row.terms.values())]
        if any(record.family == "ordinal" for record in records):
            yield "A ratio above 1 favours the higher categories."
        if any(len(row.pieces) > 1 for row in rows):
            yield "A product's entry is a ratio of ratios."
            yield "The entry of a variable in a product holds where the other is 0 or at its reference level."
        if any(piece.basis for row in rows for piece in row.pieces):
            yield "The terms of a polynomial or spline have a meaning only together."
        if any(piece.level is not None and piece.reference is None for pieces in coded for piece in pieces):
            yield "Where a variable has no reference level, an entry holds within its level and compares no levels."

    # Pages

    def _table(self, names: Sequence[str], rows: Sequence[Row], stacked: bool, label_width: int) -> Table:
        notes: dict[str, str] = {}

        def marks(sentences: Sequence[str]) -> str:
            return "\N{THIN SPACE}".join(notes.setdefault(text, footnote_mark(len(notes))) for text in sentences)

        def line(label: str, cells: Sequence[tuple[str, str]]) -> tuple[str, ...]:
            return (label, *(text for pair in cells for text in pair[: 1 + self.options.pvalues]))

        heads = [(self.headings[name], marks(self._cautions(name))) for name in names]
        level, single = f"({percent(self.comparison.level)} CI)", not any(self.headings.values())
        header = [
            (f"{self.measure(n)} {level}" + mark * single, "p") for n, (_, mark) in zip(names, heads, strict=True)
        ]
        body: list[tuple[str, ...]] = []
        indented, group = [], ""
        for row in rows:
            if row.group and row.group != group:
                body.append(line(row.group, [("", "")] * len(names)))
            if group := row.group:
                indented.append(len(body))
            cells = []
            for name in names:
                text = ("\n" if stacked else " ").join(filter(None, self.cell(name, row)))
                chance = self.numbers.get((name, row.terms.get(name, "")), {}).get("pvalue", math.nan)
                cells.append((text + marks(self._status(name, row)), document.pvalue(chance)))
            body.append(line(row.label, cells))
        footer = tuple(
            line(label, [(f"{getattr(self.records[n].rows, key):,}" if n in self.records else "", "") for n in names])
            for label, key in (
                (" or ".join(dict.fromkeys(r.units for r in self.records.values())).capitalize(), "total"),
                ("With the outcome", "observed"),
            )
        )
        return Table(
            line(
                "",
                [
                    ("\n(".join(textwrap.fill(part, 15) for part in text.split(" (")) if stacked else text, p)
                    for text, p in header
                ],
            ),
            tuple(body),
            footer=footer,
            notes=(*self._remarks(names, rows), *(f"{mark} {text}" for text, mark in notes.items())),
            caption=self.options.caption or "",
            spanners=() if single else tuple((name + mark, 1 + self.options.pvalues) for name, mark in heads),
            indented=frozenset(indented),
            label_width=label_width,
        )

    def _rows_of(self, names: Sequence[str]) -> list[Row]:
        return [row for row in self.rows if {*row.terms, *row.references} & {*names}] or self.rows

    def tables(self, style: str) -> list[Table]:
        """The fewest tables that each fit a page. Intervals go under their estimates if that saves one."""
        names = list(self.headings)
        forms = [(False, 44), (False, 28)] + [(True, 28), (True, 18)] * (style != "markdown")
        for count, (stacked, width) in itertools.product(range(1, len(names) + 1), forms):
            pages = [(part, self._table(part, self._rows_of(part), stacked, width)) for part in parts(names, count)]
            if all(table.width <= ROOM[style] for _, table in pages):
                break
        tables = []
        for part, table in pages:  # LaTeX alone cannot break a table between pages
            lines = sum(max(1 + ("\n" in "".join(row)), math.ceil(len(row[0]) / width)) for row in table.rows)
            count = math.ceil(lines / _LINES_ON_A_PAGE) if style == "latex" else 1
            tables += [self._table(part, rows, stacked, width) for rows in parts(self._rows_of(part), count)]
        return [replace(table, continued=position > 0) for position, table in enumerate(tables)]


def no_ratio(name: str, family: str | None, link: str | None, response: str) -> str:
    """Why a model's coefficients cannot be exponentiated."""
    model = f"a {family} model of {response} with the {link} link" if family else "a model of custom moments"
    others = ", or leave the model out with models=" if name else ""
    return (
        f"The exponential of a coefficient has no meaning in {name + ', ' if name else ''}{model}. It is a ratio under "
        f"a logit or log link, or for an outcome written as log(y). Use exponentiate=False{others}. For a ratio of "
        'means or risks under any link, use effects with kind="ratio".'
    )
