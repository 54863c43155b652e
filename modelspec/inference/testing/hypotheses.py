"""Wald and likelihood-ratio tests of linear hypotheses, and the test of overidentifying restrictions."""

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import Overidentified, best_value
from modelspec.inference.distributions import Test, rescaled, wald_test
from modelspec.inference.estimate import Estimate
from modelspec.inference.testing.ratio import ProfileRatio
from modelspec.inference.testing.roots import ratio_of


def _independent(estimate: Estimate, rows: Array, values: Array) -> tuple[Array, Array]:
    """The hypothesis without its repeats, after refusing one that cannot be tested."""
    if not estimate.determined(rows).all():
        raise UsageError("The data do not determine what this hypothesis is about. See fit.params for the reason.")
    if not estimate.measurable(rows).all():
        raise UsageError("A single observed row or cluster sets what this hypothesis is about, so it cannot be tested.")
    if rows[:, ~estimate.estimator.layout.present].any():
        raise UsageError(
            "The hypothesis names a coefficient that the penalty set to 0. Put its term in keep= to test it."
        )
    units = np.linalg.norm(estimate.jacobian, axis=1)
    lengths = np.linalg.norm(rows * units, axis=1)
    axes, sizes, _ = np.linalg.svd(rows * units / lengths[:, None], full_matrices=False)
    axes, values = axes[:, sizes > 1e-9 * sizes[0]], values / lengths
    if np.abs(values - axes @ (axes.T @ values)).max() > 1e-9 * np.abs(values).max():
        raise UsageError("The equations of this hypothesis contradict each other.")
    return axes.T @ (rows / lengths[:, None]), axes.T @ values


def linear_test(estimate: Estimate, rows: Array, values: Array, kind: str = "wald") -> Test:
    """Test rows · coefficients = values."""
    rows, values = _independent(estimate, rows, values)
    residual = estimate.sampling.degrees_of_freedom
    if len(rows) > residual:
        raise UsageError(f"A test of {len(rows)} equations needs more clusters than the design's {residual:.0f} spare.")
    if kind == "ratio":
        return ratio_of(estimate, rows).test(values)
    shift = ProfileRatio(estimate, rows).standardize(values - rows @ estimate.values)
    statistic = float(shift @ shift)
    return wald_test(statistic, len(rows), residual)


def overidentification(estimate: Estimate) -> Test | None:
    """The test of the overidentifying restrictions, -2Nℓ with Rao and Scott's correction; None if there are none."""
    estimator = estimate.estimator
    if not (isinstance(estimator, Overidentified) and estimator.traits.restrictions):
        return None
    sampling = estimate.sampling
    spread = sampling.covariance(sampling.centred(estimator.residual_moments(estimate.point)))
    factors = np.linalg.eigvalsh(estimate.sample_size * spread)
    statistic = -2 * estimate.sample_size * best_value(estimator, estimate.solution)
    return rescaled(statistic, factors, sampling.degrees_of_freedom, "overidentification")
