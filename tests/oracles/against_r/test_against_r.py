"""Fits against the stored answers of R's gmm and survey packages. make_answers.R made the answers and the data."""

import json
from pathlib import Path

import numpy as np
import pytest

import modelspec as ms

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_text())
MOMENTS = "y ~ u1 + u2 + z | propensity(u1)"


@pytest.mark.parametrize("method", ["et", "el", "gmm"])
def test_moment_methods_match_gmm(method):
    expected = ANSWERS["moments"][method]
    fit = ms.fit(f"{MOMENTS} | method({method})", HERE / "independent.csv")
    ours = fit.params.loc[["outcome", "propensity"]]
    np.testing.assert_allclose((ours["estimate"] - expected["estimate"]) / ours["se"], 0, atol=1e-3)
    assert fit.overidentification.df == 2
    # R's J statistic and ours may take the covariance at different steps, which differ at second order.
    tolerance = 0.02 if method == "gmm" else 1e-4
    assert fit.overidentification.statistic == pytest.approx(expected["statistic"], rel=tolerance)


def test_model_based_gmm_errors_match_gmm():
    fit = ms.fit(f"{MOMENTS} | method(gmm)", HERE / "independent.csv", vcov="model")
    np.testing.assert_allclose(fit.se, ANSWERS["moments"]["gmm"]["se_model"][:4], rtol=1e-3)


@pytest.mark.parametrize(
    ("clauses", "formula"),
    [(clauses, formula) for clauses, design in ANSWERS["survey"].items() for formula in design["fits"]],
)
def test_survey_designs_match_survey(clauses, formula):
    design = ANSWERS["survey"][clauses]
    expected = design["fits"][formula]
    fit = ms.fit(f"{formula} | {clauses}", HERE / "survey.csv", vcov="robust")
    np.testing.assert_allclose(fit.coef, expected["estimate"], atol=1e-6)
    if clauses == "weights(w)":
        # R treats each of the 500 rows as a cluster; independent rows get no small-sample factor here.
        np.testing.assert_allclose(fit.se * np.sqrt(500 / 499), expected["se"], rtol=1e-5)
    else:
        np.testing.assert_allclose(fit.se, expected["se"], rtol=1e-5)
        assert fit.degrees_of_freedom == design["degrees_of_freedom"]
