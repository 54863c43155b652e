"""Bind several formulas to one table, so that all of them use the same rows."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelspec.api.model import Model
from modelspec.design import Subset, label_columns
from modelspec.errors import ModelspecError, collected_warnings
from modelspec.fitting import vocabulary
from modelspec.spec import parse


@dataclass(frozen=True)
class Bound:
    """Each name of `formulas` is in `models` or else in `errors`."""

    formulas: Mapping[str, str]
    models: Mapping[str, Model]
    errors: Mapping[str, str]
    warnings: Mapping[str, list[str]]
    notes: tuple[str, ...] = ()


def columns_named(formulas: Iterable[str]) -> tuple[list[str], list[str]]:
    """The `columns` and `labels` that `read_table` needs for these formulas. Their errors wait for `bind_all`."""
    columns, labels = set[str](), set[str]()
    for formula in formulas:
        with contextlib.suppress(ModelspecError):
            spec = parse(formula, vocabulary())
            columns.update(spec.columns)
            labels.update(label_columns(spec))
    return sorted(columns), sorted(labels)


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
