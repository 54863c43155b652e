"""Standard errors that rest on few rows or clusters."""

import numpy as np
import pytest
from samples import quiet_fit, statuses, study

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
    with pytest.warns(ms.ModelspecWarning):
        assert fit.bootstrap(50, seed=1).interval()["lower"].isna().equals(fit.se.isna().rename("lower"))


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
