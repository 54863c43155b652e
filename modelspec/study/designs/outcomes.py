"""The families that a study may draw its outcome from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from modelspec.study.designs.study import Floats


def _counts(uniform: Floats, mean: Floats, size: float | None) -> Floats:
    from scipy import stats  # slow to import, and needed only here

    law = stats.poisson(mean) if size is None else stats.nbinom(size, size / (size + mean))
    return np.asarray(law.ppf(uniform), dtype=np.float64)


@dataclass(frozen=True)
class _Outcome:
    """One family: its quantile function of (uniform, predictor), its shadow slope, and its log-odds of response."""

    quantile: Callable[[Floats, Floats], Floats]
    shadow_slope: float
    response_intercept: float
    response_slope: float


OUTCOMES = {
    "binomial": _Outcome(lambda p, eta: (p > special.expit(-eta)).astype(np.float64), 1.5, 0.0, 1.5),
    "gaussian": _Outcome(lambda p, eta: eta + special.ndtri(p), 1.0, 1.0, 0.5),
    "poisson": _Outcome(lambda p, eta: _counts(p, np.exp(eta), None), 0.5, -0.2, 0.6),
    "negbinomial": _Outcome(lambda p, eta: _counts(p, np.exp(eta), 3.0), 0.5, 0.0, 0.5),
    "gamma": _Outcome(lambda p, eta: np.exp(eta) * special.gammaincinv(4.0, p) / 4.0, 0.5, -0.2, 0.6),
}
