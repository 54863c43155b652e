"""Plots of a trial: its estimates by visit, its trajectories by time of leaving, and the tipping map."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from modelspec.report.plots import canvas
from modelspec.results.answers import TESTED_COLUMNS
from modelspec.results.summary import Cautions
from modelspec.results.supplements import Supplement

_VERDICTS = {"interval below 0": "#9cc3e6", "interval holds 0": "#f2f2f2", "interval above 0": "#f0b79a"}


def _visit_axis(axes: Axes, visits: list[str]) -> None:
    step = -(-len(visits) // 12)
    axes.set_xticks(range(0, len(visits), step), [canvas.label(each, 10) for each in visits[::step]])
    axes.set_xlabel("Visit")


def plot_by_visit(supplement: Supplement) -> Figure:
    """Each arm's adjusted mean at every visit, and beside that the differences, with their intervals."""
    frame = supplement.frame
    visits, differences = (
        frame["visit"].unique().tolist(),
        frame["pvalue"].notna().groupby(frame["quantity"]).transform("any"),
    )
    parts = {"Adjusted mean": frame[~differences]} | ({"Difference": frame[differences]} if differences.any() else {})
    figure, panels = canvas.panels(len(parts), 4.0, 3.2)
    for shift, (axes, (title, part)) in enumerate(zip(panels, parts.items(), strict=True)):
        lines = list(part.groupby("quantity", sort=False))
        for position, (name, rows) in enumerate(lines):
            across = rows["visit"].map(visits.index) + 0.07 * (position - (len(lines) - 1) / 2)
            reach = [rows["estimate"] - rows["lower"], rows["upper"] - rows["estimate"]]
            style = canvas.line_style(position + shift)
            axes.errorbar(
                across, rows["estimate"], reach, marker="o", markersize=4, label=canvas.label(str(name)), **style
            )
        if shift:
            axes.axhline(0, color=canvas.MUTED, linewidth=0.8)
        axes.set_title(title, fontsize=10)
        axes.legend(frameon=False, fontsize=9)
        _visit_axis(axes, visits)
    canvas.caption(figure, " ".join(supplement.notes))
    return figure


def plot_trajectories(supplement: Supplement) -> Figure:
    """For each arm, the observed means of those who were last seen at each visit. Its notes are the visits in order."""
    visits, arms = list(supplement.notes), list(supplement.frame.groupby("arm", sort=False))[: canvas.MOST_PANELS]
    figure, panels = canvas.panels(max(len(arms), 1), 3.8, 3.2)
    for axes, (arm, part) in zip(panels, arms, strict=False):
        for last, rows in part.groupby("last_visit", sort=False):
            position, across = visits.index(str(last)), rows["visit"].map(visits.index)
            style = {"color": canvas.INK, "linewidth": 2} if last == visits[-1] else canvas.line_style(position)
            axes.plot(across, rows["mean"], marker="o", markersize=4, **style)
            end = across.iloc[-1], rows["mean"].iloc[-1]
            count = f"{rows['subjects'].iloc[-1]:,}"
            axes.annotate(count, end, (5, 3), textcoords="offset points", fontsize=8.5, color=style["color"])
        if axes is not panels[0]:
            axes.sharey(panels[0])
        axes.set_title(canvas.label(str(arm)), fontsize=10)
        axes.set_xlim(-0.3, len(visits) - 0.6)
        _visit_axis(axes, visits)
    if len(means := supplement.frame["mean"]) and (spread := means.max() - means.min()):
        panels[0].set_ylim(means.min() - 0.08 * spread, means.max() + 0.1 * spread)
    panels[0].set_ylabel(canvas.label(supplement.title))
    canvas.caption(
        figure,
        "A line ends at the last visit of the subjects in it, and gives their number. Completers are in black, and "
        "means of fewer than three subjects are left out.",
    )
    return figure


def _curve(axes: Axes, rows: pd.DataFrame, name: str) -> None:
    rows = rows.sort_values(name)
    axes.fill_between(rows[name], rows["lower"], rows["upper"], color=canvas.MAIN, alpha=0.18, linewidth=0)
    axes.plot(rows[name], rows["estimate"], color=canvas.MAIN, marker="o", markersize=3)
    axes.axhline(0, color=canvas.MUTED, linewidth=0.8)
    axes.set_ylabel("Estimate and interval")


def _map(axes: Axes, rows: pd.DataFrame, across: str, down: str) -> None:
    cells = rows.drop_duplicates([across, down]).set_index([down, across]).sort_index()
    estimate, upper = (cells[name].unstack() for name in ("estimate", "upper"))
    place, reach = (estimate.columns, estimate.index), (estimate / (upper - estimate)).to_numpy()  # ±1 on the boundary
    verdict = np.sign(reach) * (np.abs(reach) > 1)
    axes.contourf(*place, reach, [-1, 1], colors=list(_VERDICTS.values()), extend="both")
    axes.clabel(axes.contour(*place, estimate, 7, colors=canvas.MUTED, linewidths=0.6, linestyles="-"), fontsize=8)
    if boundaries := [each for each in (-1, 1) if np.nanmin(reach) < each < np.nanmax(reach)]:
        axes.contour(*place, reach, boundaries, colors=canvas.INK, linewidths=1.8, linestyles="-")
    axes.plot(0, 0, "o", color=canvas.INK, clip_on=False)
    axes.set_ylabel(canvas.label(f"Shift in {down}"))
    handles = [
        Patch(facecolor=colour, edgecolor=canvas.MUTED, linewidth=0.4, label=name) for name, colour in _VERDICTS.items()
    ]
    lines = [
        Line2D([], [], color=canvas.INK, linewidth=1.8, label="tipping points"),
        Line2D([], [], color=canvas.MUTED, linewidth=0.6, label="estimate"),
        Line2D([], [], color=canvas.INK, marker="o", linestyle="", label="no shift"),
    ]
    shown = [each for code, each in enumerate(handles, -1) if (verdict == code).any()]
    axes.legend(handles=[*shown, *lines], frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1.01, 1))


def plot_tipping(supplement: Supplement, cautions: Cautions | None = None) -> Figure:
    """The conclusion over the shifts of the first two groups that vary, with any others at their least shift."""
    rows, groups = supplement.frame, supplement.frame.columns[: -len(TESTED_COLUMNS)].tolist()
    varied, held = [name for name in groups if rows[name].nunique() > 1][:2] or groups[:1], ""
    for name in (each for each in groups if each not in varied):
        least = min(rows[name], key=abs)
        rows, held = rows[rows[name] == least], f"{held} The shift in {name} is {least:g}."
    figure, (axes,) = canvas.panels(1, 6.4, 4.8)
    if len(varied) == 2:
        _map(axes, rows, *varied)
    else:
        _curve(axes, rows, varied[0])
    axes.set_xlabel(canvas.label("Shift" if groups == ["shift"] else f"Shift in {varied[0]}"))
    axes.set_title(canvas.label(supplement.title, 60), fontsize=11)
    canvas.caption(figure, " ".join(supplement.notes) + held + (canvas.doubts({"": cautions}) if cautions else ""))
    return figure
