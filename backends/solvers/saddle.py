"""Objectives made from moment conditions, each a minimum over multipliers λ, profiled to a function of θ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from modelspec.backends.arrays import Array, apply, dot, gram
from modelspec.backends.lowering.summand import Summand
from modelspec.backends.solvers.newton import Derivatives

# The moments are standardized. This ridge on λ gives the right answer when some are redundant or vanish.
RIDGE = 1e-8
# Below this the tilted weights rest on under 1% of the rows, and λ is on its way to infinity.
_OUTSIDE_HULL = -5.0
_MAX_STEPS = 60


class MomentsAt(Protocol):
    """Moments G_i(θ) at B points. Only the first n' of the n rows depend on θ."""

    @property
    def values(self) -> Array:
        """G, (B, n, m)."""

    def mean(self, weights: Array) -> Array:
        """Σ_i c_i G_i: (B, n) -> (B, m)."""

    def jacobian(self, weights: Array) -> Array:
        """Σ_i c_i ∂G_i/∂θ: (B, n) -> (B, m, P)."""

    def directional(self, multipliers: Array) -> Array:
        """∂(λᵀG_i)/∂θ: (B, m) -> (B, n', P)."""

    def curvature(self, multipliers: Array, weights: Array) -> Array:
        """Σ_i c_i ∂²(λᵀG_i)/∂θ², (B, P, P)."""


System: TypeAlias = Callable[[Array], MomentsAt]


def _ridged(matrix: Array) -> Array:
    """Covariances of moments (..., m, m), made safe to invert. The identity stands in for one that is not finite."""
    identity = np.eye(matrix.shape[-1])
    size = np.trace(matrix, axis1=-2, axis2=-1)[..., None, None]
    return np.where(np.isfinite(size), matrix + (RIDGE + 1e-14 * size) * identity, identity)


def inverse_root(matrix: Array) -> Array:
    """R with RᵀR = S⁻¹. Where a moment vanishes, the rounding in S⁻¹ itself would hide that a direction is flat."""
    return np.linalg.inv(np.linalg.cholesky(_ridged(matrix)))


@dataclass(frozen=True)
class Inner:
    """The minimum over λ, with the criterion's first two derivatives at each row, times the row's weight."""

    multipliers: Array
    total: Array
    first: Array
    second: Array
    slope: Array
    curvature: Array
    solved: Array


@dataclass(frozen=True)
class Criterion:
    """ℓ(θ) = min_λ Σ_i w_i summand(λᵀG_i), or the log of that if `logged`."""

    summand: Summand
    logged: bool

    @np.errstate(all="ignore")
    def inner(self, values: Array, weights: Array, start: Array) -> Inner:
        """Newton's method with step halving on the convex problem in λ, from `start` or from 0 if that is better."""
        floor = np.where(weights > 0, weights, np.inf).min(axis=1, keepdims=True)
        count = len(weights)
        multipliers, step = np.zeros_like(start), start.copy()
        total, decrement = np.full(count, float(self.logged) + 1e-9), np.full(count, np.inf)
        first, second, slope = np.zeros_like(weights), np.zeros_like(weights), np.zeros_like(start)
        curvature = np.zeros((*start.shape, start.shape[1]))
        lowest = np.exp(_OUTSIDE_HULL) if self.logged else _OUTSIDE_HULL
        active = np.arange(count)
        for iteration in range(_MAX_STEPS):
            moments, share = (values, weights) if len(active) == count else (values[active], weights[active])
            trial = multipliers[active] + step[active]
            tilts = np.where(share > 0, apply(moments, trial), 0.0)
            terms = [share * each for each in self.summand(((), (0,), (0, 0)), tilts, floor[active])]
            value = terms[0].sum(axis=1) + RIDGE * dot(trial, trial) / 2
            better = value <= total[active] + 1e-13
            step[active[~better]] *= 0.5 if iteration else 0.0
            if better.any():
                keep: Array | slice = slice(None) if better.all() else better
                moved, moments = active[keep], moments[keep]
                multipliers[moved], total[moved] = trial[keep], value[keep]
                first[moved], second[moved] = terms[1][keep], terms[2][keep]
                slope[moved] = (terms[1][keep][:, None] @ moments)[:, 0] + RIDGE * trial[keep]
                curvature[moved] = gram(moments, terms[2][keep], moments)
                step[moved] = -np.linalg.solve(_ridged(curvature[moved]), slope[moved, :, None])[..., 0]
                decrement[moved] = -dot(slope[moved], step[moved])
            unfinished = (decrement[active] > 1e-14) & (total[active] > lowest) & step[active].any(axis=1)
            active = active[unfinished | (~better & (iteration == 0))]
            if not active.size:
                break
        solved = (decrement < 1e-11) & (total > lowest)
        return Inner(multipliers, total - decrement / 2, first, second, slope, curvature, solved)

    @np.errstate(all="ignore")
    def profile(self, at: MomentsAt, inner: Inner) -> tuple[Derivatives, Array, Array]:
        """ℓ with its envelope derivatives; and ∂(λᵀG_i)/∂θ (B, n', P) and -∂λ/∂θ (B, m, P), for the sandwich."""
        directional = at.directional(inner.multipliers)
        rows = slice(0, directional.shape[1])
        cross = at.jacobian(inner.first) + gram(at.values[:, rows], inner.second[:, rows], directional)
        root = inverse_root(inner.curvature)
        half = root @ cross
        response = root.mT @ half
        # The second term corrects for what is left of the inner gradient.
        gradient = (inner.first[:, None, rows] @ directional)[:, 0] - apply(response.mT, inner.slope)
        hessian = gram(directional, inner.second[:, rows], directional) - half.mT @ half
        hessian += at.curvature(inner.multipliers, inner.first)
        value = inner.total
        if self.logged:
            gradient = gradient / value[:, None]
            hessian = hessian / value[:, None, None] - gradient[:, :, None] * gradient[:, None]
            value = np.log(value)
        return Derivatives(np.where(inner.solved, value, -np.inf), gradient, hessian), directional, response

    def sensitivities(self, at: MomentsAt, weights: Array, start: Array) -> tuple[Array, Array]:
        """The Hessian of ℓ (P, P), and its gradient's derivative in each row's weight (n, P), for one replicate."""
        inner = self.inner(at.values, weights[None], start[None])
        derivatives, directional, response = self.profile(at, inner)
        scores = at.values[0] @ -response[0]
        scores[: directional.shape[1]] += directional[0]
        if self.logged:  # the quotient rule, which matters only where a penalty keeps the gradient from zero
            scores -= derivatives.gradient[0]
        scores *= (inner.first[0] / weights / (inner.total[0] if self.logged else 1.0))[:, None]
        return derivatives.hessian[0], scores


