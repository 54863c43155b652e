"""Reference distributions: normal and chi-square, or t and F on a survey design's degrees of freedom."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import special

from modelspec.backends.arrays import Array
from modelspec.errors import UsageError


@dataclass(frozen=True)
class Test:
    """A test on the chi-square scale. `scale` is what a ratio statistic was divided by to get there."""

    __test__ = False  # not one for pytest to collect

    statistic: float
    df: int
    pvalue: float
    kind: str
    scale: float = 1.0

    def __str__(self) -> str:
        return f"{self.kind} statistic {self.statistic:.4g} on {self.df} df, p = {self.pvalue:.3g}"


def check_level(level: float) -> None:
    """Refuse what is no confidence level."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise UsageError(f"The level must lie between 0 and 1, such as 0.95, not {level!r}.")


def critical_value(level: float, residual: float) -> float:
    """The two-sided critical value of t on `residual` degrees of freedom, or of the normal if those are infinite."""
    check_level(level)
    tail = (1 + level) / 2
    return float(special.ndtri(tail) if math.isinf(residual) else special.stdtrit(residual, tail))


def critical_statistic(level: float, df: float, residual: float) -> float:
    """The `level` quantile of χ²(df), or of df · F(df, residual) if `residual` is finite."""
    check_level(level)
    return float(special.chdtri(df, 1 - level) if math.isinf(residual) else df * special.fdtri(df, residual, level))


def upper_tail(statistic: Array | float, df: float, residual: float) -> Array:
    """The upper tail of χ²(df), or of df · F(df, residual) if `residual` is finite."""
    if math.isinf(residual):
        return np.asarray(special.chdtrc(df, statistic))
    return np.asarray(special.fdtrc(df, residual, statistic / df))


def wald_test(statistic: float, df: int, residual: float) -> Test:
    """In Hotelling's form, since a covariance from few clusters makes a joint statistic larger than an F."""
    denominator = residual - df + 1
    pvalue = upper_tail(statistic * (1.0 if math.isinf(residual) else denominator / residual), df, denominator)
    return Test(statistic, df, float(pvalue), "wald")


def effective_df(factors: Array) -> float:
    """Satterthwaite's degrees of freedom for a sum of chi-squares with these factors."""
    return float(factors.sum() ** 2 / (factors**2).sum())


def rescaled(statistic: float, factors: Array, residual: float, kind: str) -> Test:
    """The test of a statistic distributed as Σ_j factors_j χ²(1), by Rao and Scott's second-order correction."""
    scale, df = float(factors.mean()), effective_df(factors)
    statistic = max(statistic, 0.0) / scale
    return Test(statistic, len(factors), float(upper_tail(statistic * df / len(factors), df, residual)), kind, scale)


def wald_columns(values: Array, errors: Array, level: float, residual: float) -> dict[str, Array]:
    """The columns of a table of estimates. One with no variance has no test."""
    half = critical_value(level, residual) * errors
    statistics = values / np.where(errors > 0, errors, np.nan)
    return {
        "estimate": values,
        "se": errors,
        "statistic": statistics,
        "pvalue": upper_tail(statistics**2, 1, residual),
        "lower": values - half,
        "upper": values + half,
    }
