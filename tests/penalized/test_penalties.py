"""Fixed strengths: closed forms, optimality conditions, the graph, and inference on shrunk estimates."""

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest

import modelspec as ms
from modelspec.backends.solvers.newton import Derivatives
from modelspec.backends.solvers.proximal import GroupPenalty, Position, SmoothedPenalty, maximize_penalized
from modelspec.graphs.penalties import PENALTIES, penalty_summand
from modelspec.penalized.selection import Selector
from modelspec.study.designs import TiltingExperiment

BY_NAME = {each.name: each for each in PENALTIES}
SMALL = TiltingExperiment(rows=400, columns=5)
THRESHOLDS = {  # Fan and Li's and Zhang's rules at strength 1, for z > 0
    "lasso": lambda z: max(z - 1, 0),
    "scad": lambda z: max(z - 1, 0) if z <= 2 else min((2.7 * z - 3.7) / 1.7, z),
    "mcp": lambda z: min(max(z - 1, 0) * 1.5, z),
}


@pytest.fixture(scope="module")
def data():
    return SMALL(np.random.default_rng(2))


@pytest.mark.parametrize("name", THRESHOLDS)
def test_orthonormal_groups_are_thresholded_by_their_length(name):
    target = np.array([0.5, -1.5, 2.5, -5.0, 0.6, 0.7, 1.5, 2.0, 0.3])
    groups = np.array([0, 1, 2, 3, 4, 4, 5, 5, 6])
    penalty = GroupPenalty(penalty_summand(BY_NAME[name]), groups, np.array([1.0] * 6 + [0.0]))

    def objective(point, _):
        return Derivatives(-((point - target) ** 2).sum(axis=1) / 2, target - point, -np.eye(len(target))[None])

    found = maximize_penalized(objective, Position.of(objective, np.zeros(len(target))), penalty)[0].point
    lengths = penalty.sizes(target)
    expected = target * np.append([THRESHOLDS[name](z) / z for z in lengths[:-1]], 1)[groups]
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert ((found == 0) == (expected == 0)).all()


def test_the_smoothed_penalty_has_the_derivatives_of_its_value():
    penalty = GroupPenalty(penalty_summand(BY_NAME["scad"]), np.array([0, 0, 1, 2, 2, 3]), np.array([0.5, 1, 1, 0]))
    point, radii = np.array([0.7, -0.6, 0.4, 0.03, 0.04, 2.0]), np.full(4, 0.1)
    at, up, down = (
        SmoothedPenalty(penalty, radii)(point + step * np.eye(6), np.arange(6)) for step in (0, 1e-6, -1e-6)
    )
    np.testing.assert_allclose((up.value - down.value) / 2e-6, at.gradient[0], atol=1e-7)
    np.testing.assert_allclose((up.gradient - down.gradient) / 2e-6, at.hessian[0], atol=1e-6)


def test_a_logistic_lasso_meets_its_conditions_on_standardized_columns():
    frame = TiltingExperiment(rows=500, columns=9, family="binomial")(np.random.default_rng(0))
    frame["u1"] = 100 * frame["u1"] + 7
    fit = ms.fit("y ~ . | penalty(lasso, outcome=0.015)", frame)
    seen, slopes = frame.dropna(), fit.coef.drop("Intercept")
    x = seen[slopes.index]
    residuals = seen["y"] - 1 / (1 + np.exp(-fit.coef["Intercept"] - x @ slopes))
    pulls = residuals @ (x / x.std(ddof=0)) / len(frame)
    active = slopes != 0
    assert 2 <= active.sum() < len(slopes)
    np.testing.assert_allclose(pulls[active], 0.015 * np.sign(slopes[active]), atol=1e-8)
    assert (pulls[~active].abs() < 0.015).all()
    assert set(fit.params.loc["outcome", "status"][slopes.index[~active]]) == {"zeroed"}


def test_strength_zero_is_the_plain_fit_and_a_huge_one_leaves_the_intercept(data):
    plain, free = (ms.fit(SMALL.formula + end, data) for end in ("", " | penalty(scad, outcome=0, propensity=0)"))
    pd.testing.assert_frame_equal(plain.params, free.params)
    empty = ms.fit("y ~ . | penalty(mcp, outcome=100)", data)
    assert empty.coef.tolist() == pytest.approx([data["y"].mean(), 0, 0, 0, 0])


