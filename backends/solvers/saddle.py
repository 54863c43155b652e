"""Objectives made from a stack of moment conditions: generalized empirical likelihood, profiled over λ, and GMM."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, apply, block_diagonal, dot, filled, gram, summed, symmetric_inverse
from modelspec.backends.kernels.factored import Factored
from modelspec.backends.kernels.leverages import Leverages, RowTerms
from modelspec.backends.kernels.objectives import Derivatives, Objective
from modelspec.backends.kernels.stack import Stack, StackAt, StackRows
from modelspec.backends.lowering.summand import Summand, Tensor

_MAX_STEPS = 60


def _ridged(matrix: Array) -> Array:
    """Covariances of moments (..., m, m), made safe to invert. The identity stands in for one that is not finite."""
    identity = np.eye(matrix.shape[-1])
    size = np.trace(matrix, axis1=-2, axis2=-1)[..., None, None]
    return np.where(np.isfinite(size), matrix + (tolerances.MULTIPLIER_RIDGE + 1e-14 * size) * identity, identity)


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
        lowest = np.exp(tolerances.OUTSIDE_HULL) if self.logged else tolerances.OUTSIDE_HULL
        active = np.arange(count)
        for iteration in range(_MAX_STEPS):
            moments, share = (values, weights) if len(active) == count else (values[active], weights[active])
            trial = multipliers[active] + step[active]
            tilts = np.where(share > 0, apply(moments, trial), 0.0)
            terms = [share * each for each in self.summand(((), (0,), (0, 0)), tilts, floor[active])]
            value = terms[0].sum(axis=1) + tolerances.MULTIPLIER_RIDGE * dot(trial, trial) / 2
            better = value <= total[active] + 1e-13
            step[active[~better]] *= 0.5 if iteration else 0.0
            if better.any():
                keep: Array | slice = slice(None) if better.all() else better
                moved, moments = active[keep], moments[keep]
                multipliers[moved], total[moved] = trial[keep], value[keep]
                first[moved], second[moved] = terms[1][keep], terms[2][keep]
                slope[moved] = (terms[1][keep][:, None] @ moments)[:, 0] + tolerances.MULTIPLIER_RIDGE * trial[keep]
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
    def profile(self, at: StackAt, inner: Inner) -> tuple[Derivatives, Array]:
        """ℓ with its envelope derivatives, and -∂λ/∂θ (B, m, P), for the sandwich."""
        directional = at.directional(inner.multipliers)
        rows = at.stack.varying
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
        return Derivatives(np.where(inner.solved, value, -np.inf), gradient, hessian), response


def _in_both(at: StackAt, multipliers: Array) -> Factored:
    """The derivative of λᵀG_i in (θ, λ) at one point, (n, P + m)."""
    return at.directional_by_row(multipliers).beside(at.by_row())


class MomentObjective(Objective):
    """An objective made of a stack's equations, under the weights (B, n) of the data's rows."""

    def __init__(self, stack: Stack, weights: Array) -> None:
        self.stack, self.weights = stack, stack.arranged(weights)

    @abstractmethod
    def sensitivities(self, at: StackAt) -> tuple[Array, Array | Factored]:
        """For one replicate: the Hessian (P, P), and the gradient's derivative in the weight of each row of data."""

    @abstractmethod
    def leverages(self, at: StackAt) -> Leverages:
        """For one replicate: those of the equations that a saddle point in (θ, λ) solves."""

    def _saddle(
        self, at: StackAt, multipliers: Array, first: Array, second: Array, spread: Factored | None
    ) -> Leverages:
        """Those of Σ_i w_i ρ(λᵀG_i), where `first` and `second` (n,) are ρ's derivatives at each stacked row.

        With a `spread` (n, m), the sum of w_i (λᵀ spread_i)² / 2 is added, whose rows do not depend on θ.
        """
        rows, size, weights = StackRows(at, multipliers), at.parameters, self.weights[0]
        positions, inward, pull = self.stack.positions, _in_both(at, multipliers), first
        if spread is not None:
            inward = spread @ np.eye(self.stack.size, size + self.stack.size, size)
            pull = self.stack.arranged(np.asarray(spread @ multipliers.T)[:, 0])
        cross, curvature = (
            at.jacobian((weights * first)[None])[0],
            at.curvature(multipliers, (weights * first)[None])[0],
        )
        jacobian = inward.gram(self.stack.restored(weights * second))
        jacobian += np.block([[curvature, cross.T], [cross, np.zeros((len(cross),) * 2)]])
        total = inward.total(self.stack.restored(weights * pull))
        if spread is not None:
            total += np.concatenate([multipliers[0] @ cross, at.mean(self.weights)[0]])

        def terms(chosen: Array) -> RowTerms:
            own, here, count, both = rows.terms(chosen), positions[chosen], rows.count, inward[chosen]
            left, right = np.zeros((2, len(chosen), 2 * count + 1, len(jacobian)))
            right[:, :count, :size], right[:, count:-1, size:], right[:, -1] = own.right, own.left, both
            left[:, :count, :size], left[:, :count, size:] = rows.curves(chosen) @ own.right, own.left
            left[:, count:-1, :size] = own.right
            left *= first[here, None, None]
            left[:, -1], values = second[here, None] * both, pull[here, None] * both
            if spread is not None:
                values[:, :size] += apply(own.right.mT, own.left @ multipliers[0])
                values[:, size:] += own.values
            return RowTerms(values, left, right)

        return Leverages(jacobian, total, terms, np.eye(len(total)), np.eye(len(total)))


