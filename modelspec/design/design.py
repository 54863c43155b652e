"""A model bound to its data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from modelspec.design.cells import renumbered
from modelspec.design.columns import Column, Floats, Indices, Mask, Table, take
from modelspec.design.conversion import convert_frame, first_row, to_series
from modelspec.design.encoding.arithmetic import Expression
from modelspec.design.encoding.bases import Basis, learn_basis, unseen_level
from modelspec.design.encoding.encoder import Encoder, build_encoder
from modelspec.design.missingness import Missingness
from modelspec.design.replicates import Replicates
from modelspec.design.responses import Response, code_response
from modelspec.design.sampling import Sampling
from modelspec.design.source import Source
from modelspec.errors import DataError
from modelspec.grammar.mistakes import suggest
from modelspec.grammar.printer import show_name
from modelspec.readers.header import header_of
from modelspec.readers.reading import read_table
from modelspec.readers.values import NUMERAL
from modelspec.spec import Factor, Regression, Spec, Terms
from modelspec.spec.schedule import Schedule


@dataclass(frozen=True, eq=False)
class Design:
    """The n distinct rows of the data, sorted by their values, and the spec with every default written out.

    A binary outcome that is a plain column is held in `table` as 0 and 1, whatever it was in the data, so that it
    enters a propensity alike under every coding. `outcome_values` then holds what 0 and 1 stand for.
    Ordered categories are held as 0, 1, 2, ... in the same way.
    """

    spec: Spec
    table: Table
    counts: Floats  # (n,) units in each row
    unit_weights: Floats  # (n,) the sampling weight of one of them
    clusters: Indices | None  # (n,) nested in strata
    strata: Indices | None
    stratum_sizes: Floats  # by stratum code, the clusters (or else units) sampled, those left out included
    missingness: Missingness
    source_rows: Indices  # for each row of the input, its row here, or -1
    source_counts: Floats  # for each row of the input, its units
    source_index: pd.Index  # for each row of the input, its label
    dropped: Mapping[str, int]  # units dropped for lack of each column
    dropped_total: int
    zeroed: tuple[str, ...]  # the columns of counts or weights in which a 0 left out a row
    outcome_values: Column | None = None
    dropped_missing: int = 0  # of dropped_total, the units that lack the outcome
    schedule: Schedule | None = None  # under visits(), whose rows are the subjects
    source: Source = field(default_factory=Source, repr=False)
    fractions: Floats | None = None  # by stratum code, the share of the population's clusters (or units) sampled
    source_replicates: Replicates | None = None  # over the kept rows of the input
    variable_labels: Mapping[str, str] = field(default_factory=dict)  # from a Stata, SPSS or SAS file, by column
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by column, then by code as text
    _bases: dict[Factor, Basis] = field(default_factory=dict, repr=False)
    _encoders: dict[Terms, Encoder] = field(default_factory=dict, repr=False)

    @cached_property
    def weights(self) -> Floats:
        """Each distinct row's share of the population, (n,)."""
        weights = self.counts * self.unit_weights
        return np.asarray(weights / weights.sum())

    @cached_property
    def observed(self) -> Mask:
        """Whether each row has its outcome, (n,)."""
        return self.missingness.observed(self.spec.outcome_columns)

    @cached_property
    def sampling(self) -> Sampling:
        """The sampling design of these rows, refused if it gives no variance."""
        clusters, strata = (None if codes is None else renumbered(codes) for codes in (self.clusters, self.strata))
        present = [0] if self.strata is None else np.unique(self.strata)
        sizes = self.stratum_sizes.sum()[None] if self.strata is None else self.stratum_sizes[present]
        kept, replicates = self.source_rows >= 0, self.source_replicates
        shares = self.unit_weights / (self.counts @ self.unit_weights)
        sampling = Sampling(self.counts, shares, clusters, strata, np.zeros(len(sizes)), self.observed)
        sampling = replace(
            sampling,
            fractions=None if self.fractions is None else self.fractions[present],
            lonely=self.spec.lonely or "fail",
            replicates=replicates and replicates.merged(self.source_rows[kept], self.source_counts[kept]),
        )
        if sampling.designed:
            sampling = sampling.within(sizes)
            self._require_variance(sampling)
        return sampling

    @cached_property
    def source_sampling(self) -> Sampling:
        """The same design over the kept rows of the input, in their order, and with equal weights.

        Two models merge equal rows differently, so the covariance of their estimates is taken here.
        """
        kept, sampling = self.source_rows >= 0, self.sampling
        rows, counts = self.source_rows[kept], self.source_counts[kept]
        clusters, strata = (None if codes is None else codes[rows] for codes in (sampling.clusters, sampling.strata))
        shares = np.full(len(rows), 1 / counts.sum())
        whole = Sampling(counts, shares, clusters, strata, sampling.empty, self.observed[rows])
        return replace(whole, fractions=sampling.fractions, lonely=sampling.lonely, replicates=self.source_replicates)

    @property
    def kept_index(self) -> pd.Index:
        """The labels of the kept rows of the input, in their order. They may repeat, so align by position."""
        return self.source_index[self.source_rows >= 0]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The used columns of the kept rows of the input, in their order."""
        kept = self.source_rows >= 0
        columns = {name: to_series(self._as_given(name).take(self.source_rows[kept])) for name in self.table}
        if self.spec.counts is not None:
            columns[self.spec.counts] = self.source_counts[kept]
        if self.spec.replicates and self.source_replicates:
            weights = self.source_replicates.factors * self.unit_weights[self.source_rows[kept]]
            columns |= dict(zip(self.spec.replicates.columns, weights, strict=True))
        return pd.DataFrame(columns)

    def source_column(self, name: str) -> Column:
        """Any column of the data as it was given, with an entry for each row of the input."""
        if self.source.holds(name) or name not in self.table:
            return self.source.column(name)
        column = self._as_given(name).take(self.source_rows)
        return replace(column, values=np.where(self.source_rows < 0, np.nan, column.values))

    def values_of(self, factor: Factor) -> Column:
        """A response as the data gave it, with NaN where it is missing."""
        if factor.column is not None:
            return self._as_given(factor.column)
        return Expression.learn(factor, factor.expression, self.table, self.counts).column(self.table)

    def response(self, regression: Regression) -> Response:
        """The left-hand side of one of the spec's regressions."""
        response = code_response(regression, self.values_of(regression.response))
        return response if regression.trials is None else replace(response, trials=self.table[regression.trials].values)

    def responses(self) -> Floats:
        """(n, k) the outcomes of custom moments, NaN where missing."""
        return np.column_stack([self.values_of(factor).values for factor in self.spec.responses])

    def encoder(self, terms: Terms) -> Encoder:
        """An encoder that has learned its levels, centres and knots from these rows."""
        encoder = self._encoders.get(terms)
        if encoder is None:
            encoder = self._encoders[terms] = build_encoder(terms, self._basis)
        return encoder

    def reweighted(self, factors: Floats) -> Design:
        """A resample or subsample: each row's count times its factor (n,), with the terms encoded as they are here.

        The strata keep their sizes, so a cluster with the factor 0 counts as one outside a subpopulation does.
        It has no replicate weights of its own.
        """
        rows = np.flatnonzero(factors)
        return self.taken(rows, (self.counts * factors)[rows])

    def taken(self, rows: Indices, counts: Floats) -> Design:
        """These rows, which may repeat, with these counts. They are then the input too."""
        return replace(
            self,
            table=take(self.table, rows),
            counts=counts,
            unit_weights=self.unit_weights[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            strata=None if self.strata is None else self.strata[rows],
            missingness=self.missingness.take(rows),
            source=Source(),
            source_replicates=None,
            source_rows=np.arange(len(rows)),
            source_counts=counts,
            source_index=pd.RangeIndex(len(rows)),
        )

    def new_table(self, data: object, columns: Iterable[str]) -> Table:
        """These columns of other data, coded like ours, with the rows in their order."""
        names = sorted(columns)
        labels = [name for name in names if self._as_given(name).levels is not None]
        frame = read_table(data, columns=names, labels=labels)
        header = header_of(frame, names)
        for name in names:
            if name not in header:
                raise DataError(f"The new data has no column `{name}`. {suggest(name, header, 'columns')}")
        if not len(frame):
            raise DataError("The new data has no rows.")
        table = convert_frame(frame, header, names, labels)
        # A table with no columns would not know its length.
        coded = {name: self._coded(name, column, frame.index) for name, column in table.items()}
        return coded or {"": Column(np.zeros(len(frame)))}

    def _require_variance(self, sampling: Sampling) -> None:
        spec, strata = self.spec, sampling.strata
        unit = "row" if sampling.clusters is None else f"cluster of `{spec.cluster}`"
        whole = "If the data are a subpopulation, give the whole sample, and name the subpopulation in subset()."
        if strata is not None and sampling.lonely == "fail" and (lonely := sampling.lonely_strata[strata]).any():
            column = self.table[str(spec.strata)]
            raise DataError(
                f"The stratum {column.name_of(column.values[np.argmax(lonely)])} of `{spec.strata}` has only one "
                f"{unit}, so its variance cannot be estimated. {whole} If only one was sampled, merge it with a "
                f"similar stratum, or write strata({show_name(str(spec.strata))}, lonely=adjust); the other rules are "
                "certainty and average."
            )
        if sampling.replicates and sampling.degrees_of_freedom < 1:
            raise DataError("The replicate weights are all alike, so they give no variance. Check their columns.")
        if sampling.degrees_of_freedom < 1:
            raise DataError(
                f"The outcome is observed in only one {unit}{'' if strata is None else ' in each stratum'}, so no "
                "variance can be estimated. Check the columns of cluster() and strata()."
            )

    def _basis(self, factor: Factor) -> Basis:
        basis = self._bases.get(factor)
        if basis is None:
            basis = self._bases[factor] = learn_basis(factor, self.table, self.counts)
        return basis

    def _as_given(self, name: str) -> Column:
        column = self.table[name]
        if self.outcome_values is None or name != self.spec.outcome.response.column:
            return column
        codes = np.nan_to_num(column.values, nan=-1).astype(np.intp)
        return replace(self.outcome_values, values=np.append(self.outcome_values.values, np.nan)[codes])

    def _coded(self, name: str, new: Column, index: pd.Index) -> Column:
        missing = np.isnan(new.values)
        if missing.any():
            raise DataError(f"The new data lacks `{name}` in {first_row(index, missing)}. Fill or remove such rows.")
        old = self.table[name]
        recoded = self.outcome_values if name == self.spec.outcome.response.column else None
        levels = old.levels if recoded is None else tuple(map(recoded.name_of, recoded.values))
        if levels is None:
            if new.levels is not None:
                example = new.name_of(new.values[0])
                raise DataError(f"`{name}` was numeric, but in the new data it holds categories such as {example!r}.")
            return replace(old, values=new.values)
        values, rows = np.unique(new.values, return_inverse=True)
        codes = {level: float(code) for code, level in enumerate(levels)}
        if new.levels is None:
            _refuse_doubtful_numbers(name, values, levels)
        for level in map(new.name_of, values):
            if level not in codes:
                raise unseen_level(f"In the new data, `{name}`", level, levels)
        return replace(old, values=np.array([codes[new.name_of(value)] for value in values])[rows])


def _refuse_doubtful_numbers(name: str, values: Floats, levels: tuple[str, ...]) -> None:
    """Once read as a number, 1.10 would pass for the level 1.1."""
    seen: dict[float, str] = {}
    for level in filter(NUMERAL.fullmatch, levels):
        if seen.setdefault(float(level), level) != level and float(level) in values:
            raise DataError(
                f"In the new data, `{name}` holds a number that could be the level {seen[float(level)]!r} or "
                f"{level!r}. Give a frame in which the column is text."
            )
