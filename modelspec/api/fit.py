"""The public fit and sensitivity curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from modelspec.api.bootstrap import Bootstrap
from modelspec.backends.runtime.threads import quiet_blas
from modelspec.errors import UsageError, require_flag
from modelspec.inference.bootstrap import bootstrap
from modelspec.report.summary import export
from modelspec.results.answers import Answers, SensitivityCurve
from modelspec.results.summary import WithCautions
from modelspec.results.uncertainty import Uncertainty

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Sensitivity(SensitivityCurve, WithCautions):
    """What `Fit.sensitivity` returns."""

    def plot(self) -> "Figure":
        """The curve with its interval and tipping point."""
        from modelspec.report.plots.fit import plot_sensitivity  # matplotlib is slow to import

        return plot_sensitivity(self, self.cautions)


class Fit(Uncertainty, Answers):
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
        progress = None if progress is None else require_flag(progress, "progress")
        refit = self.model.refit if reselect else None
        with quiet_blas():
            draws = bootstrap(
                self._parameters, replicates, seed=seed, workers=workers, progress=progress, reselect=refit
            )
        return Bootstrap(draws, _source=self)

    def sensitivity(self, term: str, values: Sequence[float] | None = None, level: float = 0.95) -> Sensitivity:
        """A coefficient as the assumption about missing outcomes fails by each of `values`."""
        return Sensitivity(**vars(self._trace(term, values, level)), _source=self)

    def plot(self, kind: str = "forest", term: str | Sequence[str] | None = None) -> "Figure":
        """A "forest" plot, or the "path", "balance", "weights", "profile" or "region"."""
        from modelspec.report.plots.fit import plot_fit

        return plot_fit(self, kind, term)

    def __repr__(self) -> str:
        return export(self)

    def _repr_html_(self) -> str:
        return export(self, "html")
