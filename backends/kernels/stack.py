"""The assembler of stacked estimating equations, G_i(θ) = (f_1(η_i) z_1i, f_2(η_i) z_2i, ...).

Each block is a scalar summand f of a few linear predictors η, times some columns z. pytensor differentiates the
summands, and the product rule here turns those scalars into the Jacobian, curvature and leverages of any stack.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array, apply, each_chunk, gram
from modelspec.backends.kernels.factored import Factored, Scaled
from modelspec.backends.kernels.leverages import Leverages, RowTerms, lookup
from modelspec.backends.kernels.rows import Linear
from modelspec.backends.kernels.vectors import RowVector, RowVectorAt
from modelspec.backends.lowering.summand import Summand, Tensor


@dataclass(frozen=True, eq=False)
class Block:
    """The equations summand(*predictors, *data) · columns.

    `rows` are the positions of the rows that it has a value on, by default all; its predictors, data and columns hold
    only those. `order` takes a derivative of the summand in its place: (0,) turns a log-density into its score. A
    block that `continues` the one before it adds to the same equations, as for other rows. `scale` multiplies it.
    """

    summand: Summand
    predictors: Sequence[Linear]
    data: Sequence[Array | float]
    columns: Array | RowVector
    rows: Array | None = None
    order: tuple[int, ...] = ()
    continues: bool = False
    scale: float = 1.0


class Stack:
    """Blocks on `count` rows. It arranges the rows so that the `varying` ones, which depend on θ, come first."""

    def __init__(self, blocks: Sequence[Block], count: int) -> None:
        self.blocks, self.spans, self.size = tuple(blocks), list[slice](), 0
        rows = [np.arange(count) if block.rows is None else block.rows for block in blocks]
        constant = np.ones(count, dtype=bool)
        for block, each in zip(blocks, rows, strict=True):
            self.size += 0 if block.continues else block.columns.shape[1]
            self.spans.append(slice(self.size - block.columns.shape[1], self.size))
            if block.predictors or isinstance(block.columns, RowVector):
                constant[each] = False
        self.order, self.varying = np.argsort(constant, kind="stable"), slice(0, count - int(constant.sum()))
        self.positions = np.empty(count, dtype=np.intp)
        self.positions[self.order] = np.arange(count)
        self.equations = [span for span, block in zip(self.spans, blocks, strict=True) if not block.continues]
        self.places = [_as_slice(self.positions[each]) for each in rows]

    def arranged(self, weights: Array) -> Array:
        """Weights (..., n) of the data's rows, in the stack's order."""
        return weights[..., self.order]

    def restored(self, values: Array) -> Array:
        """Values (n, ...) of the stack's rows, in the data's order."""
        return np.asarray(values[self.positions])

    def __call__(self, point: Array) -> StackAt:
        """At (B, P)."""
        return StackAt(self, point)

    def graph(self, point: Tensor) -> Any:
        """G in pytensor, (n, m)."""
        values: Any = pt.zeros((len(self.order), self.size), dtype="float64")
        for block, place, span in zip(self.blocks, self.places, self.spans, strict=True):
            arguments = [*(each.graph(point) for each in block.predictors), *map(np.float64, block.data)]
            factor = block.scale * pt.atleast_1d(block.summand.graph(*arguments, order=block.order))
            columns = block.columns.graph(point) if isinstance(block.columns, RowVector) else block.columns
            values = pt.inc_subtensor(values[place, span], factor[:, None] * columns)
        return values


def _as_slice(positions: Array) -> slice | Array:
    consecutive = len(positions) and (np.diff(positions) == 1).all()
    return slice(int(positions[0]), int(positions[-1]) + 1) if consecutive else positions


class _BlockAt:
    """One block at B points: its summand's `value` and `slopes` in each predictor (B, n), and its `columns`."""

    def __init__(self, block: Block, place: slice | Array, span: slice, point: Array, known: dict[int, Array]) -> None:
        self.block, self.place, self.span = block, place, span
        for linear in block.predictors:
            if id(linear) not in known:
                known[id(linear)] = linear(point)
        self.arguments: list[Any] = [*(known[id(linear)] for linear in block.predictors), *block.data]
        self.shape = (len(point), block.columns.shape[0])
        self.matrices = [linear.columns(slice(0, self.shape[1])) for linear in block.predictors]
        self.value, *self.slopes = self.derivatives([(), *((index,) for index in range(len(block.predictors)))])
        self.vector = RowVectorAt(block.columns, point) if isinstance(block.columns, RowVector) else None
        self.columns: Array = block.columns if self.vector is None else self.vector.values  # type: ignore[assignment]

    def derivatives(self, orders: Sequence[tuple[int, ...]]) -> list[Array]:
        found, asked = np.empty((len(orders), *self.shape)), tuple(self.block.order + each for each in orders)

        def fill(rows: slice) -> None:
            arguments = (each[..., rows] if np.shape(each)[-1:] == self.shape[1:] else each for each in self.arguments)
            for target, values in zip(found, self.block.summand(asked, *arguments), strict=True):
                np.multiply(values, self.block.scale, out=target[:, rows])

        each_chunk(fill, self.shape[1])
        return list(found)

    def add(self, target: Array, span: slice, factors: Array, columns: Array) -> None:
        """Add `columns` times `factors` (B, n) to its rows of a matrix (B, ·, ·) in the stack's order."""
        place = self.place

        def part(rows: slice) -> None:
            at = slice(place.start + rows.start, place.start + rows.stop) if isinstance(place, slice) else place[rows]
            target[:, at, span] += factors[:, rows, None] * columns[..., rows, :]

        each_chunk(part, self.shape[1])

    def predictors(self) -> Iterator[tuple[slice, Array, Array]]:
        """Each predictor's parameters, its matrix, and the summand's slope in it."""
        return zip((linear.span for linear in self.block.predictors), self.matrices, self.slopes, strict=True)


