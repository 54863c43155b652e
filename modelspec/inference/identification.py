"""Which coefficients the data determine, found from the objective's flat directions and from other starts."""

from dataclasses import dataclass, replace

import numpy as np

from modelspec.backends.arrays import Array, apply, chunks
from modelspec.backends.solvers.newton import Solution, maximize, restrict
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator

_MOVED = 1e-5  # of a coefficient's own direction, the share that lies in the flat space
_NEARLY_FLAT = 1e-4
_WAY_BACK = (0.5, 0.25, 0.1, 0.05)  # shares of the distance run
_STARTS, _TERMS_TO_SEARCH = 16, 2_000_000


@dataclass(frozen=True)
class Directions:
    """Each coefficient's direction in θ, as its `own` part (p, P) plus `ties` (p, p) times those of later ones.

    An intercept's direction is nearly a slope's when that column is far from zero. Judging each coefficient by its own
    part keeps every verdict the same wherever the columns' origins are.
    """

    own: Array
    ties: Array

    @staticmethod
    def of(layout: Layout) -> "Directions":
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
            floors = _MOVED * np.linalg.norm(self.own, axis=1)
            sizes = np.zeros(moves.shape[:2])
            for index in reversed(range(len(self.own))):
                moves[:, index] += self.ties[index] @ moves
                size = np.linalg.norm(moves[:, index], axis=1)
                moved = size > floors[index] + _MOVED * sizes @ np.abs(self.ties[index])
                moves[~moved, index], sizes[moved, index] = 0.0, size[moved]
        return np.asarray(moves)


def polished(estimator: Estimator, solution: Solution) -> Solution:
    """A curved ridge looks flat only from on top of it, so where the curvature is low, take the last steps again."""
    for _ in range(2):
        sizes = np.linalg.eigvalsh(solution.curvature[0])
        if not ((sizes < _NEARLY_FLAT * sizes.max(initial=0.0)) & (sizes >= solution.floor[0])).any():
            break
        again = estimator.solve(solution.point)
        if not again.converged[0]:
            break
        solution = again
    return solution


def structural_null(estimator: Estimator) -> Array:
    """The projector (P, P) on the directions that are flat at any θ, whatever the outcomes."""
    sizes, axes = np.linalg.eigh(estimator.structure())
    null = axes[:, sizes < 1e-12 * sizes.max()]
    return np.asarray(null @ null.T)


def runs_off(estimator: Estimator, solution: Solution, null: Array) -> bool:
    """Whether the objective falls on the way back along flat directions that the structure does not explain."""
    if np.trace(solution.flat[0]) < np.trace(null) + 0.5:
        return False
    back = solution.point - apply(solution.flat, solution.point - estimator.neutral)
    objective, first = estimator.objective(estimator.weights[None]), np.zeros(1, int)
    return not objective(back, first).value[0] > objective(solution.point, first).value[0] - 1e-9


def short_of_infinity(estimator: Estimator, solution: Solution) -> list[Solution]:
    """The best θ with what ran off held at points on the way back. Data often cannot tell these from the limit."""
    sizes, axes = np.linalg.eigh(solution.flat[0])
    live, back = axes[:, sizes < 0.5], apply(solution.flat, solution.point - estimator.neutral)
    objective, point, found = estimator.objective(estimator.weights[None]), solution.point, []
    for step in _WAY_BACK if live.size else ():
        held = maximize(restrict(objective, live, point - step * back), np.zeros((1, live.shape[1])), tolerance=1e-3)
        point = point - step * back + held.point @ live.T
        found.append(replace(solution, point=point, value=held.value))
    return found


def other_peaks(estimator: Estimator, *, needed: bool) -> list[Solution]:
    """Solutions from scattered starts: fewer on large data, and there none unless they are `needed`."""
    count = int(np.clip(_TERMS_TO_SEARCH // estimator.terms, 2 * needed, _STARTS))
    size = estimator.layout.size
    starts = estimator.start + np.random.default_rng(0).normal(0, 2.5 / np.sqrt(max(size, 3)), (count // 2, size))
    starts = np.concatenate([starts, 2 * estimator.start - starts])
    batches = [estimator.solve(starts[part]) for part in chunks(len(starts), estimator.batch)]
    return [batch.take(index) for batch in batches for index in np.flatnonzero(batch.converged).tolist()]
