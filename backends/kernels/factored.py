"""A matrix with a row for each row of the data, such as the scores, held in factored form.

Its blocks are columns that exist already, each row scaled by one number. So it costs next to no memory, and its rows
are formed only a chunk at a time.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import CHUNK, Array, chunk_for, filled, gram, summed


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

    @property
    def span(self) -> slice:
        """The matrix's columns that it adds to."""
        return slice(self.start, self.start + self.columns.shape[1])

    def locate(self, rows: slice | Array) -> tuple[slice | Array, slice | Array]:
        """Which of the matrix's `rows` it holds, and their positions here."""
        if self.rows is None:
            return slice(None), rows
        if isinstance(rows, slice):
            run = slice(*np.searchsorted(self.rows, (rows.start, rows.stop)))
            return self.rows[run] - rows.start, run
        own = np.searchsorted(self.rows, rows)
        inside = np.flatnonzero(own < len(self.rows))
        inside = inside[self.rows[own[inside]] == rows[inside]]
        return inside, own[inside]

    def weighted(self, weights: Array) -> Array:
        """Its factors times the `weights` (n,) of the matrix's rows."""
        own = weights if self.rows is None else weights[self.rows]
        return own if self.factors is None else own * self.factors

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

    @staticmethod
    def split(mask: Array, inside: Array, outside: Array) -> Factored:
        """The matrix that has the rows `inside` where a mask holds, and those `outside` elsewhere."""
        blocks = Scaled(inside, rows=np.flatnonzero(mask)), Scaled(outside, rows=np.flatnonzero(~mask))
        return Factored(len(mask), inside.shape[1], blocks)

    def beside(self, other: Factored) -> Factored:
        """The columns of both, if neither has been multiplied or centred."""
        moved = (replace(block, start=block.start + self.width) for block in other.blocks)
        return Factored(self.count, self.width + other.width, (*self.blocks, *moved))

    def plus(self, *blocks: Scaled) -> Factored:
        """With more blocks in its sum."""
        return replace(self, blocks=(*self.blocks, *blocks))

    def scaled(self, factors: Array) -> Factored:
        """With each row times its factor (n,), if it has not been centred."""
        return replace(self, blocks=tuple(replace(each, factors=each.weighted(factors)) for each in self.blocks))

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
            values[places, block.span] += block.values(own)
        if self.right is not None:
            values = values @ self.right
        if np.any(self.centre):
            values -= self.centre
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return filled(self.__getitem__, self.shape)

    def total(self, weights: Array) -> Array:
        """Σ_i w_i row_i."""
        total = np.zeros(self.width)
        for block in self.blocks:
            total[block.span] += block.weighted(weights) @ block.columns
        return np.asarray((total if self.right is None else total @ self.right) - weights.sum() * self.centre)

    def centred(self, weights: Array) -> Factored:
        """Less its mean under weights (n,) that sum to 1."""
        return replace(self, centre=self.centre + self.total(weights))

    def squared_lengths(self) -> Array:
        """Of its rows, (n,)."""
        return filled(lambda rows: np.vecdot(values := self[rows], values), (self.count,), self.width)

    def gram(self, weights: Array) -> Array:
        """Σ_i w_i row_i row_iᵀ, for weights (n,)."""
        if self.right is not None and self.count > CHUNK and np.linalg.cond(self.right) ** -2 > tolerances.SQUARED:
            centre = np.broadcast_to(self.centre, self.shape[1])
            cross = np.outer(self.total(weights) + weights.sum() * centre / 2, centre)
            inner = Factored(self.count, self.width, self.blocks).gram(weights)
            return np.asarray(self.right.T @ inner @ self.right - cross - cross.T)

        plain = self.right is None and not np.any(self.centre)
        if plain and len(self.blocks) == 1 and (first := self.blocks[0]).columns.shape[1] == self.width:
            squares = first.weighted(weights) * (1.0 if first.factors is None else first.factors)
            return gram(first.columns, squares, first.columns)
        return summed(
            lambda rows: gram(values := self[rows], weights[rows], values), self.count, size=chunk_for(self.width)
        )
