"""Where to start the tilting methods, and which solution to report when the equations have several."""

import numpy as np

from modelspec.backends.arrays import Array, dot
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Design
from modelspec.estimation.protocol import RIVAL
from modelspec.estimation.subsampling import thinned
from modelspec.estimators.moments.balance import collapsed
from modelspec.estimators.moments.equations import Equations
from modelspec.estimators.moments.scan import FEWEST_PEOPLE, Scan

_ROWS_TO_SCAN = 20_000
_MOST_STARTS = 4


def scanned(equations: Equations, weights: Array) -> Array:
    """Values of γ (A, q) at which the calibration's imbalance changes sign, or is least."""
    missing = (~equations.design.observed[equations.order]).astype(np.int8)
    chosen, shares = thinned(missing, weights[equations.order], -(-2 * np.bincount(missing) // _ROWS_TO_SCAN))
    points, excess = Scan(equations.propensity, equations.order[chosen], shares).run()
    with np.errstate(all="ignore"):
        gaps = (excess * shares) @ equations.calibration.matrix[chosen]
        sizes = np.nan_to_num(np.linalg.norm(gaps, axis=1), nan=np.inf)
        crossed = np.flatnonzero(dot(gaps[:-1], gaps[1:]) < 0)
    part = (sizes[crossed] / (sizes[crossed] + sizes[crossed + 1]))[:, None]
    padded = np.pad(sizes, 1, constant_values=np.inf)
    least = np.flatnonzero((sizes < padded[:-2]) & (sizes <= padded[2:]))
    least = least[~np.isin(least, [crossed, crossed + 1])]
    inside = least[np.isfinite(padded[least] + padded[least + 2])]
    if len(crossed) or len(inside):  # a minimum at an end of the scan leads only to infinity
        least = inside
    least = least[np.argsort(sizes[least])][:_MOST_STARTS]
    return np.concatenate([points[crossed] * (1 - part) + points[crossed + 1] * part, points[least]])


def ranked(solution: Solution, design: Design, effective_sizes: Array) -> list[int]:
    """The distinct solutions that fit as well as the best, from the largest effective sample size down.

    A few enormous weights can meet spare moments at no cost, so such a solution never displaces a sound one.
    """
    found = solution.converged & (effective_sizes >= FEWEST_PEOPLE)
    sound = found & [not collapsed(design, size) for size in effective_sizes]
    best = solution.value[sound if sound.any() else found].max(initial=-np.inf)
    kept: list[int] = []
    for index in np.argsort(-effective_sizes).tolist():
        if found[index] and 2 * design.counts.sum() * (best - solution.value[index]) < RIVAL:
            gaps = solution.point[kept] - solution.point[index]
            if (np.abs(gaps - gaps @ solution.flat[index]).max(axis=1, initial=0.0) > 1e-3).all():
                kept.append(index)
    return kept
