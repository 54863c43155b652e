"""Row sums of a summand over a grid of rows and columns, tile by tile, so that memory never holds the grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modelspec.backends.arrays import Array, chunks
from modelspec.backends.lowering import compiled, dispatch
from modelspec.backends.lowering.program import Program, numpy_function
from modelspec.backends.runtime.threads import on_threads, thread_count

_NUMPY_TILE = 12_000  # terms; larger tiles fall out of the cache
_TERMS_A_THREAD = 100_000


@dataclass(frozen=True)
class Operand:
    """An input at (i, j). B is the number of replicates, or 1.

    `left` (B, I) alone varies by row, or is a scalar as (B, 1); `right` (B, J) alone varies by column; together,
    (B, G, I) and (B, G, J) give Σ_g left[g, i] right[g, j].
    """

    left: Array | None = None
    right: Array | None = None

    @property
    def axes(self) -> int:
        """The axes that it varies along, as `compiled` counts them."""
        by_row = self.left is not None and (self.right is not None or self.left.shape[-1] > 1)
        return compiled.ROW * by_row + compiled.COLUMN * (self.right is not None)

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        """Its values, in a shape that broadcasts to (B, columns, rows)."""
        if self.left is None:
            assert self.right is not None
            return self.right[:, columns, None]
        if self.right is None:
            return self.left[:, None, rows] if self.axes else self.left[:, None]
        return np.asarray(self.right[:, :, columns].mT @ self.left[:, :, rows])


@dataclass(frozen=True)
class Reduction:
    """Σ_j output(i, j) factors[:, j]. On a symmetric grid, `mirror` is the output that equals output(j, i)."""

    output: int
    factors: Array
    mirror: int | None = None


@dataclass(frozen=True)
class Grid:
    """Rows by columns. A symmetric grid has `blocks`, and holds only the squares that they cut from its diagonal."""

    rows: int
    columns: int
    blocks: Sequence[slice] = ()

    @property
    def terms(self) -> int:
        """How many summands it takes."""
        return sum((block.stop - block.start) ** 2 // 2 for block in self.blocks) or self.rows * self.columns

    def tiles(self, height: int, width: int) -> list[tuple[slice, slice, bool]]:
        """The rows and columns of each tile, and whether it also stands for its mirror image."""
        if not self.blocks:
            return [
                (down, across, False) for down in chunks(self.rows, height) for across in chunks(self.columns, width)
            ]
        tiles = []
        for block in self.blocks:
            cuts = [slice(at, min(at + height, block.stop)) for at in range(block.start, block.stop, height)]
            tiles += [(down, across, across is not down) for index, down in enumerate(cuts) for across in cuts[index:]]
        return tiles


def row_sums(program: Program, operands: Sequence[Operand], reductions: Sequence[Reduction], grid: Grid) -> list[Array]:
    """Each reduction, as (B, factors, I)."""
    replicates = max(len(side) for operand in operands for side in (operand.left, operand.right) if side is not None)
    ends = np.cumsum([len(reduction.factors) for reduction in reductions])
    sums = np.zeros((replicates, ends[-1], grid.rows))
    results = [sums[:, end - len(reduction.factors) : end] for reduction, end in zip(reductions, ends, strict=True)]
    parts = compiled.plan(program, tuple(operand.axes for operand in operands))
    if parts is not None and dispatch.should_compile(program, grid.terms, parts.on_disk, replicates):
        _by_loop(parts, operands, reductions, grid, sums)
    else:
        _by_numpy(program, operands, reductions, grid, results)
    return results


@np.errstate(all="ignore")
def _by_numpy(
    program: Program, operands: Sequence[Operand], reductions: Sequence[Reduction], grid: Grid, results: list[Array]
) -> None:
    replicates, width = len(results[0]), min(grid.columns, 112)
    height = width if grid.blocks else max(_NUMPY_TILE // (width * replicates), 64)
    function = numpy_function(program)
    for down, across, mirrored in grid.tiles(height, width):
        shape = (replicates, across.stop - across.start, down.stop - down.start)
        outputs = [
            output if output.shape == shape else np.broadcast_to(output, shape).copy()
            for output in function(*(operand.tile(down, across) for operand in operands))
        ]
        for reduction, result in zip(reductions, results, strict=True):
            result[:, :, down] += reduction.factors[:, across] @ outputs[reduction.output]
            if mirrored and reduction.mirror is not None:
                result[:, :, across] += reduction.factors[:, down] @ outputs[reduction.mirror].mT


def _by_loop(
    parts: compiled.Plan, operands: Sequence[Operand], reductions: Sequence[Reduction], grid: Grid, sums: Array
) -> None:
    replicates, rows, columns, symmetric = len(sums), grid.rows, grid.columns, bool(grid.blocks)
    every = np.concatenate([reduction.factors for reduction in reductions])
    # Most factors repeat, and the loop is faster with one copy of each.
    places: dict[bytes, int] = {}
    place = [places.setdefault(factor.tobytes(), len(places)) for factor in every]
    factors = np.ascontiguousarray(every[np.unique(place, return_index=True)[1]])
    widths = [len(reduction.factors) for reduction in reductions]
    outputs = np.repeat([[each.output for each in reductions], [each.mirror or 0 for each in reductions]], widths, 1)
    sources = np.array([*outputs, place], np.int64)
    tiles = np.array(
        [
            (down.start, down.stop, across.start, across.stop, mirrored)
            for down, across, mirrored in grid.tiles(compiled.TILE, columns)
        ],
        np.int64,
    )
    products = [(each.left, each.right) for each in operands if each.left is not None and each.right is not None]
    owners = np.arange(len(products), dtype=np.int64).repeat([left.shape[1] for left, _ in products])
    plain = [each.right if each.left is None else each.left for each in operands]

    def stacked(values: Sequence[Array], length: int) -> Array:
        # A fresh, writable, C-ordered array: the one layout that the loop is compiled for.
        pieces = [value if value.ndim == 3 else np.atleast_2d(value)[:, None] for value in values]
        result = np.empty((replicates, sum(piece.shape[1] for piece in pieces), length))
        start = 0
        for piece in pieces:
            result[:, start : start + piece.shape[1]] = piece
            start += piece.shape[1]
        return result

    arrays = [
        stacked(numpy_function(parts.by_row)(*plain), rows),
        stacked(numpy_function(parts.by_column)(*plain), columns),
        stacked([left for left, _ in products], rows),
        stacked([right for _, right in products], columns),
    ]
    loop = compiled.compile_loop(parts)

    def run(part: tuple[Array, Array]) -> None:
        share, target = part
        for index in range(replicates):
            loop(share, *(array[index] for array in arrays), owners, factors, sources, target[index])

    workers = max(min(thread_count(), len(tiles), grid.terms // _TERMS_A_THREAD), 1)
    # A mirrored tile also writes to the rows of its columns, so there each thread needs sums of its own.
    targets = [sums, *(np.zeros_like(sums) if symmetric else sums for _ in range(1, workers))]
    work = np.cumsum((tiles[:, 1] - tiles[:, 0]) * (tiles[:, 3] - tiles[:, 2]))
    shares = np.split(tiles, np.searchsorted(work, work[-1] * np.arange(1, workers) / workers))
    on_threads(run, list(zip(shares, targets, strict=True)))
    for target in targets[1:] if symmetric else ():
        sums += target
