"""The frozen description of a model. Its text parses back to an equal description."""

from collections.abc import Iterator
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
    trials: str | None = None  # the column of trials, of which a binomial response counts the successes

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
class Visits:
    """The outcome's earlier measurements: `columns` in time order or, in long form, the rows of one `id` by `time`."""

    columns: tuple[str, ...] = ()
    time: str | None = None
    id: str | None = None
    at: str | None = None  # the value of `time` to analyse; None for the last

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that tell the rows of the long form apart; none in wide form."""
        return tuple(name for name in (self.time, self.id) if name is not None)


@dataclass(frozen=True)
class Dropout:
    """What happens after a subject leaves. `reference` is a value of the column `arm`."""

    strategy: str = "at_random"
    arm: str | None = None
    reference: str | None = None


@dataclass(frozen=True)
class Incomplete:
    """What to do with rows that lack a covariate. `using` holds columns, the further predictors."""

    kind: Literal["impute", "drop"]
    using: Terms = field(default_factory=Terms)
    m: int = 20
    seed: int = 1


@dataclass(frozen=True)
class ReplicateSpec:
    """The columns of replicate weights, with the options of R's svrepdesign. Those not written follow from `type`."""

    terms: Terms
    type: str
    scale: float | None = None
    rscales: tuple[float, ...] = ()
    rho: float | None = None
    mse: bool | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """One for each replicate, in order."""
        return tuple(term.label for term in self.terms.terms)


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
    lonely: str | None = None
    fpc: str | None = None
    replicates: ReplicateSpec | None = None
    subset: Factor | None = None
    visits: Visits | None = None
    dropout: Dropout | None = None
    incomplete: Incomplete | None = None
    steps: Literal[2] | None = None
    source: str = field(default="", compare=False, repr=False)  # as the user wrote it, for errors to point into
    removed: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # named only after a minus

    @property
    def responses(self) -> tuple[Factor, ...]:
        """The outcomes; only custom moments take several."""
        return (self.outcome.response, *self.further_responses)

    @property
    def outcome_columns(self) -> frozenset[str]:
        """The columns that the outcomes read."""
        return frozenset().union(*[response.columns for response in self.responses])

    @property
    def visit_columns(self) -> tuple[str, ...]:
        """The outcome's earlier measurements. Like it, they may be missing in a row that is kept."""
        return self.visits.columns if self.visits else ()

    @property
    def imputes(self) -> bool:
        """Whether incomplete covariates are imputed."""
        return self.incomplete is not None and self.incomplete.kind == "impute"

    @property
    def imputed(self) -> frozenset[str]:
        """The columns whose missing values are imputed: the covariates, but none that the design rests on."""
        if self.incomplete is None or not self.imputes:
            return frozenset()
        fixed = {*self.outcome_columns, *self.visit_columns, self.outcome.trials, *self.sampling.values()}
        return (self.variables | self.incomplete.using.columns).difference(
            fixed, self.subset.columns if self.subset else ()
        )

    @property
    def ignorable(self) -> bool:
        """False if the propensity holds an outcome or, with no propensity, there is a shadow; and for Heckman."""
        if self.method == "heckman":
            return False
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
        clauses["fpc"] = self.fpc
        return {clause: column for clause, column in clauses.items() if column is not None}

    @property
    def is_survey(self) -> bool:
        """Whether it has a survey design, so that its units are not independent and alike."""
        return bool(self.sampling.keys() - {"counts"} or self.replicates)

    @property
    def variables(self) -> frozenset[str]:
        """The columns that are modelled or modelled on."""
        return self.outcome_columns.union(
            self.shadows,
            self.visit_columns,
            [] if self.outcome.trials is None else [self.outcome.trials],
            *[terms.columns for terms in self.term_lists],
            *[model.response.columns for model in self.submodels],
        )

    @property
    def columns(self) -> frozenset[str]:
        """Every column that the model reads; before binding, those that a . or cols() will add are left out."""
        return self.variables.union(
            self.sampling.values(),
            self.subset.columns if self.subset else (),
            self.visits.keys if self.visits else (),
            *[terms.columns for terms in self._column_lists],
        )

    @property
    def _column_lists(self) -> list[Terms]:
        weights = [self.replicates.terms] if self.replicates else []
        return [*weights, self.incomplete.using] if self.incomplete else weights

    @property
    def has_patterns(self) -> bool:
        """Whether a . or cols() is still to be expanded."""
        lists = (*self.term_lists, *self._column_lists, *([self.penalty.kept] if self.penalty else ()))
        return any(terms.pattern is not None for terms in lists)

    def __str__(self) -> str:
        outcome = self.outcome
        parts = [f"{' + '.join(response.text for response in self.responses)} ~ {outcome.terms}"]
        if outcome.family or outcome.link or outcome.event is not None:
            parts.append(_call("family", _name(outcome.family), link=_name(outcome.link), event=_level(outcome.event)))
        if outcome.trials is not None:
            parts.append(_call("trials", show_name(outcome.trials)))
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
        parts += self._data_clauses()
        if self.method:
            parts.append(_call("method", self.method, pairs=self.pairs, steps=_number(self.steps)))
        return " | ".join(parts)

    def _data_clauses(self) -> Iterator[str]:
        if visits := self.visits:
            names = map(show_name, visits.columns)
            yield _call("visits", *names, time=_name(visits.time), id=_name(visits.id), at=_level(visits.at))
        if dropout := self.dropout:
            yield _call("dropout", dropout.strategy, arm=_name(dropout.arm), reference=_level(dropout.reference))
        if (incomplete := self.incomplete) and self.imputes:
            using = None if incomplete.using == Terms() else str(incomplete.using)
            yield _call("incomplete", "impute", using=using, m=str(incomplete.m), seed=str(incomplete.seed))
        elif incomplete:
            yield _call("incomplete", "drop")
        if self.subset:
            yield _call("subset", self.subset.text)
        for clause, column in self.sampling.items():
            yield _call(clause, show_name(column), lonely=self.lonely if clause == "strata" else None)
        if self.replicates:
            yield _replicates(self.replicates)


def _call(clause: str, *values: str | None, **options: str | None) -> str:
    named = [f"{name}={value}" for name, value in options.items() if value is not None]
    return f"{clause}({', '.join([*filter(None, values), *named])})"


def _name(name: str | None) -> str | None:
    return None if name is None else show_name(name)


def _number(number: float | None) -> str | None:
    return None if number is None else show_number(number)


def _flag(flag: bool | None) -> str | None:
    return None if flag is None else str(flag).lower()


def _replicates(given: ReplicateSpec) -> str:
    factors = ", ".join(map(show_number, given.rscales))
    return _call(
        "replicates",
        str(given.terms),
        type=given.type,
        scale=_number(given.scale),
        rscales=f"c({factors})" if len(given.rscales) > 1 else factors or None,
        rho=_number(given.rho),
        mse=_flag(given.mse),
    )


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
        outcome=_number(penalty.outcome),
        propensity=_number(penalty.propensity),
        keep=None if penalty.kept == Terms() else str(penalty.kept),
        refit=_flag(penalty.refit),
    )
