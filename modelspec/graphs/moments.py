"""The pieces of the tilting objective: the inverse propensity, the criteria, and moments that a user writes."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.graphs.densities import Linked, category_summand, row_summand
from modelspec.graphs.links import Link, Mean


@dataclass(frozen=True)
class Moments:
    """A user's own moment conditions, which take the place of the regression's.

    `function(theta, y, x)` returns one row's moments as a pytensor vector, from three pytensor vectors: the
    parameters in the order of `start`, the outcomes, and the regression's columns. `start` names the parameters and
    gives their starting values. A penalty leaves alone those named in `keep`.
    """

    function: Callable[[Any, Any, Any], Any]
    start: Mapping[str, float]
    keep: tuple[str, ...] = ()


@built_once
def odds_summand(link: Link) -> Summand:
    """1/π - 1, the odds of being missing. Input: the propensity's predictor."""
    predictor = pt.dscalar("eta")
    mean = Mean(link, predictor)
    return Summand(pt.exp(mean.log_complement - mean.log), [predictor])


@built_once
def nonrespondent_summand() -> Summand:
    """r/π - 1 where r = 0."""
    return Summand(np.float64(-1.0), [])


@built_once
def inverse_propensity(link: Link) -> Summand:
    """1/π. Input: the propensity's predictor."""
    odds = odds_summand(link)
    return Summand(1 + odds.expression, odds.predictors)


@built_once
def weighted(own: Summand, moving: int, weight: Summand) -> Summand:
    """The product own × weight, of which the first `moving` inputs of `own` stay predictors.

    Inputs: those, the predictors of `weight`, the other inputs of `own`, and the data of `weight`.
    """
    predictors = [*own.inputs[:moving], *weight.predictors]
    data = [*own.inputs[moving:], *weight.inputs[len(weight.predictors) :]]
    return Summand(own.expression * weight.expression, predictors, data)


@built_once
def density_at_mean(density: Linked, link: Link) -> Summand:
    """The log-density of another model's mean. Inputs: the predictor, that model's, other parameters, any trials."""
    own, other = row_summand(density), pt.dscalar("eta")
    trials = own.inputs[density.size + 1 :]
    value = own.graph(*own.predictors, link.inverse(other), *trials)
    return Summand(value, [own.predictors[0], other], [*own.predictors[1:], *trials])


@built_once
def category_by_chance(link: Link) -> Summand:
    """A category's log-probability, times its probability under another model.

    Inputs: its two predictors, the other model's two, and whether it has an upper and a lower cut point.
    """
    own, others = category_summand(link), pt.dscalars("upper", "lower")
    chance = pt.exp(own.graph(*others, *own.inputs[2:]))
    return Summand(own.expression * chance, [*own.predictors, *others], own.inputs[2:])


@built_once
def exponential_tilt() -> Summand:
    """exp(v). Inputs: v = λᵀG, and an unused floor, to match `empirical_tilt`."""
    tilt, floor = pt.dscalars("v", "floor")
    return Summand(pt.exp(tilt), [tilt], [floor])


@built_once
def empirical_tilt() -> Summand:
    """-log(1 - v), continued as a quadratic where 1 - v is below the floor. Inputs: v = λᵀG, the floor.

    With the smallest row weight as the floor, the continuation (Owen's) leaves the solution where it was.
    """
    tilt, floor = pt.dscalars("v", "floor")
    inside = 1 - tilt > floor
    excess = (1 - tilt) / floor - 1
    beyond = pt.log(floor) + excess - excess * excess / 2
    return Summand(-pt.switch(inside, pt.log(pt.switch(inside, 1 - tilt, floor)), beyond), [tilt], [floor])


@built_once
def calibration_summand() -> Summand:
    """A concave function whose gradient is r/π - 1 under the logit link. Inputs: the predictor, r."""
    predictor, observed = pt.dscalars("eta", "r")
    return Summand(-pt.switch(observed > 0, pt.exp(-predictor), predictor), [predictor], [observed])


@built_once
def summand(function: Callable[..., Any]) -> Summand:
    """An elementwise pytensor function as the summand of a block, with one input for each of its arguments."""
    inputs = [pt.dscalar(name) for name in inspect.signature(function).parameters]
    return Summand(function(*inputs), inputs)
