"""How often `penalty(scad)` finds exactly the true terms, and the size of the ratio test, on the tilting designs."""

from functools import partial

from goals import Part, main, report

import modelspec as ms
from modelspec.study.designs import TiltingExperiment


def selection(design, run, **goals):
    """Report the share of samples with exactly the true terms, in each block."""
    study = run.simulate(design, f"{design.formula} | penalty(scad)")
    for (_, block), row in study.selection().iterrows():
        report(f"exactly the true {block} terms", row["exact"], row["exact_mcse"], low=goals.get(block))
        for kind, words in (("extra", "kept an inert term"), ("missed", "lost a true term")):
            report(f"  {words}", row[kind], row[f"{kind}_mcse"])
    report("fit failed", *study.failures()[["failed", "failed_mcse"]].iloc[0])


def size(design, run, **goal):
    """Report how often the 5% tests reject the true value of u1."""

    def rejections(data):
        fit = ms.fit(design.formula, data)
        return {f"{kind} test rejects u1 = 0.6": fit.test("u1 = 0.6", kind=kind).pvalue < 0.05 for kind in KINDS}

    for event, row in run.rates(design, rejections).iterrows():
        report(event, *row, **(goal if event.startswith("ratio") else {}))


KINDS = ("ratio", "wald")
PARTS = {
    "select-200x17": Part(partial(selection, TiltingExperiment(rows=200, columns=17), outcome=0.75), 300),
    "select-500x23": Part(partial(selection, TiltingExperiment(), outcome=0.85, propensity=0.9), 300),
    "select-2000x23": Part(partial(selection, TiltingExperiment(rows=2000), outcome=0.95), 300),
    "select-500x101": Part(partial(selection, TiltingExperiment(columns=101), outcome=0.7), 100),
    "untuned-logistic": Part(partial(selection, TiltingExperiment(rows=1000, family="binomial")), 300),
    "untuned-correlated": Part(partial(selection, TiltingExperiment(correlation=0.9, coupling=1.0)), 300),
    "untuned-weak": Part(partial(selection, TiltingExperiment(signal=0.4)), 300),
    "size-logit": Part(partial(size, TiltingExperiment(rows=2000, columns=5), low=0.035, high=0.065), 2000),
    "size-probit": Part(partial(size, TiltingExperiment(rows=2000, columns=5, mechanism="M3"), high=0.08), 2000),
    "size-23-columns": Part(partial(size, TiltingExperiment(rows=2000)), 2000),
}

if __name__ == "__main__":
    main(__doc__, PARTS)
