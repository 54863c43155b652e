"""A matrix with a row for each row of the data, such as the scores, held in factored form.

Its blocks are columns that exist already, each row scaled by one number. So it costs next to no memory, and its rows
are formed only a chunk at a time.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import CHUNK, Array, filled, gram, summed


@dataclass(frozen=True, eq=False)
class Scaled:
    """`columns` (r, k) times `factors` (r,), added to these rising `rows` of a matrix from its column `start` on."""

    columns: Array
    factors: Array | None = None
    rows: Array | None = None
    start: int = 0

    def __post_init__(self) -> None:
        if self.rows is not None and (self.rows[1:] < self.rows[:-1]).any():
            order = np.argsort(self.rows)
            factors = None if self.factors is None else self.factors[order]
            vars(self).update(columns=self.columns[order], factors=factors, rows=self.rows[order])

    def locate(self, rows: slice | Array) -> tuple[slice | Array, slice | Array]:
        """Which of the matrix's `rows` it holds, and their positions here."""
        if self.rows is None:
            return slice(None), rows
        if isinstance(rows, slice):
            own = slice(*np.searchsorted(self.rows, (rows.start, rows.stop)))
            return self.rows[own] - rows.start, own
        own = np.searchsorted(self.rows, rows)
        inside = np.flatnonzero(own < len(self.rows))
        inside = inside[self.rows[own[inside]] == rows[inside]]
        return inside, own[inside]

    def values(self, own: slice | Array) -> Array:
        """Its rows at these positions."""
        return self.columns[own] if self.factors is None else self.columns[own] * self.factors[own, None]


@dataclass(frozen=True, eq=False)
class Factored:
    """(Σ `blocks`) · `right` - `centre`, where the sum is (`count`, `width`). `np.asarray` forms all of it."""

    count: int
    width: int
    blocks: tuple[Scaled, ...]
    right: Array | None = None
    centre: Array | float = 0.0

    @staticmethod
    def of(matrix: Array | Factored) -> Factored:
        """Any matrix in this form."""
        if isinstance(matrix, Factored):
            return matrix
        return Factored(len(matrix), matrix.shape[1], (Scaled(matrix),))

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        return self.count, self.width if self.right is None else self.right.shape[1]

    def __matmul__(self, other: Array) -> Factored:
        right = other if self.right is None else self.right @ other
        return replace(self, right=right, centre=np.broadcast_to(self.centre, len(other)) @ other)

    def __getitem__(self, rows: slice | Array) -> Array:
        """Consecutive rows, or those at some positions."""
        if isinstance(rows, slice):
            rows = slice(*rows.indices(self.count)[:2])
        values = np.zeros((rows.stop - rows.start if isinstance(rows, slice) else len(rows), self.width))
        for block in self.blocks:
            places, own = block.locate(rows)
            values[places, block.start : block.start + block.columns.shape[1]] += block.values(own)
        if self.right is not None:
            values = values @ self.right
        if np.any(self.centre):
            values -= self.centre
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return filled(self.__getitem__, self.shape)

    def _total(self, weights: Array) -> Array:
        """Σ_i w_i row_i, before `centre` is taken off."""
        total = np.zeros(self.width)
        for block in self.blocks:
            own = weights if block.rows is None else weights[block.rows]
            own = own if block.factors is None else own * block.factors
            total[block.start : block.start + block.columns.shape[1]] += own @ block.columns
        return total if self.right is None else total @ self.right

    def centred(self, weights: Array) -> Factored:
        """Less its mean under weights (n,) that sum to 1."""
        return replace(self, centre=self._total(weights))

    def squared_lengths(self) -> Array:
        """Of its rows, (n,)."""
        return filled(lambda rows: np.vecdot(values := self[rows], values), (self.count,))

    def gram(self, weights: Array) -> Array:
        """Σ_i w_i row_i row_iᵀ, for weights (n,) that are not negative."""
        if self.right is not None and self.count > CHUNK and np.linalg.cond(self.right) ** -2 > tolerances.SQUARED:
            centre = np.broadcast_to(self.centre, self.shape[1])
            cross = np.outer(self._total(weights) - weights.sum() * centre / 2, centre)
            plain = Factored(self.count, self.width, self.blocks).gram(weights)
            return np.asarray(self.right.T @ plain @ self.right - cross - cross.T)

        def part(rows: slice) -> Array:
            if (
                len(self.blocks) == 1
                and self.blocks[0].columns.shape[1] == self.width
                and self.right is None
                and not np.any(self.centre)
            ):
                places, own = self.blocks[0].locate(rows)
                return gram(values := self.blocks[0].values(own), weights[rows][places], values)
            return gram(values := self[rows], weights[rows], values)

        return summed(part, self.count)
