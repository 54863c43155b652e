"""One self-contained HTML page: no script, no link to anything outside it."""

import base64
from collections.abc import Iterator, Mapping
from importlib import resources

import jinja2
from markupsafe import Markup

from modelspec.report import tables
from modelspec.report.document import Block, Item, Items
from modelspec.report.plots.supplements import PLOTS
from modelspec.report.publication import Publication
from modelspec.report.render import render
from modelspec.report.summary import summary_blocks
from modelspec.results.comparison import ComparisonResults, ModelResult

_DESCRIPTIONS = {
    "forest": "Estimates and intervals of each term under each model",
    "table": "The table's estimates and intervals",
    "effects": "Average effects under each model",
    "sensitivity": "Estimates as the assumption about missingness fails",
    "convergence": "Bootstrap standard errors against the number of replicates",
    "distribution": "Bootstrap distribution of each coefficient",
    "path": "Coefficients against the strength of the penalty",
    "balance": "Balance before and after weighting",
    "weights": "Chances of being observed, and weights",
    "profile": "Likelihood-ratio profiles",
} | {name: about for name, (_, about) in PLOTS.items()}


def _html(blocks: list[Block]) -> Markup:
    return Markup(render(blocks, "html") if blocks else "")  # noqa: S704 - render escapes every string


def _picture(kind: str, svg: bytes) -> Markup:
    image = Markup('<figure><img alt="{}" src="data:image/svg+xml;base64,{}"></figure>')
    return image.format(_DESCRIPTIONS[kind.partition("-")[0]], base64.b64encode(svg).decode())


def _model(comparison: ComparisonResults, result: ModelResult) -> list[Block]:
    if result.record is None:
        return [Items((Item("Formula", result.formula, "code"), Item("No fit", result.error or "", "code")))]
    remarks = [Item("Not available", f"{question}: {why}") for question, why in result.unanswered.items()]
    blocks = summary_blocks(result.record, comparison.bootstraps.get(result.name))
    return [*blocks, Items(tuple(remarks))] if remarks else blocks


def _cautions(comparison: ComparisonResults) -> Iterator[str]:
    """What a reader must know before trusting the first figure."""
    records = comparison.records
    groups = {
        "No fit": list(comparison.errors),
        "A check objects to": [name for name, record in records.items() if record.cautions.objections],
        "Some coefficients cannot be reported by": [
            n for n, r in records.items() if r.regression["estimate"].isna().any()
        ],
    }
    yield from (f"{what}: {', '.join(names)}." for what, names in groups.items() if names)
    yield from (*tables.scales(comparison.records.values()), *comparison.notes)


def _provenance(comparison: ComparisonResults) -> list[Block]:
    source = comparison.provenance
    bootstrap = f"{source.replicates:,} replicates, seed {source.seed}" if source.replicates else "none, so no seed"
    items = (
        Item("Data", f"{source.data}, {source.rows:,} rows"),
        Item("SHA-256", source.sha256, "code"),
        Item("Bootstrap", bootstrap),
        Item("Versions", ", ".join(f"{name} {version}" for name, version in source.versions.items())),
        Item("Created", source.created),
    )
    return [Items(items)]


def report(comparison: ComparisonResults, pictures: Mapping[str | None, Mapping[str, bytes]]) -> str:
    """The page. `pictures` holds SVG by model name (None for the plots across models) and then by kind."""
    text = resources.files("modelspec.report").joinpath("report.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(text)
    options = comparison.table_options
    return template.render(
        comparison=comparison,
        cautions=list(_cautions(comparison)),
        tables={name: _html(build(comparison, "html")) for name, build in tables.BUILDERS.items()},
        publication=_html([*Publication(comparison, options).tables("html")] if options else []),
        answers=_html(tables.answers(comparison, "html")),
        assumptions=_html(tables.assumptions(comparison)),
        pictures={name: {kind: _picture(kind, svg) for kind, svg in own.items()} for name, own in pictures.items()},
        models=[(result.name, _html(_model(comparison, result))) for result in comparison.results],
        provenance=_html(_provenance(comparison)),
    )
