"""What some estimators report beside their coefficients."""

from dataclasses import dataclass

import pandas as pd

from modelspec.backends.arrays import Array


@dataclass(frozen=True, eq=False)
class Selection:
    """The variables that a penalty selected, by block. Its fields are part of the saved format.

    `path` has the columns step, block, term, strength and estimate.
    """

    path: pd.DataFrame
    strengths: dict[str, float]
    selected: dict[str, tuple[str, ...]]
    tune: str | None


@dataclass(frozen=True, eq=False)
class Weighting[ByRow = Array]:
    """How the observed rows are weighted to stand for all.

    `balance` gives, for each calibration column, the standardized mean difference of the observed rows from all rows,
    `before` and `after` weighting. `weights` are those of one unit, its sampling weight over its propensity, and
    `counts` are the units in a row. An estimator gives arrays over the design's distinct observed rows, and a fit
    gives Series under the data's own labels. `effective_size` is Kish's, and `extreme_share` is the share of observed
    units whose propensity is below 0.01. `by_outcome` has a row for each value or tenth of the observed outcomes: their
    mean `outcome`, the units `observed`, the population `share` that they stand for, and their `chance` of responding.
    """

    balance: pd.DataFrame
    propensities: ByRow
    weights: ByRow
    counts: ByRow
    effective_size: float
    extreme_share: float
    by_outcome: pd.DataFrame | None = None
