"""A coefficient and its standard error as functions of the shifts δ, one for each of G groups of missing outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.estimation.completion import Imputing
from modelspec.inference.covariance import Sandwich
from modelspec.inference.estimate import Estimate

Surface = Callable[[Array], tuple[Array, Array]]  # shifts (k, G) -> the estimates and their variances, (k,) each


@dataclass(frozen=True, eq=False)
class Refitted:
    """The surface by one fit at each δ. `groups` (n,) has the group of each row with no outcome, and -1 elsewhere."""

    estimator: Imputing
    groups: Array
    coefficient: int
    vcov: str

    def __call__(self, shifts: Array) -> tuple[Array, Array]:
        """NaN where the shifted outcomes do not determine the coefficient."""
        values, variances = np.array([self._at(each) for each in shifts]).reshape(-1, 2).T
        return values, variances

    def _at(self, shifts: Array) -> tuple[float, float]:
        estimator = self.estimator.tipped(np.append(shifts, 0.0)[self.groups])
        estimate = Estimate(Sandwich(estimator, estimator.solution, self.vcov))
        picked = np.eye(1, len(estimate.values), self.coefficient)
        if not (estimator.solution.converged[0] and estimate.determined(picked)[0]):
            return np.nan, np.nan
        return estimate.values[self.coefficient], estimate.errors(picked @ estimate.jacobian)[0] ** 2


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The surface of a linear model, whose estimate and influence are linear in δ, so that its variance is quadratic.

    The (G + 1)(G + 2) / 2 fits at 0, at `unit` times each axis and at each sum of two of those determine it exactly.
    """

    fitted: Surface
    size: int
    unit: float

    def _monomials(self, shifts: Array) -> Array:
        padded = np.column_stack([np.ones(len(shifts)), shifts / self.unit])
        return np.column_stack([padded[:, i] * padded[:, j] for i, j in self._pairs])

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(self.size + 1), 2))

    @cached_property
    def _coefficients(self) -> Array:
        axes = self.unit * np.eye(self.size + 1)[:, 1:]
        nodes = np.array([axes[i] + axes[j] for i, j in self._pairs])
        return np.linalg.solve(self._monomials(nodes), np.column_stack(self.fitted(nodes)))

    def __call__(self, shifts: Array) -> tuple[Array, Array]:
        """By interpolation."""
        values, variances = (self._monomials(shifts) @ self._coefficients).T
        return values, variances
