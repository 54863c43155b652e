"""Array types and the small linear algebra that every solver shares. Leading axes are replicates."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelspec.backends.runtime.threads import on_threads

type Array = NDArray[Any]

# Rows handled at a time, so that temporaries stay in the processor's cache whatever the size of the data.
CHUNK = 8192
_NUMBERS, _FEWEST_ROWS = 2**17, 1024  # in a chunk of a wide matrix
_SHORTEST_RUN, _MOST_RUNS = 3, 32  # a thread takes a run of chunks at a time
_WIDE = 16


def chunks(total: int, size: int = CHUNK) -> list[slice]:
    """Consecutive slices that cover range(total)."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def chunk_for(width: int) -> int:
    """How many rows of a matrix to handle at a time."""
    return min(max(_NUMBERS // max(width, 1), _FEWEST_ROWS), CHUNK)


def summed[Total](
    function: Callable[[slice], Total],
    count: int,
    add: Callable[[Total, Total], Total] = operator.add,
    size: int = CHUNK,
) -> Total:
    """The sum of a function of each chunk of `count` rows. The order of the terms does not depend on the threads."""
    if count <= size:
        return function(slice(0, count))
    parts = chunks(count, size)
    runs = chunks(len(parts), -(-len(parts) // min(2 * (len(parts) // _SHORTEST_RUN // 2) or 1, _MOST_RUNS)))
    return reduce(add, on_threads(lambda run: reduce(add, map(function, parts[run])), runs))


def each_chunk(work: Callable[[slice], None], count: int, size: int = CHUNK) -> None:
    """Do some work on each chunk of `count` rows."""
    summed(work, count, lambda *_: None, size)


def filled(function: Callable[[slice], Array], into: Array | tuple[int, ...], width: int = 0) -> Array:
    """An array, or a new one of this shape, with each chunk of its rows set by a function.

    `width` is that of the function's own arrays, if they are wider than the result.
    """
    result = np.empty(into) if isinstance(into, tuple) else into
    each_chunk(lambda rows: result.__setitem__(rows, function(rows)), len(result), chunk_for(width or result[:1].size))
    return result


def by_size[Item, Result](function: Callable[[Item], Result], items: Sequence[Item], length: int) -> list[Result]:
    """A function of each item, on threads if its arrays have the `length` to pay for those."""
    return on_threads(function, items) if length > 2 * _SHORTEST_RUN * CHUNK else list(map(function, items))


def product(matrix: Array, right: Array) -> Array:
    """A tall matrix times a small one: (n, a), (a, b) -> (n, b)."""
    return filled(lambda rows: matrix[rows] @ right, (len(matrix), right.shape[1]))


def gram(left: Array, weights: Array, right: Array) -> Array:
    """Σ_i w_i left_i right_iᵀ: (..., n, a), (..., n), (..., n, b) -> (..., a, b)."""

    def part(rows: slice) -> Array:
        shares, one, other = weights[..., rows, None], left[..., rows, :], right[..., rows, :]
        if left is right and left.shape[-1] >= _WIDE and ((rising := shares.min(initial=0) >= 0) or shares.max() <= 0):
            scaled = one * np.sqrt(np.abs(shares))
            square = scaled.mT @ scaled  # BLAS then computes only one triangle
            return np.asarray(square if rising else -square)
        return np.asarray((one * shares).mT @ other if one.shape[-1] <= other.shape[-1] else one.mT @ (other * shares))

    return summed(part, weights.shape[-1], size=chunk_for(max(left.shape[-1], right.shape[-1])))


def apply(matrix: Array, vector: Array) -> Array:
    """Matrix times vector: (..., a, b), (..., b) -> (..., a)."""
    return np.asarray(vector @ matrix.T if matrix.ndim == 2 else (matrix @ vector[..., None])[..., 0])


def dot(left: Array, right: Array) -> Array:
    """The inner product along the last axis."""
    return np.asarray(np.vecdot(left, right))


def standard_deviation(values: Array, weights: Array) -> float:
    """Of values (n,) under weights (n,), which need not sum to 1."""
    return float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))


def is_definite(matrix: Array, floor: float) -> bool:
    """Whether every eigenvalue of a symmetric matrix is above `floor` times their sum.

    One Cholesky factorization shows that, many times faster than the eigenvalues can be found.
    """
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix - floor * abs(np.trace(matrix)) * np.eye(len(matrix)))).all())
    except np.linalg.LinAlgError:
        return False


def symmetric_inverse(matrix: Array, floor: float = 1e-11) -> Array:
    """The inverse of a symmetric matrix, leaving out directions below `floor` times its largest eigenvalue."""
    if matrix.ndim == 2 and len(matrix) >= _WIDE and is_definite(matrix, floor):
        return np.linalg.inv(matrix)
    values, vectors = np.linalg.eigh(matrix)
    live = np.abs(values) > floor * np.abs(values).max(axis=-1, keepdims=True, initial=0.0)
    reciprocal = np.divide(1.0, values, out=np.zeros_like(values), where=live)
    return np.asarray((vectors * reciprocal[..., None, :]) @ vectors.mT)


def whitening(covariance: Array, floor: float) -> Array:
    """W (k, r) with Wᵀ · covariance · W = I, on the r directions whose variance is above `floor`."""
    sizes, axes = np.linalg.eigh(covariance)
    return np.asarray(axes[:, sizes > floor] / np.sqrt(sizes[sizes > floor]))


def effective_size(weights: Array, counts: Array) -> Array:
    """Kish's effective sample size, (Σ w)² / Σ w², where row i stands for `counts[i]` units of weight w_i."""
    return np.asarray((weights @ counts) ** 2 / (weights**2 @ counts))


def block_diagonal(blocks: list[Array]) -> Array:
    """Matrices set corner to corner."""
    result = np.zeros((sum(block.shape[0] for block in blocks), sum(block.shape[1] for block in blocks)))
    row = column = 0
    for block in blocks:
        result[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return result


def group_sums(values: Array, groups: Array, size: int, weights: Array | float = 1.0) -> Array:
    """Sums within groups along the last axis, under `weights` (n,): (..., n), (n,) -> (..., size)."""
    flat = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
    if len(groups) > CHUNK:
        sums = by_size(lambda row: np.bincount(groups, row * weights, size), list(flat), len(groups))
        return np.reshape(sums, (*values.shape[:-1], size))
    cells = (np.arange(len(flat))[:, None] * size + groups).ravel()
    return np.bincount(cells, (flat * weights).ravel(), len(flat) * size).reshape(*values.shape[:-1], size)


def complement(projector: Array) -> Array:
    """Orthonormal columns (P, k) for the directions that an orthogonal projector (P, P) sends to zero."""
    sizes, axes = np.linalg.eigh(projector)
    return np.asarray(axes[:, sizes < 0.5])
