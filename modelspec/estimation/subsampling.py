"""A subsample of rows for rough work. A design's rows are sorted, so an even stride is a balanced sample of them."""

import numpy as np

from modelspec.backends.arrays import Array


def thinned(groups: Array, weights: Array, strides: Array) -> tuple[Array, Array]:
    """Every `strides[g]`-th row of each group g, group by group, with weights that keep each group's total."""
    pieces = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    rows = np.concatenate([piece[::stride] for piece, stride in zip(pieces, strides, strict=True)])
    kept = groups[rows]
    return rows, weights[rows] * (np.bincount(groups, weights) / np.bincount(kept, weights[rows]))[kept]
