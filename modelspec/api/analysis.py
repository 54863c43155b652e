"""Fit one model of a comparison and answer the questions put to it. A failure is kept as text, never raised."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from modelspec.api.fit import Fit
from modelspec.api.model import Model
from modelspec.errors import ModelspecError, collected_warnings
from modelspec.results.answers import SensitivityCurve
from modelspec.results.comparison import ModelResult
from modelspec.results.summary import summarize


@dataclass(frozen=True)
class Effect:
    """The arguments of `Fit.effect`."""

    column: str
    kind: Literal["difference", "ratio", "odds_ratio"] = "difference"
    values: tuple[float | str, ...] | None = None


@dataclass(frozen=True)
class Questions:
    """What to work out for every model, beyond its coefficients. `sensitivity` maps a term to its grid, or to None."""

    effects: tuple[Effect, ...] = ()
    mean: bool = False
    sensitivity: Mapping[str, tuple[float, ...] | None] = field(default_factory=dict)
    profiles: tuple[str, ...] = ()
    level: float = 0.95
    vcov: str = "robust"


def _effect(fit: Fit, effect: Effect, level: float) -> pd.DataFrame:
    table = fit.effect(effect.column, kind=effect.kind, values=effect.values, level=level)
    labels = [f"{contrast} ({table.attrs['measure']})" for contrast in table.index]
    return table.set_axis(labels).rename_axis(columns=None).assign(population=table.attrs["population"])


def _mean(fit: Fit, level: float) -> pd.DataFrame:
    mean = fit.mean(level=level)
    return mean.to_frame(mean.attrs["measure"]).T.assign(pvalue=math.nan, population=mean.attrs["population"])


def _answer(name: str, formula: str, fit: Fit, questions: Questions) -> ModelResult:
    level, unanswered = questions.level, {}
    effects: list[pd.DataFrame] = []
    curves: list[SensitivityCurve] = []
    profiles: dict[str, pd.DataFrame] = {}

    @contextmanager
    def asking(question: str) -> Iterator[None]:
        try:
            yield
        except ModelspecError as error:
            unanswered[question] = str(error)

    if questions.mean:
        with asking("Mean"):
            effects.append(_mean(fit, level))
    for effect in questions.effects:
        with asking(f"Effect of {effect.column} ({effect.kind.replace('_', ' ')})"):
            effects.append(_effect(fit, effect, level))
    for term, values in questions.sensitivity.items():
        with asking(f"Sensitivity of {term}"):
            curves.append(fit.sensitivity(term, values=values, level=level))
    for term in questions.profiles:
        with asking(f"Profile of {term}"):
            profiles[term] = fit.profile(term).reset_index(drop=True)
    table = pd.concat(effects).rename_axis("quantity").reset_index().drop_duplicates("quantity") if effects else None
    return ModelResult(name, formula, summarize(fit, level), None, table, tuple(curves), profiles, unanswered)


@dataclass(frozen=True)
class Job:
    """What every worker needs, sent once."""

    models: Mapping[str, Model]
    formulas: Mapping[str, str]
    questions: Questions


@dataclass(frozen=True)
class Analysed:
    """What a worker sends back."""

    result: ModelResult
    fit: Fit | None
    warnings: list[str]


def analyse(job: Job, name: str) -> Analysed:
    """Fit the model called `name`, run its checks and answer the job's questions."""
    with collected_warnings() as messages:
        try:
            fit = job.models[name].fit(vcov=job.questions.vcov)
            return Analysed(_answer(name, job.formulas[name], fit, job.questions), fit, messages)
        except ModelspecError as error:
            return Analysed(ModelResult(name, job.formulas[name], error=str(error)), None, messages)