class Tilted(MomentObjective):
    """A criterion as an objective in θ. Each replicate's λ begins at `start`, and then where it last ended.

    `units` gives the matrix that turns the graph's variable `multipliers` into λ.
    """

    def __init__(
        self, criterion: Criterion, stack: Stack, weights: Array, start: Array, units: Callable[[], Array]
    ) -> None:
        super().__init__(stack, weights)
        self.criterion, self.multipliers, self.units = criterion, np.tile(start, (len(weights), 1)), units

    @np.errstate(all="ignore")
    def __call__(self, point: Array, members: Array) -> Derivatives:
        """ℓ is -inf where zero is outside the convex hull of the moments."""
        at = self.stack(point)
        inner = self.criterion.inner(at.values, self.weights[members], self.multipliers[members])
        self.multipliers[members[inner.solved]] = inner.multipliers[inner.solved]
        return self.criterion.profile(at, inner)[0]

    def sensitivities(self, at: StackAt) -> tuple[Array, Factored]:
        """They allow for the estimation of λ, so they hold under misspecified moments."""
        inner, logged = self.criterion.inner(at.values, self.weights, self.multipliers), self.criterion.logged
        derivatives, response = self.criterion.profile(at, inner)
        factors = self.stack.restored(inner.first[0] / self.weights[0] / (inner.total[0] if logged else 1.0))
        parts = _in_both(at, inner.multipliers).beside(Factored.of(np.ones((len(factors), 1)))).scaled(factors)
        # The last row is the quotient rule, which matters only where a penalty keeps the gradient from zero.
        return derivatives.hessian[0], parts @ np.vstack(
            [np.eye(at.parameters), -response[0], -derivatives.gradient * logged]
        )

    def leverages(self, at: StackAt) -> Leverages:
        """Those of the joint equations in (θ, λ). A row's effect on λ matters where the moments are many."""
        inner = self.criterion.inner(at.values, self.weights, self.multipliers)
        scale = self.weights[0] * (inner.total[0] if self.criterion.logged else 1.0)
        return self._saddle(at, inner.multipliers, inner.first[0] / scale, inner.second[0] / scale, None)

    def graph(self, point: Tensor) -> Any:
        """The criterion as a function of θ and the variable `multipliers`, not yet minimized over λ."""
        tilts = pt.dot(self.stack.graph(point), pt.dot(self.units(), pt.dvector("multipliers")))
        total = pt.dot(self.weights[0], self.criterion.summand.graph(tilts, self.weights[0].min()))
        return pt.log(total) if self.criterion.logged else total


