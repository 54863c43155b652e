"""Basis functions of the covariates for specification tests. Ranks keep them bounded, and free of units and origins."""

from collections.abc import Iterable
from itertools import combinations, islice

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.checks.subject import CheckedFit
from modelspec.design import Column
from modelspec.estimation.columns import orthonormal, with_constant
from modelspec.spec import Terms
from modelspec.submodels.nodes import ranks

_MOST_LEVELS, _MOST_PRODUCTS, _MOST_FEATURES = 12, 15, 40
UNITS_PER_FEATURE = 20


def _scores(column: Column, weights: Array) -> Array:
    """The rank, from -1 to 1, or indicators of the commonest levels."""
    if column.levels is None:
        return np.asarray(2 * ranks(column.values, weights)[:, None] - 1)
    shares = np.bincount(column.values.astype(int), weights)
    return np.asarray(column.values[:, None] == np.argsort(-shares, kind="stable")[:_MOST_LEVELS], dtype=float)


def plain(subject: CheckedFit, names: Iterable[str]) -> list[Array]:
    """For each column of the subsample, its rank or its indicators."""
    return [_scores(subject.design.table[name], subject.weights) for name in names]


def curved(subject: CheckedFit, names: Iterable[str]) -> Array:
    """The constant, then the ranks, their squares, their products and their cubes: (n, k), orthonormal."""
    scores = plain(subject, names)
    products = [(one[:, :, None] * other[:, None]).reshape(len(one), -1) for one, other in _pairs(scores)]
    numeric = [each for each in scores if each.shape[1] == 1]
    blocks = [*scores, *(each**2 for each in numeric), *products, *(each**3 for each in numeric)]
    matrix = np.column_stack([np.ones(len(subject.weights)), *blocks])
    return orthonormal(matrix[:, : 2 * _MOST_FEATURES], subject.weights)[:, :_MOST_FEATURES]


def _pairs(scores: list[Array]) -> Iterable[tuple[Array, Array]]:
    return islice(combinations(scores, 2), _MOST_PRODUCTS)


def adjusters(subject: CheckedFit, units: float) -> Array:
    """Orthonormal columns to adjust for: the terms free of the shadows and the outcome, then `curved` ones.

    The latter are added up to one column in all for each `UNITS_PER_FEATURE` of the `units`.
    """
    spec, design = subject.spec, subject.design
    terms = spec.outcome.terms.union(spec.propensity or Terms()).without({*spec.shadows, *spec.outcome_columns})
    names = sorted(spec.outcome.terms.columns.union(terms.columns) - set(spec.shadows))
    own = orthonormal(with_constant(design.encoder(terms).matrix(design.table)), subject.weights)
    both = orthonormal(np.column_stack([own, curved(subject, names)]), subject.weights)
    return both[:, : max(own.shape[1], int(units / UNITS_PER_FEATURE))]
