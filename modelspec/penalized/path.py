"""One estimator's objective in the penalty's coordinates: its path of penalized fits, and its refit on any support."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, dot, gram, symmetric_inverse
from modelspec.backends.kernels.objectives import Objective, OnSubspace, Ridge
from modelspec.backends.solvers.newton import maximize
from modelspec.backends.solvers.proximal import GroupPenalty, Position, maximize_penalized, positive_curvature
from modelspec.design.sampling import Sampling
from modelspec.estimation.capabilities import Sketched
from modelspec.estimation.protocol import Estimator, Solutions
from modelspec.graphs.penalties import penalty_summand
from modelspec.penalized.grouping import Grouping
from modelspec.penalized.rules import Rules
from modelspec.penalized.sufficient import CrossProducts

_FIRST_CUT = 0.8  # the weakest strength removes a typical term that is this many standard errors from zero
_RATIO = 1.35
_MOST_STEPS = 60
# A tilting path ends when ℓ has fallen this far: the moments are then plainly false, and near the edge of their hull.
_DEEPEST = 0.05


@dataclass(frozen=True, eq=False)
class Step:
    """A penalized fit on the path of one block."""

    strength: float
    point: Array
    support: Array


@dataclass(frozen=True, eq=False)
class Submodel:
    """The unpenalized fit of a support. `curvature` (P, P) is minus the Hessian, positive on the support."""

    support: Array
    point: Array
    value: float
    curvature: Array


def _leverages(influence: Array, sampling: Sampling) -> Array:
    """Each unit's leverage u_iᵀ (Σ u uᵀ)⁻¹ u_i, for u its weighted influence function, capped at 0.75, (n,)."""
    parts = influence * sampling.shares[:, None]
    return np.minimum(dot(parts @ symmetric_inverse(gram(parts, sampling.counts, parts)), parts), 0.75)


