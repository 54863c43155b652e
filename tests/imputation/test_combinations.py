"""Imputation together with subgroups, visits, counts, clusters and ordered categories."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modelspec as ms
from modelspec.errors import DataError, UsageError
from modelspec.imputation import completed

IMPUTE = " | incomplete(impute, m=3)"
LONG = "y ~ x + g | visits(time=week, id=id)"


@pytest.fixture(scope="module")
def wide():
    rng, size = np.random.default_rng(0), 200
    x, g = rng.normal(size=size), rng.choice(list("abc"), size)
    y1 = x + rng.normal(size=size)
    y2 = y1 + 0.4 * (g == "b") + rng.normal(size=size)
    frame = pd.DataFrame({"id": range(size), "x": x, "g": g, "y1": y1, "y2": y2, "k": rng.integers(0, 4, size)})
    frame["sex"] = rng.choice(["f", "m"], size)
    return frame.assign(x=frame["x"].mask(rng.random(size) < 0.3), y2=frame["y2"].mask(rng.random(size) < 0.3))


def long_of(wide):
    long = wide.melt(["id", "x", "g", "k"], ["y1", "y2"], "week", "y").sample(frac=1, random_state=0)
    return long.assign(week=long["week"].str[1].astype(int))


def test_the_heading_of_subgroups_has_the_pooled_test(wide):
    fit = ms.fit("y2 ~ x * g" + IMPUTE, wide)
    effects, first = fit.effect("x", by="g"), ms.fit("y2 ~ x * g", fit.imputations[0]).effect("x", by="g")
    assert effects.attrs["test"].pvalue == pytest.approx(fit.test("x:g").pvalue, rel=0.05)
    assert effects.columns.name != first.columns.name
    assert effects.columns.name.endswith(f"equal groups: p = {effects.attrs['test'].pvalue:.3g}")


def test_contrasts_that_repeat_others_are_tested_once(wide):
    fit = ms.fit("y2 ~ x + g" + IMPUTE, wide)
    test, one = (fit.adjusted_means("g", levels, by="sex").attrs["test"] for levels in (None, ["a"]))
    assert (test.df, test.pvalue) == (1, pytest.approx(one.pvalue))
    assert fit.effect("x", by="sex").attrs["test"] is None


def test_wide_and_long_data_get_the_same_imputations(wide):
    one = ms.fit("y2 ~ x + g | visits(y1)" + IMPUTE, wide)
    other = ms.fit(LONG.replace("y ~", "Y ~") + IMPUTE, long_of(wide).rename(columns={"y": "Y"}))
    assert_allclose([one.coef, one.se], [other.coef, other.se], rtol=1e-6)


@pytest.mark.parametrize("counts", ["", " | counts(k)"])
def test_completed_long_frames_give_the_fit_again(wide, counts):
    fit = ms.fit(LONG + counts + IMPUTE, long_of(wide))
    again = ms.fit(LONG + counts, fit.imputations)
    assert_allclose([again.coef, again.se], [fit.coef, fit.se], rtol=1e-6)


def test_a_cluster_drawn_twice_is_imputed_as_two(wide, monkeypatch):
    fit = ms.fit("y2 ~ x | cluster(site)" + IMPUTE, wide.assign(site=wide["id"] // 2))
    seen, run = [], completed.run_chains
    monkeypatch.setattr(completed, "run_chains", lambda given, *rest: seen.append(given.clusters) or run(given, *rest))
    fit.bootstrap(10, seed=1, workers=1)
    assert seen
    assert all((np.bincount(clusters) == 2).all() for clusters in seen)


@pytest.mark.parametrize("levels", [["none", "mild", "unused", "bad"], [30, 20, 15, 10]])
def test_ordered_categories_keep_their_type_and_an_effect_that_is_not_monotone(levels):
    rng, size = np.random.default_rng(1), 1500
    codes = rng.choice([0, 1, 3], size)
    grade = pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True)).mask(rng.random(size) < 0.4)
    fit = ms.fit("y ~ grade" + IMPUTE, pd.DataFrame({"y": (codes == 1) + rng.normal(size=size), "grade": grade}))
    assert_allclose(fit.coef[[f"grade[T.{levels[1]}]", f"grade[T.{levels[3]}]"]], [1, 0], atol=0.2)
    for frame in fit.imputations:
        assert frame["grade"].dtype == grade.dtype
        assert frame["grade"].notna().all()


@pytest.mark.parametrize("together", [True, False])
def test_imputing_does_not_set_collinear_columns_apart(wide, together):
    data = (
        wide.assign(inches=wide["x"] / 2.54)
        if together
        else wide.assign(inches=wide["y1"], x=wide["y1"] + 0 * wide["x"])
    )
    with pytest.raises(DataError, match="`x`, `inches` are collinear"):
        ms.fit("y2 ~ x + g + inches" + IMPUTE, data)


@pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")
def test_a_cell_that_only_imputed_values_fill_has_no_estimate(wide):
    data = wide.assign(sex=wide["sex"].mask((wide["g"] == "c") & (wide["sex"] == "m") | (wide["id"] % 4 == 0)))
    fit = ms.fit("y2 ~ g * sex + y1" + IMPUTE, data)
    table = fit.params.loc["outcome"]
    assert list(table.index[table["status"] == "not identified"]) == ["g[T.c]:sex[T.m]"]
    assert table["estimate"].isna().sum() == 1
    assert "except where values were imputed" in str(fit.table().to_markdown())
    with pytest.raises(UsageError, match="not identified"):
        fit.test("g:sex")
    assert np.isnan(np.diag(fit.vcov)).sum() == 1
    assert fit.bootstrap(10, seed=1, workers=1).interval().loc["g[T.c]:sex[T.m]"].isna().all()


def test_the_data_before_imputing_are_no_imputation(wide):
    frames = ms.fit("y2 ~ x" + IMPUTE, wide).imputations
    with pytest.raises(DataError, match="`x` has missing values in only one"):
        ms.fit("y2 ~ x", [*frames, wide])


def test_a_fit_from_a_worker_has_completed_frames_in_the_form_given(wide):
    fit = ms.fit(LONG + IMPUTE, long_of(wide))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).imputations[0], fit.imputations[0].drop(columns="k"))
