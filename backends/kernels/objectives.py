"""Objectives: functions of θ that give a solver their derivatives, and `Model.graph()` their pytensor graph.

Both come from the same summands and columns. An objective holds one set of row weights for each of B replicates, and
its graph is that of the first.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import CHUNK, Array
from modelspec.backends.lowering.summand import Tensor

_SPARSE = 0.75  # with a smaller share of rows in use, as in a resample, leaving out the rest repays the copy
_ROUGH_ROWS, _ROUGH_FROM = 20_000, 80_000  # the size of a subsample, and the fewest rows that are worth one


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

    def gradient(self, point: Array, members: Array) -> Array | None:
        """The gradient alone (B, P), or None if that is no cheaper than all the derivatives."""
        return None

    def rough(self) -> Objective:
        """The objective on a subsample of its rows, or itself if they are few."""
        return self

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


@runtime_checkable
class Sloped(Protocol):
    """A kernel that can leave its Hessian out."""

    @property
    def gradient(self) -> Any:
        """The method that takes what `derivatives` does, and gives (B, P)."""


@runtime_checkable
class ByRows(Kernel, Protocol):
    """A kernel with one term for each row, whose weights come first."""

    def take(self, rows: Array) -> Self:
        """The sum over some of its rows."""


class Weighted(Objective):
    """A kernel under each replicate's `weights`. `held` (B, Q) are first-stage parameters, which follow θ."""

    def __init__(self, kernel: Kernel, *weights: Array, held: Array | None = None) -> None:
        own, *others = weights
        if own.size > CHUNK and isinstance(kernel, ByRows) and 0 < (used := own.any(axis=0)).mean() < _SPARSE:
            kernel, own = kernel.take(np.flatnonzero(used)), own[:, used]
        self.kernel, self.weights, self.held = kernel, (own, *others), held

    def _arguments(self, point: Array, members: Array) -> list[Array]:
        full = point if self.held is None else np.concatenate([point, self.held[members]], axis=1)
        return [full, *(each if len(each) == len(members) == 1 else each[members] for each in self.weights)]

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """The derivatives are in θ alone."""
        found: Derivatives = self.kernel.derivatives(*self._arguments(point, members))
        return found

    def gradient(self, point: Array, members: Array) -> Array | None:
        """The kernel's."""
        return self.kernel.gradient(*self._arguments(point, members)) if isinstance(self.kernel, Sloped) else None

    def rough(self) -> Objective:
        """On evenly spaced rows. A design's rows are sorted, so those are a balanced sample."""
        (own, *others), count = self.weights, self.weights[0].shape[1]
        if count < _ROUGH_FROM or not isinstance(self.kernel, ByRows):
            return self
        rows = np.arange(0, count, stride := count // _ROUGH_ROWS)
        return Weighted(self.kernel.take(rows), own[:, rows] * stride, *others, held=self.held)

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

    def gradient(self, point: Array, members: Array) -> Array:
        """Zero."""
        return np.zeros(point.shape)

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

    def gradient(self, point: Array, members: Array) -> Array | None:
        """Term by term."""
        first, second = self.first.gradient(point, members), self.second.gradient(point, members)
        return None if first is None or second is None else first + (-second if self.subtract else second)

    def rough(self) -> Objective:
        """Term by term."""
        first, second = self.first.rough(), self.second.rough()
        return self if first is self.first and second is self.second else replace(self, first=first, second=second)

    def graph(self, point: Tensor) -> Any:
        """Term by term."""
        return self.first.graph(point) + (-1.0 if self.subtract else 1.0) * self.second.graph(point)


@dataclass(frozen=True)
class OnSubspace(Objective):
    """x -> objective(basis · x + anchor), with `basis` (P', P) and one of `anchors` (B, P') for each replicate."""

    objective: Objective
    basis: Array
    anchors: Array | None = None

    def _full(self, point: Array, members: Array) -> Array:
        return np.asarray(point @ self.basis.T + (0.0 if self.anchors is None else self.anchors[members]))

    def __call__(self, point: Array, members: Array) -> Derivatives:
        """By the chain rule."""
        full, basis = self.objective(self._full(point, members), members), self.basis
        return Derivatives(full.value, full.gradient @ basis, basis.T @ full.hessian @ basis)

    def gradient(self, point: Array, members: Array) -> Array | None:
        """By the chain rule."""
        full = self.objective.gradient(self._full(point, members), members)
        return None if full is None else full @ self.basis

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
