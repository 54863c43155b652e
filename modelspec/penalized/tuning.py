"""Chooses among the supports of a path by BIC or AIC, each judged at its unpenalized refit."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.penalized.path import PenalizedProblem, Step, Submodel

_WORTH_TRYING = 3.0  # a backward step is tried if its predicted loss is under this many times what it saves


@dataclass(frozen=True)
class Information:
    """An information criterion: 2N(ℓ_full - ℓ) + Σ_g price_g · design effect_g · df_g, over the groups in the model."""

    problem: PenalizedProblem
    prices: Array | float

    @cached_property
    def charges(self) -> Array:
        """What each group costs, (G,)."""
        return np.asarray(self.prices * self.problem.dispersions * self.problem.freedom)

    def bound(self, support: Array) -> float:
        """The criterion's penalty term for a support, which is a lower bound on the criterion."""
        return float(self.charges @ support)

    def __call__(self, model: Submodel) -> float:
        """The criterion of a refitted model. Less is better."""
        return 2 * self.problem.sample_size * (self.problem.top - model.value) + self.bound(model.support)


def _backward(criterion: Information, model: Submodel, open_groups: Array) -> Submodel:
    """Remove one term at a time while that improves the criterion."""
    problem = criterion.problem
    while True:
        ratios = problem.losses(model) / (criterion.charges + 1e-9)
        worth = problem.grouping.removable(model.support) & open_groups & (ratios < _WORTH_TRYING)
        for group in np.flatnonzero(worth)[np.argsort(ratios[worth], kind="stable")]:
            smaller = problem.refit(model.support & (np.arange(len(worth)) != group), model)
            if criterion(smaller) <= criterion(model) + 1e-6:
                model = smaller
                break
        else:
            return model


def choose(criterion: Information, path: list[Step], base: Submodel, open_groups: Array) -> tuple[Submodel, float]:
    """The best support of a path after backward steps among `open_groups`, and the least strength that led to it."""
    problem = criterion.problem
    first = {step.support.tobytes(): step for step in reversed([*path, Step(0.0, base.point, base.support)])}
    steps = sorted(first.values(), key=lambda step: step.support.sum())
    losses = np.array([problem.loss(step.support, base) for step in steps])
    charges = np.array([criterion.charges @ step.support for step in steps])
    # A support that is far too small is also the slowest to fit.
    hopeful = losses / _WORTH_TRYING + charges <= (losses + charges).min() + 1e-9
    tried: list[tuple[float, Submodel, float]] = []
    for step in compress(steps, hopeful | (charges > charges[np.argmin(losses + charges)])):
        if criterion.bound(step.support) > min((score for score, _, _ in tried), default=np.inf):
            break
        model = problem.refit(step.support, base)
        tried.append((criterion(model), model, step.strength))
    best = int(np.argmin([score for score, _, _ in tried]))
    # One step of the path can remove a useful term together with a useless one, so start from the next larger too.
    ends = [
        (_backward(criterion, model, open_groups), at) for score, model, at in tried[best : best + 2] if score < np.inf
    ]
    return min(ends, key=lambda end: criterion(end[0]), default=(base, 0.0))
