"""Random survey designs against the stored answers of R's survey package. make_designs.R made them."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import modelspec as ms

DESIGNS = json.loads(Path(os.environ.get("SURVEY_DESIGNS", Path(__file__).with_name("designs.json"))).read_text())


@pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")  # of dropped rows and few clusters
@pytest.mark.parametrize("case", DESIGNS, ids=lambda case: " ".join(case["clauses"]))
def test_random_designs_match_survey(case):
    data = pd.DataFrame(case["data"], dtype=float)
    linear, logistic, curved = (
        ms.fit(" | ".join([regression, *case["clauses"]]), data) for regression in ("y ~ x", "b ~ x", "y ~ x + I(x^2)")
    )
    designed = bool({"strata(s)", "cluster(k)"} & set(case["clauses"]))
    # R treats each row as a cluster; independent rows get no factor n / (n - 1) here.
    factor = 1 if designed else np.sqrt(1 - 1 / case["units"])
    mean = linear.mean(over="observed")
    ours = {"linear": (linear.coef, linear.se), "logistic": (logistic.coef, logistic.se)}
    for name, (estimate, se) in (ours | {"mean": (mean["estimate"], mean["se"])}).items():
        np.testing.assert_allclose(estimate, case[name]["estimate"], atol=1e-6)
        np.testing.assert_allclose(se, factor * np.array(case[name]["se"]), rtol=1e-5)
    assert linear.difference(curved).loc["x", "se"] == pytest.approx(factor * case["difference_se"], rel=1e-5)
    assert linear.degrees_of_freedom == (case["degrees_of_freedom"] if designed else np.inf)
