"""One coefficient traced as the method's assumption is broken by more and more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import sensitivity_of
from modelspec.inference.covariance import Sandwich
from modelspec.inference.distributions import critical_value
from modelspec.inference.estimate import Estimate

MAX_VALUES = 1_000
_STEPS = 8  # on each side of zero
_MOST_TURNS = 40
_COLUMNS = ["value", "estimate", "se", "lower", "upper"]


@dataclass(frozen=True)
class _Point:
    value: float
    theta: Array
    estimate: float = np.nan
    se: float = np.nan
    half: float = np.nan
    previous: "_Point | None" = None

    def towards(self, value: float) -> Array:
        """A start for θ there, on the line from the previous point, but at most one such step further."""
        if self.previous is None or self.previous.value == self.value:
            return self.theta
        steps = np.clip((value - self.value) / (self.value - self.previous.value), 0.0, 1.0)
        return np.asarray(self.theta + steps * (self.theta - self.previous.theta))

    @property
    def found(self) -> bool:
        return bool(np.isfinite(self.estimate))

    @property
    def conclusion(self) -> float:
        """1 or -1 if the interval lies on that side of zero, else 0."""
        return float(np.sign(self.estimate) * (abs(self.estimate) > self.half))

    def margin(self, side: float) -> float:
        """How far the interval lies beyond zero on one side."""
        return side * self.estimate - self.half


class Tracer:
    """Follows the solution outward from the estimate, so that it stays on the same root."""

    def __init__(self, estimate: Estimate, row: int, level: float) -> None:
        self.estimate, self.row = estimate, row
        self.critical = critical_value(level, estimate.sampling.degrees_of_freedom)
        self.departure = sensitivity_of(estimate.estimator).departure()

    def _read(self, value: float, estimate: Estimate) -> _Point:
        se = float(estimate.errors(estimate.jacobian[[self.row]])[0])
        return _Point(value, estimate.point, float(estimate.values[self.row]), se, self.critical * se)

    def _at(self, value: float, near: _Point) -> _Point:
        """There is no estimate where the solution is lost, or where more of θ runs off than at the estimate."""
        base, unit = self.estimate, self.departure.unit
        estimator = sensitivity_of(base.estimator).shifted(value)
        if value == 0 or estimator is base.estimator:
            return self._read(value, base)
        if unit < abs(value - near.value) < 16 * unit:
            near = self._at((value + near.value) / 2, near)
        solution = estimator.solve(near.towards(value)[None])
        if not solution.converged[0] or np.trace(solution.flat[0] - base.solution.flat[0]) > 0.5:
            return _Point(value, near.theta)
        found = self._read(value, Estimate(Sandwich(estimator, solution, base.vcov_kind)))
        return replace(found, previous=near if near.found else None)

    def _follow(self, values: Array, *, stop: bool = False) -> list[_Point]:
        points, last = [], self._read(0.0, self.estimate)
        for value in values.tolist():
            points.append(self._at(value, last))
            if points[-1].found:
                last = points[-1]
            elif stop:
                break
        return points

    def _default(self, sign: float) -> list[_Point]:
        """Out to twice a plausible departure, or in finer steps where the solution is lost well before that."""
        reach = sign * 2 * self.departure.unit
        for _ in range(3):
            points = self._follow(np.linspace(0, reach, _STEPS + 1)[1:], stop=True)
            if len(points) > _STEPS / 2:
                break
            reach = points[-1].value
        return points

    def _change(self, inside: _Point, outside: _Point) -> float | None:
        """Where the conclusion changes on the way to a point that has another, or that has no solution."""
        for turn in range(_MOST_TURNS):
            side, share = inside.conclusion or outside.conclusion, 0.5
            if not outside.found and abs(outside.value - inside.value) < self.departure.unit / 16:
                return None
            if outside.found and (turn < 4 or turn % 2):  # false position alone can creep
                share = inside.margin(side) / (inside.margin(side) - outside.margin(side))
            middle = self._at(inside.value + share * (outside.value - inside.value), inside)
            if abs(middle.margin(side)) < 1e-3 * middle.se:
                return middle.value
            same = middle.found and middle.conclusion == inside.conclusion
            inside, outside = (middle, outside) if same else (inside, middle)
        return outside.value if outside.found else None

    def _tipping_point(self, points: list[_Point]) -> float | None:
        """Where the conclusion first changes along these points."""
        inside = last = self._read(0.0, self.estimate)
        for point in points:
            if point.found and point.conclusion == inside.conclusion:
                inside = point
            elif (point.found or last.found) and (change := self._change(inside, point)) is not None:
                return change
            last = point
        return None

    def trace(self, values: Sequence[float] | None) -> tuple[pd.DataFrame, float | None]:
        """The curve, and the departure nearest zero at which the interval's verdict on the sign changes."""
        if values is None:
            sides = [self._default(-1), [self._read(0.0, self.estimate), *self._default(1)]]
        else:
            try:
                grid = np.unique(np.array(list(islice(values, MAX_VALUES + 1)), float))
            except (TypeError, ValueError) as error:
                raise UsageError(f"values must be numbers, not {values!r}.") from error
            if not 0 < len(grid) <= MAX_VALUES or not np.isfinite(grid).all():
                raise UsageError(f"values must be from 1 to {MAX_VALUES:,} finite numbers.")
            sides = [self._follow(grid[grid < 0][::-1]), self._follow(grid[grid >= 0])]
        points = [*reversed(sides[0]), *sides[1]]
        rows = [(p.value, p.estimate, p.se, p.estimate - p.half, p.estimate + p.half) for p in points]
        tips = [tip for tip in map(self._tipping_point, sides) if tip is not None]
        return pd.DataFrame(rows, columns=_COLUMNS), min(tips, key=abs, default=None)
