"""Chooses between NumPy and the compiled loop by the size of the work, and shares out the cores."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from modelspec.backends.lowering.program import Program
from modelspec.errors import UsageError

Part = TypeVar("Part")
Result = TypeVar("Result")

# Steps of NumPy work, each about half a nanosecond, after which a loop is worth having. Compiling takes a second or
# two but lasts; loading numba takes half a second; loading one more loop takes a hundredth.
TO_COMPILE, TO_IMPORT, TO_LOAD = 2_000_000_000, 800_000_000, 20_000_000
# Below this many terms in one call, packing arrays for the loop costs more than the loop saves.
SMALLEST_LOOP = 5_000

_spent: Counter[Program] = Counter()
_pinned: ContextVar[bool | None] = ContextVar("compiled", default=None)
_single: ContextVar[bool] = ContextVar("single_thread", default=False)


def should_compile(program: Program, terms: int, on_disk: Callable[[], bool], replicates: int = 1) -> bool:
    """Whether to run the next `terms` terms of each replicate in the compiled loop."""
    if terms < SMALLEST_LOOP:
        return False
    if (pinned := _pinned.get()) is not None:
        return pinned
    _spent[program] += replicates * terms * len(program.steps)
    enough = TO_LOAD if "modelspec.backends.lowering.vector_math" in sys.modules else TO_IMPORT
    return _spent[program] >= TO_COMPILE or (_spent[program] >= enough and on_disk())


@contextmanager
def pinned(*, compiled: bool) -> Iterator[None]:
    """Fix the choice, so that a result does not depend in its last digit on what a process ran before."""
    token = _pinned.set(compiled)
    try:
        yield
    finally:
        _pinned.reset(token)


def threads() -> int:
    """How many threads, or worker processes, to use."""
    if _single.get():
        return 1
    if setting := os.environ.get("MODELSPEC_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise UsageError(f"MODELSPEC_THREADS must be a whole number of at least 1, not {setting!r}.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`[function(part) for part in parts]`, for work that releases the GIL."""
    count = min(threads(), len(parts))
    if count <= 1:
        return [function(part) for part in parts]
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, parts))


@cache
def _controller() -> Any:
    return ThreadpoolController()


@contextmanager
def quiet_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Our products are thin, and its idle threads spin on the cores that ours need."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


@contextmanager
def single_thread() -> Iterator[None]:
    """Run as one of several workers: no threads of our own, and none in BLAS."""
    token = _single.set(True)
    try:
        with quiet_blas():
            yield
    finally:
        _single.reset(token)
