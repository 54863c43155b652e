"""Random models, through the public interface alone.

On well-posed data every fit must succeed, with the answer of statsmodels or of a literal objective, near the truth.
On awkward data a fit may be refused, but whatever it reports must be sound.
"""

import contextlib
import pickle
import warnings
from operator import itemgetter

import numpy as np
import pandas as pd
import statsmodels.api as sm
from oracles import literal
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime, approx_hess1

import modelspec as ms

FAMILIES = ["binomial", "binomial", "binomial, link=probit", "binomial, link=cloglog", "gaussian", "gaussian"]
FAMILIES += ["poisson", "negbinomial", "gamma"]
TERMS = ["u", "b", "g", "u:b", "g:b", "I(u^2)", "scale(u)", "poly(u, 2)", "bs(u, df=4)", "u:z", "b:z", "twin", "rare"]
METHODS = [
    "method(complete_case)",
    "shadow(z)",
    "shadow(z) | method(et)",
    "shadow(z) | method(pseudo)",
    "shadow(z) | method(conditional)",
    "shadow(z) | nuisance(z ~ u + b)",
    "shadow(z) | method(gmm)",
    "shadow(z) | propensity(y + u) | method(el)",
    "propensity(u + b)",
    "propensity(u + g, link=probit) | method(el)",
    "propensity(b + rare) | method(gmm)",
    "propensity(u) | calibrate(u + b + z) | instruments(u + b + g + z)",
    "propensity(y + b) | method(selection)",
    "auxiliary(proxy ~ y + b)",
]
EXTRAS = ["weights(w)", "counts(n)", "cluster(site)", "strata(region)", "cluster(site) | strata(region) | weights(w)"]
EXTRAS += ["penalty(scad)", "penalty(lasso, tune=cv)", "penalty(mcp, outcome=0.05)", "penalty(alasso, tune=aic)"]


def awkward_data(rng, family):
    size = int(rng.choice([12, 30, 80, 250]))
    z = rng.choice([rng.normal(size=size), rng.binomial(1, 0.4, size), rng.integers(0, 3, size), rng.gamma(1, 1, size)])
    u, b = rng.normal(0.3 * z), rng.binomial(1, 0.5, size)
    eta = rng.choice([0, 1, 1, 3]) * (z - z.mean()) * 0.8 + 0.4 * u - 0.3 * b
    mean = np.exp(np.clip(eta / 2, -3, 3))
    outcomes = {
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "gaussian": lambda: eta + rng.standard_t(rng.choice([2, 50]), size),
        "poisson": lambda: rng.poisson(mean),
        "negbinomial": lambda: rng.poisson(mean * rng.gamma(*rng.choice([(2, 0.5), (1e4, 1e-4)]), size)),
        "gamma": lambda: rng.gamma(3, mean / 3),
    }
    y = outcomes[family.split(",")[0]]() * 1.0
    seen = rng.random(size) < expit(rng.choice([-1, 1, 3]) + rng.choice([0, 0.7]) * np.clip(y, -2, 2) + 0.4 * u)
    columns = {
        "y": np.where(seen, y, np.nan),
        "u": u,
        "b": b,
        "z": z,
        "g": rng.choice(list("abc"), size),
        "twin": 2 * u,
    }
    columns |= {"rare": rng.random(size) < 0.04, "proxy": y + rng.normal(size=size), "w": rng.gamma(3, 1, size)}
    columns |= {"n": rng.integers(1, 4, size), "site": rng.integers(0, 12, size), "region": rng.integers(0, 2, size)}
    return pd.DataFrame(columns)


def awkward_model(seed):
    """A formula and its data."""
    rng = np.random.default_rng(seed)
    family = rng.choice(FAMILIES)
    terms = ["z", *rng.choice(TERMS[:3], rng.integers(0, 3), replace=False), *rng.choice(TERMS, rng.integers(0, 2))]
    clauses = [f"family({family})", rng.choice(METHODS), *rng.choice(EXTRAS, rng.integers(0, 2))]
    intercept = " + 0" if rng.random() < 0.05 else ""
    return f"y ~ {' + '.join(terms)}{intercept} | {' | '.join(clauses)}", awkward_data(rng, family)


