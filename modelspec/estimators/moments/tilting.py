"""Exponential tilting, empirical likelihood and two-step GMM on the moments G = (r/π · g(β), (r/π - 1) · d)."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from modelspec.backends.arrays import Array, block_diagonal
from modelspec.backends.kernels.stack import Stack
from modelspec.backends.solvers.newton import Solution, maximize
from modelspec.backends.solvers.saddle import Criterion, MomentObjective, Quadratic, SecondStep, Tilted
from modelspec.design import Design
from modelspec.estimation.capabilities import Departure, Reweighting, Screened, Sensitive, Trace, Traced
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator, Refit, Solutions, Traits
from modelspec.estimation.records import Weighting
from modelspec.estimators.moments.calibration import Calibration
from modelspec.estimators.moments.equations import Equations, independent_moments
from modelspec.estimators.moments.hull import no_solution, require_enough_rows, require_inside
from modelspec.estimators.moments.narrowing import narrow
from modelspec.estimators.moments.roots import outcome_columns, ranked, scanned
from modelspec.estimators.moments.scores import CustomScore, QuasiScore, Score
from modelspec.estimators.moments.tracing import Tracer
from modelspec.grammar.mistakes import listing
from modelspec.graphs.moments import empirical_tilt, exponential_tilt
from modelspec.graphs.registry import Registry
from modelspec.submodels.departures import random_assumption, shadow_assumption, weighting_departure
from modelspec.submodels.propensity import Propensity, collapsed, effective_sizes, weighting
from modelspec.submodels.regression import complete_case


def _stack(score: Score, propensity: Propensity, calibration: Calibration) -> Stack:
    predictor = propensity.linear(score.layout.size)
    blocks = [*score.blocks(predictor, propensity.link), *calibration.blocks(predictor, propensity.link)]
    return Stack(blocks, len(calibration.order))


@dataclass(eq=False, kw_only=True)
class Tilting(Equations, Sensitive, Reweighting, Screened, Traced):
    """ℓ(θ) = min_λ of `criterion`, where θ = (β, γ). Every search for λ starts from `multipliers`."""

    score: Score
    propensity: Propensity
    calibration: Calibration
    criterion: Criterion
    multipliers: Array

    def units(self, *, standardized: bool = False) -> Array:
        """T such that G · T are the moments in the data's own units, or on standardized columns."""
        return block_diagonal([part.units(standardized=standardized) for part in (self.score, self.calibration)])

    def objective(self, weights: Array) -> MomentObjective:
        """ℓ, which is -inf where zero is outside the convex hull of the moments."""
        return Tilted(self.criterion, self.stack, weights, self.multipliers, self.units)

    def _root_of_metric(self, efficient: Array) -> Array:
        """Near a root every criterion is the efficient GMM distance."""
        return efficient

    def _separation(self, weights: Array) -> Array:
        """The shift (B, P) of a start along the directions that diverge under separation.

        There a moment keeps one sign at any finite θ, so zero is outside the convex hull.
        """
        return np.concatenate([self.score.separation(weights), self.propensity.separation(weights)], axis=1)

    def _optimum(self, weights: Array, start: Array) -> Solution:
        """Maximize ℓ in the overidentified case. A start that fails is tried again from the least-squares solution."""
        solution = maximize(self.objective(weights), start)
        if len(failed := np.flatnonzero(~solution.converged)):
            nearer = maximize(self.distance(weights[failed]), start[failed])
            return solution.merged(failed, maximize(self.objective(weights[failed]), nearer.point))
        return solution

    def _climb(self, weights: Array, start: Array, inverse: Array | None = None) -> Solution:
        """Solve from `start`. In the just-identified case every criterion has its maximum at a root, so find that."""
        if self.traits.restrictions:
            return self._optimum(weights, start + self._separation(weights))
        return super().refit(weights, start, inverse).main

    def solve(self, start: Array) -> Solution:
        """The solution from each of `start` (B, P), without the full search that `refit` falls back on."""
        return self._climb(np.broadcast_to(self.design.weights, (len(start), len(self.design.weights))), start)

    def refit(self, weights: Array, start: Array, inverse: Array | None = None) -> Refit:
        """With the outcome in the propensity, a replicate that has no solution near its start gets a full search."""
        solution = self._climb(weights, start, inverse)
        for index in () if self.design.spec.ignorable else np.flatnonzero(~solution.converged).tolist():
            found, _, order = self._searched(weights[index])
            solution = solution.merged(np.array([index]), found.take(order[0])) if order else solution
        return Refit(solution)

    def _starts(self, own: Array) -> Array:
        """γ from a scan of the outcome's coefficient, or else from the first fit, with β under its weights, (A, P)."""
        design, propensity = self.design, self.propensity
        found = () if design.spec.ignorable else scanned(propensity, self.calibration, own)
        points = np.asarray(found) if len(found) else propensity.start[None]
        weights = np.zeros((len(points), len(own)))
        weights[:, propensity.rows] = own[propensity.rows] * propensity.inverse(points)
        starts = np.concatenate([self.score.start(weights), points], axis=1)
        return starts if self.traits.restrictions else starts + self._separation(own[None])

    def _searched(self, weights: Array) -> tuple[Solution, Array, list[int]]:
        """Under weights (n,): where each start ends, its effective sample size, and the solutions, best first."""
        starts = self._starts(weights)
        solution = self._climb(np.broadcast_to(weights, (len(starts), len(weights))), starts)
        factors = (weights / self.design.weights)[self.propensity.rows]
        sizes = effective_sizes(self.design, factors * self.inverse_propensities(solution.point))
        return solution, sizes, ranked(solution, self.design, sizes)

    def _own_search(self) -> tuple[Solution, Array, list[int]]:
        rank = self.score.rank + int(self.propensity.columns.live.sum())
        require_enough_rows(self.calibration, self.score.size, rank, self.traits.restrictions or 0)
        self.propensity.check_overlap()
        return self._searched(self.design.weights)

    @property
    def traceable(self) -> bool:
        """Whether just one of the propensity's columns holds the outcome."""
        return len(outcome_columns(self.propensity)) == 1

    @cached_property
    def trace(self) -> Trace:
        """The fits over a grid of φ, the outcome's coefficient in the propensity, and at each root if there are any."""
        solution, _, order = self._own_search()
        return Tracer(self, self.score, self.propensity, self.calibration).run(solution.point[order])

    def search(self) -> Solutions:
        """With the outcome in the propensity, look for every root."""
        solution, sizes, order = self._own_search()
        if not order:
            raise no_solution(self.calibration)
        (best, *others), doubts, notes = map(solution.take, order), [], []
        if others:
            doubts.append(f"the equations have {len(order)} roots, and this one has the largest effective sample size")
        if collapsed(self.design, sizes[order[0]]):
            doubts.append(f"the weights rest on the equivalent of {sizes[order[0]]:,.0f} people")
        if left_out := self.calibration.left_out:
            notes.append(
                f"The calibration leaves out {listing(left_out)}: a rare level is all observed or all missing."
            )
        return Solutions(
            self._solved_at(best.point[0]), best, tuple(others), tuple(notes), " and ".join(doubts) or None
        )

    def _solved_at(self, point: Array) -> Self:
        """The estimator that starts at this solution, and at its λ."""
        if not self.traits.restrictions:
            return replace(self, start=point)
        values = self.stack(point[None]).values
        inner = self.criterion.inner(values, self._own, self.multipliers[None])
        require_inside(self.calibration, values[0], inner.first[0])
        return replace(self, start=point, multipliers=inner.multipliers[0])

    def weighting(self, point: Array) -> Weighting:
        """The balance and the weights at θ."""
        return weighting(self.design, self.inverse_propensities(point[None])[0], self.calibration.columns.encoder)

    def inverse_propensities(self, points: Array) -> Array:
        """1/π on the observed rows at each θ."""
        return self.propensity.inverse(points[:, self.score.layout.size :])

    def narrowed(self, present: Array) -> Estimator | None:
        """The same method on the shorter formula. A user's own moments all stay."""
        registry = self.propensity.registry
        return None if registry.moments else narrow(self, present, partial(tilting, registry=registry))

    def screens(self) -> tuple[Estimator, ...]:
        """The likelihoods to screen terms by, if m² exceeds the observed units, for m moments.

        Past that the ratio statistic is far from chi-square. With instruments, only that of responding is used.
        """
        outcome = self.traits.regression
        if outcome is None or self.stack.size**2 <= self.design.counts[self.design.observed].sum():
            return ()
        return (self.propensity.first_fit, *([] if self.design.spec.instruments else [outcome]))

    def departure(self) -> Departure:
        """An offset in the propensity: δy under missing at random, and otherwise κz, for the shadow z."""
        return weighting_departure(self.design)[0]

    def shifted(self, value: float) -> Self:
        """With that offset in the propensity."""
        propensity = replace(self.propensity, shift=value * weighting_departure(self.design)[1])
        return replace(self, propensity=propensity, stack=_stack(self.score, propensity, self.calibration))


