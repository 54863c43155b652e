"""What every estimator on a grid must do, and the approximations that let it scale."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytensor
import pytest
from pytensor.compile.mode import Mode
from scipy.special import expit

import modelspec as ms
from modelspec.backends.lowering import dispatch
from modelspec.estimation.protocol import generic_point
from modelspec.estimators import quadrature
from modelspec.estimators.joint import likelihood as joint
from modelspec.estimators.shadow import conditional
from modelspec.submodels.nuisance import automatic, cells

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")

CHAIN = "shadow(z) | nuisance(u ~ b + z) | nuisance(b ~ z)"
SHADOW_MODELS = [
    f"y ~ u + b * z | {CHAIN} | weights(w)",
    "counted ~ u + z + offset(z / 3) | family(negbinomial) | shadow(z) | nuisance(u ~ z)",
    "positive ~ c + poly(z, 2) | family(gamma) | shadow(z) | nuisance(c ~ z) | counts(n)",
    "binary ~ u + z + k | shadow(z, k) | nuisance(auto)",
    "y ~ u + k + z | shadow(k, z) | nuisance(k ~ u) | nuisance(z ~ k + u)",
    "counted ~ c + b + k | family(poisson) | shadow(k) | nuisance(cells)",
]
MODELS = [
    *(f"{model} | method({method})" for model in SHADOW_MODELS for method in ("pseudo", "conditional")),
    "y ~ u + z | propensity(y * u) | method(selection) | weights(w)",
    "binary ~ u + z | propensity(binary + u, link=probit) | method(selection)",
    "y ~ u + z | auxiliary(proxy ~ y + u)",
    "binary ~ u + z | auxiliary(b ~ binary * u) | counts(n)",
]


def sample(size, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=size)
    b = rng.binomial(1, expit(0.5 * z))
    u, k, c = rng.normal(0.3 * z + 0.3 * b), *(np.digitize(rng.normal(0.4 * z), [-0.5, 0.5]) for _ in range(2))
    eta = 0.2 + 0.3 * u - 0.3 * b + 0.8 * z + 0.3 * k
    outcomes = {
        "y": rng.normal(eta, 0.7),
        "binary": rng.binomial(1, expit(2 * eta - 1)),
        "counted": rng.negative_binomial(2, 2 / (2 + np.exp(eta))),
        "positive": rng.gamma(4, np.exp(eta) / 4),
    }
    columns = {"z": z, "b": b, "u": u, "k": np.array(list("abc"))[k], "c": np.array(list("pqr"))[c]}
    columns |= {"proxy": rng.normal(outcomes["y"], 0.5), "w": rng.uniform(0.5, 2, size), "n": rng.integers(1, 4, size)}
    for name, y in outcomes.items():
        columns[name] = np.where(rng.random(size) < expit(0.5 + 0.4 * np.clip(y, -2, 3) + 0.3 * u), y, np.nan)
    return pd.DataFrame(columns)


def estimator_of(formula, data):
    model = ms.Model(formula, data)
    return model.registry.build(model.design)


def derivatives(estimator, point, weights=None):
    weights = estimator.design.weights[None] if weights is None else weights
    return estimator.objective(weights)(np.tile(point, (len(weights), 1)), np.arange(len(weights)))


def assert_close(ours, theirs, tolerance):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def assert_linearized(estimator, point):
    """The scores are the gradient's derivative in the weights, with all that is fitted first refitted."""
    step = 1e-4 * estimator.design.weights * np.random.default_rng(1).normal(size=len(estimator.design.weights))
    moved, linear = (
        derivatives(estimator, point, estimator.design.weights + [[1], [-1]] * step),
        estimator.linearize(point),
    )
    assert_close(step @ linear.scores, (moved.gradient[0] - moved.gradient[1]) / 2, 1e-6)
    assert_close(linear.jacobian, moved.hessian.mean(axis=0), 1e-6)


