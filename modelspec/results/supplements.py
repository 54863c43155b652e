"""Further tables that a fit carries into its summary, the report and saved results."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Supplement:
    """A titled table of plain columns, each all text or all numbers. It keeps no index, and holds no row of data.

    Text columns lead. A column called estimate, se, lower or upper is shown to the precision of its row's `se`, pvalue
    as a p-value, and share as a percentage; a column of whole numbers is shown as counts.
    """

    name: str  # an identifier, such as "missing_patterns": tables of one name have the same columns and the same plot
    title: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    shown: bool = True  # False for numbers that only a plot or a program reads


class Supplemented:
    """A part of a fit that has further tables. It yields those of `super()` and then its own."""

    def _supplements(self, level: float) -> Iterator[Supplement]:
        yield from ()
