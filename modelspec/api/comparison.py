"""The public comparison, and `load`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from modelspec.api.bootstrap import Bootstrap
from modelspec.api.fit import Fit
from modelspec.api.table import Table, table_options
from modelspec.errors import require_path
from modelspec.report import tables
from modelspec.report.render import render
from modelspec.report.summary import summary_blocks
from modelspec.results.comparison import ComparisonResults, TableOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(ComparisonResults):
    """The result of `compare`, `run` and `load`. `fits` is empty after `load`: saved results hold no data."""

    bootstraps: Mapping[str, Bootstrap]
    fits: Mapping[str, Fit] = field(default_factory=dict)

    def table(
        self,
        exponentiate: bool | None = None,
        labels: Mapping[str, str] | None = None,
        digits: int | None = None,
        pvalues: bool | None = None,
        caption: str | None = None,
        *,
        terms: str | Sequence[str] | None = None,
        models: str | Sequence[str] | Mapping[str, str] | None = None,
        intervals: str | None = None,
    ) -> Table:
        """The table for a paper. What is not given is as the model file's [table] has it, if there is one.

        `exponentiate` gives odds, risk or rate ratios. `labels` renames a column, or a level as "sex[F]". `terms` and
        `models` choose and order the rows and columns, and a mapping renames the models. `intervals` is "wald" or
        "bootstrap". There are `pvalues` unless they are turned off.
        """
        base = self.table_options or TableOptions()
        return Table(
            self, table_options(base, exponentiate, labels, digits, pvalues, caption, terms, models, intervals)
        )

    def to_text(self, table: str = "estimates") -> str:
        """One of the tables, for a terminal."""
        return tables.export(self, table, "text")

    def to_markdown(self, table: str = "estimates") -> str:
        """One of the tables as a pipe table, with its notes."""
        return tables.export(self, table, "markdown")

    def to_latex(self, table: str = "estimates") -> str:
        r"""One of the tables with its notes, ready for \input. It needs the booktabs package."""
        return tables.export(self, table, "latex")

    def to_csv(self, table: str = "estimates") -> str:
        """One of the tables in long form, at full precision."""
        return tables.export(self, table, "csv")

    def to_json(self, table: str = "estimates") -> str:
        """One of the tables as a list of rows, with null for NaN."""
        return tables.export(self, table, "json")

    def summary(self, name: str) -> str:
        """One model's whole summary."""
        result = self.result(name)
        if result.record is None:
            return f"No fit. {result.error}"
        return render(summary_blocks(result.record, self.bootstraps.get(name)), "text")

    def plot(self, kind: str = "forest", terms: Sequence[str] | None = None, model: str | None = None) -> Figure:
        """Draw "forest", "effects", "sensitivity" or "convergence" across the models, or one `model`'s own plot.

        A model's own are "distribution", "path", "balance", "weights" and "profile".
        """
        from modelspec.report.plots import gallery  # matplotlib is slow to import

        return gallery.plot(self, kind, terms, None if model is None else self.result(model))

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report, tables, plots and results into `folder`, all or nothing. Returns the report's path."""
        from modelspec.report.folder import publishing  # as above

        return publishing.save(self, require_path(folder, "folder"))

    def __repr__(self) -> str:
        return render(tables.overview(self, "text"), "text")

    def _repr_html_(self) -> str:
        return render(tables.overview(self, "html"), "html")


def load(path: str | os.PathLike[str]) -> Comparison:
    """Read back the folder (or its results.json) that `run` or `Comparison.save` wrote."""
    from modelspec.report.folder import saved  # xarray and pydantic are slow to import

    found = saved.read(require_path(path, "path"))
    bootstraps = {name: Bootstrap(**vars(each)) for name, each in found.bootstraps.items()}
    return Comparison(**vars(replace(found, bootstraps=bootstraps)))
