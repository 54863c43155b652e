"""Completed data sets as designs. All of one model's have the same defaults, levels, centres and knots."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends.arrays import Array
from modelspec.design import Column, Design, cell_codes, resolve
from modelspec.design.cells import representatives
from modelspec.design.conversion import to_series
from modelspec.design.missingness import Missingness
from modelspec.design.source import Source
from modelspec.errors import DataError
from modelspec.imputation.chains import random_start, run_chains
from modelspec.imputation.dependence import only_imputed
from modelspec.imputation.dropping import models_responding
from modelspec.imputation.predictors import Predictors, require_observed
from modelspec.readers.header import header_of
from modelspec.readers.values import value_name
from modelspec.spec import Vocabulary

MAX_UNITS = 5_000_000  # that counts may expand to
RESAMPLED_IMPUTATIONS = 5  # in a bootstrap replicate; with 30% of the information missing, limits are then 3% too wide


class Completed(ABC):
    """`count` completed data sets for one formula. `first` is the design of the first."""

    count: int
    first: Design

    @abstractmethod
    def design(self, index: int) -> Design:
        """That of one completed data set, newly made."""

    @abstractmethod
    def frame(self, index: int) -> pd.DataFrame:
        """One completed data set, newly made."""


def can_share(one: Design, other: Design) -> bool:
    """Whether two gathered designs have the same rows, outcome, sampling design and options of imputing."""
    keys = [
        (spec.responses, spec.outcome.trials, spec.sampling, spec.lonely, spec.replicates, spec.subset, spec.visits)
        + ((spec.incomplete.m, spec.incomplete.seed) if spec.incomplete else ())
        for spec in (one.spec, other.spec)
    ]
    alike = all(one.table[name].levels == other.table[name].levels for name in one.table.keys() & other.table.keys())
    return keys[0] == keys[1] and alike and np.array_equal(one.source_rows >= 0, other.source_rows >= 0)


def _ranks(design: Design) -> Array:
    """An order of the rows. Visits come by time and not by name, so that wide and long data have the same order."""
    if design.schedule is None:
        return np.arange(len(design.counts))
    visits = design.schedule.columns
    return cell_codes(design.table, [*visits, *sorted(design.table.keys() - {*visits} - design.spec.outcome_columns)])


def _by_unit(designs: Sequence[Design]) -> Design:
    """All the designs' columns with a row for each unit, respondents first, in an order that their values decide."""
    first = designs[0]
    kept = first.source_rows >= 0
    if first.spec.counts and first.counts.sum() > MAX_UNITS:
        raise DataError(
            f"Imputing gives each unit its own row, and the counts in `{first.spec.counts}` add up to "
            f"{first.counts.sum():,.0f}, where the most is {MAX_UNITS:,}. If they are sampling weights, use weights()."
        )
    origin = np.repeat(np.arange(len(kept)), np.where(kept, first.source_counts, 1).astype(np.intp))
    inside = np.flatnonzero(kept[origin])
    cells = [design.source_rows[origin[inside]] for design in designs]
    keys = [_ranks(design)[rows] for design, rows in zip(designs, cells, strict=True)]
    order = np.lexsort([*keys, ~first.observed[cells[0]]])
    table = {
        name: column.take(rows[order])
        for design, rows in zip(designs, cells, strict=True)
        for name, column in design.table.items()
    }
    source_rows = np.full(len(origin), -1, dtype=np.intp)
    source_rows[inside[order]] = np.arange(len(inside))
    source, replicates = first.source, first.source_replicates
    source.kept.update(*(design.spec.columns for design in designs))  # a pickle then gives completed frames too
    return replace(
        first.taken(cells[0][order], np.ones(len(inside))),
        table=table,
        missingness=Missingness.of(table),
        source_rows=source_rows,
        source_counts=np.where(kept, 1.0, first.source_counts)[origin],
        source_index=first.source_index[origin],
        source=Source(source.frame, origin if source.rows is None else source.rows[origin], source.kept),
        source_replicates=replicates
        and replace(replicates, factors=replicates.factors[:, (np.cumsum(kept) - 1)[origin[inside]]]),
    )


