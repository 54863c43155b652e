"""Answers by subgroup, quantiles and adjusted means, where outcomes are missing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from samples import METHODS, quiet_fit, study
from scipy import special, stats

import modelspec as ms
from modelspec.inference.effects.quantiles import _distribution, _Modelled

DATA = study(rows=600)
FIT = ms.fit("y ~ u * b + z | propensity(u + z)", DATA)


def regions(rows, seed=0):
    """A group that shifts the outcome and is tied to the covariate, which decides who responds."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    g = (rng.random(rows) < special.expit(2 * x)).astype(int)
    full = x + 2 * g + rng.normal(size=rows)
    seen = rng.random(rows) < special.expit(0.5 + x)
    return pd.DataFrame({"x": x, "g": g, "full": full, "y": np.where(seen, full, np.nan)})


@pytest.mark.parametrize("clause", ["propensity(x)", "method(ipw)", "method(aipw)"])
def test_a_group_outside_the_regression_gets_its_own_mean_and_median(clause):
    data = regions(20_000)
    fit, truth = ms.fit(f"y ~ x | {clause}", data), data.groupby("g")["full"]
    np.testing.assert_allclose(fit.mean(by="g")["estimate"], truth.mean(), atol=0.05)
    np.testing.assert_allclose(fit.quantile(0.5, by="g")["estimate"], truth.median(), atol=0.05)
    assert abs(fit.predict()["estimate"].groupby(data["g"]).mean() - truth.mean()).min() > 0.5


def test_complete_cases_are_weighted_to_stand_for_all_rows():
    data = regions(20_000)
    fit, truth = ms.fit("y ~ x", data), data.groupby("g")
    np.testing.assert_allclose(fit.mean(by="g")["estimate"], truth["y"].mean())
    np.testing.assert_allclose(fit.mean(by="g", over="all")["estimate"], truth["full"].mean(), atol=0.05)
    assert fit.quantile(over="all")["estimate"].item() == pytest.approx(data["full"].median(), abs=0.05)


@pytest.mark.parametrize("method", ["complete_case", "pseudo", "et", "selection", "auxiliary"])
@pytest.mark.parametrize("by", ["b", "g"])
def test_the_linearization_is_the_derivative_of_a_refit(method, by):
    fit = quiet_fit(f"y ~ u + b + z | {METHODS[method]}", DATA)
    margins, estimate = fit._margins("all", by=by), fit._estimate
    weights = margins.weights
    move = weights * np.random.default_rng(0).normal(size=len(weights))
    move = 1e-4 * (move - weights * move.sum())

    def statistics(at):
        return [at.mean(at.targets[0][1], 1), _distribution(at, 0).below(0.3)]

    points = estimate.estimator.refit(np.array([weights + move, weights - move]), np.tile(estimate.point, (2, 1)))
    above, below = (
        np.array([each.value for each in statistics(margins.replicate(point, weights + sign * move))])
        for sign, point in zip((1, -1), points.main.point, strict=True)
    )
    linear = [
        move @ (estimate.influence((each.gradient @ estimate.jacobian + each.reweighted)[None])[:, 0] + each.by_cell)
        for each in statistics(margins)
    ]
    np.testing.assert_allclose(linear, (above - below) / 2, rtol=2e-3)


def test_rows_that_merged_across_groups_have_the_errors_of_rows_that_did_not():
    data = study(binary=True).assign(tiny=np.arange(400) * 1e-12 + 1)
    merged, apart = (ms.fit(f"y ~ b | propensity(b){more}", data, vcov="robust") for more in ("", " | weights(tiny)"))
    assert len(merged.model.design.counts) == 6
    np.testing.assert_allclose(merged.mean(by="g"), apart.mean(by="g"), rtol=1e-6)
    boot = merged.bootstrap(400, seed=1, workers=1).mean(by="g")
    np.testing.assert_allclose(boot["se"], merged.mean(by="g")["se"], rtol=0.12)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "poisson", "negbinomial"])
