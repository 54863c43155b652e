"""Chooses between NumPy and the compiled loop, by the size of the work."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from modelspec.backends.lowering.program import Program

# Steps of NumPy work, each about half a nanosecond, after which a loop is worth having. Compiling takes a second or
# two but lasts; loading numba takes half a second; loading one more loop takes a hundredth.
TO_COMPILE, TO_IMPORT, TO_LOAD = 2_000_000_000, 800_000_000, 20_000_000
# Below this many terms in one call, packing arrays for the loop costs more than the loop saves.
SMALLEST_LOOP = 5_000

_spent: Counter[Program] = Counter()
_pinned: ContextVar[bool | None] = ContextVar("compiled", default=None)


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
