"""The public bootstrap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from modelspec.backends.runtime.busy import busy
from modelspec.errors import UsageError, require_choice, require_flag, warn
from modelspec.inference.effects import questions
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.quantiles import quantile_table, quantiles
from modelspec.inference.effects.questions import Question
from modelspec.inference.effects.resampled import percentile_table
from modelspec.inference.effects.tables import answer
from modelspec.report.render import render
from modelspec.report.summary import bootstrap_alone
from modelspec.results.answers import Answers, listed, single
from modelspec.results.bootstrap import BootstrapResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Bootstrap(BootstrapResults):
    """The refits of one model on resampled rows, as `Fit.bootstrap` returns them.

    Its answers take the arguments of the fit's, and have the draws' standard deviation and percentile limits.
    """

    @property
    def _fit(self) -> Answers:
        if self.replicates.points is None:
            raise UsageError(
                "Only the coefficients are kept when each replicate selects or imputes afresh, or once results are "
                "saved. Use the fit's own interval for this answer."
            )
        if not isinstance(self._source, Answers):
            raise UsageError("A pickled bootstrap holds no data. Call fit.bootstrap() again, with seed=boot.seed.")
        return self._source

    def _margins(self, over: str | None, covariates: str, by: str | None) -> Margins:
        margins = self._fit._margins(over, covariates, by)
        if not margins.random:
            raise UsageError('A bootstrap resamples the covariates, so it has no covariates="fixed".')
        return margins

    def _percentiles(self, margins: Margins, question: Question, table: pd.DataFrame, level: float) -> pd.DataFrame:
        for reason in self.shortfall(level):
            warn(reason)
        with busy("Averaging"):
            return percentile_table(margins, question, self.replicates, table, level)

    def _answer(self, margins: Margins, question: Question, level: float, differences: bool = False) -> pd.DataFrame:
        table = answer(margins, question, level, differences=require_flag(differences, "differences"))
        return self._percentiles(margins, question.between_groups(margins) if differences else question, table, level)

    def mean(
        self,
        level: float = 0.95,
        over: str | None = None,
        covariates: str = "random",
        *,
        by: str | None = None,
        differences: bool = False,
    ) -> pd.Series[float] | pd.DataFrame:
        """As `Fit.mean`."""
        margins = self._margins(over, covariates, by)
        return single(self._answer(margins, questions.mean(margins.design), level, differences), margins)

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
        """As `Fit.effect`."""
        margins = self._margins(over, covariates, by)
        question = questions.effect(margins.design, column, kind, listed(values), by)
        return self._answer(margins, question, level, differences)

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
        """As `Fit.adjusted_means`."""
        margins = self._margins(over, covariates, by)
        return self._answer(margins, questions.adjusted_means(margins.design, column, listed(values)), level)

    def quantile(
        self, q: float | Sequence[float] = 0.5, by: str | None = None, level: float = 0.95, over: str | None = None
    ) -> pd.DataFrame:
        """As `Fit.quantile`."""
        margins = self._fit._outcomes(over, by)
        return self._percentiles(margins, quantiles(margins, q), quantile_table(margins, q, level), level)

    def plot(self, kind: str = "distribution", terms: str | Sequence[str] | None = None) -> Figure:
        """The "distribution" of the draws, or their "convergence": standard error against the number of replicates."""
        from modelspec.report.plots.bootstrap import convergence, distribution  # matplotlib is slow to import

        require_choice(kind, "A bootstrap's plot", ("distribution", "convergence"))
        return distribution(self, terms) if kind == "distribution" else convergence({"": self}, terms)

    def __repr__(self) -> str:
        return render([bootstrap_alone(self)], "text")

    def _repr_html_(self) -> str:
        return render([bootstrap_alone(self)], "html")