def test_a_strength_that_falsifies_the_moments_removes_them(data):
    fit = ms.fit(f"{SMALL.formula} | penalty(lasso, outcome=10, propensity=0)", data)
    assert fit.coef["Intercept"] == pytest.approx(ms.fit("y ~ 1 | propensity(u1 + u2)", data).coef["Intercept"])
    assert any("so strong" in note for note in fit.notes)


def test_refit_undoes_the_shrinkage(data):
    shrunk, refit = (ms.fit(f"y ~ . | penalty(lasso, outcome=0.15{end})", data) for end in ("", ", refit=true"))
    plain = ms.fit("y ~ u1 + u2", data)
    assert shrunk.selection.selected == refit.selection.selected == {"outcome": ("u1", "u2")}
    np.testing.assert_allclose(refit.coef[plain.coef.index], plain.coef)
    np.testing.assert_allclose(refit.se[plain.coef.index], plain.se)
    assert shrunk.coef["u1"] < plain.coef["u1"] - 0.1


def test_the_blocks_have_separate_strengths(data):
    fit = ms.fit(f"{SMALL.formula} | penalty(lasso, outcome=0, propensity=5)", data)
    assert fit.selection.selected == {"outcome": ("u1", "u2", "z1", "z2"), "propensity": ()}
    assert fit.selection.tune is None


@pytest.mark.parametrize("clause", ["", " | propensity(u1 + u2)", " | propensity(u1 + u2) | method(el)"])
def test_the_shrunk_sandwich_is_the_derivative_in_the_row_weights(data, clause):
    # SCAD's middle piece, where the penalty bends. The standardization is held fixed, as a resample holds it.
    fit = ms.fit(f"y ~ u1 + u2 + z1{clause} | penalty(scad, outcome=0.16{', propensity=0' * bool(clause)})", data)
    estimate = fit._estimate
    estimator, step = estimate.estimator, 2e-6
    rows = np.flatnonzero(estimator.design.observed)[:3]
    moves = step * (np.eye(len(estimator.design.weights))[rows] - estimator.design.weights)
    up, down = (
        estimator.refit(estimator.design.weights + each, np.tile(estimate.point, (3, 1))) for each in (moves, -moves)
    )
    assert np.abs(estimator.smoothed(estimate.point[None], np.zeros(1, int)).hessian).max() > 0.3
    np.testing.assert_allclose(
        (up.main.point - down.main.point) / (2 * step), estimate.influence(np.eye(len(estimate.point)))[rows], atol=1e-4
    )


def test_a_resample_may_push_a_shrunk_term_to_zero(data):
    fit = ms.fit("y ~ . | penalty(lasso, outcome=0.01)", data)
    weakest = fit.coef[fit.coef != 0].abs().idxmin()
    boot = fit.bootstrap(100, seed=1, workers=1, progress=False)
    assert (boot.status == "ok").all()
    assert (boot.draws[weakest].abs() < 2e-3).mean() > 0.05


def test_shrinkage_does_not_count_against_the_moments(data):
    shrunk = ms.fit(f"{SMALL.formula} | penalty(lasso, outcome=0.1, propensity=0)", data)
    assert shrunk.overidentification.df == 2 + (shrunk.coef == 0).sum() > 2
    assert shrunk.overidentification.pvalue > 0.01