def _with_values(units: Design, names: Sequence[str], values: Sequence[Array]) -> Design:
    """The design with these values in the missing rows of those of the named columns that it has."""
    table, missing = dict(units.table), dict(units.missingness.missing)
    for name, imputed in zip(names, values, strict=True):
        if name in missing:
            filled = table[name].values.copy()
            filled[missing.pop(name)] = imputed
            table[name] = replace(table[name], values=filled)
    return replace(units, table=table, missingness=Missingness(len(units.counts), missing))


def _merged(units: Design) -> Design:
    """With equal rows merged and all in order, as binding leaves them."""
    cells = cell_codes(units.table, sorted(units.table))
    return replace(
        units.taken(representatives(cells), np.bincount(cells, units.counts).astype(float)),
        source_rows=np.where(units.source_rows < 0, -1, cells[units.source_rows]),
        source_counts=units.source_counts,
        source_index=units.source_index,
        source=units.source,
        source_replicates=units.source_replicates,
    )


class Imputations:
    """The imputed values for some gathered designs that `can_share` them, from models that hold all their terms.

    `values[i][j]` fills the missing rows of the column `names[j]` of `units` in imputation i. `traces` is as
    `run_chains` gives it.
    """

    def __init__(self, designs: Sequence[Design], vocabulary: Vocabulary) -> None:
        self.units, self.specs = _by_unit(designs), [design.spec for design in designs]
        options, rng = self.units.spec.incomplete, np.random.default_rng(0)
        assert options is not None
        self.names = sorted(self.units.missingness.missing.keys() & {n for spec in self.specs for n in spec.imputed})
        self.seed = options.seed
        start = random_start(self.units, self.names, rng)
        self.model = resolve(replace(_with_values(self.units, self.names, start), _bases={}, _encoders={}), vocabulary)
        predictors = Predictors(self.units, self.specs, self.model)
        self.compatible, self.codings = predictors.compatible, [each.coding for each in predictors.variables]
        streams = np.random.default_rng(options.seed).spawn(options.m)
        self.values, self.traces = run_chains(predictors, streams, None)
        self.model = self.model.taken(np.arange(0), np.zeros(0))  # only its bases are needed from here on

    def resampled(self, rows: Array, counts: Array, rng: np.random.Generator) -> list[list[Array]]:
        """Values that are imputed afresh for these rows of `units`, in order."""
        units = self.units.taken(rows, counts)
        if units.clusters is not None:  # as one cluster, the copies would make its rows seem more alike than they are
            copies = np.arange(len(rows)) - np.searchsorted(rows, rows)
            units = replace(units, clusters=units.clusters * (copies.max() + 1) + copies)
        predictors = Predictors(units, self.specs, self.model)
        found = {variable.name: at for at, variable in enumerate(predictors.variables)}
        streams = rng.spawn(min(len(self.values), RESAMPLED_IMPUTATIONS))
        values = run_chains(predictors, streams, self.traces.shape[1])[0]
        return [[each[found[name]] if name in found else np.empty(0) for name in self.names] for each in values]


def _require_overlap(units: Design, resolved: Design) -> None:
    """Imputing cannot tell how a column goes with the outcome, or with responding, where no row shows it."""
    spec, observed = resolved.spec, units.observed
    for name in sorted(spec.imputed & units.missingness.missing.keys()):
        known = ~units.missingness.missing[name]
        if name in spec.outcome.terms.columns.union(spec.shadows):
            require_observed(
                name, np.count_nonzero(known & observed), thresholds.FEWEST_OBSERVED, "rows that have the outcome"
            )
        if models_responding(resolved) and not known[~observed].any():
            raise DataError(
                f"`{name}` is missing wherever the outcome is, so nothing shows how it differs among those who did not "
                "respond, and it cannot be imputed for a model of responding. Remove it from the formula."
            )


