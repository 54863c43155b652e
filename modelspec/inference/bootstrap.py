"""The bootstrap: refits under resampled weights, in batches whose seeds do not depend on who runs them."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from modelspec import thresholds
from modelspec.backends.arrays import Array, apply, chunks
from modelspec.backends.lowering import dispatch
from modelspec.backends.runtime.parallel import run_tasks
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Design
from modelspec.design.sampling import Sampling
from modelspec.errors import ModelspecError, require_choice, require_whole, warn
from modelspec.estimation.protocol import Estimator
from modelspec.estimation.resampling import Perturbed
from modelspec.inference.distributions import check_level, critical_value
from modelspec.inference.estimate import Estimate
from modelspec.inference.table import Parameters

MAX_REPLICATES = 1_000_000
_SMALLEST_TASK = 8
_WORTH_COMPILING = 20_000_000  # terms in all replicates

# From factors (B, n) and a stream of random numbers to arrays with a row for each replicate. It must pickle.
Refitter = Callable[[Array, np.random.Generator], tuple[Array, ...]]


def _quantiles(draws: Array, shares: Array) -> Array:
    """An interpolated quantile of each column in which ±inf are ranked, (B, k), (k,) -> (k,). NaN is left out."""
    positions = np.nan_to_num(shares) * np.maximum((~np.isnan(draws)).sum(axis=0) - 1, 0)
    ordered, columns = np.sort(draws, axis=0), np.arange(len(shares))
    below, above = (ordered[each(positions).astype(int), columns] for each in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        between = below + positions % 1 * (above - below)
    return np.asarray(np.where(np.isinf(below), below, np.where(np.isinf(above), above, between)) + 0 * shares)


@dataclass(frozen=True, eq=False)
class Replicates:
    """`draws` has a column for each (block, term): ±inf where unbounded, NaN where the replicate gave no estimate.

    A resample with no root, no convergence or no row of some level is an extreme one, on an unknown side. So each
    summary takes the worst case for it. A coefficient that a single row or cluster sets has no draws at all, and no
    `acceleration`. `points` (B, P) is each replicate's θ, NaN if it has none, where all replicates fit one model.
    """

    draws: pd.DataFrame
    status: pd.Series[str]
    estimate: pd.Series[float]
    acceleration: pd.Series[float]
    seed: int
    reselected: bool = False
    kept: pd.Series[float] | None = None
    degrees_of_freedom: float = np.inf
    points: Array | None = field(default=None, repr=False)
    ranges: Array | None = field(default=None, repr=False)  # (columns, 2) the least and greatest possible values

    def reaches(self, level: float) -> bool:
        """Whether the design has enough degrees of freedom for limits at this level: 2^-df ≤ 1 - level.

        Draws stay within the range of the G = df + 1 clusters, which all fall on one side with probability 2^-df.
        """
        return bool(0.5**self.degrees_of_freedom <= 1 - level)

    def interval(self, level: float = 0.95, kind: str = "percentile") -> pd.DataFrame:
        """Percentile or BCa limits. Under a survey design the tail share is Φ(-t), for t's critical value on its df."""
        check_level(level)
        require_choice(kind, "kind", ("percentile", "bca"))
        tail = special.ndtr(-critical_value(level, self.degrees_of_freedom)) if self.reaches(level) else np.nan
        limits = {"lower": -self._upper_limits(-1.0, tail, kind), "upper": self._upper_limits(1.0, tail, kind)}
        frame = pd.DataFrame({name: each + 0.0 for name, each in limits.items()}, index=self.draws.columns)
        return frame if self.ranges is None else frame.clip(self.ranges[:, :1], self.ranges[:, 1:])

    def _upper_limits(self, sign: float, tail: float, kind: str) -> Array:
        """For the parameters times `sign`. A missing draw ranks as +inf, and in BCa's bias as below the estimate."""
        draws, estimate = sign * self.draws.to_numpy(), sign * self.estimate.to_numpy()
        shares = np.where(np.isnan(draws).all(axis=0), np.nan, 1 - tail)
        if kind == "bca":
            with np.errstate(all="ignore"):
                bias = special.ndtri(1 - (draws > estimate).mean(axis=0) - (draws == estimate).mean(axis=0) / 2)
                moved = bias + special.ndtri(shares)
                # The formula has a pole, at which the limit reaches the last draw.
                shares = special.ndtr(bias + moved / np.maximum(1 - sign * self.acceleration.to_numpy() * moved, 0.0))
        return _quantiles(np.where(np.isnan(draws), np.inf, draws), shares)

    def standard_deviation(self) -> pd.Series[float]:
        """Winsorized: a draw that is missing or infinite counts as the finite draw farthest from their mean."""
        finite = self.draws.where(np.isfinite(self.draws))
        squares = (finite - finite.mean()) ** 2
        total = squares.sum() + finite.isna().sum() * squares.max()
        return (total.where(finite.count() > 1) / (len(finite) - 1)) ** 0.5

    def bias_corrected(self) -> pd.Series[float]:
        """Twice the estimate less the draws' mean, or their median if some are not finite; NaN if many are missing."""
        draws = self.draws.to_numpy()
        with np.errstate(invalid="ignore"):
            means = draws.mean(axis=0)
        medians = _quantiles(draws, np.where(np.isnan(draws).mean(axis=0) > thresholds.MOST_FAILED, np.nan, 0.5))
        corrected = 2 * self.estimate - np.where(np.isfinite(means), means, medians)
        return corrected.where(np.isfinite(corrected))


