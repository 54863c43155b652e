"""What every estimator offers. Each is a function of row weights, and inference needs to know nothing more of it."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from modelspec.backends.arrays import Array, gram
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Objective, Solution, maximize
from modelspec.design import Design
from modelspec.errors import FitError, UsageError
from modelspec.estimation.layout import Layout
from modelspec.estimation.records import Selection, Weighting
from modelspec.spec import Regression

if TYPE_CHECKING:
    from modelspec.submodels.regression import Glm

RIVAL = 2.0  # a ratio statistic below which the data cannot tell two solutions apart


@dataclass(frozen=True)
class Linearization:
    """The estimating function's derivatives in θ (P, P) and in each row's weight (n, P).

    `information` is the inverse of N times the model-based covariance, where the method has one.
    """

    hessian: Array
    scores: Array
    information: Array | None = None


@dataclass(frozen=True)
class Refit:
    """Solutions for a batch of weights: the estimator's own, and one for each of its `sides`."""

    main: Solution
    sides: tuple[Solution, ...] = ()


@dataclass(frozen=True)
class Solutions:
    """The estimate on the data itself, from an estimator whose approximations are fine enough for it."""

    estimator: "Estimator"
    solution: Solution
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # a reason to call every coefficient weak
    roots: tuple[Array, ...] = ()
    selection: Selection | None = None


@dataclass(frozen=True)
class Departure:
    """A way to break a method's assumption by one number. `unit` is a large but plausible value of it."""

    parameter: str
    meaning: str
    unit: float


@dataclass(frozen=True)
class Graph:
    """An objective to maximize, as a pytensor scalar, and its variables: one vector for each block of coefficients.

    The tilting methods add the variable `multipliers`, over which the objective is minimized.
    """

    objective: Tensor
    parameters: dict[str, Tensor] = field(default_factory=dict)


class Estimator(ABC):
    """A method bound to data.

    θ is standardized; `layout` maps it to coefficients. `neutral` is a θ at which nothing is extreme, and `start`
    is where the search begins. `sides` are the models that are fitted first and held fixed.
    """

    design: Design
    weights: Array
    layout: Layout
    neutral: Array
    start: Array
    assumption: str
    sides: tuple["Estimator", ...] = ()
    outcome: "Glm | None" = None  # the regression on the complete cases, if the method builds on it
    single_peak = False  # whether one start is sure to find the answer
    many_peaks = False  # whether to search from several starts even when the first ends well
    likelihood: str | None = None  # objectives with the same name are likelihoods of the same data
    failure = "did not converge"  # the status of a replicate with no solution
    needs_shadow = True  # whether the estimate rests on the shadow, if the formula has one
    needs_distribution = False  # whether it rests on the family's whole shape, and not on the mean alone
    by_moments = False  # whether the objective measures how far some moments are from zero
    conditions = 0  # moments beyond the number of parameters

    @abstractmethod
    def objective(self, weights: Array) -> Objective:
        """The function to maximize under each row of `weights` (B, n), with anything fitted first refitted."""

    @abstractmethod
    def linearize(self, point: Array) -> Linearization:
        """Derivatives on the data itself, counting all that is fitted first."""

    @abstractmethod
    def graph(self, point: Tensor) -> Graph:
        """The objective on the data itself, as a function of θ."""

    @property
    def terms(self) -> int:
        """How many summands one evaluation of the objective takes."""
        return len(self.weights)

    @property
    def regression(self) -> Regression:
        """The model whose coefficients are the block "outcome"."""
        return self.design.spec.outcome

    @property
    def used(self) -> Array:
        """Which rows have a part in the estimate."""
        return np.ones(len(self.weights), dtype=bool)

    @cached_property
    def solution(self) -> Solution:
        """The solution on the data itself, from `start`."""
        return self.solve(self.start[None])

    @property
    def batch(self) -> int:
        """How many replicates to solve at once, so that their arrays stay small."""
        return int(np.clip(600_000 // (self.terms * max(self.layout.size, 4)), 1, 500))

    def altered(self, *stale: str, **changes: object) -> Self:
        """A copy with these attributes, and without its solution or the cached properties that they make `stale`."""
        other = copy.copy(self)
        for name in ("solution", *stale):
            vars(other).pop(name, None)
        vars(other).update(changes)
        return other

    def prepare(self, weights: Array) -> tuple[Objective, tuple[Solution, ...], Array | bool]:
        """The objective, the solutions of the `sides`, and whether all that is fitted first was found."""
        return self.objective(weights), (), True

    def refit(self, weights: Array, start: Array) -> Refit:
        """The estimate under each row of `weights` (B, n), from `start` (B, P)."""
        objective, sides, found = self.prepare(weights)
        solution = maximize(objective, start)
        return Refit(replace(solution, converged=solution.converged & found), sides)

    def solve(self, start: Array) -> Solution:
        """The estimate on the data itself, from each of `start` (B, P)."""
        return self.refit(np.broadcast_to(self.weights, (len(start), len(self.weights))), start).main

    def settle(self) -> Solutions:
        """The estimate on the data itself."""
        return Solutions(self, self.checked(self.solution))

    def checked(self, solution: Solution) -> Solution:
        """The solution, if it is one."""
        if not solution.converged[0]:
            raise FitError(
                "The fit did not converge: the objective has no maximum that Newton's method could reach. "
                "Look for extreme values, and try fewer terms or another method."
            )
        return solution

    def structure(self) -> Array:
        """A matrix (P, P) whose null space is the directions that no data of this pattern could determine."""
        scores = self.linearize(self.generic_point()).scores
        return gram(scores, self.weights, scores)

    def generic_point(self) -> Array:
        """A θ near `neutral` with no special value in it."""
        size = len(self.neutral)
        return np.asarray(self.neutral + np.random.default_rng(0).uniform(0.3, 0.9, size) / np.sqrt(size))

    def best_value(self, solution: Solution) -> float:
        """The maximum of the objective with no penalty on it, for tests of fit and for AIC."""
        return float(solution.value[0])

    def residual_moments(self, point: Array) -> Array:
        """Each row's part in the test of the spare `conditions`, with unit covariance under the weights, (n, k)."""
        return np.zeros((len(self.weights), 0))

    def diagnostics(self, point: Array) -> Weighting | None:
        """The weights that the method gives to observed rows, if it gives any."""
        return None

    def protected(self) -> frozenset[tuple[str, str]]:
        """The (block, term) pairs that identify the model, which a penalty must leave in."""
        return frozenset()

    def narrowed(self, present: Array) -> "Estimator | None":
        """The method on only these coefficients, where that is more than holding the others at zero."""
        return None

    def sketch(self) -> "Estimator":
        """A cheaper objective in the same θ, whose maximum is a small part of a standard error away. Else itself."""
        return self

    def screen(self) -> tuple["Estimator", ...]:
        """Rough but stable stand-ins for its blocks, if the method cannot carry all its terms at once."""
        return ()

    def departure(self) -> Departure:
        """What `shifted` does."""
        raise UsageError(
            f"method({self.design.spec.method}) has no sensitivity analysis. To vary the assumption of missing at "
            "random, fit the same regression with a propensity(...) clause."
        )

    def shifted(self, value: float) -> "Estimator":
        """The method with its assumption broken by this much."""
        raise NotImplementedError
