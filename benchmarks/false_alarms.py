"""How often each of `fit.check()`'s checks objects to a model that is right."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from harness.goals import Part, main, report
from scipy.special import expit

import modelspec as ms
from modelspec.study.designs import ContinuousShadow, ShadowTable3, ShadowTable4, TiltingExperiment

MOST = 0.07
REGRESSION = "y ~ u1 + u2 + z"
CHAIN = "nuisance(u1 ~ u2 + z) | nuisance(u2 ~ z)"
SURVEY = "weights(w) | cluster(cluster) | strata(stratum)"


def certain_response(rng):
    """A weak shadow, and events that are always observed: the worst case for the test of the chances."""
    z, u = rng.random((2, 2500)) < [[0.2], [0.45]]
    y = rng.random(2500) < expit(-1.2 + 0.3 * u + 0.7 * z)
    return pd.DataFrame({"y": np.where(y | (rng.random(2500) < 0.5), y, np.nan), "u": u, "z": z}).astype(float)


def stepped_response(rng):
    """Only low outcomes go missing. Pseudo is right, and the logistic propensity of its cross-check is not."""
    data = ContinuousShadow(complete=True)(rng)
    return data.assign(y=data["y"].where((data["y"] > 0) | (rng.random(len(data)) < 0.4)))


@dataclass(frozen=True)
class Covariate:
    """A binary outcome on a shadow and one covariate, which follows a nuisance model of this family."""

    family: str

    def __call__(self, rng):
        """Draw one sample."""
        z = rng.standard_normal(1000)
        mean = np.exp(1 + 0.4 * z)
        u = {
            "poisson": rng.poisson(mean),
            "negbinomial": rng.poisson(mean * rng.gamma(2, 0.5, 1000)),
            "gamma": mean * rng.gamma(2, 0.5, 1000),
            "multinomial": np.argmax(np.outer(z, [0, 0.5, -0.5]) + rng.gumbel([0, 0, -2], size=(1000, 3)), axis=1),
        }[self.family]
        y = rng.random(1000) < expit(1.5 * z - 0.1 * u)
        return pd.DataFrame({"y": np.where(rng.random(1000) < expit(1.5 * y), y, np.nan), "u": u, "z": z})


def _continuous(clauses, family="gaussian", **options):
    return ContinuousShadow(family=family, **options), f"{REGRESSION} | family({family}) | shadow(z) | {clauses}"


def _covariate(family):
    term = "C(u)" if family == "multinomial" else "u"
    return Covariate(family), f"y ~ {term} + z | shadow(z) | nuisance(u ~ z, family={family})"


def _at_random(clauses="", **options):
    study = TiltingExperiment(**options)
    return study, f"{study.formula}{clauses}"


STUDIES = {
    "cells": (ShadowTable3(), "y ~ u1 + u2 | shadow(u2)"),
    "cells-small": (ShadowTable3(rows=300), "y ~ u1 + u2 | shadow(u2)"),
    "cells-certain": (certain_response, "y ~ u + z | shadow(z)"),
    "chain-logit": (ShadowTable4(), f"{REGRESSION} | shadow(z) | {CHAIN}"),
    "chain-conditional": (ShadowTable4(), f"{REGRESSION} | shadow(z) | {CHAIN} | method(conditional)"),
    "chain-gaussian": _continuous(CHAIN, rows=500),
    "chain-step": (stepped_response, f"{REGRESSION} | shadow(z) | {CHAIN}"),
    "chain-survey": _continuous(f"{CHAIN} | {SURVEY}", clusters=40, weighted=True),
    **{f"link-{family}": _covariate(family) for family in ("poisson", "negbinomial", "gamma", "multinomial")},
    **{f"pseudo-{family}": _continuous("method(pseudo)", family) for family in ("poisson", "negbinomial", "gamma")},
    "pseudo-skewed": _continuous("method(pseudo)", skewed=True),
    **{f"et-{family}": _continuous("method(et)", family) for family in ("binomial", "gaussian", "poisson")},
    "et-survey": _continuous(f"method(et) | {SURVEY}", clusters=100, weighted=True),
    **{f"ipw-{family}": _continuous("method(ipw)", family) for family in ("binomial", "gaussian", "poisson")},
    "ipw-at-random": _at_random(" | method(ipw)", rows=500, columns=9),
    "selection": _continuous("method(selection)", rows=500),
    "at-random": _at_random(" | shadow(z1)", rows=1000, columns=9),
    "at-random-wide": _at_random(rows=500, columns=23),
}


def _objections(formula, data):
    checks = ms.fit(formula, data).check()
    flags = {check.name: check.verdict == "objection" for check in checks}
    return flags | {"any check": bool(checks.objections), "any not run": any(c.verdict == "not run" for c in checks)}


def false_alarms(generator, formula, run):
    """Report the share of fits to which each check objects."""
    for name, (share, error) in run.rates(generator, partial(_objections, formula)).iterrows():
        # A weak shadow is a fact about the sample, and no false alarm.
        judged = name not in ("shadow strength", "any check", "any not run", "fit failed")
        report(name, share, error, high=MOST if judged else None)


PARTS = {name: Part(partial(false_alarms, *study), 200) for name, study in STUDIES.items()}

if __name__ == "__main__":
    main(__doc__, PARTS)
