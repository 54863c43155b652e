"""A user's graph means what it means in pytensor."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.gradient import disconnected_grad, grad_scale
from pytensor.graph.replace import graph_replace

import modelspec as ms
from modelspec.backends.kernels.tiles import Grid, Operand, Reduction, row_sums
from modelspec.backends.lowering import compiled, dispatch
from modelspec.backends.lowering.summand import Summand
from modelspec.backends.lowering.vectorized import compile_rows

ORDERS = ((), (0,), (0, 1), (0, 1, 1))
SHARED = pytensor.shared(0.7)
NODES = np.array([-1.0, 0.25, 2.0])

# Each is finite on the real line.
IN_THE_LOOP = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: -a - 2 * b,
    lambda a, b: a / (1 + b**2),
    lambda a, b: (1 + a * a) ** pt.tanh(b),
    lambda a, b: pt.exp(-abs(a)) * pt.log1p(b * b),
    lambda a, b: pt.log(2 + pt.expm1(-a * a)) * pt.sqrt(1 + b * b),
    lambda a, b: pt.softplus(a) * pt.sigmoid(-b),
    lambda a, b: pt.maximum(a, b + 0.1) * pt.minimum(a, 0.3),
    lambda a, b: pt.clip(a, -0.5, 0.8) * b,
    lambda a, b: pt.switch((a > 0) & ~(b > 1), a * a, b),
    lambda a, b: pt.switch((a > 0) | np.False_, a, b * a),
    lambda a, b: pt.maximum(a, 0).astype("bool") * b + a,
    lambda a, b: (3 * a).astype("int64") * b,
    lambda a, b: ((a > 0) + (b > 0)) * a,
    lambda a, b: ((a > 0) * 100 + 100) * b / 100,
    lambda a, b: pt.floor(a / 0.3) * pt.sign(b) + a,
    lambda a, b: SHARED * a * b,
]
ELSEWHERE = [
    lambda a, b: pt.logaddexp(pt.tanh(a), b),
    lambda a, b: pt.erf(a) * pt.gammaln(1 + b * b),
    lambda a, b: pt.arctan2(a, 1 + b * b) + pt.sin(a),
    lambda a, b: a % 0.7 + b // 0.4,
    lambda a, b: ((a > 0) ^ (b > 0)) * a + pt.round(b),
    lambda a, b: ((5 * a).astype("int32") & 3) * b,
    lambda a, b: pt.log1mexp(-1 - a * a) * b,
    lambda a, b: pt.sum(pt.tanh(a * NODES + b)),
    lambda a, b: pt.as_tensor(NODES)[(a > 0).astype("int64")] * b,
    lambda a, b: pt.stack([a, b * a]).mean(),
    lambda a, b: disconnected_grad(a) * b + grad_scale(a, 2.0),
]


def by_pytensor(expression, inputs, arguments, orders=ORDERS):
    """Row by row, with no rewriting."""
    graphs = {(): expression}
    for order in orders[1:]:
        graphs[order] = pytensor.grad(graphs[order[:-1]], inputs[order[-1]], disconnected_inputs="ignore")
    mode = Mode(linker="py", optimizer=None)
    function = pytensor.function(inputs, list(graphs.values()), mode=mode, on_unused_input="ignore")
    return np.array([function(*row) for row in zip(*arguments, strict=True)], float).T


def random_graph(rng, last, operations):
    """`last` of two values that are each a random operation on what came before."""
    values = inputs = [pt.dscalar(), pt.dscalar()]
    for index in rng.integers(len(operations), size=2):
        values = [*values, operations[index](*(values[at] for at in rng.permutation(len(values))[:2]))]
    return last(values[-1] + inputs[0] / 3, values[-2] - inputs[1] / 7), inputs


@pytest.mark.parametrize("seed", range(len(IN_THE_LOOP + ELSEWHERE)))
def test_random_graphs_under_numpy(seed):
    rng = np.random.default_rng(seed)
    expression, inputs = random_graph(rng, (IN_THE_LOOP + ELSEWHERE)[seed], IN_THE_LOOP[:4] + ELSEWHERE[:4])
    arguments = rng.normal(size=(2, 12))
    ours = np.broadcast_arrays(*Summand(expression, inputs)(ORDERS, *arguments))
    np.testing.assert_allclose(ours, by_pytensor(expression, inputs, arguments), rtol=1e-7, atol=1e-9)


def test_random_graphs_in_the_compiled_loop():
    """One loop holds the sum of all the graphs, since each loop takes seconds to compile."""
    rng = np.random.default_rng(0)
    arguments, inputs, total, expected = rng.normal(size=(2, 12)), [pt.dscalar(), pt.dscalar()], 0.0, 0.0
    for last in IN_THE_LOOP:
        expression, own = random_graph(rng, last, IN_THE_LOOP[:3] + IN_THE_LOOP[-6:])
        total += graph_replace(expression, dict(zip(own, inputs, strict=True)))
        expected += by_pytensor(expression, own, arguments)
    program, rows = Summand(total, inputs).program(ORDERS), dispatch.SMALLEST_LOOP
    operands = [Operand(np.resize(each, (1, 1, rows)), np.ones((1, 1, 1))) for each in arguments]
    assert compiled.plan(program, tuple(each.axes for each in operands)) is not None
    with dispatch.pinned(compiled=True):
        sums = row_sums(program, operands, [Reduction(k, np.ones((1, 1))) for k in range(4)], Grid(rows, 1))
    np.testing.assert_allclose([each[0, 0, :12] for each in sums], expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    ("function", "argument", "value"),
    [
        (lambda x: pt.exp(x > 0), 1.0, np.e),
        (lambda x: pt.sigmoid(x > 0), 1.0, 1 / (1 + np.exp(-1))),
        (lambda x: x.astype("float32"), 0.1, float(np.float32(0.1))),
        (lambda x: x.astype("int32"), -2.7, -2),
        (lambda x: pt.floor(x / 49), 49.0, 1),
        (lambda x: x / 10 > 0.3, 3.0, 0),
        (lambda x: x * np.array([2.0]), 3.0, 6),
    ],
)
def test_exact_values(function, argument, value):
    x = pt.dscalar()
    assert Summand(function(x), [x]).value(np.array([argument])) == pytest.approx(value, rel=1e-15)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * NODES, "one number for a row"),
        (lambda x: x * pt.dscalar("loose"), "loose, which has no value"),
        (
            lambda x: x * pt.random.normal(rng=pytensor.shared(np.random.default_rng()), return_next_rng=True)[1],
            "cannot draw random numbers",
        ),
        (lambda x: x * pt.as_tensor(NODES)[x.astype("int64")], "could not compute .* out of bounds"),
        (lambda x: pt.jv(x, 1.0), "no derivative of"),
    ],
)
def test_what_has_no_value_or_no_derivative_is_named(function, message):
    x = pt.dscalar()
    with pytest.raises(ms.UsageError, match=message):
        Summand(function(x), [x])(((0,),), 5.0)


def counts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    return pd.DataFrame({"x": x, "n": rng.poisson(np.exp(0.5 + x / 3))})


def test_a_cast_in_a_family():
    family = ms.Family("any", lambda y, mean, _: y.astype("bool") * mean.log - mean.value, ("log",), "count")
    fit = ms.fit("n ~ 1 | family(any)", counts(), extensions=[family])
    assert fit.coef.iloc[0] == pytest.approx(np.log((counts().n > 0).mean()))


def test_each_fit_reads_a_shared_variable_afresh():
    exposures = pytensor.shared(np.array([0.5, 0.5]))
    family = ms.Family("rate", lambda y, mean, _: y * mean.log - pt.sum(exposures * mean.value), ("log",), "count")
    for total in (1.0, 4.0):
        exposures.set_value(np.full(2, total / 2))
        fit = ms.fit("n ~ 1 | family(rate)", counts(), extensions=[family])
        assert fit.coef.iloc[0] == pytest.approx(np.log(counts().n.mean() / total))


def test_threads_share_compiled_moments():
    functions, rows = compile_rows(lambda theta, y, x: pt.exp(theta * y) - x, 1, 1, 1), np.ones((20_000, 1))
    thetas = np.linspace(0, 1, 200)
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda theta: functions.values(np.array([theta]), rows, rows)[-1, 0], thetas))
    np.testing.assert_allclose(values, np.expm1(thetas))


FITS = """
import pytensor.tensor as pt
import modelspec as ms

data = ms.example_data("continuous").assign(b=lambda d: (d.y > d.y.median()).where(d.y.notna()).astype(float))
moments = ms.Moments(lambda theta, y, x: pt.stack([y[0] - 0.1 * theta[0]]), {"tenfold": 0.0})
for fit in (
    ms.fit("y ~ 1 | propensity(u1)", data, moments=moments),
    ms.fit("y ~ u1 + z | propensity(u1) | method(el)", data),
    ms.fit("b ~ u1 + z | family(binomial, link=probit)", data),
    ms.fit("y ~ u1 + u2 + z | penalty(scad, outcome=0.3)", data),
):
    print(fit.coef.tolist(), fit.se.tolist())
"""


def test_floatx_changes_no_digit():
    single, double = (
        subprocess.check_output([sys.executable, "-c", FITS], env=os.environ | {"PYTENSOR_FLAGS": f"floatX={each}"})
        for each in ("float32", "float64")
    )
    assert single == double
