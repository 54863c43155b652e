"""Optional interfaces of an estimator, such as a sensitivity analysis. It takes one on by subclassing it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.solvers.newton import Solution
from modelspec.errors import UsageError
from modelspec.estimation.protocol import Estimator
from modelspec.estimation.records import Weighting


@dataclass(frozen=True)
class Departure:
    """A sensitivity parameter: one number that breaks a method's assumption. `unit` is a large but plausible value."""

    parameter: str
    meaning: str
    unit: float


class Sensitive(ABC):
    """An estimator with a sensitivity analysis."""

    @abstractmethod
    def departure(self) -> Departure:
        """The parameter that `shifted` sets."""

    @abstractmethod
    def shifted(self, value: float) -> Estimator:
        """The estimator with its sensitivity parameter fixed at `value`. At 0 the method's assumption holds."""


class Overidentified(ABC):
    """A moment estimator, which may have more moments than parameters."""

    @abstractmethod
    def residual_moments(self, point: Array) -> Array:
        """Each row's part in the test of the k overidentifying restrictions, with unit covariance, (n, k)."""


class Jackknifed(ABC):
    """An estimator with a jackknife of its own, in place of one from `leverages`."""

    @abstractmethod
    def left_out(self, point: Array) -> Array:
        """Jackknife influence values (n, P), as `refitted_influence` gives, for `Sampling.covariance`."""


class Reweighting(ABC):
    """An estimator that weights the observed rows to stand for all."""

    @abstractmethod
    def weighting(self, point: Array) -> Weighting | None:
        """The weights at θ."""

    def inverse_propensities(self, points: Array) -> Array:
        """1/π on the observed rows at each θ, (B, P) -> (B, n')."""
        return np.array([1 / found.propensities for point in points if (found := self.weighting(point))])


@dataclass(frozen=True)
class Trace:
    """Fits with φ, the outcome's coefficient in the propensity, held at each of `values` (A,), which rise.

    `means` (A, k) are those of the moments that test φ, and `covariances` (A, P + k, P + k) are of `points` (A, P) and
    them. `flat` (P, P) projects on what no φ determines. `open_ends` says whether the first and the last value are
    where the weights grew too few to go on, so that nothing is known beyond them.
    """

    values: Array
    points: Array
    means: Array
    covariances: Array
    flat: Array
    open_ends: tuple[bool, bool]


class Traced(ABC):
    """An estimator that is well determined given the outcome's coefficient in its propensity."""

    @property
    @abstractmethod
    def traceable(self) -> bool:
        """Whether the propensity has just one such coefficient."""

    @property
    @abstractmethod
    def trace(self) -> Trace:
        """The fits over that coefficient's range, with the jackknife's covariance."""


class Screened(ABC):
    """An estimator whose moments grow with its terms, so that a penalty must remove both together."""

    @abstractmethod
    def narrowed(self, present: Array) -> Estimator | None:
        """The method on only these coefficients (p,), or None if that is no more than holding the others at zero."""

    @abstractmethod
    def screens(self) -> tuple[Estimator, ...]:
        """Likelihoods to screen its terms by, if it cannot carry them all at once."""


class Sketched(ABC):
    """An estimator with a cheap approximation, for walking a penalty's path."""

    @abstractmethod
    def sketch(self) -> Estimator:
        """An estimator in the same θ, whose maximum is a small part of a standard error away."""


class Shrunk(ABC):
    """An estimator whose objective holds a penalty."""

    @abstractmethod
    def unpenalized(self, solution: Solution) -> Solution:
        """The solution on the same terms with no penalty."""


def sensitivity_of(estimator: Estimator) -> Sensitive:
    """The estimator, after refusing one that has no sensitivity analysis."""
    if not isinstance(estimator, Sensitive):
        raise UsageError(
            f"method({estimator.design.spec.method}) has no sensitivity analysis. To vary the assumption of missing at "
            "random, fit the same regression with a propensity(...) clause."
        )
    return estimator


def weighting_of(estimator: Estimator, point: Array) -> Weighting | None:
    """The weights that an estimator gives to the observed rows, if it gives any."""
    return estimator.weighting(point) if isinstance(estimator, Reweighting) else None


def best_value(estimator: Estimator, solution: Solution) -> float:
    """The maximum of the objective with no penalty on it, for tests of fit and for AIC."""
    return float((estimator.unpenalized(solution) if isinstance(estimator, Shrunk) else solution).value[0])
