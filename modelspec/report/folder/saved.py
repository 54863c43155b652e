"""Saved results: results.json, and a netCDF file of draws for each bootstrap. Loading them runs no code."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pydantic
import xarray

from modelspec.backends.runtime.progress import working
from modelspec.errors import DataError
from modelspec.inference.bootstrap import Replicates
from modelspec.report.folder import output
from modelspec.results.analysis import ModelResult
from modelspec.results.bootstrap import Bootstrap
from modelspec.results.comparison import Comparison
from modelspec.results.provenance import Provenance
from modelspec.results.record import Frame

VERSION = 1
RESULTS = "results.json"


@dataclass(frozen=True)
class _StoredBootstrap:
    file: str  # in draws/
    seed: int
    reselected: bool
    parameters: Frame  # block, term, estimate, acceleration: one row for each column of the draws
    kept: Frame | None  # block, term, share
    degrees_of_freedom: float = np.inf


@pydantic.with_config(pydantic.ConfigDict(ser_json_inf_nan="strings"))
@dataclass(frozen=True)
class _Stored:
    format: Literal["modelspec results"]
    version: int
    title: str
    level: float
    provenance: Provenance
    notes: tuple[str, ...]
    models: tuple[ModelResult, ...]
    differences: Frame
    bootstraps: dict[str, _StoredBootstrap]


def _by_block(**columns: "pd.Series[float]") -> pd.DataFrame:
    return pd.DataFrame(columns).rename_axis(["block", "term"]).reset_index()


def _store(bootstrap: Bootstrap, file: str) -> _StoredBootstrap:
    replicates = bootstrap.replicates
    order = replicates.draws.columns
    parameters = _by_block(estimate=replicates.estimate[order], acceleration=replicates.acceleration[order])
    kept = None if replicates.kept is None else _by_block(share=replicates.kept)
    return _StoredBootstrap(
        file, int(replicates.seed), replicates.reselected, parameters, kept, replicates.degrees_of_freedom
    )


def _netcdf(bootstrap: Bootstrap) -> bytes:
    """The group `posterior` is for arviz. The group `replicates` also has the draws that arviz cannot hold."""
    tree, replicates = bootstrap.posterior(), bootstrap.replicates
    tree["replicates"] = xarray.Dataset(
        {
            "draws": (("replicate", "parameter"), replicates.draws.to_numpy()),
            "status": ("replicate", np.array(replicates.status.tolist())),
        }
    )
    return bytes(tree.to_netcdf(engine="h5netcdf"))


def save(comparison: Comparison, folder: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Path:
    """Write everything into `folder`, but over none of `inputs`. Returns the report's path."""
    from modelspec.results import publishing  # loading needs no matplotlib

    with working("Writing the report"):
        files, bootstraps = publishing.documents(comparison), {}
        for name, bootstrap in comparison.bootstraps.items():
            bootstraps[name] = _store(bootstrap, f"{publishing.file_stem(comparison, name)}.nc")
            files[f"draws/{bootstraps[name].file}"] = _netcdf(bootstrap)
        stored = _Stored(
            "modelspec results",
            VERSION,
            comparison.title,
            comparison.level,
            comparison.provenance,
            comparison.notes,
            comparison.results,
            comparison.differences,
            bootstraps,
        )
        files[RESULTS] = pydantic.TypeAdapter(_Stored).dump_json(stored, indent=1) + b"\n"
        output.write_folder(Path(folder), files, inputs)
    return Path(folder) / publishing.REPORT


def _restore(stored: _StoredBootstrap, folder: Path) -> Bootstrap:
    path = folder / "draws" / Path(stored.file).name
    parameters = stored.parameters.set_index(["block", "term"])
    try:
        group = xarray.load_dataset(path, group="replicates", engine="h5netcdf")
    except OSError:
        raise DataError(f"Cannot read the bootstrap's draws from {path}. Copy the whole results folder.") from None
    return Bootstrap(
        Replicates(
            draws=pd.DataFrame(group["draws"].to_numpy(), columns=parameters.index),
            status=pd.Series(group["status"].to_numpy().tolist(), name="status"),
            estimate=parameters["estimate"],
            acceleration=parameters["acceleration"],
            seed=stored.seed,
            reselected=stored.reselected,
            kept=None if stored.kept is None else stored.kept.set_index(["block", "term"])["share"],
            degrees_of_freedom=stored.degrees_of_freedom,
        )
    )


def load(path: str | os.PathLike[str]) -> Comparison:
    """Read back the folder (or its results.json) that `run` or `Comparison.save` wrote."""
    file = Path(path)
    file = file / RESULTS if file.is_dir() else file
    try:
        content = json.loads(file.read_bytes())
        if content["format"] == "modelspec results" and content["version"] > VERSION:
            raise DataError(
                f"{file} has format version {content['version']}, and this modelspec reads up to version {VERSION}. "
                "Upgrade modelspec to load it."
            )
        stored = pydantic.TypeAdapter(_Stored).validate_python(content)
        bootstraps = {name: _restore(bootstrap, file.parent) for name, bootstrap in stored.bootstraps.items()}
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}. Give the folder that `modelspec run` wrote.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{file} does not hold saved modelspec results, or it is damaged.") from error
    return Comparison(
        stored.title, stored.level, stored.models, stored.differences, stored.notes, stored.provenance, bootstraps
    )
