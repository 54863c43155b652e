"""The regression at one visit, on outcomes that a first stage has imputed or weighted.

θ holds the regression's coefficients alone. The first stage's parameters γ reach row i through one number u_i, and
their uncertainty through the chain rule: the score ψ_i becomes ψ_i + C·(the influence of row i on γ), where C is the
derivative in γ of the mean score.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, gram, group_sums, symmetric_inverse
from modelspec.backends.kernels.leverages import Leverages, RowTerms
from modelspec.backends.kernels.objectives import Derivatives, Objective, Weighted
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.lowering.summand import Summand, Tensor
from modelspec.backends.solvers.newton import Solution, maximize
from modelspec.design import Design
from modelspec.estimation.capabilities import Jackknifed
from modelspec.estimation.completion import Imputing, Longitudinal
from modelspec.estimation.jackknife import influential, leverage_correction
from modelspec.estimation.protocol import Estimator, Linearization, Refit, Solutions, converged


@dataclass(eq=False, kw_only=True)
class FirstStage(ABC):
    """A model of the visits, or of who stays for them. `start` is a γ to search from."""

    design: Design
    start: Array

    @abstractmethod
    def solve(self, weights: Array, start: Array) -> Solution:
        """γ under each row of `weights` (B, n), from `start` (B, Q)."""

    @abstractmethod
    def derivatives(self, point: Array) -> tuple[Array, Array, Callable[[Array], RowTerms]]:
        """On the data itself: the Jacobian of its equations (Q, Q), their values (n, Q), and the rows' parts of it."""

    def __getstate__(self) -> dict[str, object]:
        # These are as large as the data times the parameters, and a worker that refits has no use for them.
        return {name: value for name, value in vars(self).items() if name not in ("_linearized", "left_out")}

    @cached_property
    def solution(self) -> Solution:
        """γ on the data itself."""
        return self.solve(self.design.weights[None], self.start[None])

    def refit(self, weights: Array) -> Solution:
        """γ under each row of `weights` (B, n)."""
        if (weights != self.design.weights).any():
            return self.solve(weights, self.solution.point.repeat(len(weights), axis=0))
        return Solution(*(getattr(self.solution, each.name).repeat(len(weights), axis=0) for each in fields(Solution)))

    @cached_property
    def _linearized(self) -> tuple[Array, Leverages]:
        jacobian, scores, terms = self.derivatives(self.solution.point[0])
        live = np.eye(len(jacobian)) - self.solution.flat[0]
        system = Leverages(
            live @ jacobian @ live - self.solution.flat[0], self.design.weights @ scores, terms, live, live
        )
        return scores @ -(np.linalg.pinv(system.jacobian, tolerances.SINGULAR_JACOBIAN) @ live).T, system

    @property
    def influence(self) -> Array:
        """The influence function of γ, (n, Q). It is zero along the directions in which γ is not identified."""
        return self._linearized[0]

    @cached_property
    def left_out(self) -> Array:
        """The influence function of γ with the jackknife's leverage correction, (n, Q)."""
        moves, chosen = self.influence.copy(), influential(self.influence, self.design.sampling)
        moves[chosen] += leverage_correction(self._linearized[1], self.design.sampling, len(self.start), chosen)
        return moves


@dataclass(frozen=True, eq=False)
class Handover:
    """What a `first` stage gives the regression: u on r `rows`, as a function of γ.

    `value` takes (B, Q) to (B, r), and `slopes` takes (Q,) to (r, Q).
    """

    first: FirstStage
    rows: Array
    value: Callable[[Array], Array]
    slopes: Callable[[Array], Array]

    @cached_property
    def gradient(self) -> Array:
        """`slopes` at the first stage's estimate."""
        return self.slopes(self.first.solution.point[0])

    @cached_property
    def own_move(self) -> Array:
        """How far each row's u falls when its own unit, or cluster, is left out of the first stage, (r,)."""
        sampling, influence = self.first.design.sampling, self.first.left_out
        if sampling.clusters is None:
            return np.asarray(np.vecdot(self.gradient, influence[self.rows]) * sampling.shares[self.rows])
        moves = group_sums(influence.T, sampling.clusters, sampling.clusters.max() + 1, self.first.design.weights)
        return np.asarray(np.vecdot(self.gradient, moves.T[sampling.clusters[self.rows]]))


@dataclass(frozen=True)
class Separate(Objective):
    """A sum over rows for each replicate, since each has data of its own."""

    sums: Sequence[RowSum]
    weights: Array

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """One replicate after another."""
        found = [
            self.sums[each].derivatives(point[at, None], self.weights[each, None]) for at, each in enumerate(members)
        ]
        return Derivatives(
            *(np.concatenate([getattr(each, part.name) for each in found]) for part in fields(Derivatives))
        )

    def graph(self, point: Tensor) -> Any:
        """The first replicate's."""
        return Weighted(self.sums[0], self.weights).graph(point)


