"""What a fit says about the outcome: predictions, means, effects and their sensitivity to the assumption."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from modelspec.backends.runtime.busy import busy
from modelspec.errors import UsageError, require_list
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.sensitivity import MAX_VALUES, Tracer
from modelspec.results.estimates import Estimates


@dataclass(frozen=True, eq=False)
class SensitivityCurve:
    """One coefficient as the assumption fails by `parameter`, which `meaning` explains.

    `curve` has the columns value, estimate, se, lower and upper. `tipping_point` is the departure nearest zero at
    which the interval comes to hold zero, or ceases to; None if that never happens on the curve.
    """

    term: str
    parameter: str
    meaning: str
    curve: pd.DataFrame
    tipping_point: float | None


class Answers(Estimates):
    """The part of a `Fit` that turns its coefficients into quantities of the population."""

    def _margins(self, over: str | None = None, covariates: str = "random") -> Margins:
        if self.link is None:
            raise UsageError("Custom moments do not define the outcome's mean, so there are no predictions or effects.")
        return Margins(self._estimate, self.model.registry.links[self.link], over, covariates)

    def predict(self, new: object = None, level: float = 0.95, scale: str = "response") -> pd.DataFrame:
        """The mean outcome for each row of `new`, or of the rows used: estimate, se, lower, upper.

        `scale` is "response" or "link". Rows keep their labels. One whose mean the data do not determine is NaN.
        """
        design, margins = self.model.design, self._margins()
        with busy("Predicting"):
            if new is None:
                rows = design.source_rows[design.source_rows >= 0]
                return margins.predict(design.table, level, scale).iloc[rows].set_axis(design.kept_index)
            table = margins.predict(design.new_table(new, design.spec.outcome.terms.columns), level, scale)
        return table.set_axis(new.index) if isinstance(new, pd.DataFrame) and len(new) == len(table) else table

    def mean(self, level: float = 0.95, over: str | None = None, covariates: str = "random") -> "pd.Series[float]":
        """The population's mean or prevalence, as the average prediction: estimate, se, lower, upper.

        It averages `over` "all" rows, except that complete_case by default keeps to its "observed" ones. With
        `covariates="fixed"`, the standard error leaves out the sampling of the covariates.
        """
        with busy("Averaging"):
            return self._margins(over, covariates).mean(level, binary=self.event is not None)

    def effect(
        self,
        column: str,
        kind: str = "difference",
        values: Sequence[Any] | None = None,
        level: float = 0.95,
        over: str | None = None,
        covariates: str = "random",
    ) -> pd.DataFrame:
        """The average effect of a column, as a "difference", "ratio" or "odds_ratio" of the population's mean.

        It compares `values=(from, to)`; by default each level with the first, or for a numeric column a small change,
        per unit. `over` and `covariates` are as in `mean`.
        """
        if not isinstance(column, str):
            raise UsageError(f"column must be the name of a column, not {column!r}.")
        values = None if values is None else require_list(values, "values")
        with busy("Averaging"):
            return self._margins(over, covariates).effect(column, kind, values, level)

    def _trace(self, term: str, values: Sequence[float] | None, level: float) -> SensitivityCurve:
        values = None if values is None else require_list(values, "values", MAX_VALUES)
        tracer = Tracer(self._estimate, int(self._estimated([term]).argmax()), level)
        with busy("Sensitivity"):
            curve, tipping_point = tracer.trace(values)
        return SensitivityCurve(term, tracer.departure.parameter, tracer.departure.meaning, curve, tipping_point)
