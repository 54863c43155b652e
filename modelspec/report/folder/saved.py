"""Saved results: results.json, and a netCDF file of draws for each bootstrap. Loading them runs no code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pydantic
import xarray

from modelspec.errors import DataError
from modelspec.inference.bootstrap import Replicates
from modelspec.report.folder import migration, output
from modelspec.report.serializing import jsonable
from modelspec.results.bootstrap import BootstrapResults
from modelspec.results.comparison import ComparisonResults, ModelResult, TableOptions
from modelspec.results.provenance import Provenance

VERSION = 2
RESULTS = "results.json"


@dataclass(frozen=True)
class _StoredBootstrap:
    file: str  # in draws/
    seed: int
    reselected: bool
    parameters: pd.DataFrame  # block, term, estimate, acceleration, least, most: one row for each column of the draws
    kept: pd.DataFrame | None  # block, term, share
    degrees_of_freedom: float = np.inf
    sha256: str | None = None  # of the file; where there is none, the manifest gives it


@pydantic.with_config(pydantic.ConfigDict(ser_json_inf_nan="strings", arbitrary_types_allowed=True))
@dataclass(frozen=True)
class _Stored:
    format: Literal["modelspec results"]
    version: int
    title: str
    level: float
    provenance: Provenance
    notes: tuple[str, ...]
    models: tuple[ModelResult, ...]
    differences: pd.DataFrame
    bootstraps: dict[str, _StoredBootstrap]
    table: TableOptions | None = None


def _columns(frame: pd.DataFrame) -> dict[str, Any]:
    """A frame as it is stored: a list for each column, and which columns are text. The index is not kept."""
    text = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    return {"text": text, "columns": jsonable(frame.to_dict("list"))}


def _numbers(column: list[Any]) -> Any:
    """Counts stay whole: a float is written with its point."""
    return np.array(column, np.int64 if column and all(type(each) is int for each in column) else float)


def _frame(stored: dict[str, Any]) -> Any:
    """The inverse of `_columns`. Any other JSON object stays as it is."""
    match stored:
        case {"text": list(text), "columns": dict(columns)}:
            return pd.DataFrame({name: each if name in text else _numbers(each) for name, each in columns.items()})
    return stored


def _by_block(**columns: pd.Series[float]) -> pd.DataFrame:
    return pd.DataFrame(columns).rename_axis(["block", "term"]).reset_index()


def _store(bootstrap: BootstrapResults, file: str, sha256: str) -> _StoredBootstrap:
    replicates = bootstrap.replicates
    order = replicates.draws.columns
    parameters = _by_block(estimate=replicates.estimate[order], acceleration=replicates.acceleration[order])
    if replicates.ranges is not None:
        parameters[["least", "most"]] = replicates.ranges
    kept = None if replicates.kept is None else _by_block(share=replicates.kept)
    return _StoredBootstrap(
        file, int(replicates.seed), replicates.reselected, parameters, kept, replicates.degrees_of_freedom, sha256
    )


def _netcdf(bootstrap: BootstrapResults) -> bytes:
    """The group `posterior` is for arviz. The group `replicates` also has the draws that arviz cannot hold."""
    tree, replicates = bootstrap.posterior(), bootstrap.replicates
    tree["replicates"] = xarray.Dataset(
        {
            "draws": (("replicate", "parameter"), replicates.draws.to_numpy()),
            "status": ("replicate", np.array(replicates.status.tolist())),
        }
    )
    return bytes(tree.to_netcdf(engine="h5netcdf"))


def files(comparison: ComparisonResults, stems: Mapping[str, str]) -> dict[str, bytes]:
    """The contents by relative path. `stems` gives the name of each model's file."""
    contents, bootstraps = {}, {}
    for name, bootstrap in comparison.bootstraps.items():
        file = f"{stems[name]}.nc"
        draws = contents[f"draws/{file}"] = _netcdf(bootstrap)
        bootstraps[name] = _store(bootstrap, file, output.digest(draws))
    stored = _Stored(
        "modelspec results",
        VERSION,
        comparison.title,
        comparison.level,
        comparison.provenance,
        comparison.notes,
        comparison.results,
        comparison._differences,
        bootstraps,
        comparison.table_options,
    )
    return contents | {RESULTS: pydantic.TypeAdapter(_Stored).dump_json(stored, indent=1, fallback=_columns) + b"\n"}


def _restore(stored: _StoredBootstrap, folder: Path) -> Replicates:
    name = f"draws/{Path(stored.file).name}"
    path, parameters = folder / name, stored.parameters.set_index(["block", "term"])
    expected = stored.sha256 or output.listed(folder).get(name)
    try:
        if expected not in (None, output.digest(path.read_bytes())):
            raise DataError(
                f"{path} is not the file saved with {RESULTS}: it is damaged, or another run's. "
                "Copy the whole results folder, or run the analysis again."
            )
        group = xarray.load_dataset(path, group="replicates", engine="h5netcdf")
    except OSError:
        raise DataError(f"Cannot read the bootstrap's draws from {path}. Copy the whole results folder.") from None
    return Replicates(
        draws=pd.DataFrame(group["draws"].to_numpy(), columns=parameters.index),
        status=pd.Series(group["status"].to_numpy().tolist(), name="status"),
        estimate=parameters["estimate"],
        acceleration=parameters["acceleration"],
        seed=stored.seed,
        reselected=stored.reselected,
        kept=None if stored.kept is None else stored.kept.set_index(["block", "term"])["share"],
        degrees_of_freedom=stored.degrees_of_freedom,
        ranges=parameters[["least", "most"]].to_numpy() if "least" in parameters else None,
    )


def read(path: Path) -> ComparisonResults:
    """The results in a folder, or in its results.json."""
    file = path
    try:
        file = path / RESULTS if path.is_dir() else path
        output.recover(file.parent)
        content = json.loads(file.read_bytes(), object_hook=_frame)
        if content["format"] == "modelspec results" and content["version"] > VERSION:
            raise DataError(
                f"{file} has format version {content['version']}, and this modelspec reads up to version {VERSION}. "
                "Upgrade modelspec to load it."
            )
        stored = pydantic.TypeAdapter(_Stored).validate_python(
            migration.from_version_1(content) if content["version"] == 1 else content
        )
        cautions = {model.name: model.record.cautions for model in stored.models if model.record}
        bootstraps = {
            name: BootstrapResults(_restore(each, file.parent), _source=cautions[name])
            for name, each in stored.bootstraps.items()
        }
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}. Give the folder that `modelspec run` wrote.") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError(f"{file} does not hold saved modelspec results, or it is damaged.") from error
    return ComparisonResults(
        stored.title,
        stored.level,
        stored.models,
        stored.differences,
        stored.notes,
        stored.provenance,
        bootstraps,
        table_options=stored.table,
    )
