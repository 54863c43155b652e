"""One term of an objective, as a scalar pytensor graph, with the derivatives that pytensor takes of it."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache, wraps
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.variable import TensorVariable

from modelspec.backends.arrays import Array
from modelspec.backends.lowering.linked import derivative, double_precision
from modelspec.backends.lowering.program import Program, numpy_function
from modelspec.backends.lowering.tracing import Order, lower
from modelspec.errors import UsageError

type Tensor = TensorVariable[Any, Any]

_LOWERING = threading.RLock()  # the threads of one sum all ask for the same program at once


class Summand:
    """A scalar function whose first inputs are linear predictors and whose other inputs are data."""

    def __init__(self, expression: Any, predictors: Sequence[Tensor], data: Sequence[Tensor] = ()) -> None:
        expression = pt.as_tensor(expression)
        if not all(expression.type.broadcastable):
            raise UsageError(
                f"A family, link or penalty must give one number for a row, not an array of shape "
                f"{expression.type.shape}. Sum it, or take one element."
            )
        self.expression: Tensor = expression.squeeze()
        self.predictors = list(predictors)
        self.inputs = [*predictors, *data]
        self._programs: dict[tuple[Order, ...], Program] = {}
        self.recipe: tuple[Callable[..., Summand], tuple[Hashable, ...]]

    def __reduce__(self) -> Any:
        return self.recipe

    def program(self, orders: tuple[Order, ...]) -> Program:
        """The program with one output for each of these derivatives."""
        if orders not in self._programs:
            with _LOWERING:
                self._programs[orders] = self._programs.get(orders) or lower(self.inputs, self.expression, orders)
        return self._programs[orders]

    def __call__(self, orders: tuple[Order, ...], *arguments: Array | float) -> tuple[Array, ...]:
        """These derivatives at arrays that broadcast. The order (0, 1) is ∂²/∂η₀∂η₁, and () is the value."""
        return numpy_function(self.program(orders))(*arguments)

    def value(self, *arguments: Array | float) -> Array:
        """The function itself at arrays that broadcast."""
        return self(((),), *arguments)[0]

    @double_precision()
    def graph(self, *arguments: Any, order: Order = ()) -> Tensor:
        """The same expression on tensors that broadcast, for the graph of a whole objective."""
        expression: Any = self.expression
        for position in order:
            expression = derivative(expression, self.predictors[position])
        replacements: dict[Any, Any] = dict(zip(self.inputs, map(pt.as_tensor, arguments), strict=True))
        result: Any = vectorize_graph(expression, replacements)
        return result  # type: ignore[no-any-return]


def built_once(builder: Callable[..., Summand]) -> Callable[..., Summand]:
    """Build a summand once a process, and pickle it as the call that builds it."""

    @wraps(builder)
    @cache
    @double_precision()
    def build(*arguments: Hashable) -> Summand:
        summand = builder(*arguments)
        summand.recipe = (build, arguments)
        return summand

    return build
