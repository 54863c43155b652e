"""The families, methods and penalties that a formula may name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class FamilyRule:
    """A family's links, of which the first is the default, and the values its response takes."""

    links: tuple[str, ...]
    support: Literal["binary", "real", "count", "positive", "ordinal"]


@dataclass(frozen=True)
class MethodRule:
    """What the language knows of a method.

    One that uses nuisance() or calibrate() gets its default. One that uses calibrate() also takes a user's moments.
    """

    clauses: tuple[str, ...] = ()  # those that it uses, beyond the ones that every method does
    needs: str | None = None  # the one that it cannot do without
    joint: bool = False  # whether it sums over the missing outcomes, which identifies their effect with no shadow
    supports: tuple[str, ...] | None = None  # the kinds of outcome that it fits; None for all

    def fits(self, support: str) -> bool:
        """Whether it fits an outcome of this kind."""
        return self.supports is None or support in self.supports


_NUMERIC = ("binary", "real", "count", "positive")
_SHADOW = MethodRule(("shadow", "nuisance"), needs="shadow", supports=_NUMERIC)
_TILTING = MethodRule(("shadow", "propensity", "calibrate", "instruments", "trials"))
METHODS: Mapping[str, MethodRule] = {
    "pseudo": _SHADOW,
    "conditional": _SHADOW,
    "et": _TILTING,
    "el": _TILTING,
    "gmm": _TILTING,
    "ipw": MethodRule(("shadow", "propensity", "visits", "dropout", "trials")),
    "aipw": MethodRule(("propensity", "trials")),
    "selection": MethodRule(("shadow", "propensity"), joint=True, supports=("binary", "real")),
    "auxiliary": MethodRule(("auxiliary",), needs="auxiliary", joint=True, supports=("binary", "real")),
    "heckman": MethodRule(("propensity",), needs="propensity", supports=("real",)),
    "visits": MethodRule(("visits", "dropout"), needs="visits", supports=_NUMERIC),
    "complete_case": MethodRule(("trials", "visits", "dropout")),
}
MULTINOMIAL, ORDINAL = "multinomial", "ordinal"


@dataclass(frozen=True)
class Vocabulary:
    """The names on offer, and whether the caller supplies the moments."""

    families: Mapping[str, FamilyRule]
    penalties: tuple[str, ...]
    custom_moments: bool = False
    methods: Mapping[str, MethodRule] = field(default_factory=lambda: METHODS)

    def rule(self, method: str | None) -> MethodRule:
        """A method's rule. While the data have yet to decide the method, it is the rule that asks for nothing."""
        return MethodRule() if method is None else self.methods[method]

    def links(self, family: str) -> tuple[str, ...]:
        """A family's links, the default first."""
        return ("logit",) if family == MULTINOMIAL else self.families[family].links

    def support(self, family: str) -> str:
        """The values that a family's response takes."""
        return "categorical" if family == MULTINOMIAL else self.families[family].support
