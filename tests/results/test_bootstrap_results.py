import pickle
import warnings

import arviz_plots
import arviz_stats
import numpy as np
import pandas as pd
import pytest

import modelspec as ms

TABLE_1 = "teacher ~ health + father | shadow(father) | nuisance(health ~ father, link=logit)"


def quiet_bootstrap(formula, data, replicates, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.ModelspecWarning)
        return ms.fit(formula, data).bootstrap(replicates, seed=1, **options)


@pytest.fixture(scope="module")
def fragile():
    """One of the eight exposed people has the event, so a third of the resamples are separated."""
    data = pd.DataFrame({"x": [0] * 60 + [1] * 8, "y": [0, 1] * 30 + [1] + [0] * 7})
    return quiet_bootstrap("y ~ x", data, 200)


def test_the_summary_is_arvizs_own(rich):
    boot = rich.bootstraps["naive"]
    theirs = arviz_stats.summary(boot.to_arviz(), kind="stats", ci_prob=0.95, ci_kind="eti", round_to="none")
    ours = boot.summary()
    assert list(ours.columns) == list(theirs.columns)
    assert set(ours.index) == set(theirs.index)
    np.testing.assert_allclose(ours["mean"], theirs.loc[ours.index, "mean"])
    np.testing.assert_allclose(ours, theirs.loc[ours.index], atol=0.08)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_arviz_gets_every_draw_so_that_its_intervals_are_no_narrower(fragile):
    tree = fragile.to_arviz()
    np.testing.assert_array_equal(tree["posterior"]["outcome"][0], fragile.draws)
    assert tree["sample_stats"]["status"][0].values.tolist() == fragile.status.tolist()
    assert tree["posterior"].attrs["method"] == "bootstrap"
    theirs = arviz_stats.summary(tree, kind="stats", ci_prob=0.95, ci_kind="eti", round_to="none")
    assert not np.isfinite(theirs.loc["outcome[x]", "eti95_lb"])


def test_our_own_intervals_count_unbounded_draws(fragile):
    assert fragile.interval().loc["x", "lower"] == fragile.summary().loc["outcome[x]", "eti95_lb"] == -np.inf
    assert "-inf" in str(fragile)
    assert f"{(fragile.status != 'ok').sum()} " in str(fragile)


def test_arviz_gets_no_coefficient_that_is_not_reportable(rich):
    tree = rich.bootstraps["aliased"].to_arviz()
    assert list(tree["posterior"]["outcome_term"]) == ["Intercept", "x", "g[T.b]"]


def test_repeated_selection_is_reported(trial):
    boot = quiet_bootstrap("y ~ x + noise | penalty(scad)", trial, 10, reselect=True)
    assert boot.kept["outcome", "x"] == 1
    assert "x 100%" in " ".join(str(boot).split())


def test_a_bootstrap_is_picklable_and_cannot_be_changed(fragile):
    draws = fragile.draws
    draws.iloc[0, 0] = 99
    assert fragile.draws.iloc[0, 0] != 99
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fragile)).draws, fragile.draws)


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")  # arviz_plots 1.3 calls it
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of draws that are not finite
def test_arviz_summarizes_and_plots_the_connecticut_study(shared):
    boot = quiet_bootstrap(TABLE_1, shared / "data/connecticut.csv", 1000)
    tree = boot.to_arviz()
    summary = arviz_stats.summary(tree, round_to="none")
    assert summary.loc["outcome[father]", "mean"] == pytest.approx(0.54, abs=0.03)
    axes = arviz_plots.plot_forest(tree).viz["figure"].item().axes
    assert "father" in [text.get_text() for panel in axes for text in panel.texts]
