"""Log-densities as functions of a response and of linear predictors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import pytensor.tensor as pt

from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.graphs.families import Family
from modelspec.graphs.links import Link, Mean


class Density(Protocol):
    """A hashable description of a log-density, so that its graphs are built once."""

    def log(self, response: Any, predictors: Sequence[Any]) -> Any:
        """The log-density."""


@dataclass(frozen=True)
class Linked:
    """A family under a link. Its predictors are the linear one, and then each other parameter, transformed.

    With `trials`, the response is a proportion of some number of trials, which follows it among the data.
    """

    family: Family
    link: Link
    trials: bool = False

    @property
    def size(self) -> int:
        """How many predictors it takes."""
        return 1 + len(self.family.transforms)

    @property
    def bounded(self) -> bool:
        """Whether the predictor must stay below 0, as the log of a chance must."""
        return self.family.support == "binary" and self.link.name == "log"

    def log(self, response: Any, predictors: Sequence[Any]) -> Any:
        """The log-density."""
        others = [
            link.inverse(each) for link, each in zip(self.family.transforms.values(), predictors[1:], strict=True)
        ]
        others = others if self.family.dispersion else [1.0, *others]
        return self.family.log_density(response, Mean(self.link, predictors[0]), *others)


@dataclass(frozen=True)
class Categorical:
    """A multinomial logit. The response is a level's code, and every level but the first has a predictor."""

    size: int = 1

    def log(self, response: Any, predictors: Sequence[Any]) -> Any:
        """The log-density."""
        chosen = sum(pt.switch(pt.eq(response, code), each, 0.0) for code, each in enumerate(predictors, 1))
        shift = pt.floor(reduce(pt.maximum, predictors, 0.0))  # it keeps exp in range, and has no slope to carry
        return chosen - shift - pt.log(pt.add(*(pt.exp(each - shift) for each in (0.0, *predictors))))


@dataclass(frozen=True)
class LogWeight:
    """A predictor that is itself a log-density, up to terms that cancel."""

    def log(self, response: Any, predictors: Sequence[Any]) -> Any:
        """The predictor."""
        return predictors[0]


@dataclass(frozen=True)
class InTwoParts:
    """A density whose first predictor is given as two that add up to it."""

    density: Density

    def log(self, response: Any, predictors: Sequence[Any]) -> Any:
        """The log-density."""
        return self.density.log(response, [predictors[0] + predictors[1], *predictors[2:]])


@built_once
def row_summand(density: Linked | Categorical) -> Summand:
    """The log-density. Inputs: predictors, response, and any trials."""
    predictors, response = [pt.dscalar() for _ in range(density.size)], pt.dscalar("y")
    if not (isinstance(density, Linked) and density.trials):
        return Summand(density.log(response, predictors), predictors, [response])
    trials = pt.dscalar("n")
    ways = pt.gammaln(trials + 1) - pt.gammaln(trials * response + 1) - pt.gammaln(trials * (1 - response) + 1)
    return Summand(trials * density.log(response, predictors) + ways, predictors, [response, trials])


@built_once
def mean_summand(link: Link) -> Summand:
    """The mean. Input: the predictor."""
    predictor = pt.dscalar("eta")
    return Summand(link.inverse(predictor), [predictor])


@built_once
def link_summand(link: Link) -> Summand:
    """The predictor. Input: the mean."""
    mean = pt.dscalar("mu")
    return Summand(link.function(mean), [mean])


@built_once
def category_summand(link: Link) -> Summand:
    """log(F(u) - F(l)), the log-probability of an ordered category, where F is the inverse link.

    Inputs: u and l, its upper and lower cut point less the predictor, and then whether it has each of them. It is
    written as F(u) S(l) - F(l) S(u), with S = 1 - F, which keeps its digits in both tails.
    """
    upper, lower, has_upper, has_lower = pt.dscalars("upper", "lower", "has_upper", "has_lower")
    below, above = Mean(link, upper), Mean(link, lower)
    odds_ratio = above.log - above.log_complement - below.log + below.log_complement
    gap = pt.switch(has_upper * has_lower > 0, lower - upper if link.name == "logit" else odds_ratio, -1.0)
    value = has_upper * below.log + has_lower * above.log_complement + has_upper * has_lower * pt.log(-pt.expm1(gap))
    return Summand(value, [upper, lower], [has_upper, has_lower])
