"""A safeguarded Newton method that maximizes a batch of replicates at once.

Parameters are taken to be on standardized scales. The method needs no concavity and no full rank: it uses the size of
each eigenvalue, bounds its steps, and stops moving along directions where the objective has gone flat. Whether such a
direction is a ridge or runs to infinity is for the caller to judge.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, apply, complement, dot
from modelspec.backends.kernels.objectives import Derivatives

_MAX_STEPS = 300


# Takes points (B, P) and the positions (B,) of their replicates.
type Function = Callable[[Array, Array], Derivatives]


@dataclass(frozen=True)
class Solution:
    """Where each replicate stopped.

    `curvature` (B, P, P) is minus the Hessian there, made positive. `flat` (B, P, P) projects on the directions where
    it is below `floor`.
    """

    point: Array
    value: Array
    converged: Array
    curvature: Array
    flat: Array
    floor: Array

    def take(self, index: int) -> Solution:
        """One replicate, as a batch of one."""
        return Solution(*(getattr(self, field.name)[index : index + 1] for field in fields(self)))

    def inverse(self) -> Array:
        """The inverse of the first replicate's curvature, zero along its flat directions, (P, P)."""
        live = complement(self.flat[0])
        return np.asarray(live @ np.linalg.inv(live.T @ self.curvature[0] @ live) @ live.T)

    def merged(self, members: Array, other: Solution) -> Solution:
        """With the replicates at these positions replaced by those of `other`."""
        arrays = [getattr(self, field.name).copy() for field in fields(self)]
        for array, field in zip(arrays, fields(self), strict=True):
            array[members] = getattr(other, field.name)
        return Solution(*arrays)


def _floor(scale: Array, sizes: Array) -> Array:
    """The eigenvalue (B,) below which a direction is flat: `FLAT` times the largest, which is capped at `STEEP`."""
    return np.asarray(
        tolerances.FLAT * np.minimum(np.maximum(scale, sizes.max(axis=1, initial=1e-100)), tolerances.STEEP)
    )


def _direction(at: Derivatives, keep: Array, scale: Array) -> tuple[Array, Array, Array, Array]:
    """Eigenvectors, the gradient and Newton's step in their coordinates, and the sizes of the eigenvalues."""
    values, vectors = np.linalg.eigh(-at.hessian[keep])
    sizes = np.abs(values)
    floor = _floor(scale, sizes)[:, None]
    slopes = apply(vectors.mT, at.gradient[keep])
    steps = np.where((sizes < floor) & (np.abs(slopes) < 100 * floor), 0.0, slopes / np.maximum(sizes, floor))
    saddle = (values < -1e5 * floor) & (np.abs(steps).max(axis=1, keepdims=True, initial=0.0) < tolerances.NEWTON_STEP)
    return vectors, slopes, np.where(saddle, np.copysign(0.1, slopes), steps), sizes


@np.errstate(all="ignore")
def maximize(objective: Function, start: Array, tolerance: float = tolerances.NEWTON_STEP) -> Solution:
    """Maximize from `start` (B, P). Convergence is judged by the gradient and the Hessian, not by the value."""
    count, size = start.shape
    point, value = np.array(start, dtype=float), np.full(count, -np.inf)
    vectors = np.zeros((count, size, size))
    slopes, steps, sizes, step = (np.zeros((count, size)) for _ in range(4))
    scale, radius, converged = np.zeros(count), np.full(count, 2.0), np.zeros(count, dtype=bool)
    active = np.arange(count)
    for iteration in range(_MAX_STEPS):
        trial = point[active] + apply(vectors[active], step[active])
        at = objective(trial, active)
        promised, noise = dot(slopes[active], step[active]), 1e-10 * (1 + np.abs(at.value))
        # Armijo's condition. Where the predicted gain is below rounding error, only a clear fall rejects the step.
        better = at.finite & (at.value - value[active] >= np.where(promised < noise, -10 * noise, 1e-4 * promised))
        moved, length = active[better], np.abs(step[active]).max(axis=1, initial=0.0)
        point[moved], value[moved] = trial[better], at.value[better]
        vectors[moved], slopes[moved], steps[moved], sizes[moved] = _direction(at, better, scale[moved])
        if iteration == 0:
            scale = sizes.max(axis=1, initial=1e-100)
        radius[active] = np.where(better, np.maximum(radius[active], 2 * length), length / 4)
        step[active] = np.clip(steps[active], -radius[active, None], radius[active, None])
        done = better & (np.abs(steps[active]).max(axis=1, initial=0.0) < tolerance)
        stuck = radius[active] < 1e-9
        converged[active] = done | (stuck & (dot(slopes[active], steps[active]) < 1e-12 * (1 + np.abs(value[active]))))
        finished = active[done]
        point[finished] += apply(vectors[finished], steps[finished])
        value[finished] += dot(slopes[finished], steps[finished]) / 2
        active = active[~(done | stuck)]
        if not active.size:
            break
    floor = 10 * _floor(scale, sizes)
    flat = (vectors * (sizes < floor[:, None])[:, None, :]) @ vectors.mT
    curvature = (vectors * sizes[:, None, :]) @ vectors.mT
    return Solution(point, value, converged & np.isfinite(value), curvature, flat, floor)
