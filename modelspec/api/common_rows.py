"""Bind several formulas to one table, so that all of them use the same rows."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from modelspec.api.model import Model
from modelspec.api.questions import Questions
from modelspec.backends.runtime.busy import busy
from modelspec.design import Design, Subset, gather, label_columns
from modelspec.design.columns import Mask
from modelspec.errors import ModelspecError, collected_warnings
from modelspec.estimators.methods import METHODS
from modelspec.fitting import lacks_covariates, vocabulary
from modelspec.grammar.mistakes import listing
from modelspec.graphs.registry import Extension, Registry
from modelspec.imputation.completed import Completed, Imputations, Imputed, can_share
from modelspec.imputation.dropping import defeats, models_responding
from modelspec.imputation.frames import refuse_stacked
from modelspec.spec import Vocabulary, parse


@dataclass(frozen=True)
class Bound:
    """The formulas of a comparison, bound to the data. Each name is in `models` or else in `errors`."""

    formulas: Mapping[str, str]
    models: Mapping[str, Model]
    errors: Mapping[str, str]
    warnings: Mapping[str, list[str]]
    notes: tuple[str, ...] = ()


def vocabulary_with(extensions: Iterable[Extension]) -> Vocabulary:
    """The built-in names and those of these extensions."""
    return vocabulary(Registry.extended([*METHODS, *extensions]))


def columns_named(formulas: Iterable[str], extensions: Iterable[Extension] = ()) -> tuple[list[str], list[str]]:
    """The `columns` and `labels` that `read_table` needs for these formulas. Their errors wait for `bind_all`."""
    names, columns, labels = vocabulary_with(extensions), set[str](), set[str]()
    for formula in formulas:
        with contextlib.suppress(ModelspecError):
            spec = parse(formula, names)
            columns.update(spec.columns)
            labels.update(label_columns(spec))
    return sorted(columns), sorted(labels)


def columns_read(
    formulas: Iterable[str], asked: Questions, imputation: str | None, extensions: Iterable[Extension] = ()
) -> tuple[list[str], list[str]]:
    """The `columns` and `labels` for `read_table`: those of the formulas, the subgroups and the imputations."""
    columns, labels = columns_named(formulas, extensions)
    groups = [name for name in asked.groups if name not in columns]
    return [*columns, *groups, *([imputation] if imputation else [])], [*labels, *groups]


def _shared_imputations(
    formulas: Mapping[str, str], frame: pd.DataFrame, extensions: Sequence[Any], warned: dict[str, list[str]]
) -> dict[str, Completed]:
    """The imputations that several models can share, by model. An error is ignored here, and raised in binding."""
    names, groups = vocabulary_with(extensions), list[dict[str, Design]]()
    for name, formula in formulas.items():
        with contextlib.suppress(ModelspecError), collected_warnings() as warned[name]:
            if (spec := parse(formula, names)).imputes:
                design = gather(spec, frame, names)
                refuse_stacked(design)
                group = next((each for each in groups if all(can_share(design, d) for d in each.values())), None)
                if group is None:
                    groups.append(group := {})
                group[name] = design
    shared: dict[str, Completed] = {}
    for group in groups:
        if len(group) > 1 and any(map(lacks_covariates, group.values())):
            with contextlib.suppress(ModelspecError), busy("Imputing"):
                imputations = Imputations(list(group.values()), names)
                for name, design in group.items():
                    with contextlib.suppress(ModelspecError):
                        shared[name] = Imputed(design, imputations, names)
    return shared


def _bind_each(formulas: Mapping[str, str], data: Callable[[str], object], options: dict[str, Any]) -> Bound:
    models, errors, warned = {}, {}, {}
    for name, formula in formulas.items():
        with collected_warnings() as warned[name]:
            try:
                models[name] = Model(formula, data(name), **options)
            except ModelspecError as error:
                errors[name] = str(error)
    return Bound(formulas, models, errors, warned)


def _keeps_its_rows(design: Design) -> bool:
    return bool(design.spec.visits or design.spec.subset or design.spec.imputes)


def _defeated(design: Design, shared: Mask) -> bool:
    """Whether a model with a propensity would lose a disproportionate share of its nonrespondents on common rows."""
    lost = np.flatnonzero((design.source_rows >= 0) & ~shared)
    counts, observed = design.source_counts[lost], design.observed[design.source_rows[lost]]
    return models_responding(design) and defeats(design, float(counts @ ~observed), float(counts @ observed))


def bind_all(
    formulas: Mapping[str, str], frame: pd.DataFrame, extensions: Iterable[Any] = (), imputation: str | None = None
) -> Bound:
    """Bind every formula to the rows that all of them can use. `imputation` numbers the data sets of a long table.

    A model with visits(), subset() or incomplete(impute) keeps its own rows. So does a model of responding that would
    lose its missing outcomes.
    """
    extensions, gathering = tuple(extensions), dict[str, list[str]]()
    options = {"extensions": extensions, "imputation": imputation}
    completed = {} if imputation else _shared_imputations(formulas, frame, extensions, gathering)
    first = _bind_each(formulas, lambda name: completed.get(name, frame), options)
    first = replace(first, warnings={**first.warnings, **{name: gathering[name] for name in completed}})
    designs = {name: model.design for name, model in first.models.items() if not _keeps_its_rows(model.design)}
    kept = np.array([design.source_rows >= 0 for design in designs.values()])
    if (kept == kept[:1]).all():
        return first
    shared = np.asarray(kept.all(axis=0))
    defeated = [name for name, design in designs.items() if _defeated(design, shared)]
    common = {name: formulas[name] for name in designs if name not in defeated}
    second = _bind_each(common, lambda _: Subset(frame, shared), options)
    causes = {
        "need columns that have missing values": {c for design in designs.values() for c in design.dropped},
        "have weights or counts of 0": {c for design in designs.values() for c in design.zeroed},
    }
    because = " or ".join(f"{cause} ({', '.join(sorted(columns))})" for cause, columns in causes.items() if columns)
    who = "All models use" if len(common) == len(first.models) else f"The models {listing(common)} use"
    note = f"{who} the same {shared.sum():,} of {len(shared):,} rows, because some of them {because}."
    notes = [f"{note} Fitted alone, a model may use more rows."] if len(common) > 1 else []
    notes += [f"{name} keeps its own rows: the common rows lack many of its missing outcomes." for name in defeated]
    models = {name: second.models.get(name, model) for name, model in first.models.items() if name not in second.errors}
    return Bound(
        formulas, models, {**first.errors, **second.errors}, {**first.warnings, **second.warnings}, tuple(notes)
    )
