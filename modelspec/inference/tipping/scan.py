"""The shift at which a conclusion changes, and a grid that shows it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from modelspec.backends.arrays import Array

_SCAN = 2.0 ** np.arange(-6, 1)  # shares of the farthest shift
_REFINEMENTS = 4  # of false position, on a limit that is nearly linear between two steps of the scan
_STEPS = 10  # of the default grid, on each side of zero
_MARGIN = 1.25  # by which that grid passes the tipping points


@dataclass(frozen=True, eq=False)
class Scan:
    """`table` takes the shifts (k, G) of `size` groups to the estimate, lower and upper. None passes `farthest`."""

    table: Callable[[Array], Mapping[str, Array]]
    size: int
    farthest: float

    def _limits(self, shifts: Array) -> Array:
        table = self.table(shifts)
        return np.column_stack([table["lower"], table["upper"]])

    def _crossing(self, direction: Array, origin: Array) -> float:
        """The least multiple of a direction at which either limit changes its sign; NaN if there is none."""
        near, at_near = 0.0, origin
        for far in (self.farthest * _SCAN).tolist():
            at_far = self._limits(far * direction[None])[0]
            if (changed := at_far * origin < 0).any():
                break
            near, at_near = (near, at_near) if np.isnan(at_far).any() else (far, at_far)
        else:
            return np.nan
        side = int(np.argmin(np.where(changed, np.abs(at_near), np.inf)))
        low, high = at_near[side], at_far[side]
        for _ in range(_REFINEMENTS):
            middle = near + (far - near) * low / (low - high)
            limit = self._limits(middle * direction[None])[0, side]
            near, low, far, high = (middle, limit, far, high) if limit * low > 0 else (near, low, middle, limit)
        return float(near + (far - near) * low / (low - high))

    def points(self) -> Array:
        """The tipping points below and above zero when each group alone is shifted, (G, 2)."""
        origin = self._limits(np.zeros((1, self.size)))[0]
        return np.array(
            [[sign * self._crossing(sign * axis, origin) for sign in (-1, 1)] for axis in np.eye(self.size)]
        )

    def default_axes(self, points: Array) -> list[Array]:
        """Round shifts that pass the nearest tipping point of the two groups that move the estimate most."""
        moved = self.table(self.farthest * _SCAN[0] * np.eye(self.size + 1, self.size))["estimate"]
        chosen = np.argsort(-np.abs(moved[:-1] - moved[-1]), kind="stable")[:2]
        reach = np.fmax.reduce(np.fmin.reduce(np.abs(points[chosen]), axis=1))
        least = (self.farthest if np.isnan(reach) else max(_MARGIN * reach, self.farthest * _SCAN[2])) / _STEPS
        power = int(np.floor(np.log10(least)))
        step = next(each for each in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if each * 10.0**power >= least) * 10.0**power
        axis = np.round(step * np.arange(-_STEPS, _STEPS + 1), 2 - power)
        return [axis if group in chosen else np.zeros(1) for group in range(self.size)]


def grid_of(axes: list[Array]) -> Array:
    """Every combination of the groups' shifts, (k, G)."""
    return np.array(list(product(*axes)), dtype=float)
