"""Columns of the regression that only the noise of imputed values tells apart."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array
from modelspec.design import Design, Table
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing


def _relations(rows: Array) -> Iterator[Array]:
    """The linear combinations (p,) of standardized columns that are constant in these rows, each of few columns."""
    root, order = linalg.qr((rows - rows.mean(axis=0)) / np.sqrt(len(rows)), mode="r", pivoting=True)
    rank = int(np.count_nonzero(np.abs(np.diag(root)) > tolerances.COLLINEAR))
    for at in range(rank, len(order)):
        relation = np.eye(1, len(order), order[at])[0]
        relation[order[:rank]] = -linalg.solve_triangular(root[:rank, :rank], root[:rank, at])
        yield np.where(np.abs(relation) > tolerances.COLLINEAR, relation, 0.0)


def only_imputed(completed: Design, given: Table) -> list[str]:
    """The coefficients that are collinear wherever `given` has their columns, but not in the `completed` design.

    An empty cell of categories leaves such coefficients, and the others stand. Collinear numbers are refused, since
    every answer about them would be noise.
    """
    encoder, labels = completed.encoder(completed.spec.outcome.terms), list[str]()
    known, matrix = ~np.isnan(encoder.matrix(given)), encoder.matrix(completed.table)
    if completed.spec.penalty or not matrix.size or not (complete := known.all(axis=1)).any():
        return labels
    matrix -= matrix.mean(axis=0)
    matrix /= np.where((spreads := matrix.std(axis=0)) > 0, spreads, 1.0)
    for relation in _relations(matrix[complete]):
        used = np.flatnonzero(relation)
        values, seen = matrix[:, used] @ relation[used], known[:, used].all(axis=1)
        if (
            seen.sum() < len(used) + thresholds.FEWEST_OBSERVED
            or not values[seen].std() <= tolerances.COLLINEAR < values.std()
        ):
            continue
        names, terms = [encoder.labels[at] for at in used], [encoder.terms[at] for at in used]
        plain = len(set(terms)) > 1 and all(term and len(term.factors) == 1 for term in terms)
        if plain and any(len(np.unique(matrix[:, at])) > 2 for at in used):
            raise DataError(
                f"{listing(f'`{name}`' for name in names)} are collinear in all {seen.sum():,} rows that have them, so "
                "only the noise of imputed values would tell their coefficients apart. Remove one of them."
            )
        labels += names
    return labels
