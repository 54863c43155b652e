"""From a spec and a frame to a Design: converting columns, dropping rows and collapsing equal ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelspec.design.cells import cell_codes, representatives
from modelspec.design.columns import Column, Floats, Indices, Mask, Table
from modelspec.design.conversion import convert_frame, first_row, header_of
from modelspec.design.design import Design
from modelspec.design.labels import label_columns, refuse_merged, valued_columns
from modelspec.design.resolving import resolve
from modelspec.errors import DataError, warn
from modelspec.grammar.mistakes import listing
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
    wanted = sorted(spec.columns)
    frame = read_table(data, columns=wanted, labels=label_columns(spec))
    header = header_of(frame, wanted)
    spec = expand(spec, vocabulary, header)
    if not len(frame):
        raise DataError("The data has no rows.")
    labels, valued = label_columns(spec), valued_columns(spec)
    table = convert_frame(frame, header, sorted(spec.columns), labels - valued)
    for name in sorted(labels & valued):
        if table[name].levels is None:
            refuse_merged(name, frame.iloc[:, header.index(name)], table[name].values)
    counts = _sizes(table, spec.counts, "counts", frame.index)
    weights = _sizes(table, spec.weights, "weights", frame.index)
    if not chosen.any():
        raise DataError("No rows are left to fit. The models have none in common, so fit them one at a time.")
    wanted_rows = chosen & (counts != 0) & (weights != 0)
    people = np.where(np.isnan(counts), 1.0, counts) * wanted_rows
    incomplete, dropped = _incomplete(table, spec, people)
    kept = np.flatnonzero(wanted_rows & ~incomplete)
    lacking = listing(f"{name} ({number:,})" for name, number in dropped.items())
    if not len(kept):
        cause = f"Values are missing in {lacking}." if dropped else "Every count or weight is 0."
        raise DataError(f"No rows are left to fit. {cause}")
    if spec.counts is not None and spec.counts not in spec.variables | {spec.cluster, spec.strata}:
        del table[spec.counts]
    nesting, empty_clusters = [name for name in (spec.strata, spec.cluster) if name is not None], None
    if len(kept) < len(frame):
        empty_clusters = None if spec.cluster is None else _empty_clusters(table, nesting, counts != 0, kept)
        table = {name: column.take(kept) for name, column in table.items()}
    table = _with_whole_outcomes(table, spec, people[kept])
    cells = cell_codes(table, table)
    rows = representatives(cells)
    table = {name: column.take(rows).settled() for name, column in table.items()}
    source_rows = np.full(len(frame), -1, dtype=np.intp)
    source_rows[kept] = cells
    design = Design(
        spec=spec,
        table=table,
        counts=np.bincount(cells, people[kept]).astype(float),
        unit_weights=np.ones(len(rows)) if spec.weights is None else table[spec.weights].values,
        clusters=None if spec.cluster is None else cell_codes(table, nesting),
        strata=None if spec.strata is None else cell_codes(table, [spec.strata]),
        observed=~np.isnan(table[min(spec.outcome_columns)].values),
        source_rows=source_rows,
        source_counts=np.where(np.isnan(counts), 0.0, counts),
        source_index=frame.index.copy(),
        dropped=dropped,
        dropped_total=int(people @ incomplete),
        zeroed=tuple(name for name, sizes in ((spec.counts, counts), (spec.weights, weights)) if name and 0 in sizes),
        empty_clusters=empty_clusters,
    )
    if dropped:
        message = f"Dropped {design.dropped_total:,} of {int(people.sum()):,} rows for missing values in {lacking}."
        warn(message)
    return resolve(design, vocabulary)


def _empty_clusters(table: Table, nesting: list[str], sampled: Mask, kept: Indices) -> Floats:
    """For each stratum that is left, the clusters that were sampled but have no row left. The variance counts them."""
    clusters, strata = cell_codes(table, nesting), cell_codes(table, nesting[:-1])
    known = sampled & ~np.isnan([table[name].values for name in nesting]).any(axis=0)
    empty = representatives(clusters)[np.setdiff1d(clusters[known], clusters[kept])]
    return np.bincount(strata[empty], minlength=strata.max() + 1)[np.unique(strata[kept])].astype(float)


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


def _incomplete(table: Table, spec: Spec, people: Floats) -> tuple[Mask, dict[str, int]]:
    """The rows that lack anything but an outcome, and the people who lack each column."""
    incomplete, dropped, outcomes = np.zeros(len(people), dtype=bool), {}, spec.outcome_columns
    for name, column in table.items():
        if name not in outcomes and (missing := np.isnan(column.values)).any():
            incomplete |= missing
            if number := int(people @ missing):
                dropped[name] = number
    return incomplete, dropped


def _with_whole_outcomes(table: Table, spec: Spec, people: Floats) -> Table:
    """With several outcomes, a row that lacks one counts as lacking all."""
    names = sorted(spec.outcome_columns)
    if len(names) == 1:
        return table
    missing = np.isnan([table[name].values for name in names])
    some = missing.any(axis=0)
    if partial := int(people @ (some & ~missing.all(axis=0))):
        message = f"{partial:,} rows have only some of {listing(names)}; all their outcomes count as missing."
        warn(message)
    return table | {name: Column(np.where(some, np.nan, table[name].values), table[name].levels) for name in names}