@dataclass(eq=False, kw_only=True)
class Analysis(Estimator, Jackknifed, Longitudinal):
    """Σ_i w_i summand(η_i, u_i, data_i) over the rows `inside`. `rebuild` gives the analysis at another visit."""

    summand: Summand
    linear: Linear
    data: list[Array]
    inside: Array
    handover: Handover
    rebuild: Callable[[int], Estimator]
    work: int = 0  # the size of the first stage's arrays for one replicate
    notes: tuple[str, ...] = ()
    shifts: Array | float = 0.0

    def at_visit(self, visit: int) -> Estimator:
        """The same analysis at the visit in this position. It has the same layout."""
        return self.rebuild(visit)

    @property
    def cost(self) -> int:
        """The number of rows, plus the first stage's `work`."""
        return len(self.inside) + self.work

    def search(self) -> Solutions:
        """Both stages are solved by Newton's method from one start."""
        return Solutions(self, converged(self.solution), notes=self.notes)

    def _sums(self, first: Array) -> list[RowSum]:
        handed = np.zeros((len(first), len(self.inside)))
        handed[:, self.handover.rows] = self.handover.value(first)
        return [RowSum(self.summand, [self.linear], [each + self.shifts, *self.data]) for each in handed]

    @cached_property
    def _own(self) -> RowSum:
        return self._sums(self.handover.first.solution.point)[0]

    def _prepared(self, weights: Array) -> tuple[Separate, Solution]:
        first = self.handover.first.refit(weights)
        sums = self._sums(first.point) if (weights != self.design.weights).any() else [self._own] * len(weights)
        return Separate(sums, weights * self.inside), first

    def objective(self, weights: Array) -> Objective:
        """The quasi-log-likelihood of the regression."""
        return self._prepared(weights)[0]

    def _derivatives(self, total: RowSum, point: Array) -> list[Array]:
        """Each row's summand differentiated in η, twice in η, and in η and u."""
        found = self.summand(((0,), (0, 0), (0, 1)), self.linear(point[None])[0], *total.data)
        return [each * self.inside for each in found]

    def _jacobians(self, curves: Array, cross: Array, weights: Array, gradient: Array) -> tuple[Array, Array]:
        """The derivatives of the mean score in θ (P, P) and in γ (P, Q)."""
        matrix, rows = self.linear.columns(slice(None)), self.handover.rows
        return gram(matrix, weights * curves, matrix), (matrix[rows].T * (weights * cross)[rows]) @ gradient

    def _loose(self, total: RowSum, point: Array, weights: Array, first: Solution) -> Array:
        """The projector on the directions in which θ moves as γ does along its flat ones."""
        if not first.flat.any():
            return np.zeros((len(point),) * 2)
        _, curves, cross = self._derivatives(total, point)
        hessian, slopes = self._jacobians(curves, cross, weights, self.handover.slopes(first.point[0]))
        return _span(symmetric_inverse(hessian, tolerances.NEWTON_STEP) @ slopes @ first.flat[0])

    def refit(self, weights: Array, start: Array, inverse: Array | None = None) -> Refit:
        """Refit both stages. Directions of θ that depend on an unidentified part of γ are marked as flat."""
        objective, first = self._prepared(weights)
        solution = maximize(objective, start)
        found = solution.converged & first.converged
        for each in np.flatnonzero(found & first.flat.any(axis=(1, 2))).tolist():
            loose = self._loose(objective.sums[each], solution.point[each], weights[each], first.take(each))
            if loose.any():
                solution.flat[each] = _span(solution.flat[each] + loose)
        return Refit(replace(solution, converged=found))

    @cached_property
    def _determined(self) -> Array:
        loose = self._loose(self._own, self.solution.point[0], self.design.weights, self.handover.first.solution)
        return np.asarray(np.eye(len(loose)) - loose)

    def structure(self) -> Array:
        """XᵀWX, where the first stage determines θ."""
        matrix = self.linear.columns(slice(None)) @ self._determined
        return gram(matrix, self.design.weights * self.inside, matrix)

    def _scores(self, point: Array, influence: Array, moves: Array | float = 0.0) -> tuple[Array, Array, Array]:
        """The Hessian (P, P), the scores ψ_i + C·influence_i (n, P), and each row's second derivative in η (n,).

        Each ψ_i is taken to first order at u_i - moves_i.
        """
        slopes, curves, cross = self._derivatives(self._own, point)
        hessian, through = self._jacobians(curves, cross, self.design.weights, self.handover.gradient)
        slopes[self.handover.rows] -= cross[self.handover.rows] * moves
        return hessian, slopes[:, None] * self.linear.columns(slice(None)) + influence @ through.T, curves

    def linearize(self, point: Array) -> Linearization:
        """The Hessian, and the scores with the two-step correction for the estimation of γ."""
        hessian, scores, _ = self._scores(point, self.handover.first.influence)
        if self.handover.first.solution.flat.any():
            scores = scores @ symmetric_inverse(hessian) @ self._determined @ hessian
        return Linearization(hessian, scores)

    def left_out(self, point: Array) -> Array:
        """One Newton step without each unit g in both stages: (H - H_g)⁻¹(ψ_g + (C - C_g)·its move of γ)."""
        hessian, scores, curves = self._scores(point, self.handover.first.left_out, self.handover.own_move)
        matrix, sampling = self.linear.columns(slice(None))[:, None], self.design.sampling

        def terms(rows: Array) -> RowTerms:
            return RowTerms(scores[rows], curves[rows, None, None] * matrix[rows], matrix[rows])

        system = Leverages(hessian, self.design.weights @ scores, terms, *[np.eye(len(point))] * 2)
        plain = sampling.centred(scores) @ -np.linalg.pinv(hessian, tolerances.SINGULAR_JACOBIAN)
        return np.asarray(plain + leverage_correction(system, sampling, len(point)))


@dataclass(eq=False, kw_only=True)
class Imputed(Analysis, Imputing):
    """The analysis in which u is the prediction of a missing outcome, on the link's scale."""

    def tipped(self, shifts: Array) -> Estimator:
        """The analysis with `shifts` (n,) added to u. The first stage is not changed."""
        return replace(self, shifts=shifts, start=self.solution.point[0])


def _span(matrix: Array) -> Array:
    """The projector on a matrix's columns."""
    axes, sizes, _ = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(axes[:, sizes > tolerances.MOVED] @ axes[:, sizes > tolerances.MOVED].T)
