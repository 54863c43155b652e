"""The frozen description of a model. Its text parses back to an equal description."""

from dataclasses import dataclass, field
from typing import Literal

from modelspec.grammar.printer import show_name, show_number, show_text
from modelspec.spec.terms import Factor, Terms


@dataclass(frozen=True)
class Regression:
    """Family, link and event are None where the formula leaves them to the data."""

    response: Factor
    terms: Terms
    family: str | None = None
    link: str | None = None
    event: str | None = None

    @property
    def columns(self) -> frozenset[str]:
        """The columns on both sides."""
        return self.response.columns | self.terms.columns


@dataclass(frozen=True)
class Nuisance:
    """The model of the covariates. Links of kind "shadow" hold only the shadows of earlier links."""

    kind: Literal["chain", "shadow", "cells", "auto"]
    links: tuple[Regression, ...] = ()


@dataclass(frozen=True)
class PenaltySpec:
    """`outcome` and `propensity` are fixed strengths; None means tuned."""

    name: str
    tune: str = "bic"
    outcome: float | None = None
    propensity: float | None = None
    kept: Terms = field(default_factory=Terms)
    refit: bool | None = None

    @property
    def keep(self) -> tuple[str, ...]:
        """The labels of the terms that are never penalized."""
        return tuple(term.label for term in self.kept.terms)


@dataclass(frozen=True)
class Spec:
    """A whole model. None stands for a clause or option that is not written."""

    outcome: Regression
    further_responses: tuple[Factor, ...] = ()
    method: str | None = None
    pairs: Literal["all"] | None = None
    shadows: tuple[str, ...] = ()
    nuisance: Nuisance | None = None
    propensity: Terms | None = None
    propensity_link: str | None = None
    calibrate: Terms | None = None
    instruments: Terms | None = None
    auxiliary: Regression | None = None
    penalty: PenaltySpec | None = None
    weights: str | None = None
    counts: str | None = None
    cluster: str | None = None
    strata: str | None = None
    source: str = field(default="", compare=False, repr=False)  # as the user wrote it, for errors to point into
    removed: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # named only after a minus

    @property
    def responses(self) -> tuple[Factor, ...]:
        """The outcomes; only custom moments take several."""
        return (self.outcome.response, *self.further_responses)

    @property
    def outcome_columns(self) -> frozenset[str]:
        """The columns that may be missing."""
        return frozenset().union(*[response.columns for response in self.responses])

    @property
    def ignorable(self) -> bool:
        """False if the propensity holds an outcome or, with no propensity, there is a shadow."""
        return self.outcome_columns.isdisjoint(self.propensity.columns) if self.propensity else not self.shadows

    @property
    def submodels(self) -> tuple[Regression, ...]:
        """The regressions other than the outcome's."""
        return (*(self.nuisance.links if self.nuisance else ()), *([self.auxiliary] if self.auxiliary else ()))

    @property
    def term_lists(self) -> tuple[Terms, ...]:
        """Every right-hand side that becomes a matrix."""
        lists = (self.outcome.terms, self.propensity, self.calibrate, self.instruments)
        return (*(terms for terms in lists if terms is not None), *(model.terms for model in self.submodels))

    @property
    def sampling(self) -> dict[str, str]:
        """The column of each sampling clause that is present."""
        clauses = {"weights": self.weights, "counts": self.counts, "cluster": self.cluster, "strata": self.strata}
        return {clause: column for clause, column in clauses.items() if column is not None}

    @property
    def is_survey(self) -> bool:
        """Whether it has weights, clusters or strata, so that its units are not independent and alike."""
        return bool(self.sampling.keys() - {"counts"})

    @property
    def variables(self) -> frozenset[str]:
        """The columns that are modelled or modelled on."""
        return self.outcome_columns.union(
            self.shadows,
            *[terms.columns for terms in self.term_lists],
            *[model.response.columns for model in self.submodels],
        )

    @property
    def columns(self) -> frozenset[str]:
        """Every column that the model reads; before binding, those that a . or cols() will add are left out."""
        return self.variables.union(self.sampling.values())

    @property
    def has_patterns(self) -> bool:
        """Whether a . or cols() is still to be expanded."""
        lists = (*self.term_lists, *([self.penalty.kept] if self.penalty else ()))
        return any(terms.pattern is not None for terms in lists)

    def __str__(self) -> str:
        outcome = self.outcome
        parts = [f"{' + '.join(response.text for response in self.responses)} ~ {outcome.terms}"]
        if outcome.family or outcome.link or outcome.event is not None:
            parts.append(_call("family", _name(outcome.family), link=_name(outcome.link), event=_level(outcome.event)))
        if self.shadows:
            parts.append(_call("shadow", *map(show_name, self.shadows)))
        if self.nuisance:
            parts += [_submodel("nuisance", link) for link in self.nuisance.links]
            parts += [] if self.nuisance.links else [_call("nuisance", self.nuisance.kind)]
        if self.propensity:
            parts.append(_call("propensity", str(self.propensity), link=_name(self.propensity_link)))
        if self.calibrate:
            parts.append(_call("calibrate", str(self.calibrate)))
        if self.instruments:
            parts.append(_call("instruments", str(self.instruments)))
        if self.auxiliary:
            parts.append(_submodel("auxiliary", self.auxiliary))
        if self.penalty:
            parts.append(_penalty(self.penalty))
        parts += [_call(clause, show_name(column)) for clause, column in self.sampling.items()]
        if self.method:
            parts.append(_call("method", self.method, pairs=self.pairs))
        return " | ".join(parts)


def _call(clause: str, *values: str | None, **options: str | None) -> str:
    named = [f"{name}={value}" for name, value in options.items() if value is not None]
    return f"{clause}({', '.join([*filter(None, values), *named])})"


def _name(name: str | None) -> str | None:
    return None if name is None else show_name(name)


def _level(level: str | None) -> str | None:
    if level is None or level in ("0", "1", "2"):
        return level
    return show_text(level)


def _submodel(clause: str, model: Regression) -> str:
    relation = f"{model.response.text} ~ {model.terms}"
    return _call(clause, relation, family=_name(model.family), link=_name(model.link), event=_level(model.event))


def _penalty(penalty: PenaltySpec) -> str:
    return _call(
        "penalty",
        show_name(penalty.name),
        tune=penalty.tune,
        outcome=None if penalty.outcome is None else show_number(penalty.outcome),
        propensity=None if penalty.propensity is None else show_number(penalty.propensity),
        keep=None if penalty.kept == Terms() else str(penalty.kept),
        refit=None if penalty.refit is None else str(penalty.refit).lower(),
    )
