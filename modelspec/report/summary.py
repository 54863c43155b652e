"""The summary of one fit: what it assumes, the rows it used, its estimates, and what cannot be trusted."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from modelspec.grammar.mistakes import listing
from modelspec.report import document
from modelspec.report.document import Block, Heading, Item, Items, Paragraph, Table, number, percent, sentence
from modelspec.report.render import WIDTH, render
from modelspec.report.serializing import to_csv, to_json
from modelspec.results.facts import Rows
from modelspec.results.record import FitRecord, fit_record, parameters

if TYPE_CHECKING:
    from modelspec.results.bootstrap import Bootstrap
    from modelspec.results.fit import Fit

_TITLES = {
    "outcome": "Regression",
    "derived": "Combinations that the data do determine",
    "dispersion": "Dispersion",
    "nuisance": "Nuisance model",
    "propensity": "Propensity model (the chance that the outcome is observed)",
    "auxiliary": "Auxiliary model",
}
_MOST_NUISANCE_ROWS = 12


def _rows_in_words(rows: Rows) -> Iterator[Item]:
    lacking = f"{rows.missing:,} ({rows.missing / rows.total:.1%}) lack it"
    yield Item("Rows", f"{rows.total:,}, of which {rows.observed:,} have the outcome and {lacking}")
    if rows.dropped_total:
        causes = ", ".join(f"{column}: {count:,}" for column, count in rows.dropped.items() if count)
        yield Item("Dropped", f"{rows.dropped_total:,} for a missing value in another column ({causes})", "alert")


def _errors_in_words(record: FitRecord) -> str:
    words = "robust (sandwich)" if record.vcov_kind == "robust" else "from the model's information"
    if record.rows.clusters:
        words += f", {record.rows.clusters:,} clusters"
    if record.rows.strata:
        words += f", {record.rows.strata:,} strata"
    if math.isfinite(record.degrees_of_freedom):
        words += f"; t with {record.degrees_of_freedom:g} degrees of freedom"
    return words


def _description(record: FitRecord) -> Items:
    long = len(record.formula) > WIDTH - 12 and "`" not in record.formula and '"' not in record.formula
    items = [Item("Formula", record.formula.replace(" | ", "\n| ") if long else record.formula, "code")]
    items.append(Item("Method", record.method))
    if record.family:
        event = f"; the event is {record.response} = {record.event}" if record.event is not None else ""
        items.append(Item("Family", f"{record.family}, {record.link} link{event}"))
    items += [Item("Assumes", record.assumption), *_rows_in_words(record.rows)]
    items.append(Item("Std. errors", _errors_in_words(record)))
    return Items(tuple(items))


def reasons(params: pd.DataFrame) -> list[str]:
    """One sentence for each reason why some of these parameters (columns term, status, reason) are not plainly ok."""
    flagged = params[~params["status"].isin(["ok", "zeroed"])]
    sentences = []
    for (status, why), group in flagged.groupby(["status", "reason"], sort=False):
        terms = "All terms" if len(group) == len(params) > 1 else listing(group["term"])
        sentences.append(sentence(f"{terms}: {status}" + (f", because {why}" if why else "")))
    return sentences


def _estimates(record: FitRecord, block: str) -> Table:
    params = record.params[record.params["block"] == block]
    tail = (1 - record.level) / 2
    statistic = "t" if math.isfinite(record.degrees_of_freedom) else "z"
    header: tuple[str, ...] = ("", "estimate", "se", statistic, "p", percent(tail), percent(1 - tail), "status")
    rows = [
        (
            row["term"],
            "0" if row["status"] == "zeroed" else number(row["estimate"], row["se"]) or "-",
            number(row["se"], row["se"]),
            "" if math.isnan(row["statistic"]) else f"{row['statistic']:z.2f}",
            document.pvalue(row["pvalue"]),
            number(row["lower"], row["se"]),
            number(row["upper"], row["se"]),
            "" if row["status"] == "ok" else row["status"],
        )
        for row in params.to_dict("records")
    ]
    used = [any(column) for column in zip(*rows, strict=True)]
    header, *cells = (tuple(itertools.compress(row, used)) for row in (header, *rows))
    return Table(header, tuple(cells), title=_TITLES.get(block, block), notes=tuple(reasons(params)))


def _parameters(record: FitRecord, bootstrap: "Bootstrap | None") -> Iterator[Block]:
    answers = list(record.regression["block"].unique())
    yield from (_estimates(record, block) for block in answers)
    if bootstrap is not None:
        yield bootstrap.table(record.level)
    for block, size in record.params.groupby("block", sort=False).size().drop(answers).items():
        if block == "nuisance" and size > _MOST_NUISANCE_ROWS:
            yield Paragraph(f"The nuisance model has {size} parameters; fit.params and the CSV output list them.")
        else:
            yield _estimates(record, str(block))
    if record.roots is not None:
        rows = tuple((term, *map(number, values)) for term, *values in record.roots[:-1].to_numpy().tolist())
        sizes = ("effective sample size", *(f"{size:,.0f}" for size in record.roots.iloc[-1, 1:]))
        yield Table(
            ("", *record.roots.columns[1:]), rows, footer=(sizes,), title="Every root; the first is shown above"
        )


def _diagnostics(record: FitRecord) -> Iterator[Item]:
    if selection := record.selection:
        for block, terms in selection.selected.items():
            strength = f" (strength {selection.strengths[block]:.3g})" if block in selection.strengths else ""
            yield Item("Selected", f"{block}{strength}: {', '.join(terms) or 'no term'}")
    if test := record.overidentification:
        p = document.pvalue(test.pvalue)
        yield Item("Moments", f"over-identification statistic {test.statistic:.2f} on {test.df:g} df, p-value {p}")
    if criteria := record.criteria:
        yield Item("Criteria", f"log-likelihood {criteria.loglik:.2f}, AIC {criteria.aic:.2f}, BIC {criteria.bic:.2f}")
    yield from (Item("Note", note) for note in record.notes)


def _checks(record: FitRecord) -> Items:
    return Items(
        tuple(
            Item(
                check.verdict.upper() if check.verdict == "objection" else check.verdict,
                f"{check.name}: {sentence(check.message)} {check.advice}".strip(),
                "alert" if check.verdict == "objection" else "",
            )
            for check in record.checks
        )
    )


def summary_blocks(record: FitRecord, bootstrap: "Bootstrap | None" = None) -> list[Block]:
    """The summary as a document, for any format."""
    blocks: list[Block] = [_description(record), *_parameters(record, bootstrap)]
    if diagnostics := tuple(_diagnostics(record)):
        blocks.append(Items(diagnostics))
    if record.checks:
        blocks += [Heading("Checks"), _checks(record)]
    return blocks


def objections(record: FitRecord) -> list[str]:
    """The checks that object, as sentences that go under any table of the fit's estimates."""
    return [sentence(f"Objection ({c.name}): {c.message}") for c in record.checks if c.verdict == "objection"]


