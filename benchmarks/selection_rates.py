"""How often a penalty finds exactly the true terms on the tilting designs: `penalty(scad)` unless stated."""

from functools import partial

import numpy as np
import pandas as pd
from harness.goals import Part, main, report
from scipy.special import expit

import modelspec as ms
from modelspec.study.designs import TiltingExperiment


def selection(design, run, clauses="penalty(scad)", **goals):
    """Report the share of samples with exactly the true terms, in each block."""
    study = run.simulate(design, f"{design.formula} | {clauses}")
    for (_, block), row in study.selection().iterrows():
        report(f"exactly the true {block} terms", row["exact"], row["exact_mcse"], low=goals.get(block))
        for kind, words in (("extra", "kept an inert term"), ("missed", "lost a true term")):
            report(f"  {words}", row[kind], row[f"{kind}_mcse"])
    report("fit failed", *study.failures()[["failed", "failed_mcse"]].iloc[0])


def against_complete_cases(design, run):
    """Experiment 2: et's share of exact regressions, less that of penalized complete cases on the same samples."""
    models = {"et": f"{design.formula} | penalty(scad)", "complete": f"{design.regression} | penalty(scad)"}
    exact = run.simulate(design, models).selection()["exact"].xs("outcome", level=1)
    report(f"et ({exact['et']:.3f}) less complete cases", exact["et"] - exact["complete"], low=-0.03)


def kept_term(run):
    """The coverage of a term in keep= whose four confounders are each too weak in the outcome to be selected."""

    def confounded(rng):
        u = rng.normal(size=(500, 20))
        a = 0.8 * u[:, :4].sum(axis=1) + rng.normal(size=500)
        y = 0.5 * a + 0.15 * u[:, :4].sum(axis=1) + rng.normal(size=500)
        return pd.DataFrame(u).add_prefix("u").assign(a=a, y=np.where(rng.random(500) < expit(1 + u[:, 5]), y, np.nan))

    def events(data):
        kept, free = (ms.fit(f'y ~ . | propensity(cols("u*")) | penalty(scad{end})', data) for end in (", keep=a", ""))
        covers = [fit.interval().loc["a"].sub(0.5).prod() < 0 for fit in (kept, free)]
        objects = free.check()["removed terms"].verdict == "objection"
        return {"covers with keep=": covers[0], "covers without": covers[1], "the check objects without": objects}

    for name, row in run.rates(confounded, events).iterrows():
        report(name, *row)


PARTS = {
    "select-200x17": Part(partial(selection, TiltingExperiment(rows=200, columns=17), outcome=0.92), 300),
    "select-500x23": Part(partial(selection, TiltingExperiment(), outcome=0.96, propensity=0.9), 300),
    "select-500x101": Part(partial(selection, TiltingExperiment(columns=101), outcome=0.9), 100),
    "select-300x501": Part(partial(selection, TiltingExperiment(rows=300, columns=501), outcome=0.75), 100),
    "select-weak": Part(partial(selection, TiltingExperiment(signal=0.4), outcome=0.68), 300),
    "experiment2": Part(partial(against_complete_cases, TiltingExperiment(family="binomial", correlation=0.0)), 200),
    "kept-term": Part(kept_term, 200),
    "untuned-2000x23": Part(partial(selection, TiltingExperiment(rows=2000)), 300),
    "untuned-logistic": Part(partial(selection, TiltingExperiment(rows=1000, family="binomial")), 300),
    "untuned-correlated": Part(partial(selection, TiltingExperiment(correlation=0.9, coupling=1.0)), 300),
    **{
        f"other-{name}": Part(partial(selection, TiltingExperiment(), clauses=clauses), 300)
        for name, clauses in (("lasso", "penalty(lasso)"), ("gmm", "penalty(scad) | method(gmm)"))
    },
}

if __name__ == "__main__":
    main(__doc__, PARTS)
