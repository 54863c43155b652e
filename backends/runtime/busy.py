"""The context manager around a user's call: a progress bar, one BLAS thread, and no floating-point warnings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from modelspec.backends.runtime.progress import working
from modelspec.backends.runtime.threads import quiet_blas


@contextmanager
def busy(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show progress if the work is long, and hold BLAS to one thread. Solvers test for overflow themselves."""
    with working(label, total) as advance, quiet_blas(), np.errstate(all="ignore"):
        yield advance
