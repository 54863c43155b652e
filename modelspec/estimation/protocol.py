"""What every estimator offers. Each is a function of row weights, and inference needs to know nothing more of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.factored import Factored
from modelspec.backends.kernels.leverages import Leverages
from modelspec.backends.kernels.objectives import Objective
from modelspec.backends.solvers.newton import Solution
from modelspec.backends.solvers.starts import from_subsample, maximize_nearby, shares_jacobian
from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.estimation.layout import Layout
from modelspec.estimation.records import Selection


@dataclass(frozen=True)
class Traits:
    """What an estimator declares about itself."""

    assumption: str  # about the missing outcomes, in words
    likelihood: str | None = None  # objectives with the same name are likelihoods of the same data
    restrictions: int | None = None  # of a moment estimator: the overidentifying restrictions
    # Local maxima: "one" if its own search needs no other starts; "several" if inference should always try them.
    maxima: Literal["one", "unknown", "several"] = "unknown"
    needs_shadow: bool = True  # whether the estimate rests on the shadow, if the formula has one
    complete_cases: bool = False  # whether rows with no outcome have no part in it
    regression: Estimator | None = None  # the complete-case regression, if it builds on that
    first_stages: tuple[Estimator, ...] = ()  # models that are fitted first, and reported beside it
    protected: frozenset[tuple[str, str]] = frozenset()  # (block, term) pairs that identify it: no penalty removes them
    vcov: Literal["robust", "jackknife"] = "robust"  # the covariance that it has by default

    @property
    def failure(self) -> str:
        """The status of a bootstrap replicate with no solution."""
        return {None: "did not converge", 0: "no root"}.get(self.restrictions, "no solution")


@dataclass(frozen=True)
class Linearization:
    """The derivatives of the estimating function: its `jacobian` in θ (P, P), and `scores` in each row's weight (n, P).

    `information` is the inverse of N times the model-based covariance, where the method has one. `shocks` (K, P)
    is uncertainty that no row carries, such as that of a ridge's centre: each of its rows, times an independent
    standard normal, is added to the estimating function Σ_i w_i scores_i.
    """

    jacobian: Array
    scores: Array | Factored
    information: Array | None = None
    shocks: Array | None = None


@dataclass(frozen=True)
class Refit:
    """Solutions for a batch of weights: the estimator's own, and one for each of its first stages."""

    main: Solution
    first_stages: tuple[Solution, ...] = ()


@dataclass(frozen=True)
class Solutions:
    """What a search found: the reported `solution`, and `others` that fit as well.

    `estimator` is the one that they solve, with approximations that are fine enough for them.
    """

    estimator: Estimator
    solution: Solution
    others: tuple[Solution, ...] = ()
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # a reason to call every coefficient weak
    selection: Selection | None = None


@dataclass(eq=False, kw_only=True)
class Estimator(ABC):
    """A method bound to data. It never changes: `dataclasses.replace` makes a variant.

    θ is standardized, and `layout` maps it to coefficients. `neutral` is a θ at which nothing is extreme, and `start`
    is where the search begins.
    """

    design: Design
    layout: Layout
    neutral: Array
    start: Array
    traits: Traits

    @abstractmethod
    def objective(self, weights: Array) -> Objective:
        """The function to maximize under each row of `weights` (B, n), with any first stage refitted."""

    @abstractmethod
    def linearize(self, point: Array) -> Linearization:
        """The derivatives of the objective's gradient on the data itself, counting any first stage."""

    def leverages(self, point: Array) -> Leverages | None:
        """Each row's part of the Jacobian, for the jackknife, if the estimating function is a sum over rows."""
        return None

    def prepare(self, weights: Array) -> tuple[Objective, tuple[Solution, ...], Array | bool]:
        """The objective, the solutions of the reported first stages, and whether every first stage converged."""
        return self.objective(weights), (), True

    def inverse_jacobian(self, solution: Solution) -> Array:
        """Minus the inverse of the estimating function's Jacobian at a solution, zero along its flat directions."""
        return solution.inverse()

    def shared_inverse(self, solution: Solution) -> Array | None:
        """That inverse, if the rows are so many that it is nearly that of any resample too."""
        rows = int(self.design.observed.sum())
        return self.inverse_jacobian(solution) if shares_jacobian(rows, self.layout.size) else None

    def refit(self, weights: Array, start: Array, inverse: Array | None = None) -> Refit:
        """The estimate under each row of `weights` (B, n), from `start` (B, P).

        With the `shared_inverse` of a solution nearby, all steps but the last need no Hessian.
        """
        objective, first_stages, found = self.prepare(weights)
        solution = maximize_nearby(objective, objective.gradient, start, inverse)
        return Refit(replace(solution, converged=solution.converged & found), first_stages)

    def approach(self, weights: Array, start: Array) -> Solution:
        """The solution of `refit` from a start that may be far off. On large data a subsample goes most of the way."""
        near = from_subsample(self.objective(weights), start)
        solution = self.refit(weights, near).main
        return solution if near is start or solution.converged.all() else self.refit(weights, start).main

    def solve(self, start: Array) -> Solution:
        """The estimate on the data itself, from each of `start` (B, P)."""
        weights = self.design.weights
        return self.refit(np.broadcast_to(weights, (len(start), len(weights))), start).main

    @cached_property
    def solution(self) -> Solution:
        """The estimate on the data itself, from `start`."""
        return self.solve(self.start[None])

    def search(self) -> Solutions:
        """Every solution on the data itself that the method knows how to find."""
        return Solutions(self, converged(self.solution))

    def structure(self) -> Array:
        """A matrix (P, P) whose null space is the structurally unidentified directions.

        By default it is Σ_i w_i s_i s_iᵀ, for the scores s_i at a generic θ.
        """
        return Factored.of(self.linearize(generic_point(self.neutral)).scores).gram(self.design.weights)

    @property
    def cost(self) -> int:
        """How many summands one evaluation of the objective takes."""
        return len(self.design.weights)

    @property
    def batch(self) -> int:
        """How many replicates to solve at once, so that their arrays stay small."""
        return int(np.clip(600_000 // (self.cost * max(self.layout.size, 4)), 1, 500))


def converged(solution: Solution) -> Solution:
    """The solution of one replicate, after refusing one that did not converge."""
    if not solution.converged[0]:
        raise FitError(
            "The fit did not converge: the objective has no maximum that Newton's method could reach. "
            "Look for extreme values, and try fewer terms or another method."
        )
    return solution


def generic_point(neutral: Array) -> Array:
    """A reproducible random θ near `neutral`, at which a Jacobian almost surely has its greatest rank."""
    return np.asarray(neutral + np.random.default_rng(0).uniform(0.3, 0.9, len(neutral)) / np.sqrt(len(neutral)))
