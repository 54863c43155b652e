"""An estimate with its sandwich covariance, and a verdict on each coefficient."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, symmetric_inverse
from modelspec.backends.solvers.newton import Solution
from modelspec.design.sampling import Sampling
from modelspec.errors import UsageError
from modelspec.estimation.protocol import RIVAL, Estimator, Solutions
from modelspec.estimation.records import Weighting
from modelspec.inference.identification import (
    Directions,
    other_peaks,
    polished,
    runs_off,
    short_of_infinity,
    structural_null,
)
from modelspec.inference.leverage import Leverage, events_behind

_CLOSE, _APART = 0.05, 0.15  # standard errors between rivals: past the first is weak, past the second no estimate
_NEAR, _FAR = 0.25, 5.0  # distances from the start, for columns with unit variance
_BLIND, _FEW = 0.25, 0.7  # shares of a variance that the sandwich sees
_FEW_EVENTS = 9
_WEAK = 1.0  # a standard error, for a column with unit variance

REASONS = {
    "ridge": ("not identified", "the objective is flat along a ridge"),
    "infinite": ("unbounded", "the objective keeps rising on the way to infinity"),
    "limits": ("not identified", "others run to infinity, and fits that are as good disagree here"),
    "adrift": ("not identified", "the objective is so level that its peak lies at absurd values"),
    "zeroed": ("zeroed", "the penalty set it to 0"),
    "blind": ("weak", "a single observed row or cluster sets the value, which leaves no robust standard error"),
    "few": ("weak", "so few observed rows or clusters set the value that the standard error is too small"),
    "rare": ("weak", "there are under 10 events, or for a propensity missing outcomes, so Wald intervals mislead"),
    "peaks": ("weak", "another fit is nearly as good and differs here"),
    "wide": ("weak", "the data are nearly silent here, so a Wald interval may mislead"),
    "ok": ("ok", ""),
}


@dataclass(frozen=True, eq=False)
class Estimate:
    """One solution. `rivals` are other peaks that are as high, and `doubt` is a reason to call it all weak."""

    estimator: Estimator
    solution: Solution
    sampling: Sampling
    vcov_kind: str = "robust"
    doubt: str | None = None
    rivals: tuple[Solution, ...] = ()

    @property
    def point(self) -> Array:
        """θ."""
        return np.asarray(self.solution.point[0])

    @cached_property
    def values(self) -> Array:
        """The coefficients at θ, reportable or not, (p,)."""
        return self.estimator.layout.values(self.point)

    @cached_property
    def jacobian(self) -> Array:
        """Their derivative in θ, (p, P)."""
        return self.estimator.layout.jacobian(self.point)

    @cached_property
    def _sandwich(self) -> tuple[Array, Array, Array]:
        linear = self.estimator.linearize(self.point)
        sizes, axes = np.linalg.eigh(self.solution.flat[0])
        live = axes[:, sizes < 0.5]

        def inverse(matrix: Array) -> Array:
            return np.asarray(live @ symmetric_inverse(live.T @ matrix @ live, 1e-14) @ live.T)

        bread = inverse(-linear.hessian)
        influence = self.sampling.centred(linear.scores @ bread)
        if self.vcov_kind == "robust":
            return bread, influence, self.sampling.covariance(influence)
        if linear.information is None:
            raise UsageError(
                f'method({self.estimator.design.spec.method}) is no true likelihood, so it has no vcov="model". '
                'Use the default, vcov="robust".'
            )
        return bread, influence, inverse(linear.information) / self.sample_size

    @property
    def bread(self) -> Array:
        """The inverse of minus the objective's Hessian, where that is not flat, (P, P)."""
        return self._sandwich[0]

    @property
    def influence(self) -> Array:
        """The derivative of θ in each row's weight, centred, (n, P)."""
        return self._sandwich[1]

    @property
    def covariance(self) -> Array:
        """The covariance of θ, (P, P)."""
        return self._sandwich[2]

    @property
    def sample_size(self) -> float:
        """N, the number of units."""
        return float(self.sampling.counts.sum())

    @property
    def assumption(self) -> str:
        """What the method takes for granted about the missing outcomes, in words."""
        return self.estimator.assumption

    @property
    def weighting(self) -> Weighting | None:
        """The weights that the method gives to the observed rows, if any."""
        return self.estimator.diagnostics(self.point)

    def errors(self, rows: Array) -> Array:
        """The standard errors of linear functions of θ, (k, P) -> (k,)."""
        return np.asarray(np.sqrt(np.maximum(np.vecdot(rows @ self.covariance, rows), 0.0)))

    @cached_property
    def directions(self) -> Directions:
        """The coefficients' directions."""
        return Directions.of(self.estimator.layout)

    @cached_property
    def null(self) -> Array:
        """The projector on the directions that no outcomes could determine."""
        flat = self.solution.flat[0]
        return structural_null(self.estimator) if flat.any() else flat

    @cached_property
    def diverged(self) -> bool:
        """Whether θ ran to infinity."""
        return runs_off(self.estimator, self.solution, self.null)

    @cached_property
    def adrift(self) -> bool:
        """Whether the regression ended so far from its start that the model is saturated.

        Out there an objective that is not concave has many narrow peaks, and the sandwich of one says nothing.
        """
        estimator, move = self.estimator, self.point - self.estimator.start
        own = estimator.layout.basis[estimator.layout.rows("outcome")].any(axis=0)
        return not estimator.single_peak and bool(np.linalg.norm((move - self.solution.flat[0] @ move)[own]) > _FAR)

    def _fixed(self, rows: Array, solution: Solution) -> Array:
        """Whether linear functions (k, p) of the coefficients, or of their logs, stay fixed where it is flat."""
        if not solution.flat.any():
            return np.ones(len(rows), dtype=bool)
        moves = self.directions.moves(solution.flat)[0]
        size, whole = (np.linalg.norm(rows @ each, axis=1) for each in (moves, self.estimator.layout.basis))
        parts = np.abs(rows) @ np.linalg.norm(moves, axis=1)
        return np.asarray((size <= 1e-5 * np.minimum(parts, whole)) | (size <= 1e-8 * whole))

    def _agree(self, rows: Array, rival: Solution, within: float) -> Array:
        along = rows @ self.estimator.layout.basis
        return np.asarray(np.abs(along @ (rival.point[0] - self.point)) <= within * self.errors(along))

    def determined(self, gradients: Array) -> Array:
        """Whether the data determine functions of the coefficients that have these gradients, (k, p) -> (k,)."""
        rows = gradients * np.where(self.estimator.layout.logged, self.values, 1.0)
        verdicts = self._fixed(rows, self.solution)
        for rival in self.rivals if self.diverged else ():
            verdicts &= self._fixed(rows, rival) & self._agree(rows, rival, _APART)
        if self.adrift:
            along = rows @ self.estimator.layout.basis
            verdicts &= np.abs(along @ (self.point - self.estimator.start)) <= _NEAR * np.linalg.norm(along, axis=1)
        return verdicts

    @cached_property
    def _leverage(self) -> Leverage | None:
        estimator, regression = self.estimator, self.estimator.outcome
        if regression is None or not len(estimator.layout.rows("outcome")):
            return None
        return Leverage(estimator, regression.working_weights(), self.sampling)

    @cached_property
    def _events(self) -> Array:
        return events_behind(self.estimator)

    def _retained(self, gradients: Array) -> Array:
        return np.ones(len(gradients)) if self._leverage is None else self._leverage.retained(gradients)

    def visible(self, gradients: Array) -> Array:
        """Whether a sandwich or a resample can show the variance of functions with these gradients, (k, p) -> (k,).

        A lone event shows nothing of how the events' covariates vary, which is what a slope's variance comes from.
        """
        layout = self.estimator.layout
        sloped = {
            each.block for each, here in zip(layout.coefficients, layout.present, strict=True) if here and each.group
        }
        lone = (self._events <= 1) & [each.block in sloped for each in layout.coefficients]
        return np.asarray((self._retained(gradients) > _BLIND) & ~gradients[:, lone].any(axis=1))

    def measurable(self, gradients: Array) -> Array:
        """Whether functions of the coefficients with these gradients have a standard error, (k, p) -> (k,)."""
        return self.visible(gradients) if self.vcov_kind == "robust" else np.ones(len(gradients), dtype=bool)

    @cached_property
    def wide(self) -> Array:
        """Which coefficients have a large standard error on the standardized scale; an intercept's is centred first."""
        layout = self.estimator.layout
        grouped = np.array([each.group is not None for each in layout.coefficients], dtype=bool)
        rows = np.where(grouped[:, None], layout.basis, self.directions.own)
        return np.asarray(self.errors(rows) > _WEAK * np.linalg.norm(rows, axis=1))

    @cached_property
    def verdicts(self) -> list[tuple[str, str]]:
        """Each coefficient's status, and the reason for it."""
        layout = self.estimator.layout
        each = np.eye(len(self.values))
        moved, structural = np.asarray(self.directions.moves(np.stack([self.solution.flat[0], self.null])).any(axis=2))
        cases = {
            "zeroed": ~layout.present,
            "ridge": moved & (structural | (not self.diverged)),
            "infinite": moved,
            "adrift" if self.adrift and not self.diverged else "limits": ~self.determined(each),
            "blind": ~self.measurable(each),
            "doubt": np.full(len(each), self.doubt is not None),
            "peaks": ~np.all([layout.present, *(self._agree(each, rival, _CLOSE) for rival in self.rivals)], axis=0),
            "few": self._retained(each) < _FEW if self.vcov_kind == "robust" else np.zeros(len(each), dtype=bool),
            "rare": self._events <= _FEW_EVENTS,
            "wide": self.wide,
            "ok": layout.present,
        }
        reasons = REASONS | {"doubt": ("weak", self.doubt or "")}
        return [reasons[list(cases)[first]] for first in np.argmax(list(cases.values()), axis=0)]

    @property
    def reportable(self) -> Array:
        """Which coefficients have a number."""
        return np.array([status in ("ok", "weak", "zeroed") for status, _ in self.verdicts], dtype=bool)

    def inflation(self) -> float:
        """The mean factor by which the ratio statistic exceeds a chi-square."""
        curvature = symmetric_inverse(self.bread)
        rank = len(curvature) - np.trace(self.solution.flat[0])
        return float(self.sample_size * np.trace(curvature @ self.covariance) / max(rank, 1.0)) or 1.0


