"""What a fit says about the outcome: predictions, means, effects, quantiles and their sensitivity to the assumption."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, overload

import numpy as np
import pandas as pd

from modelspec.backends.runtime.busy import busy
from modelspec.errors import UsageError, require_flag, require_list
from modelspec.inference.distributions import check_level
from modelspec.inference.effects import questions
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.predictions import predict
from modelspec.inference.effects.quantiles import quantile_table
from modelspec.inference.effects.questions import Question
from modelspec.inference.effects.sensitivity import MAX_VALUES, Nonrespondents, Reader, Tracer
from modelspec.inference.effects.tables import COLUMNS, answer, on_scale, summarize
from modelspec.inference.estimate import Estimate
from modelspec.results.estimates import Estimates

TESTED_COLUMNS = [*COLUMNS, "pvalue"]  # of an answer that has a test


@dataclass(frozen=True, eq=False)
class SensitivityCurve:
    """A coefficient, mean or effect as the assumption fails by `parameter`, which `meaning` explains.

    `curve` has the columns value, estimate, se, lower, upper and nonrespondents, the mean outcome that the value
    implies for those who lack it. A tipping point is a departure at which the interval comes to hold `null`, or ceases
    to. `tipping_points` are the first below zero and the first above, each None if there is none on the curve, and
    `tipping_point` is the nearer. `conclusion` says all this in words.
    """

    term: str
    parameter: str
    meaning: str
    curve: pd.DataFrame
    tipping_point: float | None
    tipping_points: tuple[float | None, float | None] = (None, None)
    conclusion: str = ""
    null: float = 0.0


def listed(values: Sequence[Any] | None) -> list[Any] | None:
    """The argument `values`, which may be left out."""
    return None if values is None else require_list(values, "values")


def single(table: pd.DataFrame, margins: Margins) -> pd.Series[float] | pd.DataFrame:
    """The population's one mean as a Series, named by its heading. Any other table of means stays as it is."""
    if margins.groups.name is not None or margins.targets[1:]:
        return table
    row: pd.Series[float] = table.iloc[0].rename(str(table.columns.name)).rename_axis(None)
    row.attrs = table.attrs
    return row


