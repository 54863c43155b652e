"""Every error and warning that modelspec raises."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any


class ModelspecError(Exception):
    """The root of every error. Its message names the cause and what to try."""


class FormulaError(ModelspecError):
    """The formula cannot be read, or asks for something that has no meaning."""


class DataError(ModelspecError):
    """The data cannot be read, or does not suit the formula."""


class FitError(ModelspecError):
    """The model has no estimate on this data, or the solver could not reach it."""


class UsageError(ModelspecError, ValueError):
    """An argument is wrong, or does not apply to this fit."""


class ModelspecWarning(UserWarning):
    """The root of every warning."""


_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def warn(message: str) -> None:
    """Raise a `ModelspecWarning` at the caller's own line, or hand it to the enclosing `collected_warnings`."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "modelspec":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ModelspecWarning, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather this thread's calls of `warn` as text. `warnings.catch_warnings` would take other threads' too."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def require_choice(value: Any, name: str, options: Sequence[str]) -> None:
    """Refuse an argument that is not one of these."""
    if not isinstance(value, str) or value not in options:
        raise UsageError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}.")


def require_whole(value: Any, name: str, low: int, high: int) -> int:
    """Refuse an argument that is not a whole number in this range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    return int(value)
