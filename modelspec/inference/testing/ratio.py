"""The profile likelihood ratio of linear functions of the coefficients, and the confidence regions that it bounds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, chunks
from modelspec.backends.kernels.objectives import OnSubspace
from modelspec.backends.solvers.newton import maximize
from modelspec.errors import FitError
from modelspec.inference.distributions import critical_statistic, effective_df
from modelspec.inference.estimate import Estimate

_STRIDE = 3.0  # standard errors that one solve may move, or half as far as the walk has come


class ProfileRatio:
    """The profile likelihood ratio of k linear functions `rows` (k, p). Their shifts are in standard errors."""

    def __init__(self, estimate: Estimate, rows: Array) -> None:
        self.estimate = estimate
        along = rows @ estimate.jacobian
        axes, factor = np.linalg.qr(along.T)  # the covariance of nearly collinear functions would lose its digits
        try:
            root = np.linalg.cholesky(axes.T @ estimate.covariance @ axes)
        except np.linalg.LinAlgError as error:
            raise FitError("These coefficients have no variance of their own, so they cannot be tested.") from error
        signs = np.sign(np.diag(factor))
        self.root, self.along = factor.T @ root * signs, signs[:, None] * np.linalg.solve(root, axes.T)

    def standardize(self, shift: Array) -> Array:
        """Shifts of the functions (..., k), in standard errors."""
        return np.linalg.solve(self.root, shift.T).T

    @cached_property
    def _geometry(self) -> tuple[Array, Array, Array]:
        """The best move of θ for each shift to first order (P, k), the free directions, and the factors."""
        bread = self.estimate.bread
        spread = self.along @ bread @ self.along.T
        free = np.linalg.svd(self.along)[2][len(self.along) :].T
        return (
            bread @ self.along.T @ np.linalg.inv(spread),
            free,
            self.estimate.sample_size / np.linalg.eigvalsh(spread),
        )

    @property
    def factors(self) -> Array:
        """The c (k,) for which the statistic is distributed as Σ_j c_j χ²(1). They are 1 for a true likelihood."""
        return self._geometry[2] if self.estimate.vcov_kind != "model" else np.ones(len(self.along))

    def solve(self, shifts: Array, starts: Array) -> tuple[Array, Array]:
        """The unscaled statistics 2N(ℓ̂ - ℓ) (B,) at these shifts (B, k), infinite with no solution, and θ (B, P)."""
        estimate, estimator = self.estimate, self.estimate.estimator
        move, free, _ = self._geometry
        points = starts + (shifts - (starts - estimate.point) @ self.along.T) @ move.T
        statistics = np.empty(len(shifts))
        for part in chunks(len(shifts), estimator.batch):
            count = part.stop - part.start
            whole = estimator.objective(
                np.broadcast_to(estimator.design.weights, (count, len(estimator.design.weights)))
            )
            solution = maximize(OnSubspace(whole, free, points[part]), np.zeros((count, free.shape[1])), tolerance=1e-4)
            statistics[part] = np.maximum(2 * estimate.sample_size * (self._top - solution.value), 0.0)
            points[part] += solution.point @ free.T
        return statistics, points

    @cached_property
    def _top(self) -> float:
        estimator = self.estimate.estimator
        return float(
            estimator.objective(estimator.design.weights[None])(self.estimate.point[None], np.zeros(1, int)).value[0]
        )

    def _walk(self, rays: Array) -> _Walk:
        starts = np.tile(self.estimate.point, (len(rays), 1))
        return _Walk(self, rays, np.zeros(len(rays)), starts, rays @ self._geometry[0].T)

    def statistics(self, shifts: Array) -> Array:
        """The unscaled statistic at each shift (B, k), reached in steps so that each maximization has a good start."""
        lengths = np.linalg.norm(shifts, axis=1)
        walk, statistics = self._walk(shifts / np.where(lengths > 0, lengths, 1.0)[:, None]), np.zeros(len(shifts))
        reached, active = 0.0, np.flatnonzero(lengths > 0)
        while len(active):
            reached += max(_STRIDE, reached / 2)
            statistics[active] = walk.to(active, np.minimum(reached, lengths[active]))
            active = active[(lengths[active] > reached) & np.isfinite(statistics[active])]
        return statistics

    def boundary(self, rays: Array, level: float, spent: float = 0.0) -> Array:
        """The shifts of the functions (B, k), along unit `rays`, at which the ratio test begins to reject.

        `spent` is the unscaled statistic at the estimate itself, if another local maximum is higher.
        """
        df = effective_df(self.factors)
        limit = critical_statistic(level, df, self.estimate.sampling.degrees_of_freedom) * self.factors.sum() / df
        goal, count, walk = np.sqrt(max(limit - spent, tolerances.NO_ROOM)), len(rays), self._walk(rays)
        # The statistic's root is nearly linear in the distance, so secant steps inside a bracket find it quickly.
        low, high = np.zeros(count), np.full(count, np.inf)
        last, last_root = np.zeros(count), np.zeros(count)
        distance, active = np.full(count, goal / np.sqrt(self.factors.mean())), np.arange(count)
        for _ in range(60):
            here = distance[active]
            root = np.sqrt(walk.to(active, here))
            inside = root < goal
            low[active[inside]], high[active[~inside]] = here[inside], here[~inside]
            rise = root - last_root[active]
            step = here + (goal - root) * (here - last[active]) / rise
            lower, upper = low[active], np.minimum(high[active], 2 * low[active] + _STRIDE)
            unbracketed = np.isinf(high[active])
            usable = (step >= lower) & (step <= upper) & np.isfinite(rise)
            endless = unbracketed & (
                (lower > thresholds.FARTHEST_LIMIT) | ((np.abs(rise) < 1e-6) & (here > 1.5 * last[active]))
            )
            fallback = np.where(unbracketed, upper, (lower + upper) / 2)
            distance[active] = np.where(endless, np.inf, np.where(usable, step, fallback))
            last[active], last_root[active] = here, root
            active = active[~((usable & (np.abs(root - goal) < 1e-3)) | (upper - lower < 1e-6) | endless)]
            if not len(active):
                break
        return np.asarray((rays @ self.root.T) * distance[:, None])


@dataclass(frozen=True)
class _Walk:
    """The constrained maxima along rays. Each solve starts on the line through the last two."""

    ratio: ProfileRatio
    rays: Array
    distances: Array
    points: Array
    tangents: Array

    def to(self, active: Array, distances: Array, depth: int = 4) -> Array:
        """The unscaled profile likelihood ratio statistics of these rays at these distances.

        One far above Wald's may be at a lower local maximum. It is never a start, and is retried in half steps.
        """
        strides = (distances - self.distances[active])[:, None]
        starts = self.points[active] + strides * self.tangents[active]
        statistics, points = self.ratio.solve(self.rays[active] * distances[:, None], starts)
        expected = self.ratio.factors.max() * distances**2
        leapt = ~(statistics < 4 * expected + 1)
        moved = ~leapt & (np.abs(strides[:, 0]) > 0.1)
        kept = active[moved]
        self.tangents[kept] = (points[moved] - self.points[kept]) / strides[moved]
        self.points[kept], self.distances[kept] = points[moved], distances[moved]
        if depth and (leapt := leapt & (np.abs(strides[:, 0]) > 0.2)).any():
            self.to(active[leapt], distances[leapt] - strides[leapt, 0] / 2, depth - 1)
            statistics[leapt] = np.minimum(statistics[leapt], self.to(active[leapt], distances[leapt], depth - 1))
        return statistics