@pytest.mark.parametrize("formula", MODELS)
def test_derivatives_in_the_weights(formula):
    estimator = pickle.loads(pickle.dumps(estimator_of(formula, sample(150))))
    assert_linearized(estimator, generic_point(estimator.neutral))


@pytest.mark.parametrize(("seed", "formula"), list(enumerate(MODELS)))
def test_fast_derivatives_equal_those_of_the_public_graph(seed, formula):
    model = ms.Model(formula, sample(120, seed))
    graph, estimator = model.graph(), model.solutions.estimator
    point, variables = generic_point(estimator.neutral), list(graph.parameters.values())
    outputs = [graph.objective, *pytensor.grad(graph.objective, variables)]
    function = pytensor.function(variables, outputs, mode=Mode(linker="py", optimizer=None))

    def public(theta):
        values = estimator.layout.values(theta)
        value, *slopes = function(*(values[estimator.layout.rows(block)] for block in graph.parameters))
        return value, np.concatenate(slopes) @ estimator.layout.jacobian(theta)

    step = 1e-5 * np.random.default_rng(seed).normal(size=len(point))
    ours, (value, gradient), (far, _) = derivatives(estimator, point), public(point), public(estimator.neutral)
    assert ours.value - derivatives(estimator, estimator.neutral).value == pytest.approx(value - far, rel=1e-8)
    assert_close(ours.gradient[0], gradient, 1e-9)
    assert_close(ours.hessian[0] @ step, (public(point + step)[1] - public(point - step)[1]) / 2, 1e-6)


@pytest.mark.parametrize("formula", [MODELS[index] for index in (0, 2, 8, 10, 11, 12, 13, 14)])
def test_a_batch_with_zero_weights_equals_fits_to_the_resamples(formula):
    model = ms.Model(formula, sample(300))
    solutions = model.registry.build(model.design).search()
    estimator = solutions.estimator
    factors = np.random.default_rng(2).poisson(1.0, (2, len(estimator.design.weights))) * 1.0
    weights = factors * estimator.design.weights
    batch = estimator.refit(weights / weights.sum(axis=1, keepdims=True), solutions.solution.point.repeat(2, 0)).main
    alone = model.registry.build(model.design.reweighted(factors[1])).search()
    assert batch.converged.all()
    assert_close(estimator.layout.values(batch.point[1]), alone.estimator.layout.values(alone.solution.point[0]), 1e-4)


@pytest.mark.parametrize(
    "clauses", ["shadow(z) | nuisance(auto)", "shadow(z) | nuisance(z ~ u)", "auxiliary(proxy ~ y + u)"]
)
def test_units_origins_and_directions_change_nothing(clauses):
    data = sample(300)
    moved = data.assign(u=1e6 * data["u"], z=1e6 - data["z"], y=data["y"] + 1e6, proxy=1e-6 * data["proxy"])
    plain, other = (ms.fit(f"y ~ u + z | {clauses}", each) for each in (data, moved))
    np.testing.assert_allclose(other.coef[["u", "z"]] * [1e6, -1], plain.coef[["u", "z"]], rtol=1e-6)
    np.testing.assert_allclose(other.se[["u", "z"]] * [1e6, 1], plain.se[["u", "z"]], rtol=1e-5)


def test_the_threaded_loop_equals_numpy(monkeypatch):
    monkeypatch.setenv("MODELSPEC_THREADS", "2")
    monkeypatch.setattr(conditional, "EXACT_ROWS", 800)
    data = sample(2000)
    for method in ("pseudo", "conditional"):
        estimator = estimator_of(f"counted ~ z | family(poisson) | shadow(z) | method({method})", data)
        estimator = estimator.at_level(3)[0] if method == "pseudo" else estimator
        weights = estimator.design.weights * np.random.default_rng(0).poisson(1.0, (2, len(estimator.design.weights)))
        with dispatch.pinned(compiled=True):
            fast = derivatives(estimator, estimator.start, weights)
        with dispatch.pinned(compiled=False):
            plain = derivatives(estimator, estimator.start, weights)
        assert estimator.cost > 200_000
        for name, value in vars(plain).items():
            assert_close(getattr(fast, name), value, 1e-11)


