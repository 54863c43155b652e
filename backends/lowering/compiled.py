"""Lowers a program to one vectorized numba loop over tiles of a grid, cached on disk."""

import contextlib
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import platformdirs

from modelspec.backends.lowering.program import INFIX, Operation, Program, Step, is_number, prune

TILE = 128
# One scratch array holds every buffer at a fixed distance, which lets LLVM prove that they do not overlap.
# The distance is no power of two, so that the buffers fall in different cache sets.
_STRIDE = TILE + 8

_LONG = ("exp", "expm1", "log", "log1p", "log1p_unit", "scipy.special.erfcx")  # those in vector_math

_EXPRESSIONS: dict[Operation, str] = {
    **{operation: f"{{0}} {symbol} {{1}}" for operation, symbol in INFIX.items()},
    **{name: f"{name.rpartition('.')[2]}({{0}})" for name in ("abs", *_LONG)},
    **{name: f"np.{name}({{0}})" for name in ("sqrt", "tanh", "sign", "floor", "ceil", "float64")},
    **{f"as_int{bits}": f"np.float64(np.int{bits}(np.int64({{0}})))" for bits in (8, 16, 32, 64)},
    "as_float32": "np.float64(np.float32({0}))",
    "true_divide": "{0} / {1}",
    "negative": "-{0}",
    "reciprocal": "1.0 / {0}",
    "power": "{0} ** {1}",
    "maximum": "{1} if ({0} < {1}) | ({1} != {1}) else {0}",
    "minimum": "{1} if ({0} > {1}) | ({1} != {1}) else {0}",
    "where": "{1} if {0} else {2}",
    # A truth value may have passed through the scratch array, as a number.
    "logical_and": "({0} != 0) & ({1} != 0)",
    "logical_or": "({0} != 0) | ({1} != 0)",
    "logical_not": "{0} == 0",
}

_SIGNATURE = (
    "void(i8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], i8[::1], f8[:, ::1], i8[:, ::1], f8[:, ::1])"
)

_TEMPLATE = """\
from math import inf, nan
import numpy as np
from numba import njit
from modelspec.backends.lowering.vector_math import add_scaled, erfcx, exp, expm1, inner, log, log1p, log1p_unit

@njit(nogil=True, cache={cached}, fastmath={{"contract"}}, error_model="numpy")
def loop(tiles, rows, columns, lefts, rights, owners, factors, sources, sums):
    at_lefts = {size}
    at_sums = at_lefts + len(lefts) * {stride}
    at_factors = at_sums + len(sums) * {stride}
    memory = np.zeros(at_factors + len(factors) * {stride} + 8)
    scratch = memory[(64 - np.int64(memory.ctypes.data) % 64) // 8:]
    for tile in range(len(tiles)):
        first, count, mirrored = tiles[tile, 0], min(tiles[tile, 1] - tiles[tile, 0], {tile}), tiles[tile, 4]
        if count < {tile}:
            for i in range(len(scratch)):
                scratch[i] = 0.0
        for start, array in (({products} * {stride}, rows), (at_lefts, lefts), (at_factors, factors[:mirrored * len(factors)])):
            for k in range(len(array)):
                target, source = scratch[start + k * {stride}:], array[k, first:]
                for i in range(count):
                    target[i] = source[i]
        for j in range(tiles[tile, 2], tiles[tile, 3]):
            for i in range({products} * {stride}):
                scratch[i] = 0.0
            for k in range(len(lefts)):
                add_scaled(scratch, owners[k] * {stride}, at_lefts + k * {stride}, rights[k, j])
{body}
            for k in range(len(sums)):
                add_scaled(scratch, at_sums + k * {stride}, ({results} + sources[0, k]) * {stride}, factors[sources[2, k], j])
                if mirrored:
                    sums[k, j] += inner(scratch, at_factors + sources[2, k] * {stride}, ({results} + sources[1, k]) * {stride})
        for k in range(len(sums)):
            target, source = sums[k, first:], scratch[at_sums + k * {stride}:]
            for i in range(count):
                target[i] += source[i]
                source[i] = 0.0
"""  # noqa: E501

_COMPILING = threading.Lock()  # so that two threads do not compile the same loop

ROW, COLUMN = 1, 2  # the axes that a value varies along, as bits


