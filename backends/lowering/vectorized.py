"""Compiles a vector function of one row, with its derivatives, to functions of all rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.maker import function as compile_graph
from pytensor.compile.mode import Mode
from pytensor.configdefaults import config
from pytensor.gradient import grad, jacobian
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.shape import specify_shape

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError


@dataclass(frozen=True)
class RowFunction:
    """g(θ, y_i, x_i) with its derivatives in θ. A result has one row where it is the same for all."""

    values: Callable[[Array, Array, Array], Array]  # (n, m)
    jacobian: Callable[[Array, Array, Array], Array]  # (n, m, p)
    hessian: Callable[[Array, Array, Array, Array], Array]  # of λᵀg, which it takes last: (n, p, p)


def over_rows(function: Callable[[Any, Any, Any], Any], theta: Any, outcomes: Array, columns: Array) -> Any:
    """The graph of g for every row, (n, m)."""
    y, x = pt.tensor(shape=outcomes.shape[1:]), pt.tensor(shape=columns.shape[1:])
    return vectorize_graph(_expression(function, theta, y, x), {y: pt.as_tensor(outcomes), x: pt.as_tensor(columns)})


def _expression(function: Callable[[Any, Any, Any], Any], theta: Any, y: Any, x: Any) -> Any:
    try:
        expression = pt.as_tensor(function(theta, y, x))
    except (TypeError, ValueError, IndexError) as error:
        raise UsageError(f"The moments could not be built from pytensor vectors: {error}") from error
    if expression.ndim != 1:
        raise UsageError(f"The moments of one row must be a vector, and these have {expression.ndim} axes.")
    return expression


@lru_cache(maxsize=16)
def compile_rows(function: Callable[[Any, Any, Any], Any], parameters: int, outcomes: int, columns: int) -> RowFunction:
    """Compile for these lengths of θ, y and x."""
    theta, y, x = (pt.tensor(shape=(size,)) for size in (parameters, outcomes, columns))
    rows: dict[Any, Any] = {each: pt.tensor(shape=(None, *each.type.shape)) for each in (y, x)}
    # Whole-array NumPy calls: no compiler, and nothing fused into a Python loop over elements.
    mode = Mode(linker="py", optimizer="fast_run").excluding("fusion", "inplace", "cxx_only", "BlasOpt")

    def build(expression: Any, *extra: Any) -> Callable[..., Array]:
        # Rewriting first removes ties to the data that are only about shape, so what is the same for all rows stays so.
        plain: Any = rewrite_graph(expression, include=("ShapeOpt", "canonicalize", "specialize"))
        batched: Any = vectorize_graph(plain, rows)
        batched = batched if batched.ndim > expression.ndim else batched[None]
        inputs = [theta, *rows.values(), *extra]
        compiled: Callable[..., Array] = compile_graph(inputs, batched, mode=mode, on_unused_input="ignore")
        return compiled

    with config.change_flags(cxx=""):
        moments = _expression(function, theta, y, x)
        values = build(moments)
        try:
            with np.errstate(all="ignore"):
                size = values(np.ones(parameters), np.ones((1, outcomes)), np.ones((1, columns))).shape[1]
        except (ValueError, IndexError, AssertionError) as error:
            raise UsageError(f"The moments could not be computed: {str(error).splitlines()[0]}") from error
        moments, multipliers = specify_shape(moments, size), pt.tensor(shape=(size,))
        slope = grad(pt.sum(moments * multipliers), theta, disconnected_inputs="ignore")
        first, second = (
            jacobian(each, theta, vectorize=True, disconnected_inputs="ignore") for each in (moments, slope)
        )
        return RowFunction(values, build(first), build(second, multipliers))
