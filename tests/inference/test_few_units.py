"""Standard errors that rest on few rows or clusters."""

import numpy as np
import pandas as pd
import pytest
from samples import quiet_fit, statuses, study
from scipy import stats

import modelspec as ms

DATA = study().assign(site=lambda rows: rows.index % 20)


def with_rare_level(rows):
    return DATA.assign(g=DATA["g"].mask(DATA.index.isin(DATA.dropna().index[:rows]), "rare"))


@pytest.mark.parametrize("clauses", ["method(complete_case)", "shadow(z) | method(pseudo)"])
def test_one_row_gives_an_estimate_and_no_standard_error(clauses):
    data = with_rare_level(1)
    fit = quiet_fit(f"y ~ g + z | {clauses}", data)
    assert statuses(fit)["g[T.rare]"] == "weak"
    assert fit.coef.notna().all()
    assert list(fit.se.index[fit.se.isna()]) == ["g[T.rare]"]
    assert fit.predict()["se"].isna().equals(data["g"].eq("rare").rename("se"))
    assert np.isfinite(fit.mean()["se"])
    with pytest.raises(ms.UsageError, match="single observed row or cluster"):
        fit.test("g[T.rare] = 0")
    boot = fit.bootstrap(50, seed=1)
    assert boot.interval()["lower"].isna().tolist() == boot.draws.std().isna().tolist() == fit.se.isna().tolist()
    assert boot.to_arviz()["posterior"]["outcome_term"].values.tolist() == list(fit.se.dropna().index)


@pytest.mark.parametrize("clause", ["shadow(z) | method(et)", "propensity(g + z)"])
def test_one_row_does_not_stop_tilting(clause):
    data = with_rare_level(1)
    fit, without = (quiet_fit(f"y ~ g + z | {clause}", each) for each in (data, data[data["g"] != "rare"]))
    np.testing.assert_allclose(fit.coef.drop("g[T.rare]"), without.coef, rtol=1e-4)
    np.testing.assert_allclose(fit.se.drop("g[T.rare]"), without.se, rtol=1e-3)


@pytest.mark.parametrize(
    ("city", "status", "has_error"), [(200, "ok", True), (7e3, "weak", True), (2e5, "weak", False)]
)
def test_a_row_with_most_of_a_levels_exposure_sets_it(city, status, has_error):
    exposure = np.r_[np.full(180, 2e5), np.full(19, 200.0), city]
    cases = np.random.default_rng(0).poisson(0.05 * exposure)
    data = pd.DataFrame({"g": np.repeat([0, 1], [180, 20]), "exposure": exposure, "y": cases})
    fit = quiet_fit("y ~ g + offset(log(exposure)) | family(poisson)", data)
    assert (statuses(fit)["g"], np.isfinite(fit.se["g"])) == (status, has_error)


def test_a_far_row_that_the_fit_is_sure_of_changes_nothing():
    data = DATA.dropna().assign(y=lambda rows: rows["y"] > rows["y"].median())
    more = pd.concat([data, pd.DataFrame({"y": [True], "z": [999.0]})])
    np.testing.assert_allclose(quiet_fit("y ~ z", more).se, ms.fit("y ~ z", data).se, rtol=1e-6)


@pytest.mark.parametrize(("count", "status"), [(1, "weak"), (2, "weak"), (9, "weak"), (10, "ok")])
def test_few_events_or_missing_outcomes(count, status):
    data = DATA.dropna().reset_index(drop=True)
    chosen = data.index < count
    for formula, outcome, key in (
        ("y ~ z", chosen, ("outcome", "z")),
        ("y ~ z", ~chosen, ("outcome", "z")),
        ("y ~ z | family(poisson)", 1 * chosen, ("outcome", "z")),
        ("y ~ z | propensity(z)", data["y"].mask(chosen), ("propensity", "z")),
    ):
        row = quiet_fit(formula, data.assign(y=outcome)).params.loc[key]
        assert (row["status"], np.isfinite(row["se"])) == (status, count > 1)
    assert quiet_fit("y ~ 1", data.assign(y=chosen)).se.item() == pytest.approx(count**-0.5, rel=0.05)


def test_bootstrap_limits_follow_the_designs_degrees_of_freedom(tmp_path):
    data = DATA.dropna().assign(site=lambda rows: np.arange(len(rows)) % 10)
    compared = ms.compare({"a": "y ~ 1 | cluster(site)"}, data, bootstrap=500, seed=1)
    compared.save(tmp_path)
    tail = stats.norm.cdf(stats.t.ppf(0.025, 9))
    for boot in (compared.bootstraps["a"], ms.load(tmp_path).bootstraps["a"]):
        np.testing.assert_allclose(boot.interval().iloc[0], boot.draws["Intercept"].quantile([tail, 1 - tail]))
    boot = ms.fit("y ~ 1 | cluster(site)", data.assign(site=data["site"] % 5)).bootstrap(100, seed=1)
    with pytest.warns(ms.ModelspecWarning, match="too few clusters for a 95% bootstrap interval"):
        assert boot.interval().isna().all(axis=None)
    assert "too few clusters" in str(boot)
    assert boot.interval(0.9).notna().all(axis=None)


def test_the_models_own_variance_needs_no_residual():
    assert ms.fit("y ~ g + z", with_rare_level(1), vcov="model").se["g[T.rare]"] == pytest.approx(1.1, abs=0.15)


@pytest.mark.parametrize(("rows", "status"), [(2, "weak"), (3, "weak"), (6, "ok")])
def test_a_few_rows_make_a_coefficient_weak(rows, status):
    fit = quiet_fit("y ~ g + z", with_rare_level(rows))
    assert statuses(fit)["g[T.rare]"] == status
    assert fit.se.notna().all()


def test_one_treated_cluster():
    fit = quiet_fit("y ~ treated + z | cluster(site)", DATA.assign(treated=DATA["site"] == 0))
    assert fit.se.isna().tolist() == [False, True, False]


def test_degrees_of_freedom_count_the_clusters_with_an_outcome():
    assert ms.fit("y ~ 1 | cluster(site)", DATA.assign(y=DATA["y"].where(DATA["site"] < 6))).degrees_of_freedom == 5
    with pytest.raises(ms.DataError, match="observed in only one cluster of `site`"):
        ms.fit("y ~ 1 | cluster(site)", DATA.assign(y=DATA["y"].where(DATA["site"] == 0)))


@pytest.mark.parametrize("design", ["cluster(site)", "cluster(site) | strata(half)"])
def test_a_subpopulation_keeps_its_empty_clusters(design):
    inside, data = (DATA["site"] < 7) | (DATA["site"] == 15), DATA.assign(half=DATA["site"] < 10)
    by_weight = ms.fit(f"y ~ z | {design} | weights(w)", data.assign(w=1.0 * inside))
    by_outcome = ms.fit(f"y ~ z | {design}", data.assign(y=data["y"].where(inside)))
    np.testing.assert_allclose(by_weight.se, by_outcome.se)
    assert by_weight.degrees_of_freedom == by_outcome.degrees_of_freedom
    np.testing.assert_allclose(by_weight.bootstrap(2000, seed=1).draws.std(), by_weight.se, rtol=0.25)