def _with_rivals(estimate: Estimate) -> Estimate:
    """Search from other starts, move to a higher peak if there is one, and keep those that are as high."""
    estimator = estimate.estimator
    needed = estimator.many_peaks or estimate.diverged
    if estimator.single_peak or not (needed or (estimate.wide & estimate.reportable).any()):
        return estimate
    peaks = [estimate.solution, *other_peaks(estimator, needed=needed)]
    scale = 2 * estimate.sample_size / estimate.inflation()
    best = max(peaks, key=lambda peak: peak.value[0])
    if scale * (best.value[0] - estimate.solution.value[0]) > 1e-4:
        estimate = replace(estimate, solution=polished(estimator, best))
    if estimate.diverged:
        peaks = [*(polished(estimator, peak) for peak in peaks), *short_of_infinity(estimator, estimate.solution)]
    rivals = [peak for peak in peaks if scale * (best.value[0] - peak.value[0]) < RIVAL]
    if not estimate.diverged:
        # Beside a finite maximum, a limit at infinity is no second peak: it shows in the ratio interval.
        rivals = [peak for peak in rivals if np.trace(peak.flat[0]) < np.trace(estimate.solution.flat[0]) + 0.5]
    found = replace(estimate, rivals=tuple(rivals))  # at the same point, so the costly parts carry over
    vars(found).update({name: each for name, each in vars(estimate).items() if name in ("_sandwich", "_leverage")})
    return found


def infer(settled: Solutions, vcov: str = "robust", *, search: bool = True) -> Estimate:
    """The estimate of a settled estimator. Without `search`, it tries no other starts."""
    estimator = settled.estimator
    solution = polished(estimator, settled.solution)
    estimate = Estimate(estimator, solution, Sampling.of(estimator.design), vcov, settled.doubt)
    return _with_rivals(estimate) if search else estimate
