"""The influence function at each row of the input, and from it the covariance of a difference between two fits."""

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.design import cell_codes
from modelspec.errors import UsageError
from modelspec.inference.estimate import Estimate


def _by_input_row(estimate: Estimate, influence: Array) -> Array:
    rows = estimate.estimator.design.source_rows
    parts = influence * (estimate.sample_size * estimate.sampling.shares)[:, None]
    return np.asarray(parts[rows[rows >= 0]])


def row_influence(estimate: Estimate, along: Array) -> Array:
    """For linear functions of θ (k, P), the influence function at each kept row of the input, (rows, k)."""
    return _by_input_row(estimate, estimate.influence(along))


def _same_rows(one: Estimate, other: Estimate) -> bool:
    first, second = one.estimator.design, other.estimator.design
    kept = first.source_rows >= 0
    if not np.array_equal(kept, second.source_rows >= 0):
        return False
    # Codes of categories cannot be held against numbers. A binary outcome is 0 and 1 however it was coded.
    both = first.table.keys() & second.table.keys()
    shared = {name for name in both if (first.table[name].levels is None) == (second.table[name].levels is None)}
    mine, theirs = first.source_rows[kept], second.source_rows[kept]
    pairs = ((first.table[name].values[mine], second.table[name].values[theirs]) for name in shared)
    if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
        return False
    # Rows that tie in the shared columns could have changed places, which is harmless if either fit merges them.
    return first.kept_index.equals(second.kept_index) or any(
        cell_codes(design.table, shared).max() + 1 == len(design.counts) for design in (first, second)
    )


def difference_covariance(one: Estimate, along_one: Array, other: Estimate, along_other: Array) -> Array:
    """The covariance (k, k) of the first fit's linear functions of θ less the second's."""
    if not _same_rows(one, other):
        raise UsageError(
            "The two fits do not use the same rows in the same order. Fit them with ms.compare, which does."
        )
    sampling = one.estimator.design.source_sampling
    if not sampling.same_units(other.estimator.design.source_sampling):
        raise UsageError("The two fits have different counts, clusters or strata, so their difference has no variance.")
    fits = (one, along_one), (other, along_other)
    # The two fits' shocks are taken as independent, since they need not be of the same parameters.
    shocks = np.concatenate([each.sandwich.covariance.shocks @ along.T for each, along in fits])
    if one.replicates is not None and other.replicates is not None and one.sampling.replicates is not None:
        gaps = one.replicates @ along_one.T - other.replicates @ along_other.T
        spread = one.sampling.replicates.covariance(gaps, along_one @ one.point - along_other @ other.point)
    else:
        first, second = (_by_input_row(each, each.sandwich.covariance.moves(along)) for each, along in fits)
        spread = sampling.covariance(first - second)
    return np.asarray(spread + shocks.T @ shocks)
