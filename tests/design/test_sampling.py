"""Rows that are left out still count in the sampling design, and resamples keep to it."""

import numpy as np
import pandas as pd
import pytest

import modelspec as ms
from modelspec.design import Subset

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"row": range(600), "x": RANDOM.normal(size=600)}).assign(
    s=lambda d: d.row // 150,
    w=10.0 * (RANDOM.random(600) < 0.3),
    y=lambda d: (10 * d.s + d.x + RANDOM.normal(size=600)).where(RANDOM.random(600) < 0.75),
)


def test_rows_of_weight_zero_count_as_clusters_of_one_do():
    plain, by_row = (ms.fit("y ~ 1 | weights(w) | strata(s)" + more, DATA) for more in ("", " | cluster(row)"))
    assert plain.se.iloc[0] == pytest.approx(by_row.se.iloc[0])
    assert plain.degrees_of_freedom == by_row.degrees_of_freedom
    assert plain.bootstrap(500, seed=1, workers=1).draws.std().iloc[0] == pytest.approx(plain.se.iloc[0], rel=0.1)


def test_common_rows_are_a_subpopulation():
    by_weight = ms.fit("y ~ x | weights(w) | strata(s)", DATA)
    np.testing.assert_allclose(ms.fit("y ~ x | strata(s)", Subset(DATA, DATA.w.to_numpy() > 0)).se, by_weight.se)


def test_a_subpopulation_may_have_one_row_in_a_stratum():
    inside = (DATA.s > 0) | (DATA.row == DATA.y.first_valid_index())
    assert ms.fit("y ~ 1 | weights(w) | strata(s)", DATA.assign(w=1.0 * inside)).se.iloc[0] > 0
    with pytest.raises(ms.DataError, match="give the whole sample, and name the subpopulation"):
        ms.fit("y ~ 1 | strata(s)", DATA[inside])


@pytest.mark.parametrize("clauses", ["strata(s)", "strata(s) | counts(n)", "strata(s) | cluster(k)", "cluster(k)"])
def test_resamples_have_the_designs_variance_and_sizes(clauses):
    data = DATA.assign(s=np.sqrt(DATA.row // 16).astype(int), k=DATA.row // 4, n=1 + DATA.row % 3)
    design = ms.Model(f"y ~ x | weights(w) | {clauses}", data).design
    sampling, values = design.sampling, 1 + design.table["x"].values
    factors = sampling.resample(np.random.default_rng(1), 10_000)
    np.testing.assert_allclose(factors.mean(axis=0), 1, atol=0.07)
    totals = factors @ (design.weights * values)
    assert totals.var() == pytest.approx(sampling.covariance(values[:, None])[0, 0], rel=0.05)
    resample = design.reweighted(factors[0])
    present = [0] if design.strata is None else np.unique(resample.strata)
    np.testing.assert_allclose(resample.sampling.sizes, sampling.sizes[present])


def test_no_resample_misses_the_subpopulation():
    design = ms.Model("y ~ 1 | weights(w) | cluster(k)", DATA.assign(k=DATA.row // 30, w=DATA.row < 60)).design
    assert design.sampling.resample(np.random.default_rng(0), 200).any(axis=1).all()


def test_missingness_is_recorded_by_variable():
    design = ms.Model("y ~ x", DATA).design
    assert design.missingness.counted(design.counts) == {"y": DATA.y.isna().sum()}
    assert design.missingness.observed(["x"]).all()
    np.testing.assert_array_equal(design.observed[design.source_rows], DATA.y.notna())
    assert not design.reweighted(1.0 * design.observed).missingness.missing
