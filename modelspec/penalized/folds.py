"""Chooses a strength by cross-validation. Each fold walks a path of its own, so selection is validated too."""

from collections.abc import Iterator
from functools import cache
from itertools import chain, repeat

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.solvers.proximal import Position
from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.penalized.path import PenalizedProblem, Step, Submodel
from modelspec.penalized.tuning import Information, choose

FOLDS = 10
_HOPELESS = 10.0  # the search stops once the score has fallen this many times AIC's penalty on the terms left


def held_out(design: Design) -> Array:
    """The share of each row's units in each fold, (K, n). Units, or whole clusters, are dealt out in turn."""
    units = np.arange(len(design.counts)) if design.clusters is None else design.clusters
    sizes = design.counts if design.clusters is None else (np.bincount(units) > 0).astype(float)
    order = np.random.default_rng(0).permutation(len(sizes))
    if design.clusters is None:  # every fold gets its share of the observed outcomes
        order = order[np.argsort(design.observed[order], kind="stable")]
    dealt, ends = np.empty((FOLDS, len(sizes))), np.append(0, np.cumsum(np.ceil(sizes[order])))
    dealt[:, order] = np.diff((ends + np.arange(FOLDS)[:, None]) // FOLDS)
    shares = dealt[dealt.any(axis=1)][:, units]
    return np.asarray(shares / shares.sum(axis=0))


def _gains(problem: PenalizedProblem, held: Array, block: str, base: Submodel) -> Iterator[tuple[float, float]]:
    """What a fold adds to ℓ at the refit of the base, and of each step's support, all found without that fold.

    This difference of two objectives is the held-out log-likelihood where ℓ is one. It also serves pairs and moments,
    which a fold alone is too small to evaluate. With each gain comes the least that 2Nℓ would lose with one term fewer.
    The last pair repeats once the path ends. With no fit of the base, the gain is NaN.
    """
    training = problem.estimator.design.weights * (1 - held)
    rest = problem.under(training / training.sum())

    @cache
    def judge(model: Submodel) -> tuple[float, float]:
        whole = Position.of(problem.sketch, model.point).at.value[0] if np.isfinite(model.value) else np.nan
        if not np.isfinite(whole):
            return -np.inf, 0.0
        left = model.support & problem.grouping.within(block)
        return whole - training.sum() * model.value, rest.losses(model)[left].min(initial=np.inf)

    start, last = rest.refit(base.support, base), (np.nan, np.inf)
    if np.isfinite(start.value):
        for model in chain([start], (rest.refit(step.support, start) for step in rest.walk(block, start))):
            yield (last := judge(model))
    yield from repeat(last)


def cross_validate(problem: PenalizedProblem, block: str, path: list[Step], base: Submodel) -> tuple[Submodel, float]:
    """The refit of the path's support at the strength that does best on held-out rows, and that strength."""
    steps, aic = [Step(0.0, base.point, base.support), *path], Information(problem, 2.0)
    folds = [_gains(problem, held, block, base) for held in held_out(problem.estimator.design)]
    totals: list[float] = []
    for step in steps:
        gains, losses = np.transpose([next(fold) for fold in folds])
        if 2 * np.isnan(gains).sum() >= len(gains):
            break
        totals.append(float(np.nansum(gains)))
        # Removing a useless term gains about what AIC charges for it, so from far enough down there is no way back.
        fall = 2 * problem.sample_size * (max(totals) - totals[-1]) if np.isfinite(totals[-1]) else 0.0
        if fall + losses.min() > _HOPELESS * aic.bound(step.support & problem.grouping.within(block)):
            break
    if not np.isfinite(totals).any():
        raise FitError("The model cannot be fitted without each fold of the cross-validation. Use tune=bic.")
    # Of strengths that do equally well, the weakest positive one shrinks least.
    best = np.flatnonzero(np.array(totals) >= max(totals) - 1e-9)
    step = steps[best[int(len(best) > 1 and best[0] == 0)]]
    return problem.refit(step.support, base), step.strength


def tuned(
    problem: PenalizedProblem, block: str, path: list[Step], base: Submodel, open_groups: Array
) -> tuple[Submodel, float]:
    """The support and the strength that the formula's criterion chooses from a path."""
    if problem.rules.spec.tune == "cv":
        return cross_validate(problem, block, path, base)
    return choose(Information(problem, problem.prices), path, base, open_groups)
