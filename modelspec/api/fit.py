"""The public fit and sensitivity curve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any

from modelspec.api.bootstrap import Bootstrap
from modelspec.api.table import Table, table_of_fit
from modelspec.api.trial import Trial
from modelspec.backends.runtime.threads import quiet_blas
from modelspec.errors import UsageError, require_choice, require_flag
from modelspec.inference.bootstrap import bootstrap
from modelspec.inference.effects import questions
from modelspec.inference.effects.questions import Question
from modelspec.inference.effects.scales import EFFECT_KINDS
from modelspec.report.render import WIDTH
from modelspec.report.summary import export
from modelspec.results.answers import SensitivityCurve, listed
from modelspec.results.summary import WithCautions
from modelspec.results.weighting import Responding

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(SensitivityCurve, WithCautions):
    """What `Fit.sensitivity` returns."""

    def plot(self) -> Figure:
        """The curve with its interval and tipping point."""
        from modelspec.report.plots.fit import plot_sensitivity  # matplotlib is slow to import

        return plot_sensitivity(self, self.cautions)

    def __repr__(self) -> str:
        table = self.curve.rename(columns={"value": self.parameter}).dropna(axis="columns", how="all")
        cautions = self.cautions
        flagged = cautions.statuses.query("block == 'outcome' and status == 'weak'")["reason"].unique()
        notes = [self.meaning, *(f"The fit is weak, because {reason}." for reason in flagged), *cautions.objections]
        rows = table.to_string(index=False, float_format="{:.4g}".format, na_rep="no fit")
        return "\n\n".join([fill(self.conclusion, WIDTH), rows, "\n".join(fill(each, WIDTH) for each in notes)])


class Fit(Trial, Responding):
    """What `modelspec.fit` returns. It never changes: each table is a fresh copy."""

    def bootstrap(
        self,
        replicates: int = 1000,
        *,
        seed: int | None = None,
        workers: Any = None,
        progress: bool | None = None,
        reselect: bool = False,
    ) -> Bootstrap:
        """Refit everything on resamples that follow the sampling design.

        `workers` is a number of processes or a Dask `Client`; by default long runs use every core. The draws depend on
        `seed` alone. `reselect` repeats a penalty's selection in each replicate.
        """
        if require_flag(reselect, "reselect") and self.model.solutions.selection is None:
            raise UsageError("reselect repeats a penalty's selection, and this formula has no penalty().")
        refit = self.model.refit if reselect else None
        with quiet_blas():
            draws = bootstrap(
                self._parameters, replicates, seed=seed, workers=workers, progress=progress, reselect=refit
            )
        return Bootstrap(draws, _source=self)

    def sensitivity(
        self,
        term: str | None = None,
        values: Sequence[float] | None = None,
        level: float = 0.95,
        *,
        mean: bool = False,
        effect: str | None = None,
        kind: str = "difference",
        contrast: Sequence[Any] | None = None,
        null: float | None = None,
    ) -> Sensitivity:
        """A coefficient, the `mean` or a column's `effect`, as the assumption fails by each of `values`.

        By default they reach the tipping point on each side, where the interval comes to hold `null` or ceases to.
        That is 0, or 1 for a ratio. `kind` and `contrast` are the `kind` and `values` of `Fit.effect`.
        """
        if self.model.design.spec.visits is not None:
            raise UsageError("Under visits(), vary the assumption in the outcome's own units, with fit.tipping(term).")
        if (term is not None) + require_flag(mean, "mean") + (effect is not None) != 1:
            raise UsageError('Name one thing to trace: a coefficient, mean=True, or effect="column".')
        require_choice(kind, "kind", EFFECT_KINDS)
        if effect is None and (kind != "difference" or contrast is not None):
            raise UsageError('kind and contrast describe an effect. Name its column, as effect="column".')
        traced: str | Question
        if effect is not None:
            traced = questions.effect(self.model.design, effect, kind, listed(contrast))
        else:
            traced = questions.mean(self.model.design) if term is None else term
        return Sensitivity(**vars(self._trace(traced, values, level, null)), _source=self)

    def table(
        self,
        exponentiate: bool = False,
        labels: Mapping[str, str] | None = None,
        digits: int | None = None,
        pvalues: bool = True,
        caption: str | None = None,
        *,
        terms: str | Sequence[str] | None = None,
        level: float = 0.95,
    ) -> Table:
        """The table for a paper, as `Comparison.table` makes it."""
        return table_of_fit(
            self, level, exponentiate=exponentiate, labels=labels, digits=digits, pvalues=pvalues, caption=caption,
            terms=terms,
        )  # fmt: skip

    def plot(self, kind: str = "forest", term: str | Sequence[str] | None = None) -> Figure:
        """A "forest" plot, or the "path", "balance", "weights", "profile" or "region"."""
        from modelspec.report.plots.fit import plot_fit

        return plot_fit(self, kind, term)

    def __repr__(self) -> str:
        return export(self)

    def _repr_html_(self) -> str:
        return export(self, "html")