QUESTIONS = [
    str,
    lambda fit: fit.bootstrap(8, seed=0, workers=1).interval(kind="bca"),
    lambda fit: fit.interval(kind="ratio", terms=fit.coef.index[-1:]),
    lambda fit: (fit.mean(), fit.predict(), fit.effect("z")),
    lambda fit: fit.sensitivity(fit.coef.index[-1], values=[-0.1, 0.1]),
    lambda fit: (fit.overidentification, fit.criteria, fit.weighting, fit.roots, fit.influence(), fit.vcov),
    lambda fit: pickle.loads(pickle.dumps(fit)).params,
]


def check_awkward(seed, questions=QUESTIONS):
    """Check one random model, and say whether it gave a fit. Any other exception or warning is a fault."""
    formula, data = awkward_model(seed)
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ms.ModelspecWarning)
        try:
            fit = ms.fit(formula, data)
        except ms.ModelspecError:
            return False
        assert ms.Model(fit.formula, data).design.spec == fit.model.design.spec
        params = fit.params
        shown = params["status"].isin(["ok", "weak"])
        assert np.isfinite(params.loc[shown, "estimate"]).all()
        measured = shown & ~params["reason"].str.contains("no robust standard error")
        assert np.isfinite(params.loc[measured, ["se", "lower", "upper"]]).all(axis=None)
        assert params.loc[~measured, "se"].isna().all()
        assert (params.loc[params["status"] != "ok", "reason"] != "").all()
        plain = params[(params["status"] == "ok") & params.index.isin(["outcome"], level=0)]
        assert (plain["estimate"].abs() < 1e3).all(), "a huge coefficient is called ok"
        if str in questions:
            assert not [check for check in fit.check() if "It failed at this estimate" in check.message]
        for question in questions:
            with contextlib.suppress(ms.ModelspecError):
                question(fit)
    return True