class PenalizedProblem:
    """The penalized fits of one estimator. A path starts at the unpenalized fit and raises the strength.

    Where that fit runs to infinity or lies on a ridge, the path is taken with a faint ridge penalty added.
    """

    def __init__(self, solutions: Solutions, rules: Rules) -> None:
        estimator, solution = solutions.estimator, solutions.solution
        self.estimator, self.rules, self.grouping = estimator, rules, Grouping.of(estimator, rules)
        self.prices = np.array([rules.price(block) for block in self.grouping.blocks])
        self.sample_size, self.top = float(estimator.design.counts.sum()), float(solution.value[0])
        self.tolerance = 0.3 / np.sqrt(self.sample_size)  # a small part of any standard error
        directions = self.grouping.directions
        self.products = CrossProducts.of(estimator)
        self.objective = self._objective(estimator, estimator.design.weights)
        self.neutral, point = np.linalg.solve(directions, np.column_stack([estimator.neutral, solution.point[0]])).T
        self.ridge = 0.0
        if np.abs(solution.flat[0] @ (solution.point[0] - estimator.neutral)).max() > tolerances.FLAT_TRAVEL:
            self.ridge = 1 / self.sample_size
            steady = maximize(self._ridged(self.objective), self.neutral[None])
            self.ridge, point = (self.ridge, steady.point[0]) if steady.converged[0] else (0.0, point)
        pilot = Position.of(self._ridged(self.objective), point)
        everything = np.ones(len(self.grouping.labels), dtype=bool)
        self.pilot = Submodel(everything, point, self.top, positive_curvature(pilot.at))
        # A column that repeats others has no curvature in θ, and costs no degree of freedom.
        curves = np.abs(np.diag(solution.curvature[0]))
        live = directions[(curves > 1e-20 * curves.max()) | (np.abs(solution.point[0]) > 1e-6)]
        self.freedom = np.array([np.linalg.matrix_rank(live[:, span], 1e-6) for span in self.spans])
        sizes = np.maximum(self.grouping.sizes(point), 1e-8) if rules.penalty.adaptive else 1.0
        self.factors = np.sqrt(np.maximum(self.freedom, 1)) / sizes * self.grouping.penalized
        self._submodels: dict[bytes, Submodel] = {}

    @cached_property
    def spans(self) -> list[slice]:
        """Each group's place in φ."""
        ends = np.cumsum(np.bincount(self.grouping.groups)).tolist()
        return [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]

    def _objective(self, estimator: Estimator, weights: Array) -> Objective:
        objective = self.products.objective(weights) if self.products else estimator.objective(weights[None])
        return OnSubspace(objective, self.grouping.directions)

    def _sketched(self, weights: Array) -> Objective:
        estimator = self.estimator.sketch() if isinstance(self.estimator, Sketched) else self.estimator
        return self._objective(estimator, weights)

    @cached_property
    def sketch(self) -> Objective:
        """The objective to rough accuracy, which is enough to propose supports."""
        return self._sketched(self.estimator.design.weights)

    def under(self, weights: Array) -> PenalizedProblem:
        """The estimator's sketch in the same coordinates and strengths, under these row weights (n,)."""
        other = copy.copy(self)
        other.objective = other.sketch = self._sketched(weights)
        other._submodels = {}
        return other

    def _ridged(self, objective: Objective) -> Objective:
        return objective + Ridge(self.ridge, self.neutral) if self.ridge else objective

    def on(self, objective: Objective, support: Array) -> Objective:
        """An objective in φ, as a function of the support's coordinates alone."""
        mask = support[self.grouping.groups]
        return objective if mask.all() else OnSubspace(objective, np.eye(len(mask))[:, mask])

    def filled(self, point: Array, support: Array) -> Array:
        """The support's coordinates (..., k), with zeros for the rest."""
        full = np.zeros((*point.shape[:-1], len(self.neutral)))
        full[..., support[self.grouping.groups]] = point
        return full

    @cached_property
    def _precisions(self) -> tuple[Array, list[Array]]:
        """The inverse of the pilot's curvature, and each group's curvature with the others maximized out."""
        inverse = np.linalg.inv(self.pilot.curvature)
        return inverse, [np.linalg.inv(inverse[span, span]) for span in self.spans]

    @cached_property
    def _curvatures(self) -> Array:
        return np.array([np.trace(each) / len(each) for each in self._precisions[1]])

    @cached_property
    def dispersions(self) -> Array:
        """The factor by which each term's ratio statistic exceeds a chi-square, (G,): Rao and Scott's design effect.

        A likelihood or moments of independent rows have one factor a block, at least 1. Elsewhere terms differ, as a
        covariate of whole clusters does from one that varies within them.
        """
        design, grouping = self.estimator.design, self.grouping
        linear = self.estimator.linearize(grouping.directions @ self.pilot.point)
        inverse, precisions = self._precisions
        sampling = design.sampling
        influence = sampling.centred(np.asarray(linear.scores @ (grouping.directions @ inverse)))
        totals, pooled = np.zeros(len(self.spans)), np.ones(len(self.spans))
        for block in np.unique(grouping.blocks[grouping.penalized]):
            own, within = (grouping.blocks == block)[grouping.groups], grouping.within(block)
            # A sandwich is too small where a few rows weigh much. The propensity's statistic needs no such repair.
            if self.estimator.traits.likelihood is None and block == "outcome":
                influence[:, own] /= np.sqrt(1 - _leverages(influence[:, own], sampling))[:, None]
            for group in np.flatnonzero(within):
                spread = sampling.covariance(influence[:, self.spans[group]])
                totals[group] = self.sample_size * np.vdot(precisions[group], spread)
            pooled[within] = totals[within].sum() / max(self.freedom[within].sum(), 1)
        if linear.information is not None and not design.spec.is_survey:
            return np.maximum(pooled, 1.0)
        # A term that rests on a few rows fits them exactly, and its own scores vanish.
        return np.asarray(np.maximum(totals / np.maximum(self.freedom, 1), np.minimum(pooled, 1.0)))

    def group_penalty(self, strengths: Array, support: Array) -> GroupPenalty:
        """The penalty on a support's coordinates, given the strength of each group's block (G,)."""
        groups = np.repeat(np.arange(support.sum()), np.bincount(self.grouping.groups)[support])
        return GroupPenalty(penalty_summand(self.rules.penalty), groups, (strengths * self.factors)[support])

    def _strengths(self, within: Array) -> Array:
        """A geometric grid, whose first strength removes a typical term `_FIRST_CUT` standard errors from 0."""
        curves = self._curvatures[within]
        cuts = _FIRST_CUT * np.sqrt(self.dispersions[within] / (self.sample_size * curves))
        power = 1 + self.rules.penalty.adaptive
        weakest = np.exp(np.median(np.log(curves * cuts**power + 1e-12)))
        return np.asarray(weakest * _RATIO ** (power * np.arange(_MOST_STEPS)))

    def walk(self, block: str, base: Submodel) -> Iterator[Step]:
        """The path of one block, until no term is left. The other blocks keep the base's terms, unpenalized."""
        within, support = self.grouping.within(block), base.support
        objective = self.on(self._ridged(self.sketch), support)
        start = self._nearest(support, self.pilot) if self.ridge else base.point[support[self.grouping.groups]]
        position = Position.of(objective, start)
        if not position.at.finite[0]:
            return
        floor = (
            position.at.value[0] - max(_DEEPEST, 10 / self.sample_size)
            if self.estimator.traits.restrictions is not None
            else -np.inf
        )
        for strength in self._strengths(within).tolist():
            penalty = self.group_penalty(strength * within, support)
            position, found = maximize_penalized(objective, position, penalty, self.tolerance, floor)
            if not found:
                return
            point = self.filled(position.point, support)
            step = Step(strength, point, self.grouping.closed((self.grouping.sizes(point) > 0) | support & ~within))
            yield step
            if not (step.support & within).any():
                return

    def table(self, block: str, path: list[Step]) -> pd.DataFrame:
        """A block's standardized coefficients at each strength of its path."""
        layout, owners = self.grouping.layout, np.nonzero(self.grouping.members)[1]
        shown = [row for row in layout.rows(block) if layout.coefficients[row].group]
        values = [np.bincount(owners, step.point, len(layout.coefficients))[shown] for step in path]
        return pd.DataFrame(
            {
                "step": np.arange(len(path)).repeat(len(shown)),
                "block": block,
                "term": [layout.coefficients[row].label for row in shown] * len(path),
                "strength": np.repeat([step.strength for step in path], len(shown)),
                "estimate": np.ravel(values),
            }
        )

    def shrink(self, strengths: Array, support: Array) -> tuple[Array, bool]:
        """The penalized estimate φ among these terms, to full precision, and whether it is a maximum."""
        point, found = self._nearest(support, self.pilot), False
        for each in [self._ridged(self.objective), self.objective] if self.ridge else [self.objective]:
            objective = self.on(each, support)
            position = Position.of(objective, point)
            if position.at.finite[0]:
                position, found = maximize_penalized(objective, position, self.group_penalty(strengths, support))
                point = position.point
        return self.filled(point, support), found

    def _nearest(self, support: Array, parent: Submodel) -> Array:
        """The maximum on the support of the quadratic approximation to ℓ at the `parent` model's estimate."""
        mask = support[self.grouping.groups]
        pull = parent.curvature[mask] @ np.where(mask, 0.0, parent.point)
        return np.asarray(parent.point[mask] + symmetric_inverse(parent.curvature[np.ix_(mask, mask)]) @ pull)

    def refit(self, support: Array, parent: Submodel) -> Submodel:
        """The fit of a support, started from a model that holds it. Its value is -inf where there is none."""
        key = support.tobytes()
        if key not in self._submodels:
            mask, start = support[self.grouping.groups], self._nearest(support, self.pilot if self.ridge else parent)
            solution = maximize(self.on(self.objective, support), start[None], self.tolerance)
            curvature = np.zeros_like(parent.curvature)
            curvature[np.ix_(mask, mask)] = solution.curvature[0]
            point = self.filled(solution.point[0], support)
            # Far from the data a tilting objective can lose all its digits, and seem to beat the full model.
            sound = solution.converged[0] and (solution.curvature < 1e8 * (1 + self.pilot.curvature.max())).all()
            self._submodels[key] = Submodel(support, point, float(solution.value[0]) if sound else -np.inf, curvature)
        return self._submodels[key]

    def loss(self, support: Array, parent: Submodel) -> float:
        """The Wald approximation to the likelihood ratio statistic of a support against the `parent` model."""
        move = self.filled(self._nearest(support, parent), support) - parent.point
        return float(self.sample_size * move @ parent.curvature @ move)

    def losses(self, model: Submodel) -> Array:
        """The Wald approximation to the likelihood ratio statistic for dropping each of a model's groups, (G,)."""
        held = np.ix_(*[model.support[self.grouping.groups]] * 2)
        inverse, losses = np.zeros_like(model.curvature), np.zeros(len(self.spans))
        inverse[held] = symmetric_inverse(model.curvature[held])
        single = np.bincount(self.grouping.groups) == 1
        places = np.searchsorted(self.grouping.groups, np.flatnonzero(single))
        variances = inverse[places, places]
        losses[single] = model.point[places] ** 2 / np.where(variances != 0, variances, np.inf)
        for group in np.flatnonzero(model.support & ~single):
            span = self.spans[group]
            losses[group] = model.point[span] @ symmetric_inverse(inverse[span, span]) @ model.point[span]
        return self.sample_size * losses
