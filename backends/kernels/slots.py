"""Predictors on a grid of rows and columns that are products of a row's part and a column's part."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.kernels.tiles import Operand
from modelspec.backends.lowering.summand import Tensor


@dataclass(frozen=True)
class Indicators:
    """The 0/1 matrix with a column for each code, made only for the rows asked for."""

    codes: Array
    size: int

    def __getitem__(self, rows: slice) -> Array:
        return np.asarray(self.codes[rows, None] == np.arange(self.size), dtype=float)


def _width(side: Array | Indicators | None) -> int:
    return 1 if side is None else int(side[:0].shape[1])


def _part(side: Array | Indicators | None, span: slice) -> Array:
    """(columns, rows)."""
    return np.ones((1, span.stop - span.start)) if side is None else np.ascontiguousarray(side[span].T)


@dataclass(frozen=True)
class Slot:
    """η_ij = Σ_t c_t left[i, left_index[t]] right[j, right_index[t]], with c = embedding · θ[span] + constant.

    A side that is None is a column of ones. An embedding that is None is the identity.
    """

    left: Array | Indicators | None
    right: Array | Indicators | None
    left_index: Array
    right_index: Array
    start: int
    embedding: Array | None = None
    constant: Array | float = 0.0

    @staticmethod
    def product(left: Array | Indicators | None, right: Array | Indicators | None, start: int) -> Slot:
        """Every column of `left` times every column of `right`, each with its own parameter."""
        left_index, right_index = np.indices((_width(left), _width(right))).reshape(2, -1)
        return Slot(left, right, left_index, right_index, start)

    @staticmethod
    def of(linear: Linear) -> Slot:
        """A predictor that is the same in every column."""
        if linear.matrix is None or linear.offset is None:
            return Slot.product(linear.matrix, None, linear.start)
        size = linear.matrix.shape[1]
        slot = Slot.product(np.column_stack([linear.matrix, linear.offset]), None, linear.start)
        return replace(slot, embedding=np.eye(size + 1, size), constant=np.eye(size + 1)[size])

    @cached_property
    def span(self) -> slice:
        """The slice of θ that holds its parameters."""
        size = len(self.left_index) if self.embedding is None else self.embedding.shape[1]
        return slice(self.start, self.start + size)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The widths of its two sides."""
        return _width(self.left), _width(self.right)

    @cached_property
    def groups(self) -> list[tuple[int, Array]]:
        """Each column of `right` that is used, with the terms that use it."""
        return [(index, np.flatnonzero(self.right_index == index)) for index in sorted(set(self.right_index.tolist()))]

    @cached_property
    def mirrored(self) -> Slot:
        """η_ji."""
        return replace(self, left=self.right, right=self.left, left_index=self.right_index, right_index=self.left_index)

    def apart(self) -> tuple[Slot, Slot, Slot]:
        """The terms that vary by row alone, the other terms, and those on the diagonal of a square grid.

        The slot must have both sides and an embedding, and the first column of `right` must be ones.
        """
        assert isinstance(self.left, np.ndarray)
        assert isinstance(self.right, np.ndarray)
        assert self.embedding is not None
        plain, constant = self.right_index == 0, np.broadcast_to(self.constant, len(self.embedding))
        by_row, rest = (
            Slot(self.left, None, self.left_index[each], self.right_index[each], self.start, embedding, constant[each])
            for each, embedding in ((plain, self.embedding[plain]), (~plain, self.embedding[~plain]))
        )
        products = self.left[:, rest.left_index] * self.right[:, rest.right_index]
        diagonal = replace(Slot.product(products, None, self.start), embedding=rest.embedding, constant=rest.constant)
        left = self.left[:, : rest.left_index.max() + 1]
        return by_row, replace(rest, left=left, right=self.right[:, 1:], right_index=rest.right_index - 1), diagonal

    def take(self, rows: Array) -> Slot:
        """The slot on some of its rows."""
        if isinstance(self.left, np.ndarray):
            return replace(self, left=self.left.T.take(rows, axis=1).T)  # stored by column, as a patch is
        return self if self.left is None else replace(self, left=replace(self.left, codes=self.left.codes[rows]))

    def on(self, rows: slice, columns: slice) -> Patch:
        """The slot on a part of the grid."""
        return Patch(self, _part(self.left, rows), _part(self.right, columns))

    def pull(self, by_term: Array) -> Array:
        """Derivatives in the terms' coefficients, on the last axis, as derivatives in the parameters."""
        return by_term if self.embedding is None else by_term @ self.embedding

    def graph(self, point: Tensor, rows: int, columns: int) -> Any:
        """The same predictor in pytensor, (rows, columns)."""
        patch = self.on(slice(0, rows), slice(0, columns))
        coefficients = point[self.span] if self.embedding is None else pt.dot(self.embedding, point[self.span])
        return pt.dot((coefficients + self.constant) * patch.left[self.left_index].T, patch.right[self.right_index])


@dataclass(frozen=True)
class Patch:
    """A slot with its sides at hand: `left` (a, I) and `right` (b, J)."""

    slot: Slot
    left: Array
    right: Array

    def operand(self, point: Array) -> Operand:
        """Its values at (B, P), with the parameters folded into the wider side."""
        slot = self.slot
        coefficients = point[:, slot.span] if slot.embedding is None else point[:, slot.span] @ slot.embedding.T
        core = np.zeros((len(point), *slot.shape))
        core[:, slot.left_index, slot.right_index] = coefficients + slot.constant
        if slot.right is None:
            return Operand(left=core[:, 0] if slot.left is None else core[:, :, 0] @ self.left)
        if slot.left is None:
            return Operand(right=core[:, 0] @ self.right)
        if slot.shape[0] < slot.shape[1]:
            return Operand(self.left[None], core @ self.right)
        return Operand(core.mT @ self.left, self.right[None])

    def scores(self, sums: Array) -> Array:
        """Each row's gradient, (B, I, p), from the row sums (B, b, I) of a first derivative times `right`."""
        return self.slot.pull((sums[:, self.slot.right_index] * self.left[self.slot.left_index]).mT)

    def gradient(self, sums: Array) -> Array:
        """The sum of those, (B, p)."""
        return self.slot.pull((sums @ self.left.T)[:, self.slot.right_index, self.slot.left_index])

    def cross(self, other: Patch, sums: Array, multiplier: Array | None) -> Array:
        """A block of the Hessian, (B, p, p'), from the row sums (B, b·b', I) of a second derivative."""
        slot = self.slot
        sums = sums.reshape(len(sums), slot.shape[1], other.slot.shape[1], -1)
        theirs = other.left[other.slot.left_index]
        block = np.zeros((len(sums), len(slot.left_index), len(theirs)))
        for index, terms in slot.groups:
            curve = sums[:, index] if multiplier is None else sums[:, index] * multiplier[:, None]
            block[:, terms] = self.left[slot.left_index[terms]] @ (curve[:, other.slot.right_index] * theirs).mT
        return slot.pull(other.slot.pull(block).mT).mT
