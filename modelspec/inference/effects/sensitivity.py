"""An estimate traced as the method's assumption is broken by more and more, with what that says of nonrespondents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends.arrays import Array
from modelspec.backends.solvers.starts import from_subsample
from modelspec.errors import ModelspecError, UsageError
from modelspec.estimation.capabilities import sensitivity_of
from modelspec.inference.covariance import Sandwich
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.scales import is_share, mean_measure
from modelspec.inference.effects.targets import outcome_values
from modelspec.inference.estimate import Estimate

MAX_VALUES = 1_000
_STEPS = 8  # on each side of zero, out to twice a plausible departure
_COSTLY = 2_000_000  # summands in an objective, past which the range is covered in a few strides
_LONGEST_STRIDE = 8  # as a multiple of the step before
_FARTHER = (3, 4, 6, 8, 12, 16, 32, 64)  # plausible departures; the last moves the odds of responding 10⁷-fold an SD
_MOST_TURNS = 40
_PLACES = {-1: "lies below", 0: "holds", 1: "lies above"}
_COLUMNS = ["value", "estimate", "se", "lower", "upper", "nonrespondents"]

# From an estimate to the traced quantity's value, standard error, and lower and upper limits.
Reader = Callable[[Estimate], Sequence[float]]


class Nonrespondents:
    """The mean outcome of the units that lack it, as an estimate implies it."""

    def __init__(self, margins: Margins | None) -> None:
        """There is no such mean under custom moments, which give no `margins`, or for ordered categories."""
        self.margins = None if margins is None or margins.targets[1:] or margins.seen.all() else margins
        self.observed, self.ends, self.measure = np.nan, (np.nan, np.nan), ""
        if self.margins is not None:
            design = self.margins.design
            self.outcomes, self.weights = outcome_values(design)[design.observed], design.weights[design.observed]
            self.observed, self.measure = float(np.average(self.outcomes, weights=self.weights)), mean_measure(design)
            self.ends = (0.0, 1.0) if is_share(design) else (self.outcomes.min(), self.outcomes.max())

    def mean(self, estimate: Estimate) -> float:
        """The respondents' mean weighted by their odds of not responding, or what the population's mean leaves."""
        if self.margins is None:
            return np.nan
        if self.margins.weighs:
            margins = replace(self.margins, estimate=estimate).replicate(estimate.point, self.margins.weights)
            odds = self.weights * (margins.reweighting.inverse[margins.seen] - 1)
            return float(odds @ self.outcomes / odds.sum())
        margins = self.margins.replicate(estimate.point, self.margins.weights)
        whole = margins.average(self.margins.targets[0][1], None)
        found = (whole.value - self.weights @ self.outcomes) / (1 - self.weights.sum())
        return float(found) if estimate.determined(whole.gradient[None])[0] else np.nan

    def extreme(self, mean: float) -> bool:
        """Whether a mean has reached an end of the outcome's range."""
        low, high = self.ends
        return bool(min(mean - low, high - mean) < thresholds.AT_THE_END * (high - low))

    def described(self, mean: float) -> str:
        """A clause on that mean, or nothing if there is none."""
        if np.isnan(mean):
            return ""
        gap = mean - self.observed
        return (
            f", where the {self.measure} among nonrespondents is {mean:.4g} "
            f"({abs(gap):.3g} {'below' if gap < 0 else 'above'} the respondents')"
        )


@dataclass(frozen=True)
class _Point:
    """`lower` and `upper` are the interval's limits less the null value."""

    value: float
    theta: Array
    estimate: float = np.nan
    se: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    nonrespondents: float = np.nan
    previous: _Point | None = None

    def towards(self, value: float) -> Array:
        """A start for θ there, on the line from the previous point, but no more than a stride further."""
        if self.previous is None or self.previous.value == self.value:
            return self.theta
        steps = np.clip((value - self.value) / (self.value - self.previous.value), 0.0, _LONGEST_STRIDE)
        return np.asarray(self.theta + steps * (self.theta - self.previous.theta))

    @property
    def found(self) -> bool:
        return bool(np.isfinite(self.estimate))

    @property
    def conclusion(self) -> int:
        """1 or -1 if the interval lies on that side of the null value, else 0."""
        return int(self.lower > 0) - int(self.upper < 0)

    def margin(self, side: float) -> float:
        """How far the interval lies beyond the null value on one side."""
        return self.lower if side > 0 else -self.upper


