"""The fit at each value φ of the outcome's coefficient in the propensity, with the moments that test that value.

Given φ, the moments identify the propensity's other coefficients and the regression, however weak the shadow is. What
is left of the moments is a vector μ of means, which is estimated along with them and is zero at the true φ.
"""

from dataclasses import replace

import numpy as np

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, block_diagonal, chunks, complement, effective_size, gram
from modelspec.backends.kernels.leverages import Leverages
from modelspec.backends.kernels.objectives import OnSubspace
from modelspec.backends.kernels.stack import StackRows
from modelspec.backends.solvers.newton import maximize
from modelspec.backends.solvers.saddle import Quadratic
from modelspec.errors import FitError
from modelspec.estimation.capabilities import Trace
from modelspec.estimation.jackknife import influential, leverage_correction
from modelspec.estimators.moments.calibration import Calibration
from modelspec.estimators.moments.equations import Equations
from modelspec.estimators.moments.roots import outcome_columns, scan
from modelspec.estimators.moments.scan import GRID
from modelspec.estimators.moments.scores import Score
from modelspec.submodels.propensity import Propensity


def _spans(matrix: Array) -> tuple[Array, Array]:
    """Orthonormal columns that span those of a matrix, and ones that span the rest."""
    axes, sizes, _ = np.linalg.svd(matrix)
    rank = int((sizes > tolerances.COLLINEAR * sizes.max(initial=0.0)).sum())
    return axes[:, :rank], axes[:, rank:]


def _tempered(plain: Array, jackknife: Array, count: int, at_roots: Array) -> Array:
    """The jackknife's covariances (A, d, d), shrunk towards the sandwich's, `plain`.

    Their relative excess in the last `count` variances is capped at `JACKKNIFE_EXCESS`, or that at a root if larger.
    At a φ far from the truth a few respondents get most of the weight, and a step without one of them is so long that
    nothing could be rejected there, however strong the shadow.
    """
    before, after = (np.trace(each[:, -count:, -count:], axis1=1, axis2=2) for each in (plain, jackknife))
    excess = after / before - 1
    most = excess[at_roots].max(initial=thresholds.JACKKNIFE_EXCESS)
    return np.asarray(plain + (most / np.maximum(excess, most))[:, None, None] * (jackknife - plain))


