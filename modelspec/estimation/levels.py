"""Levels of a factor at which no outcome is observed, so that a message can name the true cause of a lost estimate."""

from dataclasses import dataclass

import numpy as np

from modelspec.design import Design
from modelspec.grammar.printer import show_name, show_text
from modelspec.spec import Terms


@dataclass(frozen=True)
class UnobservedLevel:
    """A level of `column`. `other` is a level that has outcomes."""

    column: str
    level: str
    other: str
    is_reference: bool

    def __str__(self) -> str:
        text = f"no outcome is observed where {self.column} is {self.level}"
        if not self.is_reference:
            return text
        call = f"C({show_name(self.column)}, ref={show_text(self.other)})"
        return f"{text}, the reference level; {call} compares the other levels"


def unobserved_levels(design: Design, terms: Terms) -> list[UnobservedLevel]:
    """Those of the categorical factors in these terms, reference levels first."""
    found, labels = [], " ".join(design.encoder(terms).labels)
    for factor in terms.factors:
        name = factor.categorized or factor.column
        if name is None or name in design.spec.outcome_columns:
            continue
        column = design.table[name]
        if factor.categorized or column.levels is not None:
            seen = np.unique(column.values[design.observed])
            for level in map(column.name_of, np.setdiff1d(column.distinct(), seen)):
                has_column = any(f"{factor.label}[{mark}{level}]" in labels for mark in ("", "T."))
                found.append(UnobservedLevel(name, level, column.name_of(seen[0]), not has_column))
    return sorted(found, key=lambda each: not each.is_reference)
