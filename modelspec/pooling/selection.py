"""One set of terms for all imputations: a penalty selects on the stacked data, at weight 1/m (Wood and others 2008)."""

from dataclasses import replace

import numpy as np

from modelspec.design import Design
from modelspec.design.missingness import Missingness
from modelspec.errors import UsageError
from modelspec.imputation.completed import Completed

_STACKED_VALUES = 20_000_000  # in the stacked table; large data stacks fewer imputations, and at least two


def stacked(completed: Completed) -> Design:
    """The copies of a unit form a cluster, so that they share a fold and count as one unit in the variances."""
    first = completed.first
    kept = first.source_rows >= 0
    count = int(np.clip(_STACKED_VALUES // (kept.sum() * len(first.table)), 2, completed.count))
    designs = [completed.design(index) for index in range(count)]
    if not all(np.array_equal(design.source_rows >= 0, kept) for design in designs):
        raise UsageError("A penalty needs the same rows in every completed data set. Remove the rows that some lack.")
    cells = np.array([design.source_rows[kept] for design in designs])
    order = np.lexsort(cells[::-1])
    cells, counts = cells[:, order], first.source_counts[kept][order]
    table = {
        name: replace(
            column, values=np.concatenate([d.table[name].values[rows] for d, rows in zip(designs, cells, strict=True)])
        )
        for name, column in first.table.items()
    }
    design = first.taken(np.tile(cells[0], count), np.tile(counts, count) / count)
    units = (
        np.tile(np.arange(len(counts)), count) if first.clusters is None and (counts == 1).all() else design.clusters
    )
    return replace(design, table=table, missingness=Missingness.of(table), clusters=units)
