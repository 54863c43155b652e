import numpy as np
import pandas as pd
import pytest
from samples import METHODS, quiet_fit, study
from scipy import stats

import modelspec as ms

DATA = study(rows=600)
TABLE_1 = "teacher ~ health + father | shadow(father) | nuisance(health ~ father, link=logit)"


@pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")
@pytest.mark.parametrize("method", METHODS)
def test_a_replicate_is_the_fit_of_its_resample(method):
    formula = f"y ~ u + b + z | {METHODS[method]}"
    fit = ms.fit(formula, DATA[:300])
    design = fit.model.design
    factors = design.sampling.resample(np.random.default_rng([5, 0]), 1)[0]
    refit = ms.fit(f"{formula} | counts(n)", DATA[:300].assign(n=factors[design.source_rows].round()))
    # The automatic nuisance keeps its bins and terms, and GMM its first step's scales.
    tolerance = {"automatic": 1.0, "gmm": 0.02}.get(method, 2e-3)
    gaps = (fit.bootstrap(2, seed=5).draws.iloc[0] - refit.coef) / fit.se
    assert list(gaps.dropna().index) == list(fit.coef.dropna().index)
    assert gaps.abs().max() < tolerance


@pytest.mark.parametrize("design", ["", "| weights(w)", "| strata(g)", "| cluster(site) | strata(g) | weights(w)"])
def test_the_draws_spread_as_the_sandwich_says(design):
    rng = np.random.default_rng(0)
    site = rng.integers(0, 25, len(DATA))
    data = DATA.assign(site=site, w=rng.uniform(0.3, 3, len(DATA)), y=DATA["y"] + rng.normal(size=25)[site])
    fit = ms.fit(f"y ~ u + z {design}", data)
    np.testing.assert_allclose(fit.bootstrap(1500, seed=1).draws.std(), fit.se, rtol=0.07)


def test_a_seed_gives_the_same_draws_with_any_number_of_workers():
    fit = ms.fit("y ~ u + b + z | shadow(z)", DATA)
    one, two = (fit.bootstrap(300, seed=3, workers=workers) for workers in (1, 2))
    pd.testing.assert_frame_equal(one.draws, two.draws, check_exact=True)
    assert not one.draws.equals(fit.bootstrap(300, seed=4).draws)
    unseeded = fit.bootstrap(5)
    pd.testing.assert_frame_equal(unseeded.draws, fit.bootstrap(5, seed=unseeded.seed).draws)


def test_a_replicate_that_loses_a_rare_level_keeps_its_other_coefficients():
    data = DATA.assign(g=DATA["g"].mask(DATA.index.isin(DATA.dropna().index[:2]), "rare"))
    with pytest.warns(ms.ModelspecWarning, match=r"some have no finite estimate: \d+ not identified"):
        boot = quiet_fit("y ~ g + z", data).bootstrap(400, seed=1)
    lost = boot.status == "not identified"
    assert lost.mean() == pytest.approx(np.exp(-2), abs=0.05)
    assert boot.draws["g[T.rare]"].isna().equals(lost)
    assert boot.draws.drop(columns="g[T.rare]").notna().all(axis=None)


def test_unbounded_draws_are_ranked_as_infinite():
    cells = pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": [30, 30, 2, 30]})
    with pytest.warns(ms.ModelspecWarning, match="unbounded"):
        boot = ms.fit("y ~ x | counts(n)", cells).bootstrap(1000, seed=1)
    assert np.isposinf(boot.draws["x"]).equals(boot.status == "unbounded")
    assert boot.interval().loc["x", "upper"] == np.inf
    assert np.isfinite(boot.interval(0.5)).all(axis=None)
    assert np.isfinite(boot.bias_corrected).all()


def test_table_1(shared):
    with pytest.warns(ms.ModelspecWarning, match="unbounded"):
        boot = ms.fit(TABLE_1, shared / "data" / "connecticut.csv").bootstrap(5000, seed=1)
    assert (boot.status == "unbounded").mean() == pytest.approx(0.03, abs=0.01)
    limits = boot.interval()
    np.testing.assert_allclose(limits.loc["father"], [0.23, 0.85], atol=0.02)
    np.testing.assert_allclose(limits.loc["Intercept"], [-2.0, 1.5], atol=0.25)


def test_bca_and_the_bias_correction_on_a_skewed_mean():
    values = np.random.default_rng(0).lognormal(size=40)
    fit = ms.fit("y ~ 1 | family(gamma)", pd.DataFrame({"y": values}))
    boot = fit.bootstrap(8000, seed=1)
    theirs = stats.bootstrap([values], np.mean, n_resamples=20000, rng=0).confidence_interval
    np.testing.assert_allclose(np.exp(boot.interval(kind="bca").iloc[0]), theirs, rtol=0.02)
    # The log of a mean is biased down by half its variance.
    assert (boot.bias_corrected - fit.coef).item() == pytest.approx(fit.se.item() ** 2 / 2, rel=0.5)


def test_replicates_with_no_root_are_counted(shared):
    fit = ms.fit("teacher ~ health + father | shadow(father) | method(et)", shared / "data" / "connecticut.csv")
    with pytest.warns(ms.ModelspecWarning, match=r"\d+ no root"):
        boot = fit.bootstrap(200, seed=1)
    assert boot.draws.isna().all(axis="columns").equals(boot.status == "no root")


def test_the_selection_can_be_repeated():
    fit = quiet_fit("y ~ u + g + z | penalty(scad)", DATA)
    boot = fit.bootstrap(12, seed=1, reselect=True)
    assert boot.kept["outcome", "z"] == 1
    assert boot.kept["outcome", "g"] == (boot.draws["g[T.b]"] != 0).mean() < 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicates": 1}, "replicates must be a whole number from 2 to 1,000,000, not 1"),
        ({"replicates": 10**9}, "from 2 to 1,000,000"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"workers": 0}, "workers must be a whole number"),
        ({"reselect": True}, "no penalty"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ms.UsageError, match=message):
        ms.fit("y ~ u", DATA).bootstrap(**options)
