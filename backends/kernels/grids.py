"""Objectives on a grid: the log of a sum over nodes for each row, and a sum over pairs of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.arrays import CHUNK, Array, chunks, gram, summed
from modelspec.backends.kernels.objectives import Derivatives
from modelspec.backends.kernels.slots import Patch, Slot
from modelspec.backends.kernels.tiles import Grid, Operand, Reduction, row_sums
from modelspec.backends.lowering.summand import Summand, Tensor
from modelspec.backends.lowering.tracing import Order

_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True)
class Datum:
    """Data along one axis of the grid, (n,) or (B, n)."""

    values: Array
    by_row: bool

    def operand(self, rows: slice, columns: slice) -> Operand:
        """Its values on a part of the grid."""
        values = np.atleast_2d(self.values)
        return Operand(left=values[:, rows]) if self.by_row else Operand(right=values[:, columns])

    def graph(self) -> Array:
        """In a shape that broadcasts to (rows, columns)."""
        return self.values[:, None] if self.by_row else self.values[None]


@dataclass(frozen=True)
class Sensitivities:
    """The gradient's derivatives, from one pass over the grid.

    They are in the rows' weights (I, size), the parameters maximized (size, size), the fixed ones (size, P - size)
    and, where asked for, the nodes' masses (K, size).
    """

    scores: Array
    hessian: Array
    cross: Array
    by_mass: Array | None = None


@dataclass(frozen=True)
class _Pass:
    """Row sums of some derivatives of a summand, on a part of the grid."""

    patches: list[Patch]
    sums: dict[Order, Array]

    def scores(self, slots: Sequence[int], size: int) -> Array:
        """(B, I, size)."""
        replicates, _, rows = self.sums[()].shape
        scores = np.zeros((replicates, rows, size))
        for index in slots:
            scores[:, :, self.patches[index].slot.span] += self.patches[index].scores(self.sums[index,])
        return scores

    def gradient(self, slots: Sequence[int], size: int, multiplier: Array) -> Array:
        """The sum of the scores times `multiplier` (B, I), (B, size)."""
        total = np.zeros((len(self.sums[()]), size))
        for patch, sums in ((self.patches[index], self.sums[index,]) for index in slots):
            total[:, patch.slot.span] += patch.gradient(sums * multiplier[:, None])
        return total

    def add_hessian(self, hessian: Array, order: Order, multiplier: Array | None = None, *, both: bool) -> None:
        """Add one block, and its transpose too if `both`."""
        one, other = (self.patches[index] for index in order)
        block = one.cross(other, self.sums[order], multiplier)
        hessian[:, one.slot.span, other.slot.span] += block
        if both:
            hessian[:, other.slot.span, one.slot.span] += block.mT


def _sweep(
    summand: Summand,
    patches: list[Patch],
    operands: list[Operand],
    orders: list[Order],
    grid: Grid,
    *,
    mirror: Sequence[int] | None = None,
    value_factors: Array | None = None,
) -> _Pass:
    """Sum the value and each derivative over columns, times the column parts of the slots it is taken in."""
    outputs: dict[Order, int] = {}
    reductions = []
    for order in [(), *orders]:
        sides = [patches[index].right for index in order]
        if not sides:
            sides = [np.ones((1, grid.columns)) if value_factors is None else value_factors]
        factors = sides[0] if len(sides) == 1 else (sides[0][:, None] * sides[1]).reshape(-1, sides[0].shape[1])
        output = outputs.setdefault(tuple(sorted(order)), len(outputs))
        twin = None if mirror is None else outputs.setdefault(tuple(sorted(mirror[i] for i in order)), len(outputs))
        reductions.append(Reduction(output, factors, twin))
    sums = row_sums(summand.program(tuple(outputs)), operands, reductions, grid)
    return _Pass(patches, dict(zip([(), *orders], sums, strict=True)))


@dataclass(frozen=True)
class LogSum:
    """Σ_i w_i log Σ_k v_k exp(M_ik).

    `summand` is v exp(M - shift), with inputs (slots, data, v, shift); `exponent` is M, with inputs (slots, data).
    The first `free` slots hold the first `size` parameters, which are the ones maximized.
    """

    summand: Summand
    exponent: Summand
    slots: list[Slot]
    data: list[Datum]
    free: int
    size: int

    def _rows(self, point: Array, masses: Array, rows: slice, orders: list[Order]) -> tuple[_Pass, Array]:
        """One pass over these rows, and the shift (B, I) that kept their sums in range."""
        columns = slice(0, masses.shape[1])
        patches = [slot.on(rows, columns) for slot in self.slots]
        operands = [*(patch.operand(point) for patch in patches), *(each.operand(rows, columns) for each in self.data)]
        shift = np.zeros((len(point), rows.stop - rows.start))

        def run() -> _Pass:
            everything = [*operands, Operand(right=masses), Operand(left=shift)]
            return _sweep(self.summand, patches, everything, orders, Grid(shift.shape[1], columns.stop))

        swept = run()
        totals = swept.sums[()][:, 0]
        stray = np.flatnonzero(~((totals > 1e-200) & (totals < 1e200)).all(axis=0))
        for part in chunks(len(stray), max(1, 100_000 // columns.stop)):
            exponents = self.exponent.value(*(operand.tile(stray[part], columns) for operand in operands))
            shift[:, stray[part]] = np.where(masses[:, :, None] > 0, exponents, -np.inf).max(axis=1)
        return run() if len(stray) else swept, shift

    @np.errstate(all="ignore")
    def derivatives(self, point: Array, weights: Array, masses: Array) -> Derivatives:
        """At (B, P), under row weights (B, I) and node masses (B, K)."""
        free = range(self.free)
        seconds = list(combinations_with_replacement(free, 2))

        def part(rows: slice) -> Derivatives:
            total = Derivatives.zeros(len(point), self.size)
            swept, shift = self._rows(point, masses, rows, [*((index,) for index in free), *seconds])
            share = weights[:, rows]
            sums = np.where(share > 0, swept.sums[()][:, 0], 1.0)
            means = swept.scores(free, self.size) / sums[..., None]
            total.value[:] += np.vecdot(share, np.log(sums) + shift)
            total.gradient[:] += (share[:, None] @ means)[:, 0]
            total.hessian[:] -= gram(means, share, means)
            for order in seconds:
                swept.add_hessian(total.hessian, order, share / sums, both=order[0] != order[1])
            return total

        return summed(part, weights.shape[1], size=_ROWS_AT_ONCE)

    @np.errstate(all="ignore")
    def gradient(self, point: Array, weights: Array, masses: Array) -> Array:
        """The gradient alone, (B, size)."""

        def part(rows: slice) -> Array:
            swept, share = (
                self._rows(point, masses, rows, [(index,) for index in range(self.free)])[0],
                weights[:, rows],
            )
            return swept.gradient(range(self.free), self.size, share / np.where(share > 0, swept.sums[()][:, 0], 1.0))

        return summed(part, weights.shape[1], size=_ROWS_AT_ONCE)

    def take(self, rows: Array) -> LogSum:
        """The sum over some of its rows."""
        data = [replace(each, values=each.values[rows]) if each.by_row else each for each in self.data]
        return replace(self, slots=[slot.take(rows) for slot in self.slots], data=data)

    @np.errstate(all="ignore")
    def sensitivities(self, point: Array, weights: Array, masses: Array, *, in_masses: bool = False) -> Sensitivities:
        """At (P,), under row weights (I,) and node masses (K,)."""
        slots = range(len(self.slots))
        seconds = [order for order in combinations_with_replacement(slots, 2) if order[0] < self.free]
        scores = np.empty((len(weights), self.size))

        def part(rows: slice) -> Array:
            """The gradient's derivatives in the parameters, and then in the masses."""
            swept, shift = self._rows(point[None], masses[None], rows, [*((index,) for index in slots), *seconds])
            sums = swept.sums[()][:, 0]
            means = swept.scores(slots, len(point)) / sums[..., None]
            scores[rows] = means[0, :, : self.size]
            second = -gram(means[..., : self.size], weights[rows], means)
            for order in seconds:
                swept.add_hessian(second, order, weights[rows] / sums, both=order[0] < order[1] < self.free)
            if not in_masses:
                return np.asarray(second[0])
            by_mass = self._by_mass(point, rows, len(masses), [weights[rows] / sums, shift], scores[rows])
            return np.hstack([second[0], by_mass.T])

        total = summed(part, len(weights), size=_ROWS_AT_ONCE if len(point) < 200 else 2048)
        hessian, cross, by_mass = np.hsplit(total, [self.size, len(point)])
        return Sensitivities(scores, hessian, cross, by_mass.T if in_masses else None)

    def _by_mass(self, point: Array, rows: slice, count: int, last: list[Array], scores: Array) -> Array:
        """The same summand on the transposed grid, where `last` takes the place of the masses and the shift."""
        nodes, free = slice(0, count), range(self.free)
        patches = [slot.mirrored.on(nodes, rows) for slot in self.slots]
        operands = [patch.operand(point[None]) for patch in patches]
        operands += [Datum(each.values, not each.by_row).operand(nodes, rows) for each in self.data]
        operands += [Operand(right=each) for each in last]
        firsts: list[Order] = [(index,) for index in free]
        back = _sweep(self.summand, patches, operands, firsts, Grid(count, len(scores)), value_factors=scores.T)
        return np.asarray(back.scores(free, self.size)[0] - back.sums[()][0].T)

    def graph(self, point: Tensor, weights: Array, masses: Array) -> Any:
        """The same objective in pytensor."""
        slots = [slot.graph(point, len(weights), len(masses)) for slot in self.slots]
        terms = self.summand.graph(*slots, *(each.graph() for each in self.data), masses[None], np.float64(0.0))
        return pt.dot(weights, pt.log(terms.sum(axis=1)))


