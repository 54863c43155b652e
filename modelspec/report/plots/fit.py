"""Plots of one fit: penalty paths, balance, weights, likelihood-ratio profiles and regions, sensitivity curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from modelspec.errors import UsageError, require_names
from modelspec.estimation.records import Selection
from modelspec.inference.distributions import critical_statistic
from modelspec.report.document import percent
from modelspec.report.plots import canvas, forest, supplements
from modelspec.report.plots.canvas import ALERT, FAINT, INK, MAIN, MUTED, label
from modelspec.results.answers import SensitivityCurve
from modelspec.results.summary import Cautions, WeightHistograms, parameters, regression, summarize
from modelspec.results.uncertainty import Uncertainty

_MOST_BALANCE_ROWS = 30
_MOST_NAMED_PATHS = 12


def path(selection: Selection | None, zeroed: pd.DataFrame) -> Figure:
    """Standardized coefficients against the penalty's strength. `zeroed` lists the (block, term) that end at 0."""
    if selection is None:
        raise UsageError("Only a penalized fit has a path. Add a clause such as penalty(scad).")
    blocks = selection.path.groupby("block", sort=False)
    figure, grid = canvas.panels(len(blocks), 5.2, 3.3, most=2)
    for axes, (block, rows) in zip(grid, blocks, strict=True):
        gone = set(zeroed.loc[zeroed["block"] == block, "term"])
        named: dict[str, Any] = {}
        for term, steps in rows.query("term != 'Intercept' and strength > 0").groupby("term", sort=False):
            style = {"color": "#c4c4c4", "zorder": 1} if term in gone else canvas.line_style(len(named))
            (line,) = axes.plot(
                steps["strength"], steps["estimate"], marker="." * (len(steps) < 2), linewidth=1.3, **style
            )
            if term not in gone:
                named[label(str(term), 20)] = line
        if (strength := selection.strengths.get(str(block), 0.0)) > 0:
            axes.axvline(strength, color=INK, linestyle="--", linewidth=0.9)
        if (rows["strength"] > 0).any():
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        axes.set(xlabel="penalty strength", ylabel="standardized coefficient")
        axes.set_title(str(block), **canvas.TITLE)
        if 0 < len(named) <= _MOST_NAMED_PATHS:
            axes.legend(named.values(), named, frameon=False, fontsize=8.5, loc="upper left", bbox_to_anchor=(1, 1))
    canvas.caption(figure, "Coloured terms are selected, grey ones are not. Dashed: the strength used.")
    return figure


def _weighted(weighting: WeightHistograms | None) -> WeightHistograms:
    if weighting is None:
        raise UsageError("Only a fit by a weighting method has weights. Add a propensity(...) clause.")
    return weighting


def balance(weighting: WeightHistograms | None) -> Figure:
    """How far the observed rows are from all rows in each calibration column, before and after weighting."""
    table = _weighted(weighting).balance
    table = table[table["column"] != "Intercept"]
    rows = table.loc[table["before"].abs().sort_values(ascending=False).index[:_MOST_BALANCE_ROWS]]
    figure, (axes,) = canvas.panels(1, 5.6, 0.26 * len(rows) + 1.5)
    heights = np.arange(len(rows))
    axes.axvspan(-0.1, 0.1, color=FAINT, alpha=0.6, linewidth=0)
    axes.axvline(0, color=MUTED, linewidth=0.8)
    axes.hlines(heights, rows["before"], rows["after"], color=MUTED, linewidth=0.8)
    axes.plot(rows["before"], heights, "o", color=ALERT, markerfacecolor="white", label="before weighting")
    axes.plot(rows["after"], heights, "o", color=MAIN, label="after weighting")
    axes.set_yticks(heights, [label(name) for name in rows["column"]])
    axes.set(ylim=(len(rows) - 0.4, -0.7), xlabel="standardized difference, observed rows from all rows")
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    worst = f" The {len(rows)} least balanced of {len(table)} columns." if len(rows) < len(table) else ""
    canvas.caption(figure, "Shaded: within 0.1 standard deviations." + worst)
    return figure


def weights(weighting: WeightHistograms | None) -> Figure:
    """Histograms of the observed units' propensities and weights."""
    weighting = _weighted(weighting)
    figure, grid = canvas.panels(2, 3.6, 2.6)
    parts = {"fitted chance of being observed": weighting.propensities, "weight (1 is the average)": weighting.weights}
    for axes, (name, bins) in zip(grid, parts.items(), strict=True):
        axes.bar(bins["lower"], bins["people"], bins["upper"] - bins["lower"], align="edge", color=MAIN, alpha=0.8)
        # A rug shows the few large weights, whose bars are too low to see.
        filled = bins[bins["people"] > 0]
        axes.plot((filled["lower"] + filled["upper"]) / 2, np.zeros(len(filled)), "|", color=INK, clip_on=False)
        axes.set(xlabel=name, ylabel="observed units")
    observed = weighting.weights["people"].sum()
    canvas.caption(figure, f"Effective sample size {weighting.effective_size:,.0f} of {observed:,.0f} observed.")
    return figure