class Quadratic(MomentObjective):
    """The GMM objective -½ Ḡᵀ A Ḡ, for a fixed weight matrix A = RᵀR. Its `root` R is (k, m) or (B, k, m).

    The first `quick` calls are Gauss-Newton's: they leave the moments' own curvature out of the Hessian. It costs half
    the work, and does not count where the moments are zero.
    """

    def __init__(self, stack: Stack, weights: Array, root: Array, quick: int = 0) -> None:
        super().__init__(stack, weights)
        self.root, self.quick = root, quick

    def _stack_at(self, point: Array, members: Array) -> StackAt:
        return self.stack(point)

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """ℓ with its derivatives."""
        self.quick -= 1
        return self._at(self._stack_at(point, members), members, exact=self.quick < 0)

    def moments(self, point: Array, members: Array) -> Array:
        """Ḡ, (B, m)."""
        return self._stack_at(point, members).mean(self.weights[members])

    @np.errstate(all="ignore")
    def _at(self, at: StackAt, members: Array, *, exact: bool) -> Derivatives:
        root, weights = self.root if self.root.ndim == 2 else self.root[members], self.weights[members]
        mean, jacobian = apply(root, at.mean(weights)), root @ at.jacobian(weights)
        hessian = (at.curvature(-apply(root.mT, mean), weights) if exact else 0.0) - jacobian.mT @ jacobian
        return Derivatives(-dot(mean, mean) / 2, -apply(jacobian.mT, mean), hessian)

    def _response(self, at: StackAt) -> tuple[Array, Array]:
        """λ = -AḠ (1, m), and AJ (m, P)."""
        root = self.root.reshape(self.root.shape[-2:])
        return -apply(root, at.mean(self.weights)) @ root, root.T @ (root @ at.jacobian(self.weights)[0])

    def sensitivities(self, at: StackAt) -> tuple[Array, Array | Factored]:
        """With A held fixed."""
        multipliers, response = self._response(at)
        scores = _in_both(at, multipliers) @ np.vstack([np.eye(at.parameters), -response])
        return self._at(at, np.zeros(1, int), exact=True).hessian[0], scores

    def leverages(self, at: StackAt) -> Leverages:
        """The objective is the minimum of λᵀḠ + ½ ‖ν‖² over λ = Rᵀν."""
        root, ones = self.root.reshape(self.root.shape[-2:]), np.ones(len(self.stack.order))
        system = self._saddle(at, self._response(at)[0], ones, ones, Factored(len(ones), self.stack.size, ()))
        system = system.along(block_diagonal([np.eye(at.parameters), root.T]))
        return replace(system, jacobian=system.jacobian + np.diag(np.arange(len(system.jacobian)) >= at.parameters))

    def graph(self, point: Tensor) -> Any:
        """With A as a constant."""
        root = self.root if self.root.ndim == 2 else self.root[0]
        return -pt.sum(pt.dot(root, pt.dot(self.weights[0], self.stack.graph(point))) ** 2) / 2


class SecondStep(Quadratic):
    """Efficient GMM: A inverts the moments' covariance at `point` (B, P), which maximizes the `first` objective."""

    def __init__(self, first: Quadratic, point: Array) -> None:
        with np.errstate(all="ignore"):
            root = inverse_root(first.stack(point).covariance(first.weights))
        super().__init__(first.stack, first.weights[:, first.stack.positions], root)
        self.first, self.point = first, point

    def sensitivities(self, at: StackAt) -> tuple[Array, Array]:
        """A row's weight also acts on A, both directly and through the first step (Windmeijer's correction)."""
        (hessian, scores), (multipliers, response) = super().sensitivities(at), self._response(at)
        at, weights = self.stack(self.point), self.stack.restored(self.weights[0])
        first_hessian, first_scores = self.first.sensitivities(at)
        centred, slopes = at.by_row().centred(weights), at.directional_by_row(multipliers)
        tilts = np.asarray(centred @ multipliers.T)
        by_first = at.jacobian(self.weights * self.stack.arranged(tilts[:, 0]))[0]
        by_first += summed(lambda rows: gram(centred[rows], weights[rows], slopes[rows]), len(weights))
        moved, direct = first_scores @ (symmetric_inverse(first_hessian) @ by_first.T @ response), centred @ response
        return hessian, filled(lambda rows: scores[rows] + moved[rows] - tilts[rows] * direct[rows], scores.shape)

    def leverages(self, at: StackAt) -> Leverages:
        """The objective is the minimum of λᵀḠ + ½ λᵀSλ, and a row that is left out leaves S too."""
        first, ones = self.stack(self.point), np.ones(len(self.stack.order))
        spread = first.by_row().centred(self.stack.restored(self.weights[0]))
        return self._saddle(at, self._response(at)[0], ones, ones, spread)
