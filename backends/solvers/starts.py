"""Cheap ways to bring a start close to the solution, so that Newton's method needs few passes over large data.

For an estimate, Newton's method still runs on all rows after them, and it judges convergence and flatness.
"""

from collections.abc import Callable

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, apply, dot
from modelspec.backends.kernels.objectives import Objective
from modelspec.backends.solvers.newton import Solution, maximize

_MOST_STEPS = 16
_FEWEST_ROWS, _ROWS_A_PARAMETER = 1_000, 30

# Takes points (B, P) and the positions (B,) of their replicates, and gives (B, m), or None if it cannot.
type Equations = Callable[[Array, Array], Array | None]


def is_finite_maximum(solution: Solution, start: Array) -> bool:
    """Whether no replicate failed or ran off, as a subsample can where the whole does not."""
    travel = np.abs(apply(solution.flat, solution.point - start)).max(initial=0.0)
    return bool(solution.converged.all() and travel < tolerances.FLAT_TRAVEL)


def from_subsample(objective: Objective, start: Array) -> Array:
    """The maximum on a subsample, then improved on all rows by the subsample's Hessian, from `start` (B, P).

    It is `start` itself if the rows are few.
    """
    if (rough := objective.rough()) is objective:
        return start
    found = maximize(rough, start, tolerances.FIRST_STAGE_STEP)
    return broyden(objective.gradient, found.point, found.inverse())[0] if is_finite_maximum(found, start) else start


def shares_jacobian(rows: int, parameters: int) -> bool:
    """Whether the rows are so many that the Jacobian of any resample is near that of the data."""
    return rows >= max(_FEWEST_ROWS, _ROWS_A_PARAMETER * parameters)


@np.errstate(all="ignore")
def broyden(equations: Equations, start: Array, inverse: Array) -> tuple[Array, Array]:
    """Broyden's method, from `start` (B, P) and an approximation (P, m) to minus the inverse of the Jacobian.

    A replicate stops at its best point once its steps no longer shrink. Returns the points, and which of them are
    within `NEWTON_STEP` of a root.
    """
    point, best, active = start.copy(), start.copy(), np.arange(len(start))
    least, converged = np.full(len(start), np.inf), np.zeros(len(start), dtype=bool)
    steps = np.zeros((_MOST_STEPS, *start.shape))
    for turn in range(_MOST_STEPS):
        if not active.size or (values := equations(point[active], active)) is None:
            break
        step, earlier = values @ inverse.T, steps[:turn, active]
        for index, each in enumerate(earlier):  # the rank-one updates of the inverse, in Kelley's recursive form
            share = (dot(each, step) / dot(each, each))[:, None]
            step = step + share * earlier[index + 1] if index + 1 < turn else step / (1 - share)
        length = np.abs(step).max(axis=1)
        rate, shrinks = length / least[active], length < least[active]
        done = shrinks & (length * (rate if turn else 1.0) < tolerances.NEWTON_STEP / 2)
        best[active[shrinks]], least[active[shrinks]] = point[active[shrinks]], length[shrinks]
        point[active] += step
        best[active[done]], converged[active], steps[turn, active] = point[active[done]], done, step
        active = active[shrinks & ~done]
    return best, converged


def maximize_nearby(objective: Objective, equations: Equations, start: Array, inverse: Array | None) -> Solution:
    """As `maximize`, after Broyden's steps on `equations` if there is an `inverse` for them.

    Those steps can drift along a direction that is flat in one replicate alone, which would pass for running off to
    infinity. Such a replicate is solved again without them, and so is one that fails.
    """
    near = start if inverse is None else broyden(equations, start, inverse)[0]
    solution = maximize(objective, near)
    drifted = np.abs(apply(solution.flat, near - start)).max(axis=1, initial=0.0) > tolerances.ZERO_SIZE
    if len(again := np.flatnonzero((near != start).any(axis=1) & (drifted | ~solution.converged))):
        return solution.merged(again, maximize(lambda point, members: objective(point, again[members]), start[again]))
    return solution
