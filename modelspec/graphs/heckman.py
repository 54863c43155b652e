"""The summands of Heckman's model: y = xᵀβ + σa is observed where vᵀγ + e > 0, and a and e are normal with corr ρ."""

import math
from typing import Any

import pytensor.tensor as pt

from modelspec.backends.lowering.summand import Summand, built_once

MAX_ATANH = 5.0  # |ρ| = 0.9999, beyond which the likelihood is too steep to climb
_LOG_ROOT = math.log(2 * math.pi) / 2


def _log_cdf(index: Any) -> Any:
    """Log Φ, to an absolute error of 1e-14. The probit link keeps more digits near 0, in three times the steps."""
    scaled = pt.maximum(index * -math.sqrt(0.5), -6.0)
    return pt.log(pt.erfcx(scaled)) - pt.square(scaled) - math.log(2)


@built_once
def heckman_summand() -> Summand:
    """A row's log-likelihood. Inputs: xᵀβ, vᵀγ, log σ, atanh ρ, y, r.

    With t = atanh ρ, a respondent's index (vᵀγ + ρa) / √(1 - ρ²) is vᵀγ cosh t + a sinh t. The likelihood may rise all
    the way to |ρ| = 1, so a quadratic stops it just short.
    """
    mean, index, log_sigma, atanh, response, observed = pt.dscalars("mean", "index", "log_sigma", "atanh", "y", "r")
    error = (response - mean) * pt.exp(-log_sigma)
    given = observed * (index * pt.cosh(atanh) + error * pt.sinh(atanh)) - (1 - observed) * index
    beyond = pt.maximum(pt.square(atanh) - MAX_ATANH**2, 0.0)
    value = _log_cdf(given) - observed * (pt.square(error) / 2 + (log_sigma + _LOG_ROOT)) - pt.square(beyond)
    return Summand(value, [mean, index, log_sigma, atanh], [response, observed])


def _mills(index: Any) -> Any:
    return math.sqrt(2 / math.pi) / pt.erfcx(pt.maximum(index * -math.sqrt(0.5), -10.0))


@built_once
def mills_ratio() -> Summand:
    """The inverse Mills ratio m = φ/Φ, which is a respondent's mean of e. Input: vᵀγ."""
    index = pt.dscalar("index")
    return Summand(_mills(index), [index])


@built_once
def second_step(moment: str) -> Summand:
    """A respondent's moment of u = y - xᵀβ - λm, over a unit. Inputs: xᵀβ, vᵀγ, log σ, λ / unit, y, the unit.

    The "residual" is u, "mills" is m u, and "variance" is u² less its mean, σ² - λ² m (m + vᵀγ).
    """
    mean, index, log_sigma, slope, response, unit = pt.dscalars("mean", "index", "log_sigma", "slope", "y", "unit")
    mills = _mills(index)
    residual = (response - mean) / unit - slope * mills
    variance = pt.exp(2 * log_sigma) / pt.square(unit) - pt.square(slope) * mills * (mills + index)
    moments = {"residual": residual, "mills": mills * residual, "variance": pt.square(residual) - variance}
    return Summand(moments[moment], [mean, index, log_sigma, slope], [response, unit])
