"""The subgroups (domains) that an answer is given for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, gram, group_sums
from modelspec.design import Column, Design
from modelspec.design.sampling import Sampling
from modelspec.errors import UsageError

MAX_GROUPS = 200


def level_of(column: Column, value: float) -> Any:
    """A value as a label of a frame's index: a category's name, a truth value or a number."""
    if column.levels is not None:
        return column.name_of(value)
    return bool(value) if column.logical else int(value) if float(value).is_integer() else float(value)


@dataclass(frozen=True, eq=False)
class Groups:
    """The design's rows, cut into m cells by the column `name`.

    A row merges units that agree in the formula's columns, so it has several cells if they differ in another one.
    """

    design: Design
    name: str | None
    levels: tuple[Any, ...]
    rows: Array  # (m,) each cell's row, in order
    codes: Array  # (m,) its level's position, or len(levels) if the column is missing there
    fractions: Array  # (m,) its share of its row's units
    members: Array | None = None  # for a column outside the formula, the cell of each kept row of the input

    @staticmethod
    def of(design: Design, name: str | None) -> Groups:
        """By a column of the data, or one group of all rows."""
        count = len(design.counts)
        if name is None:
            return Groups(design, None, (None,), np.arange(count), np.zeros(count, dtype=int), np.ones(count))
        if not isinstance(name, str):
            raise UsageError(f"by must be the name of one column, not {name!r}. To cross two, make a column of both.")
        if name in design.spec.outcome_columns:
            raise UsageError(f"`{name}` is the outcome, so the group of a row that lacks it is not known.")
        if name in design.table:
            column, rows, counts = design.table[name], np.arange(count), design.counts
        else:
            kept = design.source_rows >= 0
            column, rows = design.source_column(name).take(kept), design.source_rows[kept]
            counts = design.source_counts[kept]
        values = column.distinct()
        if not 0 < len(values) <= MAX_GROUPS:
            raise UsageError(
                f"by needs a column with 1 to {MAX_GROUPS} values, but `{name}` has {len(values):,} in the rows used."
            )
        keys, cells = np.unique(rows * (len(values) + 1) + np.searchsorted(values, column.values), return_inverse=True)
        rows, codes = np.divmod(keys, len(values) + 1)
        units = np.bincount(cells, counts)
        levels = tuple(level_of(column, each) for each in values.tolist())
        fractions = units / np.bincount(rows, units)[rows]
        return Groups(design, name, levels, rows, codes, fractions, None if name in design.table else cells)

    @cached_property
    def split(self) -> bool:
        """Whether any row has several cells."""
        return len(self.rows) > len(self.design.counts)

    def weights(self, weights: Array) -> Array:
        """The cells' weights, from their rows' (n,)."""
        return np.asarray(weights[self.rows] * self.fractions)

    def collapsed(self, by_cell: Array) -> tuple[Array, Array | float]:
        """For influences (m, k): each row's mean (n, k), and the covariance (k, k) that those means leave out.

        The units of a row are in one cluster, so only a sample of single units leaves any out.
        """
        if not self.split:
            return by_cell, 0.0
        sampling, rows = self.design.sampling, self.rows
        means = group_sums(by_cell.T, rows, len(sampling.counts), self.fractions).T
        if sampling.clusters is not None:
            return means, 0.0
        factors = sampling.corrections[0 if sampling.strata is None else sampling.strata]
        within = by_cell - means[rows]
        return means, gram(within, self.weights(factors * sampling.counts * sampling.shares**2), within)

    def replicated(self) -> Array:
        """The cells' weights in each of a survey's replicates, (R, m)."""
        design, replicates = self.design, self.design.sampling.replicates
        if self.members is not None and design.source_replicates is not None:
            replicates = design.source_replicates.merged(self.members, design.source_counts[design.source_rows >= 0])
        assert replicates is not None
        return np.asarray(replicates.factors * self.weights(design.weights))

    def units(self, cells: Array) -> Sampling:
        """The sampling design, where only these cells are observed and their rows hold no other unit."""
        sampling = self.design.sampling
        shares = np.bincount(self.rows[cells], self.fractions[cells], len(sampling.counts))
        counts = sampling.counts * np.where(shares > 0, shares, 1.0)
        return replace(sampling, counts=counts, observed=shares > 0).within(sampling.sizes)

    def freedom(self, cells: Array) -> float:
        """The degrees of freedom of the survey, cut down to these cells."""
        if self.design.sampling.replicates is None:
            return self.units(cells).degrees_of_freedom
        weights = self.replicated()[:, cells]
        return float(np.linalg.matrix_rank(weights @ weights.T, rtol=tolerances.EXPLAINED, hermitian=True) - 1)

    def resampled(self, factors: Array, generator: np.random.Generator) -> Array:
        """The cells' weights in a resample with these factors (n,). A row's drawn units fall at random in its cells."""
        sampling, rows = self.design.sampling, self.rows
        weights = self.weights(factors * self.design.weights)
        if not self.split or sampling.clusters is not None:
            return weights
        drawn = np.maximum(np.round(factors * sampling.counts), 1).astype(np.int64)
        left, chance, times = drawn.copy(), np.ones(len(drawn)), np.zeros(len(rows))
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        for place in range(places.max() + 1):  # a multinomial, as one binomial after another
            cells = np.flatnonzero(places == place)
            times[cells] = generator.binomial(
                left[rows[cells]], np.clip(self.fractions[cells] / chance[rows[cells]], 0.0, 1.0)
            )
            left[rows[cells]] -= times[cells].astype(np.int64)
            chance[rows[cells]] -= self.fractions[cells]
        sampled = 0.0 if sampling.fractions is None else sampling.fractions[sampling.unit_strata[rows]]
        return np.asarray(weights * (1 + np.sqrt(1 - sampled) * (times / (drawn[rows] * self.fractions) - 1)))
