"""Estimates and influence functions against the literal objectives, on random formulas and data."""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from oracles import literal
from oracles.literal import Regression
from scipy.special import expit

import modelspec as ms

pytestmark = pytest.mark.filterwarnings("ignore::modelspec.errors.ModelspecWarning")

TERMS = {name: itemgetter(name) for name in ("y", "u1", "u2", "z")} | {
    "I(u1^2)": lambda rows: rows["u1"] ** 2,
    "I(z^2)": lambda rows: rows["z"] ** 2,
    "exp(z/2)": lambda rows: np.exp(rows["z"] / 2),
    "I(u1*z)": lambda rows: rows["u1"] * rows["z"],
    "log(12 + u1 + 2*z)": lambda rows: np.log(12 + rows["u1"] + 2 * rows["z"]),
    "u1:z": lambda rows: rows["u1"] * rows["z"],
    "u2:z": lambda rows: rows["u2"] * rows["z"],
    "u1:u2": lambda rows: rows["u1"] * rows["u2"],
}
EXTRAS = ["I(u1^2)", "I(z^2)", "exp(z/2)", "I(u1*z)", "u1:z", "u2:z", "u1:u2"]
BINARY = ("logit", "probit", "cloglog")


def regression(response, labels, kind):
    return Regression(response, [TERMS[label] for label in labels], kind)


def draw_outcome(rng, kind, eta):
    mean = literal.MEANS[kind](eta)
    if kind in BINARY:
        return rng.binomial(1, mean)
    laws = {
        "gaussian": lambda: rng.normal(mean, 0.8),
        "poisson": lambda: rng.poisson(mean),
        "negbinomial": lambda: rng.negative_binomial(2, 2 / (2 + mean)),
        "gamma": lambda: rng.gamma(4, mean / 4),
    }
    return laws[kind]()


@dataclass
class Problem:
    rows: dict
    labels: list
    outcome: Regression
    start: np.ndarray
    rng: np.random.Generator

    @property
    def w(self):
        return np.full(len(self.rows["y"]), 1 / len(self.rows["y"]))

    def fit(self, clauses):
        kind = self.outcome.kind
        family = f"binomial, link={kind}" if kind in BINARY else kind
        return ms.fit(
            f"y ~ {' + '.join(self.labels)} | family({family}) | {clauses}", pd.DataFrame(self.rows), vcov="robust"
        )


def problem(seed, kind, extra=None, *, size=260, shadow_values=None, binary_u1=False, shadow_in_regression=True):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=size) if shadow_values is None else rng.choice(shadow_values, size)
    u2 = rng.binomial(1, expit(0.4 * z))
    u1 = rng.binomial(1, expit(0.3 * z + 0.3 * u2), size) if binary_u1 else rng.normal(0.3 * z + 0.3 * u2)
    rows = {"u1": u1 * 1.0, "u2": u2 * 1.0, "z": z * 1.0}
    labels = ["u1", "u2", *(["z"] if shadow_in_regression else []), extra or rng.choice(EXTRAS)]
    outcome = regression("y", labels, kind)
    start = rng.uniform(-0.15, 0.15, outcome.size) + np.eye(outcome.size)[1] * 0.5
    if shadow_in_regression:
        start[3] = 1.4 if kind == "logit" else 0.8
    y = draw_outcome(rng, kind, outcome.predictor(start, rows))
    seen = rng.random(size) < expit(0.6 + 0.4 * np.clip(y, -2, 3) + 0.3 * u1)
    return Problem(rows | {"y": np.where(seen, y, np.nan), "r": seen * 1.0}, labels, outcome, start, rng)


def assert_agrees(fit, case, objective_at, start=None, reported=None):
    """`objective_at(w)` is the literal objective. Its maximum, and how that moves with the weights, are ours."""
    width, size = case.outcome.width, len(case.w)
    ours, se = fit.coef.to_numpy(), fit.se.to_numpy()
    shown = np.isfinite(ours)
    assert list(np.flatnonzero(shown)) == (reported or list(range(width)))

    with np.errstate(all="ignore"):  # a line search may try absurd values
        best = literal.maximize(objective_at(case.w), case.start if start is None else start)
        direction, step = case.rng.choice([-1.0, 1.0], size), 0.01
        direction -= direction.mean()
        moved = literal.maximize(objective_at(case.w * (1 + step * direction)), best)
    np.testing.assert_allclose(((ours - best[:width]) / se)[shown], 0, atol=2e-3)

    influence = fit.influence().to_numpy()
    slope = (moved - best)[:width] / step
    np.testing.assert_allclose(((direction @ influence / size - slope) / se)[shown], 0, atol=0.05)
    np.testing.assert_allclose(np.sqrt((influence**2).sum(axis=0))[shown] / size, se[shown], rtol=1e-6)
    return best


CHAIN = "shadow(z) | nuisance(u1 ~ u2 + z) | nuisance(u2 ~ z, link=probit)"
LINKS = [regression("u1", ["u2", "z"], "gaussian"), regression("u2", ["z"], "probit")]


def with_chain(method, case):
    return lambda w: method(case.outcome, literal.chain(LINKS, case.rows, w), case.rows, w)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(literal.MEANS)))
def test_pseudo_with_a_chain(seed, kind):
    case = problem(seed, kind, EXTRAS[seed])
    assert_agrees(case.fit(CHAIN), case, with_chain(literal.pseudo, case))


def test_pseudo_with_a_term_that_is_no_product():
    case = problem(10, "gaussian", "log(12 + u1 + 2*z)", shadow_values=[-1.0, 0.0, 0.5, 2.0])
    assert_agrees(case.fit(CHAIN), case, with_chain(literal.pseudo, case))


