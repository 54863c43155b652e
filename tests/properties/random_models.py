"""Random formulas on random, often awkward, data, and what must hold for every one of them."""

import contextlib
import pickle
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import modelspec as ms

FAMILIES = ["binomial", "binomial", "binomial, link=probit", "binomial, link=cloglog", "gaussian", "gaussian"]
FAMILIES += ["poisson", "negbinomial", "gamma"]
TERMS = ["u", "b", "g", "u:b", "g:b", "I(u^2)", "scale(u)", "poly(u, 2)", "bs(u, df=4)", "u:z", "b:z", "twin", "rare"]
METHODS = [
    "method(complete_case)",
    "shadow(z)",
    "shadow(z)",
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


def random_data(rng, family):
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


def random_model(seed):
    """A formula and its data."""
    rng = np.random.default_rng(seed)
    family = rng.choice(FAMILIES)
    terms = ["z", *rng.choice(TERMS[:3], rng.integers(0, 3), replace=False), *rng.choice(TERMS, rng.integers(0, 2))]
    clauses = [f"family({family})", rng.choice(METHODS), *rng.choice(EXTRAS, rng.integers(0, 2))]
    intercept = " + 0" if rng.random() < 0.05 else ""
    return f"y ~ {' + '.join(terms)}{intercept} | {' | '.join(clauses)}", random_data(rng, family)


QUESTIONS = [
    str,
    lambda fit: fit.bootstrap(8, seed=0, workers=1).interval(kind="bca"),
    lambda fit: fit.interval(kind="ratio", terms=fit.coef.index[-1:]),
    lambda fit: (fit.mean(), fit.predict(), fit.effect("z")),
    lambda fit: fit.sensitivity(fit.coef.index[-1], values=[-0.1, 0.1]),
    lambda fit: (fit.overidentification, fit.criteria, fit.weighting, fit.roots, fit.influence(), fit.vcov),
    lambda fit: pickle.loads(pickle.dumps(fit)).params,
]


def hold(seed, questions=QUESTIONS):
    """Check one random model, and say whether it gave a fit. Any other exception or warning is a fault."""
    formula, data = random_model(seed)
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
