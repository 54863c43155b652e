"""The penalized solver against thresholding rules in closed form, and against the conditions for a maximum."""

import numpy as np
import pytest
from scipy import special

from modelspec.backends.solvers.newton import Derivatives
from modelspec.backends.solvers.proximal import GroupPenalty, Position, maximize_penalized
from modelspec.graphs.penalties import PENALTIES, penalty_summand

SUMMANDS = {each.name: penalty_summand(each) for each in PENALTIES}


def soft(size, strength):
    return np.maximum(size - strength, 0)


def scad(size, strength, a=3.7):
    """Fan and Li's rule."""
    middle = ((a - 1) * size - a * strength) / (a - 2)
    return np.select([size <= 2 * strength, size <= a * strength], [soft(size, strength), middle], size)


def firm(size, strength, a=3.0):
    """The rule of the minimax concave penalty."""
    return np.where(size <= a * strength, soft(size, strength) / (1 - 1 / a), size)


def quadratic(curvature, top):
    def evaluate(points, _):
        slopes = (top - points) @ curvature
        return Derivatives(-(slopes * (top - points)).sum(axis=1) / 2, slopes, -curvature[None])

    return evaluate


def solve(objective, name, groups, strengths, start=0.0, **options):
    penalty = GroupPenalty(SUMMANDS[name], np.array(groups), np.array(strengths, float))
    end, converged = maximize_penalized(
        objective, Position.of(objective, start + np.zeros(len(groups))), penalty, **options
    )
    return end.point, converged


@pytest.mark.parametrize("start", [0.0, -3.0])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(("name", "rule"), [("lasso", soft), ("scad", scad), ("mcp", firm)])
def test_an_orthonormal_design_thresholds_the_norm_of_each_group(name, rule, width, start):
    sizes = np.array([0.1, 0.49, 0.51, 0.9, 1.2, 1.7, 1.9, 6.0])
    directions = np.random.default_rng(0).normal(size=(len(sizes), width))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    top, expected = ((each[:, None] * directions).ravel() for each in (sizes, rule(sizes, 0.5)))
    point, converged = solve(quadratic(np.eye(len(top)), top), name, np.arange(8).repeat(width), [0.5] * 8, start)
    assert converged
    np.testing.assert_allclose(point, expected, atol=1e-7)
    np.testing.assert_array_equal(point == 0, expected == 0)


@pytest.mark.parametrize("seed", range(5))
def test_a_correlated_group_lasso_finds_a_planted_maximum(seed):
    """The quadratic is built so that its gradient at the chosen point is a subgradient of the penalty."""
    rng = np.random.default_rng(seed)
    groups, strengths = np.array([0, 1, 1, 2, 3, 3, 3, 4]), np.array([0, 0.3, 0.2, 0.5, 0.1])
    columns = rng.normal(size=(30, 8)) + 2 * rng.normal(size=(30, 1))
    curvature, direction = columns.T @ columns / 30, rng.normal(size=8)
    direction /= np.sqrt(np.bincount(groups, direction**2))[groups]
    planted = direction * np.array([2, 1, 0, 0, 0.5])[groups]
    subgradient = strengths[groups] * direction * np.where(planted == 0, 0.8, 1)
    point, converged = solve(
        quadratic(curvature, planted + np.linalg.solve(curvature, subgradient)), "lasso", groups, strengths
    )
    assert converged
    np.testing.assert_allclose(point, planted, atol=1e-6)
    np.testing.assert_array_equal(point == 0, planted == 0)


@pytest.mark.parametrize("start", [0.0, 6.0])
def test_a_logistic_lasso_meets_the_karush_kuhn_tucker_conditions(start):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(200), rng.normal(size=(200, 7))])
    y = rng.binomial(1, special.expit(0.5 + x[:, 1] - x[:, 2]))

    def logistic(points, _):
        eta = points @ x.T
        p = special.expit(eta)
        return Derivatives(
            special.log_expit((2 * y - 1) * eta).mean(axis=1), (y - p) @ x / 200, -(x.T * (p * (1 - p)) @ x / 200)[None]
        )

    strengths = np.r_[0, [0.05] * 7]
    point, converged = solve(logistic, "lasso", range(8), strengths, start)
    score, kept = logistic(point[None], None).gradient[0], point != 0
    assert converged
    assert kept[:3].all()
    assert not kept.all()
    np.testing.assert_allclose(score[kept], (strengths * np.sign(point))[kept], atol=1e-7)
    assert (np.abs(score[~kept]) <= 0.05).all()


def test_an_objective_that_outgrows_the_penalty_does_not_converge():
    def linear(points, _):
        return Derivatives(points.sum(axis=1), np.ones((1, 1)), np.zeros((1, 1, 1)))

    assert not solve(linear, "lasso", [0], [0.5])[1]


def test_the_climb_stops_short_of_the_floor():
    """The lasso moves 2 to 1, where the objective is -1/2."""
    objective = quadratic(np.eye(1), np.array([2.0]))
    assert solve(objective, "lasso", [0], [1], 2.0, floor=-0.6) == (pytest.approx([1]), True)
    assert solve(objective, "lasso", [0], [1], 2.0, floor=-0.4) == ([2], False)
