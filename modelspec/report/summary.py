"""The summary of one fit: what it assumes, the rows it used, its estimates, and what cannot be trusted."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import pandas as pd

from modelspec.grammar.mistakes import listing
from modelspec.inference.covariance import DESCRIPTIONS
from modelspec.report import document
from modelspec.report.document import Block, Heading, Item, Items, Paragraph, Table, number, percent, sentence
from modelspec.report.render import WIDTH, render
from modelspec.report.serializing import to_csv, to_json
from modelspec.results.bootstrap import BootstrapResults
from modelspec.results.comparison import ModelResult, with_bootstrap
from modelspec.results.estimates import Rows
from modelspec.results.summary import REGRESSION_BLOCKS, Cautions, Summary, regression, summarize
from modelspec.results.supplements import Supplement
from modelspec.results.uncertainty import Uncertainty

_TITLES = {
    "outcome": "Regression",
    "derived": "Combinations that the data do determine",
    "thresholds": "Thresholds (cut points between the ordered categories)",
    "dispersion": "Dispersion",
    "nuisance": "Nuisance model",
    "propensity": "Propensity model (the chance that the outcome is observed)",
    "auxiliary": "Auxiliary model",
}
_MOST_NUISANCE_ROWS = 12


def _rows_in_words(rows: Rows, units: str) -> Iterator[Item]:
    lacking = f"{rows.missing:,} ({rows.missing / rows.total:.1%}) lack it"
    yield Item(units, f"{rows.total:,}, of which {rows.observed:,} have the outcome and {lacking}")
    if rows.dropped_total:
        causes = ", ".join(f"{column}: {count:,}" for column, count in rows.dropped.items() if count)
        yield Item("Dropped", f"{rows.dropped_total:,} for a missing value in another column ({causes})", "alert")


def errors_in_words(record: Summary) -> str:
    """The kind of standard errors, and the design that they follow."""
    words = DESCRIPTIONS[record.vcov_kind]
    if record.rows.clusters:
        words += f", {record.rows.clusters:,} clusters"
    if record.rows.strata:
        words += f", {record.rows.strata:,} strata"
    if "df" in record.params:
        words += ", pooled by Rubin's rules; t with Barnard and Rubin's degrees of freedom"
    elif math.isfinite(record.degrees_of_freedom):
        words += f"; t with {record.degrees_of_freedom:g} degrees of freedom"
    return words


def _description(record: Summary) -> Items:
    long = len(record.formula) > WIDTH - 12 and "`" not in record.formula and '"' not in record.formula
    items = [Item("Formula", record.formula.replace(" | ", "\n| ") if long else record.formula, "code")]
    items.append(Item("Method", record.method))
    if record.family:
        event = f"; the event is {record.response} = {record.event}" if record.event is not None else ""
        items.append(Item("Family", f"{record.family}, {record.link} link{event}"))
    items += [Item("Assumes", record.assumption), *_rows_in_words(record.rows, record.units)]
    items.append(Item("Std. errors", errors_in_words(record)))
    return Items(tuple(items))


def _reasons(params: pd.DataFrame) -> list[str]:
    """One sentence for each reason why some of these parameters (columns term, status, reason) are not plainly ok."""
    flagged = params[~params["status"].isin(["ok", "zeroed"])]
    sentences = []
    for (status, why), group in flagged.groupby(["status", "reason"], sort=False):
        terms = "All terms" if len(group) == len(params) > 1 else listing(group["term"])
        sentences.append(sentence(f"{terms}: {status}" + (f", because {why}" if why else "")))
    return sentences


def _estimates(record: Summary, block: str) -> Table:
    params = record.params[record.params["block"] == block]
    tail = (1 - record.level) / 2
    statistic = "t" if math.isfinite(record.degrees_of_freedom) or "df" in params else "z"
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
    return Table(header, tuple(cells), title=_TITLES.get(block, block), notes=tuple(_reasons(params)))


def _bootstrap(bootstrap: BootstrapResults, level: float) -> Table:
    account, spread, tail = bootstrap.account(), bootstrap.spread(level), (1 - level) / 2
    header = ("", "estimate", "mean", "sd", percent(tail), percent(1 - tail))
    rows = tuple(
        (row["term"], *(number(row[key], row["sd"]) or "-" for key in ("estimate", "mean", "sd", "lower", "upper")))
        for row in regression(spread.reset_index()).reset_index().to_dict("records")
    )
    notes = bootstrap.shortfall(level)
    if faults := bootstrap.faults():
        notes.append(f"Replicates with no finite estimate: {faults}.")
        notes.append(
            "The limits count each as beyond every other draw, and the sd as the farthest finite one. "
            "The mean is that of the finite draws."
        )
    if (kept := bootstrap.kept) is not None:
        for block, shares in kept.groupby(level=0, sort=False):
            terms = ", ".join(f"{term} {share:.0%}" for term, share in shares.droplevel(0).items())
            notes.append(f"Share of replicates that select each term ({block}): {terms}.")
    title = f"Bootstrap: {account['replicates']:,} replicates, seed {bootstrap.seed}, percentile intervals"
    return Table(header, rows, title=title, notes=tuple(notes))


def bootstrap_alone(bootstrap: BootstrapResults) -> Table:
    """A bootstrap's table, with the cautions that a summary would show beside it."""
    table = _bootstrap(bootstrap, 0.95)
    return dataclasses.replace(table, notes=(*table.notes, *caution_notes(bootstrap.cautions)))


