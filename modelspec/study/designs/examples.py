"""The built-in example data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from modelspec.errors import UsageError
from modelspec.study.designs.shadow import ContinuousShadow, HealthSurvey, ShadowTable3, ShadowTable4
from modelspec.study.designs.study import Study
from modelspec.study.designs.tilting import TiltingExperiment
from modelspec.study.designs.trial import Trial

EXAMPLES: Mapping[str, Study] = {
    "shadow": ShadowTable4(),
    "shadow_simple": ShadowTable3(),
    "continuous": ContinuousShadow(),
    "tilting": TiltingExperiment(rows=1000, columns=9),
    "health": HealthSurvey(rows=3000),
    "trial": Trial(rows=500, gaps=0.03),
}


def example_data(name: str = "shadow") -> pd.DataFrame:
    """Return a fixed simulated sample: "health", "trial", "shadow", "shadow_simple", "continuous" or "tilting"."""
    if not isinstance(name, str) or name not in EXAMPLES:
        raise UsageError(f"There is no example data called {name!r}. Choose from: {', '.join(EXAMPLES)}.")
    return EXAMPLES[name](np.random.default_rng(1))