class StackAt:
    """A stack at B points. Weights c (B, n) and dense results are in the stack's order, and λ is (B, m)."""

    @np.errstate(all="ignore")
    def __init__(self, stack: Stack, point: Array) -> None:
        self.stack, (self.count, self.parameters), known = stack, point.shape, dict[int, Array]()
        parts = zip(stack.blocks, stack.places, stack.spans, strict=True)
        self.parts = [_BlockAt(*each, point, known) for each in parts]
        self.varying = [part for part in self.parts if part.slopes or part.vector]

    @cached_property
    def values(self) -> Array:
        """G, (B, n, m)."""
        values = np.zeros((self.count, len(self.stack.order), self.stack.size))
        for part in self.parts:
            part.add(values, part.span, part.value, part.columns)
        return values

    def by_row(self) -> Factored:
        """G at one point, in the data's order, (n, m)."""
        blocks = [
            Scaled(part.columns[0] if part.vector else part.columns, part.value[0], part.block.rows, part.span.start)
            for part in self.parts
        ]
        return Factored(len(self.stack.order), self.stack.size, tuple(blocks))

    def mean(self, weights: Array) -> Array:
        """Σ_i c_i G_i, (B, m)."""
        mean = np.zeros((self.count, self.stack.size))
        for part in self.parts:
            mean[:, part.span] += ((weights[:, part.place] * part.value)[:, None] @ part.columns)[:, 0]
        return mean

    def covariance(self, weights: Array) -> Array:
        """Σ_i c_i G_i G_iᵀ less the square of the mean, (B, m, m)."""
        mean = self.mean(weights)
        if self.count == 1:
            squares = self.by_row().gram(self.stack.restored(weights[0]))
        else:
            squares = gram(self.values, weights, self.values)
        return np.asarray(squares - mean[:, :, None] * mean[:, None])

    def jacobian(self, weights: Array) -> Array:
        """Σ_i c_i ∂G_i/∂θ, (B, m, P)."""
        jacobian = np.zeros((self.count, self.stack.size, self.parameters))
        for part in self.varying:
            shares = weights[:, part.place]
            for span, matrix, slope in part.predictors():
                jacobian[:, part.span, span] += gram(part.columns, shares * slope, matrix)
            if part.vector:
                jacobian[:, part.span, part.vector.vector.span] += part.vector.jacobian(shares * part.value)
        return jacobian

    def _directions(self, multipliers: Array) -> Iterator[tuple[_BlockAt, slice, Array, Array]]:
        """The terms of ∂(λᵀG_i)/∂θ, each as its block, its parameters, factors (B, n) and columns."""
        for part in self.varying:
            own = multipliers[:, part.span]
            combined = apply(part.columns, own)
            for span, matrix, slope in part.predictors():
                yield part, span, combined * slope, matrix
            if part.vector:
                slopes = part.vector.directional(own)
                yield part, part.vector.vector.span, part.value, np.broadcast_to(slopes, (*part.shape, slopes.shape[2]))

    def directional(self, multipliers: Array) -> Array:
        """∂(λᵀG_i)/∂θ on the varying rows, (B, n', P)."""
        result = np.zeros((self.count, self.stack.varying.stop, self.parameters))
        for part, span, factors, columns in self._directions(multipliers):
            part.add(result, span, factors, columns)
        return result

    def directional_by_row(self, multipliers: Array) -> Factored:
        """The same at one point, in the data's order, (n, P)."""
        blocks = tuple(
            Scaled(columns[0] if columns.ndim == 3 else columns, factors[0], part.block.rows, span.start)
            for part, span, factors, columns in self._directions(multipliers)
        )
        return Factored(len(self.stack.order), self.parameters, blocks)

    def curvature(self, multipliers: Array, weights: Array) -> Array:
        """Σ_i c_i ∂²(λᵀG_i)/∂θ², (B, P, P)."""
        half = np.zeros((self.count, self.parameters, self.parameters))  # it is this plus its transpose
        for part in self.varying:
            own, shares, predictors = multipliers[:, part.span], weights[:, part.place], list(part.predictors())
            pairs = list(combinations_with_replacement(range(len(predictors)), 2))
            combined = shares * apply(part.columns, own)
            for (one, other), curve in zip(pairs, part.derivatives(pairs), strict=True):
                (down, left, _), (across, right, _) = predictors[one], predictors[other]
                half[:, down, across] += gram(left, combined * curve, right) / (1 + (one == other))
            if part.vector:
                inside, slopes = part.vector.vector.span, part.vector.directional(own)
                half[:, inside, inside] += part.vector.curvature(own, shares * part.value) / 2
                for span, matrix, slope in predictors:
                    half[:, inside, span] += gram(slopes, shares * slope, matrix)
        return np.asarray(half + half.mT)

    def leverages(self, weights: Array, root: Array) -> Leverages:
        """At one point, those of the P equations -(RJ)ᵀ R Σ_i c_i G_i = 0, for its Jacobian J and R = `root`."""
        equations = -(root @ (jacobian := self.jacobian(weights)[0])).T @ root
        terms = StackRows(self).terms
        return Leverages(equations @ jacobian, self.mean(weights)[0], terms, equations, np.eye(self.parameters))


