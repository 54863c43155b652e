"""Which coefficients are identified, found from the null space of the objective's Hessian: its flat directions."""

from dataclasses import dataclass

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, apply
from modelspec.backends.solvers.newton import Solution
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator


@dataclass(frozen=True)
class Directions:
    """Each coefficient's direction in θ, as its `own` part (p, P) plus `ties` (p, p) times those of later ones.

    An intercept's direction is nearly a slope's when that column is far from zero. Judging each coefficient by its own
    part keeps every verdict the same wherever the columns' origins are.
    """

    own: Array
    ties: Array

    @staticmethod
    def of(layout: Layout) -> Directions:
        """By a QR decomposition from the last coefficient to the first."""
        rows = np.flatnonzero(layout.present)[::-1]
        lengths = np.linalg.norm(layout.basis[rows], axis=1)
        axes, factor = np.linalg.qr((layout.basis[rows] / lengths[:, None]).T)
        scale = np.diag(factor) * lengths
        own, ties = np.zeros_like(layout.basis), np.zeros((len(layout.basis),) * 2)
        own[rows] = axes.T * scale[:, None]
        ties[np.ix_(rows, rows)] = -np.tril(scale[:, None] * np.linalg.inv(factor.T) / lengths, -1)
        return Directions(own, ties)

    def moves(self, flat: Array) -> Array:
        """How each coefficient moves along projectors (B, P, P): (B, p, P), exactly zero for one that stays fixed."""
        moves = self.own @ flat
        if moves.any():
            floors = tolerances.MOVED * np.linalg.norm(self.own, axis=1)
            sizes = np.zeros(moves.shape[:2])
            for index in reversed(range(len(self.own))):
                moves[:, index] += self.ties[index] @ moves
                size = np.linalg.norm(moves[:, index], axis=1)
                moved = size > floors[index] + tolerances.MOVED * sizes @ np.abs(self.ties[index])
                moves[~moved, index], sizes[moved, index] = 0.0, size[moved]
        return np.asarray(moves)


def structural_null(estimator: Estimator) -> Array:
    """The projector (P, P) on the directions that are flat at any θ, whatever the outcomes."""
    sizes, axes = np.linalg.eigh(estimator.structure())
    null = axes[:, sizes < 1e-12 * sizes.max()]
    return np.asarray(null @ null.T)


def runs_off(estimator: Estimator, solution: Solution, null: Array) -> bool:
    """Whether θ diverges: the objective falls on moving back to `neutral` along flat directions beyond `null`."""
    if np.trace(solution.flat[0]) < np.trace(null) + 0.5:
        return False
    back = solution.point - apply(solution.flat, solution.point - estimator.neutral)
    objective, first = estimator.objective(estimator.design.weights[None]), np.zeros(1, int)
    return not objective(back, first).value[0] > objective(solution.point, first).value[0] - 1e-9
