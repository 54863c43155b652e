"""The plot of the fitted response probability against the outcome."""

from matplotlib.figure import Figure
from pandas.api.types import is_numeric_dtype

from modelspec.report.plots.canvas import MAIN, MUTED, caption, label, panels
from modelspec.results.supplements import Supplement


def plot_responding(supplement: Supplement) -> Figure:
    """One point for each value or tenth of the outcome, beside the overall response rate."""
    frame = supplement.frame
    figure, (axes,) = panels(1, 5.0, 3.2)
    numeric = is_numeric_dtype(frame["outcome"])
    positions = frame["outcome"].to_numpy() if numeric else range(len(frame))
    axes.axhline(frame["share"] @ frame["chance"], color=MUTED, linestyle="--", linewidth=1)
    axes.plot(positions, frame["chance"], color=MAIN, linewidth=1.2)
    axes.scatter(positions, frame["chance"], s=12 + 90 * frame["share"] / frame["share"].max(), color=MAIN, zorder=3)
    if not numeric:
        axes.set_xticks(list(positions), [label(each, 14) for each in frame["outcome"]])
    axes.set(xlabel="Outcome", ylabel="Chance of responding", ylim=(0, 1.03))
    axes.set_title(label(supplement.title, 60), fontsize=10)
    caption(figure, "A point's size shows its share of everyone. The dashed line is the overall response rate.")
    return figure
