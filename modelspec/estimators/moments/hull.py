"""Refuses tilting moments that have no solution, and names the cause."""

import numpy as np

from modelspec.backends.arrays import Array, gram
from modelspec.backends.solvers.saddle import Criterion
from modelspec.errors import FitError
from modelspec.estimation.columns import whiten
from modelspec.estimation.levels import unobserved_levels
from modelspec.estimators.moments.calibration import Calibration
from modelspec.graphs.moments import exponential_tilt


def _no_overlap(calibration: Calibration, column: int) -> FitError:
    return FitError(
        f"The calibration of {calibration.labels[calibration.columns.live][column]} cannot be met: no weighting of "
        "the observed rows matches the rows whose outcome is missing, so the two do not overlap there. Remove or "
        "coarsen that term, in calibrate() and the propensity, or restrict the data to where outcomes are seen."
    )


def _require_seen(calibration: Calibration) -> None:
    """Refuse a column that varies only among the missing rows, such as a level with no observed outcome."""
    seen = calibration.design.observed[calibration.order]
    if not calibration.varies_on(seen):
        for level in unobserved_levels(calibration.design, calibration.columns.terms):
            raise FitError(
                f"The calibration of {level.column} cannot be met: no outcome is observed where it is {level.level}, "
                "so no observed rows can stand for those. Merge that level with another, or leave its rows out."
            )
        raise _no_overlap(calibration, int(np.argmin(whiten(calibration.matrix[seen], calibration.weights[seen])[1])))


def _require_reachable(calibration: Calibration) -> None:
    """Refuse the first column at which the missing rows' mean leaves the convex hull of the observed rows."""
    seen, shares = calibration.design.observed[calibration.order], calibration.weights
    gaps = calibration.matrix[seen] - np.average(calibration.matrix[~seen], axis=0, weights=shares[~seen])
    criterion, observed = Criterion(exponential_tilt(), logged=True), shares[None, seen] / shares[seen].sum()

    def reachable(count: int) -> bool:
        return bool(criterion.inner(gaps[None, :, :count], observed, np.zeros((1, count))).solved[0])

    if not reachable(gaps.shape[1]):
        raise _no_overlap(calibration, next(index for index in range(gaps.shape[1]) if not reachable(index + 1)))


def require_inside(calibration: Calibration, values: Array, tilted: Array) -> None:
    """Refuse a solution on the edge of the hull, where a moment is met only by giving all its rows no weight.

    `values` (n, m) are the moments there, and `tilted` (n,) the weights that balance them.
    """
    shares = calibration.weights
    dropped = tilted < 1e-2 * shares
    if not dropped.any():
        return
    whole, rest = (np.linalg.eigvalsh(gram(values, each, values)) for each in (shares, shares * ~dropped))
    if ((rest < 1e-12 * rest[-1]) <= (whole < 1e-9 * whole[-1])).all():
        return
    raw = calibration.raw()
    raw = raw - shares @ raw
    likeness = np.abs((shares * dropped) @ raw) / np.sqrt(shares @ raw**2 + 1e-300) * (np.ptp(raw, axis=0) > 0)
    raise FitError(
        f"The calibration of {calibration.labels[np.argmax(likeness)]} cannot be met: it would give no weight to "
        f"{calibration.design.counts[calibration.order] @ dropped:,.0f} of the rows, as happens when a level has no "
        "missing outcome. Merge that level with another, or unless it is a shadow's, add its term to the propensity."
    )


def require_enough_rows(calibration: Calibration, scores: int, parameters: int, restrictions: int) -> None:
    """Refuse more moments than the observed rows can carry, and fewer than there are parameters."""
    design, columns = calibration.design, max(scores, calibration.columns.size)
    if columns >= (observed := int(design.counts[design.observed].sum())):
        raise FitError(
            f"There are too many moments: {columns} columns for {observed} observed outcomes. Use fewer terms."
        )
    _require_seen(calibration)
    if restrictions < 0:
        raise FitError(
            f"There are too few moments: {parameters + restrictions} independent ones for {parameters} parameters. Add "
            "terms to calibrate() or instruments(), or remove some from the regression or the propensity."
        )


def no_solution(calibration: Calibration) -> FitError:
    """The error for a search that found nothing."""
    _require_reachable(calibration)
    spec = calibration.design.spec
    if spec.ignorable:
        other = "" if spec.method == "gmm" else ", or method(gmm), which needs no hull"
        return FitError(
            "The moments have no solution: zero is outside their convex hull wherever the search went. Use fewer "
            f"terms in calibrate() or instruments(){other}."
        )
    return FitError(
        f"The equations have no root: no effect of the outcome on being observed balances the shadow "
        f"{' and '.join(spec.shadows)}. The shadow may be too weak, or may itself affect who "
        "responds; or some outcomes are so nearly always observed that the root would need a chance above 1. "
        "Try method(pseudo), or another shadow."
    )
