"""Forest plots: estimates with their intervals, and the verdict in words where there is no estimate."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from modelspec.report.document import interval, number, percent
from modelspec.report.plots import canvas
from modelspec.report.plots.canvas import ALERT, FAINT, MAIN, MUTED, label
from modelspec.report.publication import Publication

_MOST_SPREAD = 30
_MOST_RATIO = 1e12
_VERDICT: dict[str, Any] = {
    "ha": "center", "va": "center", "fontsize": 8.5, "style": "italic",
    "bbox": {"color": "white", "pad": 1},
}  # fmt: skip


def limits(rows: pd.DataFrame, around: float = np.nan) -> tuple[float, float]:
    """Show every estimate and `around`, but let a vast interval run off the panel rather than flatten the others."""
    estimates = rows["estimate"].dropna()
    if estimates.empty:
        return -1.0, 1.0
    ends = rows.filter(regex="lower$|upper$").to_numpy(float).ravel()
    ends = np.concatenate([ends[np.isfinite(ends)], estimates])
    reach = 3 * (rows["upper"] - rows["lower"]).median()
    low, high = np.fmax(ends.min(), estimates.min() - reach), np.fmin(ends.max(), estimates.max() + reach)
    low, high = np.fmin(low, around), np.fmax(high, around)
    pad = 0.08 * (high - low) or 1.0
    return float(low - pad), float(high + pad)


def _bar(axes: Axes, height: float, lower: float, upper: float, colour: str, width: float) -> None:
    left, right = axes.get_xlim()
    ends = np.clip([lower, upper], left, right)
    axes.plot(ends, [height, height], color=colour, linewidth=width, solid_capstyle="butt")
    for end, beyond, marker in ((left, lower < left, "<"), (right, upper > right, ">")):
        if beyond:
            axes.plot(end, height, marker, color=colour, markersize=4, clip_on=False)


def _holds_ratios(rows: pd.DataFrame) -> bool:
    return "ratio" in rows and bool(rows["ratio"].eq(True).any())


def _span(rows: pd.DataFrame) -> tuple[float, float]:
    """The `limits` of a panel. Those of ratios are found on the log scale, and hold 1."""
    if not _holds_ratios(rows):
        return limits(rows)
    logs = np.log(rows.filter(regex="estimate|lower$|upper$").astype(float).clip(1 / _MOST_RATIO, _MOST_RATIO))
    low, high = np.exp(limits(pd.DataFrame(logs), around=0.0))
    return float(low), float(high)


def _log_axis(axes: Axes, low: float, high: float) -> None:
    """Round ticks at about equal distances on the log scale."""
    axes.set_xscale("log")
    axes.minorticks_off()
    if high / low < 4:
        ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high))
    else:
        stride = int(np.ceil(np.log10(high / low) / 4))
        ticks = np.outer(10.0 ** (stride * np.arange(-5, 6)), [1, 2, 5] if high / low < 60 else [1]).ravel()
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])


def _panel(axes: Axes, rows: pd.DataFrame, names: Sequence[str], span: tuple[float, float]) -> None:
    """Draw rows (indexed by name) at the heights of `names`."""
    axes.set(xlim=span, ylim=(len(names) - 0.4, -0.6))
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.tick_params(axis="y", length=0, pad=7, labelleft=axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    if ratio := _holds_ratios(rows):
        _log_axis(axes, *span)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(axis="x", scilimits=(-3, 5), useOffset=False)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", color=FAINT, linewidth=0.6)
    axes.axvline(float(ratio), color=MUTED, linewidth=0.8, linestyle="--", zorder=1)
    for name, row in rows.iterrows():
        height = names.index(str(name))
        objected = bool(row["objections"])
        if np.isnan(row["estimate"]):
            axes.text(
                0.5,
                height,
                row["status"],
                color=ALERT if objected else MUTED,
                transform=axes.get_yaxis_transform(),
                **_VERDICT,
            )
            continue
        colour = ALERT if objected else MAIN
        _bar(axes, height, row["lower"], row["upper"], colour, 2)
        if "bootstrap_lower" in row:
            _bar(axes, height + 0.26, row["bootstrap_lower"], row["bootstrap_upper"], MUTED, 1)
        marker = {"zeroed": "x", "reference": "d"}.get(row["status"], "o")
        face = "white" if row["status"] == "weak" else colour
        axes.plot(row["estimate"], height, marker, color=colour, markerfacecolor=face, markersize=6, zorder=3)


def _key(rows: pd.DataFrame, level: float, kind: str = "Wald") -> str:
    parts = [f"Estimates with {percent(level)} {kind} intervals."]
    if _holds_ratios(rows):
        parts.append("Ratios are on a log axis.")
    if "bootstrap_lower" in rows:
        parts.append("Thin grey: bootstrap percentile interval.")
    if (rows["objections"] != "").any():
        parts.append("Orange: a check objects to the model.")
    if (rows["status"] == "weak").any():
        parts.append("Hollow: weakly determined.")
    if (rows["status"] == "zeroed").any():
        parts.append("Cross: set to 0 by the penalty.")
    if (rows["status"] == "reference").any():
        parts.append("Diamond: the reference level.")
    return " ".join(parts)


def _margin(names: Sequence[str]) -> float:
    return 0.3 + 0.075 * min(max(map(len, names)), 36)


def _row_height(names: Sequence[str]) -> float:
    return 0.14 + 0.16 * max(label(name).count("\n") + 1 for name in names)


def across_models(
    rows: pd.DataFrame,
    names: Sequence[str],
    level: float,
    terms: Sequence[str] | None,
    remark: str = "",
    kind: str = "Wald",
) -> Figure:
    """A panel for each term and a line for each model. A model of `names` with no rows is marked as failed."""
    available = list(rows["term"].unique())
    # When not all fit, those that most models share come first, and then those that are not a factor's levels.
    shares = rows["term"].value_counts()
    first = sorted(available, key=lambda term: (-shares[term], "[" in term))[: canvas.MOST_PANELS]
    chosen = canvas.choose_terms(available, [term for term in available if term in first] if terms is None else terms)
    width = max(2.3, 4.5 / len(chosen))
    figure, grid = canvas.panels(len(chosen), width, _row_height(names) * len(names) + 0.9, margin=_margin(names))
    failed = [name for name in names if name not in set(rows["model"])]
    for axes, term in zip(grid, chosen, strict=True):
        shown = rows[rows["term"] == term].set_index("model")
        shown = shown.reindex([*shown.index, *failed]).fillna({"status": "failed", "objections": ""})
        _panel(axes, shown, names, _span(shown))
        axes.set_title(label(term.replace(" (", "\n("), 26), **canvas.TITLE)
    canvas.caption(
        figure,
        _key(rows[rows["term"].isin(chosen)], level, kind) + canvas.omitted(available, chosen) + f" {remark}".rstrip(),
    )
    return figure


def _beside(axes: Axes, printed: Sequence[str]) -> None:
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(printed)), printed)
    beside.tick_params(length=0, labelsize=9)
    beside.spines[:].set_visible(False)


def across_terms(rows: pd.DataFrame, level: float, title: str) -> Figure:
    """One panel with a line for each row, which are indexed by term, and the numbers beside it."""
    names, numbers = list(rows.index), ["estimate", "lower", "upper"]
    figure, (axes,) = canvas.panels(1, 6.4, _row_height(names) * len(names) + 0.9, margin=_margin(names))
    printed = [
        "0"
        if row["status"] == "zeroed"
        else f"{number(row['estimate'], row['se'], 3)} {interval(row['lower'], row['upper'], row['se'], 3)}"
        for row in rows.to_dict("records")
    ]
    # On a shared axis, a coefficient in small units would look like a precise zero.
    sizes = rows[numbers].abs().max(axis="columns").replace(0, np.nan)
    apart = bool(sizes.max() > _MOST_SPREAD * sizes.min())
    if apart:
        rows = rows.assign(**{name: rows[name] / sizes.fillna(1) for name in numbers})
    ends = np.append(rows[numbers].to_numpy(float), 0.0)
    low, high = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()
    pad = 0.06 * (high - low) or 1.0
    _panel(axes, rows, names, (low - pad, high + pad))
    if apart:
        axes.set_xticks([0])
    _beside(axes, printed)
    axes.set_title(label(title, 60), **canvas.TITLE)
    canvas.caption(figure, _key(rows, level) + " Each line has its own scale." * apart)
    return figure


def of_publication(table: Publication) -> Figure:
    """One model with a line for each row, or several with a panel for each row. Ratios omit the baseline."""
    ratio, level = table.options.exponentiate, table.comparison.level
    kind = {"wald": "Wald", "bootstrap": "bootstrap percentile"}[table.options.intervals]
    lines = [row for row in table.rows if row.pieces or not ratio] or table.rows
    named = {f"{row.group}: {row.label}" if row.group else row.label: row for row in lines}
    rows = table.frame().assign(ratio=ratio)
    rows["term"] = rows["variable"].where(rows["level"] == "", rows["variable"] + ": " + rows["level"])
    rows = rows[rows["term"].isin(named)]
    measures = " or ".join(dict.fromkeys(map(table.measure, table.records)))
    if len(table.headings) > 1:
        estimated = rows["term"].isin(rows.loc[rows["status"] != "reference", "term"])
        return across_models(
            rows[estimated], list(table.headings.values()), level, None, f"Scale: {measures.lower()}." * ratio, kind
        )
    (name,), names = table.headings, list(named)
    figure, (axes,) = canvas.panels(1, 6.4, _row_height(names) * len(names) + 0.9, margin=_margin(names))
    rows = rows.set_index("term")
    _panel(axes, rows, names, _span(rows) if ratio else limits(rows, around=0.0))
    _beside(axes, [" ".join(table.cell(name, row)) for row in named.values()])
    axes.set_xlabel(measures, fontsize=9)
    canvas.caption(figure, _key(rows, level, kind))
    return figure
