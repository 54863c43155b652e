"""From a spec and a frame to a Design: converting columns, dropping rows and collapsing equal ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from modelspec.backends.arrays import by_size
from modelspec.design.cells import cell_codes, representatives
from modelspec.design.columns import Column, Floats, Mask, Table, require_magnitude, take
from modelspec.design.conversion import in_subset, table_for
from modelspec.design.design import Design
from modelspec.design.labels import label_columns
from modelspec.design.missingness import Missingness
from modelspec.design.replicates import Replicates
from modelspec.design.resolving import resolve
from modelspec.design.source import Source
from modelspec.design.survey import replicate_weights, sizes_of, stratum_sizes
from modelspec.design.visits.subjects import by_subject
from modelspec.errors import DataError, warn
from modelspec.grammar.mistakes import listing
from modelspec.readers.header import header_of
from modelspec.readers.reading import read_table
from modelspec.spec import Spec, Vocabulary, expand
from modelspec.spec.schedule import Schedule


@dataclass(frozen=True, eq=False)
class Subset:
    """A frame of which only some rows are to be fitted. The others stay in the sample, as rows of weight 0 do."""

    frame: pd.DataFrame
    rows: Mask


def bind(spec: Spec, data: object, vocabulary: Vocabulary) -> Design:
    """Bind a spec to a pandas or polars frame, a file or a `Subset`."""
    return resolve(gather(spec, data, vocabulary), vocabulary)


def gather(spec: Spec, data: object, vocabulary: Vocabulary) -> Design:
    """The distinct rows of the data, with no default resolved yet. The columns of `spec.imputed` may hold NaN."""
    data, chosen = (data.frame, data.rows) if isinstance(data, Subset) else (data, None)
    wanted = sorted(spec.columns | spec.removed)
    frame = read_table(data, columns=wanted, labels=label_columns(spec))
    header = header_of(frame, wanted)
    spec = expand(spec, vocabulary, header)
    if not len(frame):
        raise DataError("The data has no rows.")
    table, index, schedule, first = table_for(spec, vocabulary, frame, header), frame.index, None, None
    if spec.visits:
        subjects = by_subject(spec, table, frame)
        table, index, schedule, first = subjects.table, subjects.index, subjects.schedule, subjects.rows
        chosen = chosen if chosen is None or len(chosen) == len(index) else chosen[first]
    if chosen is not None and not chosen.any():
        raise DataError("No rows are left to fit. The models have none in common, so fit them one at a time.")
    value_labels = _file_labels(frame, header, spec, "value_labels")
    return replace(
        _collapsed(spec, table, index, chosen, schedule),
        source=Source(frame.copy(deep=False), first),
        variable_labels={name: str(label) for name, label in _file_labels(frame, header, spec, "labels").items()},
        value_labels={name: labels for name, labels in value_labels.items() if isinstance(labels, Mapping)},
    )


def _collapsed(spec: Spec, table: Table, index: pd.Index, chosen: Mask | None, schedule: Schedule | None) -> Design:
    """Leave out the rows that cannot or are not to be fitted, and merge those that are equal."""
    counts = sizes_of(table, spec.counts, "counts", index)
    weights = sizes_of(table, spec.weights, "weights", index)
    wanted = (chosen is None or chosen) & (in_subset(spec, table) != 0) & (counts != 0) & (weights != 0)
    sampled = np.where(np.isnan(counts), 1.0, counts)
    units = sampled * wanted
    replicated = {name: table.pop(name) for name in (spec.replicates.columns if spec.replicates else ())}
    missingness = Missingness.of(table)
    needed = table.keys() - spec.outcome_columns - spec.imputed - set(schedule.columns if schedule else ())
    incomplete, observed = ~missingness.observed(needed), missingness.observed(spec.outcome_columns)
    dropped = {name: number for name, number in missingness.counted(units).items() if name in needed}
    kept = np.flatnonzero(wanted & ~incomplete)
    lacking = listing(f"{name} ({number:,})" for name, number in dropped.items())
    if not len(kept):
        cause = f"Values are missing in {lacking}." if dropped else "Every count or weight is 0."
        raise DataError(f"No rows are left to fit. {cause}")
    if spec.counts is not None and spec.counts not in spec.variables | {spec.cluster, spec.strata}:
        del table[spec.counts]
    nesting = [name for name in (spec.strata, spec.cluster) if name is not None]
    sizes, fractions = stratum_sizes(table, spec, sampled * missingness.observed(nesting), kept)
    replicates = None
    if spec.replicates:
        columns = replicate_weights(replicated, index, kept)
        replicates = Replicates.of(spec.replicates, columns, weights[kept], observed[kept])
    if len(kept) < len(index):
        table = take(table, kept)
    table = _with_whole_outcomes(table, spec, units[kept])
    cells = cell_codes(table, table)
    rows = representatives(cells)

    def merged(name: str) -> tuple[str, Column]:
        column = table[name].take(rows).settled()
        if name in variables:
            require_magnitude(name, column.magnitude)
        return name, column

    variables = spec.variables
    table = dict(by_size(merged, list(table), len(rows)))
    source_rows = np.full(len(index), -1, dtype=np.intp)
    source_rows[kept] = cells
    strata = cell_codes(table, [] if spec.strata is None else [spec.strata])
    unweighted = np.ones(len(rows)) if fractions is None else 1 / fractions[strata]
    if dropped:
        warn(f"Dropped {int(units @ incomplete):,} of {int(units.sum()):,} rows for missing values in {lacking}.")
    return Design(
        spec=spec,
        table=table,
        counts=np.bincount(cells, units[kept]).astype(float),
        unit_weights=unweighted if spec.weights is None else table[spec.weights].values,
        clusters=None if spec.cluster is None else cell_codes(table, nesting),
        strata=None if spec.strata is None else strata,
        stratum_sizes=sizes,
        missingness=Missingness.of(table),
        source_rows=source_rows,
        source_counts=np.where(np.isnan(counts), 0.0, counts),
        source_index=index.copy(),
        dropped=dropped,
        dropped_total=int(units @ incomplete),
        dropped_missing=int(units @ (incomplete & ~observed)),
        zeroed=tuple(name for name, each in ((spec.counts, counts), (spec.weights, weights)) if name and 0 in each),
        fractions=fractions,
        source_replicates=replicates,
        schedule=schedule,
    )


def _file_labels(frame: pd.DataFrame, header: list[str], spec: Spec, key: str) -> dict[str, Any]:
    """What the frame's attrs hold under `key` for each column of the model."""
    given, used = frame.attrs.get(key), spec.columns
    if not isinstance(given, Mapping):
        return {}
    return {
        name: given[own] for name, own in zip(header, frame.columns, strict=True) if name in used and given.get(own)
    }


def _with_whole_outcomes(table: Table, spec: Spec, units: Floats) -> Table:
    """With several outcomes, a row that lacks one counts as lacking all."""
    names = sorted(spec.outcome_columns)
    if len(names) == 1:
        return table
    missing = np.isnan([table[name].values for name in names])
    some = missing.any(axis=0)
    if partial := int(units @ (some & ~missing.all(axis=0))):
        message = f"{partial:,} rows have only some of {listing(names)}; all their outcomes count as missing."
        warn(message)
    return table | {name: Column(np.where(some, np.nan, table[name].values), table[name].levels) for name in names}
