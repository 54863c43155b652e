"""A dominant weight or cluster hides its own variance from the sandwich."""

import numpy as np
import pandas as pd
import pytest
from samples import METHODS, quiet_fit, statuses, study

import modelspec as ms

DATA = study(outcome_effect=0.0)
SEEN, UNSEEN = DATA["y"].first_valid_index(), DATA["y"].isna().idxmax()


def one_weight(row, weight, data=DATA):
    return data.assign(w=np.where(data.index == row, weight, 1.0))


@pytest.mark.parametrize("design", ["", "| strata(s)", "| cluster(k)", "| cluster(k) | strata(s)"])
def test_the_share_is_the_expected_sandwich_over_the_variance(design):
    """For least squares both are exact sums over the independent sources of noise, each tried as an outcome."""
    rng, rows = np.random.default_rng(0), 16
    k = np.arange(rows) // 2
    data = pd.DataFrame({"x": rng.normal(size=rows), "w": rng.uniform(1, 2, rows), "k": k, "s": k // 2})
    data.loc[0, "w"] = 8.0
    sources = np.eye(rows)
    if "cluster" in design:
        sources = np.r_[0.8**0.5 * sources, 0.2**0.5 * (k == np.arange(8)[:, None])]
    fits = [quiet_fit(f"y ~ x | weights(w) {design}", data.assign(y=each + data["x"])) for each in sources]
    estimates = [fit._estimate for fit in fits]
    seen = sum(each.errors(each.jacobian[:2]) ** 2 for each in estimates)
    variance = sum((each.values[:2] - [0, 1]) ** 2 for each in estimates)
    np.testing.assert_allclose(estimates[0].retained(np.eye(3)[:2]), seen / variance, rtol=0.01)


@pytest.mark.parametrize("method", ["complete_case", "pseudo", "conditional", "selection", "auxiliary"])
def test_one_dominant_weight(method):
    fit = quiet_fit(f"y ~ u + b + z | {METHODS[method]} | weights(w)", one_weight(SEEN, 999.0))
    assert "weak" in statuses(fit).values()
    assert np.isnan(fit.mean()["se"])


def test_intervals_cover_or_are_weak_under_one_dominant_weight():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.normal(size=300), "y": rng.normal(size=300)})
        table = quiet_fit("y ~ x | weights(w)", one_weight(0, 999.0, data)).params.loc["outcome"]
        assert ((table["status"] == "weak") | (table["lower"] * table["upper"] < 0)).all()


def test_a_dominant_weight_with_no_outcome_dominates_only_averages_over_all_rows():
    fit = ms.fit(
        "y ~ z | weights(w)", one_weight(UNSEEN, 3000.0, DATA.assign(z=DATA["z"].mask(DATA.index == UNSEEN, 2)))
    )
    assert set(statuses(fit).values()) == {"ok"}
    assert fit.mean()["se"] == pytest.approx(ms.fit("y ~ z", DATA).mean()["se"])
    assert np.isnan(fit.mean(over="all")["se"])
    assert fit.effect("z", over="all")["se"].item() == pytest.approx(fit.se["z"])


def test_a_dominant_cluster_makes_the_mean_weak_and_widens_its_interval():
    data = DATA.dropna().assign(k=lambda rows: np.maximum(np.arange(len(rows)) - 90, 0) // 5)
    fit = quiet_fit("y ~ 1 | cluster(k)", data)
    assert statuses(fit)["Intercept"] == "weak"
    with pytest.warns(ms.ModelspecWarning, match="A few rows or clusters decide the mean of y"):
        mean = fit.mean()
    assert mean["se"] == pytest.approx(fit.se.item())
    assert 1.2 < (mean["upper"] - mean["lower"]) / np.ptp(fit.interval().to_numpy()) < 2


@pytest.mark.parametrize("seed", range(5))
def test_skewed_survey_weights_are_ordinary(seed):
    rng = np.random.default_rng(seed)
    data = study(seed, rows=2000).assign(w=rng.lognormal(0, 1, 2000), k=np.arange(2000) % 30, s=np.arange(2000) % 15)
    for design in ("", "| cluster(k) | strata(s)"):
        assert set(statuses(ms.fit(f"y ~ u + b + z | weights(w) {design}", data)).values()) == {"ok"}


def test_a_dominant_weight_made_by_tilting():
    """One observed row far out in x stands for all the missing rows there."""
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=300), 5.0, rng.normal(5, 0.3, 150)]
    seen = np.r_[rng.random(300) < 0.9, True, np.zeros(150, dtype=bool)]
    data = pd.DataFrame({"x": x, "y": np.where(seen, x + rng.normal(size=451), np.nan)})
    fit = quiet_fit("y ~ x | propensity(x)", data)
    assert fit.weighting.weights.max() > 100
    assert statuses(fit)["x"] == "weak"
    assert np.isnan([fit.se["x"], fit.mean()["se"], fit.effect("x")["se"].item()]).all()
