"""Bind several formulas to one table, so that all of them use the same rows."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelspec.design import Subset, label_columns
from modelspec.errors import ModelspecError
from modelspec.model import Model, vocabulary
from modelspec.results.analysis import collected_warnings
from modelspec.spec import Spec, parse


@dataclass(frozen=True)
class Bound:
    """Each name of `formulas` is in `models` or else in `errors`."""

    formulas: Mapping[str, str]
    models: Mapping[str, Model]
    errors: Mapping[str, str]
    warnings: Mapping[str, list[str]]
    notes: tuple[str, ...] = ()


def _specs(formulas: Iterable[str]) -> list[Spec]:
    """Those that parse. A formula's errors wait for `bind_all`."""
    specs = []
    for formula in formulas:
        with contextlib.suppress(ModelspecError):
            specs.append(parse(formula, vocabulary()))
    return specs


def columns_named(formulas: Iterable[str]) -> list[str]:
    """The columns that the formulas read, by which a file's header is found."""
    return sorted({name for spec in _specs(formulas) for name in spec.columns})


def labels_named(formulas: Iterable[str]) -> list[str]:
    """The columns that some formula uses as labels, which a file's reader must keep apart."""
    return sorted({name for spec in _specs(formulas) for name in label_columns(spec)})


def _bind_each(formulas: Mapping[str, str], data: pd.DataFrame | Subset, extensions: Iterable[Any]) -> Bound:
    models, errors, warned = {}, {}, {}
    for name, formula in formulas.items():
        with collected_warnings() as warned[name]:
            try:
                models[name] = Model(formula, data, extensions=tuple(extensions))
            except ModelspecError as error:
                errors[name] = str(error)
    return Bound(formulas, models, errors, warned)


def bind_all(formulas: Mapping[str, str], frame: pd.DataFrame, extensions: Iterable[Any] = ()) -> Bound:
    """Bind every formula to the rows that all of them can use."""
    first = _bind_each(formulas, frame, extensions)
    kept = np.array([model.design.source_rows >= 0 for model in first.models.values()])
    if (kept == kept[:1]).all():
        return first
    shared = np.asarray(kept.all(axis=0))
    second = _bind_each({name: formulas[name] for name in first.models}, Subset(frame, shared), extensions)
    causes = {
        "need columns that have missing values": {c for model in first.models.values() for c in model.design.dropped},
        "have weights or counts of 0": {c for model in first.models.values() for c in model.design.zeroed},
    }
    because = " or ".join(f"{cause} ({', '.join(sorted(columns))})" for cause, columns in causes.items() if columns)
    note = (
        f"All models use the same {shared.sum():,} of {len(frame):,} rows, because some of them {because}. "
        "Fitted alone, a model may use more rows."
    )
    return Bound(formulas, second.models, {**first.errors, **second.errors}, second.warnings, (note,))
