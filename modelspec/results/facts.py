"""Small records that a fit returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from modelspec.inference.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Rows:
    """Counts of people. `dropped` is by the column that they lacked; one who lacked two is counted under both."""

    total: int
    observed: int
    missing: int
    dropped_total: int
    dropped: Mapping[str, int]
    clusters: int | None
    strata: int | None

    @staticmethod
    def of(estimate: Estimate) -> "Rows":
        """Those of an estimate's data."""
        design = estimate.estimator.design
        total, observed = int(design.counts.sum()), int(design.counts @ design.observed)
        clusters, strata = (
            None if codes is None else int(codes.max()) + 1 for codes in (design.clusters, design.strata)
        )
        return Rows(total, observed, total - observed, design.dropped_total, dict(design.dropped), clusters, strata)


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """One coefficient as the assumption fails by `parameter`, which `meaning` explains.

    `curve` has the columns value, estimate, se, lower and upper. `tipping_point` is the departure nearest zero at
    which the interval comes to hold zero, or ceases to; None if that never happens on the curve.
    """

    term: str
    parameter: str
    meaning: str
    curve: pd.DataFrame
    tipping_point: float | None

    def plot(self) -> "Figure":
        """The curve with its interval and tipping point."""
        from modelspec.report.plots.fit import plot_sensitivity

        return plot_sensitivity(self)
