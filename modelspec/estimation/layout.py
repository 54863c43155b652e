"""The map from the standardized parameters that solvers see to the coefficients that users see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from modelspec.backends.arrays import Array, block_diagonal


@dataclass(frozen=True)
class Group:
    """A term, as a penalty sees it. It is marginal to any group whose factors include its own."""

    label: str
    factors: frozenset[str]
    columns: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Coefficient:
    """One row of a results table. `group` is None for an intercept or a dispersion; `logged` if θ holds its log."""

    block: str
    label: str
    group: Group | None = None
    logged: bool = False


@dataclass(frozen=True)
class Layout:
    """Coefficients = shift + basis · θ. A row of zeros in `basis` (p, P) is a coefficient that a penalty removed."""

    coefficients: tuple[Coefficient, ...]
    basis: Array
    shift: Array

    @staticmethod
    def join(layouts: Sequence["Layout"]) -> "Layout":
        """One after another."""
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
        return np.array([each.logged for each in self.coefficients], dtype=bool)

    @property
    def present(self) -> Array:
        """Which coefficients are in the model."""
        return np.asarray(self.basis.any(axis=1))

    def rows(self, block: str) -> Array:
        """The positions of one block's coefficients."""
        return np.flatnonzero([each.block == block for each in self.coefficients])

    def values(self, point: Array) -> Array:
        """(..., P) -> (..., p)."""
        values = np.asarray(self.shift + point @ self.basis.T)
        with np.errstate(over="ignore"):
            values[..., self.logged] = np.exp(values[..., self.logged])
        return values

    def jacobian(self, point: Array) -> Array:
        """The coefficients' derivative in θ, (p, P)."""
        return np.asarray(self.basis * np.where(self.logged, self.values(point), 1.0)[:, None])

    def inverse(self) -> Array:
        """Each coefficient's direction in θ, (P, p); zero for one that is not in the model."""
        inverse = np.zeros(self.basis.shape[::-1])
        inverse[:, self.present] = np.linalg.inv(self.basis[self.present])
        return inverse

    def within(self, directions: Array, present: Array) -> "Layout":
        """The layout of x, where θ = directions · x leaves at zero the coefficients that are not `present`."""
        return replace(self, basis=np.where(present[:, None], self.basis @ directions, 0.0))