@dataclass(frozen=True)
class Plan:
    """A program cut in three: what varies by row alone, by column alone, and the loop over what is left."""

    by_row: Program
    by_column: Program
    body: Program

    @cached_property
    def name(self) -> str:
        """Its module's name, which covers all that the machine code depends on."""
        helpers = Path(__file__).with_name("vector_math.py").read_bytes()
        return f"modelspec_loop_{hashlib.sha256(_source(self, cached=True).encode() + helpers).hexdigest()[:24]}"

    def on_disk(self) -> bool:
        """Whether some process has compiled it before."""
        return os.path.exists(_folder() / f"{self.name}.py")  # noqa: PTH110 - Path.exists raises where it may not look


def _folder() -> Path:
    return Path(os.environ.get("MODELSPEC_CACHE") or platformdirs.user_cache_dir("modelspec"))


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


def _stages(body: Program) -> list[list[Step]]:
    """The steps, cut wherever one long function waits on another.

    In a single loop the processor would idle through that chain. In short loops it overlaps successive rows.
    """
    depth: dict[str, int] = {}
    stages: dict[int, list[Step]] = {}
    for step in body.steps:
        depth[step.name] = max(depth.get(name, 0) for name in step.arguments) + (step.operation in _LONG)
        stages.setdefault(depth[step.name], []).append(step)
    return [stages[level] for level in sorted(stages)]


def _source(parts: Plan, *, cached: bool) -> str:
    columns, outputs = parts.by_column.outputs, parts.body.outputs
    given = [name for name in parts.body.inputs if name not in columns]
    stages = _stages(parts.body)
    stage_of = {step.name: index for index, stage in enumerate(stages) for step in stage}
    carried = [
        name
        for index, stage in enumerate(stages)
        for step in stage
        for name in step.arguments
        if stage_of.get(name, index) < index and name not in outputs
    ]
    buffers = [*given, *outputs, *dict.fromkeys(carried)]
    places = {name: f"scratch[i + {index * _STRIDE}]" for index, name in reversed(list(enumerate(buffers)))}
    lines = [f"{name} = columns[{index}, j]" for index, name in enumerate(columns)]
    for index, stage in enumerate(stages or [[]]):
        own = {step.name for step in stage}

        def read(name: str, own: set[str] = own) -> str:
            return name if name in own or name in columns or is_number(name) else places[name]

        lines.append("for i in range(count):")
        lines += [f"    {s.name} = {_EXPRESSIONS[s.operation].format(*map(read, s.arguments))}" for s in stage]
        lines += [
            f"    scratch[i + {at * _STRIDE}] = {read(name)}"
            for at, name in enumerate(buffers[len(given) :], len(given))
            if stage_of.get(name, 0) == index
        ]
    return _TEMPLATE.format(
        cached=cached,
        tile=TILE,
        stride=_STRIDE,
        size=len(buffers) * _STRIDE,
        products=len(given) - len(parts.by_row.outputs),
        results=len(given),
        body="\n".join(" " * 12 + line for line in lines),
    )


def _compile(name: str, source: str, path: str) -> Callable[..., None]:
    """Numba caches only functions that have a file. Importing that file would add Python's own cache of it."""
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, path, "exec"), vars(module))  # noqa: S102 - our template, with operations and numbers
    loop: Any = module.loop
    try:
        loop.compile(_SIGNATURE)
    except Exception:  # noqa: BLE001 - numba unpickles its cache, and a damaged pickle can raise anything
        loop.recompile()  # empties that cache
        loop.compile(_SIGNATURE)
    loop.disable_compile()
    return loop  # type: ignore[no-any-return]


def compile_loop(parts: Plan) -> Callable[..., None]:
    """The loop for this plan. It releases the GIL."""
    with _COMPILING:
        return _loop(parts)


@cache
def _loop(parts: Plan) -> Callable[..., None]:
    path, source = _folder() / f"{parts.name}.py", _source(parts, cached=True)
    with contextlib.suppress(OSError, RuntimeError):  # numba raises RuntimeError when it can write nowhere
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_bytes() != source.encode():
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(source.encode())
            Path(draft.name).replace(path)  # several processes may start on an empty cache
        return _compile(parts.name, source, str(path))
    return _compile(parts.name, _source(parts, cached=False), "<loop>")
