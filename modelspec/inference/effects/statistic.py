"""A linearized statistic, and the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.lowering.summand import Summand


def with_gradient(summand: Summand, *arguments: Array | float) -> tuple[Array, ...]:
    """A summand's value, and then its derivative in each of its predictors."""
    return summand(((), *((index,) for index in range(len(summand.predictors)))), *arguments)


@dataclass(frozen=True)
class Statistic:
    """A value with its derivatives.

    `gradient` (p,) is that in the coefficients, `reweighted` (P,) that in θ through the method's weights, and `by_cell`
    (m,) that in each cell's sampling weight at fixed θ. `retained` is the share of the last one's variance that the
    sandwich is expected to show, and NaN if the statistic has no standard error.
    """

    value: float
    gradient: Array
    reweighted: Array
    by_cell: Array
    retained: float = 1.0

    @staticmethod
    def combined(value: float, slopes: Sequence[Array | float], parts: Sequence[Statistic]) -> Statistic:
        """A function of some statistics, from its value and its derivative in each."""
        gradient, reweighted, by_cell = (
            np.array(slopes) @ np.array([getattr(each, name) for each in parts])
            for name in ("gradient", "reweighted", "by_cell")
        )
        return Statistic(float(value), gradient, reweighted, by_cell, np.min([each.retained for each in parts]))

    @staticmethod
    def through(summand: Summand, parts: Sequence[Statistic], *data: float) -> Statistic:
        """A function of some statistics, whose derivatives come from its graph."""
        value, *slopes = with_gradient(summand, *(np.array(each.value) for each in parts), *data)
        return Statistic.combined(float(value), slopes, parts)

    def __add__(self, other: Statistic) -> Statistic:
        return Statistic.combined(self.value + other.value, (1.0, 1.0), (self, other))

    def __sub__(self, other: Statistic) -> Statistic:
        return Statistic.combined(self.value - other.value, (1.0, -1.0), (self, other))

    def unknown(self) -> Statistic:
        """The same with no value."""
        return replace(self, value=np.nan)
