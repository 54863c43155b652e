import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def complete():
    rng, rows = np.random.default_rng(0), 400
    u, g, b = rng.normal(size=rows), rng.choice(["a", "b", "c"], rows), rng.random(rows) < 0.4
    x = 0.5 * u + rng.normal(size=rows)
    y = 1 + 0.8 * x - 0.5 * u + (g == "b") + rng.normal(size=rows)
    frame = pd.DataFrame({"x": x, "u": u, "g": g, "b": b, "z": y + rng.normal(size=rows), "k": np.arange(rows) // 10})
    return frame.assign(y=np.where(rng.random(rows) < expit(1 + 0.5 * u), y, np.nan), w=rng.uniform(1, 3, rows))


@pytest.fixture(scope="session")
def incomplete(complete):
    rng = np.random.default_rng(1)
    frame = complete.astype({"b": "boolean"})
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < 0.2) for name in "xgb"})
