"""From a spec and a frame to a Design: converting columns, dropping rows and collapsing equal ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelspec.design.cells import cell_codes, representatives
from modelspec.design.columns import Column, Floats, Mask, Table, require_magnitude
from modelspec.design.conversion import in_subset, table_for
from modelspec.design.design import Design
from modelspec.design.labels import label_columns
from modelspec.design.missingness import Missingness
from modelspec.design.replicates import Replicates
from modelspec.design.resolving import resolve
from modelspec.design.survey import replicate_weights, sizes_of, stratum_sizes
from modelspec.errors import DataError, warn
from modelspec.grammar.mistakes import listing
from modelspec.readers.header import header_of
from modelspec.readers.reading import read_table
from modelspec.spec import Spec, Vocabulary, expand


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
    counts = sizes_of(table, spec.counts, "counts", frame.index)
    weights = sizes_of(table, spec.weights, "weights", frame.index)
    if not chosen.any():
        raise DataError("No rows are left to fit. The models have none in common, so fit them one at a time.")
    wanted_rows = chosen & (in_subset(spec, table) != 0) & (counts != 0) & (weights != 0)
    sampled = np.where(np.isnan(counts), 1.0, counts)
    units = sampled * wanted_rows
    replicated = {name: table.pop(name) for name in (spec.replicates.columns if spec.replicates else ())}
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
    sizes, fractions = stratum_sizes(table, spec, sampled * missingness.observed(nesting), kept)
    replicates = spec.replicates and Replicates.of(
        spec.replicates,
        replicate_weights(replicated, spec.replicates.columns, frame.index, kept),
        weights[kept],
        missingness.observed(spec.outcome_columns)[kept],
    )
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
    strata = cell_codes(table, [] if spec.strata is None else [spec.strata])
    unweighted = np.ones(len(rows)) if fractions is None else 1 / fractions[strata]
    value_labels = _file_labels(frame, header, table, "value_labels")
    design = Design(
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
        source_index=frame.index.copy(),
        dropped=dropped,
        dropped_total=int(units @ incomplete),
        zeroed=tuple(name for name, each in ((spec.counts, counts), (spec.weights, weights)) if name and 0 in each),
        fractions=fractions,
        source_replicates=replicates,
        variable_labels={name: str(label) for name, label in _file_labels(frame, header, table, "labels").items()},
        value_labels={name: labels for name, labels in value_labels.items() if isinstance(labels, Mapping)},
    )
    if dropped:
        message = f"Dropped {design.dropped_total:,} of {int(units.sum()):,} rows for missing values in {lacking}."
        warn(message)
    return resolve(design, vocabulary)


def _file_labels(frame: pd.DataFrame, header: list[str], table: Table, key: str) -> dict[str, Any]:
    """What the frame's attrs hold under `key` for each column of the table."""
    given = frame.attrs.get(key)
    pairs = zip(header, frame.columns, strict=True) if isinstance(given, Mapping) else ()
    return {name: frame.attrs[key][own] for name, own in pairs if name in table and frame.attrs[key].get(own)}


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
