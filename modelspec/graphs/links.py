"""Link functions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytensor.tensor as pt


@dataclass(frozen=True)
class Link:
    """A link and its inverse, as elementwise pytensor functions.

    `log_inverse` and `log_complement` give log μ and log(1 - μ) from the predictor, where the plain formulas would
    lose their digits in the tails.
    """

    name: str
    function: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    log_inverse: Callable[[Any], Any] | None = None
    log_complement: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Mean:
    """The mean that a link gives to a linear predictor, in the forms that a log-density needs."""

    link: Link
    predictor: Any

    @property
    def value(self) -> Any:
        """μ."""
        return self.link.inverse(self.predictor)

    @property
    def log(self) -> Any:
        """Log μ."""
        return self.link.log_inverse(self.predictor) if self.link.log_inverse else pt.log(self.value)

    @property
    def log_complement(self) -> Any:
        """log(1 - μ)."""
        return self.link.log_complement(self.predictor) if self.link.log_complement else pt.log1p(-self.value)


def _identity(value: Any) -> Any:
    return value


def _logit(mean: Any) -> Any:
    return pt.log(mean) - pt.log1p(-mean)


def _log_expit(predictor: Any) -> Any:
    return -pt.softplus(-predictor)


def _log_expit_complement(predictor: Any) -> Any:
    return -pt.softplus(predictor)


def _probit(mean: Any) -> Any:
    return math.sqrt(2) * pt.erfinv(2 * mean - 1)


def _normal_cdf(predictor: Any) -> Any:
    return pt.erfc(-predictor / math.sqrt(2)) / 2


def _log_normal_sides(predictor: Any) -> tuple[Any, Any]:
    """The logs of the smaller and the larger of Φ(η) and 1 - Φ(η), from one special function."""
    size = pt.switch(predictor < 0, -predictor, predictor)  # abs would have no slope at 0
    scaled, exponent = pt.erfcx(size * math.sqrt(0.5)) / 2, -size * size / 2
    return pt.log(scaled) + exponent, pt.log1p(-scaled * pt.exp(exponent))


def _log_normal_cdf(predictor: Any) -> Any:
    return pt.switch(predictor < 0, *_log_normal_sides(predictor))


def _log_normal_tail(predictor: Any) -> Any:
    return pt.switch(predictor < 0, *reversed(_log_normal_sides(predictor)))


def _cloglog(mean: Any) -> Any:
    return pt.log(-pt.log1p(-mean))


def _log_gompertz_tail(predictor: Any) -> Any:
    return -pt.exp(pt.minimum(predictor, 300.0))


def _gompertz(predictor: Any) -> Any:
    return -pt.expm1(_log_gompertz_tail(predictor))


def _log_gompertz(predictor: Any) -> Any:
    tail = predictor < -40
    return pt.switch(tail, predictor, pt.log(_gompertz(pt.switch(tail, -40.0, predictor))))


def _log(mean: Any) -> Any:
    return pt.log(mean)


def _exp(predictor: Any) -> Any:
    return pt.exp(predictor)


def _expit(predictor: Any) -> Any:
    return pt.sigmoid(predictor)


def _atanh(value: Any) -> Any:
    return pt.arctanh(value)


def _tanh(predictor: Any) -> Any:
    return pt.tanh(predictor)


LINKS = (
    Link("identity", _identity, _identity),
    Link("log", _log, _exp, _identity),
    Link("logit", _logit, _expit, _log_expit, _log_expit_complement),
    Link("probit", _probit, _normal_cdf, _log_normal_cdf, _log_normal_tail),
    Link("cloglog", _cloglog, _gompertz, _log_gompertz, _log_gompertz_tail),
)

# The links of a family's other parameters, which solvers see on an unbounded scale.
TRANSFORMS = {link.name: link for link in (*LINKS[:2], Link("atanh", _atanh, _tanh))}
