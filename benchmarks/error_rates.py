"""Whether intervals cover and tests hold their size, on samples of 2,000 rows and on some small ones."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from harness.goals import SEED, Part, main, report
from scipy.special import chdtrc, expit

import modelspec as ms
from modelspec.study.designs import ContinuousShadow, TiltingExperiment, coefficients_of

FAMILIES = ("binomial", "gaussian", "poisson", "negbinomial", "gamma")
SURVEY = "weights(w) | cluster(cluster) | strata(stratum)"
NEW_ROW = pd.DataFrame({"u1": [0.5], "u2": [1.0], "z": [-0.5]})


def formula_for(design, method):
    """The correctly specified formula for a `ContinuousShadow` design, with the automatic nuisance or propensity."""
    survey = f" | {SURVEY}" if design.weighted else ""
    return f"{design.regression} | family({design.family}) | shadow(z) | method({method}){survey}"


def report_coverage(study):
    """Report each quantity's coverage, and what would explain a miss."""
    for (*_, term), row in study.summary().iterrows():
        label = f"{term} covered (bias/SD {row['bias'] / row['sd']:+.2f}, SE/SD {row['se'] / row['sd']:.2f})"
        report(label, row["coverage"], row["coverage_mcse"], low=0.93, high=0.97)
    report("fit failed", *study.failures()[["failed", "failed_mcse"]].iloc[0])
    report("least share of samples that reported a quantity", study.summary()["reported"].min())


def coefficients(design, method, run):
    """Measure the coverage of the regression's coefficients."""
    report_coverage(run.simulate(design, formula_for(design, method)))


def answers(method, run):
    """Measure the coverage of a prediction, the prevalence and average effects, for a binary outcome."""
    design = ContinuousShadow(family="binomial")
    beta = coefficients_of(design)
    population = replace(design, rows=4_000_000, complete=True)(np.random.default_rng(0))

    def risk(rows):
        return expit(beta["Intercept"] + sum(beta[name] * rows[name] for name in NEW_ROW))

    actual, treated, untreated = risk(population), risk(population.assign(u2=1)), risk(population.assign(u2=0))
    truth = {
        "prediction": risk(NEW_ROW).iloc[0],
        "prevalence": actual.mean(),
        "slope": (beta["u1"] * actual * (1 - actual)).mean(),
        "difference": treated.mean() - untreated.mean(),
        "ratio": treated.mean() / untreated.mean(),
        "odds_ratio": (1 / untreated.mean() - 1) / (1 / treated.mean() - 1),
    }

    def estimates(data):
        fit = ms.fit(formula_for(design, method), data, vcov="robust")
        contrasts = [fit.effect("u2", kind=kind).iloc[0] for kind in ("difference", "ratio", "odds_ratio")]
        rows = [fit.predict(NEW_ROW).iloc[0], fit.mean(), fit.effect("u1").iloc[0], *contrasts]
        return pd.DataFrame(rows).set_axis(list(truth))

    report_coverage(run.simulate(design, {method: estimates}, truth))


def resampled(design, formula, run):
    """Measure the coverage of Wald and of bootstrap intervals for the coefficients of u1 and u2."""
    truth = pd.Series(coefficients_of(design))[["u1", "u2"]]

    def covered(data):
        fit = ms.fit(formula, data, vcov="robust")
        boot = fit.bootstrap(400, seed=SEED, workers=1, progress=False)
        intervals = {"Wald": fit.interval(), "bootstrap": boot.interval()}
        return {name: truth.between(*each.loc[truth.index].to_numpy().T).mean() for name, each in intervals.items()}

    for event, row in run.rates(design, covered).iterrows():
        report(event if event == "fit failed" else f"{event} interval covers", *row)


def size(design, formula, run, goals):
    """Measure how often 5% tests reject the true coefficient of u1. The plain ratio test is the one not rescaled."""
    hypothesis = f"u1 = {coefficients_of(design)['u1']}"

    def rejections(data):
        fit = ms.fit(formula, data, vcov="robust")
        ratio = fit.test(hypothesis, kind="ratio")
        pvalues = {
            "ratio": ratio.pvalue,
            "plain ratio": chdtrc(1, ratio.statistic * ratio.scale),
            "Wald": fit.test(hypothesis).pvalue,
        }
        return {name: pvalue < 0.05 for name, pvalue in pvalues.items()}

    for event, row in run.rates(design, rejections).iterrows():
        report(event if event == "fit failed" else f"{event} test rejects", *row, **goals.get(event, {}))


