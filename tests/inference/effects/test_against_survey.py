"""Subgroup means and quantiles against R's survey package on its `api` data. make_subgroups.R made the answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from oracles.against_r.test_api import schools

import modelspec as ms

CASES = json.loads((Path(__file__).parent / "subgroups.json").read_text())
SHARES = [0.25, 0.5, 0.75]


def limits(table):
    """In R's order, which has NaN for a limit that does not exist."""
    return table[["estimate", "lower", "upper", "se"]].replace([-np.inf, np.inf], np.nan)


@pytest.mark.filterwarnings("ignore:Weak", "ignore:A few rows")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["clauses"])
@pytest.mark.parametrize("terms", ["1", "ell + awards"])
def test_subgroups_and_quantiles_match_survey(case, terms):
    fit = ms.fit(f"api00 ~ {terms} | {case['clauses']}", schools(case["sample"], case["replicates"]))
    for by in ("awards", "stype"):
        np.testing.assert_allclose(fit.mean(by=by)[["estimate", "se"]], case[by], rtol=1e-9)
    difference = fit.mean(by="awards", differences=True).loc["Yes vs No"]
    np.testing.assert_allclose(difference[["estimate", "se"]], case["difference"], rtol=1e-9)
    assert fit.mean(by="awards").attrs["test"].pvalue == pytest.approx(difference["pvalue"], rel=0.2)
    np.testing.assert_allclose(limits(fit.quantile(SHARES)), np.array(case["quantiles"], float), rtol=1e-9)
    np.testing.assert_allclose(limits(fit.quantile(SHARES, "awards")), np.array(case["grouped"], float), rtol=1e-9)
