import warnings

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import modelspec as ms

mpl.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def trial():
    """A continuous outcome that is missing at random given x. `noise` has no effect and `g` is a factor."""
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.normal(size=400), "noise": rng.normal(size=400), "g": rng.choice(["a", "b"], 400)})
    outcome = 1 + 0.8 * data["x"] + 0.5 * (data["g"] == "b") + rng.normal(size=400)
    return data.assign(y=outcome.where(rng.random(400) < 1 / (1 + np.exp(-1 - 0.7 * data["x"]))))


@pytest.fixture(scope="session")
def rich(trial):
    """A comparison with something of everything: weights, a penalty, an aliased term, a failure, a bootstrap."""
    models = {
        "naive": "y ~ x + g + noise",
        "weighted": "y ~ x + g + noise | propensity(x)",
        "selected": "y ~ x + g + noise | penalty(scad)",
        "aliased": "y ~ x + g + noise + I(2 * noise)",
        "misspelt": "y ~ x + nois",
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.ModelspecWarning)
        return ms.compare(models, trial, effects=["g"], mean=True, sensitivity=["x"], bootstrap=30, seed=1, workers=1)


@pytest.fixture(scope="session")
def written(rich, tmp_path_factory):
    return rich.save(tmp_path_factory.mktemp("written") / "results").parent
