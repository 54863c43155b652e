"""Fit one model of a comparison and answer the questions put to it. A failure is kept as text, never raised."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from modelspec.api.bootstrap import Bootstrap
from modelspec.api.fit import Fit
from modelspec.api.model import Model
from modelspec.api.questions import Questions
from modelspec.errors import ModelspecError, collected_warnings
from modelspec.report.document import percent
from modelspec.results.answers import TESTED_COLUMNS
from modelspec.results.comparison import ModelResult
from modelspec.results.summary import summarize
from modelspec.results.supplements import Supplement


def _averages(source: Fit | Bootstrap, asked: Questions) -> Iterator[tuple[str, str | None, Callable[[], Any]]]:
    """Each question about the population: its name, its column of subgroups, and the call that answers it."""
    calls: list[tuple[str, str | None, Callable[..., Any]]] = [("Mean", asked.by, source.mean)] * asked.mean
    calls += [(f"Quantile {share:g}", asked.by, partial(source.quantile, [share])) for share in asked.quantiles]
    for column in asked.adjusted_means:
        by = None if asked.by == column else asked.by
        calls.append((f"Means for each {column}", by, partial(source.adjusted_means, column)))
    for effect in asked.effects:
        name = f"Effect of {effect.column} ({effect.kind.replace('_', ' ')})"
        by = effect.by or (None if asked.by == effect.column else asked.by)
        calls.append((name, by, partial(source.effect, effect.column, kind=effect.kind, values=effect.values)))
    for name, column_of_groups, call in calls:
        yield name, None, partial(call, level=asked.level)
        if column_of_groups is not None:
            yield (
                f"{name} within {column_of_groups}",
                column_of_groups,
                partial(call, level=asked.level, by=column_of_groups),
            )


def _quantities(answer: Any, by: str | None, whole: list[str]) -> pd.DataFrame:
    """An answer with a name for each row. A subgroup's one row is named after that of the `whole` population."""
    measure, population = answer.attrs["measure"], answer.attrs["population"]
    table, names = answer.to_frame().T if isinstance(answer, pd.Series) else answer, []
    for key in table.index:
        parts = list(zip(table.index.names, key if isinstance(key, tuple) else (key,), strict=True))
        where = "" if by is None else f", where {by} = {parts.pop(0)[1]}"
        own = ", ".join(str(value) if name is None else f"{name} = {value}" for name, value in parts)
        names.append(measure if isinstance(answer, pd.Series) else (f"{own} ({measure})" if own else whole[0]) + where)
    numbers = table.reindex(columns=TESTED_COLUMNS).to_numpy(float)
    return pd.DataFrame(numbers, pd.Index(names, name="quantity"), TESTED_COLUMNS).assign(population=population)


def _effects(
    source: Fit | Bootstrap, asked: Questions, unanswered: dict[str, str], tests: dict[str, Any]
) -> pd.DataFrame | None:
    """Every mean, quantile and effect, by quantity. It adds to `unanswered`, and to the `tests` of equal subgroups."""
    tables: list[pd.DataFrame] = []
    whole: list[str] = []
    for question, by, call in _averages(source, asked):
        whole = [] if by is None else whole
        with _asking(question, unanswered):
            if by is None or whole:
                tables.append(_quantities(answer := call(), by, whole))
                whole = whole or list(tables[-1].index)
                if by is not None and answer.attrs.get("test") is not None:
                    tests[f"{question}: all equal"] = answer.attrs["test"]
    return pd.concat(tables).reset_index().drop_duplicates("quantity") if tables else None


def with_bootstrap_limits(result: ModelResult, bootstrap: Bootstrap, asked: Questions) -> ModelResult:
    """Add percentile limits to the means, quantiles and effects."""
    refused: dict[str, str] = {}
    if result.effects is None:
        return result
    effects, theirs = result.effects, _effects(bootstrap, asked, refused, {})
    if theirs is not None:
        effects = effects.join(theirs.set_index("quantity")[["lower", "upper"]].add_prefix("bootstrap_"), on="quantity")
    refused = {f"{name}, by the bootstrap": why for name, why in refused.items() if name not in result.unanswered}
    return dataclasses.replace(result, effects=effects, unanswered=result.unanswered | refused)


@contextmanager
def _asking(question: str, unanswered: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except ModelspecError as error:
        unanswered[question] = str(error)


def confidence_sets(source: Fit | Model, asked: Questions, unanswered: dict[str, str]) -> Iterator[Supplement]:
    """The table of the sets that were asked for, if there are any. It adds to `unanswered`."""
    pieces, notes = [], []
    for term in asked.confidence_sets:
        with _asking(f"Confidence set of {term}", unanswered):
            found = source.confidence_set(term, level=asked.level)
            pieces += [(term, lower, upper) for lower, upper in found[["lower", "upper"]].to_numpy().tolist()]
            notes += [f"The set of {term} is empty: the data reject every value, and so the model."] * found.empty
    if pieces or notes:
        frame = pd.DataFrame(pieces, columns=["term", "lower", "upper"])
        title = f"{percent(asked.level)} confidence sets, with a row for each piece"
        notes.append("A set inverts the test of the tilting moments, and so holds however weak the shadow is.")
        yield Supplement("confidence_sets", title, frame, tuple(notes))


def answer(name: str, formula: str, fit: Fit, asked: Questions) -> ModelResult:
    """A fit's summary, and its answers. Those that it cannot give are in `unanswered`."""
    level, unanswered, tests = asked.level, dict[str, str](), dict[str, Any]()
    curves, profiles, supplements = [], {}, []
    for hypothesis in asked.tests:
        with _asking(f"Test of {hypothesis}", unanswered):
            tests[hypothesis] = fit.test(hypothesis)
    effects = _effects(fit, asked, unanswered, tests)
    if tests:
        rows = [(hypothesis, test.statistic, test.df, test.pvalue) for hypothesis, test in tests.items()]
        frame = pd.DataFrame(rows, columns=["hypothesis", "statistic", "df", "pvalue"])
        supplements.append(Supplement("tests", "Wald tests", frame))
    supplements += confidence_sets(fit, asked, unanswered)
    for curve in asked.sensitivity:
        with _asking(f"Sensitivity of {curve.term or curve.effect or 'the mean'}", unanswered):
            curves.append(fit.sensitivity(level=level, **vars(curve)))
    for tipping in asked.tipping:
        with _asking(f"Tipping of {tipping.term}", unanswered):
            supplements.append(fit.tipping(level=level, **vars(tipping)).supplement())
    for term in asked.profiles:
        with _asking(f"Profile of {term}", unanswered):
            profiles[term] = fit.profile(term).reset_index(drop=True)
    record = summarize(fit, level)
    return ModelResult(
        name, formula, record, None, effects, tuple(curves), profiles, unanswered, (), tuple(supplements)
    )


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
    model, formula = job.models[name], job.formulas[name]
    with collected_warnings() as messages:
        try:
            fit = model.fit(vcov=job.questions.vcov)
            return Analysed(answer(name, formula, fit, job.questions), fit, messages)
        except ModelspecError as error:  # a confidence set needs no estimate
            sets = tuple(confidence_sets(model, job.questions, {}))
            return Analysed(ModelResult(name, formula, error=str(error), supplements=sets), None, messages)
