"""Lowers a program to one vectorized numba loop over tiles of a grid, cached on disk."""

import contextlib
import hashlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from modelspec.backends.program import INFIX, Program, is_number, prune

TILE = 128
# One scratch array holds every buffer at a fixed distance, which lets LLVM prove that they do not overlap.
# The distance is no power of two, so that the buffers fall in different cache sets.
_STRIDE = TILE + 8

_EXPRESSIONS = {
    **{operation: f"{{0}} {symbol} {{1}}" for operation, symbol in INFIX.items()},
    **{name: f"{name}({{0}})" for name in ("abs", "exp", "log1p_unit")},
    **{name: f"np.{name}({{0}})" for name in ("log", "log1p", "expm1", "sqrt", "tanh", "sign", "float64")},
    "negative": "-{0}",
    "reciprocal": "1.0 / {0}",
    "power": "{0} ** {1}",
    "maximum": "{1} if {0} < {1} else {0}",
    "minimum": "{1} if {0} > {1} else {0}",
    "where": "{1} if {0} else {2}",
}

_TEMPLATE = """\
from math import inf, nan
import numpy as np
from numba import njit
from modelspec.backends.vector_math import exp, inner, log1p_unit

@njit("void(i8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], i8[::1], f8[:, ::1], i8[:, ::1], f8[:, ::1])",
      nogil=True, cache={cached}, fastmath={{"contract"}}, error_model="numpy")
def loop(tiles, rows, columns, lefts, rights, owners, factors, sources, sums):
    scratch = np.zeros({size})
    for tile in range(len(tiles)):
        first, last = tiles[tile, 0], tiles[tile, 1]
        count = min(last - first, {tile})
        for k in range(len(rows)):
            target, source = scratch[({products} + k) * {stride}:], rows[k, first:last]
            for i in range(count):
                target[i] = source[i]
        for j in range(tiles[tile, 2], tiles[tile, 3]):
            for i in range({products} * {stride}):
                scratch[i] = 0.0
            for k in range(len(lefts)):
                target, source, factor = scratch[owners[k] * {stride}:], lefts[k, first:last], rights[k, j]
                for i in range(count):
                    target[i] += source[i] * factor
{columns}
            for i in range(count):
{body}
            for k in range(len(factors)):
                target, source, factor = sums[k, first:last], scratch[({results} + sources[0, k]) * {stride}:], factors[k, j]
                for i in range(count):
                    target[i] += source[i] * factor
            if tiles[tile, 4]:
                for k in range(len(factors)):
                    sums[k, j] += inner(factors[k, first:last], scratch[({results} + sources[1, k]) * {stride}:])
"""  # noqa: E501

ROW, COLUMN = 1, 2  # the axes that a value varies along, as bits


@dataclass(frozen=True)
class Plan:
    """A program cut in three: what varies by row alone, by column alone, and the loop over what is left."""

    by_row: Program
    by_column: Program
    body: Program


@cache
def plan(program: Program, kinds: tuple[int, ...]) -> Plan | None:
    """Cut the program, given the axes of its inputs. None if the loop would need a function that numba lacks."""
    axes = dict(zip(program.inputs, kinds, strict=True))
    for step in program.steps:
        axes[step.name] = 0
        for argument in step.arguments:
            axes[step.name] |= axes.get(argument, 0)
    inside = [step for step in program.steps if axes[step.name] == ROW | COLUMN]
    if any(step.operation not in _EXPRESSIONS for step in inside):
        return None
    used = dict.fromkeys([*(argument for step in inside for argument in step.arguments), *program.outputs])
    by_row = [name for name in used if not is_number(name) and axes[name] == ROW]
    by_column = [name for name in used if not is_number(name) and not axes[name] & ROW]
    products = [name for name in program.inputs if axes[name] == ROW | COLUMN]
    return Plan(
        prune(program.inputs, program.steps, by_row),
        prune(program.inputs, program.steps, by_column),
        prune([*products, *by_row, *by_column], inside, program.outputs),
    )


def _source(parts: Plan, *, cached: bool) -> str:
    columns = parts.by_column.outputs
    buffers = [name for name in parts.body.inputs if name not in columns]
    body = [f"{name} = scratch[i + {index * _STRIDE}]" for index, name in enumerate(buffers)]
    body += [f"{step.name} = {_EXPRESSIONS[step.operation].format(*step.arguments)}" for step in parts.body.steps]
    body += [f"scratch[i + {index * _STRIDE}] = {name}" for index, name in enumerate(parts.body.outputs, len(buffers))]
    return _TEMPLATE.format(
        cached=cached,
        tile=TILE,
        stride=_STRIDE,
        size=(len(buffers) + len(parts.body.outputs)) * _STRIDE,
        products=len(buffers) - len(parts.by_row.outputs),
        results=len(buffers),
        columns="\n".join(f"{' ' * 12}{name} = columns[{index}, j]" for index, name in enumerate(columns)),
        body="\n".join(" " * 16 + line for line in body),
    )


def _import(source: str, folder: Path) -> Callable[..., None]:
    """Numba caches only functions that live in a file. Its name covers all that the machine code depends on."""
    helpers = Path(__file__).with_name("vector_math.py").read_bytes()
    name = f"modelspec_loop_{hashlib.sha256(source.encode() + helpers).hexdigest()[:24]}"
    path = folder / f"{name}.py"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
            draft.write(source)
        Path(draft.name).replace(path)  # several processes may start on an empty cache
    specification = importlib.util.spec_from_file_location(name, path)
    assert specification is not None and specification.loader is not None  # noqa: PT018
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    loop: Callable[..., None] = module.loop
    return loop


@cache
def compile_loop(parts: Plan) -> Callable[..., None]:
    """The loop for this plan. It releases the GIL."""
    folder = Path(os.environ.get("MODELSPEC_CACHE") or platformdirs.user_cache_dir("modelspec"))
    with contextlib.suppress(OSError, RuntimeError):  # numba raises RuntimeError when it can write nowhere
        return _import(_source(parts, cached=True), folder)
    with tempfile.TemporaryDirectory() as scratch:
        return _import(_source(parts, cached=False), Path(scratch))
