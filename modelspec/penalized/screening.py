"""Picks the candidate terms of a method that has too many moments to carry at once."""

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.estimation.capabilities import Screened
from modelspec.estimation.protocol import Estimator
from modelspec.graphs.penalties import Penalty
from modelspec.penalized.grouping import Grouping
from modelspec.penalized.path import PenalizedProblem
from modelspec.penalized.tuning import Information, choose

_LENIENCY = 0.5  # of the criterion's price, so that the method itself decides close cases


def _passed(screen: Estimator, penalty: Penalty, price: float, blocks: list[str]) -> Array:
    """The coefficients that a screening likelihood keeps."""
    problem = PenalizedProblem(screen.search(), penalty)
    grouping, model = problem.grouping, problem.pilot
    for block in blocks:
        if (within := grouping.within(block)).any():
            path = list(problem.walk(block, model))
            model, _ = choose(Information(problem, _LENIENCY * price), path, model, within)
    return grouping.present(model.support)


def candidates(estimator: Estimator, penalty: Penalty, price: float, blocks: list[str]) -> Estimator | None:
    """The method on the terms of these blocks that pass its screens, if it needs that and any term fails."""
    if not isinstance(estimator, Screened):
        return None
    failed = set()
    for screen in estimator.screens():
        passed = _passed(screen, penalty, price, blocks)
        failed |= {each for each, kept in zip(screen.layout.coefficients, passed, strict=True) if not kept}
    if not failed:
        return None
    grouping = Grouping.of(estimator)
    passing = grouping.members @ np.array([each not in failed for each in estimator.layout.coefficients])
    return estimator.narrowed(grouping.present(grouping.closed(passing)))
