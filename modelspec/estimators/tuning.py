"""Chooses among the supports of a path by BIC, AIC or cross-validation, each judged at its unpenalized refit."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from modelspec.backends.arrays import Array, chunks
from modelspec.backends.newton import Objective, maximize, restrict
from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.estimators.path import Landscape, Step, Submodel

FOLDS = 10
_WORTH_TRYING = 3.0  # a backward step is tried if its predicted loss is under this many times what it saves


def price_of(tune: str, people: float, parameters: int) -> float:
    """The charge for a degree of freedom: B log N under BIC, with B = max(log log s, 1), and otherwise 2."""
    return float(np.log(people) * np.log(np.log(max(parameters, np.e**np.e)))) if tune == "bic" else 2.0


@dataclass(frozen=True)
class Information:
    """-2Nℓ, plus `price` for each degree of freedom, times its over-dispersion."""

    landscape: Landscape
    price: float

    @cached_property
    def charges(self) -> Array:
        """What each group costs, (G,)."""
        return np.asarray(self.price * self.landscape.dispersions * self.landscape.freedom)

    def bound(self, support: Array) -> float:
        """No fit of this support scores less."""
        return float(self.charges @ support)

    def __call__(self, model: Submodel) -> float:
        """Less is better."""
        return 2 * self.landscape.people * (self.landscape.top - model.value) + self.bound(model.support)


def held_out(design: Design) -> Array:
    """The share of each row's people in each fold, (K, n). People, or whole clusters, are dealt out in turn."""
    units = np.arange(len(design.counts)) if design.clusters is None else design.clusters
    people = design.counts if design.clusters is None else np.ones(units.max() + 1)
    order = np.random.default_rng(0).permutation(len(people))
    if design.clusters is None:  # every fold gets its share of the observed outcomes
        order = order[np.argsort(design.observed[order], kind="stable")]
    dealt, ends = np.empty((FOLDS, len(people))), np.ceil(np.cumsum(people[order]))
    dealt[:, order] = np.diff((np.append(0, ends) + np.arange(FOLDS)[:, None]) // FOLDS)
    shares = (dealt + 1e-300 * (dealt.sum(axis=0) == 0))[:, units]
    return np.asarray((shares / shares.sum(axis=0))[shares.sum(axis=1) > 1e-200])


class CrossValidation(Information):
    """Minus twice what each fold adds to Nℓ, at the estimate made without it.

    That difference is the held-out log-likelihood where ℓ is one. It also serves pairs and moments, which a fold alone
    is too small to evaluate. The price only says which backward steps are worth trying.
    """

    @cached_property
    def _folds(self) -> list[tuple[Array, Objective, Objective]]:
        """In batches: the training weights' totals, the objective under them, and the objective on all rows."""
        estimator, directions = self.landscape.estimator, self.landscape.grouping.directions
        training = estimator.weights * (1 - held_out(estimator.design))
        totals, batches = training.sum(axis=1), []
        for rows in chunks(len(training), estimator.batch):
            weights = training[rows] / totals[rows, None]
            part, whole = (
                estimator.objective(each) for each in (weights, np.tile(estimator.weights, (len(weights), 1)))
            )
            batches.append((totals[rows], restrict(part, directions), restrict(whole, directions)))
        return batches

    @cached_property
    def _scores(self) -> dict[Submodel, float]:
        return {}

    def bound(self, support: Array) -> float:
        """Any support could be the best."""
        return -np.inf

    def _gain(self, model: Submodel, totals: Array, part: Objective, whole: Objective) -> float:
        landscape = self.landscape
        start = np.tile(model.point[model.support[landscape.grouping.groups]], (len(totals), 1))
        solution = maximize(landscape.on(part, model.support), start, 1e-3)
        if not solution.converged.all():
            return -np.inf
        values = whole(landscape.filled(solution.point, model.support), np.arange(len(totals))).value
        return float(np.nan_to_num((values - totals * solution.value).sum(), nan=-np.inf, neginf=-np.inf))

    def __call__(self, model: Submodel) -> float:
        """Less is better; infinite if some fold has no fit."""
        if model not in self._scores:
            self._scores[model] = -2 * self.landscape.people * sum(self._gain(model, *each) for each in self._folds)
        return self._scores[model]


def criterion_of(landscape: Landscape, tune: str, price: float) -> Information:
    """The criterion of this name."""
    return (CrossValidation if tune == "cv" else Information)(landscape, price)


def _backward(criterion: Information, model: Submodel, open_groups: Array) -> Submodel:
    """Remove one term at a time while that improves the criterion."""
    landscape = criterion.landscape
    while True:
        ratios = landscape.losses(model) / (criterion.charges + 1e-9)
        worth = landscape.grouping.removable(model.support) & open_groups & (ratios < _WORTH_TRYING)
        for group in np.flatnonzero(worth)[np.argsort(ratios[worth], kind="stable")]:
            smaller = landscape.refit(model.support & (np.arange(len(worth)) != group), model)
            if criterion(smaller) <= criterion(model) + 1e-6:
                model = smaller
                break
        else:
            return model


def choose(criterion: Information, path: list[Step], base: Submodel, open_groups: Array) -> tuple[Submodel, float]:
    """The best support of a path after backward steps among `open_groups`, and the least strength that led to it."""
    landscape = criterion.landscape
    first = {step.support.tobytes(): step for step in reversed([*path, Step(0.0, base.point, base.support)])}
    steps = sorted(first.values(), key=lambda step: step.support.sum())
    losses = np.array([landscape.loss(step.support, base) for step in steps])
    charges = np.array([criterion.charges @ step.support for step in steps])
    # A support that is far too small is also the slowest to fit.
    hopeful = losses / _WORTH_TRYING + charges <= (losses + charges).min() + 1e-9
    tried: list[tuple[float, Submodel, float]] = []
    for step in compress(steps, hopeful | (charges > charges[np.argmin(losses + charges)])):
        if criterion.bound(step.support) > min((score for score, _, _ in tried), default=np.inf):
            break
        model = landscape.refit(step.support, base)
        tried.append((criterion(model), model, step.strength))
    best = int(np.argmin([score for score, _, _ in tried]))
    if not np.isfinite(tried[best][0]):
        raise FitError(
            "No model on the penalty's path could be fitted to every fold of the cross-validation. Use tune=bic, or "
            "fewer terms."
        )
    # One step of the path can remove a useful term together with a useless one, so start from the next larger too.
    ends = [
        (_backward(criterion, model, open_groups), at) for score, model, at in tried[best : best + 2] if score < np.inf
    ]
    return min(ends, key=lambda end: criterion(end[0]))
