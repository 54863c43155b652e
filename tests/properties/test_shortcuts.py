"""Subsample starts, Broyden's steps and threads save time, and must change no answer."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import modelspec as ms
from modelspec.estimation import protocol
from modelspec.study.designs import ContinuousShadow
from modelspec.submodels.nuisance import automatic

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")


@pytest.mark.parametrize(
    ("family", "clauses"),
    [
        ("binomial", "method(complete_case)"),
        ("gaussian", "shadow(z)"),
        ("gaussian", "shadow(z) | method(et)"),
        ("gaussian", "shadow(z) | method(pseudo)"),
        ("binomial", "propensity(u1 + z) | method(aipw)"),
        ("binomial", "propensity(y + u1) | method(selection)"),
    ],
)
def test_replicates_equal_those_of_newtons_method_alone(family, clauses, monkeypatch):
    data = ContinuousShadow(rows=4_000, family=family)(np.random.default_rng(0))
    data["rare"] = data.index.isin(data.dropna().index[:2]) * (family == "gaussian") + 0.0
    formula = f"y ~ u1 + u2 + z{' + rare' * ('pseudo' in clauses)} | {clauses}"
    quick = (fit := ms.fit(formula, data)).bootstrap(24, seed=1, workers=1)
    assert fit._estimate.sandwich.shared_inverse is not None
    for module in (protocol, automatic):
        monkeypatch.setattr(module, "shares_jacobian", lambda *_: False)
    plain = ms.fit(formula, data).bootstrap(24, seed=1, workers=1)
    pd.testing.assert_series_equal(quick.status, plain.status)
    errors = fit.params["se"]
    pd.testing.assert_frame_equal(quick.draws / errors, plain.draws / errors, rtol=0, atol=1e-3)


def test_a_replicate_that_loses_a_level_has_no_draw_for_it():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3_000), "rare": np.arange(3_000) < 2})
    boot = ms.fit("y ~ x + rare", data.assign(y=data["x"] + rng.normal(size=3_000))).bootstrap(200, seed=1)
    assert (boot.status == "not identified").mean() == pytest.approx(np.exp(-2), abs=0.07)


@pytest.mark.parametrize("clauses", ["", "| propensity(x) | method(ipw)", "| propensity(x) | method(aipw)"])
def test_a_lost_level_does_not_pass_for_an_infinite_coefficient(clauses):
    rng, cluster = np.random.default_rng(3), np.arange(1_500) // 10
    x = rng.normal(size=1_500) + rng.normal(size=150)[cluster]
    y = np.where(rng.random(1_500) < 0.85, rng.poisson(np.exp(1.5 + 0.8 * x)), np.nan)
    data = pd.DataFrame({"x": x, "y": y, "c": cluster, "g": np.where(cluster < 3, "r", "a")})
    boot = ms.fit(f"y ~ x + g | family(poisson) | cluster(c) {clauses}", data).bootstrap(200, seed=1, workers=1)
    assert set(boot.status) == {"ok", "not identified"}


@pytest.mark.parametrize("rare", [12, 5_000])
def test_a_large_logit_is_statsmodels_also_where_its_subsample_is_separated(rare):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(120_000, 3)), columns=["a", "b", "c"]).assign(d=np.arange(120_000) < rare)
    columns = sm.add_constant(data.astype(float))
    data["y"] = rng.random(len(data)) < expit(columns @ [0.3, 1.0, -0.5, 0.0, 0.5])
    ours, theirs = ms.fit("y ~ a + b + c + d", data), sm.Logit(data["y"], columns).fit(disp=False, cov_type="HC0")
    np.testing.assert_allclose([ours.coef, ours.se], [theirs.params, theirs.bse], rtol=1e-6)


@pytest.mark.parametrize("clauses", ["shadow(z)", "propensity(u1) | method(gmm) | incomplete(impute, m=3)"])
def test_no_digit_depends_on_the_threads(clauses, monkeypatch):
    data, tables = ContinuousShadow(rows=60_000, extra=2)(np.random.default_rng(0)), []
    data["x1"] = data["x1"].mask(("impute" in clauses) & (data.index % 10 == 0))
    for threads in "13":
        monkeypatch.setenv("MODELSPEC_THREADS", threads)
        tables.append(ms.fit(f"y ~ u1 + u2 + z + x1 + x2 | {clauses}", data).params)
    pd.testing.assert_frame_equal(*tables, check_exact=True)