def test_a_likelihoods_quantile_is_that_of_its_distribution(family):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 300)
    y = rng.gamma(3, 2 + x) if family in ("gaussian", "gamma") else rng.negative_binomial(4, 0.3 - 0.1 * x)
    data = pd.DataFrame({"x": x, "y": np.where(rng.random(300) < 0.8, y, np.nan)})
    fit = ms.fit(f"y ~ x | family({family})", data)
    margins, mean, other = fit._margins("all", by="x"), data["y"][x == 1].mean(), fit.params["estimate"].iloc[-1]
    law = {
        "gaussian": lambda: stats.norm(mean, other),
        "gamma": lambda: stats.gamma(other, scale=mean / other),
        "poisson": lambda: stats.poisson(mean),
        "negbinomial": lambda: stats.nbinom(1 / other, 1 / (1 + other * mean)),
    }[family]()
    modelled = _Modelled(margins, 1)
    np.testing.assert_allclose([modelled.quantile(q) for q in (0.1, 0.5, 0.9)], law.ppf([0.1, 0.5, 0.9]), rtol=1e-6)


def test_custom_moments_have_the_quantiles_of_their_weights():
    def centred(theta, y, _):
        return y - theta

    own = ms.fit("y ~ 1 | propensity(u + z)", DATA, moments=ms.Moments(centred, {"mean": 0.0}))
    np.testing.assert_allclose(own.quantile(by="g"), ms.fit("y ~ 1 | propensity(u + z)", DATA).quantile(by="g"))


def test_a_calibration_that_a_few_rows_carry_is_refused():
    fit = quiet_fit("y ~ u + b + z | method(heckman) | propensity(u + b + z + proxy)", study(rows=800))
    with pytest.raises(ms.UsageError, match="Only extreme weights"):
        fit.mean(by="g")


def test_a_heaped_outcomes_interval_reaches_the_value_below():
    data = pd.DataFrame({"y": np.repeat([1.0, 2, 3, 4], [90, 105, 150, 55]), "x": np.arange(400) % 7})
    assert ms.fit("y ~ x", data).quantile()[["estimate", "lower", "upper"]].iloc[0].tolist() == [3, 2, 3]


def test_effects_by_group_are_the_interaction():
    table, coef = FIT.effect("u", by="b"), FIT.coef
    assert (table.index.name, table.index.tolist()) == ("b", [0, 1])
    np.testing.assert_allclose(table["estimate"], [coef["u"], coef["u"] + coef["u:b"]])
    assert table.attrs["test"].pvalue == pytest.approx(FIT.params.loc[("outcome", "u:b"), "pvalue"])
    assert FIT.effect("u", by="b", differences=True).loc["1 vs 0", "se"] == pytest.approx(FIT.se["u:b"])


def test_an_effect_that_the_model_holds_equal_has_no_test():
    table = FIT.effect("z", by="g")
    assert table.attrs["test"] is None
    assert "no interaction of z and g" in str(table)
    assert FIT.effect("z", by="g", differences=True)["pvalue"].isna().all()


def test_adjusted_means_differ_by_the_effect():
    table = FIT.adjusted_means("b")
    assert table["estimate"].diff().iloc[1] == pytest.approx(FIT.effect("b")["estimate"].item())
    assert table.loc[1, "estimate"] == pytest.approx(FIT.predict(DATA.assign(b=1))["estimate"].mean())
    assert FIT.adjusted_means("u", [0, 1.5], by="g").index.tolist()[:2] == [("a", 0), ("a", 1.5)]


def test_a_group_with_no_outcome_has_no_answer_and_a_row_with_no_group_is_in_none():
    data = DATA.assign(g=DATA["g"].where(DATA["y"].notna(), "silent").where(DATA.index > 9))
    fit = ms.fit("y ~ u + z | propensity(u + z)", data)
    for table in (fit.mean(by="g"), fit.quantile(by="g")):
        assert table.isna().all(axis="columns").tolist() == [False, False, False, True]
    assert fit.mean(by="g").attrs["test"].df == 2


