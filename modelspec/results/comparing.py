"""Carry out a comparison: fit the bound models, bootstrap them, and measure how they differ."""

import dataclasses
import secrets
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from modelspec.backends.parallel import run_tasks
from modelspec.design import read_table
from modelspec.errors import ModelspecError, ModelspecWarning, UsageError
from modelspec.results.analysis import Effect, Job, ModelResult, Questions, analyse, collected_warnings
from modelspec.results.binding import Bound, bind_all, columns_named
from modelspec.results.bootstrap import Bootstrap
from modelspec.results.comparison import Comparison
from modelspec.results.fit import Fit
from modelspec.results.provenance import Provenance, describe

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


def _reference(name: str, fits: Mapping[str, Fit], chosen: str | None) -> str:
    """The model to measure `name` against: the chosen one, or else the first with the same regression or scale."""
    fit = fits[name]
    alike = [n for n, f in fits.items() if (f.response, f.link, f.event) == (fit.response, fit.link, fit.event)]
    if chosen in alike:
        return chosen
    same = [other for other in alike if set(fits[other].coef.index) == set(fit.coef.index)]
    return same[0] if len(same) > 1 else alike[0]


def _differences(fits: Mapping[str, Fit], chosen: str | None, notes: list[str]) -> pd.DataFrame:
    rows = []
    for name, fit in fits.items():
        if (reference := _reference(name, fits, chosen)) != name:
            try:
                table = fit.difference(fits[reference]).rename_axis("term").reset_index()
                rows += table.assign(model=name, reference=reference).to_dict("records")
            except ModelspecError as error:
                notes.append(f"No difference between {name} and {reference}: {error}")
    return pd.DataFrame(rows, columns=_DIFFERENCE_COLUMNS)


def _criteria_groups(fits: Mapping[str, Fit]) -> dict[str, int]:
    keys = {name: fit.criteria.comparable for name, fit in fits.items() if fit.criteria is not None}
    shared = [key for key, count in Counter(keys.values()).items() if count > 1]
    return {name: shared.index(key) + 1 for name, key in keys.items() if key in shared}


def _bootstrap(fit: Fit, plan: Plan, seed: int, workers: Any) -> Bootstrap:
    reselect = plan.reselect and fit.selection is not None
    return fit.bootstrap(plan.replicates or 0, seed=seed, workers=workers, reselect=reselect)


def carry_out(bound: Bound, plan: Plan, provenance: Provenance, workers: Any) -> Comparison:
    """Fit and compare. Whatever goes wrong for one model is kept in its result, and raised as a warning."""
    names = list(bound.models)
    job = Job(bound.models, bound.formulas, plan.questions)
    analysed = dict(zip(names, run_tasks(analyse, job, names, workers=workers, label="Fitting"), strict=True))
    fits = {name: done.fit for name, done in analysed.items() if done.fit is not None}
    seed = secrets.randbelow(2**31) if plan.seed is None else plan.seed
    groups, bootstraps, results = _criteria_groups(fits), {}, []
    for name, formula in bound.formulas.items():
        if name not in analysed:
            results.append(ModelResult(name, formula, error=bound.errors[name]))
            continue
        result = analysed[name].result
        with collected_warnings() as later:
            if plan.replicates and name in fits:
                try:
                    bootstraps[name] = _bootstrap(fits[name], plan, seed, workers)
                except ModelspecError as error:
                    result = dataclasses.replace(result, unanswered=result.unanswered | {"Bootstrap": str(error)})
        messages = tuple(dict.fromkeys([*bound.warnings[name], *analysed[name].warnings, *later]))
        results.append(dataclasses.replace(result, warnings=messages, criteria_group=groups.get(name)))
    notes = list(bound.notes)
    differences = _differences(fits, plan.reference, notes)
    if plan.replicates:
        provenance = dataclasses.replace(provenance, seed=seed, replicates=plan.replicates)
    level = plan.questions.level
    return Comparison(plan.title, level, tuple(results), differences, tuple(notes), provenance, bootstraps, fits)


def warn_about(comparison: Comparison) -> None:
    """Raise each warning once, with the names of the models that it concerns."""
    names: dict[str, list[str]] = {}
    for result in comparison.results:
        for message in (*result.warnings, *([f"No fit. {result.error}"] if result.error else [])):
            names.setdefault(message, []).append(result.name)
    for message in (*comparison.notes, *(f"{', '.join(who)}: {what}" for what, who in names.items())):
        warnings.warn(message, ModelspecWarning, stacklevel=3)


def _check_arguments(models: Any, plan: Plan) -> None:
    if not isinstance(models, Mapping) or not models or not all(isinstance(x, str) for p in models.items() for x in p):
        raise UsageError('Give the models as names and formulas: {"naive": "y ~ x", "shadow": "y ~ x | shadow(x)"}.')
    if plan.reference is not None and plan.reference not in models:
        raise UsageError(f"The reference {plan.reference!r} is not one of the models: {', '.join(models)}.")
    if not 0 < plan.questions.level < 1:
        raise UsageError(f"The level must lie between 0 and 1, such as 0.95, not {plan.questions.level}.")


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def compare(
    models: Mapping[str, str],
    data: Any,
    *,
    reference: str | None = None,
    effects: str | Sequence[str] = (),
    mean: bool = False,
    sensitivity: str | Sequence[str] = (),
    bootstrap: int | None = None,
    seed: int | None = None,
    level: float = 0.95,
    vcov: str = "robust",
    extensions: Sequence[Any] = (),
    workers: Any = None,
) -> Comparison:
    """Fit named formulas to the same rows of `data` (a frame or a path), and set them side by side.

    Differences are taken from `reference`, by default the first model with the same regression. `effects` names
    columns and `sensitivity` names coefficients; `bootstrap` is a number of replicates. `workers` is a number of
    processes or a Dask client. A model that fails keeps its column, with the reason in `errors`.
    """
    asked = tuple(map(Effect, _names(effects)))
    plan = Plan(Questions(asked, mean, dict.fromkeys(_names(sensitivity)), (), level, vcov), reference, bootstrap, seed)
    _check_arguments(models, plan)
    frame = read_table(data, columns=columns_named(models.values()))
    comparison = carry_out(bind_all(dict(models), frame, extensions), plan, describe(data, frame), workers)
    warn_about(comparison)
    return comparison
