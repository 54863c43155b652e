"""What some estimators report beside their coefficients."""

from dataclasses import dataclass

import pandas as pd

from modelspec.backends.arrays import Array


@dataclass(frozen=True, eq=False)
class Selection:
    """What a penalty chose, by block. `path` has the columns step, block, term, strength and estimate."""

    path: pd.DataFrame
    strengths: dict[str, float]
    selected: dict[str, tuple[str, ...]]
    tune: str | None


@dataclass(frozen=True, eq=False)
class Weighting:
    """How the observed rows are weighted to stand for all.

    `balance` gives, for each calibration column, the observed rows' mean less everyone's, in standard deviations,
    `before` and `after` weighting. The arrays have one entry for each distinct observed row. `extreme_share` is the
    share of observed people whose chance of being observed is below 0.01.
    """

    balance: pd.DataFrame
    propensities: Array
    weights: Array
    counts: Array
    effective_size: float
    extreme_share: float
