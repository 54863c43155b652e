"""The columns of a survey design, checked: counts and weights, the subpopulation, and the size of each stratum."""

import numpy as np
import pandas as pd

from modelspec.design.cells import cell_codes, renumbered, representatives
from modelspec.design.columns import Floats, Indices, Table
from modelspec.design.conversion import first_row
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing
from modelspec.spec import Spec

_MAX_COUNT = 1e12


def sizes_of(table: Table, name: str | None, clause: str, index: pd.Index) -> Floats:
    """The numbers that a clause such as weights() names, for the input's rows; 1 if it names none."""
    if name is None:
        return np.ones(len(index))
    column = table[name]
    if column.levels is not None:
        raise DataError(f"{clause}() needs numbers, but `{name}` holds categories: {listing(column.levels[:3])}.")
    values = column.values
    way = "Set such weights to 0, if they are few." if clause == "replicates" else "Correct it, or make it missing."
    faults = [(values < 0, "cannot be negative", way)]
    if clause == "counts":
        faults.append((values % 1 > 0, "must be whole numbers", "For sampling weights, use weights()."))
        faults.append((values > _MAX_COUNT, f"go up to {_MAX_COUNT:g}", "For sampling weights, use weights()."))
    for faulty, rule, advice in faults:
        if faulty.any():
            value = column.name_of(values[faulty][0])
            raise DataError(f"The {clause} {rule}, but `{name}` is {value} in {first_row(index, faulty)}. {advice}")
    return values


def stratum_sizes(table: Table, spec: Spec, sampled: Floats, kept: Indices) -> tuple[Floats, Floats | None]:
    """For each stratum with a kept row: the clusters, or else units, sampled, and under fpc() their share of all.

    `sampled` is each row's units.
    """
    outer = [] if spec.strata is None else [spec.strata]
    strata = cell_codes(table, outer)
    if spec.cluster is None:
        sizes = np.bincount(strata, sampled)
    else:
        clusters = cell_codes(table, [*outer, spec.cluster])
        sizes = np.bincount(strata[representatives(clusters)], np.bincount(clusters, sampled) > 0)
    found = sizes[np.flatnonzero(np.bincount(strata[kept]))].astype(float)
    return found, None if spec.fpc is None else _fractions(table, spec, found, kept, renumbered(strata[kept]))


def _fractions(table: Table, spec: Spec, sizes: Floats, kept: Indices, strata: Indices) -> Floats:
    """As in R's survey, the column holds the strata's population sizes or, if none is above 1, these fractions."""
    column, rows = table[str(spec.fpc)], kept[representatives(strata)]
    given, units = column.values[rows], "units" if spec.cluster is None else f"clusters of `{spec.cluster}`"

    def place(stratum: np.intp) -> str:
        if spec.strata is None:
            return "the sample"
        return f"the stratum {table[spec.strata].name_of(table[spec.strata].values[rows[stratum]])} of `{spec.strata}`"

    meaning = f"fpc() takes the number of {units} in each stratum's population, or else the share of them sampled."
    if (varies := column.values[kept] != given[strata]).any():
        raise DataError(f"`{spec.fpc}` varies within {place(strata[np.argmax(varies)])}. {meaning}")
    totals = np.nanmax(column.values) > 1
    if (faulty := given < sizes if totals else given == 0).any():
        at = np.argmax(faulty)
        raise DataError(f"`{spec.fpc}` is {given[at]:g} in {place(at)}, which has {sizes[at]:,.0f} {units}. {meaning}")
    fractions = sizes / given if totals else given
    if (fractions == 1).all():
        raise DataError(f"By `{spec.fpc}` the whole population was sampled, so no variance is left. Remove fpc().")
    return fractions


def replicate_weights(table: Table, index: pd.Index, kept: Indices) -> Floats:
    """(R, kept) the replicate weights, which are all the columns of `table`."""
    columns = np.empty((len(table), len(kept)))
    for row, name in zip(columns, table, strict=True):
        row[:] = sizes_of(table, name, "replicates", index)[kept]
        if np.isnan(row).any():
            where = first_row(index, np.isin(np.arange(len(index)), kept[np.isnan(row)]))
            raise DataError(f"The replicate weight `{name}` is missing in {where}. Write 0 where it leaves a row out.")
    return columns
