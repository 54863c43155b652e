"""Refuses a calibration that no weights could meet, and names the term at fault."""

import numpy as np

from modelspec.backends.arrays import Array, gram
from modelspec.backends.saddle import Criterion, Inner, inverse_root
from modelspec.errors import FitError
from modelspec.estimators.columns import whiten
from modelspec.estimators.equations import Equations
from modelspec.graphs.moments import exponential_tilt


def _no_overlap(equations: Equations, column: int) -> FitError:
    label = np.array(equations.columns.encoder.labels)[equations.columns.live][column]
    return FitError(
        f"The calibration of {label} cannot be met: no weighting of the observed rows matches the rows whose outcome "
        "is missing, so the two do not overlap there. Remove or coarsen that term, in calibrate() and the propensity, "
        "or restrict the data to where outcomes are seen."
    )


def require_seen(equations: Equations) -> None:
    """Refuse a column that varies only among the missing rows, such as a level with no observed outcome."""
    seen = slice(0, len(equations.propensity.rows))
    columns, weights = equations.calibration[seen], equations.columns.weights[seen]
    if (np.linalg.eigvalsh(gram(columns, weights, columns)) < 1e-12).any():
        raise _no_overlap(equations, int(np.argmin(whiten(columns, weights)[1])))


def require_reachable(equations: Equations) -> None:
    """Refuse the first column at which the missing rows' mean leaves the convex hull of the observed rows."""
    seen, shares = len(equations.propensity.rows), equations.columns.weights
    gaps = equations.calibration[:seen] - shares[seen:] @ equations.calibration[seen:] / shares[seen:].sum()
    criterion, observed = Criterion(exponential_tilt(), logged=True), shares[None, :seen] / shares[:seen].sum()

    def reachable(count: int) -> bool:
        return bool(criterion.inner(gaps[None, :, :count], observed, np.zeros((1, count))).solved[0])

    if not reachable(gaps.shape[1]):
        raise _no_overlap(equations, next(index for index in range(gaps.shape[1]) if not reachable(index + 1)))


def require_inside(equations: Equations, values: Array, inner: Inner) -> None:
    """Refuse a solution on the edge of the hull, where a moment is met only by giving all its rows no weight."""
    shares = equations.columns.weights
    dropped = inner.first[0] < 1e-3 * shares
    if not dropped.any():
        return
    root = inverse_root(inner.curvature[0])
    if np.linalg.eigvalsh(root @ gram(values[0], shares, values[0]) @ root.T)[-1] < 1e5:
        return
    raw = equations.raw_calibration()
    raw = raw - shares @ raw
    likeness = np.abs((shares * dropped) @ raw) / np.sqrt(shares @ raw**2 + 1e-300) * (np.ptp(raw, axis=0) > 0)
    term = equations.columns.encoder.terms[int(np.argmax(likeness))]
    raise FitError(
        f"The calibration of {term.label if term else 'the intercept'} cannot be met: it would give no weight to "
        f"{equations.design.counts[equations.order] @ dropped:,.0f} rows, as happens when a level has no missing "
        "outcome. Add it to the propensity, or leave it out of calibrate()."
    )