@dataclass(frozen=True)
class Resamples:
    """The resamples of one bootstrap. Each task of `size` has its own stream, from which it draws `batch` at a time."""

    sampling: Sampling
    replicates: int
    seed: int
    size: int = 1
    batch: int = 1

    @staticmethod
    def checked(sampling: Sampling, replicates: int, seed: int | None) -> Resamples:
        """From a user's arguments. With no seed, one is drawn."""
        sampling.require_resampling()
        replicates = require_whole(replicates, "The number of replicates", 2, MAX_REPLICATES)
        seed = secrets.randbelow(10**9) if seed is None else require_whole(seed, "The seed", 0, 2**63 - 1)
        return Resamples(sampling, replicates, seed)

    def batched(self, estimator: Estimator, *, together: bool = True) -> Resamples:
        """In the tasks and batches that suit an estimator, which solves a batch `together` or one by one."""
        size = max(estimator.batch if together else 1, _SMALLEST_TASK if estimator.cost < 100_000 else 1)
        return replace(self, size=size, batch=estimator.batch)

    @property
    def tasks(self) -> list[tuple[int, int]]:
        """Each task's number, and how many replicates it holds."""
        return list(enumerate(part.stop - part.start for part in chunks(self.replicates, self.size)))

    def batches(self, task: tuple[int, int]) -> Iterator[tuple[Array, np.random.Generator]]:
        """A task's factors on the rows' counts (B, n), with a second stream for whatever else its replicates draw."""
        generator, other = (np.random.default_rng([self.seed, task[0], *stream]) for stream in ((), (1,)))
        for part in chunks(task[1], self.batch):
            yield self.sampling.resample(generator, part.stop - part.start), other

    def run(self, refit: Refitter, *, workers: Any, progress: bool | None, compiled: bool = False) -> list[Array]:
        """Each array that `refit` returns, for all replicates."""
        tasks = self.tasks
        sizes, job = [count for _, count in tasks], (self, refit, compiled)
        results = run_tasks(_run, job, tasks, workers=workers, label="Bootstrap", sizes=sizes, progress=progress)
        return [np.concatenate(each) for each in zip(*results, strict=True)]


def _run(job: tuple[Resamples, Refitter, bool], task: tuple[int, int]) -> list[Array]:
    resamples, refit, compiled = job
    with dispatch.pinned(compiled=compiled):
        results = [refit(factors, generator) for factors, generator in resamples.batches(task)]
    return [np.concatenate(each) for each in zip(*results, strict=True)]


