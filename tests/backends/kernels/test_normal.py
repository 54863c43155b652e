"""The incomplete normal's calculus, against pytensor's derivatives of the textbook formulas."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from modelspec.backends.kernels.normal import ConditionalMean, IncompleteNormal

RNG = np.random.default_rng(0)
SEEN = np.array([[1, 1, 1], [0, 1, 0], [1, 0, 1], [0, 0, 0], [0, 1, 0]], dtype=bool)
COLUMNS, VALUES, WEIGHTS = RNG.normal(size=(5, 2)), np.where(SEEN, RNG.normal(size=(5, 3)), np.nan), RNG.random(5)
KERNEL = IncompleteNormal(COLUMNS, VALUES)
POINT = RNG.uniform(0.3, 1.2, len(KERNEL.free[0]))


def moments(point):
    factor = pt.zeros((3, 5))[KERNEL.free].set(point)
    root = pt.linalg.inv(factor[:, 2:])
    return -root @ factor[:, :2], root @ root.T


def evaluated(point, outputs):
    return pytensor.function([point], outputs, mode=pytensor.compile.mode.Mode("py", None))


def test_likelihood():
    point = pt.dvector()
    (slopes, covariance), total = moments(point), 0.0
    for x, y, seen, weight in zip(COLUMNS, VALUES, map(np.flatnonzero, SEEN), WEIGHTS, strict=True):
        if len(seen):
            residual, own = y[seen] - (slopes @ x)[seen], covariance[seen][:, seen]
            total -= weight * (pt.log(pt.linalg.det(own)) + residual @ pt.linalg.inv(own) @ residual) / 2
    literal = evaluated(point, [total, pytensor.grad(total, point), slopes, covariance])
    ours = KERNEL.derivatives(POINT[None], *KERNEL.statistics(WEIGHTS[None]))
    value, gradient, slopes, covariance = literal(POINT)
    assert ours.value[0] == pytest.approx(value)
    assert ours.gradient[0] == pytest.approx(gradient)
    assert WEIGHTS @ KERNEL.by_row(POINT)[0] == pytest.approx(gradient)
    steps = [(literal(POINT + each)[1] - literal(POINT - each)[1]) / 2e-5 for each in 1e-5 * np.eye(len(POINT))]
    assert ours.hessian[0] == pytest.approx(np.array(steps), abs=1e-6)
    first = KERNEL.derivatives(POINT[None], *KERNEL.statistics(np.eye(1, 5))).value[0] - 1.5 * np.log(2 * np.pi)
    assert first == pytest.approx(stats.multivariate_normal(slopes @ COLUMNS[0], covariance).logpdf(VALUES[0]))


def test_conditional_mean():
    rows, point, rng = np.array([1, 3]), pt.dvector(), np.random.default_rng(1)
    carry, contrasts, known = rng.normal(size=(4, 3, 3)), rng.normal(size=(2, 2)), rng.normal(size=(2, 3))
    ours, (slopes, covariance) = ConditionalMean(KERNEL, 2, rows, carry, contrasts, known), moments(point)
    for at, row in enumerate(rows):
        means = slopes @ COLUMNS[row] + carry[KERNEL.pattern[row]] @ (slopes @ contrasts[at] + known[at])
        mean = means[2] + (covariance[2, 1] / covariance[1, 1] * (VALUES[row, 1] - means[1]) if SEEN[row, 1] else 0.0)
        value, gradient = evaluated(point, [mean, pytensor.grad(mean, point)])(POINT)
        assert ours(POINT[None])[0, at] == pytest.approx(value)
        assert ours.gradient(POINT)[at] == pytest.approx(gradient)
