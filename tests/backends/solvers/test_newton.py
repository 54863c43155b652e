"""Newton's method on problems with known answers."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from modelspec.backends.kernels.objectives import Derivatives, OnSubspace
from modelspec.backends.solvers.newton import maximize


def objective(*functions):
    """Replicate k maximizes the k-th function, or the only one. Each gives a value, a gradient and a Hessian."""

    def evaluate(points, members):
        found = [functions[member % len(functions)](point) for point, member in zip(points, members, strict=True)]
        return Derivatives(*(np.array(each, float) for each in zip(*found, strict=True)))

    return evaluate


def rosenbrock(x):
    return -optimize.rosen(x), -optimize.rosen_der(x), -optimize.rosen_hess(x)


def quadratic(curvature, top):
    return lambda x: (-(x - top) @ curvature @ (x - top) / 2, -curvature @ (x - top), -curvature)


def rotated(eigenvalues):
    vectors = stats.ortho_group.rvs(len(eigenvalues), random_state=0)
    return (vectors * eigenvalues) @ vectors.T, vectors


def double_well(x):
    """A saddle at the origin, and maxima of 0 at (±1, 0)."""
    return (
        -((x[0] ** 2 - 1) ** 2) - x[1] ** 2,
        [4 * x[0] * (1 - x[0] ** 2), -2 * x[1]],
        np.diag([4 - 12 * x[0] ** 2, -2]),
    )


def barrier(x):
    """log x - 50 x, which has its maximum at 0.02 and no value below 0."""
    return np.log(x[0]) - 50 * x[0], 1 / x - 50, [-1 / x**2]


def unbounded(x):
    return x[0] - x[1] ** 2, [1, -2 * x[1]], np.diag([0, -2])


@pytest.mark.parametrize("start", [[-1.2, 1], [0, 0], [10, -10], [-3, 9], [2, 2, 2, 2, 2]])
def test_rosenbrock(start):
    found = maximize(objective(rosenbrock), np.array([start]))
    assert found.converged[0]
    np.testing.assert_allclose(found.point, 1, atol=1e-8)
    np.testing.assert_allclose(found.curvature[0], optimize.rosen_hess(np.ones(len(start))), atol=0.01)
    assert not found.flat.any()


@pytest.mark.parametrize("smallest", [1, 1e-4, 1e-8])
def test_an_ill_conditioned_quadratic(smallest):
    top = np.array([3, -20, 0.5, 100])
    found = maximize(objective(quadratic(rotated(np.geomspace(1, smallest, 4))[0], top)), np.zeros((1, 4)))
    assert (found.converged[0], found.flat.any()) == (True, False)
    np.testing.assert_allclose(found.point[0], top, atol=1e-5)


def test_a_rank_deficient_quadratic_is_solved_where_it_curves_and_left_alone_where_it_is_flat():
    curvature, vectors = rotated([2, 0.1, 0, 0])
    top, start, null = np.array([1, 2, -1, 0.5]), np.ones(4), vectors[:, 2:] @ vectors[:, 2:].T
    found = maximize(objective(quadratic(curvature, top)), start[None])
    assert found.converged[0]
    np.testing.assert_allclose(found.flat[0], null, atol=1e-9)
    np.testing.assert_allclose(found.point[0], top + null @ (start - top), atol=1e-9)


def test_a_constant_is_flat_in_every_direction():
    found = maximize(objective(quadratic(np.zeros((2, 2)), 0)), np.ones((1, 2)))
    assert (found.converged[0], found.point.tolist()) == (True, [[1, 1]])
    np.testing.assert_allclose(found.flat[0], np.eye(2))


@pytest.mark.parametrize("start", [[0, 0], [1e-9, 0], [0, 3], [-0.2, 1], [3**-0.5, 0]])
def test_a_saddle_or_an_inflection_is_left_for_a_maximum(start):
    found = maximize(objective(double_well), np.array([start]))
    assert found.converged[0]
    np.testing.assert_allclose([*np.abs(found.point[0]), found.value[0]], [1, 0, 0], atol=1e-9)


@pytest.mark.parametrize("function", [unbounded, quadratic(np.diag([-1.0, 1.0]), 0)])
def test_an_unbounded_objective_does_not_converge(function):
    assert not maximize(objective(function), np.zeros((1, 2))).converged[0]


def test_a_supremum_at_infinity_is_a_flat_direction():
    def separated(x):
        p = special.expit(-x[0])
        return special.log_expit(x[0]) - (x[1] - 2) ** 2 / 2, [p, 2 - x[1]], np.diag([-p * (1 - p), -1])

    found = maximize(objective(separated), np.zeros((1, 2)))
    assert found.point[0, 0] > 15
    assert found.point[0, 1] == pytest.approx(2)
    np.testing.assert_allclose(found.flat[0], np.diag([1, 0]), atol=1e-12)


def test_steps_into_a_region_with_no_value_are_taken_back():
    found = maximize(objective(barrier), np.array([[5.0], [1e-4], [-1.0]]))
    assert found.converged.tolist() == [True, True, False]
    np.testing.assert_allclose(found.point[:2], 0.02, rtol=1e-7)


def test_the_edge_of_the_domain_is_no_maximum():
    def cut(x):
        return x[0] - x[0] ** 2 / 10 if x[0] < 1 else np.nan, 1 - x / 5, [[-0.2]]

    assert not maximize(objective(cut), np.zeros((1, 1))).converged[0]


def test_each_replicate_of_a_batch_ends_as_it_would_alone():
    functions = [rosenbrock, unbounded, double_well, quadratic(np.ones((2, 2)), 1), quadratic(np.eye(2), np.nan)]
    starts = np.random.default_rng(0).normal(size=(len(functions), 2))
    together = maximize(objective(*functions), starts)
    assert together.converged.tolist() == [True, False, True, True, False]
    for index, function in enumerate(functions):
        alone = maximize(objective(function), starts[[index]])
        np.testing.assert_equal(vars(together.take(index)), vars(alone))


def test_a_restriction_gives_the_maximum_on_each_line():
    """The point of x + y = c that is nearest to (3, 1) is (c/2 + 1, c/2 - 1)."""
    basis, anchors = np.array([[1.0], [-1.0]]), np.array([[0.0, 0.0], [0.0, 10.0]])
    found = maximize(OnSubspace(objective(quadratic(np.eye(2), np.array([3, 1]))), basis, anchors), np.zeros((2, 1)))
    np.testing.assert_allclose(found.point @ basis.T + anchors, [[1, -1], [6, 4]])
