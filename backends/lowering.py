"""Lowers a scalar pytensor graph to a straight-line program, and that program to NumPy calls.

pytensor's own linkers take tens of seconds to compile an objective. The graphs here are small and elementwise, so a
list of operations serves, needs no compiler, and broadcasts over rows, pairs and replicates alike.
"""

import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError

INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "less": "<", "greater": ">", "less_equal": "<=",
    "greater_equal": ">=", "equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|",
}  # fmt: skip
_PASSED_ON = {"Second", "Identity", "DimShuffle", "SpecifyShape"}


@dataclass(frozen=True)
class Step:
    """`name = operation(*arguments)`. An argument is an input, an earlier step or a number."""

    name: str
    operation: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Program:
    """Steps in the order they run."""

    inputs: tuple[str, ...]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]

    def __hash__(self) -> int:
        return hash((self.inputs, len(self.steps), self.outputs))


def prune(inputs: Iterable[str], steps: Sequence[Step], outputs: Iterable[str]) -> Program:
    """The program made of only those steps that the outputs need."""
    inputs, outputs = tuple(inputs), tuple(outputs)
    needed, kept = set(outputs), []
    for step in reversed(steps):
        if step.name in needed and step.name not in inputs:
            needed.update(step.arguments)
            kept.append(step)
    return Program(inputs, tuple(reversed(kept)), outputs)


def is_number(name: str) -> bool:
    """Whether an argument is a literal."""
    return name.startswith("(")


def _number(value: float) -> str:
    return f"({float(value) + 0.0!r})"


ZERO, ONE, MINUS_ONE = _number(0), _number(1), _number(-1)


def _function(operation: str) -> Callable[..., Any]:
    module, _, name = {"log1p_unit": "log1p"}.get(operation, operation).rpartition(".")
    if name == "polygamma":
        polygamma = importlib.import_module(module).polygamma
        return lambda order, value: polygamma(int(order), value)
    function: Callable[..., Any] = getattr(importlib.import_module(module or "numpy"), name)
    return function


class _Builder:
    """Collects steps, computing each distinct one once and dropping those that change nothing."""

    def __init__(self) -> None:
        self.steps: dict[tuple[str, tuple[str, ...]], Step] = {}
        self.negated: dict[str, str] = {}

    def emit(self, operation: str, *arguments: str) -> str:
        if all(map(is_number, arguments)):
            return _number(_function(operation)(*(float(argument[1:-1]) for argument in arguments)))
        if operation in ("add", "multiply"):
            arguments = tuple(sorted(arguments))  # a number sorts first
        if (simpler := self._simplify(operation, arguments)) is not None:
            return simpler
        step = self.steps.setdefault((operation, arguments), Step(f"t{len(self.steps)}", operation, arguments))
        if operation == "negative":
            self.negated[step.name] = arguments[0]
        return step.name

    def _simplify(self, operation: str, arguments: tuple[str, ...]) -> str | None:
        first, last = arguments[0], arguments[-1]
        if (operation, first) in (("add", ZERO), ("multiply", ONE)):
            return last
        if (operation, last) == ("subtract", ZERO) or (operation, first) == ("multiply", ZERO):
            return first
        if operation == "negative" and first in self.negated:
            return self.negated[first]
        if operation == "abs" and first in self.negated:
            return self.emit("abs", self.negated[first])
        if operation == "multiply":
            # Signs move outward, where they cancel and let equal products be found.
            if first == MINUS_ONE:
                return self.emit("negative", last)
            for one, other in ((first, last), (last, first)):
                if one in self.negated:
                    return self.emit("negative", self.emit("multiply", self.negated[one], other))
        if operation == "add":
            for one, other in ((first, last), (last, first)):
                if one in self.negated:
                    return self.emit("subtract", other, self.negated[one])
        return None

    def node(self, op: Any, arguments: list[str]) -> str:
        scalar = getattr(op, "scalar_op", op)
        kind = type(scalar).__name__
        if kind in _PASSED_ON:
            return arguments[-1]
        if kind == "Cast":
            return self.emit("float64", *arguments)
        if kind in ("Softplus", "Sigmoid"):
            return self._logistic(kind, arguments[0])
        if kind == "TriGamma":
            return self.emit("scipy.special.polygamma", ONE, *arguments)
        if getattr(scalar, "nfunc_spec", None) is None:
            raise UsageError(
                f"The pytensor operation {op} cannot be used in a family, link or penalty. "
                "Write it with elementwise arithmetic and functions such as exp, log, softplus, gammaln and switch."
            )
        operation = scalar.nfunc_spec[0]
        if operation == "true_divide":
            return self.emit("multiply", arguments[0], self.emit("reciprocal", self.emit("float64", arguments[1])))
        if operation == "square":
            return self.emit("multiply", arguments[0], arguments[0])
        if operation in ("add", "multiply"):
            result = arguments[0]
            for argument in arguments[1:]:
                result = self.emit(operation, result, argument)
            return result
        return self.emit(operation, *arguments)

    def _logistic(self, kind: str, value: str) -> str:
        """Softplus and sigmoid of ±x, all from one exp(-|x|), which cannot overflow."""
        small = self.emit("exp", self.emit("negative", self.emit("abs", value)))
        if kind == "Softplus":
            return self.emit("add", self.emit("maximum", value, ZERO), self.emit("log1p_unit", small))
        large = self.emit("reciprocal", self.emit("add", ONE, small))
        return self.emit("where", self.emit("greater", value, ZERO), large, self.emit("multiply", small, large))


def lower(inputs: Sequence[Variable[Any, Any]], outputs: Sequence[Variable[Any, Any]]) -> Program:
    """The program that computes scalar `outputs` from scalar `inputs`."""
    names = {variable: f"x{index}" for index, variable in enumerate(inputs)}
    builder = _Builder()

    def name(variable: Variable[Any, Any]) -> str:
        return _number(variable.data) if isinstance(variable, Constant) else names[variable]

    with np.errstate(all="ignore"):
        for node in toposort(outputs, blockers=inputs):
            names[node.outputs[0]] = builder.node(node.op, [name(argument) for argument in node.inputs])
    return prune(map(name, inputs), list(builder.steps.values()), map(name, outputs))


@cache
def numpy_function(program: Program) -> Callable[..., tuple[Array, ...]]:
    """The program as a function of arrays that broadcast. An output has only the axes that it depends on."""
    scope: dict[str, Any] = {"inf": math.inf, "nan": math.nan, "asarray": np.asarray}
    last_use = {argument: step.name for step in program.steps for argument in step.arguments}
    lines = [f"def run({', '.join(program.inputs)}):"]
    for step in program.steps:
        if step.operation in INFIX:
            expression = f" {INFIX[step.operation]} ".join(step.arguments)
        else:
            function = step.operation.replace(".", "_")
            scope[function] = _function(step.operation)
            expression = f"{function}({', '.join(step.arguments)})"
        # Freeing a temporary at once lets the next one reuse memory that is still in the cache.
        dead = {name for name in step.arguments if last_use[name] == step.name and name.startswith("t")}
        lines += [f"    {step.name} = {expression}", *(f"    del {name}" for name in dead - set(program.outputs))]
    lines.append(f"    return ({''.join(f'asarray({name}), ' for name in program.outputs)})")
    exec("\n".join(lines), scope)  # noqa: S102 - names of operations and numbers only: no user's text reaches here
    run: Callable[..., tuple[Array, ...]] = np.errstate(all="ignore")(scope["run"])
    return run