class Tilted:
    """A criterion as an objective in θ. Each replicate's λ begins at `start`, and then where it last ended."""

    def __init__(self, criterion: Criterion, system: System, weights: Array, start: Array) -> None:
        self.criterion, self.system, self.weights = criterion, system, weights
        self.multipliers = np.tile(start, (len(weights), 1))

    @np.errstate(all="ignore")
    def __call__(self, point: Array, members: Array) -> Derivatives:
        """ℓ is -inf where zero is outside the convex hull of the moments."""
        at = self.system(point)
        inner = self.criterion.inner(at.values, self.weights[members], self.multipliers[members])
        self.multipliers[members[inner.solved]] = inner.multipliers[inner.solved]
        return self.criterion.profile(at, inner)[0]


@dataclass
class Quadratic:
    """ℓ(θ) = -½ Ḡᵀ A Ḡ, for a fixed metric A = RᵀR. Its `root` R is (k, m) or (B, k, m).

    The first `quick` calls leave the moments' own curvature out of the Hessian. It costs half the work, and does not
    count where the moments are zero.
    """

    system: System
    weights: Array
    root: Array
    quick: int = 0

    @np.errstate(all="ignore")
    def __call__(self, point: Array, members: Array) -> Derivatives:
        """ℓ with its derivatives."""
        at, weights = self.system(point), self.weights[members]
        root = self.root if self.root.ndim == 2 else self.root[members]
        mean, jacobian = apply(root, at.mean(weights)), root @ at.jacobian(weights)
        self.quick -= 1
        hessian = (at.curvature(-apply(root.mT, mean), weights) if self.quick < 0 else 0.0) - jacobian.mT @ jacobian
        return Derivatives(-dot(mean, mean) / 2, -apply(jacobian.mT, mean), hessian)

    def sensitivities(self, point: Array) -> tuple[Array, Array, Array, Array]:
        """For one replicate: the Hessian, the derivative in each row's weight with A held fixed, λ, and AJ."""
        at, root = self.system(point[None]), self.root.reshape(self.root.shape[-2:])
        multipliers = -apply(root, at.mean(self.weights)) @ root
        response = root.T @ (root @ at.jacobian(self.weights)[0])
        directional = at.directional(multipliers)[0]
        scores = at.values[0] @ -response
        scores[: len(directional)] += directional
        return self(point[None], np.zeros(1, int)).hessian[0], scores, multipliers, response


def covariance(at: MomentsAt, weights: Array) -> Array:
    """The centred covariance of the moments, (B, m, m)."""
    mean = at.mean(weights)
    return np.asarray(gram(at.values, weights, at.values) - mean[:, :, None] * mean[:, None])
