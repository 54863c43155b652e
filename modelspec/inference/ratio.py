"""The objective's fall when linear functions of the coefficients are held fixed, and the regions that it bounds."""

from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, chunks
from modelspec.backends.newton import Derivatives, maximize
from modelspec.errors import FitError
from modelspec.inference.distributions import critical_statistic, effective_df
from modelspec.inference.estimate import Estimate

_STRIDE = 3.0  # standard errors that one solve may move, or as far again as it has come
_FARTHEST = 1e3  # standard errors, beyond which a limit is infinite


class Slice:
    """k linear functions `rows` (k, p) of the coefficients. A shift of them is measured in standard errors."""

    def __init__(self, estimate: Estimate, rows: Array) -> None:
        self.estimate = estimate
        along = rows @ estimate.jacobian
        try:
            self.root = np.linalg.cholesky(along @ estimate.covariance @ along.T)
        except np.linalg.LinAlgError as error:
            raise FitError("These coefficients have no variance of their own, so they cannot be tested.") from error
        self.along = np.linalg.solve(self.root, along)

    def standardize(self, shift: Array) -> Array:
        """A shift of the functions (k,), in standard errors."""
        return np.linalg.solve(self.root, shift)

    @cached_property
    def _geometry(self) -> tuple[Array, Array, Array]:
        """The best move of θ for each shift to first order (P, k), the free directions, and the factors."""
        bread = self.estimate.bread
        spread = self.along @ bread @ self.along.T
        free = np.linalg.svd(self.along)[2][len(self.along) :].T
        return bread @ self.along.T @ np.linalg.inv(spread), free, self.estimate.people / np.linalg.eigvalsh(spread)

    @property
    def factors(self) -> Array:
        """The ratio statistic is a sum of chi-squares with these factors, which are 1 for a true likelihood."""
        return self._geometry[2] if self.estimate.vcov_kind == "robust" else np.ones(len(self.along))

    def _solve(self, shifts: Array, starts: Array) -> tuple[Array, Array]:
        """The plain ratio statistics (B,) at these shifts (B, k), infinite where there is no solution, and θ."""
        estimate, estimator = self.estimate, self.estimate.estimator
        move, free, _ = self._geometry
        anchors = starts + (shifts - (starts - estimate.point) @ self.along.T) @ move.T
        statistics = np.empty(len(shifts))
        for part in chunks(len(shifts), estimator.batch):
            here = anchors[part]
            whole = estimator.objective(np.broadcast_to(estimator.weights, (len(here), len(estimator.weights))))

            def objective(point: Array, members: Array) -> Derivatives:
                at = whole(here[members] + point @ free.T, members)  # noqa: B023
                return Derivatives(at.value, at.gradient @ free, free.T @ at.hessian @ free)

            solution = maximize(objective, np.zeros((len(here), free.shape[1])), tolerance=1e-4)
            statistics[part] = np.maximum(2 * estimate.people * (self._top - solution.value), 0.0)
            anchors[part] += solution.point @ free.T
        return statistics, np.where(np.isfinite(statistics)[:, None], anchors, starts)

    @cached_property
    def _top(self) -> float:
        estimator = self.estimate.estimator
        return float(estimator.objective(estimator.weights[None])(self.estimate.point[None], np.zeros(1, int)).value[0])

    def statistics(self, shifts: Array) -> Array:
        """The plain ratio statistic at each shift (B, k), reached in strides so that each solve starts near."""
        lengths = np.linalg.norm(shifts, axis=1)
        points, statistics = np.tile(self.estimate.point, (len(shifts), 1)), np.zeros(len(shifts))
        reached, active = 0.0, np.flatnonzero(lengths > 0)
        while len(active):
            reached += max(_STRIDE, reached / 2)
            part = np.minimum(reached / lengths[active], 1.0)[:, None]
            statistics[active], points[active] = self._solve(shifts[active] * part, points[active])
            active = active[(lengths[active] > reached) & np.isfinite(statistics[active])]
        return statistics

    def boundary(self, rays: Array, level: float) -> Array:
        """The shifts of the functions (B, k), along unit `rays`, at which the ratio test begins to reject."""
        df = effective_df(self.factors)
        limit = critical_statistic(level, df, self.estimate.sampling.degrees_of_freedom) * self.factors.sum() / df
        goal, count = np.sqrt(limit), len(rays)
        # The statistic's root is nearly linear in the distance, so secant steps inside a bracket find it quickly.
        low, high = np.zeros(count), np.full(count, np.inf)
        last, last_root = np.zeros(count), np.zeros(count)
        distance = np.full(count, goal / np.sqrt(self.factors.mean()))
        points, active = np.tile(self.estimate.point, (count, 1)), np.arange(count)
        for _ in range(60):
            here = distance[active]
            statistics, found = self._solve(rays[active] * here[:, None], points[active])
            root = np.sqrt(statistics)
            inside = root < goal
            low[active[inside]], high[active[~inside]] = here[inside], here[~inside]
            points[active[inside]] = found[inside]
            with np.errstate(all="ignore"):
                step = here + (goal - root) * (here - last[active]) / (root - last_root[active])
            lower, upper = low[active], np.minimum(high[active], 2 * low[active] + _STRIDE)
            fallback = np.where(np.isinf(high[active]), upper, (lower + upper) / 2)
            usable = (step >= lower) & (step <= upper) & np.isfinite(root)
            distance[active] = np.where(usable, step, fallback)
            last[active], last_root[active] = here, root
            distance[low > _FARTHEST] = np.inf
            done = (usable & (np.abs(root - goal) < 1e-3)) | (upper - lower < 1e-6) | (lower > _FARTHEST)
            active = active[~done]
            if not len(active):
                break
        with np.errstate(invalid="ignore"):
            return np.asarray((rays @ self.root.T) * distance[:, None])