def test_the_graph_is_the_penalized_tilting_objective(data):
    model = ms.Model(f"{SMALL.formula} | penalty(lasso, outcome=0.06, propensity=0.01)", data)
    graph, solver = model.graph(), Selector(model.design, model.registry).penalized()
    variables = [graph.parameters[name] for name in ("outcome", "propensity", "multipliers")]
    evaluate = pytensor.function(
        variables, [graph.objective, *pt.grad(graph.objective, variables)], mode=pytensor.Mode("py", None)
    )
    r, y = data["y"].notna().to_numpy(), data["y"].fillna(0).to_numpy()
    x = np.column_stack([np.ones(len(y)), data[["u1", "u2", "z1", "z2"]]])

    def at(point):
        beta, gamma = np.split(solver.layout.values(point), [5])
        inverse = r * (1 + np.exp(-x[:, :3] @ gamma))
        moments = np.column_stack([x * (inverse * (y - x @ beta))[:, None], x * (inverse - 1)[:, None]])
        multipliers = np.zeros(10)
        for _ in range(30):
            tilts = np.exp(moments @ multipliers)
            multipliers -= np.linalg.solve((moments.T * tilts) @ moments, tilts @ moments)
        spreads, noise = x[r].std(axis=0), np.sqrt(np.linalg.lstsq(x[r], y[r])[1][0] / r.sum())
        literal = np.log(tilts.mean()) - 0.06 * spreads @ np.abs(beta) / noise - 0.01 * spreads[:3] @ np.abs(gamma)
        value, by_beta, by_gamma, by_multipliers = evaluate(beta, gamma, multipliers)
        assert value == pytest.approx(literal, abs=1e-9)
        np.testing.assert_allclose(by_multipliers, 0, atol=1e-9)
        return np.append(by_beta, by_gamma) @ solver.layout.basis

    away = solver.start + np.random.default_rng(0).uniform(0.02, 0.06, 8)
    for point in (away, solver.start):
        expected = solver.objective(solver.design.weights[None])(point[None], np.zeros(1, int)).gradient[0]
        np.testing.assert_allclose(at(point), expected, atol=1e-6)
    active = solver.start != 0
    assert not active.all()
    np.testing.assert_allclose(at(solver.start)[active], 0, atol=1e-6)
    np.testing.assert_allclose(solver.layout.values(solver.start), model.fit().params["estimate"], atol=1e-6)


def test_a_penalty_of_your_own(data):
    doubled = ms.Penalty("doubled", lambda size, strength: 2 * strength * size)
    ours = ms.fit("y ~ . | penalty(doubled, outcome=0.05)", data, extensions=[doubled])
    np.testing.assert_allclose(ours.coef, ms.fit("y ~ . | penalty(lasso, outcome=0.1)", data).coef, atol=1e-7)


def test_the_adaptive_lasso_shrinks_by_the_inverse_of_the_first_estimate(data):
    plain = ms.fit("y ~ u1", data)
    size = plain.coef["u1"] * data.dropna()["u1"].std(ddof=0) / plain.params.loc[("dispersion", "sigma"), "estimate"]
    adaptive = ms.fit("y ~ u1 | penalty(alasso, outcome=0.1)", data)
    np.testing.assert_allclose(adaptive.coef, ms.fit(f"y ~ u1 | penalty(lasso, outcome={0.1 / size})", data).coef)


def test_a_faint_penalty_passes_on_all_that_the_method_offers(data):
    plain, faint = (
        ms.fit(SMALL.formula + end, data, vcov="model") for end in ("", " | penalty(lasso, outcome=1e-9, propensity=0)")
    )
    np.testing.assert_allclose(faint.se, plain.se, rtol=1e-5)
    assert faint.weighting.effective_size == pytest.approx(plain.weighting.effective_size, rel=1e-5)
    assert faint._estimate.estimator.departure() == plain._estimate.estimator.departure()
    ours, theirs = (each._estimate.estimator.shifted(0.3) for each in (faint, plain))
    moved = ours.layout.values(ours.solution.point)[0]
    np.testing.assert_allclose(moved, theirs.layout.values(theirs.solution.point)[0], atol=1e-5)
    assert abs(moved[0] - plain.coef["Intercept"]) > 0.02


def test_custom_moments_stay_when_their_parameters_leave(data):
    def residual(theta, y, x):
        return (y[0] - x @ theta) * x

    moments = ms.Moments(residual, start=dict.fromkeys(["c", "a", "b", "d"], 0.0), keep=("c",))
    fit = ms.fit("y ~ u1 + u2 + z1 | propensity(u1 + u2) | penalty(scad)", data, moments=moments)
    same = ms.fit("y ~ u1 + u2 | instruments(u1 + u2 + z1) | propensity(u1 + u2)", data)
    np.testing.assert_allclose(fit.coef, [*same.coef, 0], atol=1e-6)
    assert fit.overidentification.df == same.overidentification.df == 2
    assert fit.overidentification.pvalue == pytest.approx(same.overidentification.pvalue, abs=0.01)
