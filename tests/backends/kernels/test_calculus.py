"""Each kernel's derivatives are assembled by hand from pytensor's scalar ones. Here they meet `pytensor.grad`."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from modelspec.backends.kernels.grids import Datum, LogSum, PairSum
from modelspec.backends.kernels.objectives import Constant, OnSubspace, Ridge, Weighted
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.kernels.slots import Slot
from modelspec.backends.kernels.softmax import Softmax
from modelspec.backends.kernels.stack import Block, Stack
from modelspec.backends.kernels.vectors import RowVector
from modelspec.backends.solvers.newton import maximize
from modelspec.backends.solvers.proximal import GroupPenalty, SmoothedPenalty
from modelspec.backends.solvers.saddle import Criterion, Quadratic, SecondStep, Tilted
from modelspec.graphs.densities import Linked, row_summand
from modelspec.graphs.likelihoods import Shape, node_exponent, node_summand, pair_summand
from modelspec.graphs.moments import empirical_tilt, exponential_tilt, summand
from modelspec.graphs.penalties import penalty_summand
from modelspec.graphs.registry import Registry

RNG, ROWS, SIZE, FIRST = np.random.default_rng(0), 40, 5, np.zeros(1, int)
X, V, Z = (RNG.normal(size=(ROWS, width)) for width in (2, 2, 3))
Y, WEIGHTS, POINT = RNG.normal(size=ROWS), RNG.dirichlet(np.full(ROWS, 9.0)), 0.2 * RNG.normal(size=SIZE)
ODD, LATE = np.arange(1, ROWS, 2), np.arange(30, ROWS)
REGISTRY = Registry.extended()
GAUSSIAN = Linked(REGISTRY.families["gaussian"], REGISTRY.links["identity"])
THETA = pt.dvector("theta")


def jacobian(vector, wrt, size):
    return pt.stack([pytensor.grad(vector[index], wrt) for index in range(size)])


def hessian(scalar, wrt, size=SIZE):
    return jacobian(pytensor.grad(scalar, wrt), wrt, size)


def evaluate(outputs, values):
    return pytensor.function(list(values), outputs, mode=pytensor.Mode("py", None))(*values.values())


def assert_same(ours, theirs, atol=1e-10):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.squeeze(one), other, atol=atol)


def curved(eta, gamma, scale, y):
    return pt.tanh(y - eta * pt.exp(scale)) / pt.sigmoid(gamma)


def logistic(gamma, y):
    return y * gamma - pt.softplus(gamma)


def vector(theta, y, x):
    return pt.stack([y[0] * pt.exp(theta[0] * x[0]) - theta[1], pt.sin(theta[1] * x[1] + theta[0])])


def stack():
    """Shared and scalar predictors, a derivative, interleaved rows, shared equations, and columns that hold θ."""
    columns = RowVector(vector, slice(0, 2), (Y[ODD, None], X[ODD]), np.array([2.0, 0.5]), np.array([1.0, 3.0]))
    gamma = Linear(V[ODD], 2, Y[ODD] / 3)
    blocks = [
        Block(summand(curved), [Linear(X[ODD], 0), gamma, Linear(None, 4)], [Y[ODD]], Z[ODD], ODD),
        Block(summand(logistic), [], [0.3, Y[LATE]], Z[LATE], LATE, continues=True),
        Block(summand(logistic), [Linear(V[:20], 2)], [(Y[:20] > 0) * 1.0], V[:20], np.arange(20), order=(0,)),
        Block(summand(pt_exp), [gamma], [], columns, ODD),
    ]
    return Stack(blocks, ROWS)


def pt_exp(gamma):
    return pt.exp(-gamma)


def test_a_stack():
    stacked, multipliers = stack(), RNG.normal(size=7)
    at, weights, graph = stacked(POINT[None]), stacked.arranged(WEIGHTS), stacked.graph(THETA)
    mean, tilts = pt.dot(weights, graph), pt.dot(graph, multipliers)
    expected = [
        graph,
        mean,
        jacobian(mean, THETA, 7),
        pytensor.grad(pt.dot(Y, tilts), THETA),
        hessian(pt.dot(weights, tilts), THETA),
    ]
    directional = Y[stacked.varying] @ at.directional(multipliers[None])[0]
    weights = weights[None]
    ours = [at.values, at.mean(weights), at.jacobian(weights), directional, at.curvature(multipliers[None], weights)]
    assert_same(ours, evaluate(expected, {THETA: POINT}))
    np.testing.assert_allclose(stacked.restored(at.values[0])[:20, 3:5] != 0, True)


def objectives():
    rows = RowSum(row_summand(GAUSSIAN), [Linear(np.column_stack([X, V]), 0, Y / 2), Linear(None, 4)], [Y])
    slots = [Slot.product(X, V, 0), Slot.product(None, None, 4)]
    shapes = (Shape(GAUSSIAN, (True, False), by_row=True),)
    nodes = LogSum(node_summand(shapes), node_exponent(shapes), slots, [Datum(Y, by_row=True)], 2, SIZE)
    own = Slot.product((X[:, :, None] * V[:, None]).reshape(ROWS, 4), None, 0)
    pairs = PairSum(pair_summand(shapes), [slots[0], own, slots[1]], [Y], [slice(0, 25), slice(25, ROWS)], 3, SIZE)
    penalty = GroupPenalty(penalty_summand(REGISTRY.penalties["mcp"]), np.array([0, 0, 1, 2, 2]), np.array([0.2, 0, 1]))
    plain = Weighted(rows, WEIGHTS[None])
    return {
        "rows": plain,
        "nodes": Weighted(nodes, WEIGHTS[None], WEIGHTS[None, ::-1]),
        "pairs": Weighted(pairs, WEIGHTS[None]),
        "softmax": Weighted(Softmax(Z, np.array([[0.0], [1.0], [3.0]]), np.arange(ROWS) % 3), WEIGHTS[None]),
        "gmm": Quadratic(stack(), WEIGHTS[None], RNG.normal(size=(6, 7))),
        "penalty": SmoothedPenalty(penalty, np.full(3, 1e-3)),
        "combined": OnSubspace(plain, RNG.normal(size=(5, 5)), POINT[None]) - Ridge(2.0, POINT / 2) + Constant(Y[:1]),
    }


@pytest.mark.parametrize("name", ["rows", "nodes", "pairs", "softmax", "gmm", "penalty", "combined"])
def test_an_objective_has_the_derivatives_of_its_graph(name):
    objective = objectives()[name]
    graph, at = objective.graph(THETA), objective(POINT[None], FIRST)
    expected = evaluate([graph, pytensor.grad(graph, THETA), hessian(graph, THETA)], {THETA: POINT})
    assert_same([at.value, at.gradient, at.hessian], expected)


@pytest.mark.parametrize("name", ["rows", "nodes", "pairs", "softmax"])
def test_the_gradient_alone_is_the_same(name):
    objective = OnSubspace(objectives()[name], RNG.normal(size=(5, 5)) / 3, POINT[None]) - Constant(Y[:1])
    assert_same([objective.gradient(POINT[None], FIRST)], objective(POINT[None], FIRST).gradient)


@pytest.mark.parametrize("name", ["rows", "nodes", "softmax"])
def test_a_sum_over_some_rows_is_one_with_zero_weights_elsewhere(name):
    whole = objectives()[name]
    own, *others = whole.weights
    taken = Weighted(whole.kernel.take(ODD), own[:, ODD], *others)(POINT[None], FIRST)
    zeroed = Weighted(whole.kernel, own * (np.arange(ROWS) % 2), *others)(POINT[None], FIRST)
    assert_same(list(vars(taken).values()), [each[0] for each in vars(zeroed).values()])


def instrumented():
    return Stack(
        [Block(summand(lambda eta, y: pt.tanh(y - eta)), [Linear(X, 0)], [Y + X[:, 0]], np.column_stack([X, Z]))], ROWS
    )


@pytest.mark.parametrize(
    "criterion", [Criterion(exponential_tilt(), logged=True), Criterion(empirical_tilt(), logged=False)]
)
def test_a_profile_over_the_multipliers(criterion):
    """At the inner minimum the gradient is the graph's, and the Hessian is the Schur complement of the graph's."""
    objective, point = (
        Tilted(criterion, instrumented(), WEIGHTS[None], np.zeros(5), lambda: np.eye(5)),
        np.array([0.8, 0.1]),
    )
    at, both = objective(point[None], FIRST), pt.dvector()
    graph = objective.graph(both[:2])
    (multipliers,) = (each for each in ancestors([graph]) if each.name == "multipliers")
    graph = clone_replace(graph, {multipliers: both[2:]})
    outputs = [graph, pytensor.grad(graph, both), hessian(graph, both, 7)]
    value, slope, curve = evaluate(outputs, {both: np.append(point, objective.multipliers)})
    profile = curve[:2, :2] - curve[:2, 2:] @ np.linalg.solve(curve[2:, 2:], curve[2:, :2])
    assert_same([at.value, np.append(at.gradient, np.zeros(5)), at.hessian], [value, slope, profile], 1e-6)


def test_the_scores_of_two_step_gmm_count_the_first_step():
    stacked = instrumented()

    def second_step(weights):
        first = Quadratic(stacked, weights[None], np.eye(5))
        objective = SecondStep(first, maximize(first, np.array([[1.0, 0.0]])).point)
        return objective, maximize(objective, objective.point).point

    objective, point = second_step(WEIGHTS)
    curvature, scores = objective.sensitivities(stacked(point))
    step = 1e-5 * (np.eye(ROWS)[3] - WEIGHTS)
    moved = (second_step(WEIGHTS + step)[1] - second_step(WEIGHTS - step)[1])[0] / 2
    np.testing.assert_allclose(-np.linalg.solve(curvature, step @ np.asarray(scores)), moved, rtol=1e-4)