@dataclass(eq=False, kw_only=True)
class Gmm(Tilting):
    """ℓ(θ) = -½ Ḡᵀ S⁻¹ Ḡ, with S at the estimate of a first step with identity weights on standardized columns."""

    def _steps(self, weights: Array, start: Array) -> tuple[Solution, SecondStep]:
        """The first step's solution, and the second step's objective."""
        first = Quadratic(self.stack, weights, self.units(standardized=True).T)
        solution = maximize(first, start)
        return solution, SecondStep(first, solution.point)

    @cached_property
    def _own_step(self) -> SecondStep:
        return self._steps(self.design.weights[None], self.start[None])[1]

    def objective(self, weights: Array) -> MomentObjective:
        """The second step, after repeating the first."""
        if (weights != self.design.weights).any():
            return self._steps(weights, np.tile(self.start, (len(weights), 1)))[1]
        return self._own_step if len(weights) == 1 else Quadratic(self.stack, weights, self._own_step.root[0])

    def _optimum(self, weights: Array, start: Array) -> Solution:
        first, objective = self._steps(weights, start)
        second = maximize(objective, first.point)
        return replace(second, converged=second.converged & first.converged)

    def _solved_at(self, point: Array) -> Self:
        """It has no λ to search for, and needs no convex hull."""
        return replace(self, start=point)


