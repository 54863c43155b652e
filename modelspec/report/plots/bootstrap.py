"""Plots of bootstrap draws."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import xarray
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from modelspec.report.document import percent
from modelspec.report.plots import canvas
from modelspec.report.plots.canvas import INK, MAIN, label
from modelspec.results.bootstrap import BootstrapResults
from modelspec.results.summary import regression


def finite_draws(bootstrap: BootstrapResults) -> pd.DataFrame:
    """The draws of the regression columns that vary, with NaN for any that is not finite."""
    draws = bootstrap.draws
    draws = draws.where(np.isfinite(draws))
    return draws.loc[:, draws.nunique() > 1]


def distribution(bootstrap: BootstrapResults, terms: Sequence[str] | None = None, level: float = 0.95) -> Figure:
    """A histogram (by arviz) of each term's finite draws, over the estimate and the interval of all the draws."""
    arviz_plots: Any = import_module("arviz_plots")  # it takes two seconds, and only this plot needs it
    draws = finite_draws(bootstrap)
    chosen = canvas.choose_terms(list(draws.columns), terms)
    figure, grid = canvas.panels(len(chosen), max(2.4, 4.5 / len(chosen)), 2.1, margin=0.2)
    spread = regression(bootstrap.spread(level).reset_index())
    for axes, term in zip(grid, chosen, strict=True):
        # One call for each panel, so that a replicate lost to one coefficient still counts for the others.
        values = xarray.Dataset({"draws": (("chain", "draw"), draws[term].dropna().to_numpy()[np.newaxis])})
        target = xarray.DataTree(xarray.Dataset({"figure": np.array(figure, object), "plot": np.array(axes, object)}))
        arviz_plots.plot_dist(
            xarray.DataTree.from_dict({"posterior": values}),
            kind="hist",
            backend="matplotlib",
            plot_collection=arviz_plots.PlotCollection(values, target, backend="matplotlib"),
            stats={"dist": {"bins": 30}},
            visuals={"dist": {"color": MAIN}, "face": {"color": MAIN, "alpha": 0.25}}
            | dict.fromkeys(["credible_interval", "point_estimate", "point_estimate_text", "title"], False),
        )
        left, right = axes.get_xlim()
        under = -0.06 * axes.get_ylim()[1]
        ends = spread[["lower", "upper"]].loc[term].to_numpy(float)
        axes.plot(np.clip(ends, left, right), [under, under], color=INK, linewidth=2, solid_capstyle="butt")
        axes.plot(spread["estimate"][term], under, "o", color=INK, markersize=5)
        for end, edge, marker in zip(ends, (left, right), "<>", strict=True):
            if np.isinf(end):
                axes.plot(edge, under, marker, color=INK, markersize=5, clip_on=False)
        axes.set(xlim=(left, right), ylim=(2 * under, None))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set_title(label(term, 26), **canvas.TITLE)
        if missing := int(draws[term].isna().sum()):
            axes.set_xlabel(f"{missing:,} not finite", fontsize=8.5, color=canvas.ALERT)
    words = f"{len(draws):,} bootstrap replicates, the estimate and its {percent(level)} percentile interval."
    canvas.caption(
        figure, words + canvas.doubts({"": bootstrap.cautions}) + canvas.omitted(list(draws.columns), chosen)
    )
    return figure


def convergence(bootstraps: Mapping[str, BootstrapResults], terms: Sequence[str] | None = None) -> Figure:
    """The standard error from the first B replicates against B: a panel for each term, a line for each model."""
    draws = {name: finite_draws(bootstrap) for name, bootstrap in bootstraps.items()}
    available = list(dict.fromkeys(term for frame in draws.values() for term in frame.columns))
    chosen = canvas.choose_terms(available, terms)
    several = len(draws) > 1
    height = max(2.5, 0.2 * len(draws))
    figure, grid = canvas.panels(len(chosen), max(2.4, 4.5 / len(chosen)), height, margin=2.0 if several else 0.5)
    lines = {}
    for axes, term in zip(grid, chosen, strict=True):
        for position, (name, frame) in enumerate(draws.items()):
            if term in frame:
                running = frame[term].expanding(min(20, max(len(frame) // 4, 2))).std().to_numpy()
                at = np.unique(np.linspace(0, len(frame) - 1, 200).astype(int))
                (lines[name],) = axes.plot(at + 1, running[at], linewidth=1.3, **canvas.line_style(position))
        axes.set(xlim=(0, None), ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.set_title(label(term, 26), **canvas.TITLE)
        axes.set_xlabel("replicates", fontsize=9)
    grid[0].set_ylabel("bootstrap standard error", fontsize=9)
    if several:
        names = [name for name in draws if name in lines]
        handles = [lines[name] for name in names]
        figure.legend(handles, [label(name) for name in names], loc="outside right upper", frameon=False, fontsize=8.5)
    words = "Standard deviation of the finite draws so far. There are enough replicates once a line is flat."
    words += canvas.doubts({name: bootstrap.cautions for name, bootstrap in bootstraps.items()})
    canvas.caption(figure, words + canvas.omitted(available, chosen))
    return figure
