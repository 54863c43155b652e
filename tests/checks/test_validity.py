"""Verdicts depend on the data alone, count the sampling design, and never come as errors."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest

import modelspec as ms
from modelspec.checks import subject
from modelspec.checks.discretized import Discretized
from modelspec.checks.run import CHECKS
from modelspec.study.designs import ContinuousShadow
from modelspec.submodels.regression import complete_case

SHADOW = "y ~ u1 + u2 + z | shadow(z)"
CHAIN = f"{SHADOW} | nuisance(u1 ~ u2 + z) | nuisance(u2 ~ z)"
MODELS = [("gaussian", CHAIN), ("binomial", CHAIN), ("gaussian", f"{SHADOW} | calibrate(u1 + u2 + z + I(z^2))")]


def sample(family="gaussian", rows=500, **options):
    return ContinuousShadow(family=family, rows=rows, **options)(np.random.default_rng(2))


def assert_same(one, other, tolerance=1e-4):
    one, other = one.to_frame(), other.to_frame()
    pd.testing.assert_series_equal(one["verdict"], other["verdict"])
    np.testing.assert_allclose(one["pvalue"].astype(float), other["pvalue"].astype(float), atol=tolerance)


@pytest.mark.parametrize(("family", "formula"), MODELS)
def test_order_origins_and_units_change_nothing(checked, family, formula):
    data = sample(family)
    moved = data.sample(frac=1, random_state=0).assign(u1=lambda d: 1e4 - 3 * d["u1"], z=lambda d: 1e6 * (d["z"] + 5))
    if family == "gaussian":
        moved["y"] = 7 + moved["y"] / 1e5
    assert_same(checked(formula, data), checked(formula, moved))


@pytest.mark.parametrize(("family", "formula"), MODELS)
def test_counts_are_repeated_rows_and_weights_have_no_unit(checked, family, formula):
    data = sample(family, 300).assign(n=np.arange(300) % 3 + 1, w=lambda d: 1 + d["u2"])
    repeated = data.loc[data.index.repeat(data["n"])].assign(w=lambda d: 1000 * d["w"])
    assert_same(checked(f"{formula} | counts(n) | weights(w)", data), checked(f"{formula} | weights(w)", repeated))


@pytest.mark.parametrize(("family", "formula"), MODELS)
def test_copies_within_a_cluster_are_no_evidence(checked, family, formula):
    data = sample(family).assign(id=range(500), n=30)
    assert_same(checked(formula, data), checked(f"{formula} | counts(n) | cluster(id)", data), tolerance=0.12)
    assert checked(f"{formula} | counts(n)", data).objections


def test_a_subsample_still_tells_right_from_wrong(checked, monkeypatch):
    monkeypatch.setattr(subject, "MOST_ROWS", 700)
    data = sample(rows=2000, clusters=60, weighted=True)
    formula = f"{CHAIN} | weights(w) | cluster(cluster) | strata(stratum)"
    checks = checked(formula, data)
    assert {check.verdict for check in checks} <= {"ok", "note"}
    assert_same(checks, checked(formula, data[::-1]))
    assert checked(formula, data.assign(u1=np.exp(data["u1"])))["nuisance model"].verdict == "objection"


@pytest.mark.parametrize(
    ("family", "draw", "variance"),
    [
        ("gaussian", lambda m, rng: rng.normal(m, 0.01), lambda m, sigma: sigma**2),
        ("poisson", lambda m, rng: rng.poisson(m), lambda m, _: m),
        ("negbinomial", lambda m, rng: rng.poisson(m * rng.gamma(0.7, 1 / 0.7, len(m))), lambda m, a: m + a * m**2),
        ("gamma", lambda m, rng: m * rng.gamma(0.4, 2.5, len(m)), lambda m, shape: m**2 / shape),
    ],
)
def test_the_grid_has_the_familys_moments(family, draw, variance):
    x = np.linspace(-3, 8, 300)
    model = ms.Model(
        f"y ~ x | family({family})", pd.DataFrame({"x": x, "y": draw(np.exp(x), np.random.default_rng(0))})
    )
    regression = complete_case(model.design, model.registry)
    point = regression.solution.point[0]
    law, means = Discretized.of(regression, point, model.design.table), regression.means(point)
    expected = variance(means, regression.layout.values(point)[-1])
    np.testing.assert_allclose((law.centres[:, 0] + regression.centre - means) / np.sqrt(expected), 0, atol=0.01)
    np.testing.assert_allclose(law.spreads[:, 0] ** 2 / expected, 1, atol=0.04)


@pytest.mark.parametrize(
    ("formula", "name", "reason"),
    [
        ("full ~ u1 + z | shadow(z) | nuisance(u1 ~ z)", "agreement", "No outcome is missing"),
        ("nearly ~ u1 + z | shadow(z) | nuisance(u1 ~ z)", "missing at random", "one has 3"),
        ("y ~ u1 + z | shadow(z) | nuisance(u1 ~ z) | method(conditional)", "outcome distribution", "not determine"),
        ("y ~ u1 + z | shadow(z) | nuisance(u1 ~ z) | penalty(lasso, outcome=0.1)", "agreement", "no penalty"),
        ("y ~ u1 + z | shadow(z, u1)", "agreement", "several continuous shadows"),
    ],
)
def test_a_check_that_cannot_run_says_why(checked, formula, name, reason):
    data = sample(rows=300).assign(full=sample(rows=300, complete=True)["y"])
    found = checked(formula, data.assign(nearly=data["full"].where(data.index >= 3)))[name]
    assert found.verdict == "not run"
    assert reason in found.message


def test_the_checks_as_a_collection(checked):
    data = sample(rows=300)
    assert repr(checked("y ~ z", data)) == "This method has nothing to check."
    checks = checked("y ~ 1 | shadow(z)", data)
    assert list(checks.to_frame().index) == [check.name for check in checks]
    assert repr(checks).startswith("shadow strength: ok. Among the complete cases, z predicts y clearly")


def test_a_check_that_breaks_does_not_take_the_summary_with_it(monkeypatch):
    monkeypatch.setitem(CHECKS, "balance", lambda _: np.linalg.inv(np.zeros((2, 2))))
    fit = ms.fit("y ~ 1 | shadow(z)", sample(rows=300))
    assert fit.check()["balance"].verdict == "not run"
    assert "Singular matrix" in " ".join(str(fit).split())


def test_a_family_of_the_users_own_is_checked_like_ours(checked):
    normal = ms.Family("normal", lambda y, mean, s: -(((y - mean.value) / s) ** 2) / 2 - pt.log(s), dispersion="s")
    data, formula = sample(), f"{SHADOW} | nuisance(auto)"
    assert_same(checked(formula, data), checked(f"{formula} | family(normal)", data, extensions=[normal]))
