"""Predictions, means, effects and sensitivity curves."""

import numpy as np
import pandas as pd
import pytest
from samples import METHODS, quiet_fit, study

import modelspec as ms

DATA, BINARY = study(), study(1, binary=True)


def test_new_data_is_encoded_as_the_fit_learned():
    fit = quiet_fit("y ~ scale(u) + bs(z, df=4) + g | propensity(u)", DATA)
    everyone = fit.predict()
    one_row = DATA.loc[[17], ["z", "g", "u"]]
    pd.testing.assert_frame_equal(fit.predict(one_row), everyone.loc[[17]])
    with pytest.raises(ms.DataError, match=r"`g`.*'d'"):
        fit.predict(one_row.assign(g="d"))


@pytest.mark.parametrize("method", ["pseudo", "et"])
def test_the_mean_and_effects_are_averages_of_predictions_over_all_rows(method):
    fit = quiet_fit(f"y ~ u + b + z | {METHODS[method]}", BINARY)
    assert fit.mean()["estimate"] == pytest.approx(fit.predict(BINARY)["estimate"].mean())
    low, high = (fit.predict(BINARY.assign(b=value))["estimate"].mean() for value in (0, 1))
    expected = {"difference": high - low, "ratio": high / low, "odds_ratio": high * (1 - low) / (low * (1 - high))}
    for kind, value in expected.items():
        assert fit.effect("b", kind).loc["b: 1 vs 0", "estimate"] == pytest.approx(value)


@pytest.mark.parametrize("method", ["pseudo", "et"])
def test_the_means_error_is_its_derivative_in_the_weights(method):
    data, formula = BINARY[:150], f"y ~ u + b + z | {METHODS[method]} | weights(w) | cluster(site)"
    data = data.assign(w=1.0, site=data.index % 6)
    mean = quiet_fit(formula, data, vcov="robust").mean()
    nudged = [quiet_fit(formula, data.assign(w=1 + 1e-4 * (data["site"] == site))).mean() for site in range(6)]
    slopes = (np.array([each["estimate"] for each in nudged]) - mean["estimate"]) / 1e-4
    assert mean["se"] == pytest.approx(np.sqrt(6 / 5 * slopes @ slopes), rel=5e-3)


def test_effects_of_levels_transforms_and_chosen_values():
    data = DATA.assign(dose=np.exp(DATA["u"]))
    fit = ms.fit("y ~ g + log(dose)", data, vcov="model")
    np.testing.assert_allclose(fit.effect("g")[["estimate", "se"]], fit.params.loc["outcome"].iloc[1:3, :2])
    assert list(fit.effect("g", values=("c", "b")).index) == ["g: b vs c"]
    slope = fit.coef["log(dose)"]
    assert fit.effect("dose", values=(1, 2))["estimate"].item() == pytest.approx(slope * np.log(2))
    assert fit.effect("dose", over="all")["estimate"].item() == pytest.approx(slope * (1 / data["dose"]).mean())


def test_a_sensitivity_curve_is_the_fit_with_that_offset():
    fit = ms.fit("y ~ u + z | propensity(u + z)", study(rows=20_000))
    curve = fit.sensitivity("Intercept", values=[0, 0.6]).curve.set_index("value")
    assert curve.loc[0, "estimate"] == fit.coef["Intercept"]
    full = ms.fit("y ~ u + z", study(rows=20_000).assign(y=lambda rows: rows["proxy"])).coef["Intercept"]
    assert curve.loc[0.6, "lower"] < full < curve.loc[0.6, "upper"] < curve.loc[0, "lower"]


def test_at_the_tipping_point_the_interval_touches_zero():
    fit = ms.fit("y ~ u + b + z | propensity(u + z)", DATA)
    sensitivity = fit.sensitivity("Intercept", values=np.linspace(-1, 2, 7))
    assert sensitivity.parameter == "delta"
    at = fit.sensitivity("Intercept", values=[sensitivity.tipping_point]).curve.iloc[0]
    assert min(abs(at["lower"]), abs(at["upper"])) < 0.01 * at["se"]
    assert fit.sensitivity("z").tipping_point is None


def test_a_tipping_point_is_found_short_of_values_that_have_no_fit():
    fit = ms.fit("y ~ u + z | shadow(z)", study(rows=2000, binary=True))
    sensitivity = fit.sensitivity("Intercept", values=[-9, 9])
    assert sensitivity.curve["estimate"].isna().all()
    at = fit.sensitivity("Intercept", values=[sensitivity.tipping_point]).curve.iloc[0]
    assert min(abs(at["lower"]), abs(at["upper"])) < 0.01 * at["se"]


