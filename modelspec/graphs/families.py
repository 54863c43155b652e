"""Outcome families. Each is one log-density; pytensor supplies every derivative."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pytensor.tensor as pt

from modelspec.graphs.links import TRANSFORMS, Link, Mean

EDGE = 1e-6  # a log chance within this of 0 is a chance of 1


@dataclass(frozen=True)
class Family:
    """A distribution of the outcome given its mean.

    `log_density(y, mean, dispersion)` is an elementwise pytensor expression. `mean` has `.value`, `.log` and
    `.log_complement`; `dispersion` is a positive parameter, estimated if the family gives it a name, else 1.
    The first of `links` is the default. `location` says that the density depends on y and the mean only through their
    difference, so that under the identity link the outcome may be centred, which keeps its digits.
    `parameters` names further ones, which `log_density` takes after the dispersion, each with its transform: "log"
    for a positive one, "atanh" for one between -1 and 1, or "identity".
    """

    name: str
    log_density: Callable[..., Any]
    links: tuple[str, ...] = ("identity",)
    support: Literal["binary", "real", "count", "positive", "ordinal"] = "real"
    dispersion: str | None = None
    location: bool = False
    parameters: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def transforms(self) -> dict[str, Link]:
        """The dispersion and the further parameters by name, each with the link that makes it unbounded."""
        named = {**({self.dispersion: "log"} if self.dispersion else {}), **self.parameters}
        return {name: TRANSFORMS[transform] for name, transform in named.items()}


def _binomial(y: Any, mean: Mean, _: Any) -> Any:
    if mean.link.name != "log":
        return y * mean.log + (1 - y) * mean.log_complement
    # The log link lets a chance pass 1. A steep quadratic takes over at the edge, so that a solver can stop on it.
    inside = pt.switch(mean.log < -EDGE, mean.log, -EDGE)
    beyond = (mean.log - inside) / EDGE
    return y * mean.log + (1 - y) * (pt.log(-pt.expm1(inside)) - beyond) - (1 - y + EDGE) * pt.square(beyond) / 2


def _gaussian(y: Any, mean: Mean, sigma: Any) -> Any:
    return -pt.square(y - mean.value) * (0.5 / pt.square(sigma)) - (pt.log(sigma) + math.log(2 * math.pi) / 2)


def _poisson(y: Any, mean: Mean, _: Any) -> Any:
    return y * mean.log - mean.value - pt.gammaln(y + 1)


def _negbinomial(y: Any, mean: Mean, alpha: Any) -> Any:
    # The variance is μ + α μ². Below the floor this is Poisson, and the difference of log-gammas would be noise.
    size = 1 / pt.maximum(alpha, 1e-6)
    log_odds = mean.log - pt.log(size)
    ways = pt.gammaln(y + size) - pt.gammaln(size) - pt.gammaln(y + 1)
    return ways + y * log_odds - (y + size) * pt.softplus(log_odds)


def _gamma(y: Any, mean: Mean, shape: Any) -> Any:
    log_ratio = pt.log(y) - mean.log
    return shape * (log_ratio - pt.exp(log_ratio)) + (shape * pt.log(shape) - pt.gammaln(shape) - pt.log(y))


FAMILIES = (
    Family("binomial", _binomial, ("logit", "probit", "cloglog", "log"), "binary"),
    Family("gaussian", _gaussian, dispersion="sigma", location=True),
    Family("poisson", _poisson, ("log",), "count"),
    Family("negbinomial", _negbinomial, ("log",), "count", dispersion="alpha"),
    Family("gamma", _gamma, ("log",), "positive", dispersion="shape"),
    # Each split into lower and higher categories is binomial; `category_summand` joins the splits.
    Family("ordinal", _binomial, ("logit", "probit", "cloglog"), "ordinal"),
)