class Imputed(Completed):
    """The completed data sets of one gathered design, from `imputations` that were made for it.

    The observed values say nothing of the coefficients that are `undetermined`.
    """

    def __init__(self, design: Design, imputations: Imputations, vocabulary: Vocabulary) -> None:
        self.imputations, self.count, units = imputations, len(imputations.values), imputations.units
        spec = design.spec
        helpers = spec.imputed - spec.variables
        table = {name: units.table[name] for name in design.table if name not in helpers}
        own = replace(units, spec=spec, table=table, missingness=Missingness.of(table), _bases={}, _encoders={})
        own = replace(own, variable_labels=design.variable_labels, value_labels=design.value_labels)
        resolved = resolve(_with_values(own, imputations.names, imputations.values[0]), vocabulary)
        _require_overlap(own, resolved)
        incomplete = {name: table[name] for name in imputations.names if name in table}
        self.undetermined = only_imputed(resolved, resolved.table | incomplete)
        self._units = replace(resolved, table=resolved.table | incomplete, missingness=own.missingness)
        self.first = self.design(0)

    def design(self, index: int) -> Design:
        """That of one imputation."""
        return _merged(_with_values(self._units, self.imputations.names, self.imputations.values[index]))

    def resampled(self, factors: Array, rng: np.random.Generator) -> Iterator[Design]:
        """The designs of a resample that is imputed afresh, given the factors on the rows of `imputations.units`."""
        copies = np.where(factors > 0, np.maximum(factors.round(), 1), 0).astype(np.intp)
        rows = np.repeat(np.arange(len(factors)), copies)
        counts = factors[rows] / copies[rows]
        units = self._units.taken(rows, counts)
        for values in self.imputations.resampled(rows, counts, rng):
            yield _merged(_with_values(units, self.imputations.names, values))

    def frame(self, index: int) -> pd.DataFrame:
        """The data as given, with the imputed values. Under counts(), each row that was fitted is one unit."""
        imputations, units, spec = self.imputations, self.imputations.units, self.first.spec
        given = units.source.frame
        assert given is not None
        assert units.source.rows is not None
        own = dict(zip(header_of(given, spec.columns | set(imputations.names)), given.columns, strict=True))
        if spec.visits and spec.visits.id:  # each row of the long form takes its subject's values
            frame, each = _by_visit(given, own[spec.visits.id], units.source.rows)
            rows = units.source_rows[each]
        else:
            frame, rows = given.iloc[units.source.rows].copy(), units.source_rows
        if spec.counts is not None:
            frame[own[spec.counts]] = frame[own[spec.counts]].mask(rows >= 0, 1)
        filled = _with_values(units, imputations.names, imputations.values[index]).table
        for name in imputations.names:
            positions = np.flatnonzero(units.missingness.missing[name][rows] & (rows >= 0))
            frame[own[name]] = _inserted(frame[own[name]], positions, filled[name].take(rows[positions]))
        return frame


def _by_visit(given: pd.DataFrame, identifier: str, firsts: Array) -> tuple[pd.DataFrame, Array]:
    """Long data with the visits of every unit, and each row's unit. `firsts` has the first row of each unit's subject.

    Where counts make several units of a subject, their identifiers get a suffix: 17/1, 17/2 and so on.
    """
    subjects = pd.factorize(given[identifier])[0]
    units = pd.DataFrame({"subject": subjects[firsts], "unit": np.arange(len(firsts))})
    units["copy"] = units.groupby("subject").cumcount() + 1
    pairs = pd.DataFrame({"subject": subjects, "row": np.arange(len(given))}).merge(units, how="left")
    frame = given.iloc[pairs["row"].to_numpy()].copy()
    if len(frame) > len(given):
        frame[identifier] = frame[identifier].astype(str) + "/" + pairs["copy"].astype(str).to_numpy()
    return frame, pairs["unit"].to_numpy()


def _inserted(given: pd.Series, positions: Array, imputed: Column) -> pd.Series:
    """The column with the imputed values at these positions. It keeps its type if they all occur in it."""
    known = {value_name(value).strip(): value for value in given.dropna().unique()} if imputed.discrete else {}
    names = list(map(imputed.name_of, imputed.values)) if known else []
    if names and known.keys() >= set(names):
        column, values = given.copy(), [known[name] for name in names]
    elif imputed.levels is None:
        column, values = pd.to_numeric(given, errors="coerce").astype(float), list(imputed.values)
    else:
        column, values = given.astype(object), list(to_series(imputed))
    column.iloc[positions] = values
    return column
