"""`ipw` with a shadow, which is what `shadow(z)` alone means."""

import numpy as np
import pandas as pd
import pytensor
import pytest
from samples import quiet_fit, statuses, study
from scipy.special import expit

import modelspec as ms
from modelspec.report.plots.weighting import plot_responding
from modelspec.results.supplements import Supplement

FORMULA = "y ~ u + b + z | shadow(z)"
DATA = study(rows=600)


@pytest.fixture(scope="module")
def fit():
    return ms.fit(FORMULA, DATA)


@pytest.fixture(scope="module")
def complete():
    """Outcomes of every kind, and who responds: those with a middling outcome, which no logistic line can fit."""
    rng = np.random.default_rng(0)
    z, u = rng.normal(size=(2, 6000))
    y = 0.5 * u + 1.5 * z + rng.normal(size=len(z))
    columns = {"y": y, "binary": (y > 1) * 1.0, "count": np.floor(np.exp(y / 2)), "grade": np.digitize(y, [-2, 0, 2])}
    data = pd.DataFrame(columns | {"u": u, "z": z, "third": pd.qcut(z, 3, labels=list("abc")), "n": 3})
    return data.assign(other=y + 2 * rng.normal(size=len(z)), w=rng.uniform(1, 3, len(z))), rng.random(len(z))


@pytest.mark.parametrize(
    ("regression", "shadows"),
    [
        ("y ~ u + z", "z"),
        ("y ~ u", "z, other"),
        ("y ~ u + third", "third"),
        ("y ~ u | weights(w)", "z"),
        ("binary ~ u", "z"),
        ("count ~ u | family(poisson)", "z"),
        ("grade ~ u | family(ordinal)", "z"),
        ("grade ~ u | trials(n)", "z"),
    ],
)
def test_it_recovers_the_full_data_fit(complete, regression, shadows):
    (data, draws), name = complete, regression.split()[0]
    seen = draws < expit(0.8 - 4 * (data[name].rank(pct=True) - 0.5) + 0.3 * data["u"])
    partial, truth = data.assign(**{name: data[name].where(seen)}), ms.fit(regression, data).params["estimate"]
    found, naive = (ms.fit(each, partial).params for each in (f"{regression} | shadow({shadows})", regression))
    shared = found.index.intersection(truth.index)
    errors = [((each["estimate"] - truth)[shared] / found["se"][shared]).abs().max() for each in (found, naive)]
    assert errors[0] < 2.5 < errors[1]


def test_the_table_follows_a_chance_that_falls_in_both_tails(complete):
    data, draws = complete
    chance = 0.9 - 2.4 * (data["y"].rank(pct=True) - 0.5) ** 2
    table = ms.fit("y ~ u + z | shadow(z)", data.assign(y=data["y"].where(draws < chance))).weighting.by_outcome
    truth = np.interp(table["outcome"], np.sort(data["y"]), chance[np.argsort(data["y"])])
    np.testing.assert_allclose(table["chance"], truth, atol=0.1)
    assert table["share"] @ table["chance"] == pytest.approx((draws < chance).mean())
    line = plot_responding(Supplement("responding", "By y", table)).axes[0].lines[-1]
    np.testing.assert_array_equal(line.get_ydata(), table["chance"])


def test_programs_written_for_tilting_still_run(fit):
    assert (fit.method, fit.roots, fit.overidentification) == ("ipw", None, None)
    assert ms.Model(fit.formula, DATA).formula == fit.formula
    np.testing.assert_allclose(fit.weighting.balance.loc[["u", "b"], "after"], 0, atol=1e-8)
    ours, theirs = (each.params.loc["propensity"] for each in (fit, ms.fit(f"{FORMULA} | method(et)", DATA)))
    assert ((ours["estimate"][theirs.index] - theirs["estimate"]).abs() < 1.5 * theirs["se"]).all()
    np.testing.assert_allclose(ms.fit(FORMULA, DATA, vcov="model").se, ms.fit(FORMULA, DATA, vcov="robust").se, 1e-4)


def test_the_graph_is_highest_at_the_estimate(fit):
    graph = ms.Model(FORMULA, DATA).graph()
    value = pytensor.function(list(graph.parameters.values()), graph.objective, mode="FAST_COMPILE")
    outcome, propensity = (fit.params.loc[block, "estimate"].to_numpy() for block in graph.parameters)
    assert value(outcome, propensity) == pytest.approx(0, abs=1e-12)
    assert value(outcome + 0.1, propensity) < -1e-3


