"""Maximizes an objective less a penalty on groups of parameters, with exact zeros.

Each step maximizes a quadratic model of the objective by coordinate descent, with the penalty replaced by its tangent
at the current sizes. So a penalty needs to offer only its derivative.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, group_sums, is_definite
from modelspec.backends.kernels.objectives import Derivatives, Objective
from modelspec.backends.lowering.summand import Summand, Tensor
from modelspec.backends.solvers.newton import Function

_FIRST = np.zeros(1, int)
_MAX_STEPS, _MAX_SETBACKS = 100, 25


@dataclass(frozen=True)
class GroupPenalty:
    """Σ_g summand(‖θ_g‖, strength_g). `groups` (P,) numbers the groups, in runs. Strength 0 leaves one free."""

    summand: Summand
    groups: Array
    strengths: Array

    def sizes(self, point: Array) -> Array:
        """‖θ_g‖."""
        return np.sqrt(np.bincount(self.groups, point * point))

    def value(self, point: Array) -> float:
        """The penalty."""
        return float(self.summand.value(self.sizes(point), self.strengths).sum())

    def slopes(self, point: Array) -> Array:
        """Its derivative in each group's size."""
        return self.summand(((0,),), self.sizes(point), self.strengths)[0] * (self.strengths > 0)


@dataclass(frozen=True)
class SmoothedPenalty(Objective):
    """Minus a penalty, with each group's size continued as a parabola within its radius (G,) of zero."""

    penalty: GroupPenalty
    radii: Array

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """By the chain rule through the sizes."""
        groups, strengths, radii = self.penalty.groups, self.penalty.strengths, self.radii
        lengths = np.sqrt(group_sums(point * point, groups, len(radii)))
        outer = np.maximum(lengths, radii)
        sizes = (lengths * lengths / outer + outer) / 2
        found = self.penalty.summand(((), (0,), (0, 0)), sizes, strengths)
        value, slope, curve = (np.where(strengths > 0, each, 0.0) + np.zeros_like(sizes) for each in found)
        units, shrinkage = point / outer[:, groups], (slope / outer)[:, groups]
        radial = (curve - slope / outer * (lengths >= radii))[:, groups] * units
        hessian = radial[:, :, None] * units[:, None] * (groups == groups[:, None])
        return Derivatives(-value.sum(axis=1), -shrinkage * point, -hessian - shrinkage[:, None] * np.eye(len(groups)))

    def graph(self, point: Tensor) -> Any:
        """The penalty itself, with no smoothing. At a group that is zero, its gradient is taken as zero."""
        groups, strengths = self.penalty.groups, self.penalty.strengths
        members = groups == np.flatnonzero(strengths)[:, None]
        sizes = pt.sqrt(pt.maximum(pt.dot(members.astype(float), point * point), tolerances.ZERO_SIZE**2))
        return -self.penalty.summand.graph(sizes, strengths[strengths > 0]).sum()


@dataclass(frozen=True)
class Position:
    """A point (P,) and the unpenalized objective there."""

    point: Array
    at: Derivatives

    @staticmethod
    def of(objective: Function, point: Array) -> Position:
        """Evaluate the objective of the first replicate."""
        return Position(point, objective(point[None], _FIRST))


def positive_curvature(at: Derivatives) -> Array:
    """Minus the Hessian of the first replicate, made positive definite."""
    if is_definite(-at.hessian[0], 1e-8):
        return np.asarray(-at.hessian[0])
    values, vectors = np.linalg.eigh(-at.hessian[0])
    return np.asarray((vectors * np.maximum(np.abs(values), 1e-8 * np.abs(values).max() + 1e-100)) @ vectors.T)


def _descend(position: Position, curvature: Array, penalty: GroupPenalty, tolerance: float) -> Array:
    """The penalized maximum of the quadratic model at `position`."""
    point, slope = position.point.copy(), position.at.gradient[0].copy()
    edges = np.flatnonzero(np.diff(penalty.groups, prepend=-1, append=-1)).tolist()
    free = np.flatnonzero(penalty.strengths[penalty.groups] == 0)
    # The unpenalized parameters are profiled out, so that correlation with them does not slow the descent.
    inverse = np.linalg.inv(curvature[np.ix_(free, free)])
    following = inverse @ curvature[free]
    free_step = inverse @ slope[free]
    slope, curvature = slope - curvature[:, free] @ free_step, curvature - curvature[:, free] @ following
    bounds = np.maximum(np.diag(curvature), 1e-100).tolist()
    for group in np.flatnonzero(np.diff(edges) > 1).tolist():
        span = slice(edges[group], edges[group + 1])
        bounds[span.start] = np.linalg.eigvalsh(curvature[span, span])[-1] + 1e-100
    for _ in range(2000):
        thresholds, largest = penalty.slopes(point), 0.0
        live = (penalty.strengths > 0) & ((penalty.sizes(point) > 0) | (penalty.sizes(slope) > thresholds))
        for group, threshold in zip(np.flatnonzero(live).tolist(), thresholds[live].tolist(), strict=True):
            start, stop = edges[group], edges[group + 1]
            bound = bounds[start]
            if stop - start == 1:  # plain floats: five times faster than arrays of one
                target = point.item(start) + slope.item(start) / bound
                move = math.copysign(max(abs(target) - threshold / bound, 0.0), target) - point.item(start)
                point[start] += move
                slope -= move * curvature[start]
                largest = max(largest, abs(move))
            else:
                targets = point[start:stop] + slope[start:stop] / bound
                moves = (
                    targets * max(1 - threshold / bound / (np.linalg.norm(targets) + 1e-300), 0.0) - point[start:stop]
                )
                point[start:stop] += moves
                slope -= moves @ curvature[start:stop]
                largest = max(largest, np.abs(moves).max())
        if largest < tolerance:
            break
    point[free] += free_step - following @ (point - position.point)
    return point


def maximize_penalized(
    objective: Function, start: Position, penalty: GroupPenalty, tolerance: float = 1e-8, floor: float = -np.inf
) -> tuple[Position, bool]:
    """The last iterate, and whether it converged. It gives up if a step would take the objective below `floor`."""
    position, current, setbacks = start, start.at.value[0] - penalty.value(start.point), 0
    for _ in range(_MAX_STEPS):
        curvature = positive_curvature(position.at)
        step = _descend(position, curvature, penalty, tolerance / 10) - position.point
        if position.at.value[0] + step @ (position.at.gradient[0] - curvature @ step / 2) < floor:
            break
        length = np.abs(step).max()
        if length < tolerance and ((position.point + step == 0) == (position.point == 0)).all():
            return position, True
        step *= min(1.0, 4 / length)
        while True:
            trial = Position.of(objective, position.point + step)
            value = trial.at.value[0] - penalty.value(trial.point)
            if trial.at.finite[0] and value >= current - 1e-12 * (1 + abs(current)):
                position, current = trial, value
                break
            step, setbacks = step / 2, setbacks + 1
            if setbacks > _MAX_SETBACKS:
                return position, bool(length < 1e-3)
    return position, False