def _draws(part: Estimate, solution: Solution) -> Array:
    """Coefficients (B, p): infinite if they ran off along a flat direction, NaN if they are free to move along one."""
    values = part.estimator.layout.values(solution.point)
    flat = np.flatnonzero(solution.flat.any(axis=(1, 2)))
    moves = part.directions.moves(solution.flat[flat])
    sizes, travel = np.linalg.norm(moves, axis=2), apply(moves, solution.point[flat] - part.point)
    limits = part.estimator.layout.untransformed(np.copysign(np.inf, travel))
    values[flat] = np.where(sizes > 0, np.where(np.abs(travel) > 1e-3 * sizes, limits, np.nan), values[flat])
    return np.where(solution.converged[:, None], values, np.nan)


@np.errstate(all="ignore")
def _refitted(
    parameters: Parameters, weights: Array, start: Array, noise: Array, inverse: Array | None = None
) -> tuple[Array, Array, Array]:
    """The draws, which replicates converged, and their θ.

    `noise` (B, K) holds the draws of `Covariance.shocks`. It moves θ linearly unless the estimator takes it itself.
    """
    estimator, starts = parameters.main.estimator, np.tile(start, (len(weights), 1))
    if isinstance(estimator, Perturbed):
        refit = estimator.refit_perturbed(weights, starts, noise, inverse)
    else:
        refit = estimator.refit(weights, starts, inverse)
        moved = refit.main.point + noise @ parameters.main.sandwich.covariance.shocks
        refit = replace(refit, main=replace(refit.main, point=moved))
    solutions = [refit.main, *(refit.first_stages or [part.solution for part in parameters.parts[1:]])]
    draws = [_draws(part, solution) for part, solution in zip(parameters.parts, solutions, strict=True)]
    draws.append(parameters.derived(estimator.layout.values(refit.main.point)))
    joined = np.column_stack([np.broadcast_to(each, (len(weights), each.shape[1])) for each in draws])
    return np.where(refit.main.converged[:, None], joined, np.nan), refit.main.converged, refit.main.point


def _held(parameters: Parameters, factors: Array, generator: np.random.Generator) -> tuple[Array, ...]:
    """Refit the same model. A replicate that fails from the estimate gets a second try from the method's own start."""
    estimator, count = parameters.main.estimator, len(factors)
    weights = factors * estimator.design.weights
    weights /= weights.sum(axis=1, keepdims=True)
    if isinstance(estimator, Perturbed):
        noise = estimator.perturbations(generator, count)
    else:
        noise = generator.standard_normal((count, len(parameters.main.sandwich.covariance.shocks)))
    inverse = parameters.main.sandwich.shared_inverse
    draws, converged, points = _refitted(parameters, weights, parameters.main.point, noise, inverse)
    if not converged.all() and (estimator.start != parameters.main.point).any():
        failed = ~converged
        again = _refitted(parameters, weights[failed], estimator.start, noise[failed])
        draws[failed], converged[failed], points[failed] = again
    return draws, converged, points


def draws_of(estimate: Estimate, labels: Any, generator: np.random.Generator | None = None) -> Array:
    """A fit from scratch as one replicate of the parameters with these (block, term) labels.

    With a `generator`, a normal draw of `Covariance.shocks` is added to θ.
    """
    found = Parameters(estimate).frame()
    values = found["estimate"].copy()
    if generator is not None and len(shocks := estimate.sandwich.covariance.shocks):
        moved = estimate.estimator.layout.values(estimate.point + generator.standard_normal(len(shocks)) @ shocks)
        values.iloc[: len(moved)] += moved - estimate.values
    runaway = np.flatnonzero(found["status"].to_numpy()[: len(estimate.values)] == "unbounded")
    values.iloc[runaway] = np.copysign(np.inf, estimate.values[runaway])
    return values.reindex(labels).to_numpy()