COLUMNS = {name: itemgetter(name) for name in ("u", "b", "z", "y")} | {
    "I(u^2)": lambda rows: rows["u"] ** 2,
    "u:b": lambda rows: rows["u"] * rows["b"],
    "b:z": lambda rows: rows["b"] * rows["z"],
    "u:z": lambda rows: rows["u"] * rows["z"],
}
GLM_FAMILIES = {
    "logit": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "cloglog": sm.families.Binomial(sm.families.links.CLogLog()),
    "gaussian": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
CANONICAL = ["logit", "gaussian", "poisson"]


def regression(response, labels, kind):
    return literal.Regression(response, [COLUMNS[label] for label in labels], kind)


class WellPosed:
    """A sample from a known model. Being observed depends on u, and on y unless it is missing at random."""

    def __init__(self, rng, kinds, *, size=1500, at_random=False, extras=("I(u^2)", "u:b", "b:z", "u:z")):
        self.kind = kind = str(rng.choice(kinds))
        self.labels = ["u", "b", "z", *rng.choice(extras, rng.integers(0, 3), replace=False)]
        self.labels.sort(key=lambda label: ":" in label)
        self.outcome = regression("y", self.labels, kind)
        self.truth = np.r_[rng.uniform(-0.3, 0.3), 0.4, -0.3, 0.8, rng.uniform(-0.1, 0.1, len(self.labels) - 3)]
        self.truth[3] *= 2 if kind == "logit" else 1
        u = rng.normal(size=size)
        rows = {"u": u, "b": 1.0 * rng.binomial(1, 0.5, size), "z": rng.normal(0.3 * u)}
        mean = literal.MEANS[kind](self.outcome.predictor(self.truth, rows))
        draws = {
            "gaussian": lambda: rng.normal(mean, 0.8),
            "poisson": lambda: rng.poisson(mean),
            "negbinomial": lambda: rng.negative_binomial(2, 2 / (2 + mean)),
            "gamma": lambda: rng.gamma(4, mean / 4),
        }
        y = draws.get(kind, lambda: rng.binomial(1, mean))()
        self.seen = rng.random(size) < expit(0.6 + 0.3 * u + (0 if at_random else 0.6 * y))
        self.rows = rows | {"y": np.where(self.seen, y, np.nan), "r": 1.0 * self.seen, "proxy": rng.normal(y, 0.7)}
        self.clause = str(rng.choice(["", "weights(w)", "counts(w)", "cluster(site)", "weights(w) | strata(region)"]))
        self.rows |= {"w": rng.integers(1, 4, size) if "(w)" in self.clause else np.ones(size)}
        self.rows |= {"site": rng.integers(0, 100, size), "region": rng.integers(0, 4, size)}
        self.w = self.rows["w"] / self.rows["w"].sum()
        # Counts repeat rows that were drawn once, so they overstate the information by E[w²] / E[w].
        self.spread = np.sqrt(self.w @ self.rows["w"]) if "counts" in self.clause else 1.0

    def fit(self, clauses, precise=""):
        """It must succeed, with a truth within 4.5 standard errors that are small enough for that to mean something.

        Only the terms that match the pattern `precise` need be `ok` and near the truth.
        """
        family = (
            self.kind if self.kind in ("gaussian", "poisson", "negbinomial", "gamma") else f"binomial, link={self.kind}"
        )
        parts = [f"y ~ {' + '.join(self.labels)}", f"family({family})", clauses, self.clause]
        self.formula = " | ".join(filter(None, parts))
        fit = ms.fit(self.formula, pd.DataFrame(self.rows))
        assert list(fit.coef.index) == ["Intercept", *self.labels], self.formula
        table = fit.params.loc["outcome"].assign(truth=self.truth)
        table = table[table.index.str.contains(precise)]
        near = np.abs(table["estimate"] - table["truth"]) < 4.5 * self.spread * table["se"]
        assert (near & (table["se"] < 0.6) & (table["status"] == "ok")).all(), f"{self.formula}\n{table.to_string()}"
        return fit

    def assert_maximum(self, se, objective, point):
        """The objective is concave at the point, and Newton's step from it is a sliver of a standard error."""
        curvature = -approx_hess1(point, objective)
        step = np.linalg.solve(curvature, approx_fprime(point, objective, centered=True))
        assert np.linalg.eigvalsh(curvature)[0] > 0, self.formula
        np.testing.assert_allclose(step[: len(se)] / se, 0, atol=1e-3, err_msg=self.formula)


def estimates(fit, *others):
    """As the literal objectives take them: a dispersion by its log, and the negative binomial's by that of 1 / α."""
    scales = {"sigma": np.log, "shape": np.log, "alpha": lambda alpha: -np.log(alpha)}
    values = fit.params["estimate"]
    blocks = [block for block in ("outcome", "dispersion", *others) if block in values.index]
    return np.array([scales.get(name, float)(value) for block in blocks for name, value in values[block].items()])


def complete_case(rng):
    case = WellPosed(rng, list(GLM_FAMILIES), at_random=True)
    fit, rows = case.fit("method(complete_case)"), literal.take(case.rows, case.seen)
    rows = literal.take(rows, np.arange(len(rows["y"])).repeat(rows["w"].astype(int)))
    model = sm.GLM(rows["y"], case.outcome.matrix(rows), GLM_FAMILIES[case.kind])
    theirs = model.fit(model.fit().params, method="newton", cov_type="HC0")
    np.testing.assert_allclose(fit.coef, theirs.params, atol=1e-6, err_msg=case.formula)
    if case.clause in ("", "counts(w)"):
        np.testing.assert_allclose(fit.se, theirs.bse, rtol=1e-5, err_msg=case.formula)


def pseudo(rng):
    case = WellPosed(rng, list(literal.MEANS))
    fit = case.fit("shadow(z) | method(pseudo) | nuisance(z ~ u + b)")
    shadow = regression("z", ["u", "b"], "gaussian")
    if case.kind in ("logit", "probit", "cloglog", "gaussian"):  # the literal quadrature is too coarse for large counts
        objective = literal.pseudo_given_rest(case.outcome, shadow, case.rows, case.w)
        case.assert_maximum(fit.se, objective, estimates(fit))


def pseudo_by_default(rng):
    WellPosed(rng, list(literal.MEANS)).fit("shadow(z) | method(pseudo)")


def just_identified(rng):
    """With as many moments as parameters, every method solves the moment equations."""
    case, method = WellPosed(rng, CANONICAL, at_random=True), rng.choice(["et", "el", "gmm"])
    fit = case.fit(f"propensity(u + b) | calibrate(u + b) | method({method})")
    response = regression("r", ["u", "b"], "logit")
    moments = literal.tilting_moments(case.outcome, response, response, case.rows)
    np.testing.assert_allclose(case.w @ moments(estimates(fit, "propensity")), 0, atol=1e-7, err_msg=case.formula)


def overidentified(rng):
    case, method = WellPosed(rng, ["logit", "gaussian"], size=3000), rng.choice(["et", "el", "gmm"])
    fit = case.fit(f"shadow(z) | propensity(y + u) | method({method})")
    assert fit.overidentification.df == len(case.labels) - 2
    if method == "et":
        response, calibration = regression("r", ["y", "u"], "logit"), regression("r", case.labels, "logit")
        objective = literal.tilted(literal.tilting_moments(case.outcome, response, calibration, case.rows), case.w)
        case.assert_maximum(fit.se, objective, estimates(fit, "propensity"))


def selection(rng):
    case = WellPosed(rng, ["logit", "probit", "gaussian"])
    fit = case.fit("propensity(y + u) | method(selection)")
    objective = literal.joint(case.outcome, regression("r", ["y", "u"], "logit"), case.rows, case.w)
    case.assert_maximum(fit.se, objective, estimates(fit, "propensity"))


def auxiliary(rng):
    case = WellPosed(rng, ["logit", "cloglog", "gaussian"], size=800, at_random=True)
    fit = case.fit("auxiliary(proxy ~ y + b)")
    objective = literal.joint(case.outcome, regression("proxy", ["y", "b"], "gaussian"), case.rows, case.w)
    case.assert_maximum(fit.se, objective, estimates(fit, "auxiliary"))


def conditional(rng):
    """With the shadow in one linear term, pairs identify its slope only over σ², and the intercept not at all."""
    case = WellPosed(rng, ["gaussian"], size=400, extras=["I(u^2)", "u:b"])
    fit = case.fit("shadow(z) | method(conditional) | nuisance(u ~ b + z) | nuisance(b ~ z)", precise="u|b")
    assert list(fit.coef.index[fit.coef.isna()]) == ["Intercept", "z"], case.formula
    table = fit.params.loc["outcome"].copy()
    table.loc["z"] = fit.params.loc["derived", "z/sigma^2"]
    links = [regression("u", ["b", "z"], "gaussian"), regression("b", ["z"], "logit")]
    objective = literal.conditional(case.outcome, literal.chain(links, case.rows, case.w), case.rows, case.w)
    case.assert_maximum(
        table["se"][1:], lambda slopes: objective(np.r_[0, slopes, 0]), table["estimate"][1:].to_numpy()
    )


CASES = [complete_case, pseudo, pseudo_by_default, conditional, just_identified, overidentified, selection, auxiliary]


def check_well_posed(seed):
    """Check one random model, and say that it gave a fit: a refusal is a fault."""
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", ms.ModelspecWarning)
        CASES[seed % len(CASES)](np.random.default_rng(seed))
    return True
