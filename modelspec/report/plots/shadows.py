"""The nonrespondents' mean under each candidate shadow."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from modelspec import thresholds
from modelspec.report.plots.canvas import ALERT, MAIN, MUTED, caption, label, panels


def plot_shadows(frame: pd.DataFrame) -> Figure:
    """Each estimate with its interval, on a band as wide as its shift. A fragile one is open and orange."""
    figure, (axes,) = panels(1, 6.0, 1.3 + 0.55 * len(frame), margin=1.6)
    names = []
    for place, (name, row) in enumerate(frame.iterrows()):
        colour, centre = ALERT if row["fragile"] else MAIN, row["estimate"]
        if np.isfinite(row["shift"]):
            axes.barh(place, 2 * row["shift"], 0.4, centre - row["shift"], color=colour, alpha=0.18, linewidth=0)
        axes.plot([row["lower"], row["upper"]], [place, place], color=colour)
        axes.plot(centre, place, "o", color=colour, markerfacecolor="white" if row["fragile"] else colour)
        strength = f"partial R² {row['partial_r2']:.2f}{', fragile' if row['fragile'] else ''}"
        names.append(label(f"{name}\n{'no fit' if row['status'] == 'failed' else strength}"))
    axes.axvline(frame.attrs["respondents"], color=MUTED, linestyle="--", linewidth=1)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(frame)), names)
    axes.set_ylim(len(frame) - 0.4, -0.6)
    axes.set_xlabel(label(f"Nonrespondents' {frame.attrs['measure']}", 70))
    counts = frame["contradicts"].str.len()
    clash = f" {counts.idxmax()} contradicts {frame['contradicts'].iloc[counts.argmax()]}." if counts.any() else ""
    caption(
        figure,
        f"Lines are {100 * frame.attrs['level']:g}% intervals, and the dashed line is the respondents' value. A band "
        f"shows the move if the candidate itself changes the log odds of responding by "
        f"{thresholds.SHADOW_DEPARTURE} for each SD.{clash}",
    )
    return figure
