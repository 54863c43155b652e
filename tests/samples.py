"""Small seeded data sets that several tests share."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import modelspec as ms

METHODS = {
    "complete_case": "method(complete_case)",
    "pseudo": "shadow(z) | nuisance(u ~ b + z) | nuisance(b ~ z)",
    "automatic": "shadow(z) | method(pseudo)",
    "conditional": "shadow(z) | nuisance(u ~ b + z) | nuisance(b ~ z) | method(conditional)",
    "et": "shadow(z) | method(et)",
    "el": "propensity(u + b) | method(el)",
    "gmm": "propensity(u + b) | method(gmm)",
    "selection": "propensity(y + u) | method(selection)",
    "auxiliary": "auxiliary(proxy ~ y + u)",
}


def study(seed=0, rows=400, binary=False, outcome_effect=0.6):
    """y ~ u + b + z with coefficients (0.2, 0.5, -0.4, 1.2); who responds depends on y and u."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    b = rng.binomial(1, expit(0.4 * z))
    u = rng.normal(0.3 * z + 0.3 * b)
    eta = 0.2 + 0.5 * u - 0.4 * b + 1.2 * z
    y = rng.binomial(1, expit(eta)) * 1.0 if binary else rng.normal(eta)
    seen = rng.random(rows) < expit(0.9 + outcome_effect * y + 0.3 * u)
    columns = {"y": np.where(seen, y, np.nan), "u": u, "b": b, "z": z, "proxy": rng.normal(y)}
    return pd.DataFrame(columns | {"g": rng.choice(list("abc"), rows)})


def quiet_fit(formula, data, **options):
    with warnings.catch_warnings(action="ignore", category=ms.ModelspecWarning):
        return ms.fit(formula, data, **options)


def statuses(fit, block="outcome"):
    return fit.params.loc[block, "status"].to_dict()