@dataclass(frozen=True)
class PairSum:
    """½ Σ_ij h_ij over the pairs within each block of rows, for a summand with h_ij = h_ji.

    The summand's inputs are `slots`, their mirror images, `data` and the weight at row i, and then those at row j.
    The first `free` slots hold the first `size` parameters, which are the ones maximized.
    """

    summand: Summand
    slots: list[Slot]
    data: list[Array]
    blocks: list[slice]
    free: int
    size: int

    @property
    def _both(self) -> list[int]:
        return [*range(self.free), *range(len(self.slots), len(self.slots) + self.free)]

    def _summed[Total](
        self, point: Array, weights: Array, orders: list[Order], read: Callable[[slice, _Pass], Total]
    ) -> Total:
        """The sum of what is `read` from each pass, over as many blocks at a time as make a good piece of work."""

        def part(chosen: slice) -> Total:
            blocks = self.blocks[chosen]
            rows = slice(first := blocks[0].start, blocks[-1].stop)
            within = [slice(block.start - first, block.stop - first) for block in blocks]
            grid = Grid(rows.stop - first, rows.stop - first, within)
            return read(rows, self._run(point, weights, rows, grid, orders))

        return summed(part, len(self.blocks), size=max(1, CHUNK // self.blocks[0].stop))

    def _run(self, point: Array, weights: Array, rows: slice, grid: Grid, orders: list[Order]) -> _Pass:
        count = len(self.slots)
        patches = [slot.on(rows, rows) for slot in [*self.slots, *(slot.mirrored for slot in self.slots)]]
        operands = [patch.operand(point) for patch in patches]
        operands += [Datum(each, side).operand(rows, rows) for side in (True, False) for each in [*self.data, weights]]
        mirror = [*range(count, 2 * count), *range(count)]
        return _sweep(self.summand, patches, operands, orders, grid, mirror=mirror)

    @property
    def _seconds(self) -> list[Order]:
        """By symmetry, only the second derivatives that start in row i's slots need summing."""
        pairs = list(combinations_with_replacement(range(self.free), 2))
        return [*pairs, *((one, len(self.slots) + other) for one, other in pairs)]

    def _add_hessian(self, hessian: Array, swept: _Pass) -> None:
        for order in self._seconds:
            swept.add_hessian(hessian, order, both=order[0] != order[1] % len(self.slots))

    @np.errstate(all="ignore")
    def derivatives(self, point: Array, weights: Array) -> Derivatives:
        """At (B, P), under weights (B, n)."""

        def read(_: slice, swept: _Pass) -> Derivatives:
            hessian = np.zeros((len(point), self.size, self.size))
            self._add_hessian(hessian, swept)
            return Derivatives(swept.sums[()].sum(axis=(1, 2)) / 2, self._gradient(_, swept), hessian)

        return self._summed(point, weights, [*((index,) for index in range(self.free)), *self._seconds], read)

    def _gradient(self, _: slice, swept: _Pass) -> Array:
        return swept.gradient(range(self.free), self.size, np.ones((1, 1)))

    @np.errstate(all="ignore")
    def gradient(self, point: Array, weights: Array) -> Array:
        """The gradient alone, (B, size)."""
        return self._summed(point, weights, [(index,) for index in range(self.free)], self._gradient)

    @np.errstate(all="ignore")
    def sensitivities(self, point: Array, weights: Array) -> Sensitivities:
        """At (P,), under weights (n,)."""
        mixed, scores = (
            list(product(range(self.free, len(self.slots)), self._both)),
            np.empty((len(weights), self.size)),
        )

        def read(rows: slice, swept: _Pass) -> Array:
            scores[rows] = swept.scores(self._both, self.size)[0] / weights[rows, None]
            self._add_hessian(second := np.zeros((1, len(point), self.size)), swept)
            for order in mixed:
                swept.add_hessian(second, order, both=False)
            return np.asarray(second[0])

        second = self._summed(point[None], weights, [*((index,) for index in self._both), *self._seconds, *mixed], read)
        return Sensitivities(scores, second[: self.size], second[self.size :].T)

    @np.errstate(all="ignore")
    def structure(self, point: Array, weights: Array) -> Array:
        """Σ_i w_i s_i s_iᵀ at (P,), for the gradient's derivative s_i in each weight."""

        def read(rows: slice, swept: _Pass) -> Array:
            return gram(parts := swept.scores(self._both, self.size)[0], 1 / weights[rows], parts)

        return self._summed(point[None], weights, [(index,) for index in self._both], read)

    def graph(self, point: Tensor, weights: Array) -> Any:
        """The same objective in pytensor."""
        slots = [slot.graph(point, len(weights), len(weights)) for slot in self.slots]
        data = [Datum(each, side).graph() for side in (True, False) for each in [*self.data, weights]]
        terms = self.summand.graph(*slots, *(slot.T for slot in slots), *data)
        return sum(terms[rows, rows].sum() for rows in self.blocks) / 2
