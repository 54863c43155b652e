"""A matrix over every pair of a row and a node, as sums of products of a row's part and a node's part."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modelspec.design.cells import cell_codes, representatives
from modelspec.design.columns import MAX_MAGNITUDE, Floats, Indices, Table, length_of
from modelspec.design.encoding.bases import Basis
from modelspec.design.encoding.skeleton import MAX_RANK, skeleton
from modelspec.errors import DataError
from modelspec.spec import Factor


@dataclass(frozen=True, eq=False)
class Part:
    """One column of one factor."""

    basis: Basis
    full: bool
    position: int
    suffix: str

    @property
    def factor(self) -> Factor:
        """The factor that this is a column of."""
        return self.basis.expression.factor

    def values(self, table: Table, known: dict[tuple[Basis, bool], list[Floats]]) -> Floats:
        """`known` holds the columns already computed on this table."""
        key = (self.basis, self.full)
        if key not in known:
            known[key] = self.basis.columns(table, self.full)
        return known[key][self.position]


def multiply(parts: Sequence[Part], table: Table, known: dict[tuple[Basis, bool], list[Floats]]) -> Floats:
    """The product of one or more parts."""
    values = parts[0].values(table, known)
    for part in parts[1:]:
        values = values * part.values(table, known)
        if (np.abs(values) > MAX_MAGNITUDE).any():
            label = ":".join(part.factor.text for part in parts)
            raise DataError(f"{label} goes beyond {MAX_MAGNITUDE:g}. Rescale its columns.")
    return values


@dataclass(frozen=True, eq=False)
class Split:
    """An (n, K, p) array in factored form.

    Column c of row i with node k's values is the sum, over t with column[t] == c, of
    left[i, left_index[t]] * right[k, right_index[t]]. The offset is column p.

    left is (n, a) and right (K, b). Each starts with ones and repeats no column. In left, the columns that pair with
    a right_index above 0 come next.
    """

    left: Floats
    right: Floats
    left_index: Indices
    right_index: Indices
    column: Indices


class _Side:
    """The distinct columns of one side, and the table that they are computed on."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.columns: list[Floats] = []
        self._known: dict[tuple[Basis, bool], list[Floats]] = {}
        self._by_sum: dict[float, list[int]] = defaultdict(list)
        self._ones = np.ones(length_of(table))
        self.index(self._ones)

    def product(self, parts: list[Part]) -> Floats:
        return multiply(parts, self.table, self._known) if parts else self._ones

    def index(self, values: Floats) -> int:
        candidates = self._by_sum[float(values.sum())]
        for at in candidates:
            if self.columns[at] is values or np.array_equal(self.columns[at], values):
                return at
        candidates.append(len(self.columns))
        self.columns.append(values)
        return candidates[-1]


def split_columns(columns: list[tuple[int, tuple[Part, ...]]], rows: Table, nodes: Table) -> Split:
    """Split each product of parts, given with the number of the column that it adds to."""
    left, right = _Side(rows), _Side(nodes)
    entries = []
    for column, parts in columns:
        own = [part for part in parts if part.factor.columns.isdisjoint(nodes)]
        swapped = [part for part in parts if part.factor.columns.issubset(nodes)]
        mixed = [part for part in parts if part not in own and part not in swapped]
        row_part, node_part = left.product(own), right.product(swapped)
        if mixed:
            for by_row, by_node in _split_mixed(mixed, rows, nodes):
                entries.append((left.index(row_part * by_row), right.index(node_part * by_node), column))
        else:
            entries.append((left.index(row_part), right.index(node_part), column))
    left_index, right_index, targets = np.array(entries, dtype=np.intp).reshape(-1, 3).T.copy()
    order = list(dict.fromkeys([0, *left_index[right_index > 0].tolist(), *range(len(left.columns))]))
    lefts = np.stack([left.columns[at] for at in order]).T
    return Split(lefts, np.column_stack(right.columns), np.argsort(order)[left_index], right_index, targets)


def _split_mixed(parts: list[Part], rows: Table, nodes: Table) -> list[tuple[Floats, Floats]]:
    names = frozenset().union(*(part.factor.columns for part in parts))
    own, swapped = sorted(names.difference(nodes)), sorted(names.intersection(nodes))
    row_cells, node_cells = cell_codes(rows, own), cell_codes(nodes, swapped)
    some_row, some_node = representatives(row_cells), representatives(node_cells)

    def entries(row: Indices, node: Indices) -> Floats:
        table = {name: rows[name].take(some_row[row]) for name in own}
        table |= {name: nodes[name].take(some_node[node]) for name in swapped}
        return multiply(parts, table, {})

    what, swap = ":".join(part.factor.text for part in parts), ", ".join(swapped)
    try:
        pairs = skeleton(entries, len(some_row), len(some_node))
    except DataError as error:
        raise DataError(f"This method tries every value of {swap} in every row, and then {error}") from None
    if pairs is None:
        raise DataError(
            f"{what} mixes {swap} with other columns too tightly for this method: it is not a sum of {MAX_RANK} "
            "products or fewer. Write it as an interaction of separate functions, or use method(et)."
        )
    return [(by_row[row_cells], by_node[node_cells]) for by_row, by_node in pairs]
