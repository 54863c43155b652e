"""Where the command line and model files get their data."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from modelspec.design import read_table
from modelspec.errors import UsageError

EXAMPLE = "example:"


def is_file(source: Any) -> bool:
    """Whether the source is a path, not a frame or built-in data."""
    return isinstance(source, str | os.PathLike) and not str(source).startswith(EXAMPLE)


def read_source(source: Any, columns: Sequence[str], labels: Sequence[str], **options: Any) -> pd.DataFrame:
    """Read a frame, a path, or "example:NAME". `options` are those of `read_table`."""
    if isinstance(source, str) and not is_file(source):
        from modelspec.study.designs import example_data  # a fit to a file should not wait for them

        if given := [name for name, value in options.items() if value]:
            raise UsageError(f"The option {given[0]} is for reading a file, and does not apply to built-in data.")
        return example_data(source.removeprefix(EXAMPLE))
    return read_table(source, columns=columns, labels=labels, **options)