def test_the_shortcut_for_large_pair_sums_changes_nothing(monkeypatch):
    data, formula = sample(250), "y ~ u + c + b * z + offset(z / 3) | shadow(z) | method(conditional)"
    plain = ms.fit(formula, data)
    monkeypatch.setattr(conditional, "_MANY_PAIRS", 0)
    fit = ms.fit(formula, data)
    assert fit.params["status"].equals(plain.params["status"])
    assert 0 < fit.coef.isna().sum() < len(fit.coef)
    np.testing.assert_allclose([fit.coef, fit.se], [plain.coef, plain.se], rtol=1e-5)


def test_a_subset_of_pairs_is_announced_reproducible_and_counted(monkeypatch):
    data, formula = sample(300), "y ~ u + z | shadow(z) | nuisance(u ~ z)"
    monkeypatch.setattr(conditional, "EXACT_ROWS", 30)
    monkeypatch.setattr(conditional, "_FEWEST_PARTNERS", 6)
    whole = ms.fit(f"{formula} | method(conditional, pairs=all)", data)
    part, shuffled = (ms.fit(f"{formula} | method(conditional)", each) for each in (data, data[::-1]))
    assert ["subset" in " ".join(fit.notes) for fit in (whole, part)] == [False, True]
    pd.testing.assert_series_equal(part.coef, shuffled.coef)
    assert part.se["u"] > 1.1 * whole.se["u"]
    assert abs(part.coef["u"] - whole.coef["u"]) < 2 * part.se["u"]
    estimator = estimator_of(f"{formula} | method(conditional)", data)
    assert {block.stop - block.start for block in estimator.pairs.blocks} == {5, 6}
    assert_linearized(estimator, estimator.start)


@pytest.mark.parametrize(
    ("formula", "finer"),
    [
        ("y ~ u + log(skewed) | shadow(skewed) | nuisance(u ~ log(skewed))", 12),
        ("y ~ u + z + I(z > 0.3) | shadow(z) | nuisance(u ~ z)", 12),
        ("y ~ u + z | shadow(z) | nuisance(auto)", 12),
        ("y ~ u + z | shadow(z) | nuisance(z ~ u)", 4),
        ("y ~ u + z | auxiliary(close ~ y)", 3),
    ],
)
def test_nodes_leave_an_error_far_below_the_standard_error(formula, finer):
    data = sample(1000).assign(skewed=lambda data: np.exp(data["z"]))
    data["close"] = data["y"].fillna(data["proxy"]) + 0.2 * np.random.default_rng(3).normal(size=len(data))
    solutions = estimator_of(formula, data).search()
    exact, _ = solutions.estimator.at_level(finer)
    assert exact.cost > 2 * solutions.estimator.cost
    at = derivatives(exact, solutions.solution.point[0])
    assert len(data) * at.gradient[0] @ np.linalg.solve(-at.hessian[0], at.gradient[0]) < 1e-3**2


@pytest.mark.parametrize(
    ("formula", "clear"),
    [("y ~ u + z | auxiliary(proxy ~ y)", True), ("binary ~ b | propensity(binary * b) | method(selection)", False)],
)
def test_a_subsample_scouts_for_other_peaks(formula, clear, monkeypatch):
    data = sample(1500).assign(id=range(1500))
    plain = estimator_of(f"{formula} | cluster(id)", data).search()
    monkeypatch.setattr(joint, "_PILOT_ROWS", 200)
    scouted = estimator_of(f"{formula} | cluster(id)", data).search()
    assert (plain.estimator.traits.maxima, scouted.estimator.traits.maxima) == (
        "several",
        "unknown" if clear else "several",
    )
    assert_close(scouted.solution.point, plain.solution.point, 1e-7)


