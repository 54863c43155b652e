"""Trials with dropout: whether intervals cover, and whether the reference strategies hold their size."""

from functools import partial

from harness.goals import Part, main, report

from modelspec.study.designs import Trial

TERM = "arm[T.drug]"


def coverage(design, clauses, run):
    """Measure the bias and coverage of the effect at the last visit, where leaving depends on the last value seen."""
    study = run.simulate(design, design.regression + clauses)
    row = study.summary().xs(TERM, level=-1).iloc[0]
    report("bias, in standard deviations", row["bias"] / row["sd"], run.samples**-0.5, low=-0.1, high=0.1)
    report(f"covered (SE/SD {row['se'] / row['sd']:.2f})", row["coverage"], row["coverage_mcse"], low=0.93, high=0.97)
    report("share of samples that reported it", row["reported"])


def size(strategy, run):
    """Measure how often the 5% test rejects where the drug has no effect."""
    design = Trial(rows=200, effect=0.0, gaps=0.03)
    study = run.simulate(design, f'{design.regression} | dropout({strategy}, arm=arm, reference="placebo")')
    row = study.summary().xs(TERM, level=-1).iloc[0]
    report("rejected", 1 - row["coverage"], row["coverage_mcse"], high=0.065)


def _parts():
    for rows in (200, 2000):
        yield f"cover-gaussian-{rows}", Part(partial(coverage, Trial(rows=rows, gaps=0.03), ""), 2000)
        yield f"cover-binary-{rows}", Part(partial(coverage, Trial(rows=rows, family="binomial"), ""), 2000)
        yield (
            f"weighted-binary-{rows}",
            Part(partial(coverage, Trial(rows=rows, family="binomial"), " | method(ipw)"), 1000),
        )
    for strategy in ("jump_to_reference", "copy_reference", "copy_increments"):
        yield f"size-{strategy}", Part(partial(size, strategy), 2000)


if __name__ == "__main__":
    main(__doc__, dict(_parts()))
