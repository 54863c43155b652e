"""Runs graphs with pytensor's own Python linker: custom moments, and whatever we have no operation for."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.maker import function as compile_graph
from pytensor.compile.mode import Mode
from pytensor.configdefaults import config
from pytensor.gradient import grad
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError

_settings = threading.RLock()


@contextmanager
def double_precision() -> Iterator[None]:
    """Build graphs in float64 and with no C compiler, whatever the user's settings, which all threads share."""
    with _settings, config.change_flags(floatX="float64", warn_float64="ignore", cxx=""):
        yield


@double_precision()
def link(inputs: Sequence[Any], expression: Any, by_row: Sequence[Any]) -> Callable[..., Array]:
    """The expression as a function of `inputs`, of which those in `by_row` gain a first axis of rows.

    The result has that axis too, with length 1 where it is the same for all rows.
    """
    rows: dict[Any, Any] = {each: pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape)) for each in by_row}
    # Rewriting first removes ties to the data that are only about shape, so what is the same for all rows stays so.
    plain: Any = rewrite_graph(expression, include=("ShapeOpt", "canonicalize", "specialize"), clone=True)
    batched: Any = vectorize_graph(plain, rows) if rows else plain
    batched = batched if batched.ndim > expression.ndim else batched[None]
    # Whole-array NumPy calls: no compiler, and nothing fused into a Python loop over elements.
    mode = Mode(linker="py", optimizer="fast_run").excluding("fusion", "inplace", "cxx_only", "BlasOpt")
    function = compile_graph([rows.get(each, each) for each in inputs], batched, mode=mode, on_unused_input="ignore")
    storage = threading.Lock()  # a pytensor function keeps its arguments in itself while it runs

    def run(*arguments: Array) -> Array:
        with storage:
            return np.asarray(function(*arguments))

    return run


def derivative(expression: Any, variable: Any) -> Any:
    """Pytensor's derivative of one scalar in another."""
    try:
        return grad(expression, variable, disconnected_inputs="ignore")
    except (NotImplementedError, TypeError) as error:
        raise UsageError(
            f"pytensor has no derivative of {expression.owner.op} in a family, link or penalty. "
            f"Write it with functions that pytensor can differentiate. ({error})"
        ) from error


class Subgraph:
    """A scalar graph of scalar inputs as one elementwise operation. Shared variables are read at each call."""

    def __init__(self, inputs: Sequence[Any], output: Any) -> None:
        self.inputs, self.output = inputs, output
        self._partials: dict[int, Subgraph] = {}

    def partial(self, position: int) -> Subgraph:
        """Its derivative in one input."""
        if position not in self._partials:
            self._partials[position] = Subgraph(self.inputs, derivative(self.output, self.inputs[position]))
        return self._partials[position]

    @cached_property
    def _function(self) -> Callable[..., Array]:
        return link(self.inputs, self.output, self.inputs)

    def __call__(self, *arguments: Array | float) -> Array:
        """Its float64 values at arrays that broadcast."""
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        pairs = zip(arguments, self.inputs, strict=True)
        rows = [np.broadcast_to(value, shape).astype(each.dtype).ravel() for value, each in pairs]
        try:
            values = self._function(*rows)
        except (ValueError, IndexError, AssertionError, NotImplementedError) as error:
            reason = str(error).partition("\n")[0]
            raise UsageError(f"pytensor could not compute a family, link or penalty: {reason}") from error
        return np.broadcast_to(values, np.prod(shape, dtype=int)).astype(float).reshape(shape)