def test_what_the_ridge_hides_reaches_errors_tests_and_draws(fit):
    # The shadow says little of this term, so nearly all its variance is the prior's, which no resample shows.
    term = ("propensity", "score(y)")
    estimate, row = fit._estimate, fit.params.index.get_loc(term)
    sampled = estimate.sampling.covariance(estimate.influence(estimate.jacobian[[row]])).item() ** 0.5
    assert sampled < fit.params.loc[term, "se"] / 2
    spread = fit.bootstrap(300, seed=1, workers=1, progress=False).replicates.draws.std()
    np.testing.assert_allclose(spread[[term, ("outcome", "z")]], fit.params["se"][[term, ("outcome", "z")]], rtol=0.2)
    assert ((fit.interval(kind="ratio") - fit.interval()).abs().max(axis=1) < 0.2 * fit.se).all()
    mean = ms.fit("y ~ 1 | shadow(z)", DATA)
    assert mean.mean()["se"] == pytest.approx(mean.se.iloc[0])


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_written_propensity_is_near_tilting(link):
    ours, theirs = (
        ms.fit(f"{FORMULA} | propensity(y + u + b, link={link}) | method({each})", DATA) for each in ("ipw", "et")
    )
    assert ours.params.index.equals(theirs.params.index)
    assert ((ours.params["estimate"] - theirs.params["estimate"]).abs() < 0.5 * theirs.params["se"]).all()


def test_the_true_departure_removes_the_bias(complete):
    data, draws = complete
    partial = data.assign(y=data["y"].where(draws < expit(1 + 0.3 * data["y"] + 0.6 * data["z"])))
    curve = ms.fit("y ~ u + z | shadow(z)", partial).sensitivity("Intercept", values=[0, 0.6]).curve
    assert ((curve["estimate"].abs() / curve["se"]) > 3).tolist() == [True, False]


def test_the_ridge_never_stands_in_for_a_shadow(complete):
    noise = DATA.assign(z=np.random.default_rng(5).normal(size=len(DATA)))
    assert set(statuses(quiet_fit(FORMULA, noise)).values()) == {"weak"}
    data, draws = complete
    partial = data.assign(binary=data["binary"].where(draws < expit(0.5 + data["other"])))
    assert "no plausible effect" in quiet_fit("binary ~ u | shadow(other)", partial).params["reason"].iloc[0]
    with pytest.raises(ms.FitError, match="can identify 1 of the propensity's 2 terms"):
        ms.fit("y ~ 1 | shadow(b) | propensity(poly(y, 2)) | method(ipw)", DATA)


def test_a_level_with_no_outcome_is_named():
    lost = DATA.assign(g=DATA["g"].mask(DATA["y"].isna() & (DATA.index < 40), "lost"))
    with pytest.raises(ms.FitError, match="No outcome is observed where g is lost"):
        ms.fit("y ~ g + z | shadow(z)", lost)


def test_counts_and_the_scale_of_weights_change_nothing(fit):
    twice = ms.fit(FORMULA, pd.concat([DATA, DATA])).params
    pd.testing.assert_frame_equal(ms.fit(f"{FORMULA} | counts(n)", DATA.assign(n=2)).params, twice, rtol=1e-6)
    np.testing.assert_allclose(ms.fit(f"{FORMULA} | weights(w)", DATA.assign(w=1e3)).coef, fit.coef, rtol=1e-6)


def test_a_wide_regression_curves_only_the_covariates_that_matter():
    noise = pd.DataFrame(np.random.default_rng(2).normal(size=(len(DATA), 20))).add_prefix("x")
    terms = quiet_fit('y ~ cols("x*") + u + z | shadow(z)', DATA.join(noise)).params.loc["propensity"].index
    assert "rank(u)^2" in terms
    assert terms.str.fullmatch(r"rank\((x\d+|u)\)\^2").sum() <= 8


def test_the_women_who_would_not_give_their_weight(shared):
    data = pd.read_csv(shared / "data" / "nhanes_women.csv")
    fit = ms.fit("weight_kg ~ age + education | shadow(arm_cm)", data)
    odds = 1 / fit.weighting.propensities - 1
    assert np.average(data["weight_kg"][odds.index], weights=odds) == pytest.approx(80.7, abs=2)


@pytest.mark.parametrize("term", ["one", "I(1 - b)", "I(3 * u - 0.7)"])
def test_a_redundant_term_in_the_propensity_changes_nothing(term):
    plain, padded = (
        quiet_fit(f"{FORMULA} | propensity(y + u + b{more}) | method(ipw)", DATA.assign(one=7.3))
        for more in ("", f" + {term}")
    )
    np.testing.assert_allclose([padded.coef, padded.se], [plain.coef, plain.se], rtol=1e-6)
