"""Weighted sums over rows of a summand in linear predictors: pytensor gives the scalars, and BLAS assembles XᵀWX."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import Array, chunk_for, filled, gram, summed
from modelspec.backends.kernels.factored import Factored, Scaled
from modelspec.backends.kernels.leverages import Leverages, RowTerms, lookup
from modelspec.backends.kernels.objectives import Derivatives
from modelspec.backends.lowering.summand import Summand, Tensor


@dataclass(frozen=True)
class Linear:
    """The predictor matrix · θ[start:start + p] + offset. With no matrix it is the one parameter θ[start]."""

    matrix: Array | None
    start: int
    offset: Array | None = None

    @property
    def span(self) -> slice:
        """The slice of θ that holds its coefficients."""
        return slice(self.start, self.start + (1 if self.matrix is None else self.matrix.shape[1]))

    def take(self, rows: Array) -> Linear:
        """The predictor on some of its rows."""
        matrix, offset = (None if each is None else each[rows] for each in (self.matrix, self.offset))
        return Linear(matrix, self.start, offset)

    def columns(self, rows: slice) -> Array:
        """Its derivative in its parameters, (rows, p)."""
        return np.ones((rows.stop - rows.start, 1)) if self.matrix is None else self.matrix[rows]

    def __call__(self, point: Array, rows: slice = slice(None)) -> Array:
        """(B, P) -> (B, rows), or (B, 1) with no matrix."""
        if self.matrix is None:
            return point[:, self.span]
        values = point[:, self.span] @ self.matrix[rows].T
        return np.asarray(values if self.offset is None else values + self.offset[rows])

    def graph(self, point: Tensor) -> Any:
        """The same predictor in pytensor."""
        if self.matrix is None:
            return point[self.start]
        return pt.dot(self.matrix, point[self.span]) + (0.0 if self.offset is None else self.offset)


@dataclass(frozen=True)
class RowSum:
    """Σ_i w_i summand(predictors_i, data_i)."""

    summand: Summand
    predictors: list[Linear]
    data: list[Array]

    def _at(self, orders: tuple[tuple[int, ...], ...], point: Array, rows: slice) -> tuple[Array, ...]:
        arguments = [*(linear(point, rows) for linear in self.predictors), *(datum[rows] for datum in self.data)]
        return self.summand(orders, *arguments)

    @np.errstate(all="ignore")
    def derivatives(self, point: Array, weights: Array) -> Derivatives:
        """(B, P), (B, n) -> the sum with its gradient and Hessian."""
        firsts = [(index,) for index in range(len(self.predictors))]
        seconds = list(combinations_with_replacement(range(len(self.predictors)), 2))

        def part(rows: slice) -> Derivatives:
            total = Derivatives.zeros(*point.shape)
            value, *rest = (weights[:, rows] * each for each in self._at(((), *firsts, *seconds), point, rows))
            columns = [linear.columns(rows) for linear in self.predictors]
            total.value[:] += value.sum(axis=1)
            for linear, matrix, slope in zip(self.predictors, columns, rest, strict=False):
                total.gradient[:, linear.span] += slope @ matrix
            for (one, other), curve in zip(seconds, rest[len(firsts) :], strict=True):
                block = gram(columns[one], curve, columns[other])
                total.hessian[:, self.predictors[one].span, self.predictors[other].span] += block
                if one != other:
                    total.hessian[:, self.predictors[other].span, self.predictors[one].span] += block.mT
            return total

        return summed(part, weights.shape[1], size=chunk_for(point.shape[1] // 2))

    @np.errstate(all="ignore")
    def gradient(self, point: Array, weights: Array) -> Array:
        """The gradient alone, (B, P)."""
        firsts = tuple((index,) for index in range(len(self.predictors)))

        def part(rows: slice) -> Array:
            total = np.zeros(point.shape)
            for linear, slope in zip(self.predictors, self._at(firsts, point, rows), strict=True):
                total[:, linear.span] += (weights[:, rows] * slope) @ linear.columns(rows)
            return total

        return summed(part, weights.shape[1])

    def take(self, rows: Array) -> RowSum:
        """The sum over some of its rows."""
        return RowSum(self.summand, [each.take(rows) for each in self.predictors], [each[rows] for each in self.data])

    def by_row(self, orders: tuple[tuple[int, ...], ...], point: Array) -> Array:
        """These derivatives of each row's summand at (P,), (orders, n)."""
        found = np.empty((len(orders), len(self.data[0])))

        def part(rows: slice) -> Array:
            return np.concatenate(
                [np.broadcast_to(each, (1, rows.stop - rows.start)) for each in self._at(orders, point[None], rows)]
            ).T

        return filled(part, found.T).T

    def scores(self, point: Array, rows: Array | None = None, count: int | None = None) -> Factored:
        """Each row's gradient at (P,). With `rows`, they are at those positions among `count`, and the rest are 0."""
        own, slopes = (
            slice(0, len(self.data[0])),
            self.by_row(tuple((at,) for at in range(len(self.predictors))), point),
        )
        pairs = zip(self.predictors, slopes, strict=True)
        blocks = tuple(Scaled(linear.columns(own), slope, rows, linear.start) for linear, slope in pairs)
        return Factored(count or own.stop, len(point), blocks)

    def leverages(self, point: Array, weights: Array, rows: Array) -> Leverages:
        """Each row's part of the Hessian at (P,). The sum is over these `rows` of data that have `weights` (n,).

        Cross derivatives with a dispersion are set to zero, so that the jackknife of least squares is HC3.
        """
        whole, count, everyone = (
            self.derivatives(point[None], weights[None, rows]),
            len(self.predictors),
            slice(0, len(rows)),
        )
        orders = (*((index,) for index in range(count)), *combinations_with_replacement(range(count), 2))
        derivatives, positions = dict(zip(orders, self.by_row(orders, point), strict=True)), lookup(rows, len(weights))
        matrices = [linear.columns(everyone) for linear in self.predictors]

        def terms(chosen: Array) -> RowTerms:
            inside = np.flatnonzero(positions[chosen] >= 0)
            local, right = positions[chosen[inside]], np.zeros((len(chosen), count, len(point)))
            slopes, curves = np.zeros((len(chosen), 1, count)), np.zeros((len(chosen), count, count))
            for one, (linear, matrix) in enumerate(zip(self.predictors, matrices, strict=True)):
                right[inside, one, linear.span], slopes[inside, 0, one] = matrix[local], derivatives[(one,)][local]
                for other in range(one, count):
                    if (linear.matrix is None) == (self.predictors[other].matrix is None):
                        curves[inside, one, other] = curves[inside, other, one] = derivatives[one, other][local]
            return RowTerms((slopes @ right)[:, 0], curves @ right, right)

        return Leverages(whole.hessian[0], whole.gradient[0], terms, np.eye(len(point)), np.eye(len(point)))

    def graph(self, point: Tensor, weights: Array) -> Any:
        """The same sum in pytensor."""
        return pt.dot(weights, self.summand.graph(*(linear.graph(point) for linear in self.predictors), *self.data))