@dataclass(frozen=True)
class Trace:
    """The curve, the tipping points below and above zero, and what they mean in words."""

    curve: pd.DataFrame
    tipping_points: tuple[float | None, float | None]
    conclusion: str


class Tracer:
    """Follows the solution outward from the estimate, so that it stays on the same root."""

    def __init__(self, estimate: Estimate, read: Reader, null: float, nonrespondents: Nonrespondents) -> None:
        self.estimate, self.read, self.null, self.nonrespondents = estimate, read, null, nonrespondents
        self.departure = sensitivity_of(estimate.estimator).departure()
        self.costly = estimate.estimator.cost > _COSTLY

    def _read(self, value: float, estimate: Estimate) -> _Point:
        found, se, lower, upper = self.read(estimate)
        implied = self.nonrespondents.mean(estimate)
        return _Point(value, estimate.point, found, se, lower - self.null, upper - self.null, implied)

    @cached_property
    def origin(self) -> _Point:
        """The fit itself."""
        return self._read(0.0, self.estimate)

    def _at(self, value: float, near: _Point, *, passing: bool = False) -> _Point:
        """There is no estimate where the solution is lost, or where more of θ runs off than at the estimate.

        A long way is taken in steps, at which θ alone is found in `passing`. Where steps are costly, they are the
        second try.
        """
        base, unit = self.estimate, self.departure.unit
        estimator = sensitivity_of(base.estimator).shifted(value)
        if value == 0 or estimator is base.estimator:
            return replace(self.origin, value=value)
        far = max(unit, abs(near.value)) * 1.001 < abs(value - near.value) < 16 * unit
        start = near.towards(value)[None]
        if self.costly:
            start = from_subsample(estimator.objective(estimator.design.weights[None]), start)
        solution = estimator.solve(start) if self.costly or not far else None
        if solution is None or (far and not solution.converged[0]):
            near = self._at((value + near.value) / 2, near, passing=True)
            solution = estimator.solve(near.towards(value)[None])
        lost = _Point(value, near.theta)
        if not solution.converged[0] or np.trace(solution.flat[0] - base.solution.flat[0]) > 0.5:
            return lost
        try:
            shifted = Estimate(Sandwich(estimator, solution, base.vcov_kind))
            found = _Point(value, solution.point[0], 0.0) if passing else self._read(value, shifted)
        except ModelspecError:  # as when a replicate has no solution, or a ratio's mean is no longer positive
            return lost
        return replace(found, previous=near if near.found else None) if passing or found.se > 0 else lost

    def _follow(self, values: Array, *, stop: bool = False) -> list[_Point]:
        points, last = [], self.origin
        for value in values.tolist():
            points.append(self._at(value, last))
            if points[-1].found:
                last = points[-1]
            elif stop:
                break
        return points

    def _default(self, sign: float) -> list[_Point]:
        """Out to twice a plausible departure, or in finer steps where the solution is lost well before that.

        It goes on until the conclusion changes, the solution is lost, or the nonrespondents' mean can go no further.
        """
        unit = sign * self.departure.unit
        reach, steps = 2 * unit, 1 if self.costly else _STEPS
        for _ in range(3):
            points = self._follow(np.linspace(0, reach, steps + 1)[1:], stop=True)
            if len(points) > steps / 2 and (points[-1].found or not self.costly):
                break
            reach, steps = points[-1].value, _STEPS
        for multiple in _FARTHER:
            last = points[-1]
            tipped = any(each.conclusion != self.origin.conclusion for each in points)
            if tipped or not last.found or self.nonrespondents.extreme(last.nonrespondents) or self._unmoved(last):
                break
            if multiple > 1.001 * last.value / unit:
                points.append(self._at(self._aim(last) if self.costly else multiple * unit, last))
        return points

    def _aim(self, last: _Point) -> float:
        """Just past where a straight line changes the conclusion, or takes the nonrespondents to an end."""
        start, end = (
            np.array([each.lower, each.upper, *(each.nonrespondents - np.array(self.nonrespondents.ends))])
            for each in (self.origin, last)
        )
        with np.errstate(all="ignore"):
            times = start / (start - end)
        return last.value * float(np.clip(1.1 * times[times > 1].min(initial=np.inf), 2, _LONGEST_STRIDE))

    def _unmoved(self, point: _Point) -> bool:
        return point.value != 0 and point.found and np.array_equal(point.theta, self.origin.theta)

    def _change(self, inside: _Point, outside: _Point) -> _Point | None:
        """Where the conclusion changes on the way to a point that has another, or that has no solution."""
        for turn in range(_MOST_TURNS):
            side, share = inside.conclusion or outside.conclusion, 0.5
            if (
                not outside.found
                and abs(outside.value - inside.value) < max(self.departure.unit, abs(inside.value)) / 16
            ):
                return None
            if outside.found and (turn < 4 or turn % 2):  # false position alone can creep
                share = inside.margin(side) / (inside.margin(side) - outside.margin(side))
            start = replace(inside, previous=None)
            if outside.found:
                start = replace(start, theta=inside.theta + share * (outside.theta - inside.theta))
            middle = self._at(inside.value + share * (outside.value - inside.value), start)
            if abs(middle.margin(side)) < 1e-3 * middle.se:
                return middle
            same = middle.found and middle.conclusion == inside.conclusion
            inside, outside = (middle, outside) if same else (inside, middle)
        return outside if outside.found else None

    def _tipping_point(self, points: list[_Point]) -> _Point | None:
        """Where the conclusion first changes along these points."""
        inside = last = self.origin
        for point in points:
            if point.found and point.conclusion == inside.conclusion:
                inside = point
            elif (point.found or last.found) and (change := self._change(inside, point)) is not None:
                return change
            last = point
        return None

    def _sentence(self, side: str, points: list[_Point], tip: _Point | None) -> str:
        """What happens as the parameter goes to one side of zero."""
        name, others = self.departure.parameter, self.nonrespondents
        if tip is not None:
            change = "comes to hold" if self.origin.conclusion else "ceases to hold"
            possible = not (tip.nonrespondents < others.ends[0] or tip.nonrespondents > others.ends[1])
            return (
                f"It {change} {self.null:g} at {name} = {tip.value:.3g}{others.described(tip.nonrespondents)}"
                f"{'' if possible else ', which is outside the range of the outcome'}."
            )
        last = next((each for each in reversed(points) if each.found), self.origin)
        reached = f"{name} = {last.value:.3g}{others.described(last.nonrespondents)}"
        if self._unmoved(last):
            return f"No {side} {name} changes the estimate."
        if others.extreme(last.nonrespondents):
            return f"No possible {side} {name} changes the conclusion: the outcome's range has ended by {reached}."
        if not points[-1].found:
            return f"No {side} {name} that the data can fit changes the conclusion: the last fit is at {reached}."
        return f"It still {_PLACES[self.origin.conclusion]} {self.null:g} at {reached}."

    def trace(self, values: Sequence[float] | None, subject: str) -> Trace:
        """At these values, or over the default range. `subject` names the interval."""
        if values is None:
            sides = [self._default(-1), [self.origin, *self._default(1)]]
        else:
            try:
                grid = np.unique(np.array(list(islice(values, MAX_VALUES + 1)), float))
            except (TypeError, ValueError) as error:
                raise UsageError(f"values must be numbers, not {values!r}.") from error
            if not 0 < len(grid) <= MAX_VALUES or not np.isfinite(grid).all():
                raise UsageError(f"values must be from 1 to {MAX_VALUES:,} finite numbers.")
            sides = [self._follow(grid[grid < 0][::-1]), self._follow(grid[grid >= 0])]
        rows = [
            (p.value, p.estimate, p.se, p.lower + self.null, p.upper + self.null, p.nonrespondents)
            for p in (*reversed(sides[0]), *sides[1])
        ]
        below, above = tips = [self._tipping_point(side) for side in sides]
        place = _PLACES[self.origin.conclusion]
        fitted = self.nonrespondents.described(self.origin.nonrespondents)
        sentences = [f"The {subject} {place} {self.null:g} at {self.departure.parameter} = 0{fitted}."] + [
            self._sentence(name, side, tip)
            for name, side, tip in zip(("negative", "positive"), sides, tips, strict=True)
            if any(point.value for point in side)
        ]
        found = (below.value if below else None, above.value if above else None)
        return Trace(pd.DataFrame(rows, columns=_COLUMNS), found, " ".join(sentences))
