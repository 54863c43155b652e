"""A replicate with no estimate is an extreme one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import quiet_fit, study

import modelspec as ms
from modelspec.inference.bootstrap import Replicates


def replicates(draws, acceleration=0.0):
    status = pd.Series(np.where(np.isnan(draws), "no root", "ok"))
    return Replicates(pd.DataFrame({"b": draws}), status, pd.Series({"b": 0.0}), pd.Series({"b": acceleration}), 0)


@pytest.mark.parametrize("kind", ["percentile", "bca"])
@pytest.mark.parametrize("seed", range(20))
def test_losing_any_draws_never_narrows_an_interval(seed, kind):
    rng = np.random.default_rng(seed)
    draws, acceleration = rng.gamma(4, size=400) - 3.7, rng.uniform(-0.1, 0.1)
    order = np.argsort([draws, -draws, np.abs(draws), rng.random(400)][seed % 4])
    lost = draws.copy()
    lost[order[: rng.integers(1, 16)]] = np.nan
    whole, partial = (replicates(each, acceleration).interval(kind=kind).loc["b"] for each in (draws, lost))
    assert partial["lower"] <= whole["lower"] < whole["upper"] <= partial["upper"]


def test_limits_are_the_order_statistics_with_failures_outermost():
    draws = np.r_[np.arange(99.0) - 49, np.nan, np.nan]
    assert replicates(draws).interval(0.9).loc["b"].tolist() == pytest.approx([-46, 46])
    assert replicates(draws).interval(0.99).loc["b"].tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("failed", [np.nan, np.inf, -np.inf])
def test_the_standard_deviation_counts_a_failure_as_the_farthest_draw(failed):
    assert replicates(np.array([-3.0, 1, 2, failed])).standard_deviation()["b"] == pytest.approx(np.sqrt(23 / 3))


def test_no_bias_correction_where_many_fail():
    draws = np.random.default_rng(0).exponential(size=100)
    whole = replicates(draws)
    assert whole.bias_corrected()["b"] == pytest.approx(-draws.mean())
    few, many = (replace(whole, draws=whole.draws.iloc[count:].reindex(range(100))) for count in (2, 10))
    assert few.bias_corrected()["b"] == pytest.approx(-np.median(draws[2:]))
    assert np.isnan(many.bias_corrected()["b"])


@pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")
def test_replicates_with_no_root_widen_the_interval_also_once_saved(tmp_path):
    rng = np.random.default_rng(1)
    z, noise = rng.normal(size=(2, 200))
    data = pd.DataFrame({"z": z, "y": np.where(rng.logistic(size=200) < 1 + noise, 0.1 * z + noise, np.nan)})
    with pytest.warns(ms.ModelspecWarning, match="no root"):
        compared = ms.compare({"a": "y ~ z | shadow(z) | method(et)"}, data, bootstrap=60, seed=1)
    compared.save(tmp_path)
    for boot in (compared.bootstraps["a"], ms.load(tmp_path).bootstraps["a"]):
        assert (boot.status == "no root").mean() > 0.025
        for kind in ("percentile", "bca"):
            assert boot.interval(kind=kind).loc["z"].tolist() == [-np.inf, np.inf]


def test_a_lost_level_widens_only_its_own_interval():
    data = study().dropna().reset_index(drop=True)
    with pytest.warns(ms.ModelspecWarning, match="not identified"):
        boot = quiet_fit("y ~ g + z", data.assign(g=data["g"].mask(data.index < 2, "rare"))).bootstrap(200, seed=1)
    limits = boot.interval()
    assert limits.loc["g[T.rare]"].tolist() == [-np.inf, np.inf]
    assert np.isfinite(limits.drop("g[T.rare]")).all(axis=None)