def profiles(curves: Mapping[str, pd.DataFrame], level: float, degrees_of_freedom: float) -> Figure:
    """The likelihood-ratio statistic against each term's value (frames with columns value and statistic)."""
    figure, grid = canvas.panels(len(curves), 4.2, 2.8, most=3)
    for axes, (term, curve) in zip(grid, curves.items(), strict=True):
        axes.plot(curve["value"], curve["statistic"], color=MAIN, linewidth=1.8)
        axes.axhline(critical_statistic(level, 1, degrees_of_freedom), color=MUTED, linestyle="--", linewidth=0.9)
        axes.set(xlabel=label(term), ylabel="likelihood-ratio statistic", ylim=(0, None))
    canvas.caption(figure, f"Values under the dashed line form the {percent(level)} interval.")
    return figure


def _region(fit: Uncertainty, terms: Sequence[str]) -> Figure:
    boundary = fit.region(terms[0], terms[1]).to_numpy()
    figure, (axes,) = canvas.panels(1, 4.2, 3.6)
    axes.fill(*boundary.T, facecolor=(MAIN, 0.2), edgecolor=MAIN, linewidth=1.5)
    axes.plot(*fit.coef[list(terms)], "o", color=INK)
    axes.set(xlabel=label(terms[0]), ylabel=label(terms[1]))
    canvas.caption(figure, "The estimate and its 95% likelihood-ratio region.")
    return figure


def sensitivities(curves: Sequence[tuple[str, SensitivityCurve]], remark: str = "") -> Figure:
    """One panel for each titled curve. Panels of one term share their vertical scale."""
    figure, grid = canvas.panels(len(curves), max(3.3, 5.4 / len(curves)), 3.0, most=3)
    for axes, (title, sensitivity) in zip(grid, curves, strict=True):
        curve = sensitivity.curve
        alike = pd.concat([each.curve for _, each in curves if each.term == sensitivity.term])
        low, high = forest.limits(alike)
        near = abs(sensitivity.null - (low + high) / 2) < 1.5 * (high - low)  # a far one would flatten the curve
        axes.set_ylim(forest.limits(alike, around=sensitivity.null if near else np.nan))
        axes.fill_between(curve["value"], curve["lower"], curve["upper"], color=MAIN, alpha=0.18, linewidth=0)
        axes.plot(curve["value"], curve["estimate"], color=MAIN, linewidth=1.8)
        fitted = curve[np.isclose(curve["value"], 0)]
        axes.plot(fitted["value"], fitted["estimate"], "o", color=MAIN)
        lost = curve.loc[curve["estimate"].isna(), "value"]
        axes.plot(lost, np.full(len(lost), 0.03), "x", color=MUTED, markersize=4, transform=axes.get_xaxis_transform())
        axes.axhline(sensitivity.null, color=MUTED, linewidth=0.8, linestyle="--")
        tipping = f"no tipping point {'where there is a fit' if len(lost) else 'in this range'}"
        if sensitivity.tipping_point is not None:
            for point in {sensitivity.tipping_point, *sensitivity.tipping_points}:
                if point is not None:
                    axes.axvline(point, color=ALERT, linewidth=1.2)
            tipping = f"tipping point {sensitivity.tipping_point:.3g}"
        axes.set_xlabel(f"{sensitivity.parameter} ({tipping})", fontsize=9)
        axes.set_ylabel(label(sensitivity.term), fontsize=9)
        axes.set_title(label(title, 34), **canvas.TITLE)
    words = "The estimate and its interval as the assumption fails; the dot is the fit as it stands."
    if any(sensitivity.curve["estimate"].isna().any() for _, sensitivity in curves):
        words += " Crosses: no fit."
    canvas.caption(figure, words + remark)
    return figure


def plot_sensitivity(sensitivity: SensitivityCurve, cautions: Cautions) -> Figure:
    """One curve, captioned with what its parameter means."""
    figure = sensitivities([(f"Sensitivity of {sensitivity.term}", sensitivity)])
    canvas.caption(figure, f"{sensitivity.meaning} {sensitivity.conclusion}" + canvas.doubts({"": cautions}))
    return figure


def plot_fit(fit: Uncertainty, kind: str = "forest", term: str | Sequence[str] | None = None) -> Figure:
    """A "forest", "path", "balance", "weights", "profile" (of `term`) or "region" (of a pair of terms) plot."""
    params = parameters(fit)
    terms = [] if term is None else require_names(term, "term")
    match str(kind):
        case "forest":
            rows = regression(params).assign(objections=" ".join(Cautions.of_fit(fit).objections))
            rows = rows.loc[canvas.choose_terms(list(rows.index), terms)] if terms else rows
            return forest.across_terms(rows, 0.95, f"{fit.response} ({fit.method})")
        case "path":
            return path(fit.selection, params[params["status"] == "zeroed"])
        case "balance":
            return balance(WeightHistograms.of(fit))
        case "weights":
            return weights(WeightHistograms.of(fit))
        case "profile" if terms:
            return profiles({name: fit.profile(name) for name in terms}, 0.95, fit.degrees_of_freedom)
        case "region" if len(terms) == 2:
            return _region(fit, terms)
        case "profile" | "region":
            raise UsageError('Name the terms to plot: fit.plot("profile", "x") or fit.plot("region", ("x", "z")).')
    record = summarize(fit)
    further = supplements.drawings(record.supplements, record.cautions)
    if str(kind) not in further:
        kinds = ", ".join([*further, "forest", "path", "balance", "weights", "profile"])
        raise UsageError(f"A fit has no plot {kind!r}. Use {kinds} or region.")
    return further[kind]()
