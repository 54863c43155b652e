"""Plots of an imputation: which values were missing, what was imputed, and whether the chains settled."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from modelspec.report.plots import canvas
from modelspec.report.plots.canvas import ALERT, FAINT, MAIN, MUTED, label
from modelspec.results.supplements import Supplement

_MOST_TRACES, _MOST_LEVELS = 6, 12


def plot_patterns(supplement: Supplement) -> Figure:
    """The rows with each pattern of missing covariates, split by whether they have the outcome."""
    frame = supplement.frame
    figure, (axes,) = canvas.panels(1, 6.0, 0.8 + 0.36 * len(frame))
    places, observed = np.arange(len(frame)), frame["with outcome"]
    axes.barh(places, observed, color=MAIN, label="outcome observed")
    axes.barh(places, frame["rows"] - observed, left=observed, color=ALERT, label="outcome missing")
    axes.set_yticks(places, [label(str(each), 36, 2) for each in frame["missing"]])
    axes.set(xlabel="rows", ylabel="covariates missing", ylim=(len(frame) - 0.4, -0.6))
    axes.legend(frameon=False, fontsize=9)
    return figure


def _distribution(axes: Axes, rows: pd.DataFrame) -> None:
    if rows["level"].fillna("").eq("").all():
        edges = np.append(rows["from"], rows["to"].iloc[-1])
        axes.stairs(rows["observed"], edges, color=FAINT, fill=True)
        axes.stairs(rows["observed"], edges, color=MUTED, label="observed")
        axes.stairs(rows["most"], edges, baseline=rows["least"].to_numpy(), color=ALERT, alpha=0.2, fill=True)
        axes.stairs(rows["imputed"], edges, color=ALERT, linewidth=1.5, label="imputed")
        return
    rows = rows[rows["observed"].rank(method="first", ascending=False) <= _MOST_LEVELS]
    places, imputed = np.arange(len(rows)), rows["imputed"]
    axes.bar(places, rows["observed"], color=FAINT, edgecolor=MUTED, label="observed")
    reach = np.maximum([imputed - rows["least"], rows["most"] - imputed], 0.0)
    axes.errorbar(places, imputed, reach, color=ALERT, fmt="o", markersize=4, label="imputed")
    names = [label(str(each), 12, 1) for each in rows["level"]]
    axes.set_xticks(places, names, rotation=90 * (sum(map(len, names)) > 28))


def plot_imputed(supplement: Supplement) -> Figure:
    """Each incomplete column's observed values beside its imputed ones."""
    columns = list(supplement.frame["column"].unique())
    chosen = columns[: canvas.MOST_PANELS]
    figure, grid = canvas.panels(len(chosen), 3.1, 2.4, most=3, margin=0.6 if len(chosen) > 1 else 2.0)
    for axes, name in zip(grid, chosen, strict=True):
        _distribution(axes, supplement.frame[supplement.frame["column"] == name])
        axes.set_title(label(str(name), 28, 1), **canvas.TITLE)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    figure.legend(*grid[0].get_legend_handles_labels(), frameon=False, fontsize=9, ncols=2, loc="outside upper right")
    text = "Shares of each column's values, with their range over the imputations. They may differ, as the rows do."
    canvas.caption(figure, text + canvas.omitted(columns, chosen))
    return figure


def plot_chains(supplement: Supplement) -> Figure:
    """Statistics of each completed column against the sweep, with a line for each chain."""
    frame = supplement.frame
    columns, statistics = list(frame["column"].unique()), frame.columns[3:]
    chosen = columns[:_MOST_TRACES]
    figure, grid = canvas.panels(len(chosen) * len(statistics), 2.9, 1.7, most=len(statistics))
    for axes, (name, statistic) in zip(grid, ((n, s) for n in chosen for s in statistics), strict=True):
        lines = frame[frame["column"] == name].pivot_table(statistic, "sweep", "chain")
        axes.plot(lines.index, lines, color=MAIN, alpha=0.3, linewidth=0.8, marker="." * (len(lines) < 2))
        axes.plot(lines.index, lines.mean(axis="columns"), color=ALERT, linewidth=1.8)
        axes.set_title(f"{label(str(name), 20, 1)}: {statistic}", fontsize=9.5)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    text = "Each chain against the sweep, and their mean, which should level off. Residual: given all other columns."
    canvas.caption(figure, text + canvas.omitted(columns, chosen))
    return figure
