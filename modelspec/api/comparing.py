"""Carry out a comparison: fit the bound models, bootstrap them, and measure how they differ."""

import dataclasses
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelspec.api.analysis import Job, analyse, with_bootstrap_limits
from modelspec.api.bootstrap import Bootstrap
from modelspec.api.common_rows import Bound, bind_all, columns_read
from modelspec.api.comparison import Comparison
from modelspec.api.fit import Fit
from modelspec.api.model import listed_extensions
from modelspec.api.questions import Questions
from modelspec.backends.runtime.parallel import run_tasks
from modelspec.design import read_table
from modelspec.errors import (
    ModelspecError,
    UsageError,
    collected_warnings,
    require_flag,
    require_whole,
    warn,
)
from modelspec.imputation.frames import as_long
from modelspec.inference.bootstrap import MAX_REPLICATES
from modelspec.report import tables
from modelspec.report.publication import Publication
from modelspec.results.comparison import ModelResult, TableOptions
from modelspec.results.provenance import Provenance, describe
from modelspec.results.summary import visit_of

_DIFFERENCE_COLUMNS = ["model", "reference", "term", "estimate", "se", "statistic", "pvalue"]


@dataclass(frozen=True)
class Plan:
    """What to do with the models: the arguments of `compare`, or the keys of a model file."""

    questions: Questions
    reference: str | None = None
    replicates: int | None = None
    seed: int | None = None
    reselect: bool = False
    title: str = "Comparison of models"
    table: TableOptions | None = None


def _same_rows(first: Fit, second: Fit) -> bool:
    """Whether they use the same rows, and both impute or neither does. A model with subset() or visits() may not."""
    kept = [fit.model.design.source_rows >= 0 for fit in (first, second)]
    return type(first) is type(second) and np.array_equal(kept[0], kept[1])


def _reference(name: str, fits: Mapping[str, Fit], chosen: str | None) -> str:
    """The model to measure `name` against: the chosen one, or else the first with the same regression or scale."""
    fit = fits[name]
    scales = {n: (f.response, f.link, f.event, visit_of(f)) for n, f in fits.items()}
    alike = [n for n, f in fits.items() if scales[n] == scales[name] and _same_rows(fit, f)]
    if chosen in alike:
        return chosen
    same = [other for other in alike if set(fits[other].coef.index) == set(fit.coef.index)]
    return same[0] if len(same) > 1 else alike[0]


def _differences(fits: Mapping[str, Fit], chosen: str | None, notes: list[str]) -> pd.DataFrame:
    rows = []
    for name, fit in fits.items():
        if chosen is not None and chosen in fits and not _same_rows(fit, fits[chosen]):
            notes.append(f"No difference between {name} and {chosen}: they use other rows, or only one is imputed.")
        if (reference := _reference(name, fits, chosen)) != name:
            try:
                table = fit.difference(fits[reference]).rename_axis("term").reset_index()
                rows += table.assign(model=name, reference=reference).to_dict("records")
            except ModelspecError as error:
                notes.append(f"No difference between {name} and {reference}: {error}")
    return pd.DataFrame(rows, columns=_DIFFERENCE_COLUMNS)


def _bootstrap(fit: Fit, plan: Plan, seed: int, workers: Any) -> Bootstrap:
    reselect = plan.reselect and fit.selection is not None
    with collected_warnings():  # `warn_about` tells of lost replicates once, for all the models
        return fit.bootstrap(plan.replicates or 0, seed=seed, workers=workers, reselect=reselect)


def carry_out(bound: Bound, plan: Plan, provenance: Provenance, workers: Any) -> Comparison:
    """Fit and compare. Whatever goes wrong for one model is kept in its result."""
    names = list(bound.models)
    for model in bound.models.values():
        model.design.source.kept.update(plan.questions.groups)
    job = Job(bound.models, bound.formulas, plan.questions)
    analysed = dict(zip(names, run_tasks(analyse, job, names, workers=workers, label="Fitting"), strict=True))
    fits = {name: done.fit for name, done in analysed.items() if done.fit is not None}
    seed = secrets.randbelow(2**31) if plan.seed is None else plan.seed
    bootstraps, results = {}, []
    for name, formula in bound.formulas.items():
        if name not in analysed:
            results.append(ModelResult(name, formula, error=bound.errors[name]))
            continue
        result = analysed[name].result
        if plan.replicates and name in fits:
            try:
                bootstraps[name] = _bootstrap(fits[name], plan, seed, workers)
                result = with_bootstrap_limits(result, bootstraps[name], plan.questions)
            except ModelspecError as error:
                result = dataclasses.replace(result, unanswered=result.unanswered | {"Bootstrap": str(error)})
        messages = tuple(dict.fromkeys([*bound.warnings[name], *analysed[name].warnings]))
        results.append(dataclasses.replace(result, warnings=messages))
    notes = list(bound.notes)
    differences = _differences(fits, plan.reference, notes)
    if plan.replicates:
        provenance = dataclasses.replace(provenance, seed=seed, replicates=plan.replicates)
    level = plan.questions.level
    comparison = Comparison(plan.title, level, tuple(results), differences, tuple(notes), provenance, bootstraps, fits)
    try:
        if plan.table is not None:
            Publication(comparison, plan.table)
    except UsageError as error:  # as when its models have no fit, which must not lose the other results
        return dataclasses.replace(comparison, notes=(*notes, f"There is no [table]. {error}"))
    return dataclasses.replace(comparison, table_options=plan.table)


