"""Objectives: functions of θ that give a solver their derivatives, and `Model.graph()` their pytensor graph.

Both come from the same summands and columns. An objective holds one set of row weights for each of B replicates, and
its graph is that of the first.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array
from modelspec.backends.lowering.summand import Tensor


@dataclass(frozen=True)
class Derivatives:
    """An objective at B points: value (B,), gradient (B, P), Hessian (B, P, P)."""

    value: Array
    gradient: Array
    hessian: Array

    def __add__(self, other: Derivatives) -> Derivatives:
        return Derivatives(self.value + other.value, self.gradient + other.gradient, self.hessian + other.hessian)

    def __neg__(self) -> Derivatives:
        return Derivatives(-self.value, -self.gradient, -self.hessian)

    @staticmethod
    def zeros(count: int, size: int) -> Derivatives:
        """Zeros for `count` replicates and `size` parameters, to accumulate into."""
        return Derivatives(np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)))

    @property
    def finite(self) -> Array:
        """Whether each replicate's value, gradient and Hessian are all finite, (B,)."""
        with np.errstate(all="ignore"):
            return np.asarray(np.isfinite(self.value + self.gradient.sum(axis=1) + self.hessian.sum(axis=(1, 2))))


class Objective(ABC):
    """A function to maximize."""

    @abstractmethod
    def __call__(self, point: Array, members: Array) -> Derivatives:
        """At points (B, P), for the replicates at the positions `members` (B,)."""

    @abstractmethod
    def graph(self, point: Tensor) -> Any:
        """The same function as a pytensor scalar."""

    def __add__(self, other: Objective) -> Objective:
        return Sum(self, other)

    def __sub__(self, other: Objective) -> Objective:
        return Sum(self, other, subtract=True)


class Kernel(Protocol):
    """A weighted sum of a summand, over rows, pairs or nodes."""

    @property
    def derivatives(self) -> Any:
        """The method that takes points (B, P) and weights (B, ·), and gives `Derivatives`."""

    @property
    def graph(self) -> Any:
        """The method that takes a pytensor point and one replicate's weights, and gives a pytensor scalar."""


class Weighted(Objective):
    """A kernel under each replicate's `weights`. `held` (B, Q) are first-stage parameters, which follow θ."""

    def __init__(self, kernel: Kernel, *weights: Array, held: Array | None = None) -> None:
        self.kernel, self.weights, self.held = kernel, weights, held

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """The derivatives are in θ alone."""
        if self.held is not None:
            point = np.concatenate([point, self.held[members]], axis=1)
        weights = (each if len(each) == len(members) == 1 else each[members] for each in self.weights)
        found: Derivatives = self.kernel.derivatives(point, *weights)
        return found

    def graph(self, point: Tensor) -> Any:
        """With the first-stage parameters as constants."""
        full = point if self.held is None else pt.concatenate([point, self.held[0]])
        return self.kernel.graph(full, *(each[0] for each in self.weights))


@dataclass(frozen=True)
class Constant(Objective):
    """One number for each replicate, (B,)."""

    values: Array

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """With derivatives of zero, which broadcast."""
        return Derivatives(self.values[members], np.zeros(()), np.zeros(()))

    def graph(self, point: Tensor) -> Any:
        """The first replicate's number."""
        return self.values[0]


@dataclass(frozen=True)
class Sum(Objective):
    """The sum or the difference of two objectives."""

    first: Objective
    second: Objective
    subtract: bool = False

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """Term by term."""
        second = self.second(point, members)
        return self.first(point, members) + (-second if self.subtract else second)

    def graph(self, point: Tensor) -> Any:
        """Term by term."""
        return self.first.graph(point) + (-1.0 if self.subtract else 1.0) * self.second.graph(point)


@dataclass(frozen=True)
class OnSubspace(Objective):
    """x -> objective(basis · x + anchor), with `basis` (P', P) and one of `anchors` (B, P') for each replicate."""

    objective: Objective
    basis: Array
    anchors: Array | None = None

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """By the chain rule."""
        basis = self.basis
        full = self.objective(point @ basis.T + (0.0 if self.anchors is None else self.anchors[members]), members)
        return Derivatives(full.value, full.gradient @ basis, basis.T @ full.hessian @ basis)

    def graph(self, point: Tensor) -> Any:
        """By substitution."""
        return self.objective.graph(pt.dot(self.basis, point) + (0.0 if self.anchors is None else self.anchors[0]))


@dataclass(frozen=True)
class Ridge(Objective):
    """-½ strength ‖θ - centre‖², where `strength` is one number or one for each parameter."""

    strength: Array | float
    centre: Array

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """Its Hessian is the same for every replicate."""
        slope = -self.strength * (point - self.centre)
        return Derivatives(np.vecdot(slope, point - self.centre) / 2, slope, -self.strength * np.eye(point.shape[1]))

    def graph(self, point: Tensor) -> Any:
        """The same quadratic."""
        return -pt.sum(self.strength * (point - self.centre) ** 2) / 2
