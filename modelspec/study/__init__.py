"""Model files and simulation studies."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modelspec.study.runner import check, run

__all__ = ["check", "run"]


def __getattr__(name: str) -> Any:
    # The example data lives in this package too, and must not pay for the schema library.
    if name in __all__:
        from modelspec.study import runner

        return getattr(runner, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