def _reselected(
    parameters: Parameters, reselect: Callable[[Design], Estimate], factors: Array, generator: np.random.Generator
) -> tuple[Array, ...]:
    """Select afresh in each replicate. A term that is left out has the draw 0."""
    draws, converged = np.full((len(factors), len(parameters.labels)), np.nan), np.zeros(len(factors), dtype=bool)
    for index, each in enumerate(factors):
        try:
            estimate = reselect(parameters.main.estimator.design.reweighted(each))
        except ModelspecError:
            continue
        draws[index], converged[index] = draws_of(estimate, parameters.labels, generator), True
    return draws, converged


def _kept(parameters: Parameters, draws: Array) -> pd.Series[float]:
    columns: dict[tuple[str, str], list[int]] = {}
    for index, each in enumerate(parameters.main.estimator.layout.coefficients):
        if each.group is not None:
            columns.setdefault((each.block, each.group.label), []).append(index)
    shares = {key: (draws[:, each] != 0).any(axis=1).mean() if len(draws) else np.nan for key, each in columns.items()}
    return pd.Series(shares).rename_axis(["block", "term"])


def _ranges(parameters: Parameters) -> Array:
    """The least and greatest value of each parameter, which its transform sets, (k, 2)."""
    layouts, whole = [part.estimator.layout for part in parameters.parts], np.array([[-np.inf], [np.inf]])
    ends = [layout.untransformed(whole.repeat(len(layout.shift), 1)) for layout in layouts]
    joined = np.column_stack([*ends, whole.repeat(len(parameters.ratios), 1)])
    return np.asarray(np.where(np.isnan(joined), whole, joined).T)


def gathered(
    parameters: Parameters, estimate: pd.Series[float], resamples: Resamples, draws: Array, converged: Array
) -> Replicates:
    """The `draws` (B, k) of these parameters around their `estimate`, with a status each and a warning of failures."""
    acceleration = pd.Series(parameters.acceleration(), estimate.index)
    shown = (estimate.notna() & acceleration.notna()).to_numpy()
    draws = np.where(shown, draws, np.nan)
    judged = draws[:, shown & estimate.index.isin(["outcome", "derived"], level=0)]
    faults = [~converged, np.isinf(judged).any(axis=1), np.isnan(judged).any(axis=1)]
    reasons = [parameters.main.estimator.traits.failure, "unbounded", "not identified"]
    status = pd.Series(np.select(faults, reasons, "ok"), name="status")
    if np.any(faults):
        tally = ", ".join(f"{count:,} {reason}" for reason, count in status[status != "ok"].value_counts().items())
        warn(
            f"Of {len(draws):,} bootstrap replicates, some have no finite estimate: {tally}. Intervals rank each "
            "as beyond all other draws, so a limit may be infinite. See boot.status."
        )
    return Replicates(
        pd.DataFrame(draws, columns=estimate.index), status, estimate, acceleration, resamples.seed,
        degrees_of_freedom=resamples.sampling.degrees_of_freedom, ranges=_ranges(parameters),
    )  # fmt: skip


def bootstrap(
    parameters: Parameters,
    replicates: int,
    *,
    seed: int | None,
    workers: Any,
    progress: bool | None,
    reselect: Callable[[Design], Estimate] | None = None,
) -> Replicates:
    """Refit on resamples. With `reselect`, that function fits each one from scratch."""
    estimator = parameters.main.estimator
    resamples = Resamples.checked(parameters.main.sampling, replicates, seed).batched(estimator, together=not reselect)
    refit = partial(_reselected, parameters, reselect) if reselect else partial(_held, parameters)
    compiled = estimator.cost * resamples.replicates > _WORTH_COMPILING
    draws, converged, *points = resamples.run(refit, workers=workers, progress=progress, compiled=compiled)
    found = gathered(parameters, parameters.frame()["estimate"], resamples, draws, converged)
    if reselect:
        return replace(found, reselected=True, kept=_kept(parameters, draws[converged]))
    # Where the regression is free to move along a ridge, so is whatever is computed from θ.
    lost = ~converged | (found.status == "not identified").to_numpy()
    return replace(found, points=np.where(lost[:, None], np.nan, points[0]))