def _parameters(record: Summary, bootstrap: BootstrapResults | None) -> Iterator[Block]:
    answers = list(record.regression["block"].unique())
    yield from (_estimates(record, block) for block in answers)
    if bootstrap is not None:
        yield _bootstrap(bootstrap, record.level)
    for block, size in record.params.groupby("block", sort=False).size().drop(answers).items():
        if block == "nuisance" and size > _MOST_NUISANCE_ROWS:
            yield Paragraph(f"The nuisance model has {size} parameters; fit.params and the CSV output list them.")
            yield from map(Paragraph, _reasons(record.params[record.params["block"] == block]))
        else:
            yield _estimates(record, str(block))
    if record.roots is not None:
        rows = tuple((term, *map(number, values)) for term, *values in record.roots[:-1].to_numpy().tolist())
        last, *merits = record.roots.iloc[-1]
        kind, name, digits = (
            ("maximum", "log-likelihood", 2) if last == "loglik" else ("root", "effective sample size", 0)
        )
        footer = (name, *(f"{each:,.{digits}f}" for each in merits))
        yield Table(
            ("", *record.roots.columns[1:]), rows, footer=(footer,), title=f"Every {kind}; the first is shown above"
        )


def supplement_table(supplement: Supplement) -> Table:
    """A supplement's numbers, each formatted as its column's name and values call for."""
    frame = supplement.frame
    numeric = [name for name in frame.columns if pd.api.types.is_numeric_dtype(frame[name])]
    words = [name for name in frame.columns if name not in numeric]
    errors = frame["se"] if "se" in numeric else [math.nan] * len(frame)

    def column(name: str) -> list[str]:
        values = frame[name].astype(float)
        if name == "pvalue":
            return list(map(document.pvalue, values))
        if name == "share":
            return ["" if math.isnan(value) else f"{value:.1%}" for value in values]
        if name.removeprefix("bootstrap_") in ("estimate", "se", "lower", "upper"):
            return [number(value, se) or "-" * (name == "estimate") for value, se in zip(values, errors, strict=True)]
        if (values.dropna() % 1 == 0).all():
            return ["" if math.isnan(value) else f"{value:z,.0f}" for value in values]
        return [number(value, values[values.abs() < math.inf].abs().max(), 3) for value in values]

    columns = [*([str(cell) for cell in frame[name].fillna("")] for name in words), *map(column, numeric)]
    header = tuple({"pvalue": "p", "term": "", "quantity": ""}.get(name, name) for name in (*words, *numeric))
    return Table(header, tuple(zip(*columns, strict=True)), len(words), title=supplement.title, notes=supplement.notes)


