"""What every plot shares: colours, a grid of panels, and labels that stay text."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from modelspec.errors import UsageError, require_names
from modelspec.report.render import one_line
from modelspec.results.summary import Cautions

INK, MAIN, ALERT, MUTED, FAINT = "#222222", "#0b5fa5", "#c8501e", "#767676", "#e6e6e6"
TITLE: dict[str, Any] = {"fontsize": 10.5, "fontweight": "bold"}
MOST_PANELS = 12
_COLOURS = ("#0b5fa5", "#c8501e", "#1a936f", "#8e4a9e", "#b8860b", "#3aa6d0", "#d1609b", "#555555")
_DASHES = ("-", "--", ":", "-.")


def line_style(position: int) -> dict[str, Any]:
    """A colour and a dash pattern that tell one of many lines from the others."""
    return {"color": _COLOURS[position % 8], "linestyle": _DASHES[position // 8 % 4]}


def label(text: str, width: int = 36, most: int | None = 4) -> str:
    """Users' text, wrapped, and with the dollar signs that matplotlib would read as mathematics escaped."""
    lines = [textwrap.fill(one_line(part), width, max_lines=most, placeholder="...") for part in text.split("\n")[:2]]
    return "\n".join(lines).replace("$", r"\$")


def tidy(axes: Axes) -> None:
    """Quieten the frame and ticks."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.tick_params(labelsize=9, color=MUTED)
    axes.set_axisbelow(True)


def panels(count: int, width: float, height: float, *, most: int = 4, margin: float = 0.6) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels of the given inches, at most `most` in a row, with `margin` inches more for labels."""
    rows = math.ceil(count / most)
    columns = math.ceil(count / rows)
    size = (columns * width + margin, rows * height + 0.4)
    figure, grid = plt.subplots(
        rows, columns, figsize=size, layout=ConstrainedLayoutEngine(w_pad=0.09, h_pad=0.07), squeeze=False
    )
    for spare in grid.flat[count:]:
        spare.remove()
    for axes in grid.flat[:count]:
        tidy(axes)
    return figure, list(grid.flat[:count])


def caption(figure: Figure, text: str) -> None:
    """A line of explanation under the panels, wrapped to the figure."""
    figure.supxlabel(label(text, int(figure.get_figwidth() * 15), None), fontsize=8.5, color=MUTED)


def choose_terms(available: Sequence[str], wanted: Sequence[str] | str | None) -> list[str]:
    """The terms to draw, one panel each: those wanted, or else the first `MOST_PANELS`."""
    chosen = list(available[:MOST_PANELS]) if wanted is None else require_names(wanted, "terms")
    if unknown := [term for term in chosen if term not in available]:
        raise UsageError(f"There is no term {unknown[0]!r} to plot. The terms are {', '.join(available)}.")
    if not chosen:
        raise UsageError("There is no reportable coefficient to plot.")
    return chosen


def omitted(available: Sequence[str], chosen: Sequence[str]) -> str:
    """A sentence for the caption, when some terms have no panel."""
    return f" {len(chosen)} of {len(available)} terms are shown." if len(chosen) < len(available) else ""


def doubts(cautions: Mapping[str, Cautions]) -> str:
    """Sentences for the caption, about the models with an objection or a weak coefficient. A lone one needs no name."""
    groups = {
        "A check objects to": [name for name, each in cautions.items() if each.objections],
        "Some coefficients are weak in": [name for name, each in cautions.items() if each.weak],
    }
    return "".join(f" {what} {', '.join(names) or 'the model'}." for what, names in groups.items() if names)
