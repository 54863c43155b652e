"""The data as it was given, for questions about a column that the formula does not use."""

from dataclasses import dataclass, field

import pandas as pd

from modelspec.design.columns import Column, Indices
from modelspec.design.conversion import convert_frame
from modelspec.errors import DataError
from modelspec.grammar.mistakes import suggest
from modelspec.readers.header import header_of


@dataclass(frozen=True, eq=False)
class Source:
    """A frame, and the `rows` of it that are the input's: all, or in long form each subject's first."""

    frame: pd.DataFrame | None = None
    rows: Indices | None = None
    kept: set[str] = field(default_factory=set)  # the columns that a worker will be asked about

    def __reduce__(self) -> tuple[type[Source], tuple[object, ...]]:
        """A pickle holds none of the columns that the model did not use, but those `kept`."""
        if self.frame is None or not self.kept:
            return Source, ()
        header = header_of(self.frame, sorted(self.kept))
        return Source, (self.frame.loc[:, [name in self.kept for name in header]], self.rows, self.kept)

    def holds(self, name: str) -> bool:
        """Whether the column is here."""
        return self.frame is not None and name in header_of(self.frame, [name])

    def column(self, name: str) -> Column:
        """One column, with an entry for each row of the input."""
        if self.frame is None:
            raise DataError(
                f"This fit has only the columns of its formula, and `{name}` is none of them. Fit it again from the "
                "data."
            )
        header = header_of(self.frame, [name])
        if name not in header:
            raise DataError(f"The data has no column `{name}`. {suggest(name, header, 'columns')}")
        column = convert_frame(self.frame, header, [name], [name])[name]
        return (column if self.rows is None else column.take(self.rows)).settled()
