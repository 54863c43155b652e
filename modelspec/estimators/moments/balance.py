"""What the tilting weights do: balance, effective sample size and extreme propensities."""

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends.arrays import Array, effective_size
from modelspec.design import Design
from modelspec.estimation.records import Weighting
from modelspec.estimators.moments.calibration import Calibration


@np.errstate(all="ignore")
def effective_sizes(design: Design, inverse: Array) -> Array:
    """Kish's effective number of observed units under each set of inverse propensities, (B, n') -> (B,)."""
    seen = design.observed
    return np.nan_to_num(effective_size(design.unit_weights[seen] * inverse, design.counts[seen]))


def weighting(calibration: Calibration, inverse: Array) -> Weighting:
    """The diagnostics of the inverse propensities (n',) of the observed rows."""
    design, raw, shares, seen = calibration.design, calibration.raw(), calibration.weights, len(inverse)
    varies = np.ptp(raw, axis=0) > 0
    centred = raw[:, varies] - shares @ raw[:, varies]
    scaled = centred[:seen] / np.sqrt(shares @ centred**2)
    gaps = {
        name: each @ scaled / each.sum()
        for name, each in (("before", shares[:seen]), ("after", shares[:seen] * inverse))
    }
    counts = design.counts[design.observed]
    return Weighting(
        pd.DataFrame(gaps, index=calibration.labels[varies]),
        1 / inverse,
        inverse * design.unit_weights[design.observed],
        counts,
        float(effective_sizes(design, inverse)),
        float(counts @ (inverse > 1 / thresholds.SMALL_CHANCE) / counts.sum()),
    )