def with_bootstrap(params: pd.DataFrame, bootstrap: "Bootstrap | None", level: float) -> pd.DataFrame:
    """Add the bootstrap's standard deviation and percentile limits to a table of parameters."""
    if bootstrap is None:
        return params
    spread = bootstrap.spread(level)[["sd", "lower", "upper"]].add_prefix("bootstrap_")
    return params.join(spread, on=["block", "term"])


def export(fit: "Fit", style: str = "text", bootstrap: "Bootstrap | None" = None, level: float = 0.95) -> str:
    """The summary as "text", "markdown" or "json", the regression's table as "latex", or every parameter as "csv"."""
    if style == "csv":
        return to_csv(with_bootstrap(parameters(fit, level), bootstrap, level))
    record = fit_record(fit, level)
    if style == "json":
        content = dataclasses.asdict(record) | {"params": with_bootstrap(record.params, bootstrap, level)}
        return to_json(content | {"bootstrap": bootstrap and bootstrap.account()})
    if style == "latex":
        tables = [_estimates(record, block) for block in record.regression["block"].unique()]
        notes = (*tables[-1].notes, record.assumption, *record.notes, *objections(record))
        tables[-1] = dataclasses.replace(tables[-1], notes=notes)
        return render([*tables, *([bootstrap.table(level)] if bootstrap else [])], style)
    return render(summary_blocks(record, bootstrap), style)


def summary_text(fit: "Fit") -> str:
    """What printing a fit shows."""
    return export(fit)


def summary_html(fit: "Fit") -> str:
    """What a notebook shows."""
    return render(summary_blocks(fit_record(fit)), "html")
