"""The families and penalties that a formula may name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class FamilyRule:
    """A family's links, of which the first is the default, and the values its response takes."""

    links: tuple[str, ...]
    support: Literal["binary", "real", "count", "positive"]


MULTINOMIAL = "multinomial"


@dataclass(frozen=True)
class Vocabulary:
    """The names on offer, and whether the caller supplies the moments."""

    families: Mapping[str, FamilyRule]
    penalties: tuple[str, ...]
    custom_moments: bool = False

    def links(self, family: str) -> tuple[str, ...]:
        """A family's links, the default first."""
        return ("logit",) if family == MULTINOMIAL else self.families[family].links

    def support(self, family: str) -> str:
        """The values that a family's response takes."""
        return "categorical" if family == MULTINOMIAL else self.families[family].support
