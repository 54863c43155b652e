"""Defaults and refusals that keep a formula from meaning another model than the one its writer meant."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import modelspec as ms

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(RANDOM.normal(size=(400, 4)), columns=["x", "z", "base", "noise"]).assign(
    t=RANDOM.uniform(1, 9, 400),
    y=lambda d: (d.x + d.z + d.noise).where(RANDOM.random(400) < 0.75),
    n=lambda d: pd.Series(RANDOM.poisson(d.t * np.exp(d.x / 2))).where(d.y.notna()),
)


@pytest.mark.parametrize(
    ("terms", "propensity", "calibrate"),
    [
        ("x + z + offset(base)", "y + x + base", "x + z + base"),
        ("z + offset(2 * base)", "y + I(2 * base)", "z + I(2 * base)"),
        ("t + z + offset(log(t))", "y + t", "t + z"),
        ("x + offset(z)", "y + x", "x + z"),
        ("z + z:log(t)", "y + log(t)", "z + log(t) + z:log(t)"),
        ("z + I(z * x)", "y + x", "z + I(z * x) + x"),
    ],
)
def test_the_default_weighting_holds_every_covariate(terms, propensity, calibrate):
    formula = ms.Model(f"y ~ {terms} | shadow(z) | method(et)", DATA).formula
    assert f"propensity({propensity}, link=logit) | calibrate({calibrate})" in formula
    assert ms.Model(formula, DATA).formula == formula


def test_responding_may_depend_on_the_offset():
    random = np.random.default_rng(1)
    base = random.normal(size=20_000)
    y = (1 + 2 * base + random.normal(size=20_000)) / np.where(random.logistic(size=20_000) < 1 + base, 1, np.nan)
    fit = ms.fit("y ~ 1 + offset(base) | method(et)", pd.DataFrame({"y": y, "base": base}))
    assert fit.coef["Intercept"] == pytest.approx(1, abs=0.04)  # among respondents it is 1.26


def test_a_constant_offset_changes_only_the_intercept():
    plain, moved = (ms.fit(f"y ~ x{more} | method(et)", DATA.assign(one=1.0)) for more in ("", " + offset(one)"))
    np.testing.assert_allclose(plain.coef - moved.coef, [1, 0], atol=1e-6)


def test_counts_with_a_log_offset_are_poisson():
    rows = DATA.dropna()
    expected = sm.GLM(rows.n, sm.add_constant(rows.x), sm.families.Poisson(), exposure=rows.t).fit().params
    np.testing.assert_allclose(ms.fit("n ~ x + offset(log(t))", DATA).coef, expected, rtol=1e-6)
    with pytest.raises(ms.DataError, match="its family is poisson"):
        ms.Model("n ~ x + offset(log(t)) | method(selection)", DATA)


@pytest.mark.parametrize(
    "formula",
    [
        "n ~ x + offset(score / 2)",
        "n ~ offset(200 + x) | family(link=identity)",
        "n ~ offset(large)",
        "y ~ offset(base)",
        "log(n + 1) ~ x + offset(log(t))",
        "n ~ offset(log(t)) | family(gaussian)",
    ],
)
def test_other_offsets_stay_gaussian(formula):
    assert "family(gaussian" in ms.Model(formula, DATA.assign(score=DATA.t.round(), large=100 + DATA.x)).formula


@pytest.mark.parametrize("offset", ["logt", "log10(t)"])
def test_counts_with_what_may_be_a_log_exposure_need_a_family(offset):
    with pytest.raises(ms.DataError, match=r"Write family\(poisson\)"):
        ms.Model(f"n ~ x + offset({offset})", DATA.assign(logt=np.log(DATA.t)))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x | propensity(x + z) | method(selection)", "complete-case"),
        ("y ~ x | propensity(.) | method(selection)", "complete-case"),
        ("y ~ x | propensity(x, link=probit) | method(selection)", "complete-case"),
        ("y ~ x + x:x", "I(x^2)"),
        ("y ~ log(t) * z * log(t)", "I(log(t)^2)"),
        ("y ~ cr(x, df=3)", "ns(x, df=4)"),
        ("y ~ lag(x)", "The functions are"),
        ("y ~ x + (1|z)", "random effect"),
        ("y ~ x + (1 + x || z) | weights(t)", "random effect"),
        ("y ~ log(x | shadow(z)", "never closed"),
        ("y ~ x | family(binomial, link=loglog)", "are: logit, probit, cloglog"),
    ],
)
def test_refusals_lead_to_no_other_model(formula, words):
    with pytest.raises(ms.FormulaError) as refusal:
        ms.Model(formula, DATA)
    assert words in str(refusal.value)
    assert "Did you mean" not in str(refusal.value)


def test_a_product_that_an_expansion_forms_is_the_factor():
    assert ms.Model("y ~ x * .", DATA[["y", "x", "z"]]).formula.startswith("y ~ x + z + x:z |")
