"""Confidence sets that hold however weak the shadow is, after Anderson and Rubin.

Given φ, the outcome's coefficient in the propensity, the coefficients β(φ) are well determined, and k moments μ(φ) are
left to test φ. The statistic of a value b is the least over φ of S(φ) + (b - β(φ))ᵀ V(φ)⁻¹ (b - β(φ)), where S tests
μ(φ) = 0, and β(φ) and its covariance V(φ) are conditional on μ. The set is where that is below a quantile of χ²_k.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends.arrays import Array, apply, chunks, dot, symmetric_inverse
from modelspec.design import Design
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import Trace, Traced
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator
from modelspec.grammar.mistakes import suggest
from modelspec.graphs.registry import Registry
from modelspec.inference.distributions import check_level, critical_statistic
from modelspec.inference.identification import Directions
from modelspec.inference.leverage import Leverage
from modelspec.spec import Vocabulary
from modelspec.spec.defaults import with_weighting

_STEPS_PER_ERROR = 40  # interpolated values of φ for each standard error that the fit moves; the statistic errs by 2e-4
_MOST_STEPS = 2_000  # between two fitted values


def _interpolated(values: Array, means: Array, covariances: Array) -> tuple[Array, Array]:
    """Means (A, d) and covariances (A, d, d), at enough points between the `values` (A,) to take a minimum over."""
    from scipy.interpolate import CubicSpline, PchipInterpolator, make_interp_spline  # slow to import

    errors = np.sqrt(np.maximum(np.diagonal(covariances, axis1=1, axis2=2), np.finfo(float).tiny ** 0.25))
    moves = (np.abs(np.diff(means, axis=0)) / np.minimum(errors[1:], errors[:-1])).max(axis=1)
    counts = np.clip(_STEPS_PER_ERROR * moves, _STEPS_PER_ERROR, _MOST_STEPS).astype(int)
    between = map(np.linspace, values[:-1], values[1:], counts, strict=True)
    fine = np.unique(np.concatenate(list(between)))
    correlations = make_interp_spline(values, covariances / errors[:, :, None] / errors[:, None], k=1)(fine)
    errors = np.exp(PchipInterpolator(values, np.log(errors))(fine))
    return CubicSpline(values, means)(fine), correlations * errors[:, :, None] * errors[:, None]


class ShadowProfile:
    """The statistic for q linear functions `rows` (q, p) of the regression's coefficients.

    Beyond an open end of the trace nothing can be rejected, so there β(φ) goes on for ever the way that it came.
    """

    def __init__(self, trace: Trace, layout: Layout, rows: Array) -> None:
        count, self.moments = len(rows), trace.means.shape[1]
        values = layout.values(trace.points) @ rows.T
        along = np.zeros((count + self.moments, layout.size + self.moments))
        along[:count, : layout.size], along[count:, layout.size :] = rows @ layout.basis, np.eye(self.moments)
        means, joint = _interpolated(
            trace.values, np.hstack([values, trace.means]), along @ trace.covariances @ along.T
        )
        tested, inverse = means[:, count:], symmetric_inverse(joint[:, count:, count:])
        slopes = joint[:, :count, count:] @ inverse
        self.tests, self.centres = dot(tested, apply(inverse, tested)), means[:, :count] - apply(slopes, tested)
        scales = np.sqrt(np.diagonal(joint, axis1=1, axis2=2)[:, :count])
        scales = scales[:, :, None] * scales[:, None]
        self.precisions = (
            symmetric_inverse((joint[:, :count, :count] - slopes @ joint[:, count:, :count]) / scales) / scales
        )
        origin = values[np.argmin(np.abs(trace.values))]
        self.onward = {end: values[end] - origin for end in (0, -1) if trace.open_ends[end]}

    def statistics(self, values: Array) -> Array:
        """At each of `values`, (B, q) -> (B,)."""
        least = np.empty(len(values))
        for part in chunks(len(values), 64):
            gaps = values[part] - self.centres[:, None]
            for end, way in self.onward.items():
                pull = self.precisions[end] @ way
                gaps[end] -= np.outer(np.maximum(gaps[end] @ pull, 0.0) / (way @ pull or 1.0), way)
            least[part] = (self.tests[:, None] + dot(gaps @ self.precisions, gaps)).min(axis=0)
        return least

    def pieces(self, limit: float) -> Array:
        """For one function: the disjoint intervals (·, 2), from the left, on which the statistic is within `limit`."""
        inside = self.tests <= limit
        with np.errstate(all="ignore"):
            half = np.sqrt((limit - self.tests) / self.precisions[:, 0, 0])
        lower, upper = self.centres[:, 0] - half, self.centres[:, 0] + half
        for end, way in self.onward.items():
            lower[end], upper[end] = -np.inf if way[0] < 0 else lower[end], np.inf if way[0] > 0 else upper[end]
        runs = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2)
        pieces: list[list[float]] = []
        for low, high in sorted((lower[start:stop].min(), upper[start:stop].max()) for start, stop in runs):
            if pieces and low <= pieces[-1][1]:
                pieces[-1][1] = max(pieces[-1][1], high)
            else:
                pieces.append([low, high])
        return np.array(pieces).reshape(-1, 2)


def tilting_of(design: Design, registry: Registry) -> Estimator:
    """The moments of method(et) for a model with a shadow, whichever method it names."""
    spec = design.spec
    if not spec.shadows or spec.ignorable:
        raise UsageError(
            "A confidence set is for a model with a shadow(...), in which responding may depend on the outcome. "
            'For this one use fit.interval(kind="ratio").'
        )
    if spec.penalty is not None:
        raise UsageError("A confidence set does not allow for selection. Fit the selected terms with no penalty(...).")
    spec = replace(spec, method="et", nuisance=None, pairs=None, propensity_link=spec.propensity_link or "logit")
    estimator: Estimator = registry.build(replace(design, spec=with_weighting(spec, Vocabulary({}, ()))))
    return estimator


def confidence_set(estimator: Estimator, term: str, level: float) -> pd.DataFrame:
    """One coefficient's set, with a row for each piece."""
    check_level(level)
    layout, sampling = estimator.layout, estimator.design.sampling
    names = [layout.coefficients[row].label for row in layout.rows("outcome")]
    if not isinstance(term, str) or term not in names:
        raise UsageError(f"`{term}` is not a coefficient. {suggest(str(term), names, 'coefficients')}")
    if not (isinstance(estimator, Traced) and estimator.traceable):
        raise UsageError(
            "A confidence set needs a propensity in which just one column holds the outcome. Remove the others, or "
            'use fit.interval(kind="ratio").'
        )
    index, trace = layout.rows("outcome")[names.index(term)], estimator.trace
    row = np.eye(len(layout.coefficients))[[index]]
    if (
        Directions.of(layout).moves(trace.flat[None])[0, index].any()
        or Leverage(estimator).retained(row)[0] <= thresholds.NO_VARIANCE
    ):
        pieces = np.array([[-np.inf, np.inf]])  # no value can be rejected, whatever φ is
    else:
        profile = ShadowProfile(trace, layout, row)
        pieces = profile.pieces(critical_statistic(level, profile.moments, sampling.degrees_of_freedom))
    frame = pd.DataFrame(pieces, columns=["lower", "upper"])
    frame.columns.name = "by the moments of method(et)"
    frame.attrs = {"method": "et", "formula": str(estimator.design.spec), "level": level}
    return frame
