"""The plot of each supplement that has one."""

from collections.abc import Callable, Iterable
from functools import partial

from matplotlib.figure import Figure

from modelspec.report.plots import canvas, imputation, trial, weighting
from modelspec.results.summary import Cautions
from modelspec.results.supplements import Supplement

# By the supplement's name: how to draw it, and what it shows.
PLOTS: dict[str, tuple[Callable[[Supplement], Figure], str]] = {
    "responding": (weighting.plot_responding, "The fitted chance of responding against the outcome"),
    "by_visit": (trial.plot_by_visit, "Adjusted means and their differences at every visit"),
    "trajectories": (trial.plot_trajectories, "Observed means by arm and by time of leaving"),
    "tipping": (trial.plot_tipping, "The conclusion as the missing outcomes are shifted"),
    "missing_covariates": (imputation.plot_patterns, "Patterns of missing covariates"),
    "imputed": (imputation.plot_imputed, "Imputed against observed values"),
    "chains": (imputation.plot_chains, "The chains of the imputation, sweep by sweep"),
}


def _draw(supplement: Supplement, cautions: Cautions) -> Figure:
    figure = PLOTS[supplement.name][0](supplement)
    if "estimate" in supplement.frame and (doubts := canvas.doubts({"": cautions})):
        canvas.caption(figure, " ".join(figure.get_supxlabel().replace(r"\$", "$").split()) + doubts)
    return figure


def drawings(supplements: Iterable[Supplement], cautions: Cautions) -> dict[str, Callable[[], Figure]]:
    """By name. A second one of a name is "name-2", and so on."""
    found: dict[str, Callable[[], Figure]] = {}
    for each in supplements:
        if each.name in PLOTS:
            count = 1 + sum(kind.partition("-")[0] == each.name for kind in found)
            found[each.name + f"-{count}" * (count > 1)] = partial(_draw, each, cautions)
    return found
