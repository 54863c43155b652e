"""Terms to a matrix, with R's coding of categorical factors and formulaic's labels."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from modelspec.backends.arrays import filled
from modelspec.design.columns import Floats, Indices, Table, length_of
from modelspec.design.encoding.bases import Basis, Indicators, Plain
from modelspec.design.encoding.splitting import Part, Split, multiply, split_columns
from modelspec.errors import DataError
from modelspec.spec import Factor, Term, Terms
from modelspec.spec.limits import MAX_COLUMNS

_STEP = 1e-30  # of the largest value


@dataclass(frozen=True, eq=False)
class Encoder:
    """A label, a term (None for the intercept) and the parts to multiply, for each of p columns."""

    labels: tuple[str, ...]
    terms: tuple[Term | None, ...]
    products: tuple[tuple[Part, ...], ...]
    offsets: tuple[Part, ...]

    def matrix(self, table: Table, rows: Indices | None = None, times: Floats | None = None) -> Floats:
        """(n, p), newly made, on all or some `rows`. A column is NaN where a variable that it reads is missing.

        With `times` (p, k) it is the product of the two, (n, k), and the matrix itself is never held.
        """

        def part(chunk: slice) -> Floats:
            columns = self.chunk(table, chunk if rows is None else rows[chunk])
            return columns if times is None else columns @ times

        width = len(self.labels) if times is None else times.shape[1]
        return filled(part, (length_of(table) if rows is None else len(rows), width))

    def chunk(self, table: Table, rows: slice | Indices) -> Floats:
        """The matrix on a few rows, stored by column."""
        piece = {name: table[name].take(rows) for name in self._variables or table}
        matrix = np.empty((len(self.labels), length_of(piece))).T
        self._fill(matrix, piece)
        return matrix

    @cached_property
    def _variables(self) -> set[str]:
        return {name for parts in self.products for part in parts for name in part.factor.columns}

    def offset(self, table: Table, rows: Indices | slice = slice(None)) -> Floats | None:
        """(n,) the sum of the offsets, on all or some `rows`, or None if there are none."""
        if not self.offsets:
            return None
        piece = {name: table[name].take(rows) for part in self.offsets for name in part.factor.columns}
        return sum((part.values(piece, {}) for part in self.offsets), np.zeros(length_of(piece)))

    def slopes(self, table: Table, name: str) -> Floats:
        """(n, p + 1) each column's derivative in a numeric variable, then the offset's; NaN where it is infinite.

        By the complex step, Im f(x + ih) / h. It subtracts nothing, so it is exact for raw powers of a year too.
        """
        column = table[name]

        def with_step(step: float) -> Floats:
            moved = table | {name: replace(column, values=np.asarray(column.values + 1j * step))}
            matrix = np.empty((len(column.values), len(self.labels) + 1), dtype=complex)
            self._fill(matrix, moved)
            matrix[:, -1] = self.offset(moved) if self.offsets else 0.0
            return np.asarray(matrix.imag / step)

        step = _STEP * (np.abs(column.values).max() or 1.0)
        slopes, finer = with_step(step), with_step(step * _STEP)
        return np.where(np.abs(finer) > 2 * np.abs(slopes), np.nan, finer)

    def split(self, rows: Table, nodes: Table) -> Split:
        """The matrix of every row with every node's values in place of its own, in factored form."""
        columns = [*enumerate(self.products), *((len(self.labels), (part,)) for part in self.offsets)]
        return split_columns(columns, rows, nodes)

    def _fill(self, matrix: NDArray[np.inexact], table: Table) -> None:
        known: dict[tuple[Basis, bool], list[Floats]] = {}
        for at, parts in enumerate(self.products):
            matrix[:, at] = multiply(parts, table, known) if parts else 1.0


def build_encoder(terms: Terms, basis_for: Callable[[Factor], Basis]) -> Encoder:
    """Lay out the columns of these terms, given what each factor learned."""
    labels = ["Intercept"] if terms.intercept else []
    sources: list[Term | None] = [None] * len(labels)
    products: list[tuple[Part, ...]] = [()] * len(labels)
    for term, choices in _codings(terms, basis_for):
        if len(labels) + math.prod(map(len, choices)) > MAX_COLUMNS:
            raise DataError(
                f"With {term.label}, the terms expand to more than {MAX_COLUMNS:,} columns. "
                "Use fewer interactions, or merge levels."
            )
        # The first factor varies fastest, as in R.
        for backwards in product(*reversed(choices)):
            products.append(backwards[::-1])
            labels.append(":".join([part.factor.label + part.suffix for part in products[-1]]))
            sources.append(term)
    offsets = tuple(Part(_offset_basis(basis_for(offset)), False, 0, "") for offset in terms.offsets)
    return Encoder(_unambiguous(labels, products), tuple(sources), tuple(products), offsets)


def _codings(terms: Terms, basis_for: Callable[[Factor], Basis]) -> Iterator[tuple[Term, list[list[Part]]]]:
    """Each term with the columns of each of its factors.

    R's rule: a categorical factor loses its first level if the rest of its term lies within an earlier term. With
    no intercept, the first categorical factor keeps all its levels.
    """
    constant_spanned = terms.intercept
    for position, term in enumerate(terms.terms):
        choices = []
        for factor in term.factors:
            basis, full = basis_for(factor), False
            if isinstance(basis, Indicators):
                rest = term.key - {factor.text}
                spanned = not rest or any(rest <= earlier.key for earlier in terms.terms[:position])
                full, constant_spanned = not (spanned and constant_spanned), True
            choices.append([Part(basis, full, at, suffix) for at, suffix in enumerate(basis.suffixes(full))])
        yield term, choices


def _offset_basis(basis: Basis) -> Basis:
    if not isinstance(basis, Plain):
        raise DataError(f"offset({basis.expression.factor.text}) holds categories. An offset must be a number.")
    return basis


def _unambiguous(labels: list[str], products: list[tuple[Part, ...]]) -> tuple[str, ...]:
    """A column called Intercept or a:b keeps its backticks where its label would be another's."""
    if len(set(labels)) == len(labels):
        return tuple(labels)
    uses = Counter(labels)
    for at, parts in enumerate(products):
        if uses[labels[at]] > 1 and parts:
            spelt = ":".join(part.factor.text + part.suffix for part in parts)
            labels[at] = "`Intercept`" if spelt == "Intercept" else spelt
    if len(set(labels)) < len(labels):
        raise DataError(f"Two columns would be labelled {Counter(labels).most_common(1)[0][0]}. Rename a level.")
    return tuple(labels)