def test_the_bootstrap_repeats_each_answer_in_each_replicate():
    boot = FIT.bootstrap(120, seed=3, workers=1)
    np.testing.assert_allclose(boot.effect("z")[["lower", "upper"]], boot.interval().loc[["z"]])
    for name, options in {"mean": {"by": "g"}, "adjusted_means": {"column": "b"}, "quantile": {"by": "b"}}.items():
        ours, theirs = (getattr(each, name)(**options) for each in (boot, FIT))
        pd.testing.assert_series_equal(ours["estimate"], theirs["estimate"])
        np.testing.assert_allclose(ours["se"], theirs["se"], rtol=0.35)
    with pytest.raises(ms.UsageError, match="pickled bootstrap holds no data"):
        pickle.loads(pickle.dumps(boot)).mean()


def test_the_bootstrap_draws_each_replicates_weights_again():
    boot = ms.fit("proxy ~ b", DATA).bootstrap(40, seed=3, workers=1)
    np.testing.assert_allclose(boot.mean(by="b").loc[0, ["lower", "upper"]], boot.interval().loc["Intercept"])


def test_ordered_categories_have_shares_and_effects():
    data = DATA.assign(y=np.digitize(DATA["proxy"], [-1, 0, 1.5]))
    fit = ms.fit("y ~ u + b | family(ordinal)", data)
    cuts, predictor = fit.params.loc["thresholds", "estimate"].to_numpy(), (data[["u", "b"]] @ fit.coef).to_numpy()
    chances = np.diff(special.expit(cuts - predictor[:, None]), prepend=0, append=1)
    np.testing.assert_allclose(fit.predict(data)["estimate"].unstack(), chances)
    np.testing.assert_allclose(fit.mean()["estimate"], chances.mean(axis=0))
    np.testing.assert_allclose(fit.mean()["se"], np.sqrt(chances.mean(0) * (1 - chances.mean(0)) / 600), rtol=0.05)
    shares = fit.mean(by="g")
    np.testing.assert_allclose(shares["estimate"].unstack(), pd.crosstab(data["g"], data["y"], normalize="index"))
    assert shares.attrs["test"].df == 6
    moved = fit.predict(data.assign(u=data["u"] + 1e-6))["estimate"].unstack().mean()
    np.testing.assert_allclose(fit.effect("u")["estimate"], (moved - chances.mean(axis=0)) / 1e-6, atol=1e-5)


def test_answers_under_trials_are_shares():
    rng = np.random.default_rng(0)
    data = DATA.assign(n=rng.integers(1, 9, 600)).assign(y=lambda rows: rng.binomial(rows["n"], 0.3))
    fit = ms.fit("y ~ b | trials(n)", data)
    assert fit.mean().attrs["measure"] == "mean share of y out of n"
    np.testing.assert_allclose(fit.mean(by="g")["estimate"], (data["y"] / data["n"]).groupby(data["g"]).mean())
    assert fit.effect("b", "odds_ratio")["estimate"].item() == pytest.approx(np.exp(fit.coef["b"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.mean(by="y"), "is the outcome"),
        (lambda: FIT.mean(by="proxy"), "1 to 200 values, but `proxy` has 600"),
        (lambda: FIT.mean(by=["b", "g"]), "name of one column"),
        (lambda: FIT.mean(by="gg"), "`gg`"),
        (lambda: FIT.mean(differences=True), "Differences need by="),
        (lambda: FIT.quantile(50), "between 0 and 1"),
        (lambda: FIT.quantile([]), "between 0 and 1"),
        (lambda: FIT.adjusted_means("u"), "is continuous"),
        (lambda: ms.fit("b ~ u", DATA).quantile(), "is in categories"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ms.ModelspecError, match=message):
        call()
