"""Complete-case fits, predictions and effects against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelspec as ms
from modelspec.study.designs import ContinuousShadow

TERMS = "u1 + u2 + z + u1:z + C(group)"
FAMILIES = {
    "binomial": sm.families.Binomial(),
    "binomial, link=probit": sm.families.Binomial(sm.families.links.Probit()),
    "binomial, link=cloglog": sm.families.Binomial(sm.families.links.CLogLog()),
    "gaussian": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def sample(family):
    rng = np.random.default_rng(3)
    data = ContinuousShadow(rows=700, family=family.split(",")[0])(rng)
    return data.assign(group=rng.choice(["a", "b", "c"], 700), exposure=rng.uniform(1, 3, 700))


def both(family, terms=TERMS):
    data = sample(family)
    # Newton's method makes statsmodels use the observed information, as our sandwich does.
    theirs = smf.glm(f"y ~ {terms}", data.dropna(), family=FAMILIES[family]).fit(method="newton", cov_type="HC0")
    return ms.fit(f"y ~ {terms} | family({family})", data), theirs, data


def assert_same(ours, theirs):
    if isinstance(ours, pd.Series) and isinstance(theirs, pd.Series):
        assert set(ours.index) == set(theirs.index)
        theirs = theirs[ours.index]
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_estimates_errors_and_tests(family):
    ours, theirs, _ = both(family)
    assert_same(ours.coef, theirs.params)
    assert_same(ours.se, theirs.bse)
    assert_same(ours.interval(0.9)["lower"], theirs.conf_int(0.1)[0])
    test = theirs.wald_test("u1 = 0.4, u2 + z = 0.5", scalar=True)
    assert_same(ours.test("u1 = 0.4, u2 + z = 0.5").statistic, test.statistic)


@pytest.mark.parametrize(("family", "model"), [("binomial", smf.logit), ("poisson", smf.poisson)])
def test_model_based_errors_and_criteria(family, model):
    data = sample(family)
    ours = ms.fit(f"y ~ {TERMS} | family({family})", data, vcov="model")
    theirs = model(f"y ~ {TERMS}", data).fit(disp=False)
    assert_same(ours.se, theirs.bse)
    assert_same([ours.criteria.loglik, ours.criteria.aic, ours.criteria.bic], [theirs.llf, theirs.aic, theirs.bic])
    smaller = model("y ~ u1 + z + u1:z + C(group)", data).fit(disp=False)
    assert_same(ours.test("u2 = 0", kind="ratio").statistic, 2 * (theirs.llf - smaller.llf))


def test_negative_binomial():
    data = sample("negbinomial")
    ours = ms.fit(f"y ~ {TERMS} | family(negbinomial)", data)
    model = smf.negativebinomial(f"y ~ {TERMS}", data)
    theirs = model.fit(model.fit(disp=False, maxiter=200).params, method="newton", cov_type="HC0", disp=False)
    assert_same(ours.coef, theirs.params.drop("alpha"))
    assert_same(ours.se, theirs.bse.drop("alpha"))


def test_offset():
    data = sample("poisson")
    ours = ms.fit("y ~ u1 + z + offset(log(exposure)) | family(poisson)", data)
    seen = data.dropna()
    theirs = smf.poisson("y ~ u1 + z", seen, exposure=seen["exposure"]).fit(disp=False, cov_type="HC0")
    assert_same(ours.coef, theirs.params)
    assert_same(ours.se, theirs.bse)


@pytest.mark.parametrize("family", FAMILIES)
def test_predictions(family):
    ours, theirs, data = both(family)
    new = data.drop(columns="y").head(6)
    expected = theirs.get_prediction(new).summary_frame(alpha=0.1)
    assert_same(ours.predict(new, level=0.9)[["estimate", "se", "lower", "upper"]], expected)


@pytest.mark.parametrize(("family", "model"), [("binomial", smf.logit), ("poisson", smf.poisson)])
def test_average_effects_and_means(family, model):
    data = sample(family)
    ours = ms.fit(f"y ~ u1 + u2 + z | family({family})", data)
    theirs = model("y ~ u1 + u2 + z", data).fit(disp=False, cov_type="HC0")
    margins = theirs.get_margeff(at="overall", dummy=True).summary_frame()
    for column in ("u1", "u2"):
        effect = ours.effect(column, covariates="fixed").iloc[0]
        assert_same(effect[["estimate", "se"]], margins.loc[column].to_numpy()[:2])
    mean = theirs.get_prediction(average=True)
    assert_same(ours.mean(covariates="fixed")[["estimate", "se"]], np.ravel([mean.predicted, *np.ravel(mean.se)]))


def test_a_rate_ratio_under_a_log_link_is_the_exponential_of_its_coefficient():
    ours, theirs, _ = both("poisson")
    ratio = ours.effect("u2", kind="ratio").iloc[0]
    assert_same(ratio[["estimate", "lower", "upper"]], np.exp([theirs.params["u2"], *theirs.conf_int().loc["u2"]]))


def test_the_mean_over_random_covariates_is_the_sample_mean_with_its_usual_error():
    ours, _, data = both("binomial")
    theirs = smf.ols("y ~ 1", data).fit(cov_type="HC0")
    assert_same(ours.mean()[["estimate", "se"]], [theirs.params.iloc[0], theirs.bse.iloc[0]])
