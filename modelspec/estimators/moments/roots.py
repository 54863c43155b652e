"""Where to start the tilting methods, and which solution to report when the equations have several."""

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array, dot
from modelspec.backends.solvers.multistart import distinct
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Design
from modelspec.estimation.subsampling import thinned
from modelspec.estimators.moments.calibration import Calibration
from modelspec.estimators.moments.scan import Scan
from modelspec.submodels.propensity import Propensity, collapsed

_ROWS_TO_SCAN = 20_000
_MOST_STARTS = 4


def scan(
    propensity: Propensity, calibration: Calibration, column: int, weights: Array | None = None
) -> tuple[Array, Array]:
    """γ (A, q) as one of the outcome's columns runs over the grid, and the calibration's imbalance there (A, d).

    `weights` (n,) are by default the design's.
    """
    weights = calibration.weights if weights is None else weights[calibration.order]
    used = np.flatnonzero(weights)
    missing = (~calibration.design.observed[calibration.order[used]]).astype(np.int8)
    chosen, shares = thinned(missing, weights[used], -(-2 * np.bincount(missing) // _ROWS_TO_SCAN))
    points, excess = Scan(propensity, column, calibration.order[used[chosen]], shares).run()
    with np.errstate(all="ignore"):
        return points, (excess * shares) @ calibration.matrix[used[chosen]]


def scanned(propensity: Propensity, calibration: Calibration, weights: Array | None = None) -> Array:
    """Starts for γ (A, q), from a scan of each of the outcome's columns with the others at zero."""
    found = [_balancing(*scan(propensity, calibration, column, weights)) for column in outcome_columns(propensity)]
    return np.concatenate([np.zeros((0, propensity.columns.size)), *found])


def outcome_columns(propensity: Propensity) -> list[int]:
    """The positions in γ of the columns that hold the outcome, and are no combination of others."""
    return [each for each in range(propensity.known, propensity.columns.size) if propensity.columns.live[each]]


def _balancing(points: Array, gaps: Array) -> Array:
    """The points of a scan at which the imbalance changes sign, or is least."""
    with np.errstate(all="ignore"):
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

    A few enormous weights can satisfy any overidentifying restrictions, so such a solution never sets the best value.
    """
    found = solution.converged & (effective_sizes >= thresholds.FEWEST_UNITS)
    sound = found & [not collapsed(design, size) for size in effective_sizes]
    best = solution.value[sound if sound.any() else found].max(initial=-np.inf)
    found &= 2 * design.counts.sum() * (best - solution.value) < thresholds.RIVAL
    return distinct(solution, (index for index in np.argsort(-effective_sizes).tolist() if found[index]))
