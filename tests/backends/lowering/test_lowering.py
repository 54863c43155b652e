"""Both lowerings against pytensor's own evaluation of pytensor's own derivatives."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from scipy import special

from modelspec.backends.kernels.tiles import Grid, Operand, Reduction, row_sums
from modelspec.backends.lowering import compiled, dispatch
from modelspec.backends.lowering.summand import Summand
from modelspec.graphs.densities import Categorical, Linked, row_summand
from modelspec.graphs.registry import Registry

REGISTRY = Registry.extended()
DENSITIES = {
    f"{family.name}-{link}": Linked(family, REGISTRY.links[link])
    for family in REGISTRY.families.values()
    for link in family.links
}
SIZES = np.array([0.0, 1e-300, 1e-9, 0.3, 0.88, 1.0, 2.5, 8.0, 37.0, 41.0, 120.0, 299.0, 700.0, 800.0])
RESPONSES = {
    "binary": [0, 1],
    "real": [-1e6, 0, 0.7],
    "count": [0, 3, 1e5],
    "positive": [1e-9, 0.7, 1e6],
    "ordinal": [0, 1],
}


def by_pytensor(summand, orders, *arguments):
    variables = [pt.dvector() for _ in arguments]
    graphs = [summand.graph(*variables, order=order) for order in orders]
    function = pytensor.function(variables, graphs, mode=Mode(linker="py", optimizer=None), on_unused_input="ignore")
    with np.errstate(all="ignore"):
        return function(*arguments)


def assert_same(ours, theirs, rtol=1e-9):
    """Wherever pytensor's answer is a number, up to the rounding of the terms that cancel in it."""
    known = np.abs(theirs) < 1e300
    assert known.mean() > 0.7
    np.testing.assert_allclose(np.broadcast_to(ours, known.shape)[known], theirs[known], rtol=rtol, atol=1e-9)


def extremes(density):
    axes = [np.r_[-SIZES, SIZES], [-3.0, 0.0, 2.0], np.array(RESPONSES[density.family.support], dtype=float)]
    predictor, dispersion, response = (each.ravel() for each in np.meshgrid(*axes))
    return [*[predictor, dispersion][: density.size], response]


@pytest.mark.parametrize("density", DENSITIES.values(), ids=DENSITIES)
def test_numpy_equals_pytensor(density):
    orders = ((), (0,), (0, 0), (1,), (0, 1), (1, 1))[: 3 * density.size]
    summand, arguments = row_summand(density), extremes(density)
    for order, ours, theirs in zip(
        orders, summand(orders, *arguments), by_pytensor(summand, orders, *arguments), strict=True
    ):
        assert_same(ours, theirs, 1e-9 if len(order) < 2 else 1e-4)


def test_the_compiled_loop_equals_pytensor():
    """One loop holds every density, since each loop takes seconds to compile. The slope in its weight is its value."""
    rows, orders, operands, expected = dispatch.SMALLEST_LOOP, [], [], []
    inputs, total = [], 0.0
    for density in DENSITIES.values():
        summand, at = row_summand(density), len(inputs)
        predictor, *rest = arguments = [np.resize(each, rows) for each in extremes(density)]
        weight, *own = (pt.dscalar() for _ in range(len(arguments) + 1))
        total += weight * summand.graph(*own)
        inputs += [weight, *own]
        orders += [(at,), (at + 1,), (at + 1, at + 1)]
        operands += [Operand(np.ones((1, 1))), Operand(predictor[None, None], np.ones((1, 1, 1)))]
        operands += [Operand(each[None]) for each in rest]
        expected += by_pytensor(summand, ((), (0,), (0, 0)), *arguments)
    program = Summand(total, inputs).program(tuple(orders))
    assert compiled.plan(program, tuple(each.axes for each in operands)) is not None
    with dispatch.pinned(compiled=True):
        sums = row_sums(program, operands, [Reduction(k, np.ones((1, 1))) for k in range(len(orders))], Grid(rows, 1))
    for order, ours, theirs in zip(orders, sums, expected, strict=True):
        assert_same(ours[0, 0], np.broadcast_to(theirs, rows), 1e-8 if len(order) < 2 else 1e-3)


WIDE = np.r_[np.logspace(-320, 308, 700), np.linspace(0, 3, 700), np.inf, np.nan]


@pytest.mark.parametrize(
    ("name", "reference", "values", "tolerance"),
    [
        ("exp", np.exp, np.r_[np.linspace(-708, 709, 2000), -1e300, -np.inf, 1e300, np.inf, np.nan], 6e-16),
        ("log1p_unit", np.log1p, WIDE[(WIDE <= 1) & (WIDE > 1e-300)], 6e-16),
        ("log", np.log, np.r_[WIDE, -1.0], 6e-16),
        ("log1p", np.log1p, np.r_[WIDE, -WIDE], 1e-15),
        ("expm1", np.expm1, np.r_[WIDE, -WIDE], 1e-15),
        ("erfcx", special.erfcx, np.r_[WIDE[~(WIDE > 1e300)], -WIDE], 1e-13),
    ],
)
def test_vector_functions_keep_their_digits(name, reference, values, tolerance):
    from modelspec.backends.lowering import vector_math

    with np.errstate(all="ignore"):
        np.testing.assert_allclose(list(map(getattr(vector_math, name), values)), reference(values), rtol=tolerance)


def test_operations_that_users_may_write():
    x, y = pt.dscalar(), pt.dscalar()
    expression = (
        pt.clip(x, -1, 2) ** 3 * (1 + (x > 0) + (y > 0) - (x > y))
        + pt.abs(x - y) ** 2.5 / (1 + y**2)
        + pt.tanh(pt.maximum(x, y)) * pt.erf(x) * (1 + x * x) ** y
    )
    summand, orders = Summand(expression, [x, y]), ((), (0,), (1,), (0, 1), (0, 0, 1))
    arguments = np.random.default_rng(0).normal(0, 1.5, (2, 50))
    for ours, theirs in zip(summand(orders, *arguments), by_pytensor(summand, orders, *arguments), strict=True):
        assert_same(ours, theirs)


def test_a_branch_not_taken_may_be_infinite():
    x = pt.dscalar()
    assert Summand(pt.switch(x > 0, pt.sqrt(x), 2 * x), [x])(((0,), (0, 0)), np.zeros(1)) == (2, 0)


def test_a_long_chain_of_operations():
    predictors, response = [pt.dscalar() for _ in range(200)], pt.dscalar()
    summand = Summand(Categorical().log(response, predictors), predictors, [response])
    np.testing.assert_allclose(summand(((0,), (0, 1)), *np.zeros(201)), [-1 / 201, 1 / 201**2])