class Answers(Estimates):
    """The part of a `Fit` that turns its coefficients into quantities of the population."""

    def _margins(self, over: str | None = None, covariates: str = "random", by: str | None = None) -> Margins:
        if self.link is None or self.family is None:
            raise UsageError("Custom moments do not define the outcome's mean, so there are no predictions or effects.")
        registry = self.model.registry
        return Margins.of(
            self._estimate, registry.links[self.link], registry.families[self.family], over, covariates, by
        )

    def _outcomes(self, over: str | None, by: str | None) -> Margins:
        """For quantiles. Weighted outcomes need no regression, so under custom moments any link and family do."""
        registry = self.model.registry
        if self.link is None and len(self.model.design.spec.responses) == 1:
            return Margins.of(
                self._estimate, registry.links["identity"], registry.families["gaussian"], over, "random", by
            )
        return self._margins(over, by=by)

    def predict(self, new: object = None, level: float = 0.95, scale: str = "response") -> pd.DataFrame:
        """The mean outcome for each row of `new`, or of the rows used: estimate, se, lower, upper.

        `scale` is "response" or "link". Rows keep their labels. One whose mean the data do not determine is NaN.
        An ordinal outcome gets the chance of each category, by (row, category).
        """
        design, margins = self.model.design, self._margins()
        with busy("Predicting"):
            if new is None:
                rows = design.source_rows[design.source_rows >= 0]
                return predict(margins, design.table, level, scale, rows, design.kept_index)
            table = design.new_table(new, design.spec.outcome.terms.columns)
            labelled = isinstance(new, pd.DataFrame) and len(new) == len(next(iter(table.values())).values)
            return predict(margins, table, level, scale, slice(None), new.index if labelled else None)  # type: ignore[attr-defined]

    @overload
    def mean(
        self, level: float = ..., over: str | None = ..., covariates: str = ..., *, by: str, differences: bool = ...
    ) -> pd.DataFrame: ...

    @overload
    def mean(self, level: float = ..., over: str | None = ..., covariates: str = ..., *, by: None = ...) -> Any: ...

    def mean(
        self,
        level: float = 0.95,
        over: str | None = None,
        covariates: str = "random",
        *,
        by: str | None = None,
        differences: bool = False,
    ) -> pd.Series[float] | pd.DataFrame:
        """The population's mean or prevalence: estimate, se, lower, upper. An ordinal outcome has a row a category.

        It averages `over` "all" rows, except that complete_case by default keeps to its "observed" ones. With
        `covariates="fixed"`, the standard error leaves out the sampling of the covariates. `by` names any column of
        the data, and gives a row for each of its levels or, with `differences`, for each level less the first.
        `attrs["test"]` then tests that the groups are equal.
        """
        with busy("Averaging"):
            margins, differences = self._margins(over, covariates, by), require_flag(differences, "differences")
            return single(answer(margins, questions.mean(margins.design), level, differences=differences), margins)

    def effect(
        self,
        column: str,
        kind: str = "difference",
        values: Sequence[Any] | None = None,
        level: float = 0.95,
        over: str | None = None,
        covariates: str = "random",
        *,
        by: str | None = None,
        differences: bool = False,
    ) -> pd.DataFrame:
        """The average effect of a column, as a "difference", "ratio" or "odds_ratio" of the population's mean.

        It compares `values=(from, to)`; by default each level with the first, or for a numeric column a small change,
        per unit. The other options are as in `mean`.
        """
        with busy("Averaging"):
            margins = self._margins(over, covariates, by)
            question = questions.effect(margins.design, column, kind, listed(values), by)
            return answer(margins, question, level, differences=require_flag(differences, "differences"))

    def adjusted_means(
        self,
        column: str,
        values: Sequence[Any] | None = None,
        level: float = 0.95,
        over: str | None = None,
        covariates: str = "random",
        *,
        by: str | None = None,
    ) -> pd.DataFrame:
        """The mean if all units had each level of a column, or each of `values`. Other options are as in `mean`."""
        with busy("Averaging"):
            margins = self._margins(over, covariates, by)
            return answer(margins, questions.adjusted_means(margins.design, column, listed(values)), level)

    def quantile(
        self, q: float | Sequence[float] = 0.5, by: str | None = None, level: float = 0.95, over: str | None = None
    ) -> pd.DataFrame:
        """Quantiles of the outcome in the population, with Woodruff's intervals. `by` and `over` are as in `mean`."""
        with busy("Averaging"):
            return quantile_table(self._outcomes(over, by), q, level)

    def _coefficient(self, term: str, level: float) -> Reader:
        row = int(self._estimated([term]).argmax())

        def read(estimate: Estimate) -> Sequence[float]:
            errors, freedom = estimate.errors(estimate.jacobian[[row]]), self.degrees_of_freedom
            return on_scale("identity", estimate.values[[row]], errors, level, freedom)[COLUMNS].iloc[0].tolist()

        return read

    def _answer(self, question: Question, level: float) -> tuple[str, Reader]:
        """The name of a question's one answer, and how to read it."""
        margins = self._margins()
        table = answer(margins, question, level)
        if len(table) > 1:
            advice = "Trace a coefficient." if margins.targets[1:] else "Choose one, as contrast=(from, to)."
            raise UsageError(f"That is {len(table)} answers, and a curve traces one. {advice}")
        name = question.measure + (f" for {table.index[0]}" if question.names else "")
        if table["se"].isna().any():
            raise UsageError(f"The data do not determine the {name}. See fit.params for the reason.")

        def read(estimate: Estimate) -> Sequence[float]:
            found = summarize(replace(margins, estimate=estimate, point=estimate.point), question.statistics)
            frame = on_scale(question.scale, found.values, found.errors, level, self.degrees_of_freedom)
            return frame[COLUMNS].iloc[0].tolist()

        return name, read

    def _tracer(self, traced: str | Question, level: float, null: float) -> tuple[str, Tracer]:
        """The name of what is traced, and its tracer."""
        if isinstance(traced, Question):
            term, read = self._answer(traced, level)
        else:
            term, read = traced, self._coefficient(traced, level)
        return term, Tracer(self._estimate, read, null, Nonrespondents(self._margins() if self.link else None))

    def _trace(
        self, traced: str | Question, values: Sequence[float] | None, level: float, null: float | None
    ) -> SensitivityCurve:
        check_level(level)
        values = None if values is None else require_list(values, "values", MAX_VALUES)
        if null is None:
            null = float(isinstance(traced, Question) and traced.scale == "log")
        if not isinstance(null, Real) or not np.isfinite(null):
            raise UsageError(f"null must be a number, not {null!r}.")
        with busy("Sensitivity"):
            term, tracer = self._tracer(traced, level, float(null))
            subject = f"{100 * level:g}% interval of {'the ' * isinstance(traced, Question)}{term}"
            trace = tracer.trace(values, subject)
        nearest = min((each for each in trace.tipping_points if each is not None), key=abs, default=None)
        parameter, meaning = tracer.departure.parameter, tracer.departure.meaning
        return SensitivityCurve(
            term, parameter, meaning, trace.curve, nearest, trace.tipping_points, trace.conclusion, float(null)
        )
