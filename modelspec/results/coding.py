"""What each coefficient stands for: its variables, their levels and labels, and the ratio that its exponential is."""

from dataclasses import dataclass, field

import numpy as np

from modelspec.design import Design
from modelspec.design.encoding.bases import Indicators
from modelspec.design.encoding.splitting import Part
from modelspec.grammar.tree import Call


@dataclass(frozen=True)
class Piece:
    """One factor of a coefficient's column: a number, the indicator of a `level`, or one column of a `basis`."""

    variable: str  # the column's name, also under C(); otherwise the factor as written
    level: str | None = None
    reference: str | None = None  # None where every level has a column
    basis: int | None = None  # from 1


@dataclass(frozen=True)
class Coding:
    """The regression's columns in the terms of the data."""

    pieces: dict[str, tuple[Piece, ...]] = field(default_factory=dict)  # by coefficient; none for the intercept
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by variable, in order
    labels: dict[str, str] = field(default_factory=dict)  # the data file's own, by column or by column[code]
    ratio: str | None = None  # what the exponential of a slope is, if it is anything

    @staticmethod
    def of(design: Design) -> Coding:
        """That of a design's regression."""
        outcome = design.spec.outcome
        if outcome.family is None:
            return Coding()
        encoder = design.encoder(outcome.terms)
        pieces = {
            label: tuple(map(_piece, parts)) for label, parts in zip(encoder.labels, encoder.products, strict=True)
        }
        levels = {
            _piece(part).variable: part.basis.names
            for parts in encoder.products
            for part in parts
            if isinstance(part.basis, Indicators)
        }
        named = outcome.terms.columns | outcome.response.columns
        labels = {name: label for name, label in design.variable_labels.items() if name in named}
        for variable, names in levels.items():
            known = design.value_labels.get(variable, {})
            labels |= {f"{variable}[{code}]": known[code] for code in names if code in known}
        values = design.values_of(outcome.response).values[design.observed]
        left = outcome.response.expression
        ratio = ratio_name(
            outcome.family,
            outcome.link,
            binary=outcome.event is not None or (bool(np.isin(values, (0, 1)).all()) and not outcome.terms.offsets),
            logged=isinstance(left, Call) and left.function == "log" and len(left.arguments) == 1,
        )
        return Coding(pieces, levels, labels, ratio)


def term_name(pieces: tuple[Piece, ...]) -> str:
    """The name under which a table groups a coefficient, such as sex or age:sex."""
    return ":".join(piece.variable for piece in pieces) or "Intercept"


def _piece(part: Part) -> Piece:
    variable, basis = part.factor.categorized or part.factor.label, part.basis
    if not isinstance(basis, Indicators):
        return Piece(variable, basis=part.position + 1 if part.suffix else None)
    reference = None if part.full else basis.names[basis.reference]
    return Piece(variable, [name for name in basis.names if name != reference][part.position], reference)


def ratio_name(family: str | None, link: str | None, *, binary: bool, logged: bool) -> str | None:
    """What exp(slope) is. `binary` says that the outcome is 0 or 1, and `logged` that it is written as log(...).

    A Poisson regression of a binary outcome with no offset estimates risks. The complementary log-log link is that
    of proportional hazards over a fixed period.
    """
    chance = binary or family == "binomial"
    match link:
        case "logit" if family == "ordinal":
            return "cumulative odds ratio"
        case "logit" if chance:
            return "odds ratio"
        case "cloglog" if chance and family != "ordinal":
            return "hazard ratio"
        case "log" if chance:
            return "risk ratio"
        case "log":
            return "rate ratio" if family in ("poisson", "negbinomial") else "ratio of means"
        case "identity" if logged:
            return "ratio of geometric means"
    return None
