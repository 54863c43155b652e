"""One term of an objective, as a scalar pytensor graph, with the derivatives that pytensor takes of it."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, wraps
from typing import Any, TypeAlias

import pytensor
from pytensor.tensor.variable import TensorVariable

from modelspec.backends.arrays import Array
from modelspec.backends.lowering import Program, lower, numpy_function

Tensor: TypeAlias = TensorVariable[Any, Any]

# A derivative, as the positions of the inputs it is taken in: () is the value, (0, 1) a second derivative.
Order: TypeAlias = tuple[int, ...]


class Summand:
    """A scalar function whose first inputs are linear predictors and whose other inputs are data."""

    def __init__(self, expression: Tensor, predictors: Sequence[Tensor], data: Sequence[Tensor] = ()) -> None:
        self.predictors = list(predictors)
        self.inputs = [*predictors, *data]
        self._graphs: dict[Order, Tensor] = {(): expression}
        self._programs: dict[tuple[Order, ...], Program] = {}
        self.recipe: tuple[Callable[..., Summand], tuple[Hashable, ...]]

    def __reduce__(self) -> Any:
        return self.recipe

    def derivative(self, order: Order) -> Tensor:
        """The graph of one derivative."""
        order = tuple(sorted(order))
        if order not in self._graphs:
            parent = order[:-1]
            gradients: Any = pytensor.grad(self.derivative(parent), self.predictors, disconnected_inputs="ignore")
            for position, gradient in enumerate(gradients):
                self._graphs[*parent, position] = gradient
        return self._graphs[order]

    def program(self, orders: tuple[Order, ...]) -> Program:
        """The program with one output for each of these derivatives."""
        if orders not in self._programs:
            self._programs[orders] = lower(self.inputs, [self.derivative(order) for order in orders])
        return self._programs[orders]

    def __call__(self, orders: tuple[Order, ...], *arguments: Array | float) -> tuple[Array, ...]:
        """These derivatives at arrays that broadcast."""
        return numpy_function(self.program(orders))(*arguments)

    def graph(self, *arguments: Any, order: Order = ()) -> Tensor:
        """The same expression on tensors that broadcast, for the graph of a whole objective."""
        replacements = dict(zip(self.inputs, map(pytensor.tensor.as_tensor, arguments), strict=True))
        result: Any = pytensor.graph.vectorize_graph(self.derivative(order), replacements)
        return result  # type: ignore[no-any-return]


def built_once(builder: Callable[..., Summand]) -> Callable[..., Summand]:
    """Build a summand once a process, and pickle it as the call that builds it."""

    @wraps(builder)
    @cache
    def build(*arguments: Hashable) -> Summand:
        summand = builder(*arguments)
        summand.recipe = (build, arguments)
        return summand

    return build
