"""Survey designs against R's survey package on its `api` data. make_api.R made the answers, and credits the data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import modelspec as ms

HERE = Path(__file__).parent
STORED = json.loads((HERE / "api.json").read_text())
SCHOOLS = pd.read_csv(HERE / "api.csv")


def schools(sample, replicates=None):
    """One of the two samples, with the replicate weights rw0, rw1, ... of this name."""
    data = SCHOOLS[SCHOOLS["sample"] == sample].reset_index(drop=True)
    data = data.assign(**STORED["strat"]) if sample == "strat" else data
    if replicates is None:
        return data
    stored = STORED["factors"][replicates]
    factors = pd.DataFrame(np.array(stored["factors"])[stored["psu"]]).add_prefix("rw")
    return data.join(factors.mul(data.pw, axis=0))


@pytest.mark.filterwarnings("ignore:Weak", "ignore:A few rows or clusters")
@pytest.mark.parametrize(
    "case",
    STORED["cases"],
    ids=lambda case: case["clauses"],
)
def test_designs_match_survey(case):
    data = schools(case["sample"], case["replicates"])
    for name, formula in {"logit": "awards ~ ell", "linear": "api00 ~ ell + meals"}.items():
        fit = ms.fit(f"{formula} | {case['clauses']}", data)
        np.testing.assert_allclose(fit.coef, case[name]["estimate"], rtol=1e-6)
        np.testing.assert_allclose(fit.se, case[name]["se"], rtol=1e-5)
    assert fit.degrees_of_freedom == case["df"]
    mean = fit.mean()
    np.testing.assert_allclose([mean["estimate"], mean["se"]], case["mean"]["estimate"] + case["mean"]["se"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")
def test_natural_splines_match_glm_also_beyond_the_data():
    fit = ms.fit("awards ~ ns(meals, 4) + log1p(ell) + factor(stype)", schools("clus1"), vcov="model")
    np.testing.assert_allclose(fit.coef, STORED["splines"]["estimate"], rtol=1e-6)
    np.testing.assert_allclose(fit.se, STORED["splines"]["se"], rtol=1e-5)
    beyond = fit.predict(pd.DataFrame({"meals": [-20, 50, 130], "ell": 10, "stype": "E"}))
    np.testing.assert_allclose(beyond["estimate"], STORED["splines"]["beyond"], rtol=1e-6)
