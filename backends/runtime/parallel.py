"""Runs independent tasks in this process, on local workers or on a Dask cluster, with the same results."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

from modelspec.backends.runtime.progress import working
from modelspec.backends.runtime.threads import SharedContext, single_thread, thread_count
from modelspec.errors import FitError, UsageError, collected_warnings, require_flag, warn

_WORTH_WORKERS = 5.0  # seconds of work left; a worker takes over one to start
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"), "1"),
    "VECLIB_MAXIMUM_THREADS": "1",  # Accelerate, on macOS. It is read at the start, and threadpoolctl cannot set it.
    # A fresh process on glibc hands each freed array back to the system, and then pays to fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}

# Another library's warning: its text, category, file and line.
_Foreign = tuple[str, type[Warning], str, int]
# A task's result, with our warnings and, from a worker, those of other libraries.
_Outcome = tuple[Any, list[str], list[_Foreign]]
_foreign: ContextVar[dict[_Foreign, None] | None] = ContextVar("foreign_warnings", default=None)
_received: list[bytes] = []
_unpacked = threading.local()  # a worker's threads may be running different jobs


def _run(job: tuple[Callable[[Any, Any], Any], Any], task: Any) -> _Outcome:
    function, shared = job
    with single_thread(), working("", show=False), collected_warnings() as raised:
        return function(shared, task), raised, []


@SharedContext
@contextmanager
def _warnings_by_thread() -> Iterator[None]:
    """Hand each warning to the task that its thread is running, however often it was seen before."""
    show = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        if (raised := _foreign.get()) is None:
            show(message, category, filename, lineno, *rest)
        else:
            raised[str(message), category, filename, lineno] = None

    with warnings.catch_warnings(action="always", append=True):
        warnings.showwarning = route  # type: ignore[assignment]
        yield


def _receive(packed: bytes) -> None:  # pragma: no cover - runs in a worker
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends its workers
    _received.append(packed)


def _run_received(task: Any) -> _Outcome:  # pragma: no cover - runs in a worker
    return _run_packed(_received[0], task)


def _on_processes(job: Any, tasks: dict[int, Any], workers: int) -> Iterator[tuple[int, _Outcome]]:
    # loky's workers need no `if __name__ == "__main__"` in the user's script, and can take lambdas.
    import cloudpickle
    from joblib.externals.loky import ProcessPoolExecutor

    processes = min(workers, len(tasks))
    # Sent as bytes, or each worker would have to finish its imports before the next could start.
    packed = cloudpickle.dumps(job)
    earlier = set(threading.enumerate())
    pool = ProcessPoolExecutor(processes, initializer=_receive, initargs=(packed,), env=_WORKER_ENVIRONMENT)
    waiting, running = list(tasks.items())[::-1], dict[Any, int]()
    try:
        while waiting or running:
            # No more than loky hands on at once: it fails on those that it still holds when its workers are ended.
            while waiting and len(running) < 2 * processes:
                index, task = waiting.pop()
                running[pool.submit(_run_received, task)] = index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    except BrokenExecutor as error:
        raise FitError(
            "A worker process ended before its work was done, most likely for lack of memory. Try fewer workers."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)
        # loky does not wait for this thread, which removes the pool's semaphores. If the program ends while it does,
        # loky reports a leak. The limit is for a thread stuck writing to workers that are gone.
        for thread in set(threading.enumerate()) - earlier:
            if thread.name == "QueueFeederThread":
                thread.join(timeout=2.0)


def _run_packed(packed: bytes, task: Any) -> _Outcome:
    import cloudpickle

    if getattr(_unpacked, "packed", None) is not packed:
        _unpacked.job, _unpacked.packed = cloudpickle.loads(packed), packed
    foreign: dict[_Foreign, None] = {}
    token = _foreign.set(foreign)
    try:
        with _warnings_by_thread:
            return *_run(_unpacked.job, task)[:2], list(foreign)
    finally:
        _foreign.reset(token)


def _on_cluster(job: Any, tasks: dict[int, Any], client: Any) -> Iterator[tuple[int, _Outcome]]:
    import cloudpickle
    import dask
    import distributed

    # Submitted, not scattered: the scheduler then keeps it, and can restore it if a worker dies.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
        packed = client.submit(bytes, cloudpickle.dumps(job), pure=False)
    futures = {client.submit(_run_packed, packed, task, pure=False): index for index, task in tasks.items()}
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            yield futures[future], future.result()
    finally:
        client.cancel([packed, *futures])


def _outcomes(job: Any, tasks: dict[int, Any], workers: Any) -> Iterator[tuple[int, _Outcome]]:
    if hasattr(workers, "scheduler_info"):
        yield from _on_cluster(job, tasks, workers)
        return
    if workers is not None and (isinstance(workers, bool) or not isinstance(workers, Integral) or int(workers) < 1):
        raise UsageError(f"workers must be a whole number of at least 1 or a Dask Client, not {workers!r}.")
    quickest = float("inf")
    while tasks:
        # The first task also pays for imports and graphs, so it takes two to judge the work.
        long = workers is not None or (0 not in tasks and 1 not in tasks and quickest * len(tasks) > _WORTH_WORKERS)
        if long and len(tasks) > 1 and (processes := int(workers or thread_count())) > 1:
            yield from _on_processes(job, tasks, processes)
            return
        began, index = time.perf_counter(), next(iter(tasks))
        outcome = _run(job, tasks.pop(index))
        quickest = time.perf_counter() - began if index > 1 else min(quickest, time.perf_counter() - began)
        yield index, outcome


def run_tasks[Shared, Task, Result](
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    workers: Any,
    label: str,
    sizes: Sequence[int] | None = None,
    progress: bool | None = None,
) -> list[Result]:
    """`[function(shared, task) for task in tasks]`, with `shared` sent once to each worker.

    `workers` is a number of processes or a Dask `Client`; None starts in this process and moves to all cores if the
    work proves long. `sizes` weighs the tasks in the progress bar. Warnings are raised again here, in the tasks' order.
    """
    progress = None if progress is None else require_flag(progress, "progress")
    sizes = sizes or [1] * len(tasks)
    outcomes: dict[int, _Outcome] = {}
    with working(label, sum(sizes), show=progress) as advance:
        for index, outcome in _outcomes((function, shared), dict(enumerate(tasks)), workers):
            outcomes[index] = outcome
            advance(sizes[index])
    shown: dict[Any, Any] = {}  # so that Python's default filter shows a repeated warning once
    for _, ours, foreign in (outcomes[index] for index in range(len(tasks))):
        for message in ours:
            warn(message)
        for warning in foreign:
            warnings.warn_explicit(*warning, registry=shown)
    return [outcomes[index][0] for index in range(len(tasks))]