def test_a_sum_stays_in_range_when_every_term_underflows():
    estimator = estimator_of("y ~ z | shadow(z) | method(pseudo)", sample(100))
    point = estimator.start + np.array([60.0, 0.0, 0.0])
    assert derivatives(estimator, point).finite
    assert_linearized(estimator, point)


@pytest.mark.parametrize("clauses", ["shadow(z, u) | method(pseudo)", "shadow(z) | method(conditional)"])
def test_memory_never_holds_the_grid(clauses):
    estimator = estimator_of(f"y ~ u + z | {clauses}", sample(2500))
    with dispatch.pinned(compiled=False):
        tracemalloc.start()
        estimator.linearize(estimator.start)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert estimator.cost > 1_000_000
    assert peak < 8 * len(estimator.models.outcome.rows) ** 2


@pytest.mark.parametrize(
    ("clauses", "column", "parameter"),
    [
        ("shadow(z) | nuisance(u ~ z)", "z", "kappa"),
        ("shadow(z) | propensity(y) | method(selection)", "z", "kappa"),
        ("propensity(u) | method(selection)", "y", "delta"),
    ],
)
def test_the_true_departure_recovers_the_truth(clauses, column, parameter):
    rng = np.random.default_rng(4)
    z = rng.uniform(-2, 2, 6000)
    u = rng.normal(0.3 * z)
    data = pd.DataFrame({"z": z, "u": u, "y": rng.normal(0.5 * u + z)})
    chance = np.exp(0.5 * (z - 2)) if "nuisance" in clauses else expit(0.5 * data[column] + 0.5 * u * (column == "y"))
    if column == "z" and "nuisance" not in clauses:
        chance = expit(0.5 * z - 0.5 * data["y"])
    data["y"] = data["y"].where(rng.random(len(z)) < chance)
    solutions = estimator_of(f"y ~ u + z | {clauses}", data).search()
    estimator = solutions.estimator
    errors = [
        np.abs(
            estimator.layout.values(estimator.shifted(value).solve(solutions.solution.point).point[0])[:3] - [0, 0.5, 1]
        )
        for value in (0.0, 0.5)
    ]
    assert estimator.departure().parameter == parameter
    assert errors[1].max() < 0.07 < errors[0].max() / 2


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ u + z | propensity(y + u) | method(selection)", "The propensity already holds y"),
        ("y ~ u + k | shadow(k) | method(pseudo)", "needs a single shadow that is numeric or has two levels"),
    ],
)
def test_a_departure_that_has_no_meaning_is_refused(formula, message):
    with pytest.raises(ms.UsageError, match=message):
        estimator_of(formula, sample(100)).departure()


def test_limits_name_their_cause(monkeypatch):
    data = sample(200)
    with pytest.raises(ms.DataError, match="`y` is never missing, so the auxiliary method has nothing to sum over"):
        ms.fit("y ~ u | auxiliary(proxy ~ y)", data.dropna())
    monkeypatch.setattr(cells, "MAX_CELLS", 8)
    with pytest.raises(ms.DataError, match="would have 9 cells"):
        ms.fit("y ~ c + k | shadow(k) | nuisance(cells)", data)
    monkeypatch.setattr(automatic, "MAX_BINS", 5)
    with pytest.raises(ms.DataError, match="The shadows take 9 combinations"):
        ms.fit("y ~ u + c + k | shadow(c, k) | nuisance(auto)", data)
    monkeypatch.setattr(quadrature, "_LEVELS", 2)
    with pytest.raises(ms.FitError, match="kept moving"):
        ms.fit("y ~ u + z | propensity(I(y > 0)) | method(selection)", data)
    monkeypatch.setattr(quadrature, "MAX_TERMS", 10_000)
    with pytest.raises(ms.FitError, match="sums over 200 values for each of"):
        ms.fit("y ~ u + z | shadow(u, z) | method(pseudo)", data)