@pytest.mark.parametrize(("seed", "kind"), [(20, "gaussian"), (21, "logit"), (22, "poisson")])
def test_pseudo_with_a_normal_shadow_given_the_rest(seed, kind):
    case = problem(seed, kind, "u1:z", size=500)
    shadow = regression("z", ["u1", "u2"], "gaussian")
    fit = case.fit("shadow(z) | nuisance(z ~ u1 + u2)")
    assert_agrees(fit, case, lambda w: literal.pseudo_given_rest(case.outcome, shadow, case.rows, w))


def test_pseudo_with_a_binary_shadow_given_the_rest():
    case = problem(23, "poisson", "u2:z", size=900, shadow_values=[0.0, 1.0])
    shadow = regression("z", ["u1", "u2"], "logit")
    fit = case.fit("shadow(z) | nuisance(z ~ u1 + u2)")
    assert_agrees(fit, case, lambda w: literal.pseudo_given_rest(case.outcome, shadow, case.rows, w))


def test_pseudo_with_cells():
    case = problem(30, "gaussian", "u1:z", shadow_values=[-1.0, 0.0, 2.0], binary_u1=True)
    fit = case.fit("shadow(z) | nuisance(cells)")
    assert_agrees(
        fit, case, lambda w: literal.pseudo(case.outcome, literal.cells(["u1", "u2"], case.rows, w), case.rows, w)
    )


@pytest.mark.parametrize(("seed", "kind", "extra"), [(40, "poisson", "u1:z"), (43, "probit", "u1:z")])
def test_conditional_with_a_chain(seed, kind, extra):
    case = problem(seed, kind, extra)
    assert_agrees(case.fit(f"{CHAIN} | method(conditional)"), case, with_chain(literal.conditional, case))


def test_conditional_reports_only_what_a_linear_gaussian_model_identifies():
    case = problem(42, "gaussian", "I(u1^2)")
    fit = case.fit(f"{CHAIN} | method(conditional)")
    best = assert_agrees(fit, case, with_chain(literal.conditional, case), reported=[1, 2, 4])
    derived = fit.params.loc[("derived", "z/sigma^2"), "estimate"]
    assert derived == pytest.approx(best[3] / np.exp(2 * best[-1]), rel=1e-4)


@pytest.mark.parametrize(
    ("seed", "kind", "link"), [(50, "gaussian", "logit"), (51, "logit", "probit"), (52, "poisson", "logit")]
)
def test_tilting_at_random(seed, kind, link):
    case = problem(seed, kind, size=600)
    propensity = regression("r", ["u1"], link)
    moments = literal.tilting_moments(case.outcome, propensity, regression("r", ["u1", "u2"], link), case.rows)
    fit = case.fit(f"propensity(u1, link={link}) | calibrate(u1 + u2)")
    start = np.r_[case.start[: case.outcome.width], propensity.fit(case.rows, case.w)]
    best = assert_agrees(fit, case, lambda w: literal.tilted(moments, w), start)
    assert fit.overidentification.df == 1
    assert fit.overidentification.statistic == pytest.approx(-2 * 600 * literal.tilted(moments, case.w)(best), abs=1e-5)


def test_tilting_with_the_outcome_in_the_propensity():
    case = problem(60, "gaussian", "u1:z", size=800)
    propensity, calibration = regression("r", ["y", "u1"], "logit"), regression("r", case.labels, "logit")
    moments = literal.tilting_moments(case.outcome, propensity, calibration, case.rows)
    fit = case.fit("shadow(z) | propensity(y + u1)")
    assert_agrees(fit, case, lambda w: literal.tilted(moments, w), np.r_[case.start[:-1], 0.6, 0.4, 0.3])


def test_the_ratio_test_is_twice_the_fall_in_the_tilted_likelihood():
    case = problem(61, "gaussian", "u1:u2", size=600)
    propensity = regression("r", ["u1", "u2", "z"], "logit")
    objective = literal.tilted(literal.tilting_moments(case.outcome, propensity, propensity, case.rows), case.w)
    fit = case.fit("propensity(u1 + u2 + z) | calibrate(u1 + u2 + z)")
    best = np.r_[fit.coef, fit.params.xs("propensity")["estimate"]]
    value = round(fit.coef["u1"] + 2 * fit.se["u1"], 3)
    held = literal.maximize(lambda rest: objective(np.insert(rest, 1, value)), np.delete(best, 1))
    fall = objective(best) - objective(np.insert(held, 1, value))
    assert fit.test(f"u1 = {value}", kind="ratio").statistic == pytest.approx(2 * 600 * fall, rel=1e-3)


@pytest.mark.parametrize(("seed", "kind"), [(70, "logit"), (71, "gaussian")])
def test_selection(seed, kind):
    case = problem(seed, kind, size=1200)
    propensity = regression("r", ["y", "u1"], "logit")
    fit = case.fit("propensity(y + u1) | method(selection)")
    start = np.r_[case.start, 0.6, 0.4, 0.3]
    assert_agrees(fit, case, lambda w: literal.joint(case.outcome, propensity, case.rows, w), start)


@pytest.mark.parametrize(("seed", "kind", "proxy"), [(80, "probit", "gaussian"), (81, "gaussian", "logit")])
def test_auxiliary(seed, kind, proxy):
    case = problem(seed, kind, "u1:u2", size=600, shadow_in_regression=False)
    case.rows["z"] = 1.0 * draw_outcome(case.rng, proxy, np.nan_to_num(case.rows["y"]) - 0.3 * case.rows["u1"])
    second = regression("z", ["y", "u1"], proxy)
    start = np.r_[case.start, np.zeros(second.size)]
    fit = case.fit("auxiliary(z ~ y + u1)")
    assert_agrees(fit, case, lambda w: literal.joint(case.outcome, second, case.rows, w), start)
