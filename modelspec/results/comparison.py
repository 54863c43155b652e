"""Several models side by side, as frames. It holds plain results only, so a saved one behaves like a fresh one."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from modelspec.errors import UsageError
from modelspec.results.answers import TESTED_COLUMNS, SensitivityCurve
from modelspec.results.bootstrap import BootstrapResults
from modelspec.results.provenance import Provenance
from modelspec.results.summary import Summary, regression
from modelspec.results.supplements import Supplement

MOST_DIGITS = 12


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `Comparison.table`, or a model file's [table]. Empty `terms` or `models` stand for all."""

    exponentiate: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    digits: int | None = None
    pvalues: bool = True
    caption: str | None = None
    terms: tuple[str, ...] = ()
    models: dict[str, str] = field(default_factory=dict)  # each one's heading, by its name
    intervals: str = "wald"


@dataclass(frozen=True, eq=False)
class ModelResult:
    """One column of a comparison. It has a `record` or else an `error`."""

    name: str
    formula: str  # as written
    record: Summary | None = None
    error: str | None = None
    effects: pd.DataFrame | None = None  # quantity, `TESTED_COLUMNS`, and the population if it was saved
    sensitivity: tuple[SensitivityCurve, ...] = ()
    profiles: dict[str, pd.DataFrame] = field(default_factory=dict)
    unanswered: dict[str, str] = field(default_factory=dict)  # why, by question
    warnings: tuple[str, ...] = ()
    supplements: tuple[Supplement, ...] = ()  # the answers that are tables of their own

    @property
    def all_supplements(self) -> tuple[Supplement, ...]:
        """The fit's own further tables, and then the answers."""
        return (*(self.record.supplements if self.record else ()), *self.supplements)


def with_bootstrap(params: pd.DataFrame, bootstrap: BootstrapResults | None, level: float) -> pd.DataFrame:
    """Add the bootstrap's standard deviation and percentile limits to a table of parameters."""
    if bootstrap is None:
        return params
    spread = bootstrap.spread(level)[["sd", "lower", "upper"]].add_prefix("bootstrap_")
    return params.join(spread, on=["block", "term"])


def _stack(frames: Mapping[str, pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    """The models' frames one under another, after a column that names the model."""
    rows = [{"model": name} | row for name, frame in frames.items() for row in frame.to_dict("records")]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["model", *columns])


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonResults:
    """The numbers of a `Comparison`. Each long table carries its models' objections, so that no export loses them."""

    title: str
    level: float
    results: tuple[ModelResult, ...]
    _differences: pd.DataFrame
    notes: tuple[str, ...]
    provenance: Provenance
    bootstraps: Mapping[str, BootstrapResults]
    table_options: TableOptions | None = field(default=None, kw_only=True)

    @property
    def names(self) -> list[str]:
        """Every model in the order given, those that failed included."""
        return [result.name for result in self.results]

    @property
    def records(self) -> dict[str, Summary]:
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

    def _with_objections(self, table: pd.DataFrame) -> pd.DataFrame:
        said = {name: " ".join(record.cautions.objections) for name, record in self.records.items()}
        return table.assign(objections=[said.get(name, "") for name in table["model"]])

    def _with_cautions(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add the status and reason of each (model, term), and the model's objections."""
        frames = {name: record.regression.reset_index() for name, record in self.records.items()}
        columns = ["term", "status", "reason"]
        return self._with_objections(table.merge(_stack(frames, columns)[["model", *columns]], how="left"))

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
        return self._with_objections(table.reindex(columns=[*order, "reason", *table.filter(like="bootstrap_")]))

    @property
    def bootstrap(self) -> pd.DataFrame:
        """A row for each coefficient of each bootstrapped model, with the draws' `se` and percentile limits."""
        frames = {
            name: regression(run.spread(self.level).reset_index()).reset_index()
            for name, run in self.bootstraps.items()
        }
        columns = ["term", "estimate", "mean", "sd", "lower", "upper", "unbounded", "lost"]
        return self._with_cautions(_stack(frames, columns)[["model", *columns]].rename(columns={"sd": "se"}))

    @property
    def differences(self) -> pd.DataFrame:
        """Each model less its reference, by term. The standard errors allow for both using the same rows."""
        theirs = self._with_cautions(self._differences[["reference", "term"]].rename(columns={"reference": "model"}))
        return self._with_cautions(self._differences).join(theirs.iloc[:, 2:].add_prefix("reference_"))

    @property
    def effects(self) -> pd.DataFrame:
        """A row for each mean, quantile or effect of each model. A bootstrap's limits stand beside Wald's."""
        frames = {result.name: result.effects for result in self.results if result.effects is not None}
        table = _stack(frames, ["quantity", *TESTED_COLUMNS])
        weak = table["model"].isin([name for name, record in self.records.items() if record.cautions.weak])
        status = np.select([table["estimate"].isna(), weak], ["not reportable", "weak"], "ok")
        return self._with_objections(table.assign(status=status))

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
        table = _stack(frames, columns).reindex(columns=["model", *columns, "nonrespondents"])
        return self._with_cautions(table.astype({"tipping_point": float}))

    @property
    def criteria(self) -> pd.DataFrame:
        """The models that have a comparable rival, ranked by AIC within each group of comparable objectives."""
        frames = {n: pd.DataFrame([dataclasses.asdict(r.criteria)]) for n, r in self.records.items() if r.criteria}
        columns = ["loglik", "parameters", "aic", "bic"]
        table = _stack(frames, [*columns, "comparable"])
        table = table[table["comparable"].duplicated(keep=False)]
        table = table.assign(group=pd.factorize(table["comparable"])[0] + 1)[["model", "group", *columns]]
        rank = table["aic"].astype(float).round(6).groupby(table["group"]).rank(method="min")
        table = table.assign(rank=rank).sort_values(["group", "rank"], kind="stable", ignore_index=True)
        return self._with_objections(table)

    @property
    def checks(self) -> pd.DataFrame:
        """A row for each check of each model."""
        frames = {name: pd.DataFrame(map(dataclasses.asdict, r.checks)) for name, r in self.records.items()}
        return _stack(frames, ["name", "verdict", "message", "advice", "pvalue"])

    @property
    def supplements(self) -> dict[str, pd.DataFrame]:
        """The further tables by name, such as "tests", "confidence_sets" or "tipping", each with all its models."""
        rows: dict[str, list[pd.DataFrame]] = {}
        for result in self.results:
            for each in result.all_supplements:
                frame = each.frame.assign(model=result.name, title=each.title)
                rows.setdefault(each.name, []).append(frame[["model", "title", *each.frame]])
        return {name: self._with_objections(pd.concat(frames, ignore_index=True)) for name, frames in rows.items()}

    def result(self, name: str) -> ModelResult:
        """One model's part."""
        if not isinstance(name, str) or name not in self.names:
            raise UsageError(f"There is no model {name!r}. The models are {', '.join(self.names)}.")
        return self.results[self.names.index(name)]
