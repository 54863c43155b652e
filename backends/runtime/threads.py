"""Shares the cores out among our threads, and keeps those of BLAS off them."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from modelspec.errors import UsageError

_single: ContextVar[bool] = ContextVar("single_thread", default=False)


@cache
def _usable_cores() -> int:
    """The least of the machine's cores, the process's affinity and a container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_count() -> int:
    """How many threads, or worker processes, to use."""
    if _single.get():
        return 1
    if setting := os.environ.get("MODELSPEC_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise UsageError(f"MODELSPEC_THREADS must be a whole number of at least 1, not {setting!r}.")
        return int(setting)
    return _usable_cores()


def on_threads[Part, Result](function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`[function(part) for part in parts]`, for work that releases the GIL."""
    if len(parts) <= 1 or thread_count() == 1:
        return [function(part) for part in parts]
    context = copy_context()  # it holds NumPy's error state too
    context.run(_single.set, True)
    with ThreadPoolExecutor(min(thread_count(), len(parts))) as pool:
        return list(pool.map(lambda part: context.copy().run(function, part), parts))


@cache
def _controller() -> Any:
    return ThreadpoolController()


class SharedContext:
    """A setting of the whole process, which the first thread to enter makes and the last to leave undoes."""

    def __init__(self, context: Callable[[], AbstractContextManager[None]]) -> None:
        self._context, self._lock, self._holders, self._stack = context, threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._stack.enter_context(self._context())
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._stack.close()


@SharedContext
@contextmanager
def _process_limit() -> Iterator[None]:
    """Only the thread that set OpenBLAS's limit can lift it, so a thread is kept for that alone."""
    controller, limited, finished = _controller(), threading.Event(), threading.Event()

    def keep() -> None:
        try:
            with controller.limit(limits=1, user_api="blas"):
                limited.set()
                finished.wait()
        finally:
            limited.set()

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        limited.wait()
        yield
    finally:
        finished.set()
        keeper.join()


@contextmanager
def quiet_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Our products are thin, and its idle threads spin on the cores that ours need.

    Some libraries have one limit for the process, and others one for each thread.
    """
    with _process_limit, _controller().limit(limits=1, user_api="blas"):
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