def shadow_of_strength(slope, rng, rows=1000):
    """Draw a sample in which the shadow has this slope, the noise has SD 1, and about 30% of outcomes are missing."""
    u, z, noise = rng.standard_normal((3, rows))
    y = 1 + 0.5 * u + slope * z + noise
    return pd.DataFrame({"y": np.where(rng.random(rows) < expit(0.2 + y - 0.3 * u), y, np.nan), "u": u, "z": z})


def sets(slope, run):
    """Measure the coverage of confidence sets in all samples, those with no root too, and the intercept's shape."""

    def events(data):
        model, truth = ms.Model("y ~ u + z | shadow(z)", data), {"Intercept": 1.0, "u": 0.5, "z": slope}
        found = {term: model.confidence_set(term) for term in truth}
        held = {
            term: (each["lower"].le(truth[term]) & each["upper"].ge(truth[term])).any() for term, each in found.items()
        }
        shape = {"unbounded": np.isinf(found["Intercept"]).any(axis=None), "in pieces": len(found["Intercept"]) > 1}
        return {f"{term} covered": each for term, each in held.items()} | shape

    for event, row in run.rates(partial(shadow_of_strength, slope), events).iterrows():
        report(event, *row, low=0.93 if event.endswith("covered") else None)


def wald(design, formula, run):
    """Measure the coverage of the coefficients of u1 and u2, pooled, by the jackknife and by the plain sandwich."""
    truth = pd.Series(coefficients_of(design))[["u1", "u2"]]

    def covered(data):
        model = ms.Model(formula, data)
        limits = {kind: model.fit(kind).interval().loc[truth.index].to_numpy() for kind in ("jackknife", "robust")}
        return {f"{kind} covers": truth.between(*each.T).mean() for kind, each in limits.items()}

    for event, row in run.rates(design, covered).iterrows():
        report(event, *row, **({"low": 0.93, "high": 0.975} if event == "jackknife covers" else {}))


def _parts():
    for shadow in ("normal", "skewed"):
        for family in FAMILIES:
            design = ContinuousShadow(family=family, skewed=shadow == "skewed")
            yield f"cover-{shadow}-{family}", Part(partial(coefficients, design, "pseudo"), 2000)
    for method in ("pseudo", "et"):
        design = ContinuousShadow(clusters=200, weighted=True)
        yield f"cover-survey-{method}", Part(partial(coefficients, design, method), 2000)
    design = TiltingExperiment(rows=200, columns=5)
    yield "jackknife-200-rows", Part(partial(wald, design, design.formula), 1000)
    yield "small-200-rows", Part(partial(resampled, design, design.formula), 500)
    for clusters in (6, 10, 20):
        design = ContinuousShadow(rows=600, clusters=clusters, complete=True)
        yield (
            f"small-{clusters}-clusters",
            Part(partial(resampled, design, f"{design.regression} | cluster(cluster)"), 1000),
        )
    narrow, nominal = TiltingExperiment(rows=2000, columns=5), {"low": 0.035, "high": 0.065}
    for name, design, goals in (
        ("logit", narrow, {"ratio": nominal}),
        ("probit", replace(narrow, mechanism="M3"), {"ratio": {"high": 0.08}}),
        ("23-columns", replace(narrow, columns=23), {}),
    ):
        yield f"size-{name}", Part(partial(size, design, design.formula, goals=goals), 2000)
    clustered, goals = ContinuousShadow(clusters=200), {"ratio": nominal, "plain ratio": {"low": 0.08}}
    formula = f"{formula_for(clustered, 'et')} | cluster(cluster) | strata(stratum)"
    yield "size-clustered", Part(partial(size, clustered, formula, goals=goals), 2000)
    for method in ("pseudo", "et"):
        yield f"answers-{method}", Part(partial(answers, method), 2000)
    for slope in (0.0, 0.1, 0.5, 1.0):
        yield f"set-{slope}", Part(partial(sets, slope), 1000)


if __name__ == "__main__":
    main(__doc__, dict(_parts()))
