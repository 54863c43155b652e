"""One coefficient traced as the method's assumption is broken by more and more."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError
from modelspec.inference.distributions import critical_value
from modelspec.inference.estimate import Estimate

MAX_VALUES = 1_000
_COLUMNS = ["value", "estimate", "se", "lower", "upper"]


@dataclass(frozen=True)
class _Point:
    value: float
    estimate: float
    se: float
    half: float
    theta: Array

    @property
    def conclusion(self) -> float:
        """1 or -1 if the interval lies on that side of zero, else 0; NaN with no estimate."""
        return float(np.sign(self.estimate) * (abs(self.estimate) > self.half))

    def margin(self, side: float) -> float:
        """How far the interval lies beyond zero on one side."""
        return side * self.estimate - self.half


class Tracer:
    """Follows the solution outward from the estimate, so that it stays on the same root."""

    def __init__(self, estimate: Estimate, row: int, level: float) -> None:
        self.estimate, self.row = estimate, row
        self.critical = critical_value(level, estimate.sampling.degrees_of_freedom)
        self.departure = estimate.estimator.departure()
        self.origin = self._read(0.0, estimate)

    def _read(self, value: float, estimate: Estimate) -> _Point:
        shown = 1.0 if estimate.determined(np.eye(len(estimate.values))[[self.row]])[0] else np.nan
        se = float(estimate.errors(estimate.jacobian[[self.row]])[0]) * shown
        return _Point(value, float(estimate.values[self.row]) * shown, se, self.critical * se, estimate.point)

    def _at(self, value: float, near: _Point) -> _Point:
        estimator = self.estimate.estimator.shifted(value)
        if value == 0 or estimator is self.estimate.estimator:
            return self._read(value, self.estimate)
        if abs(value - near.value) > self.departure.unit and abs(value) < 100 * self.departure.unit:
            near = self._at((value + near.value) / 2, near)
        solution = estimator.solve(near.theta[None])
        if not solution.converged[0]:
            return _Point(value, np.nan, np.nan, np.nan, near.theta)
        point = self._read(value, Estimate(estimator, solution, self.estimate.sampling, self.estimate.vcov_kind))
        return point if np.isfinite(point.estimate) else _Point(value, np.nan, np.nan, np.nan, near.theta)

    def _crossing(self, inside: _Point, outside: _Point) -> float:
        """Where the conclusion changes between two points, by false position."""
        side = inside.conclusion or outside.conclusion
        for _ in range(4):
            share = inside.margin(side) / (inside.margin(side) - outside.margin(side))
            middle = self._at(inside.value + share * (outside.value - inside.value), inside)
            if not abs(middle.margin(side)) > 1e-3 * middle.se:
                break
            inside, outside = (middle, outside) if middle.conclusion == inside.conclusion else (inside, middle)
        return middle.value

    def trace(self, values: Sequence[float] | None) -> tuple[pd.DataFrame, float | None]:
        """The curve, and the departure nearest zero at which the interval's verdict on the sign changes."""
        try:
            grid = np.unique(
                np.linspace(-2, 2, 17) * self.departure.unit if values is None else np.array(values, float)
            )
        except (TypeError, ValueError) as error:
            raise UsageError(f"values must be numbers, not {values!r}.") from error
        if not 0 < len(grid) <= MAX_VALUES or not np.isfinite(grid).all():
            raise UsageError(f"values must be from 1 to {MAX_VALUES:,} finite numbers.")
        points, tips = [], []
        for side in (grid[grid < 0][::-1], grid[grid >= 0]):
            last, tipped = self.origin, False
            for value in side.tolist():
                point = self._at(value, last)
                points.append(point)
                if np.isfinite(point.estimate):
                    if not tipped and np.isfinite(last.estimate) and point.conclusion != last.conclusion:
                        tips.append(self._crossing(last, point))
                        tipped = True
                    last = point
        rows = sorted((p.value, p.estimate, p.se, p.estimate - p.half, p.estimate + p.half) for p in points)
        return pd.DataFrame(rows, columns=_COLUMNS), min(tips, key=abs, default=None)
