"""Exponential tilting and empirical likelihood: ℓ(θ) = min_λ of a criterion of the moments."""

import copy
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array, gram
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Objective, Solution, maximize
from modelspec.backends.solvers.saddle import Criterion, Quadratic, Tilted, covariance, inverse_root
from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Departure, Estimator, Graph, Linearization, Refit, Solutions
from modelspec.estimation.records import Weighting
from modelspec.estimators.moments.balance import collapsed, effective_sizes, weighting
from modelspec.estimators.moments.custom import CustomScore
from modelspec.estimators.moments.equations import Equations
from modelspec.estimators.moments.hull import require_inside, require_reachable, require_seen
from modelspec.estimators.moments.narrowing import narrow, stand_ins
from modelspec.estimators.moments.roots import ranked, scanned
from modelspec.estimators.moments.scores import QuasiScore, Score
from modelspec.estimators.shadow.likelihood import shadow_assumption
from modelspec.grammar.mistakes import listing
from modelspec.graphs.moments import Moments, empirical_tilt, exponential_tilt
from modelspec.graphs.registry import Registry
from modelspec.submodels.departures import outcome_departure, shadow_departure
from modelspec.submodels.propensity import Propensity
from modelspec.submodels.regression import complete_case

_STEPS_TO_A_ROOT = 8
_ROOT = 1e-9  # half the squared length of the mean of the standardized moments


