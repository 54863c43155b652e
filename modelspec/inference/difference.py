"""The influence of each row of the input, and from it the covariance of a difference between two fits."""

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError
from modelspec.estimators.sampling import Sampling
from modelspec.inference.estimate import Estimate


def row_influence(estimate: Estimate, along: Array) -> Array:
    """For linear functions of θ (k, P), N times the part of one person in each kept row of the input, (rows, k)."""
    rows = estimate.estimator.design.source_rows
    parts = estimate.influence @ along.T * (estimate.people * estimate.sampling.shares)[:, None]
    return np.asarray(parts[rows[rows >= 0]])


def _by_input(estimate: Estimate) -> Sampling:
    design, sampling = estimate.estimator.design, estimate.sampling
    kept = design.source_rows >= 0
    rows = design.source_rows[kept]
    clusters, strata = (None if codes is None else codes[rows] for codes in (sampling.clusters, sampling.strata))
    shares = np.full(len(rows), 1 / estimate.people)
    return Sampling(design.source_counts[kept], shares, clusters, strata, sampling.empty, design.observed[rows])


def _same_rows(one: Estimate, other: Estimate) -> bool:
    first, second = one.estimator.design, other.estimator.design
    kept = first.source_rows >= 0
    if not np.array_equal(kept, second.source_rows >= 0):
        return False
    # An outcome may be coded differently, and is compared by where it is missing.
    shared = (first.table.keys() & second.table.keys()) - first.spec.outcome_columns - second.spec.outcome_columns
    mine, theirs = first.source_rows[kept], second.source_rows[kept]
    return all(np.array_equal(first.table[n].values[mine], second.table[n].values[theirs]) for n in shared)


def difference_covariance(one: Estimate, along_one: Array, other: Estimate, along_other: Array) -> Array:
    """The covariance (k, k) of the first fit's linear functions of θ less the second's."""
    if not _same_rows(one, other):
        raise UsageError(
            "The two fits do not use the same rows in the same order. Fit them with ms.compare, which does."
        )
    sampling, second = _by_input(one), _by_input(other)
    if not all(np.array_equal(getattr(sampling, n), getattr(second, n)) for n in ("counts", "clusters", "strata")):
        raise UsageError("The two fits have different counts, clusters or strata, so their difference has no variance.")
    return sampling.covariance(row_influence(one, along_one) - row_influence(other, along_other))
