"""From a spec and a frame to a Design: converting columns, dropping rows and collapsing equal ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelspec.design.cells import cell_codes, representatives
from modelspec.design.columns import Column, Floats, Indices, Mask, Table, require_magnitude
from modelspec.design.conversion import first_row, table_for
from modelspec.design.design import Design
from modelspec.design.labels import label_columns
from modelspec.design.missingness import Missingness
from modelspec.design.resolving import resolve
from modelspec.errors import DataError, warn
from modelspec.grammar.mistakes import listing
from modelspec.readers.header import header_of
from modelspec.readers.reading import read_table
from modelspec.spec import Spec, Vocabulary, expand

_MAX_COUNT = 1e12


@dataclass(frozen=True, eq=False)
class Subset:
    """A frame of which only some rows are to be fitted. The others stay in the sample, as rows of weight 0 do."""

    frame: pd.DataFrame
    rows: Mask


def bind(spec: Spec, data: object, vocabulary: Vocabulary) -> Design:
    """Bind a spec to a pandas or polars frame, a file or a `Subset`."""
    data, chosen = (data.frame, data.rows) if isinstance(data, Subset) else (data, np.array(True))
    wanted = sorted(spec.columns | spec.removed)
    frame = read_table(data, columns=wanted, labels=label_columns(spec))
    header = header_of(frame, wanted)
    spec = expand(spec, vocabulary, header)
    if not len(frame):
        raise DataError("The data has no rows.")
    table = table_for(spec, vocabulary, frame, header)
    counts = _sizes(table, spec.counts, "counts", frame.index)
    weights = _sizes(table, spec.weights, "weights", frame.index)
    if not chosen.any():
        raise DataError("No rows are left to fit. The models have none in common, so fit them one at a time.")
    wanted_rows = chosen & (counts != 0) & (weights != 0)
    sampled = np.where(np.isnan(counts), 1.0, counts)
    units = sampled * wanted_rows
    missingness = Missingness.of(table)
    needed = table.keys() - spec.outcome_columns - set(spec.visit_columns)
    incomplete = ~missingness.observed(needed)
    dropped = {name: number for name, number in missingness.counted(units).items() if name in needed}
    kept = np.flatnonzero(wanted_rows & ~incomplete)
    lacking = listing(f"{name} ({number:,})" for name, number in dropped.items())
    if not len(kept):
        cause = f"Values are missing in {lacking}." if dropped else "Every count or weight is 0."
        raise DataError(f"No rows are left to fit. {cause}")
    if spec.counts is not None and spec.counts not in spec.variables | {spec.cluster, spec.strata}:
        del table[spec.counts]
    nesting = [name for name in (spec.strata, spec.cluster) if name is not None]
    stratum_sizes = _stratum_sizes(table, spec, sampled * missingness.observed(nesting), kept)
    if len(kept) < len(frame):
        table = {name: column.take(kept) for name, column in table.items()}
    table = _with_whole_outcomes(table, spec, units[kept])
    cells = cell_codes(table, table)
    rows = representatives(cells)
    table = {name: column.take(rows).settled() for name, column in table.items()}
    for name in sorted(spec.variables):
        require_magnitude(name, table[name].values)
    source_rows = np.full(len(frame), -1, dtype=np.intp)
    source_rows[kept] = cells
    design = Design(
        spec=spec,
        table=table,
        counts=np.bincount(cells, units[kept]).astype(float),
        unit_weights=np.ones(len(rows)) if spec.weights is None else table[spec.weights].values,
        clusters=None if spec.cluster is None else cell_codes(table, nesting),
        strata=None if spec.strata is None else cell_codes(table, [spec.strata]),
        stratum_sizes=stratum_sizes,
        missingness=Missingness.of(table),
        source_rows=source_rows,
        source_counts=np.where(np.isnan(counts), 0.0, counts),
        source_index=frame.index.copy(),
        dropped=dropped,
        dropped_total=int(units @ incomplete),
        zeroed=tuple(name for name, sizes in ((spec.counts, counts), (spec.weights, weights)) if name and 0 in sizes),
    )
    if dropped:
        message = f"Dropped {design.dropped_total:,} of {int(units.sum()):,} rows for missing values in {lacking}."
        warn(message)
    return resolve(design, vocabulary)


def _stratum_sizes(table: Table, spec: Spec, sampled: Floats, kept: Indices) -> Floats:
    """The clusters, or else the units, sampled in each stratum that has a kept row. `sampled` is each row's units."""
    outer = [] if spec.strata is None else [spec.strata]
    strata = cell_codes(table, outer)
    if spec.cluster is None:
        sizes = np.bincount(strata, sampled)
    else:
        clusters = cell_codes(table, [*outer, spec.cluster])
        sizes = np.bincount(strata[representatives(clusters)], np.bincount(clusters, sampled) > 0)
    return sizes[np.bincount(strata[kept], minlength=len(sizes)) > 0].astype(float)


def _sizes(table: Table, name: str | None, clause: str, index: pd.Index) -> Floats:
    """The counts or the weights of the input's rows, checked."""
    if name is None:
        return np.ones(len(index))
    column = table[name]
    if column.levels is not None:
        raise DataError(f"{clause}() needs numbers, but `{name}` holds categories: {listing(column.levels[:3])}.")
    values = column.values
    faults = [(values < 0, "cannot be negative", "Correct it, or make it missing.")]
    if clause == "counts":
        faults.append((values % 1 > 0, "must be whole numbers", "For sampling weights, use weights()."))
        faults.append((values > _MAX_COUNT, f"go up to {_MAX_COUNT:g}", "For sampling weights, use weights()."))
    for faulty, rule, advice in faults:
        if faulty.any():
            value = column.name_of(values[faulty][0])
            raise DataError(f"The {clause} {rule}, but `{name}` is {value} in {first_row(index, faulty)}. {advice}")
    return values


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
