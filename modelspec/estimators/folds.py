"""Chooses a strength by cross-validation. Each fold walks a path of its own, so selection is validated too."""

from itertools import islice

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.proximal import Position
from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.estimators.path import Landscape, Step, Submodel

FOLDS = 10


def held_out(design: Design) -> Array:
    """The share of each row's people in each fold, (K, n). People, or whole clusters, are dealt out in turn."""
    units = np.arange(len(design.counts)) if design.clusters is None else design.clusters
    people = design.counts if design.clusters is None else (np.bincount(units) > 0).astype(float)
    order = np.random.default_rng(0).permutation(len(people))
    if design.clusters is None:  # every fold gets its share of the observed outcomes
        order = order[np.argsort(design.observed[order], kind="stable")]
    dealt, ends = np.empty((FOLDS, len(people))), np.append(0, np.cumsum(np.ceil(people[order])))
    dealt[:, order] = np.diff((ends + np.arange(FOLDS)[:, None]) // FOLDS)
    shares = dealt[dealt.any(axis=1)][:, units]
    return np.asarray(shares / shares.sum(axis=0))


def _gains(landscape: Landscape, held: Array, block: str, base: Submodel, steps: int) -> Array:
    """What a fold adds to ℓ at the refit of the base, and of each step's support, all found without that fold.

    This difference of two objectives is the held-out log-likelihood where ℓ is one. It also serves pairs and moments,
    which a fold alone is too small to evaluate.
    """
    training = landscape.estimator.weights * (1 - held)
    rest, gains = landscape.under(training / training.sum()), {}
    start = rest.refit(base.support, base)
    if not np.isfinite(start.value):
        return np.full(steps + 1, np.nan)
    models = [start, *(rest.refit(step.support, start) for step in islice(rest.walk(block, start), steps))]
    for model in dict.fromkeys(models):
        whole = Position.of(landscape.objective, model.point).at.value[0] if np.isfinite(model.value) else np.nan
        gains[model] = whole - training.sum() * model.value if np.isfinite(whole) else -np.inf
    return np.pad([gains[model] for model in models], (0, steps + 1 - len(models)), mode="edge")


def cross_validate(landscape: Landscape, block: str, path: list[Step], base: Submodel) -> tuple[Submodel, float]:
    """The refit of the path's support at the strength that does best on held-out rows, and that strength."""
    gains = np.array([_gains(landscape, held, block, base, len(path)) for held in held_out(landscape.estimator.design)])
    usable = ~np.isnan(gains[:, 0])
    totals = gains[usable].sum(axis=0)
    if 2 * usable.sum() <= len(gains) or not np.isfinite(totals).any():
        raise FitError("The model cannot be fitted without each fold of the cross-validation. Use tune=bic.")
    # Of strengths that do equally well, the weakest positive one shrinks least.
    best = np.flatnonzero(totals >= totals.max() - 1e-9)
    step = [Step(0.0, base.point, base.support), *path][best[int(len(best) > 1 and best[0] == 0)]]
    return landscape.refit(step.support, base), step.strength
