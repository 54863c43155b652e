"""Traces the propensity that balances the always-observed terms, as the outcome's coefficient runs over a grid.

It works under the logit link, where that problem is concave.
"""

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array, effective_size
from modelspec.backends.kernels.objectives import OnSubspace, Weighted
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.solvers.newton import maximize
from modelspec.design.columns import take
from modelspec.graphs.moments import calibration_summand
from modelspec.submodels.propensity import Propensity

# Coefficients of the standardized outcome, closest together near zero.
GRID = 0.5 * np.sinh(np.linspace(-4, 4, 33))
_ALL_AT_ONCE = 300_000  # rows times columns squared


class Scan:
    """The calibration equations at each value of the grid, on some `rows` of the design with these `weights`.

    The grid is of the coefficient at position `column` of γ, and any others of the outcome are zero.
    """

    def __init__(self, propensity: Propensity, column: int, rows: Array, weights: Array) -> None:
        columns, self.propensity, self.weights = propensity.columns, propensity, weights
        self.seen, self.counts = propensity.design.observed[rows], propensity.design.counts[rows]
        self.moving = [*range(propensity.known), column]
        self.matrix = (
            np.nan_to_num(columns.encoder.matrix(take(propensity.design.table, rows))) @ columns.basis[:, self.moving]
        )
        self.constant = columns.project(np.ones(len(propensity.rows)))[: propensity.known]

    def _excess(self, points: Array) -> Array:
        """r/π - 1, (A, n)."""
        return np.where(self.seen, np.exp(-points @ self.matrix.T), -1.0)

    def _balanced(self, starts: Array) -> Array:
        """Solve the calibration equations from starts (A, k + 1), with the last column fixed; NaN where unsolved."""
        total = RowSum(calibration_summand(), [Linear(self.matrix, 0)], [self.seen.astype(float)])
        free, held = np.eye(starts.shape[1])[:, :-1], starts * np.eye(starts.shape[1])[-1]
        objective = OnSubspace(
            Weighted(total, np.broadcast_to(self.weights, (len(starts), len(self.weights)))), free, held
        )
        level = np.log(self._excess(starts)[:, self.seen] @ self.weights[self.seen] / self.weights[~self.seen].sum())
        solution = maximize(objective, starts[:, :-1] + np.outer(np.nan_to_num(level), self.constant), tolerance=1e-2)
        return np.where(solution.converged[:, None], np.column_stack([solution.point, starts[:, -1]]), np.nan)

    def _outward(self) -> Array:
        """Solve outward from 0, from extrapolated starts, until the effective size is under `FEWEST_UNITS`."""
        points, middle = np.full((len(GRID), self.matrix.shape[1]), np.nan), len(GRID) // 2
        points[middle] = self._balanced(np.zeros((1, points.shape[1])))
        for side in (-1, 1):
            slope = np.eye(points.shape[1])[-1]
            for index in range(middle + side, middle + side * (middle + 1), side):
                last, stride = points[index - side], GRID[index] - GRID[index - side]
                inverse = self.weights * (1 + self._excess(last)) / self.counts
                if not effective_size(inverse, self.counts) >= thresholds.FEWEST_UNITS:
                    break
                points[index] = self._balanced((last + stride * slope)[None])
                slope = (points[index] - last) / stride
        return points

    @np.errstate(all="ignore")
    def run(self) -> tuple[Array, Array]:
        """γ (A, q), with NaN where there is no balance, and r/π - 1 on the rows (A, n)."""
        propensity, width = self.propensity, self.matrix.shape[1]
        small = self.matrix.size * width < _ALL_AT_ONCE
        points = self._balanced(np.outer(GRID, np.eye(width)[-1])) if small else self._outward()
        excess = self._excess(points)
        if propensity.link.name != "logit":  # the nearest predictor under its own link, by least squares
            predictors = propensity.predictor(1 / (1 + excess[:, self.seen]))
            points = predictors @ np.linalg.pinv(self.matrix[self.seen]).T
        return points @ np.eye(propensity.columns.size)[self.moving], excess
