"""Lowers a program to one vectorized numba loop over tiles of a grid, cached on disk."""

import contextlib
import hashlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import platformdirs

from modelspec.backends.lowering.program import INFIX, Program, Step, is_number, prune

TILE = 128
# One scratch array holds every buffer at a fixed distance, which lets LLVM prove that they do not overlap.
# The distance is no power of two, so that the buffers fall in different cache sets.
_STRIDE = TILE + 8

_LONG = ("exp", "expm1", "log", "log1p", "log1p_unit", "scipy.special.erfcx")  # those in vector_math

_EXPRESSIONS = {
    **{operation: f"{{0}} {symbol} {{1}}" for operation, symbol in INFIX.items()},
    **{name: f"{name.rpartition('.')[2]}({{0}})" for name in ("abs", *_LONG)},
    **{name: f"np.{name}({{0}})" for name in ("sqrt", "tanh", "sign", "float64")},
    "negative": "-{0}",
    "reciprocal": "1.0 / {0}",
    "power": "{0} ** {1}",
    "maximum": "{1} if {0} < {1} else {0}",
    "minimum": "{1} if {0} > {1} else {0}",
    "where": "{1} if {0} else {2}",
    # A truth value may have passed through the scratch array, as a number.
    "bitwise_and": "({0} != 0) & ({1} != 0)",
    "bitwise_or": "({0} != 0) | ({1} != 0)",
}

_TEMPLATE = """\
from math import inf, nan
import numpy as np
from numba import njit
from modelspec.backends.lowering.vector_math import add_scaled, erfcx, exp, expm1, inner, log, log1p, log1p_unit

@njit("void(i8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], i8[::1], f8[:, ::1], i8[:, ::1], f8[:, ::1])",
      nogil=True, cache={cached}, fastmath={{"contract"}}, error_model="numpy")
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


def _import(name: str, source: str, folder: Path) -> Callable[..., None]:
    """Numba caches only functions that live in a file."""
    path = folder / f"{name}.py"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
            draft.write(source)
        Path(draft.name).replace(path)  # several processes may start on an empty cache
    specification = importlib.util.spec_from_file_location(name, path)
    assert specification is not None
    assert specification.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    loop: Callable[..., None] = module.loop
    return loop


@cache
def compile_loop(parts: Plan) -> Callable[..., None]:
    """The loop for this plan. It releases the GIL."""
    with contextlib.suppress(OSError, RuntimeError):  # numba raises RuntimeError when it can write nowhere
        return _import(parts.name, _source(parts, cached=True), _folder())
    with tempfile.TemporaryDirectory() as scratch:
        return _import(parts.name, _source(parts, cached=False), Path(scratch))
