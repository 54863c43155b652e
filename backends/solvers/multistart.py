"""Starts for a search from several points, and the distinct solutions that it finds."""

from collections.abc import Iterable

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array
from modelspec.backends.solvers.newton import Solution


def scattered(centre: Array, pairs: int) -> Array:
    """Antithetic pairs of reproducible starts, each about 2.5 from `centre` (P,): (2 · pairs, P)."""
    offsets = np.random.default_rng(0).normal(0, 2.5 / np.sqrt(max(len(centre), 3)), (pairs, len(centre)))
    return np.asarray(centre + np.concatenate([offsets, -offsets]))


def distinct(solution: Solution, order: Iterable[int]) -> list[int]:
    """The indices in `order` whose solutions differ from all kept before them, other than along a flat direction."""
    kept: list[int] = []
    for index in order:
        gaps = solution.point[kept] - solution.point[index]
        if (np.abs(gaps - gaps @ solution.flat[index]).max(axis=1, initial=0.0) > tolerances.SAME_POINT).all():
            kept.append(index)
    return kept
