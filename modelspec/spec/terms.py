"""Factors, their products, and the sums of products that make a model's right-hand side."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from modelspec.grammar.printer import COMPARISONS, show
from modelspec.grammar.tree import Call, Chain, Name, Node


@dataclass(frozen=True)
class Factor:
    """A column or a function of columns. An offset's factor is what stands inside offset()."""

    text: str
    expression: Node = field(compare=False, repr=False)
    columns: frozenset[str] = field(compare=False, repr=False)

    @classmethod
    def of(cls, column: str) -> Factor:
        """A plain column."""
        name = Name(column)
        return cls(show(name), name, frozenset((column,)))

    @property
    def column(self) -> str | None:
        """The column's name, if the factor is a plain column."""
        return self.expression.name if isinstance(self.expression, Name) else None

    @property
    def categorized(self) -> str | None:
        """The column's name, if the factor is C(column) or factor(column)."""
        match self.expression:
            case Call("C" | "factor", (Name(name), *_)):
                return name
        return None

    @property
    def compares(self) -> bool:
        """Whether it holds a comparison."""
        return any(isinstance(node, Chain) and node.operators[0] in COMPARISONS for node in self.expression.walk())

    @property
    def as_term(self) -> Factor:
        """The factor as it is written among terms, where an offset's arithmetic needs I()."""
        if isinstance(self.expression, Name | Call):
            return self
        call = Call("I", (self.expression,))
        return Factor(show(call), call, self.columns)

    @property
    def label(self) -> str:
        """The text, without a plain column's backticks."""
        return self.column or self.text


@dataclass(frozen=True)
class Term:
    """A product of factors. Their order shows in the label, but a:b equals b:a."""

    factors: tuple[Factor, ...] = field(compare=False)
    key: frozenset[str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", frozenset([factor.text for factor in self.factors]))

    @property
    def label(self) -> str:
        """The factors' labels, joined by colons."""
        return ":".join(factor.label for factor in self.factors)

    @property
    def columns(self) -> frozenset[str]:
        """The columns that its factors read."""
        return frozenset().union(*[factor.columns for factor in self.factors])

    def __str__(self) -> str:
        return ":".join(factor.text for factor in self.factors)


@dataclass(frozen=True)
class Terms:
    """Terms in R's order: main effects, then pairs, and so on.

    Until there is data to expand a . or cols() against, `pattern` holds the text and `terms` only what is certain.
    """

    terms: tuple[Term, ...] = ()
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    pattern: str | None = None

    @classmethod
    def of(cls, column_names: Iterable[str]) -> Terms:
        """An intercept and the main effects of these columns."""
        return cls(in_order(Term((Factor.of(name),)) for name in column_names))

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """Each factor once, offsets included."""
        return tuple(dict.fromkeys([*(factor for term in self.terms for factor in term.factors), *self.offsets]))

    @cached_property
    def columns(self) -> frozenset[str]:
        """The columns that the terms and offsets read."""
        return frozenset().union(*[factor.columns for factor in self.factors])

    def without(self, columns: Iterable[str]) -> Terms:
        """The terms and offsets that hold none of these columns."""
        unwanted = frozenset(columns)
        if unwanted.isdisjoint(self.columns):
            return self
        return replace(
            self,
            terms=tuple(term for term in self.terms if unwanted.isdisjoint(term.columns)),
            offsets=tuple(offset for offset in self.offsets if unwanted.isdisjoint(offset.columns)),
        )

    def union(self, other: Terms) -> Terms:
        """The terms and offsets of either, with an intercept if either has one."""
        offsets = tuple(dict.fromkeys(self.offsets + other.offsets))
        return Terms(in_order(self.terms + other.terms), self.intercept or other.intercept, offsets)

    def __str__(self) -> str:
        if self.pattern is not None:
            return self.pattern
        pieces = [*map(str, self.terms), *(f"offset({offset.text})" for offset in self.offsets)]
        return " + ".join(pieces if self.intercept else ["0", *pieces]) or "1"


def in_order(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Each term once, by the number of its factors and then by first appearance."""
    return tuple(sorted(dict.fromkeys(terms), key=lambda term: len(term.factors)))
