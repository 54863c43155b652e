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
    "greater_equal": ">=", "equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|",
}  # fmt: skip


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


def implementation(operation: str) -> Callable[..., Any]:
    """The NumPy or SciPy function of this name."""
    module, _, name = {"log1p_unit": "log1p"}.get(operation, operation).rpartition(".")
    if name == "polygamma":
        polygamma = importlib.import_module(module).polygamma
        return lambda order, value: polygamma(int(order), value)
    function: Callable[..., Any] = getattr(importlib.import_module(module or "numpy"), name)
    return function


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
            scope[function] = implementation(step.operation)
            expression = f"{function}({', '.join(step.arguments)})"
        # Freeing a temporary at once lets the next one reuse memory that is still in the cache.
        dead = {name for name in step.arguments if last_use[name] == step.name and name.startswith("t")}
        lines += [f"    {step.name} = {expression}", *(f"    del {name}" for name in dead - set(program.outputs))]
    lines.append(f"    return ({''.join(f'asarray({name}), ' for name in program.outputs)})")
    exec("\n".join(lines), scope)  # noqa: S102 - names of operations and numbers only: no user's text reaches here
    run: Callable[..., tuple[Array, ...]] = np.errstate(all="ignore")(scope["run"])
    return run
