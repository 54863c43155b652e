"""Columns of a block that depend on θ: a vector function of each row, differentiated by pytensor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.lowering.vectorized import compile_rows, over_rows


@dataclass(frozen=True)
class RowVector:
    """z_i(θ) = function(units · θ[span], *data_i) / scales, where each of `data` is a matrix (n, ·)."""

    function: Callable[[Any, Any, Any], Any]
    span: slice
    data: tuple[Array, Array]
    units: Array
    scales: Array

    @property
    def shape(self) -> tuple[int, int]:
        """(n, m)."""
        return len(self.data[0]), len(self.scales)

    def graph(self, point: Tensor) -> Any:
        """The same columns in pytensor, (n, m)."""
        return over_rows(self.function, point[self.span] * self.units, *self.data) / self.scales


@dataclass(frozen=True)
class RowVectorAt:
    """The columns at B points (B, P), with their derivatives in the p parameters of their span."""

    vector: RowVector
    point: Array

    def _each(self, name: str, *extra: Array) -> Array:
        """One compiled function at each point. Its row axis has length 1 where all rows agree."""
        vector = self.vector
        compiled = compile_rows(vector.function, len(vector.units), *(each.shape[1] for each in vector.data))
        points = zip(self.point[:, vector.span] * vector.units, *extra, strict=True)
        return np.array([getattr(compiled, name)(point, *vector.data, *rest) for point, *rest in points])

    @cached_property
    def values(self) -> Array:
        """(B, n, m)."""
        return np.broadcast_to(self._each("values") / self.vector.scales, (len(self.point), *self.vector.shape))

    @cached_property
    def slopes(self) -> Array:
        """∂z_i/∂θ, (B, n, m, p), or (B, 1, m, p) where all rows agree."""
        return np.asarray(self._each("jacobian") * (self.vector.units / self.vector.scales[:, None]))

    def jacobian(self, weights: Array) -> Array:
        """Σ_i c_i ∂z_i/∂θ, (B, m, p)."""
        return _row_sum(weights, self.slopes)

    def directional(self, multipliers: Array) -> Array:
        """∂(λᵀz_i)/∂θ, (B, n, p)."""
        slopes = (multipliers[:, None, None] @ self.slopes)[:, :, 0]
        return np.broadcast_to(slopes, (len(slopes), self.vector.shape[0], slopes.shape[2]))

    def hessians(self, multipliers: Array) -> Array:
        """∂²(λᵀz_i)/∂θ², (B, n, p, p), or (B, 1, p, p) where all rows agree."""
        units = self.vector.units
        return np.asarray(self._each("hessian", multipliers / self.vector.scales) * np.outer(units, units))

    def curvature(self, multipliers: Array, weights: Array) -> Array:
        """Σ_i c_i ∂²(λᵀz_i)/∂θ², (B, p, p)."""
        return _row_sum(weights, self.hessians(multipliers))


def _row_sum(weights: Array, terms: Array) -> Array:
    if terms.shape[1] == 1:
        return np.asarray(weights.sum(axis=1)[:, None, None] * terms[:, 0])
    return np.asarray(np.einsum("bi,bijk->bjk", weights, terms))
