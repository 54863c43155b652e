"""Wald intervals for a table of parameters, transformed for Heckman's ρ and σ so that they stay in range."""

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.inference.distributions import wald_columns

_RHO, _SIGMA = ("dispersion", "rho"), ("dispersion", "sigma")


def parameter_columns(index: pd.Index, values: Array, errors: Array, level: float, residual: float) -> dict[str, Array]:
    """As `wald_columns`. In Heckman's model the interval of ρ is on the scale of atanh, and that of σ on the log's."""
    columns, labels = wald_columns(values, errors, level, residual), index.tolist()
    if _RHO in labels and _SIGMA in labels:
        rho, sigma = labels.index(_RHO), labels.index(_SIGMA)
        for end in (columns["lower"], columns["upper"]):
            inside = values[rho] if abs(values[rho]) < 1 else np.nan
            end[rho] = np.tanh(np.arctanh(inside) + (end[rho] - inside) / (1 - inside**2))
            end[sigma] = values[sigma] * np.exp(end[sigma] / values[sigma] - 1)
    return columns
