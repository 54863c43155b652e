"""Rules that combine m analyses of completed data. `residual` is the degrees of freedom of one such analysis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from modelspec.backends.arrays import Array
from modelspec.inference.distributions import Test, check_level, upper_tail


def _with_residual(inverse: Array | float, share: Array | float, residual: Array | float) -> Array:
    """Barnard and Rubin's (1999) degrees of freedom, from the inverse of the large-sample ones and λ."""
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = np.asarray(residual) * (1 - 2 / (np.asarray(residual) + 3)) * (1 - share)
        return np.asarray(1 / (inverse + 1 / observed))


@dataclass(frozen=True)
class Pooled:
    """Estimates by Rubin's (1987) rules. `fmi` is the fraction of missing information."""

    estimate: Array
    se: Array
    df: Array
    fmi: Array
    mc_error: Array

    @classmethod
    def of(cls, estimates: Array, errors: Array, residual: Array | float) -> Pooled:
        """From each imputation's estimates and standard errors (m, k). What one of them lacks is NaN."""
        count = len(estimates)
        with np.errstate(divide="ignore", invalid="ignore"):
            between = estimates.var(axis=0, ddof=1)
            total = (errors**2).mean(axis=0) + (1 + 1 / count) * between
            share = np.where(total == 0, 0.0, (1 + 1 / count) * between / total)
        df = _with_residual(share**2 / (count - 1), share, residual)
        fmi = share + (1 - share) * 2 / (df + 3)
        return cls(estimates.mean(axis=0), np.sqrt(total), df, fmi, np.sqrt(between / count))

    def columns(self, level: float) -> dict[str, Array]:
        """Those of a table of estimates."""
        check_level(level)
        half = special.stdtrit(self.df, (1 + level) / 2) * self.se
        statistics = self.estimate / np.where(self.se > 0, self.se, np.nan)
        return {
            "estimate": self.estimate,
            "se": self.se,
            "statistic": statistics,
            "pvalue": 2 * special.stdtr(self.df, -np.abs(statistics)),
            "lower": self.estimate - half,
            "upper": self.estimate + half,
        }


def total_covariance(estimates: Array, covariances: Array) -> Array:
    """Ū + (1 + 1/m) B, from the estimates (m, k) and their covariances (m, k, k)."""
    deviations, count = estimates - estimates.mean(axis=0), len(estimates)
    return np.asarray(covariances.mean(axis=0) + (1 + 1 / count) * deviations.T @ deviations / (count - 1))


def wald_test(estimates: Array, covariances: Array, residual: float, rank: int | None = None) -> Test:
    """D1 (Li, Raghunathan and Rubin 1991): that k functions (m, k), with covariances (m, k, k), are all zero.

    For one function it is the square of the t test in the table. Under a design it takes Hotelling's form.
    If only `rank` of the functions are independent, it tests their leading principal components.
    """
    count, size = len(estimates), rank or estimates.shape[1]
    variances, axes = np.linalg.eigh(covariances.mean(axis=0))
    white = estimates @ axes[:, -size:] / np.sqrt(variances[-size:])
    increase = (1 + 1 / count) * float(white.var(axis=0, ddof=1).mean())
    statistic, share = float((white.mean(axis=0) ** 2).sum()) / (1 + increase), increase / (1 + increase)
    spare = size * (count - 1)
    if size == 1 or spare <= 4:
        inverse = share**2 / (spare * (1 + 1 / size) / 2)
    else:
        inverse = increase**2 / (4 * increase**2 + (spare - 4) * (increase + 1 - 2 / spare) ** 2)
    shrink = 1.0 if math.isinf(residual) else (residual - size + 1) / residual
    df = float(_with_residual(inverse, share, residual - size + 1))
    return Test(statistic, size, float(upper_tail(statistic * shrink, size, df)), "wald")


def combined_test(tests: Sequence[Test]) -> Test:
    """D2 (Li, Meng, Raghunathan and Rubin 1991), for tests that give only a statistic.

    Each enters as the chi-square that has its p-value, which carries over its correction for the sampling design.
    """
    count, size = len(tests), tests[0].df
    values = np.array([special.chdtri(size, test.pvalue) if test.pvalue > 1e-300 else test.statistic for test in tests])
    increase = (1 + 1 / count) * float(np.sqrt(values).var(ddof=1))
    statistic = max(float(values.mean()) - size * increase * (count + 1) / (count - 1), 0.0) / (1 + increase)
    df = size ** (-3 / count) * (count - 1) * (1 + 1 / increase) ** 2 if increase > 1e-12 else math.inf
    return Test(statistic, size, float(upper_tail(statistic, size, df)), tests[0].kind)
