"""A coefficient that the data cannot determine is NaN with a reason, and the rest are still right."""

import numpy as np
import pandas as pd
import pytest
from samples import METHODS, quiet_fit, statuses, study

import modelspec as ms
from modelspec.study.designs import ContinuousShadow

DATA, BINARY = study(), study(1, binary=True)
GENERAL = ["complete_case", "automatic", "et", "el", "gmm", "selection", "auxiliary"]


def unreported(fit, block="outcome"):
    return {term: status for term, status in statuses(fit, block).items() if status not in ("ok", "weak")}


@pytest.mark.parametrize("method", GENERAL)
@pytest.mark.parametrize("origin", [0, 1e6])
def test_collinear_columns(method, origin):
    data = DATA.assign(twin=2 * DATA["u"] + origin)
    with pytest.warns(ms.ModelspecWarning, match="Not identified: .*u, twin.*, because the objective is flat"):
        fit = ms.fit(f"y ~ u + twin + b + z | {METHODS[method]}", data)
    assert set(unreported(fit)) == {"u", "twin", *["Intercept"] * bool(origin)}
    plain = quiet_fit(f"y ~ u + b + z | {METHODS[method]}", data)
    np.testing.assert_allclose(fit.coef[["b", "z"]], plain.coef[["b", "z"]], rtol=1e-4)
    np.testing.assert_allclose(fit.se[["b", "z"]], plain.se[["b", "z"]], rtol=1e-4)
    assert fit.test("u + 2*twin = 0").statistic == pytest.approx(plain.test("u = 0").statistic, rel=1e-4)
    assert fit.vcov["u"].isna().all()
    with pytest.raises(ms.UsageError, match="do not determine"):
        fit.test("u = 0")
    with pytest.raises(ms.UsageError, match="`u` is not identified"):
        fit.profile("u")


def test_a_constant_column():
    assert set(unreported(quiet_fit("y ~ u + one | propensity(u)", DATA.assign(one=3.0)))) == {"Intercept", "one"}


def test_an_empty_cell_of_an_interaction():
    data = DATA[(DATA["g"] != "c") | (DATA["b"] == 0)]
    fit = quiet_fit("y ~ g * b + z | shadow(z)", data)
    assert unreported(fit) == {"g[T.c]:b": "not identified"}
    predictions = fit.predict(pd.DataFrame({"g": ["c", "c"], "b": [0, 1], "z": 0.0}))
    assert predictions["estimate"].isna().tolist() == [False, True]


def test_a_level_seen_only_among_rows_with_no_outcome():
    data = DATA.assign(g=DATA["g"].mask(DATA["y"].isna() & (DATA.index < 40), "lost"))
    fit = quiet_fit("y ~ g + z", data)
    assert unreported(fit) == {"g[T.lost]": "not identified"}
    assert np.isnan(fit.mean(over="all")["estimate"])
    assert unreported(quiet_fit("y ~ g + z | shadow(z) | method(pseudo)", data)) == {"g[T.lost]": "not identified"}
    with pytest.raises(ms.FitError, match="no outcome is observed where it is lost"):
        ms.fit("y ~ g + z | propensity(g)", data)


@pytest.mark.parametrize("method", ["complete_case", "el", "gmm"])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_separation_in_the_outcome(method, scale):
    data = BINARY.assign(sure=scale * ((BINARY["y"] != 0) & (BINARY.index < 60)))
    with pytest.warns(ms.ModelspecWarning, match="Unbounded: sure, because the objective keeps rising"):
        fit = ms.fit(f"y ~ u + z + sure | {METHODS[method]} ", data)
    assert unreported(fit) == {"sure": "unbounded"}
    rest = ms.fit("y ~ u + z", data[data["sure"] == 0])
    np.testing.assert_allclose(fit.coef[:3], rest.coef, atol=1e-6 if method == "complete_case" else 0.15)


def test_complete_separation_reports_nothing():
    data = BINARY.assign(y=BINARY["y"] * 0 + (BINARY["u"] > 0.2))
    assert set(statuses(quiet_fit("y ~ u + z", data)).values()) == {"unbounded"}


@pytest.mark.parametrize("clauses", ["propensity(u + sure)", "propensity(u + sure) | method(el)", "shadow(z)"])
def test_separation_in_the_propensity(clauses):
    data = DATA.assign(sure=1.0 * (DATA["y"].notna() & (DATA.index < 50)))
    with pytest.warns(ms.ModelspecWarning, match=r"Unbounded: propensity\[sure\]"):
        fit = ms.fit(f"y ~ u + z + sure | {clauses}", data)
    assert unreported(fit) == {}
    weighting = fit.weighting
    assert (weighting.weights < 1 + 1e-5).sum() == data["sure"].sum()
    # One missing outcome in that group makes the coefficient finite, and should change little else.
    nearby = quiet_fit(f"y ~ u + z + sure | {clauses}", pd.concat([data, data[data["sure"] == 1][:1].assign(y=np.nan)]))
    assert ((fit.coef - nearby.coef).abs() < 0.5 * fit.se).all()
    np.testing.assert_allclose(fit.se, nearby.se, rtol=0.1)


