"""Names that now live in `threads` and `lowering.dispatch`."""

from modelspec.backends.lowering.dispatch import pinned, should_compile
from modelspec.backends.runtime.threads import on_threads, quiet_blas
from modelspec.backends.runtime.threads import thread_count as threads

__all__ = ["on_threads", "pinned", "quiet_blas", "should_compile", "threads"]
