"""Which values are missing, by variable."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from modelspec.design.columns import Floats, Indices, Mask, Table, length_of


@dataclass(frozen=True, eq=False)
class Missingness:
    """For n rows, where each variable is missing. A complete variable has no entry."""

    rows: int
    missing: Mapping[str, Mask]

    @classmethod
    def of(cls, table: Table) -> Missingness:
        """Where the table holds NaN."""
        return cls(length_of(table), {name: np.isnan(each.values) for name, each in table.items() if not each.complete})

    def observed(self, variables: Iterable[str]) -> Mask:
        """(n,) the rows that have all of these variables."""
        complete = np.ones(self.rows, dtype=bool)
        for name in self.missing.keys() & variables:
            complete &= ~self.missing[name]
        return complete

    def counted(self, counts: Floats) -> dict[str, int]:
        """The units that lack each variable, if any do, given the units (n,) in each row."""
        return {name: number for name, mask in self.missing.items() if (number := int(counts @ mask))}

    def take(self, rows: Indices) -> Missingness:
        """The record of these rows."""
        return Missingness(len(rows), {name: part for name, mask in self.missing.items() if (part := mask[rows]).any()})