def tilting(design: Design, registry: Registry) -> Tilting:
    """The design's method: et, el or gmm."""
    spec, outcome = design.spec, None if registry.moments else complete_case(design, registry)
    score: Score = CustomScore(design, registry.moments) if registry.moments else QuasiScore(outcome)  # type: ignore[arg-type]
    propensity = Propensity.of(design, registry)
    calibration, neutral = Calibration(design, propensity), np.concatenate([score.neutral, propensity.neutral])
    stack = _stack(score, propensity, calibration)
    traits = Traits(
        random_assumption(design)
        if spec.ignorable
        else f"{shadow_assumption(design)} The propensity model must be right.",
        restrictions=independent_moments(stack, design.weights, neutral)
        - score.rank
        - int(propensity.columns.live.sum()),
        maxima="one",
        vcov="jackknife",
        needs_shadow=not spec.ignorable,
        regression=outcome,
        # The outcome's place in the propensity is the assumption itself.
        protected=frozenset(
            ("propensity", t.label) for t in propensity.columns.terms.terms if t.columns <= spec.outcome_columns
        ),
    )
    criterion = (
        Criterion(empirical_tilt(), logged=False) if spec.method == "el" else Criterion(exponential_tilt(), logged=True)
    )
    return (Gmm if spec.method == "gmm" else Tilting)(
        design=design, layout=Layout.join([score.layout, propensity.layout]), neutral=neutral, start=neutral,
        traits=traits, stack=stack, root=np.eye(stack.size), score=score, propensity=propensity,
        calibration=calibration, criterion=criterion, multipliers=np.zeros(stack.size),
    )  # fmt: skip
