"""Simulated studies with known truth, and the built-in example data.

A study is a frozen record. Calling it with a NumPy generator draws one sample, so it can be passed to `ms.simulate`,
which also reads its `truth`.
"""

from modelspec.study.designs.examples import EXAMPLES, example_data
from modelspec.study.designs.shadow import ContinuousShadow, HealthSurvey, ShadowTable3, ShadowTable4
from modelspec.study.designs.study import Floats, Population, Study, Truth, coefficients_of
from modelspec.study.designs.tilting import FactorExperiment, TiltingExperiment
from modelspec.study.designs.trial import Trial

__all__ = [
    "EXAMPLES",
    "ContinuousShadow",
    "FactorExperiment",
    "Floats",
    "HealthSurvey",
    "Population",
    "ShadowTable3",
    "ShadowTable4",
    "Study",
    "TiltingExperiment",
    "Trial",
    "Truth",
    "coefficients_of",
    "example_data",
]
