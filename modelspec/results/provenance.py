"""What a colleague needs to know that they have rerun the same analysis."""

import hashlib
import os
import platform
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import pandas as pd

from modelspec.version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "pytensor")


@dataclass(frozen=True)
class Provenance:
    """The data, software and seed behind a comparison."""

    data: str  # the file's name without its folder, which a shared report should not reveal
    sha256: str  # of the file's bytes, or else of the names and values in a frame or partitioned folder
    rows: int
    versions: dict[str, str]
    created: str
    seed: int | None = None
    replicates: int | None = None
    model_file: str | None = None  # its text


def describe(source: object, frame: pd.DataFrame) -> Provenance:
    """The provenance of `frame`, which was read from `source`."""
    # os.path, because pathlib raises on a name such as ~data.csv
    path = Path(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) else None  # noqa: PTH111
    name = "a data frame" if path is None else path.name
    if path is not None and path.is_file():
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    else:
        digest = hashlib.sha256(repr([str(column) for column in frame]).encode())
        for _, column in frame.items():  # noqa: PERF102 - a frame has no such values()
            values = column.astype(str) if column.dtype == object else column
            digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes())
    versions = {"modelspec": __version__, "python": platform.python_version()}
    versions |= {library: metadata.version(library) for library in _LIBRARIES}
    return Provenance(name, digest.hexdigest(), len(frame), versions, f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC")