def supplement_block(supplement: Supplement) -> Block:
    """Its table or, if that is not to be shown, its notes."""
    if supplement.shown:
        return supplement_table(supplement)
    return Paragraph(" ".join([sentence(supplement.title), *supplement.notes]))


def _diagnostics(record: Summary) -> Iterator[Item]:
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


def _checks(record: Summary) -> Items:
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


def summary_blocks(record: Summary, bootstrap: BootstrapResults | None = None) -> list[Block]:
    """The summary as a document, for any format."""
    blocks: list[Block] = [_description(record), *_parameters(record, bootstrap)]
    blocks += [supplement_table(each) for each in record.supplements if each.shown]
    if diagnostics := tuple(_diagnostics(record)):
        blocks.append(Items(diagnostics))
    if record.checks:
        blocks += [Heading("Checks"), _checks(record)]
    return blocks


def selection_notes(record: Summary) -> list[str]:
    """What the intervals of a penalized fit leave out."""
    kept = ", except for terms in keep=, whose confounders were retained" if "keep=" in record.formula else ""
    return [f"Standard errors and intervals take the selected terms as given{kept}."] if record.selection else []


def caution_notes(cautions: Cautions) -> list[str]:
    """The statuses of every block and the objections, as sentences under a table of the regression alone."""
    statuses = cautions.statuses
    notes = _reasons(regression(statuses).reset_index())
    for block, rows in statuses[~statuses["block"].isin(REGRESSION_BLOCKS)].groupby("block", sort=False):
        notes += [f"{str(block).capitalize()} model. {reason}" for reason in _reasons(rows)]
    return [*notes, *cautions.objections]


def answer_tables(result: ModelResult) -> list[Supplement]:
    """All the answers of one model, as tables."""
    tables = []
    if (effects := result.effects) is not None:
        notes = tuple(f"Population: {population}." for population in effects["population"].unique())
        frame = effects.drop(columns="population").dropna(axis="columns", how="all")
        tables.append(Supplement("effects", "Means and average effects", frame, notes))
    for curve in result.sensitivity:
        frame = curve.curve.rename(columns={"value": curve.parameter})
        tables.append(
            Supplement("sensitivity", f"Sensitivity of {curve.term}", frame, (curve.meaning, curve.conclusion))
        )
    return [*tables, *result.supplements]


def export_result(result: ModelResult, style: str, bootstrap: BootstrapResults | None = None) -> str:
    """The summary as "text", "markdown", "html" or "json", the regression as "latex", or every parameter as "csv".

    Each has the answers after it: in CSV, as rows whose block is the name of their table.
    """
    assert result.record is not None
    record, answers, level = result.record, answer_tables(result), result.record.level
    if style in ("csv", "json"):
        params = with_bootstrap(record.params, bootstrap, level)
        if style == "csv":
            rows = pd.concat(
                [params, *(a.frame.rename(columns={"quantity": "term"}).assign(block=a.name) for a in answers)]
            )
            return to_csv(rows.assign(objections=" ".join(record.cautions.objections)))
        whole = dataclasses.replace(record, supplements=(*record.supplements, *answers))
        return to_json(dataclasses.asdict(whole) | {"params": params, "bootstrap": bootstrap and bootstrap.account()})
    if style == "latex":
        tables = [dataclasses.replace(_estimates(record, b), notes=()) for b in record.regression["block"].unique()]
        notes = (*caution_notes(record.cautions), record.assumption, *record.notes)
        tables[-1] = dataclasses.replace(tables[-1], notes=notes)
        tables += [_bootstrap(bootstrap, level)] if bootstrap else []
        return render([*tables, *map(supplement_block, answers)], style)
    return render([*summary_blocks(record, bootstrap), *map(supplement_block, answers)], style)


def export(fit: Uncertainty, style: str = "text", level: float = 0.95) -> str:
    """As `export_result`, from a fit."""
    return export_result(ModelResult("", fit.formula, summarize(fit, level)), style)
