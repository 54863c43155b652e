"""A straight-line program of elementwise operations, and that program as NumPy calls.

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

from modelspec.backends.arrays import Array

INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "less": "<", "greater": ">", "less_equal": "<=",
    "greater_equal": ">=", "equal": "==", "not_equal": "!=",
}  # fmt: skip

# The name of a NumPy or SciPy function, `as_<dtype>` for a cast, or an elementwise function itself.
type Operation = str | Callable[..., Any]


@dataclass(frozen=True)
class Step:
    """`name = operation(*arguments)`. An argument is an input, an earlier step or a number."""

    name: str
    operation: Operation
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


def implementation(operation: Operation) -> Callable[..., Any]:
    """The function of arrays that does this operation."""
    if not isinstance(operation, str):
        return operation
    if operation.startswith("as_"):  # the value that the type can hold, as a float64. Integers wrap round.
        dtype = operation.removeprefix("as_")
        return lambda value: np.asarray(value).astype("int64" if "int" in dtype else dtype).astype(dtype).astype(float)
    module, _, name = {"log1p_unit": "log1p"}.get(operation, operation).rpartition(".")
    function: Callable[..., Any] = getattr(importlib.import_module(module or "numpy"), name)
    return function


@cache
def numpy_function(program: Program) -> Callable[..., tuple[Array, ...]]:
    """The program as a function of arrays that broadcast. An output has only the axes that it depends on."""
    scope: dict[str, Any] = {"inf": math.inf, "nan": math.nan, "asarray": np.asarray}
    last_use = {argument: step.name for step in program.steps for argument in step.arguments}
    lines = [f"def run({', '.join(program.inputs)}):"]
    for step in program.steps:
        if isinstance(step.operation, str) and step.operation in INFIX:
            expression = f" {INFIX[step.operation]} ".join(step.arguments)
        else:
            scope[f"to_{step.name}"] = implementation(step.operation)
            expression = f"to_{step.name}({', '.join(step.arguments)})"
        # Freeing a temporary at once lets the next one reuse memory that is still in the cache.
        dead = {name for name in step.arguments if last_use[name] == step.name and name.startswith("t")}
        lines += [f"    {step.name} = {expression}", *(f"    del {name}" for name in dead - set(program.outputs))]
    lines.append(f"    return ({''.join(f'asarray({name}), ' for name in program.outputs)})")
    exec("\n".join(lines), scope)  # noqa: S102 - names of operations and numbers only: no user's text reaches here
    run: Callable[..., tuple[Array, ...]] = np.errstate(all="ignore")(scope["run"])
    return run
