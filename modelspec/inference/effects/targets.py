"""Functions h of the outcome whose means are asked for, each with its expectation under the regression."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad
from scipy import special

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array
from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.design import Design
from modelspec.graphs.densities import mean_summand
from modelspec.graphs.families import FAMILIES, Family
from modelspec.graphs.links import Link
from modelspec.inference.effects.statistic import with_gradient

# P(y <= t) from the mean and the dispersion, since pytensor cannot differentiate most of these in a shape.
_DISTRIBUTIONS: dict[str, Callable[..., Array]] = {
    "gaussian": lambda t, mean, sigma: special.ndtr((t - mean) / sigma),
    "gamma": lambda t, mean, shape: special.gammainc(shape, max(t, 0.0) * shape / mean),
    "poisson": lambda t, mean: (t >= 0) * special.pdtr(max(t, 0.0) // 1, mean),
    "negbinomial": lambda t, mean, alpha: (
        (t >= 0) * special.betainc(1 / alpha, max(t, 0.0) // 1 + 1, 1 / (1 + alpha * mean))
    ),
}


@dataclass(frozen=True)
class Target:
    """`observed` (n,) is h(y). `expected` gives E[h(y) | x] and then its derivative in each of its arguments.

    Those are the linear predictor and the coefficients at the positions `others`. `slope` is the same for the rate of
    change of E[h(y) | x], with that of the predictor as its second argument.
    """

    observed: Array
    expected: Callable[..., tuple[Array, ...]]
    slope: Callable[..., tuple[Array, ...]] | None = None
    others: tuple[int, ...] = ()


@built_once
def _expectation(link: Link, cuts: tuple[bool, bool] | None, sloped: bool) -> Summand:
    """The mean or, for a category with a lower and an upper cut point c, F(c_upper - η) - F(c_lower - η)."""
    predictor, rate, lower, upper = pt.dscalars("eta", "rate", "lower", "upper")
    value, others = link.inverse(predictor), []
    if cuts is not None:
        below = link.inverse(lower - predictor) if cuts[0] else 0.0
        value = (link.inverse(upper - predictor) if cuts[1] else 1.0) - below
        others = [each for each, here in zip((lower, upper), cuts, strict=True) if here]
    if sloped:
        return Summand(rate * grad(value, predictor), [predictor, rate, *others])
    return Summand(value, [predictor, *others])


def _target(observed: Array, link: Link, cuts: tuple[bool, bool] | None = None, others: tuple[int, ...] = ()) -> Target:
    def evaluate(sloped: bool, *arguments: Array) -> tuple[Array, ...]:
        return with_gradient(_expectation(link, cuts, sloped), *arguments)

    return Target(observed, partial(evaluate, False), partial(evaluate, True), others)


def outcome_values(design: Design) -> Array:
    """The outcome on the scale of the regression's mean: under trials(), the share of successes, (n,)."""
    response = design.response(design.spec.outcome)
    with np.errstate(invalid="ignore"):
        return response.values if response.trials is None else response.values / response.trials


def mean_targets(design: Design, link: Link, cuts: Array) -> Iterator[tuple[tuple[Any, ...], Target]]:
    """The outcome itself, with no label, or each labelled category if `cuts` holds the positions of cut points."""
    values, positions = outcome_values(design), cuts.tolist()
    if not positions:
        yield (), _target(values, link)
        return
    for code, level in enumerate(design.response(design.spec.outcome).levels or ()):
        sides, own = (code > 0, code < len(positions)), tuple(positions[max(code - 1, 0) : code + 1])
        yield (level,), _target((values == code).astype(float), link, sides, own)


def distribution_of(family: Family) -> Callable[..., Array] | None:
    """A built-in family's distribution function, of a value, the predictor's mean and any dispersion."""
    return _DISTRIBUTIONS.get(family.name) if family in FAMILIES else None


def share_below(limit: float, values: Array, link: Link, family: Family, others: tuple[int, ...]) -> Target:
    """1[y <= limit], whose expectation is the distribution function. `others` is the position of any dispersion."""

    def at(predictor: Array, *dispersion: Array) -> Array:
        return _DISTRIBUTIONS[family.name](limit, mean_summand(link).value(predictor), *dispersion)

    def expected(predictor: Array, *dispersion: Array) -> tuple[Array, ...]:
        step = tolerances.DIFFERENCE_STEP * (
            float(dispersion[0]) if family.location and link.name == "identity" else 1.0
        )
        slopes = [(at(predictor + step, *dispersion) - at(predictor - step, *dispersion)) / (2 * step)]
        for each in dispersion:
            step = tolerances.DIFFERENCE_STEP * float(each)
            slopes.append((at(predictor, each + step) - at(predictor, each - step)) / (2 * step))
        return at(predictor, *dispersion), *slopes

    return Target((values <= limit).astype(float), expected, None, others)
