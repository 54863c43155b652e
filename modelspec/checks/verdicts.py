"""The result of the checks."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from typing import Literal

import pandas as pd


@dataclass(frozen=True)
class Finding:
    """What a diagnostic found. `advice` says what to try after an objection."""

    verdict: Literal["ok", "objection", "note", "not run"]
    message: str
    advice: str = ""
    pvalue: float | None = None


@dataclass(frozen=True)
class _Named:
    name: str


@dataclass(frozen=True)
class Check(Finding, _Named):
    """One diagnostic: its name, and then what it found."""


@dataclass(frozen=True, repr=False)
class Checks:
    """The diagnostics of one fit, by name or in order."""

    items: tuple[Check, ...]

    def __iter__(self) -> Iterator[Check]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.items}[name]

    @property
    def objections(self) -> tuple[Check, ...]:
        """Those that object."""
        return tuple(check for check in self.items if check.verdict == "objection")

    def to_frame(self) -> pd.DataFrame:
        """One row for each."""
        columns = [field.name for field in fields(Check)]
        return pd.DataFrame([asdict(check) for check in self.items], columns=columns).set_index("name")

    def __repr__(self) -> str:
        lines = [f"{check.name}: {check.verdict}. {check.message} {check.advice}".rstrip() for check in self.items]
        return "\n".join(lines) or "This method has nothing to check."
