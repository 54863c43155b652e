"""Progress on standard error, for anything that takes more than two seconds."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY = 2.0

_taken: ContextVar[bool] = ContextVar("progress", default=False)


@contextmanager
def working(label: str, total: int | None = None, *, show: bool | None = None) -> Iterator[Callable[[int], None]]:
    """Show a bar out of `total`, or the time spent. Yields the function that counts finished work.

    Work inside other work shows nothing of its own. `show` forces the bar on from the start, or off.
    """
    done = 0
    finished = threading.Event()
    began = time.time()

    def advance(amount: int) -> None:
        nonlocal done
        done += amount

    def draw() -> None:
        if finished.wait(0 if show else DELAY) and not show:
            return
        from tqdm import tqdm

        layout = None if total else "{desc}: {elapsed}"
        pause = 0.2 if sys.stderr.isatty() else 5.0
        # The bar appears late, so only the average since the work began gives a true rate.
        timing: dict[str, Any] = {"mininterval": 0, "miniters": 0, "smoothing": 0}
        with tqdm(desc=label, total=total, bar_format=layout, leave=bool(total), **timing) as bar:
            bar.start_t = began
            bar.update(done)
            while not finished.wait(pause):
                bar.update(done - bar.n)
            bar.update(done - bar.n)

    silent = show is False or _taken.get() or sys.stderr is None
    painter = threading.Thread(target=draw, daemon=True)
    token = _taken.set(True)
    if not silent:
        painter.start()
    try:
        yield advance
    finally:
        _taken.reset(token)
        finished.set()
        if not silent:
            painter.join()
