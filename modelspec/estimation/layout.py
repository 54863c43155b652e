"""The map from the standardized parameters that solvers see to the coefficients that users see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array, block_diagonal
from modelspec.graphs.densities import mean_summand
from modelspec.graphs.links import Link


@dataclass(frozen=True)
class Group:
    """A term, as a penalty sees it. It is marginal to any group whose factors include its own."""

    label: str
    factors: frozenset[str]
    columns: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Coefficient:
    """One row of a results table. `group` is None outside any term. θ holds it on the scale of `link`."""

    block: str
    label: str
    group: Group | None = None
    link: Link | None = None


@dataclass(frozen=True)
class Derived:
    """A further row of the table: the coefficient at `first`, times that at `second` to a `power`."""

    coefficient: Coefficient
    first: int
    second: int
    power: int

    def value(self, values: Array) -> Array:
        """From the coefficients, (..., p) -> (...)."""
        return np.asarray(values[..., self.first] * values[..., self.second] ** self.power)

    def gradient(self, values: Array) -> Array:
        """Its gradient in the coefficients, (p,)."""
        first, second, gradient = values[self.first], values[self.second], np.zeros(len(values))
        gradient[[self.first, self.second]] = second**self.power, self.power * first * second ** (self.power - 1)
        return gradient


@dataclass(frozen=True)
class Layout:
    """link(coefficients) = shift + basis · θ. A row of zeros in `basis` (p, P) is one that a penalty removed."""

    coefficients: tuple[Coefficient, ...]
    basis: Array
    shift: Array
    derived: tuple[Derived, ...] = ()

    @staticmethod
    def join(layouts: Sequence[Layout]) -> Layout:
        """The layout of several θ, one after another."""
        return Layout(
            tuple(each for layout in layouts for each in layout.coefficients),
            block_diagonal([layout.basis for layout in layouts]),
            np.concatenate([layout.shift for layout in layouts]),
        )

    @property
    def size(self) -> int:
        """The length of θ."""
        return int(self.basis.shape[1])

    @property
    def logged(self) -> Array:
        """Which coefficients θ holds the log of."""
        return np.array([each.link is not None and each.link.name == "log" for each in self.coefficients], dtype=bool)

    @property
    def present(self) -> Array:
        """Which coefficients are in the model."""
        return np.asarray(self.basis.any(axis=1))

    def head(self, count: int) -> Layout:
        """The layout of the first coefficients alone, which the rest of θ must not move."""
        return Layout(self.coefficients[:count], self.basis[:count, :count], self.shift[:count])

    def rows(self, block: str) -> Array:
        """The positions of one block's coefficients."""
        return np.flatnonzero([each.block == block for each in self.coefficients])

    @cached_property
    def _links(self) -> list[tuple[int, Link]]:
        return [(row, each.link) for row, each in enumerate(self.coefficients) if each.link is not None]

    def untransformed(self, linear: Array) -> Array:
        """The coefficients, from their values on the scales of their links, (..., p)."""
        values = np.array(linear, dtype=float)
        for row, link in self._links:
            values[..., row] = mean_summand(link).value(values[..., row])
        return values

    def values(self, point: Array) -> Array:
        """The coefficients at θ: (..., P) -> (..., p)."""
        return self.untransformed(self.shift + point @ self.basis.T)

    def slopes(self, point: Array) -> Array:
        """The derivative of each coefficient in its value on the scale of its link, (p,)."""
        slopes = np.ones(len(self.shift))
        for row, link in self._links:
            slopes[row] = mean_summand(link)(((0,),), self.shift[row] + self.basis[row] @ point)[0]
        return slopes

    def jacobian(self, point: Array) -> Array:
        """The coefficients' derivative in θ, (p, P)."""
        return np.asarray(self.basis * self.slopes(point)[:, None])

    def graph(self, values: Any) -> Any:
        """θ in pytensor, from a vector of the coefficients."""
        for row, link in self._links:
            values = pt.set_subtensor(values[row], link.function(values[row]))
        return pt.dot(self.inverse(), values - self.shift)

    def inverse(self) -> Array:
        """Each coefficient's direction in θ, (P, p); zero for one that is not in the model."""
        inverse = np.zeros(self.basis.shape[::-1])
        inverse[:, self.present] = np.linalg.inv(self.basis[self.present])
        return inverse

    def within(self, directions: Array, present: Array) -> Layout:
        """The layout of x, where θ = directions · x leaves at zero the coefficients that are not `present`."""
        return replace(self, basis=np.where(present[:, None], self.basis @ directions, 0.0))
