"""Compiles a vector function of one row, with its derivatives, to functions of all rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad, jacobian
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.shape import specify_shape

from modelspec.backends.arrays import Array
from modelspec.backends.lowering.linked import double_precision, link
from modelspec.errors import UsageError


@dataclass(frozen=True)
class RowFunction:
    """g(θ, y_i, x_i) with its derivatives in θ. A result has one row where it is the same for all."""

    values: Callable[[Array, Array, Array], Array]  # (n, m)
    jacobian: Callable[[Array, Array, Array], Array]  # (n, m, p)
    hessian: Callable[[Array, Array, Array, Array], Array]  # of λᵀg, which it takes last: (n, p, p)


@double_precision()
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
@double_precision()
def compile_rows(function: Callable[[Any, Any, Any], Any], parameters: int, outcomes: int, columns: int) -> RowFunction:
    """Compile for these lengths of θ, y and x."""
    theta, y, x = (pt.tensor(shape=(size,)) for size in (parameters, outcomes, columns))
    moments = _expression(function, theta, y, x)
    values = link([theta, y, x], moments, [y, x])
    try:
        with np.errstate(all="ignore"):
            size = values(np.ones(parameters), np.ones((1, outcomes)), np.ones((1, columns))).shape[1]
    except (ValueError, IndexError, AssertionError) as error:
        raise UsageError(f"The moments could not be computed: {str(error).splitlines()[0]}") from error
    moments, multipliers = specify_shape(moments, size), pt.tensor(shape=(size,))
    slope = grad(pt.sum(moments * multipliers), theta, disconnected_inputs="ignore")
    first, second = (jacobian(each, theta, vectorize=True, disconnected_inputs="ignore") for each in (moments, slope))
    return RowFunction(values, link([theta, y, x], first, [y, x]), link([theta, y, x, multipliers], second, [y, x]))