class StackRows:
    """A stack at one point, row by row. A row depends on θ through K predictors, which the blocks share.

    Each parameter that a block's columns depend on counts as one more predictor.
    """

    def __init__(self, at: StackAt, multipliers: Array | None = None) -> None:
        self.at, keys = at, dict[tuple[int, int], int]()
        self.positions = [lookup(part.place, len(at.stack.order))[at.stack.positions] for part in at.parts]
        self.indices: list[list[int]] = []  # of each block's predictors, among the K
        for part in at.parts:
            own = [(id(linear), 0) for linear in part.block.predictors]
            own += [(id(part), each) for each in range(len(part.vector.vector.units))] if part.vector else []
            self.indices.append([keys.setdefault(key, len(keys)) for key in own])
        self.count = len(keys)
        self._curves = [] if multipliers is None else [_second_derivatives(part, multipliers) for part in at.parts]

    def _parts(self, rows: Array) -> Iterator[tuple[_BlockAt, list[int], Array, Array]]:
        """Each block with its predictors' indices, which of `rows` it holds, and their positions in it."""
        for part, indices, positions in zip(self.at.parts, self.indices, self.positions, strict=True):
            inside = np.flatnonzero(positions[rows] >= 0)
            yield part, indices, inside, positions[rows[inside]]

    def terms(self, rows: Array) -> RowTerms:
        """For these rows of the data: G, its slope in each predictor, and that predictor's derivative in θ."""
        values, shape = np.zeros((len(rows), self.at.stack.size)), (len(rows), self.count)
        left, right = np.zeros((*shape, self.at.stack.size)), np.zeros((*shape, self.at.parameters))
        for part, indices, inside, local in self._parts(rows):
            columns, value = (part.columns[0] if part.vector else part.columns)[local], part.value[0, local, None]
            values[inside, part.span] += value * columns
            for index, (span, matrix, slope) in zip(indices, part.predictors(), strict=False):
                left[inside, index, part.span] += slope[0, local, None] * columns
                right[inside, index, span] = matrix[local]
            if part.vector:
                slopes = np.broadcast_to(part.vector.slopes[0], (part.shape[1], *part.vector.slopes.shape[2:]))[local]
                for each, index in enumerate(indices[len(part.slopes) :]):
                    left[inside, index, part.span] += value * slopes[..., each]
                    right[inside, index, part.vector.vector.span.start + each] = 1.0
        return RowTerms(values, left, right)

    def curves(self, rows: Array) -> Array:
        """The second derivatives of λᵀG_i in the predictors, (r, K, K)."""
        curves = np.zeros((len(rows), self.count, self.count))
        for (_, indices, inside, local), own in zip(self._parts(rows), self._curves, strict=True):
            among = np.array(indices, dtype=int)
            curves[np.ix_(inside, among, among)] += own[local]
        return curves


def _second_derivatives(part: _BlockAt, multipliers: Array) -> Array:
    """Those of one block's part of λᵀG_i in its predictors, and then in its columns' parameters, (n, k, k)."""
    own, count = multipliers[:, part.span], len(part.slopes)
    size = count + (len(part.vector.vector.units) if part.vector else 0)
    curves, combined = np.zeros((part.shape[1], size, size)), apply(part.columns, own)[0]
    pairs = list(combinations_with_replacement(range(count), 2))
    for (one, other), curve in zip(pairs, part.derivatives(pairs) if pairs else (), strict=True):
        curves[:, one, other] = curves[:, other, one] = combined * curve[0]
    if part.vector:
        curves[:, count:, count:] = part.value[0, :, None, None] * part.vector.hessians(own)[0]
        for one, slope in enumerate(part.slopes):
            curves[:, one, count:] = curves[:, count:, one] = slope[0, :, None] * part.vector.directional(own)[0]
    return curves
