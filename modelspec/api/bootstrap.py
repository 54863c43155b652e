"""The public bootstrap."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from modelspec.errors import require_choice
from modelspec.report.render import render
from modelspec.report.summary import bootstrap_alone
from modelspec.results.bootstrap import BootstrapResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Bootstrap(BootstrapResults):
    """The refits of one model on resampled rows, as `Fit.bootstrap` returns them."""

    def plot(self, kind: str = "distribution", terms: str | Sequence[str] | None = None) -> "Figure":
        """The "distribution" of the draws, or their "convergence": standard error against the number of replicates."""
        from modelspec.report.plots.bootstrap import convergence, distribution  # matplotlib is slow to import

        require_choice(kind, "A bootstrap's plot", ("distribution", "convergence"))
        return distribution(self, terms) if kind == "distribution" else convergence({"": self}, terms)

    def __repr__(self) -> str:
        return render([bootstrap_alone(self)], "text")

    def _repr_html_(self) -> str:
        return render([bootstrap_alone(self)], "html")
