"""The summands of the shadow likelihoods, built from M_ij: the log-density of row i with j's values put in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pytensor.tensor as pt

from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.graphs.densities import Density


@dataclass(frozen=True)
class Shape:
    """One density in M_ij: which of its predictors change with j, and whether its response is row i's or j's."""

    density: Density
    swapped: tuple[bool, ...]
    by_row: bool


def _scalars(count: int) -> list[Any]:
    return [pt.dscalar() for _ in range(count)]


@built_once
def node_exponent(shapes: tuple[Shape, ...]) -> Summand:
    """M_ij. Inputs: each density's predictors, then each one's response."""
    predictors = [_scalars(len(shape.swapped)) for shape in shapes]
    responses = _scalars(len(shapes))
    exponent = sum(shape.density.log(*each) for shape, *each in zip(shapes, responses, predictors, strict=True))
    return Summand(exponent, [predictor for group in predictors for predictor in group], responses)


@built_once
def node_summand(shapes: tuple[Shape, ...]) -> Summand:
    """V exp(M_ij - shift). Inputs: those of `node_exponent`, then the mass v and the shift."""
    exponent, (mass, shift) = node_exponent(shapes), _scalars(2)
    responses = exponent.inputs[len(exponent.predictors) :]
    return Summand(mass * pt.exp(exponent.expression - shift), exponent.predictors, [*responses, mass, shift])


def _gain(shapes: Sequence[Shape], predictors: Iterator[Any], mine: Sequence[Any], theirs: Sequence[Any]) -> Any:
    """M_ij - M_ii."""
    swapped_total, own_total = 0.0, 0.0
    for shape, own_response, other_response in zip(shapes, mine, theirs, strict=True):
        swapped, own = [], []
        for changes in shape.swapped:
            swapped.append(next(predictors))
            own.append(next(predictors) if changes else swapped[-1])
        swapped_total += shape.density.log(own_response if shape.by_row else other_response, swapped)
        own_total += shape.density.log(own_response, own)
    return swapped_total - own_total


@built_once
def pair_summand(shapes: tuple[Shape, ...]) -> Summand:
    """-w_i w_j softplus(M_ij + M_ji - M_ii - M_jj).

    Predictors: for row i, each one at (i, j), followed by its value at (i, i) if that differs; then the same for row j.
    Data: the responses and the weight of row i, then of row j.
    """
    count = sum(1 + changes for shape in shapes for changes in shape.swapped)
    left, right = _scalars(count), _scalars(count)
    (*mine, my_weight), (*theirs, their_weight) = _scalars(len(shapes) + 1), _scalars(len(shapes) + 1)
    gain = _gain(shapes, iter(left), mine, theirs) + _gain(shapes, iter(right), theirs, mine)
    data = [*mine, my_weight, *theirs, their_weight]
    return Summand(-my_weight * their_weight * pt.softplus(gain), [*left, *right], data)
