"""Every error and warning that modelspec raises, and the refusals of wrong arguments."""

import inspect
import itertools
import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path
from typing import Any

MOST_ITEMS = 10_000  # in an argument that lists terms or effects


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


def require_flag(value: Any, name: str) -> bool:
    """Refuse an argument that is not True or False. The text "no" would otherwise count as true."""
    if not (isinstance(value, Hashable) and value in {True, False}):
        raise UsageError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def require_list(items: Any, name: str, most: int = MOST_ITEMS) -> list[Any]:
    """The items of an argument, where one item stands for a list of it. It reads at most one past the limit."""
    single = (
        isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable) or not getattr(items, "ndim", 1)
    )
    listed = [items] if single else list(itertools.islice(items, most + 1))
    if len(listed) > most:
        raise UsageError(f"{name} can hold at most {most:,} items.")
    return listed


def require_names(items: Any, name: str) -> list[str]:
    """Refuse an argument that is not a coefficient's name or a list of them."""
    names = require_list(items, name)
    if wrong := [each for each in names if not isinstance(each, str)]:
        raise UsageError(f"{name} takes a coefficient's name, or a list of them; not {wrong[0]!r}.")
    return names


def require_path(value: Any, name: str) -> Path:
    """Refuse an argument that cannot name a file or folder."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise UsageError(f"{name} must be a path, not {value!r}.")
    return Path(text)
