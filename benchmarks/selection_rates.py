"""How often a penalty finds exactly the true terms on the tilting designs: `penalty(scad)` unless stated."""

from functools import partial

from goals import Part, main, report

from modelspec.study.designs import TiltingExperiment


def selection(design, run, clauses="penalty(scad)", **goals):
    """Report the share of samples with exactly the true terms, in each block."""
    study = run.simulate(design, f"{design.formula} | {clauses}")
    for (_, block), row in study.selection().iterrows():
        report(f"exactly the true {block} terms", row["exact"], row["exact_mcse"], low=goals.get(block))
        for kind, words in (("extra", "kept an inert term"), ("missed", "lost a true term")):
            report(f"  {words}", row[kind], row[f"{kind}_mcse"])
    report("fit failed", *study.failures()[["failed", "failed_mcse"]].iloc[0])


PARTS = {
    "select-200x17": Part(partial(selection, TiltingExperiment(rows=200, columns=17), outcome=0.75), 300),
    "select-500x23": Part(partial(selection, TiltingExperiment(), outcome=0.85, propensity=0.9), 300),
    "select-2000x23": Part(partial(selection, TiltingExperiment(rows=2000), outcome=0.95), 300),
    "select-500x101": Part(partial(selection, TiltingExperiment(columns=101), outcome=0.7), 100),
    "untuned-logistic": Part(partial(selection, TiltingExperiment(rows=1000, family="binomial")), 300),
    "untuned-correlated": Part(partial(selection, TiltingExperiment(correlation=0.9, coupling=1.0)), 300),
    "untuned-weak": Part(partial(selection, TiltingExperiment(signal=0.4)), 300),
    **{
        f"other-{name}": Part(partial(selection, TiltingExperiment(), clauses=clauses), 300)
        for name, clauses in (("lasso", "penalty(lasso)"), ("gmm", "penalty(scad) | method(gmm)"))
    },
}

if __name__ == "__main__":
    main(__doc__, PARTS)
