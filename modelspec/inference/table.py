"""Every parameter of a fit in one table: the method's own, those derived from them, and the nuisance models'."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.estimation.layout import Coefficient, Derived
from modelspec.inference.covariance import Sandwich
from modelspec.inference.estimate import Estimate
from modelspec.inference.ranges import parameter_columns


class Parameters:
    """`parts` is the estimate and then its first stages. The rows are their coefficients, then the derived ones.

    Where a coefficient and a scale parameter σ are each unidentified, their ratio β/σ² may be all that the data give.
    """

    def __init__(self, estimate: Estimate) -> None:
        self.main = estimate
        stages = estimate.estimator.traits.first_stages
        self.parts = [estimate, *(Estimate(Sandwich(each, each.solution, estimate.vcov_kind)) for each in stages)]
        layout = estimate.estimator.layout
        lost = ~estimate.reportable
        scales = [index for index in layout.rows("dispersion").tolist() if lost[index]]
        names = [each.label for each in layout.coefficients]
        ratios = [
            Derived(Coefficient("derived", f"{names[top]}/{names[bottom]}^2"), top, bottom, -2)
            for bottom in scales
            for top in layout.rows("outcome").tolist()
            if lost[top]
        ]
        ratios = [each for each in ratios if estimate.determined(each.gradient(estimate.values)[None])[0]]
        self.ratios = [*layout.derived, *ratios]
        self.labels = [(each.block, each.label) for part in self.parts for each in part.estimator.layout.coefficients]
        self.labels += [(each.coefficient.block, each.coefficient.label) for each in self.ratios]
        self.verdicts = [verdict for part in self.parts for verdict in part.verdicts]
        for each in layout.derived:  # the worse verdict of its two parts
            parts = sorted((each.first, each.second), key=lambda row: (not lost[row], self.verdicts[row][0] == "ok"))
            self.verdicts.append(self.verdicts[parts[0]])
        self.verdicts += [("ok", "") if estimate.doubt is None else ("weak", estimate.doubt)] * len(ratios)

    def derived(self, values: Array) -> Array:
        """From the method's coefficients (..., p), the derived parameters."""
        return np.array([each.value(values) for each in self.ratios]).reshape(len(self.ratios), *values.shape[:-1]).T

    def _gradients(self) -> Array:
        return np.array([each.gradient(self.main.values) for each in self.ratios]).reshape(-1, len(self.main.values))

    def _rows(self) -> list[tuple[Estimate, Array]]:
        """Each estimate with the derivatives in its θ of the rows that it gives."""
        return [*((part, part.jacobian) for part in self.parts), (self.main, self._gradients() @ self.main.jacobian)]

    def _failing(self, test: Callable[[Array], Array]) -> Array:
        failing = ~test(np.eye(len(self.main.values)))
        return np.pad(failing, (0, len(self.labels) - len(failing)))

    def acceleration(self) -> Array:
        """BCa's constant for each row; NaN for one whose variance no resample can show."""
        parts = [part.sampling.acceleration(part.influence(rows)) for part, rows in self._rows()]
        return np.where(self._failing(self.main.visible), np.nan, np.concatenate(parts))

    def frame(self) -> pd.DataFrame:
        """Indexed by (block, term), with 95% Wald intervals."""
        status, reasons = (np.array(each, dtype=object) for each in zip(*self.verdicts, strict=True))
        shown = np.where(np.isin(status, ("ok", "weak", "zeroed")), 1.0, np.nan)
        values = np.concatenate([*(part.values for part in self.parts), self.derived(self.main.values)]) * shown
        errors = np.concatenate([part.errors(rows) for part, rows in self._rows()]) * shown
        errors[(status == "zeroed") | self._failing(self.main.measurable)] = np.nan
        columns = parameter_columns(self.index(), values, errors, 0.95, self.main.sampling.degrees_of_freedom)
        # A dispersion of zero is outside its range, so a test against it would mean nothing.
        logged = np.flatnonzero(np.concatenate([part.estimator.layout.logged for part in self.parts]))
        columns["statistic"][logged] = columns["pvalue"][logged] = np.nan
        return pd.DataFrame(columns | {"status": status, "reason": reasons}, index=self.index())

    def index(self) -> pd.MultiIndex:
        """(block, term), with levels in the order of the rows, so that pandas can look up a block without sorting."""
        levels = [list(dict.fromkeys(each)) for each in zip(*self.labels, strict=True)]
        codes = [
            list(map({name: code for code, name in enumerate(level)}.__getitem__, each))
            for level, each in zip(levels, zip(*self.labels, strict=True), strict=True)
        ]
        return pd.MultiIndex(levels, codes, names=["block", "term"], verify_integrity=False)