def warn_about(comparison: Comparison) -> None:
    """Raise each warning once, with the names of the models that it concerns."""
    fitted = [result for result in comparison.results if result.record]
    said = {r.name: [*r.warnings, *([f"No fit. {r.error}"] if r.error else [])] for r in comparison.results}
    for result in fitted:
        # A question that only some models can answer is explained under its table.
        lost = {q: why for q, why in result.unanswered.items() if all(q in other.unanswered for other in fitted)}
        said[result.name] += [f"{question}: {why}" for question, why in lost.items()]
    messages = [*comparison.notes, *tables.grouped(said)]
    if faults := [f"{name}: {boot.faults()}" for name, boot in comparison.bootstraps.items() if boot.faults()]:
        messages.append(f"Some bootstrap replicates have no finite estimate ({'; '.join(faults)}).")
    for message in messages:
        warn(message)


def _check_arguments(models: Any, plan: Plan) -> None:
    if not isinstance(models, Mapping) or not models or not all(isinstance(x, str) for p in models.items() for x in p):
        raise UsageError('Give the models as names and formulas: {"naive": "y ~ x", "shadow": "y ~ x | shadow(x)"}.')
    if plan.reference is not None and not (isinstance(plan.reference, str) and plan.reference in models):
        raise UsageError(f"The reference {plan.reference!r} is not one of the models: {', '.join(models)}.")
    if plan.replicates is not None:
        require_whole(plan.replicates, "bootstrap, the number of replicates,", 2, MAX_REPLICATES)
    if plan.seed is not None:
        require_whole(plan.seed, "seed", 0, 2**63 - 1)


def compare(
    models: Mapping[str, str],
    data: Any,
    *,
    reference: str | None = None,
    effects: str | Sequence[str | Mapping[str, Any]] | None = (),
    mean: bool = False,
    quantiles: float | Sequence[float] | None = (),
    adjusted_means: str | Sequence[str] | None = (),
    by: str | None = None,
    tests: str | Sequence[str] | None = (),
    confidence_sets: str | Sequence[str] | None = (),
    sensitivity: str | Sequence[str | Mapping[str, Any]] | None = (),
    tipping: str | Sequence[str | Mapping[str, Any]] | None = (),
    profiles: str | Sequence[str] | None = (),
    bootstrap: int | None = None,
    seed: int | None = None,
    reselect: bool = False,
    level: float = 0.95,
    vcov: str | None = None,
    imputation: str | None = None,
    extensions: Sequence[Any] | None = (),
    workers: Any = None,
) -> Comparison:
    """Fit named formulas to the same rows of `data` (a frame or a path), and set them side by side.

    Differences are taken from `reference`, by default the first model with the same regression. The arguments from
    `effects` to `profiles` call the like-named method of each fit: an item is a name, or a mapping of that method's
    arguments such as {"column": "x", "kind": "ratio"}. `by` adds subgroups to the means, quantiles and effects.
    `bootstrap` is a number of replicates, and `workers` a number of processes or a Dask client. A model that fails
    keeps its column, with the reason in `errors`.
    """
    questions = Questions.of(
        effects=effects,
        mean=mean,
        quantiles=quantiles,
        adjusted_means=adjusted_means,
        by=by,
        tests=tests,
        confidence_sets=confidence_sets,
        sensitivity=sensitivity,
        tipping=tipping,
        profiles=profiles,
        level=level,
        vcov=vcov,
    )
    plan = Plan(questions, reference, bootstrap, seed, require_flag(reselect, "reselect"))
    _check_arguments(models, plan)
    if not isinstance(imputation, str | None):
        raise UsageError(f"imputation must be the name of a column, not {imputation!r}.")
    if isinstance(data, list | tuple):
        if imputation is not None:
            raise UsageError("imputation= names a column of one long table. A list of frames needs none.")
        data, imputation = as_long(data)
    extensions = listed_extensions(extensions)
    columns, labels = columns_read(models.values(), questions, imputation, extensions)
    frame = read_table(data, columns=columns, labels=labels)
    bound = bind_all(dict(models), frame, extensions, imputation=imputation)
    comparison = carry_out(bound, plan, describe(data, frame), workers)
    warn_about(comparison)
    return comparison