def test_separation_in_the_nuisance():
    data = study(2, 900, binary=True).assign(z=lambda rows: np.digitize(rows["z"], [-0.5, 0.5]))
    data["b"] *= data["z"] > 0
    fit = quiet_fit("y ~ b + z | shadow(z) | nuisance(b ~ C(z))", data)
    assert set(unreported(fit, "nuisance").values()) == {"unbounded"}
    cells = quiet_fit("y ~ b + z | shadow(z) | nuisance(cells)", data)
    np.testing.assert_allclose(fit.coef, cells.coef, rtol=1e-5)
    np.testing.assert_allclose(fit.se, cells.se, rtol=1e-4)


TABLE_1 = "teacher ~ health + father | shadow(father) | nuisance(health ~ father, link=logit)"
TABLE_2 = "teacher ~ health + father + parent | shadow(parent)"


@pytest.mark.parametrize("scale", [1, 1e6])
def test_the_shadow_papers_conditional_fits(shared, scale):
    data = pd.read_csv(shared / "data" / "connecticut.csv").assign(health=lambda rows: rows["health"] * scale)
    first = quiet_fit(f"{TABLE_1} | method(conditional)", data)
    assert statuses(first) == {"Intercept": "not identified", "health": "not identified", "father": "ok"}
    assert first.coef["father"] == pytest.approx(0.5409, abs=5e-5)
    chains = [
        f"nuisance(health ~ father + parent, link={k}) | nuisance(father ~ parent, link={k})"
        for k in ("logit", "probit")
    ]
    for nuisance in ("nuisance(cells)", *chains):
        second = quiet_fit(f"{TABLE_2} | {nuisance} | method(conditional)", data)
        assert second.coef.dropna().round(3).to_dict() == {"parent": 1.406}
        assert second.params.loc["outcome", "reason"][:3].str.contains("infinity").all()


def test_a_shadow_with_no_effect_identifies_only_that():
    cells = pd.DataFrame({"y": [0, 1, np.nan] * 2, "z": [0, 0, 0, 1, 1, 1], "n": [60, 40, 30] * 2})
    fit = quiet_fit("y ~ z | shadow(z) | counts(n)", cells)
    assert statuses(fit) == {"Intercept": "not identified", "z": "weak"}
    assert fit.coef["z"] == pytest.approx(0, abs=1e-8)


def test_a_weak_shadow_makes_the_estimates_weak():
    data = DATA.assign(z=np.random.default_rng(3).normal(size=len(DATA)) + 0.06 * DATA["z"])
    with pytest.warns(ms.ModelspecWarning, match="the shadow z predicts the outcome only weakly"):
        fit = ms.fit("y ~ u + z | shadow(z) | method(pseudo)", data)
    assert "ok" not in statuses(fit).values()
    assert statuses(ms.fit("y ~ u + z | shadow(z) | propensity(u)", data))["u"] == "ok"


def test_a_shadow_is_judged_given_the_propensitys_covariates_and_beside_an_offset():
    rng = np.random.default_rng(0)
    data = DATA.assign(twin=DATA["z"] + 0.5 * rng.normal(size=len(DATA)))
    assert (
        statuses(quiet_fit("y ~ 1 | shadow(twin) | propensity(y + z) | method(selection)", data))["Intercept"] != "ok"
    )
    assert set(statuses(ms.fit("y ~ u + offset(z) | shadow(z)", data.assign(y=3 * data["y"]))).values()) == {"ok"}


def test_too_few_rows_for_the_automatic_nuisance():
    with pytest.raises(ms.DataError, match="too few rows"):
        ms.fit("y ~ u + z | shadow(z) | method(pseudo)", DATA[:15])


def test_a_binary_shadow_in_a_linear_model():
    data = study(4, 1500).assign(z=lambda rows: 1.0 * (rows["z"] > 0))
    fit = quiet_fit("y ~ u + z | shadow(z) | nuisance(z ~ u)", data)
    assert unreported(fit) == {"Intercept": "not identified", "z": "not identified"}
    assert list(fit.params.loc["derived"].index) == ["z/sigma^2"]
    assert np.isfinite(fit.test("Intercept + z/2 = 1").pvalue)
    assert np.isnan(fit.effect("z")["estimate"]).all()
    assert fit.effect("u")["estimate"].item() == pytest.approx(fit.coef["u"])


def test_a_peak_at_absurd_values_is_no_estimate():
    design = ContinuousShadow(rows=400, extra=2, family="binomial")
    fit = quiet_fit(
        f"{design.regression} | shadow(z) | nuisance(z ~ .) | method(conditional)", design(np.random.default_rng(0))
    )
    assert "absurd values" in fit.params.loc[("outcome", "Intercept"), "reason"]
    assert fit.coef.abs().max() < 3
    assert np.isfinite(fit.coef["z"])
    assert fit.params.loc[("outcome", "z"), "status"] == "weak"


@pytest.mark.parametrize("penalty", ["scad", "lasso, outcome=5"])
def test_a_penalty_may_remove_every_coefficient(penalty):
    data = BINARY.assign(noise=np.random.default_rng(0).normal(size=len(BINARY)))
    fit = ms.fit(f"y ~ 0 + noise | penalty({penalty})", data)
    assert statuses(fit) == {"noise": "zeroed"}
    assert fit.mean()["estimate"] == pytest.approx(0.5)
