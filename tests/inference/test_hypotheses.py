import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from samples import METHODS, quiet_fit, study
from scipy import stats

import modelspec as ms

DATA, BINARY = study(), study(1, binary=True)


@pytest.mark.parametrize("method", METHODS)
def test_a_ratio_interval_ends_where_its_test_rejects(method):
    fit = quiet_fit(f"y ~ u + b + z | {METHODS[method]}", DATA)
    limits = fit.interval(0.9, kind="ratio", terms="u").iloc[0]
    for limit in limits:
        assert fit.test(f"u = {limit}", kind="ratio").pvalue == pytest.approx(0.1, abs=1e-3)
    np.testing.assert_allclose(limits, fit.interval(0.9).loc["u"], atol=0.5 * fit.se["u"])


def test_a_region_and_a_profile_agree_with_the_test():
    fit = ms.fit("y ~ u + b + z | propensity(u)", DATA)
    for u, z in fit.region("u", "z", 0.8).to_numpy()[::12]:
        assert fit.test(f"u = {u}, z = {z}", kind="ratio").pvalue == pytest.approx(0.2, abs=1e-3)
    for value, statistic in fit.profile("u", points=4).to_numpy():
        assert fit.test(f"u = {value}", kind="ratio").statistic == pytest.approx(statistic, rel=1e-4)


def test_a_joint_ratio_test_of_a_likelihood_is_the_usual_one():
    full, null = (smf.logit(formula, BINARY).fit(disp=False) for formula in ("y ~ u + b + z", "y ~ z"))
    test = ms.fit("y ~ u + b + z", BINARY, vcov="model").test("u = 0, b = 0, u + b = 0", kind="ratio")
    assert (test.df, test.scale) == (2, 1)
    assert test.pvalue == pytest.approx(stats.chi2.sf(2 * (full.llf - null.llf), 2))


def test_a_ratio_limit_is_infinite_where_the_objective_levels_off(shared):
    data = pd.read_csv(shared / "data" / "connecticut.csv")
    fit = ms.fit("teacher ~ health + father | shadow(father)", data)
    assert fit.interval(0.999, kind="ratio").loc["health", "upper"] == np.inf


def test_a_far_hypothesis_is_rejected_even_outside_the_hull():
    assert ms.fit("y ~ u + z | propensity(u)", DATA).test("u = 500", kind="ratio").pvalue < 1e-30


def test_copies_of_a_row_in_one_cluster_add_nothing():
    plain = ms.fit("y ~ u + z | propensity(u)", DATA, vcov="robust")
    copied = ms.fit(
        "y ~ u + z | propensity(u) | cluster(id)", pd.concat([DATA.assign(id=DATA.index)] * 3), vcov="robust"
    )
    for one, other in [
        (plain.test("u = 0.4", kind="ratio"), copied.test("u = 0.4", kind="ratio")),
        (plain.overidentification, copied.overidentification),
    ]:
        assert other.scale == pytest.approx(3 * one.scale * 400 / 399)
        assert other.statistic == pytest.approx(one.statistic * 399 / 400)
    assert copied.degrees_of_freedom == DATA["y"].count() - 1


def test_a_difference_counts_the_shared_rows():
    adjusted, crude = ms.fit("y ~ u + z", DATA), ms.fit("y ~ u", DATA)
    rng, seen = np.random.default_rng(0), DATA.dropna()
    x, y = np.column_stack([np.ones(len(seen)), seen["u"], seen["z"]]), seen["y"].to_numpy()
    draws = [
        np.linalg.lstsq(x[rows], y[rows])[0][1] - np.linalg.lstsq(x[rows, :2], y[rows])[0][1]
        for rows in rng.integers(len(y), size=(2000, len(y)))
    ]
    row = adjusted.difference(crude).loc["u"]
    assert row["estimate"] == adjusted.coef["u"] - crude.coef["u"]
    assert row["se"] == pytest.approx(np.std(draws), rel=0.06)
    assert (adjusted.difference(adjusted)[["estimate", "se"]] == 0).all(axis=None)


FIT = ms.fit("y ~ u + z", DATA)
CLUSTERED = DATA.assign(one=1, two=DATA.index % 2, own=DATA["g"].mask(DATA.index == 0, "alone"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.test("u = 0, u = 1"), "contradict"),
        (lambda: FIT.test("u = 0", kind="score"), "kind must be 'wald' or 'ratio', not 'score'"),
        (lambda: FIT.interval(95), "between 0 and 1, such as 0.95, not 95"),
        (lambda: FIT.interval(terms=["uu"]), "`uu` is not a coefficient"),
        (lambda: FIT.region("u", "u"), "two different"),
        (lambda: FIT.difference(ms.fit("y ~ u", DATA[::-1])), "same rows in the same order"),
        (lambda: FIT.difference(ms.fit("y ~ u", DATA[1:])), "same rows in the same order"),
        (lambda: FIT.difference(ms.fit("y ~ u", BINARY)), "same outcome, link and event"),
        (lambda: FIT.difference(ms.fit("y ~ u | cluster(g)", DATA)), "different counts, clusters or strata"),
        (lambda: ms.fit("y ~ u + z | shadow(z) | method(pseudo)", DATA, vcov="model"), "no true likelihood"),
        (lambda: ms.fit("y ~ u | cluster(g)", DATA, vcov="model"), "ignores weights, clusters and strata"),
        (lambda: ms.fit("y ~ u | cluster(one)", CLUSTERED), "only one cluster of `one`"),
        (lambda: ms.fit("y ~ u | strata(own)", CLUSTERED), "stratum alone of `own` has only one row"),
        (lambda: ms.fit("y ~ u + z | cluster(two)", CLUSTERED).test("u = 0, z = 0"), "needs more clusters"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ms.ModelspecError, match=message):
        call()
