"""Simulation studies: draw many samples, fit every model to each, and keep every estimate and every failure."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from modelspec.api.fit import Fit
from modelspec.api.model import fit
from modelspec.backends.runtime.parallel import run_tasks
from modelspec.errors import DataError, FitError, UsageError, collected_warnings, require_whole, warn
from modelspec.study.simulation import ESTIMATE_COLUMNS, Simulation

if TYPE_CHECKING:
    from distributed import Client

Generator = Callable[[np.random.Generator], pd.DataFrame]
Estimator = Callable[[pd.DataFrame], Fit | pd.DataFrame]
Key = str | tuple[str, str]

MOST_SAMPLES = 1_000_000


@dataclass(frozen=True)
class _Plan:
    generator: Generator
    estimators: Mapping[str, Estimator]
    seed: int


@dataclass(frozen=True)
class _Attempt:
    """One model on one sample: `status` is "ok" or the error, and each row is (block, term, *ESTIMATE_COLUMNS)."""

    sample: int
    model: str
    status: str
    warned: bool
    rows: list[tuple[object, ...]]


def simulate(
    generator: Generator,
    models: str | Mapping[str, str | Estimator],
    *,
    truth: Mapping[Key, float] | None = None,
    samples: int = 500,
    seed: int | None = None,
    workers: int | Client | None = None,
    progress: bool | None = None,
) -> Simulation:
    """Fit `models` to `samples` samples from `generator`, and measure their estimates against the truth.

    `generator` takes a NumPy generator and returns a frame. A model is a formula, or a function of the frame that
    returns a fit or a frame with the column `estimate` (and `se`, `lower`, `upper` if it has them). `truth` maps a
    regression column, or (block, term), to its value; it defaults to `generator.truth`. A seed gives the same samples
    with any number of `workers`.
    """
    named = {"model": models} if isinstance(models, str) else models
    if not callable(generator):
        raise UsageError(f"generator must be a function of a NumPy generator that returns a frame, not {generator!r}.")
    if not (isinstance(named, Mapping) and named and all(isinstance(m, str) or callable(m) for m in named.values())):
        raise UsageError("A simulation needs at least one model: a formula, or names with formulas or functions.")
    require_whole(samples, "samples", 2, MOST_SAMPLES)
    values = getattr(generator, "truth", None) if truth is None else truth
    if values is None:
        raise UsageError('This generator does not state its truth. Pass it, as in truth={"Intercept": 1, "x": 0.5}.')
    if not (isinstance(values, Mapping) and values and all(isinstance(each, Real) for each in values.values())):
        raise UsageError(f'truth maps terms to numbers, as in {{"Intercept": 1, "x": 0.5}}; not {values!r}.')
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else require_whole(seed, "seed", 0, 2**63 - 1)
    estimators = {name: partial(fit, model) if isinstance(model, str) else model for name, model in named.items()}
    plan = _Plan(generator, estimators, seed)
    done = run_tasks(_run_sample, plan, range(samples), workers=workers, label="Simulating", progress=progress)
    attempts = [attempt for sample in done for attempt in sample]
    simulation = Simulation(
        estimates=pd.DataFrame(
            [(attempt.model, attempt.sample, *row) for attempt in attempts for row in attempt.rows],
            columns=["model", "sample", "block", "term", *ESTIMATE_COLUMNS],
        ),
        fits=pd.DataFrame(
            [(attempt.model, attempt.sample, attempt.status, attempt.warned) for attempt in attempts],
            columns=["model", "sample", "status", "warned"],
        ),
        truth={_full_key(key): float(value) for key, value in values.items()},
        seed=seed,
    )
    _warn_about_gaps(simulation)
    return simulation


def _full_key(key: Key) -> tuple[str, str]:
    return key if isinstance(key, tuple) else ("outcome", key)


def _run_sample(plan: _Plan, sample: int) -> list[_Attempt]:
    data = plan.generator(np.random.default_rng([plan.seed, sample]))
    if not isinstance(data, pd.DataFrame):
        raise UsageError(f"The generator must return a pandas frame, not {type(data).__name__}.")
    attempts = []
    for name, estimator in plan.estimators.items():
        with collected_warnings() as caught:
            try:
                # A model of the user's may change its frame, and the next must see the sample as drawn.
                status, rows = "ok", _rows(estimator(data.copy()))
            except (DataError, FitError) as error:
                status, rows = str(error), []
        attempts.append(_Attempt(sample, name, status, bool(caught), rows))
    return attempts


def _rows(result: Fit | pd.DataFrame) -> list[tuple[object, ...]]:
    table = result.params if isinstance(result, Fit) else result
    if not isinstance(table, pd.DataFrame) or "estimate" not in table:
        raise UsageError("A simulated model must return a fit, or a frame with a column called 'estimate'.")
    numbers = table.reindex(columns=ESTIMATE_COLUMNS).to_numpy(dtype=np.float64).tolist()
    return [(*_full_key(key), *row) for key, row in zip(table.index, numbers, strict=True)]


def _warn_about_gaps(simulation: Simulation) -> None:
    fits = simulation.fits
    for model, failed in fits[fits["status"] != "ok"].groupby("model", sort=False)["status"]:
        warn(
            f"{model!r} failed on {len(failed)} of {simulation.samples} samples, so its bias, SD and coverage "
            f"describe only the rest. The first error: {failed.iloc[0]}"
        )
    estimated = set(zip(simulation.estimates["block"], simulation.estimates["term"], strict=True))
    blocks = {block for block, _ in estimated}
    unmatched = [term for block, term in simulation.truth if block in blocks and (block, term) not in estimated]
    if unmatched:
        warn(f"No model estimates {', '.join(map(repr, unmatched))}. Spell the truth's terms as fit.params does.")
