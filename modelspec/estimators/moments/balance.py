"""What the tilting weights do: balance, effective sample size and extreme propensities."""

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.design import Design
from modelspec.estimation.records import Weighting
from modelspec.estimators.moments.equations import Equations
from modelspec.submodels.propensity import SMALL_CHANCE

_EFFECTIVE_SHARE = 0.1


@np.errstate(all="ignore")
def effective_sizes(equations: Equations, points: Array) -> Array:
    """Kish's effective number of observed people at each θ, (B,)."""
    design, rows = equations.design, equations.propensity.rows
    weights = design.unit_weights[rows] * (1 + equations.propensity.odds(points[:, equations.split :])[0])
    return np.asarray(np.nan_to_num((weights @ design.counts[rows]) ** 2 / (weights**2 @ design.counts[rows])))


def collapsed(design: Design, effective_size: float) -> bool:
    """Whether weighting leaves so little of the observed people's effective number that a few decide the fit."""
    counts, given = design.counts[design.observed], design.unit_weights[design.observed]
    return bool(effective_size < _EFFECTIVE_SHARE * (counts @ given) ** 2 / (counts @ given**2))


def weighting(equations: Equations, point: Array) -> Weighting:
    """The diagnostics at θ."""
    design, rows = equations.design, equations.propensity.rows
    inverse = 1 + equations.propensity.odds(point[None, equations.split :])[0][0]
    raw, shares = equations.calibration.raw(), equations.calibration.weights
    varies = np.ptp(raw, axis=0) > 0
    centred = raw[:, varies] - shares @ raw[:, varies]
    scaled = centred[: len(rows)] / np.sqrt(shares @ centred**2)
    gaps = {
        name: each @ scaled / each.sum()
        for name, each in (("before", shares[: len(rows)]), ("after", shares[: len(rows)] * inverse))
    }
    counts = design.counts[rows]
    return Weighting(
        pd.DataFrame(gaps, index=equations.calibration.labels[varies]),
        1 / inverse,
        inverse * design.unit_weights[rows],
        counts,
        float(effective_sizes(equations, point[None])[0]),
        float(counts @ (inverse > 1 / SMALL_CHANCE) / counts.sum()),
    )
