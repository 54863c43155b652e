"""An estimate, with a verdict on each coefficient: whether the data determine it, and whether its interval holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array, chunks, symmetric_inverse
from modelspec.backends.solvers.newton import Solution
from modelspec.design.sampling import Sampling
from modelspec.estimation.capabilities import weighting_of
from modelspec.estimation.levels import unobserved_levels
from modelspec.estimation.protocol import Estimator
from modelspec.estimation.records import Weighting
from modelspec.inference.covariance import Sandwich, replicate_weights
from modelspec.inference.identification import Directions, runs_off, structural_null
from modelspec.inference.leverage import Leverage, events_behind
from modelspec.submodels.propensity import unexplained_separation
from modelspec.submodels.regression import regression_of

REASONS = {
    "ridge": ("not identified", "the objective is flat along a ridge"),
    "infinite": ("unbounded", "the objective keeps rising on the way to infinity"),
    "limits": ("not identified", "others run to infinity, and fits that are as good disagree here"),
    "extreme": ("not identified", "the objective is so level that its peak lies at absurd values"),
    "zeroed": ("zeroed", "the penalty set it to 0"),
    "leverage one": ("weak", "a single observed row or cluster sets the value, which leaves no robust standard error"),
    "high leverage": ("weak", "so few observed rows or clusters set the value that the standard error is unreliable"),
    "rare": ("weak", "there are under 10 events, or for a propensity missing outcomes, so Wald intervals mislead"),
    "level": (
        "weak",
        "the objective is so level that other coefficients peak at absurd values, which may move this one",
    ),
    "rivals": ("weak", "another fit is nearly as good and differs here"),
    "wide": ("weak", "the data are nearly silent here, so a Wald interval may mislead"),
    "ok": ("ok", ""),
}


_SEPARATED = "the propensity runs to infinity, making some rows certain to respond though rows like them did not"


@dataclass(frozen=True, eq=False)
class Estimate:
    """One solution. `rivals` are other roots or local maxima that fit as well. A `warning` makes all of it weak."""

    sandwich: Sandwich
    warning: str | None = None
    rivals: tuple[Solution, ...] = ()

    @property
    def estimator(self) -> Estimator:
        """The method, bound to its data."""
        return self.sandwich.estimator

    @property
    def solution(self) -> Solution:
        """Where the solver stopped."""
        return self.sandwich.solution

    @property
    def sampling(self) -> Sampling:
        """The sampling design."""
        return self.estimator.design.sampling

    @property
    def vcov_kind(self) -> str:
        """The kind of covariance."""
        return self.sandwich.kind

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

    @property
    def bread(self) -> Array:
        """The inverse of minus the objective's Hessian, where that is not flat, (P, P)."""
        return self.sandwich.covariance.bread

    def influence(self, along: Array) -> Array:
        """The influence function at each row of linear functions of θ, centred: (k, P) -> (n, k)."""
        return np.asarray(self.sandwich.covariance.influence @ along.T)

    @property
    def covariance(self) -> Array:
        """The covariance of θ, (P, P)."""
        return self.sandwich.covariance.matrix

    @property
    def replicates(self) -> Array | None:
        """θ under each set of replicate weights (R, P), if the covariance is from those."""
        return self.sandwich.covariance.replicates

    def covariance_of(
        self, along: Array, by_row: Array | None = None, exact: Callable[[Array, Array], Array] | None = None
    ) -> Array:
        """The covariance (k, k) of functions of θ and of the rows' weights, under this estimate's kind.

        `along` (k, P) is their derivative in θ, and `by_row` (n, k) that in each row's weight at fixed θ, centred.
        Replicate weights use the functions themselves if they are given: `exact` takes θ (B, P) and weights (B, n)
        that sum to 1, and gives (B, k).
        """
        parts, sampling, design = self.sandwich.covariance, self.sampling, self.estimator.design
        shocks = parts.shocks @ along.T
        if parts.replicates is not None:
            assert sampling.replicates is not None

            def linear(points: Array, weights: Array) -> Array:
                return np.asarray(points @ along.T + (0.0 if by_row is None else weights @ by_row))

            function, batches = exact or linear, chunks(len(parts.replicates), self.estimator.batch)
            values = np.concatenate(
                [function(parts.replicates[each], replicate_weights(design, each)) for each in batches]
            )
            centre = function(self.point[None], design.weights[None])[0]
            return np.asarray(sampling.replicates.covariance(values, centre) + shocks.T @ shocks)
        own = along @ parts.matrix @ along.T
        if by_row is None:
            return np.asarray(own)
        count = len(along)
        joint = sampling.covariance(np.column_stack([parts.moves(along), by_row]))
        return np.asarray(own + joint[:count, count:] + joint[count:, :count] + joint[count:, count:])

    @property
    def sample_size(self) -> float:
        """N, the number of units."""
        return float(self.sampling.counts.sum())

    @property
    def assumption(self) -> str:
        """What the method takes for granted about the missing outcomes, in words."""
        return self.estimator.traits.assumption

    @cached_property
    def weighting(self) -> Weighting | None:
        """The weights that the method gives to the observed rows, if any."""
        return weighting_of(self.estimator, self.point)

    def errors(self, rows: Array) -> Array:
        """The standard errors of linear functions of θ, (k, P) -> (k,)."""
        return np.asarray(np.sqrt(np.maximum(np.vecdot(rows @ self.covariance, rows), 0.0)))

    @cached_property
    def directions(self) -> Directions:
        """Each coefficient's direction in θ, for judging whether it is identified."""
        return Directions.of(self.estimator.layout)

    @cached_property
    def null(self) -> Array:
        """The projector (P, P) on the structurally unidentified directions."""
        flat = self.solution.flat[0]
        return structural_null(self.estimator) if flat.any() else flat

    @cached_property
    def diverged(self) -> bool:
        """Whether θ ran to infinity."""
        return runs_off(self.estimator, self.solution, self.null)

    @cached_property
    def extreme(self) -> bool:
        """Whether the regression ended over `EXTREME_FIT` from its start, where fitted probabilities are near 0 or 1.

        Out there an objective that is not concave has many local maxima, and the sandwich of one says nothing.
        """
        estimator, move = self.estimator, self.point - self.estimator.start
        own = estimator.layout.basis[estimator.layout.rows("outcome")].any(axis=0)
        return estimator.traits.maxima != "one" and bool(
            np.linalg.norm((move - self.solution.flat[0] @ move)[own]) > thresholds.EXTREME_FIT
        )

    @cached_property
    def doubt(self) -> str | None:
        """A reason to call every coefficient weak."""
        separated = self.solution.flat.any() and unexplained_separation(self.estimator, self.solution)
        regression = regression_of(self.estimator)
        own = None if regression is None else regression.doubt(self.values[self.estimator.layout.rows("outcome")])
        return " and ".join(filter(None, [self.warning, own, _SEPARATED if separated else None])) or None

    def _fixed(self, rows: Array, solution: Solution) -> Array:
        """Whether linear functions (k, p) of the coefficients, on their links' scales, stay fixed where it is flat."""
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
        rows = gradients * self.estimator.layout.slopes(self.point)
        verdicts = self._fixed(rows, self.solution)
        for rival in self.rivals if self.diverged else ():
            verdicts &= self._fixed(rows, rival) & self._agree(rows, rival, thresholds.RIVALS_APART)
        if self.extreme:
            along = rows @ self.estimator.layout.basis
            verdicts &= np.abs(along @ (self.point - self.estimator.start)) <= thresholds.NEAR_START * np.linalg.norm(
                along, axis=1
            )
        return verdicts

    @cached_property
    def _leverage(self) -> Leverage:
        return Leverage(self.estimator, self.point)

    @cached_property
    def _events(self) -> Array:
        return events_behind(self.estimator)

    def retained(self, gradients: Array) -> Array:
        """E[estimated variance] / variance for functions with these gradients, (k, p) -> (k,).

        It is taken as 1 except for the plain sandwich, which is biased down where leverages are high.
        """
        return self._leverage.retained(gradients) if self.vcov_kind == "robust" else np.ones(len(gradients))

    def visible(self, gradients: Array) -> Array:
        """Whether a sandwich or a bootstrap can estimate the variance of functions with these gradients (k, p).

        A lone event shows nothing of how the events' covariates vary, which is what a slope's variance comes from.
        """
        layout = self.estimator.layout
        sloped = {
            each.block for each, here in zip(layout.coefficients, layout.present, strict=True) if here and each.group
        }
        lone = (self._events <= 1) & [each.block in sloped for each in layout.coefficients]
        shown = self._leverage.retained(gradients) > thresholds.NO_VARIANCE
        return np.asarray(shown & ~gradients[:, lone].any(axis=1))

    def measurable(self, gradients: Array) -> Array:
        """Whether functions of the coefficients with these gradients have a standard error, (k, p) -> (k,)."""
        return self.visible(gradients) if self.vcov_kind != "model" else np.ones(len(gradients), dtype=bool)

    @cached_property
    def wide(self) -> Array:
        """Which coefficients have a large standard error on the standardized scale; an intercept's is centred first."""
        layout = self.estimator.layout
        grouped = np.array([each.group is not None for each in layout.coefficients], dtype=bool)
        rows = np.where(grouped[:, None], layout.basis, self.directions.own)
        return np.asarray(self.errors(rows) > thresholds.WIDE_ERROR * np.linalg.norm(rows, axis=1))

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
            "extreme" if self.extreme and not self.diverged else "limits": ~self.determined(each),
            "leverage one": ~self.measurable(each),
            "doubt": np.full(len(each), self.doubt is not None),
            "level": np.full(len(each), self.extreme and not self.diverged),
            "rivals": ~np.all(
                [layout.present, *(self._agree(each, rival, thresholds.RIVALS_CLOSE) for rival in self.rivals)], axis=0
            ),
            "high leverage": self._leverage.retained(each) < thresholds.LOW_VARIANCE
            if self.vcov_kind != "model"
            else np.zeros(len(each), dtype=bool),
            "rare": self._events <= thresholds.FEW_EVENTS,
            "wide": self.wide,
            "ok": layout.present,
        }
        reasons = REASONS | {"doubt": ("weak", self.doubt or "")}
        names = [list(cases)[first] for first in np.argmax(list(cases.values()), axis=0)]
        return [self._ridge(row) if name == "ridge" else reasons[name] for row, name in enumerate(names)]

    def _ridge(self, row: int) -> tuple[str, str]:
        """The verdict on a coefficient that moves along a ridge, which names a level with no outcome if one is why."""
        design, coefficient = self.estimator.design, self.estimator.layout.coefficients[row]
        for level in unobserved_levels(design, design.spec.outcome.terms) if coefficient.block == "outcome" else ():
            if coefficient.group is None or level.column in coefficient.group.columns:
                return REASONS["ridge"][0], str(level)
        return REASONS["ridge"]

    @property
    def reportable(self) -> Array:
        """Which coefficients have an estimate to report: those whose status is ok, weak or zeroed, (p,)."""
        return np.array([status in ("ok", "weak", "zeroed") for status, _ in self.verdicts], dtype=bool)

    def inflation(self) -> float:
        """The mean design effect N tr(bread⁻¹ covariance) / rank, by which a likelihood ratio exceeds a chi-square."""
        curvature = symmetric_inverse(self.bread)
        rank = len(curvature) - np.trace(self.solution.flat[0])
        return float(self.sample_size * np.trace(curvature @ self.covariance) / max(rank, 1.0)) or 1.0
