"""The plots of a comparison: which there are, and how each is drawn from plain results."""

from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.figure import Figure

from modelspec.errors import UsageError
from modelspec.report.plots import bootstrap as bootstrap_plots
from modelspec.report.plots import canvas, forest, supplements
from modelspec.report.plots import fit as plots
from modelspec.report.publication import Publication
from modelspec.report.tables import scales
from modelspec.results.comparison import ComparisonResults, ModelResult
from modelspec.results.summary import regression

Drawings = dict[str, Callable[[], Figure]]


def _forest(comparison: ComparisonResults, terms: Sequence[str] | None) -> Figure:
    rows = regression(comparison.estimates).reset_index()
    return forest.across_models(
        rows, comparison.names, comparison.level, terms, " ".join(scales(comparison.records.values()))
    )


def _effects(comparison: ComparisonResults, terms: Sequence[str] | None) -> Figure:
    rows = comparison.effects.rename(columns={"quantity": "term"})
    rows = rows.assign(ratio=rows["term"].str.contains(r"\((?:risk |marginal )?(?:odds )?ratio\b"))
    return forest.across_models(rows, list(rows["model"].unique()), comparison.level, terms)


def across_models(comparison: ComparisonResults, terms: Sequence[str] | None = None) -> Drawings:
    """The plots that this comparison has the results for, by kind."""
    drawings: Drawings = {}
    if comparison.records:
        drawings["forest"] = partial(_forest, comparison, terms)
    if (options := comparison.table_options) is not None:
        drawings["table"] = lambda: forest.of_publication(Publication(comparison, options))
    if not comparison.effects.empty:
        drawings["effects"] = partial(_effects, comparison, terms)
    if curves := [(result.name, curve) for result in comparison.results for curve in result.sensitivity]:
        available = list(dict.fromkeys(curve.term for _, curve in curves))
        drawings["sensitivity"] = lambda: plots.sensitivities(
            [(name, c) for term in canvas.choose_terms(available, terms) for name, c in curves if c.term == term],
            canvas.doubts({name: comparison.records[name].cautions for name, _ in curves}),
        )
    if any(bootstrap_plots.finite_draws(bootstrap).size for bootstrap in comparison.bootstraps.values()):
        drawings["convergence"] = partial(bootstrap_plots.convergence, comparison.bootstraps, terms)
    return drawings


def of_model(comparison: ComparisonResults, result: ModelResult, terms: Sequence[str] | None = None) -> Drawings:
    """One model's own plots, by kind."""
    drawings: Drawings = {}
    if (record := result.record) is None:
        return drawings
    bootstrap = comparison.bootstraps.get(result.name)
    if bootstrap is not None and bootstrap_plots.finite_draws(bootstrap).size:
        drawings["distribution"] = partial(bootstrap_plots.distribution, bootstrap, terms, comparison.level)
    if record.selection is not None and not record.selection.path.empty:
        drawings["path"] = partial(plots.path, record.selection, record.params.query("status == 'zeroed'"))
    if record.weighting is not None:
        drawings["balance"] = partial(plots.balance, record.weighting)
        drawings["weights"] = partial(plots.weights, record.weighting)
    if profiles := result.profiles:
        drawings["profile"] = lambda: plots.profiles(
            {term: profiles[term] for term in canvas.choose_terms(list(profiles), terms)},
            comparison.level,
            record.degrees_of_freedom,
        )
    return drawings | supplements.drawings(result.all_supplements, record.cautions)


def plot(comparison: ComparisonResults, kind: str, terms: Sequence[str] | None, model: ModelResult | None) -> Figure:
    """Draw one plot, or say which there are."""
    if model is None:
        drawings, owner = across_models(comparison, terms), "This comparison"
    else:
        drawings, owner = of_model(comparison, model, terms), repr(model.name)
    if not isinstance(kind, str) or kind not in drawings:
        hint = " For one model's own plots, pass model=." if model is None else ""
        raise UsageError(f"{owner} has no plot {kind!r}. It has: {', '.join(drawings) or 'none'}.{hint}")
    return drawings[kind]()