class Tilting(Estimator):
    """Exponential tilting. θ is the regression's coefficients and then the propensity's.

    Under a user's own moments there is no `outcome`.
    """

    single_peak = True  # `settle` does its own search
    by_moments = True

    def __init__(self, design: Design, registry: Registry, moments: Moments | None = None) -> None:
        self.design, self.weights = design, design.weights
        self.registry = registry
        score: Score
        if moments is None:
            self.outcome = complete_case(design, registry)
            score = QuasiScore(self.outcome)
        else:
            score = CustomScore(design, moments)
        propensity = Propensity(design, registry)
        self.equations = Equations(design, score, propensity)
        self.layout = Layout.join([score.layout, propensity.layout])
        self.neutral = np.concatenate([score.neutral, propensity.neutral])
        self.multipliers = np.zeros(self.equations.size)
        self.rank = score.rank + int(propensity.columns.live.sum())
        self.independent = self._independent()
        self.conditions = self.independent - self.rank
        self.needs_shadow = propensity.nonignorable
        self.failure = "no solution" if self.conditions else "no root"
        outcome = design.spec.outcome.response.label
        self.assumption = (
            f"{shadow_assumption(design)} The propensity model must be right."
            if propensity.nonignorable
            else f"Whether {outcome} is observed depends only on the propensity's terms, not on {outcome} itself "
            "(missing at random), and the propensity model is right."
        )

    def _independent(self) -> int:
        """How many moments are no fixed combination of others.

        Two that only one row holds are in proportion at any θ. But the proportion moves with θ, so both count.
        """
        spread, generic = np.zeros((self.equations.size,) * 2), self.generic_point()
        for point in (generic, 2 * self.neutral - generic):
            spread += covariance(self.equations(point[None]), self._own)[0]
            sizes = np.linalg.eigvalsh(spread)
            if (count := int((sizes > 1e-11 * sizes.max()).sum())) == len(spread):
                break
        return count

    @property
    def criterion(self) -> Criterion:
        """Log Σ_i w_i exp(λᵀG_i)."""
        return Criterion(exponential_tilt(), logged=True)

    @cached_property
    def _own(self) -> Array:
        return self.weights[None, self.equations.order]

    @cached_property
    def start(self) -> Array:  # type: ignore[override]
        """From the propensity's always-observed terms."""
        return np.asarray(self._starts(self.equations.propensity.start[None])[0])

    def _starts(self, propensities: Array) -> Array:
        """θ from each γ (A, q): the regression under its weights."""
        propensity = self.equations.propensity
        weights = np.zeros((len(propensities), len(self.weights)))
        weights[:, propensity.rows] = self.weights[propensity.rows] * (1 + propensity.odds(propensities)[0])
        return np.concatenate([self.equations.score.weighted(weights), propensities], axis=1)

    def _escape(self, weights: Array) -> Array:
        """Under separation a moment has one sign until its parameter is infinite, so the search must start there."""
        return np.concatenate([self.equations.score.escape(weights), self.equations.propensity.escape(weights)], axis=1)

    def objective(self, weights: Array) -> Objective:
        """ℓ, which is -inf where zero is outside the convex hull of the moments."""
        return Tilted(self.criterion, self.equations, weights[:, self.equations.order], self.multipliers)

    def _least_squares(self, weights: Array, start: Array, root: Array | None = None) -> Solution:
        root = np.eye(self.equations.size) if root is None else root
        quick = 0 if self.conditions else _STEPS_TO_A_ROOT
        return maximize(Quadratic(self.equations, weights[:, self.equations.order], root, quick), start)

    def _optimum(self, weights: Array, start: Array) -> Solution:
        """With more moments than parameters. Least squares brings back a start that is outside the hull."""
        solution = maximize(self.objective(weights), start)
        failed = np.flatnonzero(~solution.converged)
        if len(failed):
            nearer = self._least_squares(weights[failed], start[failed])
            again = maximize(self.objective(weights[failed]), nearer.point)
            for field in fields(solution):
                getattr(solution, field.name)[failed] = getattr(again, field.name)
        return solution

    def refit(self, weights: Array, start: Array) -> Refit:
        """With as many moments as parameters, every criterion has its maximum at a root."""
        if self.conditions:
            return Refit(self._optimum(weights, start + self._escape(weights)))
        solution = self._least_squares(weights, start)
        return Refit(replace(solution, converged=solution.converged & (solution.value > -_ROOT)))

    def _check_size(self) -> None:
        people = int(self.design.counts[self.design.observed].sum())
        columns = max(self.equations.score.size, self.equations.calibration.columns.size)
        if columns >= people:
            raise FitError(
                f"There are too many moments: {columns} columns for {people} observed outcomes. Use fewer terms."
            )
        require_seen(self.equations.calibration)
        if self.conditions < 0:
            raise FitError(
                f"There are too few moments: {self.independent} independent ones for {self.rank} parameters. Add "
                "terms to calibrate() or instruments(), or remove some from the regression or the propensity."
            )

    def settle(self) -> Solutions:
        """With the outcome in the propensity, look for every root."""
        self._check_size()
        propensity = self.equations.propensity
        propensity.check_overlap()
        found = scanned(self.equations, self.weights) if propensity.nonignorable else np.zeros(0)
        starts = self._starts(found) if len(found) else self.start[None]
        solution = self.solve(starts if self.conditions else starts + self._escape(self.weights[None]))
        sizes = effective_sizes(self.equations, solution.point)
        order = ranked(solution, self.design, sizes)
        if not order:
            require_reachable(self.equations.calibration)
            raise FitError(self._no_solution())
        estimator = self._started_at(solution.point[order[0]])
        estimator.multipliers = self._multipliers(estimator.start)
        doubts, notes, roots = [], [], tuple(solution.point[order]) if len(order) > 1 else ()
        if roots:
            doubts.append(f"the equations have {len(roots)} roots, and this one has the largest effective sample size")
        if collapsed(self.design, sizes[order[0]]):
            doubts.append(f"the weights rest on the equivalent of {sizes[order[0]]:,.0f} people")
        if left_out := self.equations.calibration.left_out:
            notes.append(
                f"The calibration leaves out {listing(left_out)}: a rare level is all observed or all missing."
            )
        return Solutions(estimator, solution.take(order[0]), tuple(notes), " and ".join(doubts) or None, roots)

    def _multipliers(self, point: Array) -> Array:
        """λ at a solution, from which every later inner search starts."""
        if not self.conditions:
            return self.multipliers
        values = self.equations(point[None]).values
        inner = self.criterion.inner(values, self._own, self.multipliers[None])
        require_inside(self.equations.calibration, values[0], inner.first[0])
        return np.asarray(inner.multipliers[0])

    def _started_at(self, start: Array) -> Self:
        return self.altered(start=start)

    def _no_solution(self) -> str:
        if self.equations.propensity.nonignorable:
            return (
                f"The equations have no root: no effect of the outcome on being observed balances the shadow "
                f"{' and '.join(self.design.spec.shadows)}. The shadow may be too weak, or may itself affect who "
                "responds; or some outcomes are so nearly always observed that the root would need a chance above 1. "
                "Try method(pseudo), or another shadow."
            )
        return (
            "The moments have no solution: zero is outside their convex hull wherever the search went. Use fewer "
            "terms in calibrate() or instruments(), or method(gmm), which needs no hull."
        )

    def _information(self, point: Array) -> tuple[Array, Array, Array]:
        """G (n, m), J and S."""
        at = self.equations(point[None])
        return at.values[0], at.jacobian(self._own)[0], covariance(at, self._own)[0]

    def _sensitivities(self, point: Array) -> tuple[Array, Array]:
        return self.criterion.sensitivities(self.equations(point[None]), self._own[0], self.multipliers)

    def linearize(self, point: Array) -> Linearization:
        """It counts λ, so it holds when the moments are wrong."""
        hessian, ordered = self._sensitivities(point)
        scores = np.empty_like(ordered)
        scores[self.equations.order] = ordered
        _, jacobian, spread = self._information(point)
        half = inverse_root(spread) @ jacobian
        return Linearization(hessian, scores, half.T @ half)

    def residual_moments(self, point: Array) -> Array:
        """The whitened moments that the parameters cannot absorb."""
        values, jacobian, spread = self._information(point)
        sizes, axes = np.linalg.eigh(spread)
        whitening = axes[:, sizes > 1e-9] / np.sqrt(sizes[sizes > 1e-9])
        spare = np.linalg.svd(whitening.T @ jacobian)[0][:, -self.conditions :]
        return np.asarray(values @ (whitening @ spare))[np.argsort(self.equations.order)]

    def structure(self) -> Array:
        """JᵀJ."""
        jacobian = self.equations(self.generic_point()[None]).jacobian(self._own)[0]
        return gram(jacobian, np.ones(len(jacobian)), jacobian)

    def diagnostics(self, point: Array) -> Weighting:
        """Balance and weights."""
        return weighting(self.equations, point)

    def graph(self, point: Tensor) -> Graph:
        """With one multiplier for each of the regression's moments, and then for each column of the calibration."""
        multipliers: Any = pt.dvector("multipliers")
        tilts = pt.dot(self.equations.graph(point), multipliers)
        total = pt.dot(self._own[0], self.criterion.summand.graph(tilts, self.weights.min()))
        return Graph(pt.log(total) if self.criterion.logged else total, {"multipliers": multipliers})

    def protected(self) -> frozenset[tuple[str, str]]:
        """The outcome's place in the propensity is the assumption itself."""
        spec = self.design.spec
        terms = spec.propensity.terms if spec.propensity else ()
        return frozenset(("propensity", term.label) for term in terms if term.columns <= spec.outcome_columns)

    def narrowed(self, present: Array) -> Estimator | None:
        """The same method on the shorter formula. A user's own moments all stay."""
        return None if self.outcome is None else narrow(self, present, lambda design: type(self)(design, self.registry))

    def screen(self) -> tuple[Estimator, ...]:
        """The ratio statistic is near its chi-square only while the moments are few beside the root of the sample."""
        if self.outcome is None or self.equations.size**2 <= self.design.counts[self.design.observed].sum():
            return ()
        return stand_ins(self.outcome, self.registry)

    def _departure(self) -> tuple[Departure, Array]:
        """The departure, and the column that it multiplies on the observed rows."""
        if not self.equations.propensity.nonignorable:
            return outcome_departure(self.design, self.weights)
        departure, values = shadow_departure(self.design, self.weights)
        return departure, values[self.equations.propensity.rows]

    def departure(self) -> Departure:
        """κz with a shadow, and δy without."""
        return self._departure()[0]

    def shifted(self, value: float) -> Self:
        """With that offset in the propensity."""
        other = self._started_at(self.start)
        other.equations = copy.copy(self.equations)
        propensity = other.equations.propensity = copy.copy(self.equations.propensity)
        offset = value * self._departure()[1] + (0.0 if propensity.linear.offset is None else propensity.linear.offset)
        propensity.linear = replace(propensity.linear, offset=offset)
        return other


class EmpiricalLikelihood(Tilting):
    """The same moments under the empirical likelihood."""

    @property
    def criterion(self) -> Criterion:
        """-Σ_i w_i log(1 - λᵀG_i)."""
        return Criterion(empirical_tilt(), logged=False)