class Tracer:
    """Fits θ at each fixed φ from the `solved` combinations (m, m - k) of the moments. `tested` (m, k) gives μ."""

    def __init__(self, estimator: Equations, score: Score, propensity: Propensity, calibration: Calibration) -> None:
        self.estimator, self.score, self.propensity, self.calibration = estimator, score, propensity, calibration
        design, self.width, columns = estimator.design, score.layout.size, propensity.columns
        (self.column,), self.weights = outcome_columns(propensity), estimator.stack.arranged(design.weights[None])
        self.free = np.delete(np.eye(estimator.layout.size), self.width + self.column, axis=1)
        known = np.nan_to_num(columns.encoder.matrix(design.table)) @ columns.basis[:, : propensity.known]
        slopes = estimator.stack(estimator.neutral[None]).jacobian(self.weights)[0, : score.size, : self.width]
        parts = _spans(slopes), _spans(gram(calibration.matrix, calibration.weights, known[calibration.order]))
        self.solved, self.tested = (block_diagonal(list(each)) for each in zip(*parts, strict=True))

    def _solve(self, propensities: Array) -> tuple[Array, Array, Array]:
        """From starts for γ (B, q) whose φ is held: θ, the projectors on where it is flat, and which are solutions."""
        design, propensity = self.estimator.design, self.propensity
        weights = np.zeros((len(propensities), len(design.weights)))
        weights[:, propensity.rows] = propensity.columns.weights * propensity.inverse(propensities)
        starts = np.concatenate([self.score.start(weights), propensities], axis=1)
        own = np.broadcast_to(design.weights, weights.shape)
        objective = Quadratic(self.estimator.stack, own, self.solved.T, tolerances.GAUSS_NEWTON_STEPS)
        found = maximize(OnSubspace(objective, self.free, starts), np.zeros((len(starts), self.free.shape[1])))
        return starts + found.point @ self.free.T, found.flat, found.converged & (found.value > -tolerances.ROOT)

    def _tested_at(self, point: Array, flat: Array) -> tuple[Array, Array, Array]:
        """μ, and the covariance of θ and μ by the sandwich and by the jackknife. Replicate weights set both."""
        stack, sampling = self.estimator.stack, self.estimator.design.sampling
        at = stack(point[None])
        unknowns = np.pad(self.free @ complement(flat), ((0, 0), (0, self.tested.shape[1])))
        means = np.eye(unknowns.shape[1])[unknowns.shape[1] - self.tested.shape[1] :]
        jacobian, total = at.jacobian(self.weights)[0] @ unknowns - self.tested @ means, at.mean(self.weights)[0]
        wanted = np.concatenate([unknowns, means])
        bread = -wanted @ np.linalg.pinv(jacobian, tolerances.SINGULAR_JACOBIAN)
        influence = np.asarray(replace(at.by_row(), centre=total) @ bread.T)
        plain = sampling.covariance(influence)
        if self.estimator.design.spec.replicates is None:
            system = Leverages(jacobian, total, StackRows(at).terms, np.eye(len(total)), unknowns)
            rows = influential(influence, sampling)
            influence[rows] += leverage_correction(system, sampling, wanted.shape[1], rows) @ wanted.T
        return total @ self.tested, plain, sampling.covariance(influence)

    def _range(self, starts: Array, roots: Array) -> tuple[Array, Array]:
        """Of these γ in the order of φ, which to fit, and which have too few weights to tell what lies beyond them.

        The range runs from 0 to the first such value on each side, or on to the last of the `roots` (R,).
        """
        design, values = self.estimator.design, starts[:, self.column]
        with np.errstate(all="ignore"):
            odds = (self.propensity.inverse(starts) - 1) * design.unit_weights[design.observed]
            thin = ~(effective_size(odds, design.counts[design.observed]) >= thresholds.FEWEST_STAND_INS)
        low = values[thin & (values < 0) & (values <= roots.min(initial=0.0))].max(initial=-np.inf)
        high = values[thin & (values > 0) & (values >= roots.max(initial=0.0))].min(initial=np.inf)
        return (values >= low) & (values <= high), thin

    def run(self, roots: Array) -> Trace:
        """Over the scan's grid, and at these solutions (R, P)."""
        column, roots = self.column, roots[:, self.width :]
        grid = scan(self.propensity, self.calibration, column)[0]
        starts = np.concatenate([roots, grid[np.isfinite(grid).all(axis=1)]])
        starts = starts[np.unique(np.round(starts[:, column] / tolerances.SAME_POINT), return_index=True)[1]]
        wanted, thin = self._range(starts, roots[:, column])
        batches = [self._solve(starts[wanted][part]) for part in chunks(wanted.sum(), self.estimator.batch)]
        if sum(batch[2].sum() for batch in batches) < 2:
            raise FitError(
                "No weighting of the observed rows balances the propensity's terms, whatever the outcome's effect on "
                "responding, so there is no confidence set. Use fewer terms, or merge rare levels."
            )
        points, flats, solved = map(np.concatenate, zip(*batches, strict=True))
        points, flats, thin, values = (
            points[solved],
            flats[solved],
            thin[wanted][solved],
            points[solved, self.width + column],
        )
        means, plain, jackknife = map(np.array, zip(*map(self._tested_at, points, flats, strict=True), strict=True))
        at_roots = np.abs(values - roots[:, [column]]).argmin(axis=1)
        covariances = _tempered(plain, jackknife, means.shape[1], at_roots)
        flat = self.free @ flats[np.argmin(np.abs(values))] @ self.free.T
        first, last = thin[[0, -1]] | (np.abs(values[[0, -1]]) < GRID[-1] - tolerances.SAME_POINT)
        return Trace(values, points, means, covariances, flat, (bool(first), bool(last)))
