"""Several models side by side. It holds plain results only, so a saved one behaves like a fresh one."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from modelspec.errors import UsageError
from modelspec.report import tables
from modelspec.report.render import render
from modelspec.report.serializing import to_csv, to_json
from modelspec.report.summary import summary_blocks, with_bootstrap
from modelspec.results.analysis import ModelResult
from modelspec.results.bootstrap import Bootstrap
from modelspec.results.provenance import Provenance
from modelspec.results.record import FitRecord, regression

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from modelspec.results.fit import Fit

TABLES = tuple(tables.BUILDERS)


def _stack(frames: Mapping[str, pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    """The models' frames one under another, after a column that names the model."""
    rows = [{"model": name} | row for name, frame in frames.items() for row in frame.to_dict("records")]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["model", *columns])


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`, `run` and `load`. `fits` is empty after `load`: saved results hold no data."""

    title: str
    level: float
    results: tuple[ModelResult, ...]
    _differences: pd.DataFrame
    notes: tuple[str, ...]
    provenance: Provenance
    bootstraps: Mapping[str, Bootstrap] = field(default_factory=dict)
    fits: Mapping[str, "Fit"] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """Every model in the order given, those that failed included."""
        return [result.name for result in self.results]

    @property
    def records(self) -> dict[str, FitRecord]:
        """What each model that could be fitted says."""
        return {result.name: result.record for result in self.results if result.record is not None}

    @property
    def errors(self) -> dict[str, str]:
        """Why each of the other models has no fit."""
        return {result.name: result.error for result in self.results if result.error is not None}

    def _by_term(self, column: str) -> pd.DataFrame:
        columns = {name: r.regression.loc[r.terms, column] for name, r in self.records.items()}
        terms = list(dict.fromkeys(term for values in columns.values() for term in values.index))
        return pd.DataFrame(columns, index=terms).reindex(columns=self.names)

    @property
    def coef(self) -> pd.DataFrame:
        """Terms by model names; NaN where a model lacks the term, cannot report it, or failed."""
        return self._by_term("estimate").astype(float)

    @property
    def se(self) -> pd.DataFrame:
        """Standard errors, laid out as `coef`."""
        return self._by_term("se").astype(float)

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each parameter of each model. A model that failed has one row, with status "failed"."""
        frames = {
            result.name: with_bootstrap(result.record.params, self.bootstraps.get(result.name), self.level)
            if result.record
            else pd.DataFrame({"status": ["failed"], "reason": [result.error]})
            for result in self.results
        }
        table = _stack(frames, ())
        order = ["model", "block", "term", "estimate", "se", "statistic", "pvalue", "lower", "upper", "status"]
        return table.reindex(columns=[*order, "reason", *table.filter(like="bootstrap_")])

    @property
    def bootstrap(self) -> pd.DataFrame:
        """A row for each coefficient of each bootstrapped model, with the draws' `se` and percentile limits."""
        frames = {
            name: regression(run.spread(self.level).reset_index()).reset_index()
            for name, run in self.bootstraps.items()
        }
        columns = ["term", "estimate", "mean", "sd", "lower", "upper", "unbounded", "lost"]
        return _stack(frames, columns)[["model", *columns]].rename(columns={"sd": "se"})

    @property
    def differences(self) -> pd.DataFrame:
        """Each model less its reference, by term. The standard errors allow for both using the same rows."""
        return self._differences.copy()

    @property
    def effects(self) -> pd.DataFrame:
        """A row for each mean or average effect of each model."""
        frames = {result.name: result.effects for result in self.results if result.effects is not None}
        return _stack(frames, ["quantity", "estimate", "se", "lower", "upper", "pvalue"])

    @property
    def sensitivity(self) -> pd.DataFrame:
        """A row for each point of each sensitivity curve."""
        frames = {
            result.name: pd.concat(
                s.curve.assign(term=s.term, parameter=s.parameter, tipping_point=s.tipping_point)
                for s in result.sensitivity
            )
            for result in self.results
            if result.sensitivity
        }
        columns = ["term", "parameter", "value", "estimate", "se", "lower", "upper", "tipping_point"]
        return _stack(frames, columns)[["model", *columns]].astype({"tipping_point": float})

    @property
    def criteria(self) -> pd.DataFrame:
        """The models that have a comparable rival, ranked by AIC within each group of comparable objectives."""
        frames = {n: pd.DataFrame([dataclasses.asdict(r.criteria)]) for n, r in self.records.items() if r.criteria}
        columns = ["loglik", "parameters", "aic", "bic"]
        table = _stack(frames, [*columns, "comparable"])
        table = table[table["comparable"].duplicated(keep=False)]
        table = table.assign(group=pd.factorize(table["comparable"])[0] + 1)[["model", "group", *columns]]
        rank = table["aic"].astype(float).round(6).groupby(table["group"]).rank(method="min")
        return table.assign(rank=rank).sort_values(["group", "rank"], kind="stable", ignore_index=True)

    @property
    def checks(self) -> pd.DataFrame:
        """A row for each check of each model."""
        frames = {name: pd.DataFrame(map(dataclasses.asdict, r.checks)) for name, r in self.records.items()}
        return _stack(frames, ["name", "verdict", "message", "advice", "pvalue"])

    def _frame(self, table: str) -> pd.DataFrame:
        if table not in TABLES:
            raise UsageError(f"There is no table {table!r}. Use one of {', '.join(TABLES)}.")
        return pd.DataFrame(getattr(self, table))

    def _render(self, table: str, style: str) -> str:
        if self._frame(table).empty:
            raise UsageError(f"This comparison has no {table} to show.")
        return render(tables.BUILDERS[table](self, style), style)

    def to_text(self, table: str = "estimates") -> str:
        """One of `TABLES`, for a terminal."""
        return self._render(table, "text")

    def to_markdown(self, table: str = "estimates") -> str:
        """One of `TABLES` as a pipe table, with its notes."""
        return self._render(table, "markdown")

    def to_latex(self, table: str = "estimates") -> str:
        r"""One of `TABLES` with its notes, ready for \input. It needs the booktabs package."""
        return self._render(table, "latex")

    def to_csv(self, table: str = "estimates") -> str:
        """One of `TABLES` in long form, at full precision."""
        return to_csv(self._frame(table))

    def to_json(self, table: str = "estimates") -> str:
        """One of `TABLES` as a list of rows, with null for NaN."""
        return to_json(self._frame(table))

    def _result(self, name: str) -> ModelResult:
        if name not in self.names:
            raise UsageError(f"There is no model {name!r}. The models are {', '.join(self.names)}.")
        return self.results[self.names.index(name)]

    def summary(self, name: str) -> str:
        """One model's whole summary."""
        result = self._result(name)
        if result.record is None:
            return f"No fit. {result.error}"
        return render(summary_blocks(result.record, self.bootstraps.get(name)), "text")

    def plot(self, kind: str = "forest", terms: Sequence[str] | None = None, model: str | None = None) -> "Figure":
        """Draw "forest", "effects", "sensitivity" or "convergence" across the models, or one `model`'s own plot.

        A model's own are "distribution", "path", "balance", "weights" and "profile".
        """
        from modelspec.report.plots import gallery  # matplotlib is slow to import

        return gallery.plot(self, kind, terms, None if model is None else self._result(model))

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report, tables, plots and results into `folder`, all or nothing. Returns the report's path."""
        from modelspec.results import saved  # as above

        return saved.save(self, folder)

    def __repr__(self) -> str:
        return render(tables.overview(self, "text"), "text")

    def _repr_html_(self) -> str:
        return render(tables.overview(self, "html"), "html")
