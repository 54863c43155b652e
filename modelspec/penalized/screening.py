"""Picks the candidate terms of a method that has too many moments to carry at once."""

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.estimation.protocol import Estimator
from modelspec.graphs.penalties import Penalty
from modelspec.penalized.grouping import Grouping
from modelspec.penalized.path import Landscape
from modelspec.penalized.tuning import Information, choose

_LENIENCY = 0.5  # a stand-in charges this share of the criterion's price, so that the method itself decides close cases


def _passed(stand_in: Estimator, penalty: Penalty, price: float, blocks: list[str]) -> Array:
    """The coefficients that a stand-in keeps."""
    landscape = Landscape(stand_in.settle(), penalty)
    grouping, model = landscape.grouping, landscape.pilot
    for block in blocks:
        if (within := grouping.within(block)).any():
            path = list(landscape.walk(block, model))
            model, _ = choose(Information(landscape, _LENIENCY * price), path, model, within)
    return grouping.present(model.support)


def candidates(estimator: Estimator, penalty: Penalty, price: float, blocks: list[str]) -> Estimator | None:
    """The method on the terms of these blocks that pass its stand-ins, if it needs that and any term fails."""
    failed = set()
    for stand_in in estimator.screen():
        passed = _passed(stand_in, penalty, price, blocks)
        failed |= {each for each, kept in zip(stand_in.layout.coefficients, passed, strict=True) if not kept}
    if not failed:
        return None
    grouping = Grouping.of(estimator)
    passing = grouping.members @ np.array([each not in failed for each in estimator.layout.coefficients])
    return estimator.narrowed(grouping.present(grouping.closed(passing)))
