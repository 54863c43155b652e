"""Ordered categories, binomial trials and the binomial's log link."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import modelspec as ms

FOLDER = Path(__file__).parents[1] / "oracles" / "against_r"
ANSWERS = json.loads((FOLDER / "families.json").read_text())


@pytest.fixture(scope="module")
def data():
    return pd.read_csv(FOLDER / "families.csv")


def regression(fit, column="estimate"):
    return fit.params.drop(["propensity", "nuisance"], level=0, errors="ignore")[column].to_numpy()


@pytest.mark.parametrize("formula", ANSWERS)
def test_it_equals_polr_or_glm(formula, data):
    fit, theirs = ms.fit(formula, data, vcov="model"), ANSWERS[formula]
    assert (fit.params["status"] == "ok").all()
    np.testing.assert_allclose(regression(fit), theirs["coef"], atol=2e-6)
    np.testing.assert_allclose(fit.criteria.loglik, theirs["loglik"], rtol=1e-9)
    if theirs["se"]:
        np.testing.assert_allclose(regression(fit, "se"), theirs["se"], rtol=2e-4)


def test_the_errors_of_the_log_link_are_those_of_the_observed_information(data):
    rows = data.dropna()
    law = sm.families.Binomial(sm.families.links.Log())
    with pytest.warns(Warning, match="domain"):
        model = sm.GLM(rows["ill"], sm.add_constant(rows["x"]), law)
    theirs = model.fit(start_params=[-2.5, 0.02], method="newton")
    np.testing.assert_allclose(ms.fit("ill ~ x | family(binomial, link=log)", data, vcov="model").se, theirs.bse, 1e-6)


def test_cut_points_follow_the_order_of_the_categories_and_not_their_names(data):
    names = ["poor", "fair", "good", "very good", "excellent"]
    health = pd.Categorical.from_codes(data["grade"].fillna(0).astype(int) - 1, names, ordered=True)
    fit = ms.fit("health ~ x | family(ordinal)", data.assign(health=health))
    assert list(fit.params.loc["thresholds"].index)[::3] == ["poor|fair", "very good|excellent"]
    np.testing.assert_allclose(regression(fit), regression(ms.fit("grade ~ x | family(ordinal)", data)))
    with pytest.raises(ms.DataError, match="order"):
        ms.fit("health ~ x | family(ordinal)", data.assign(health=health.astype(object)))


def test_two_categories_are_a_logistic_regression(data):
    ordered, binary = (ms.fit(f"ill ~ x + g | family({family})", data) for family in ("ordinal", "binomial"))
    np.testing.assert_allclose(regression(ordered), np.roll(binary.coef, -1) * [1, 1, 1, -1], rtol=1e-6)
    np.testing.assert_allclose(regression(ordered, "se"), np.roll(binary.se, -1), rtol=1e-6)


@pytest.mark.parametrize("method", ["et", "el", "gmm", "ipw", "aipw"])
@pytest.mark.parametrize(
    "model", ["grade ~ g | family(ordinal)", "hits ~ g | trials(m)", "ill ~ g | family(binomial, link=log)"]
)
def test_a_saturated_propensity_weights_each_cell_by_its_response_rate(model, method, data):
    rows = data.assign(old=data["x"] > 50, m=12)
    rates = rows["ill"].notna().groupby([rows["g"], rows["old"]]).transform("mean")
    fit = ms.fit(f"{model} | propensity(g * old) | method({method})", rows)
    weighted = ms.fit(f"{model} | weights(inverse)", rows.assign(inverse=1 / rates))
    np.testing.assert_allclose(regression(fit), regression(weighted), atol=1e-6)


def test_the_augmented_ordinal_fit_needs_only_its_outcome_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    y = np.digitize(x + rng.logistic(size=6000), [-1, 0, 1.5]).astype(float)
    y[rng.random(6000) > expit(2 - x**2 + x)] = np.nan
    fit = ms.fit("y ~ x | family(ordinal) | propensity(x) | method(aipw)", pd.DataFrame({"x": x, "y": y}))
    assert (np.abs(regression(fit) - [1, -1, 0, 1.5]) < 3 * regression(fit, "se")).all()


def test_trials_are_a_cluster_of_binary_rows(data):
    rows = data.dropna().reset_index(names="id")
    long = pd.concat([rows.assign(y=1, k=rows["hits"]), rows.assign(y=0, k=rows["m"] - rows["hits"])])
    short, clustered = (
        ms.fit("hits ~ x | trials(m) | cluster(id)", rows),
        ms.fit("y ~ x | counts(k) | cluster(id)", long),
    )
    np.testing.assert_allclose([short.coef, short.se], [clustered.coef, clustered.se], rtol=1e-6)


@pytest.mark.parametrize("method", ["", "| propensity(x) | method(et)", "| propensity(x) | method(ipw)"])
def test_a_maximum_where_a_chance_is_one_is_weak(method):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 3, 400)
    y = np.where(rng.random(400) < 0.8, rng.random(400) < np.exp(x - 2), np.nan)
    with pytest.warns(ms.ModelspecWarning, match="chances reach 1"):
        fit = ms.fit(f"y ~ x | family(binomial, link=log) {method}", pd.DataFrame({"x": x, "y": y}))
    assert (fit.params["status"] == "weak").all()
    assert fit.coef @ [1, x[~np.isnan(y)].max()] == pytest.approx(0, abs=1e-3)


def test_a_category_that_a_covariate_separates_is_unbounded(data):
    with pytest.warns(ms.ModelspecWarning):
        fit = ms.fit("grade ~ x + best | family(ordinal)", data.assign(best=(data["grade"] == 5) & (data["m"] > 9)))
    assert list(fit.params["status"]) == ["ok", "unbounded", "ok", "ok", "ok", "ok"]


def test_the_bootstrap_survives_the_loss_of_a_rare_category(data):
    rows = data.dropna().reset_index(drop=True)
    rows.loc[0, "grade"] = 1.5
    fit = ms.fit("grade ~ x | family(ordinal)", rows)
    boot = fit.bootstrap(60, seed=1, workers=1)
    assert len(boot.draws.dropna()) == 60
    assert boot.draws["x"].std() == pytest.approx(fit.se["x"], rel=0.3)
