"""Fits against answers computed independently of this project, by literal formulas with automatic derivatives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import modelspec as ms

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "reference"
CASES = json.loads((FOLDER / "cases.json").read_text()) if FOLDER.is_dir() else []
ESTIMATE_TOLERANCE, SE_TOLERANCE = 1e-4, 1e-3  # both in standard errors

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")


def assert_estimates(rows, expected):
    for term, value in expected.items():
        assert abs(rows.loc[term, "estimate"] - value) <= ESTIMATE_TOLERANCE * rows.loc[term, "se"], term


def assert_errors(errors, expected):
    np.testing.assert_allclose(errors[list(expected)], list(expected.values()), rtol=SE_TOLERANCE)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    data = pd.read_csv(FOLDER / case["data"])
    fit = ms.fit(case["formula"], data, vcov="robust")

    assert set(fit.coef.dropna().index) == set(case["coef"])
    assert set(fit.coef.index[fit.coef.isna()]) == set(case["unreported"])
    assert_estimates(pd.DataFrame({"estimate": fit.coef, "se": fit.se}), case["coef"])
    assert_errors(fit.se, case["se"])
    if "se_model" in case:
        assert_errors(ms.fit(case["formula"], data, vcov="model").se, case["se_model"])
    if "sigma" in case:
        assert_estimates(fit.params.xs("dispersion"), {"sigma": case["sigma"]})
    if "propensity" in case:
        assert_estimates(fit.params.xs("propensity"), case["propensity"])
    if "shadow_over_variance" in case:
        assert_estimates(fit.params.xs("derived"), {"z/sigma^2": case["shadow_over_variance"]})
    if "overidentification" in case:
        statistic = 0 if fit.overidentification is None else fit.overidentification.statistic
        assert statistic == pytest.approx(case["overidentification"], abs=1e-4)
