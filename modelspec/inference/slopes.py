"""The derivative of a regression's columns in one covariate, row by row."""

from dataclasses import replace

import numpy as np

from modelspec.backends.arrays import Array, chunks
from modelspec.design import Design
from modelspec.errors import UsageError

ROWS_AT_ONCE = 65_536
_SHARE = 1e-5  # of the covariate's standard deviation


class Slopes:
    """Central differences that stay on one side of zero, where log and sqrt end. The last column is the offset's.

    Near zero no one step serves all columns: log(x) needs a step far below x, which center(x) would lose to rounding.
    So a column takes steps in proportion to x only if the common step is too coarse for it.
    """

    def __init__(self, design: Design, name: str) -> None:
        terms = design.spec.outcome.terms
        self.table = {each: design.table[each] for each in terms.columns}
        self.name, self.encoder = name, design.encoder(terms)
        values = self.table[name].values
        self.spread, self.signed = float(np.std(values)), bool(values.min() < 0)
        self.steep = np.zeros(len(self.encoder.labels) + 1, dtype=bool)
        functions = [factor for factor in terms.factors if name in factor.columns and factor.column is None]
        if functions:
            self.steep = self._unsteadiness() > 1e-3
        if any(factor.compares for factor in functions) or (self.steep.any() and self._unsteadiness().max() > 0.01):
            raise UsageError(
                f"The regression jumps or is infinitely steep in `{name}`, so it has no average slope. Give two "
                "values to compare, as values=(from, to)."
            )

    def _difference(self, rows: slice, step: Array | float) -> Array:
        table = {name: column.take(rows) for name, column in self.table.items()}
        values = table[self.name].values
        ends = values - step if self.signed else np.maximum(values - step, values / 2), values + step

        def columns(at: Array) -> Array:
            moved = table | {self.name: replace(table[self.name], values=at)}
            offset = self.encoder.offset(moved)
            return np.column_stack([self.encoder.matrix(moved), np.zeros(len(at)) if offset is None else offset])

        return np.asarray((columns(ends[1]) - columns(ends[0])) / (ends[1] - ends[0])[:, None])

    def at(self, rows: slice, share: float = _SHARE) -> Array:
        """(n, p + 1)."""
        slopes = self._difference(rows, share * self.spread)
        if self.steep.any():
            sizes = np.abs(self.table[self.name].values[rows])
            steps = share * np.where(sizes > 0, np.minimum(sizes, self.spread), self.spread)
            slopes[:, self.steep] = self._difference(rows, steps)[:, self.steep]
        return slopes

    def _unsteadiness(self) -> Array:
        """The share by which each column's slopes change under longer steps."""
        change, size = np.zeros(len(self.steep)), np.zeros(len(self.steep))
        for rows in chunks(len(self.table[self.name].values), ROWS_AT_ONCE):
            slopes = self.at(rows)
            change += np.abs(self.at(rows, 4 * _SHARE) - slopes).sum(axis=0)
            size += np.abs(slopes).sum(axis=0)
        return change / np.where(size > 0, size, 1.0)
