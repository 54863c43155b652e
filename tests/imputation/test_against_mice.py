"""The rules of pooling against R's mice, whose answers make_mice.R stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import modelspec as ms
from modelspec.inference.distributions import Test
from modelspec.pooling.rules import Pooled, combined_test, wald_test

LONG = Path(__file__).with_name("mice_long.csv")
MICE = json.loads(Path(__file__).with_name("mice.json").read_text())
ESTIMATES, COVARIANCES = np.array(MICE["estimates"]), np.array(MICE["covariances"])
FORMULA = "y ~ x + u + g | cluster(k)"


def frames():
    return [frame.drop(columns=[".imp", ".id"]) for number, frame in pd.read_csv(LONG).groupby(".imp") if number]


@pytest.mark.parametrize("form", ["file", "list", "shuffled"])
def test_pooled_fits_equal_mice(form):
    data = {"file": LONG, "list": frames(), "shuffled": pd.read_csv(LONG).sample(frac=1, random_state=0)}[form]
    fit = ms.fit(FORMULA, data, imputation=None if form == "list" else ".imp")
    table = fit.params.loc["outcome"]
    for column in ("estimate", "se", "df", "pvalue", "lower", "upper", "fmi"):
        assert_allclose(table[column], MICE["clustered"][column], rtol=1e-7)
    assert_allclose(table["mc_error"] ** 2 * 5, MICE["clustered"]["between"], rtol=1e-7)
    assert_allclose(np.diag(fit.vcov), table["se"] ** 2)
    assert_allclose(fit.test("x = 0").pvalue, table.loc["x", "pvalue"])
    assert (len(fit.imputations), fit.rows.total) == (5, 80)


def test_independent_rows_equal_mice():
    pooled = Pooled.of(ESTIMATES, np.sqrt(np.diagonal(COVARIANCES, axis1=1, axis2=2)), np.inf)
    for name, values in (pooled.columns(0.95) | {"df": pooled.df, "fmi": pooled.fmi}).items():
        if name != "statistic":
            assert_allclose(values, MICE["large"][name], rtol=1e-7)


def test_joint_tests_follow_the_published_formulas():
    estimates, covariances = ESTIMATES[:, 3:], COVARIANCES[:, 3:, 3:]
    inverse, mean = np.linalg.inv(covariances.mean(axis=0)), estimates.mean(axis=0)
    r = 1.2 * np.trace(np.cov(estimates.T) @ inverse) / 2
    expected = stats.f.sf(mean @ inverse @ mean / 2 / (1 + r), 2, 4 + 4 * (1 + 0.75 / r) ** 2)
    assert_allclose(wald_test(estimates, covariances, np.inf).pvalue, expected)
    values = np.array([3.1, 5.2, 8.4, 2.2, 6.0])
    r = 1.2 * np.sqrt(values).var(ddof=1)
    expected = stats.f.sf((values.mean() / 2 - 1.5 * r) / (1 + r), 2, 2**-0.6 * 4 * (1 + 1 / r) ** 2)
    assert_allclose(combined_test([Test(v, 2, stats.chi2.sf(v, 2), "ratio") for v in values]).pvalue, expected)


def test_copies_of_one_frame_give_its_own_fit():
    frame = frames()[0]
    plain, pooled = ms.fit("y ~ x + g", frame), ms.fit("y ~ x + g", [frame] * 3)
    pd.testing.assert_frame_equal(pooled.params[plain.params.columns], plain.params)
    assert_allclose(pooled.test("g").pvalue, plain.test("g").pvalue)
    assert_allclose(pooled.test("g", "ratio").pvalue, plain.test("g", "ratio").pvalue, rtol=0.1)


def test_all_frames_share_one_basis():
    first, second = frames()[:2]
    second = second.assign(x=3 * second["x"])
    slopes = [ms.fit("y ~ x", frame).coef["x"] for frame in (first, second)]
    unit = ms.fit("y ~ scale(x)", first).coef.iloc[1] / slopes[0]
    assert_allclose(ms.fit("y ~ scale(x)", [first, second]).coef.iloc[1], unit * np.mean(slopes))


def test_frames_that_cannot_be_pooled_are_refused():
    first, second = frames()[:2]
    cases = {
        "from 2 to": [first],
        "same rows": [first, second[:-1]],
        "`g` has other levels": [first, second.replace({"g": {"c": "d"}})],
        "In completed data set 2": [first, second.drop(columns="x")],
        'imputation=".imp"': pd.read_csv(LONG).dropna(),
    }
    for message, data in cases.items():
        with pytest.raises(ms.ModelspecError, match=message):
            ms.fit(FORMULA, data)
    with pytest.raises(ms.DataError, match="no column `imp`"):
        ms.fit(FORMULA, LONG, imputation="imp")
    with pytest.raises(ms.UsageError, match="imputed already"):
        ms.fit(f"{FORMULA} | incomplete(impute)", [first, second])
    with pytest.raises(ms.UsageError, match="inside each resample"):
        ms.fit(FORMULA, [first, second]).bootstrap(2)