def test_a_table_gives_only_the_range_that_has_a_fit():
    compared = ms.compare({"a": "y ~ u + z | shadow(z) | method(et)"}, study(rows=2000, binary=True), sensitivity="z")
    values, solved = compared.sensitivity["value"], compared.sensitivity.dropna(subset="estimate")["value"]
    assert len(solved) < len(values)
    assert f"{solved.min():.3g} to {solved.max():.3g}" in str(compared)


def test_a_curve_ends_where_the_solution_does(shared):
    fit = ms.fit("teacher ~ health + father | shadow(father)", shared / "data" / "connecticut.csv")
    assert fit.sensitivity("father", values=[-1, 1]).curve["estimate"].isna().all()
    assert fit.sensitivity("Intercept").curve["estimate"].count() >= 9


def test_the_offset_cancels_in_the_conditional_likelihood():
    curve = quiet_fit(f"y ~ u + b + z | {METHODS['conditional']}", DATA).sensitivity("u").curve
    assert curve["estimate"].nunique() == 1


FIT = ms.fit("y ~ u + g + z | propensity(u)", DATA)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.effect("b"), "`b` is not a column of the regression"),
        (lambda: FIT.effect("u", "odds_ratio"), "needs a binary outcome"),
        (lambda: FIT.effect("u", "ratio", (-9, 0)), "means above zero"),
        (lambda: FIT.effect("u", values=[1]), "must be a pair"),
        (lambda: FIT.effect("u", values=["a", "b"]), "must be a number, not 'a'"),
        (lambda: FIT.effect("g", values=["a", "x"]), "must be one of a, b"),
        (lambda: ms.fit("y ~ u + I(u > 0)", DATA).effect("u"), "jumps or is infinitely steep in `u`"),
        (lambda: ms.fit("y ~ sqrt(x)", DATA.assign(x=DATA["u"].clip(0))).effect("x"), "no average slope"),
        (lambda: FIT.mean(over="some"), "over must be 'all' or 'observed'"),
        (lambda: FIT.sensitivity("u", values=["a"]), "must be numbers"),
        (lambda: FIT.sensitivity("u", values=[]), "from 1 to 1,000 finite numbers"),
        (lambda: ms.fit("y ~ u", DATA).sensitivity("u"), r"no sensitivity analysis.*propensity\(\.\.\.\)"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ms.UsageError, match=message):
        call()


def test_a_removed_term_has_no_effect_and_no_interval():
    effect = ms.fit("y ~ u + g + z | penalty(scad)", DATA).effect("g")
    assert (effect["estimate"] == 0).all()
    assert effect.drop(columns="estimate").isna().all(axis=None)


def test_each_departure_has_the_mean_that_it_implies_for_nonrespondents():
    fit = ms.fit("y ~ u + z | propensity(u + z) | method(et)", DATA)
    curve, seen = fit.sensitivity(mean=True, values=[-0.5, 0, 0.5]).curve, DATA["y"].notna().mean()
    np.testing.assert_allclose(curve["estimate"], seen * DATA["y"].mean() + (1 - seen) * curve["nonrespondents"])
    np.testing.assert_allclose(curve.iloc[1, 1:5], fit.mean())
    assert curve["nonrespondents"].is_monotonic_decreasing


@pytest.mark.parametrize("costly", [False, True])
def test_the_default_range_reaches_a_tipping_point_or_the_end_of_the_outcomes_range(costly, monkeypatch):
    if costly:
        monkeypatch.setattr("modelspec.inference.effects.sensitivity._COSTLY", 0)
    fit = ms.fit("y ~ u + z | propensity(u + z)", study(rows=1500, binary=True))
    traced = fit.sensitivity(mean=True, null=0.66)
    below, above = traced.tipping_points
    assert below < -2.1
    assert above is None
    assert fit.sensitivity(mean=True, values=[below]).curve["upper"].item() == pytest.approx(0.66, abs=1e-4)
    assert traced.curve["nonrespondents"].iloc[-1] < 0.01
    assert f"comes to hold 0.66 at delta = {below:.3g}" in traced.conclusion
    assert "No possible positive delta" in " ".join(str(traced).split())


def test_a_ratio_is_traced_against_one():
    fit = ms.fit("y ~ u + b + z | propensity(u + z)", study(rows=1500, binary=True))
    traced = fit.sensitivity(effect="b", kind="odds_ratio", values=[0])
    np.testing.assert_allclose(traced.curve.iloc[0, 1:5], fit.effect("b", "odds_ratio").iloc[0, :4])
    assert traced.null == 1
    with pytest.raises(ms.UsageError, match="Choose one, as contrast="):
        FIT.sensitivity(effect="g")
    with pytest.raises(ms.UsageError, match="Name one thing"):
        FIT.sensitivity("u", mean=True)
