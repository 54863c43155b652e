"""`Fit.tipping` and its result: the tipping-point analysis of a trial."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from modelspec.backends.runtime.busy import busy
from modelspec.report.document import pvalue
from modelspec.report.render import WIDTH
from modelspec.results.answers import TESTED_COLUMNS
from modelspec.results.summary import WithCautions
from modelspec.results.tipping import TippingMap, tipping_map
from modelspec.results.trial import Visits
from modelspec.results.uncertainty import Uncertainty

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 5  # shifts of each group, in the printed table of a large grid
_ROWS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Tipping(TippingMap, WithCautions):
    """What `Fit.tipping` returns."""

    def plot(self) -> Figure:
        """The map of the conclusion over two groups' shifts, or the curve over one's."""
        from modelspec.report.plots.trial import plot_tipping  # matplotlib is slow to import

        return plot_tipping(self.supplement(), self.cautions)

    def __repr__(self) -> str:
        grid = self.grid
        for name in grid.columns[: -len(TESTED_COLUMNS)] if len(grid) > _ROWS else ():
            values = np.unique(grid[name])
            grid = grid[grid[name].isin(values[np.linspace(0, len(values) - 1, _SHOWN).round().astype(int)])]
        supplement = self.supplement()
        formats: dict[Any, Any] = dict.fromkeys(grid.columns[: -len(TESTED_COLUMNS)], "{:g}".format)
        places = int(np.clip(2 - np.floor(np.log10(np.nan_to_num(grid["se"].median(), nan=1.0))), 0, 12))
        formats |= dict.fromkeys(TESTED_COLUMNS, f"{{:.{places}f}}".format) | {"pvalue": pvalue}
        table = grid.head(_ROWS).to_string(index=False, formatters=formats, col_space=8)
        rest = [f"({min(len(grid), _ROWS)} of the {len(self.grid):,} rows of .grid)"] * (len(self.grid) > _ROWS)
        return "\n".join([supplement.title, "", textwrap.fill(" ".join(supplement.notes), WIDTH), "", table, *rest])


class Trial(Uncertainty, Visits):
    """The part of a `Fit` that a trial's report needs."""

    def tipping(
        self,
        term: str,
        by: str | None = None,
        shifts: Mapping[Any, Sequence[float]] | Sequence[float] | None = None,
        level: float = 0.95,
    ) -> Tipping:
        """A coefficient as a shift is added to each missing outcome, after predicting it, in each level of `by`.

        `term` is a coefficient, or a column that has one. Shifts are in the outcome's units, or on the link's scale.
        `shifts` maps levels to lists; one list serves every level or, with no `by`, all missing outcomes together. By
        default `by` is the term's own column, if that has categories, and the shifts pass the tipping points.
        """
        with busy("Tipping"):
            return Tipping(**vars(tipping_map(self._analyses(), term, by, shifts, level)), _source=self)
