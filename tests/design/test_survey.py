"""Subpopulations, finite populations, lonely strata and replicate weights: what R's answers do not show."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from spec.small_vocabulary import bound
from spec.stored_output import assert_stored

import modelspec as ms

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"k": np.arange(240) // 10, "x": RANDOM.normal(size=240), "u": RANDOM.integers(2, size=240)}
).assign(
    s=lambda d: np.minimum(d.k // 4, 5) + (d.k == 23),
    N=lambda d: 4 + 2 * d.s,
    w=lambda d: 1.0 + d.k % 3,
    b=lambda d: (d.x + RANDOM.normal(size=240) > 0).astype(float).where(RANDOM.random(240) < 0.8),
    y=lambda d: (d.x + RANDOM.normal(size=240)).where(d.b.notna()),
    g=lambda d: np.where(d.u, "a", "b"),
)
DATA = DATA.assign(**{f"rw{k}": DATA.w * (k != DATA.k) * 24 / 23 for k in range(24)})
JACKKNIFE = 'weights(w) | replicates(cols("rw*"), type=jk1)'


@pytest.mark.parametrize(
    "clauses",
    ["cluster(k) | strata(s, lonely=certainty)", "cluster(k) | strata(s, lonely=certainty) | fpc(N)", "fpc(all)"],
)
def test_resamples_have_the_designs_variance(clauses):
    design = bound(f"y ~ x | weights(w) | {clauses}", DATA.assign(all=300))
    sampling, values = design.sampling, 1 + design.table["x"].values
    factors = sampling.resample(np.random.default_rng(1), 10_000)
    assert factors.min() >= 0
    totals = factors @ (design.weights * values)
    assert totals.var() == pytest.approx(sampling.covariance(values[:, None])[0, 0], rel=0.05)


@pytest.mark.parametrize("clauses", [JACKKNIFE, "cluster(k) | strata(s, lonely=adjust)"])
def test_a_design_that_no_resample_mimics_is_not_bootstrapped(clauses):
    with pytest.raises(ms.UsageError, match="cannot be bootstrapped"):
        ms.fit(f"y ~ x | {clauses}", DATA).bootstrap(100, seed=1, workers=1)


def test_equal_rows_merge_whatever_their_replicate_weights():
    design = bound(f"b ~ u | {JACKKNIFE}", DATA)
    assert len(design.counts) == 18
    totals = design.sampling.replicates.factors @ (design.counts * design.unit_weights * design.table["u"].values)
    assert_allclose(totals, DATA.u @ DATA.filter(like="rw"))
    assert_allclose(design.frame.filter(like="rw"), DATA.filter(like="rw"))


def test_a_subset_is_rows_of_weight_zero_whatever_they_hold():
    data = DATA.assign(x=DATA.x.abs().where(DATA.u == 1, -9.0))
    inside = ms.fit('y ~ x | method(et) | weights(w) | cluster(k) | subset(g == "a")', data)
    by_weight = ms.fit("y ~ x | method(et) | weights(w) | cluster(k)", data.assign(w=data.w * data.u))
    assert_allclose(inside.params[["estimate", "se"]], by_weight.params[["estimate", "se"]])


def test_rows_that_may_be_in_the_subset_are_counted_as_dropped():
    with pytest.warns(ms.ModelspecWarning, match=r"missing values in u \(10\)"):
        bound("y ~ x | subset(u)", DATA.assign(u=DATA.u.where(DATA.k > 0)))


def test_a_pickled_design_holds_no_unused_column():
    design = bound("y ~ x", DATA)
    assert design.source_column("g").levels == ("a", "b")
    with pytest.raises(ms.DataError, match="only the columns of its formula"):
        pickle.loads(pickle.dumps(design)).source_column("g")
    design.source.kept.add("g")
    copy = pickle.loads(pickle.dumps(design))
    assert (list(copy.source.frame), copy.source_column("g").levels) == (["g"], ("a", "b"))
    assert_allclose(copy.source_column("x").values, DATA.x)


def test_messages():
    faults = {
        "y ~ x | subset(g)": DATA,
        "y ~ x | subset(k)": DATA,
        "y ~ x | subset(k > 99)": DATA,
        "y ~ x | cluster(k) | strata(s)": DATA,
        "y ~ x | cluster(k) | fpc(N)": DATA,
        "y ~ x | strata(s) | fpc(N)": DATA,
        "y ~ x | fpc(N)": DATA.assign(N=1),
        f"y ~ x | {JACKKNIFE} | subset(k == 3)": DATA,
        f"y ~ x | {JACKKNIFE} # negative": DATA.assign(rw2=DATA.rw2 - 1),
        f"y ~ x | {JACKKNIFE} # missing": DATA.assign(rw2=DATA.rw2.where(DATA.rw2 > 0)),
        f"y ~ x | {JACKKNIFE} # factors": DATA.assign(**DATA.filter(like="rw").div(DATA.w, axis=0)),
        f"y ~ x | {JACKKNIFE} # copies": DATA.assign(**dict.fromkeys(DATA.filter(like="rw"), DATA.w)),
        "k ~ x | trials(N)": DATA,
        "u ~ x | trials(k)": DATA,
        "u ~ k | trials(x)": DATA,
        "g ~ x | family(ordinal)": DATA.assign(g=np.array(["low", "mid", "high"])[DATA.k % 3]),
        "b ~ x | propensity(x + u) | method(heckman)": DATA,
        "b ~ x | family(link=log) | method(selection)": DATA,
    }
    messages = []
    for formula, data in faults.items():
        with pytest.raises(ms.DataError) as caught:
            _ = bound(formula, data).sampling
        messages.append((formula, str(caught.value)))
    assert_stored(Path(__file__).parent / "survey_messages.txt", messages)
