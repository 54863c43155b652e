"""Tuned penalties: what they select, on every method, and what must not change it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import modelspec as ms
from modelspec.estimators.shadow import conditional
from modelspec.penalized import folds
from modelspec.penalized.folds import FOLDS, held_out
from modelspec.penalized.sufficient import CrossProducts
from modelspec.study.designs import ContinuousShadow, TiltingExperiment

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.ModelspecWarning")


@pytest.fixture(scope="module")
def study():
    """y and the binary k depend on x, z and g. Whether they are seen depends on w."""
    rng, rows = np.random.default_rng(3), 900
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["x", "z", "w", "a"])
    frame["g"], frame["h"] = rng.choice(list("abc"), rows), rng.choice(list("pqr"), rows)
    mean = 0.3 + frame["x"] + frame["z"] + 1.5 * (frame["g"] == "b")
    frame["y"], frame["k"] = mean + rng.normal(size=rows), 1.0 * (rng.random(rows) < expit(mean))
    frame["proxy"] = frame["y"] + rng.normal(size=rows)
    frame.loc[rng.random(rows) > expit(1 + 0.8 * frame["w"]), ["y", "k"]] = np.nan
    return frame


def selected(formula, data):
    return {block: set(terms) for block, terms in ms.fit(formula, data).selection.selected.items()}


@pytest.mark.parametrize(
    ("clauses", "propensity"),
    [
        ("method(complete_case)", None),
        ("shadow(z) | nuisance(z ~ x + a + g) | method(pseudo)", None),
        ("shadow(z) | nuisance(z ~ x + a + g) | method(conditional)", None),
        ("auxiliary(proxy ~ y)", None),
        ("shadow(z) | propensity(y + w + a)", {"y", "w"}),
        ("shadow(z) | propensity(y + w + a) | method(selection)", {"y", "w"}),
        *[(f"propensity(w + a) | method({method})", {"w"}) for method in ("et", "el", "gmm")],
    ],
)
def test_every_method_finds_the_true_terms(study, clauses, propensity):
    fit = ms.fit(f"y ~ x + z + a + g | {clauses} | penalty(scad)", study[:400])
    assert fit.selection.selected["outcome"] == ("x", "z", "g")
    assert set(fit.selection.selected.get("propensity", ())) == (propensity or set())
    assert fit.coef["a"] == 0
    assert any("selected model as given" in note for note in fit.notes)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).params, fit.params)


@pytest.mark.parametrize("name", ["lasso", "alasso", "scad", "mcp"])
def test_a_tuned_fit_is_the_fit_of_the_shorter_formula(study, name):
    fit = ms.fit(f"k ~ x + z + a + g + h | propensity(w + a + h) | penalty({name})", study)
    short = ms.fit("k ~ x + z + g | propensity(w)", study)
    pd.testing.assert_frame_equal(fit.params.query("status != 'zeroed'"), short.params)
    assert fit.test("x = 1", kind="ratio").statistic == pytest.approx(short.test("x = 1", kind="ratio").statistic)
    np.testing.assert_allclose(fit.predict(study[:5]), short.predict(study[:5]))


def test_a_calibration_that_is_written_out_stays(study):
    fit = ms.fit("y ~ x + z + a + g | propensity(w + a) | calibrate(w + a + h) | penalty(scad)", study)
    short = ms.fit("y ~ x + z + g | propensity(w) | calibrate(w + a + h)", study)
    assert fit.overidentification.statistic == pytest.approx(short.overidentification.statistic)


def test_refit_false_keeps_the_shrinkage(study):
    refit, shrunk = (ms.fit(f"y ~ x + z + a + w | penalty(lasso{end})", study) for end in ("", ", refit=false"))
    fixed = ms.fit(f"y ~ x + z + a + w | penalty(lasso, outcome={shrunk.selection.strengths['outcome']})", study)
    assert shrunk.coef["x"] < refit.coef["x"] - 0.01
    np.testing.assert_allclose(shrunk.coef, fixed.coef, atol=1e-6)


def test_the_path_runs_from_most_terms_to_none(study):
    path = ms.fit("y ~ x + z + a + g + h | penalty(lasso)", study).selection.path
    assert list(path.columns) == ["step", "block", "term", "strength", "estimate"]
    zero = path.pivot_table(index="strength", columns="term", values="estimate") == 0
    assert zero.iloc[-1].all()
    assert not zero.iloc[0][["x", "z", "g[T.b]"]].any()
    assert zero["g[T.b]"].equals(zero["g[T.c]"])


def test_keep_and_hierarchy(study):
    frame = study.assign(y=study["y"] + study["a"] * study["w"])
    assert selected("y ~ x + z + g + a * w + h | penalty(scad)", frame)["outcome"] == {"x", "z", "g", "a", "w", "a:w"}
    assert selected("y ~ x + z + g + a * h + w | penalty(scad, keep=a:h)", study)["outcome"] >= {"a", "h", "a:h"}
    shrunk = ms.fit("y ~ x + z + g + a * w | penalty(lasso, outcome=0.1)", frame)
    assert "zeroed" not in set(shrunk.params["status"])


@pytest.mark.parametrize("options", ["scad", "lasso, tune=aic", "mcp, tune=cv", "lasso, outcome=0.02"])
@pytest.mark.parametrize("clause", ["", "| propensity(w + a)"])
def test_order_units_and_counts_change_nothing(study, options, clause):
    frame = study[:200].assign(n=np.random.default_rng(0).integers(1, 4, 200))
    first = ms.fit(f"y ~ x + z + a + g + h + x:a {clause} | counts(n) | penalty({options})", frame)
    other = frame.loc[frame.index.repeat(frame["n"])].sample(frac=1, random_state=1)
    other = other.assign(x=other["x"] * 1e6, a=other["a"] + 1e6, y=other["y"] * 1e3)
    second = ms.fit(f"y ~ h + g + x:a + a + z + x {clause} | penalty({options})", other)
    for block, terms in first.selection.selected.items():
        assert set(terms) == set(second.selection.selected[block])
    assert second.coef["z"] == pytest.approx(1e3 * first.coef["z"], rel=1e-5)


def test_cross_validation_keeps_the_signal_and_is_not_fooled_by_chosen_noise():
    # The best few of 40 noise columns would pass a cross-validation that did not choose them afresh in each fold.
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 41)), columns=[f"x{k}" for k in range(41)])
    frame["y"] = frame["x0"] + rng.normal(size=200)
    validated, by_aic = (selected(f"y ~ . | penalty(scad, tune={tune})", frame)["outcome"] for tune in ("cv", "aic"))
    assert "x0" in validated
    assert len(validated) <= 2 < len(by_aic)


@pytest.mark.parametrize("seed", range(3))
def test_cross_validation_chooses_the_same_when_it_stops_early(seed, monkeypatch):
    design = TiltingExperiment(rows=1500, columns=7, signal=0.6)
    formula, data = f"{design.formula} | penalty(lasso, tune=cv)", design(np.random.default_rng(seed))
    early = ms.fit(formula, data).selection
    monkeypatch.setattr(folds, "_HOPELESS", 1e300)
    whole = ms.fit(formula, data).selection
    assert (early.selected, early.strengths) == (whole.selected, whole.strengths)


def test_a_path_on_fewer_pairs_is_close_and_leaves_the_estimate_exact(monkeypatch):
    design = ContinuousShadow(rows=1200, extra=3)
    formula = f"{design.regression} | shadow(z) | method(conditional) | penalty(lasso)"
    exact = ms.fit(formula, design(np.random.default_rng(0)))
    monkeypatch.setattr(conditional, "_ROWS_TO_SKETCH", 0)
    rough = ms.fit(formula, design(np.random.default_rng(0)))
    np.testing.assert_allclose(rough.coef, exact.coef, atol=1e-6)
    one, other = (fit.selection.path.query("step < 8 and term != 'z'")["estimate"] for fit in (exact, rough))
    assert 0 < (one - other).abs().max() < 0.5 * exact.se["u1"]


def test_folds_share_out_people_and_keep_clusters_whole(study):
    frame = study[:60].assign(n=np.arange(60) % 7 + 1, id=np.arange(60) // 10)
    design = ms.Model("y ~ x | counts(n)", frame).design
    people = held_out(design) * design.counts
    np.testing.assert_allclose(people.sum(axis=0), design.counts)
    assert len(people) == FOLDS
    assert np.ptp(people.sum(axis=1)) < 1.01
    design = ms.Model("y ~ x | cluster(id)", frame).design
    assert sorted(tuple(set(design.clusters[fold > 0])) for fold in held_out(design)) == [(k,) for k in range(6)]


def test_clusters_and_overdispersion_raise_the_price():
    rng, noise = np.random.default_rng(1), [f"a{k}" for k in range(6)]
    ids = np.repeat(np.arange(60), 25)
    frame = pd.DataFrame(rng.normal(size=(60, 6))[ids], columns=noise).assign(id=ids, x=rng.normal(size=len(ids)))
    frame["y"] = 0.2 * frame["x"] + rng.normal(size=60)[ids] + rng.normal(size=len(ids))
    formula = f"y ~ x + {' + '.join(noise)} | penalty(scad)"
    assert selected(formula, frame)["outcome"] > {"x"}
    assert selected(f"{formula} | cluster(id)", frame)["outcome"] == {"x"}
    frame = pd.DataFrame(rng.normal(size=(800, 7)), columns=["x", *noise])
    frame["y"] = rng.poisson(np.exp(3 + 0.5 * frame["x"]) * rng.exponential(size=800))
    assert selected(f"{formula} | family(poisson)", frame)["outcome"] == {"x"}


def test_many_moments_are_screened_first():
    design = TiltingExperiment(columns=101)
    fit = ms.fit(f"{design.formula} | penalty(scad)", design(np.random.default_rng(0)))
    for terms in fit.selection.selected.values():
        assert terms[:2] == ("u1", "u2")
        assert len(terms) <= 3
    assert any("152 coefficients" in note for note in fit.notes)


def test_a_full_model_that_separates_can_still_be_searched():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 30)), columns=[f"x{k}" for k in range(30)])
    frame["y"] = 1.0 * (rng.random(60) < expit(2.5 * frame["x0"]))
    assert ms.fit("y ~ .", frame).coef.isna().all()
    assert selected("y ~ . | penalty(scad)", frame)["outcome"] == {"x0"}
    assert ms.fit("y ~ . | penalty(lasso, outcome=0.05)", frame).coef.notna().all()


@pytest.mark.parametrize("clause", ["", "| propensity(w)"])
def test_constant_and_repeated_columns_are_left_out(study, clause):
    frame = study.assign(one=1.0, twice=2 * study["x"])
    fit = ms.fit(f"y ~ x + z + g + one + twice {clause} | penalty(scad)", frame)
    assert set(fit.selection.selected["outcome"]) in ({"x", "z", "g"}, {"twice", "z", "g"})
    assert fit.coef.notna().all()


def test_a_model_with_nothing_to_select(study):
    assert ms.fit("y ~ 1 | penalty(scad)", study).coef["Intercept"] == pytest.approx(study["y"].mean())
    assert selected("y ~ 0 + a + w | penalty(scad)", study.assign(y=study["y"] - study["y"].mean())) == {
        "outcome": set()
    }


def test_sufficient_statistics_give_the_likelihood_of_the_rows(study):
    data = study.assign(twin=2 * study["x"], weight=1 + study["a"] ** 2)
    model = ms.Model("y ~ x + twin + g + offset(z) | weights(weight)", data).solutions.estimator
    weights, point = model.design.weights * (1 - held_out(model.design)[3]) * 1.1, model.start[None] + 0.1
    rows, summed = model.objective(weights[None]), CrossProducts.of(model).objective(weights)
    for name, value in vars(rows(point, np.zeros(1, int))).items():
        np.testing.assert_allclose(getattr(summed(point, np.zeros(1, int)), name), value, atol=1e-10)
