"""Whether a term that the penalty removed confounds one that it selected."""

from dataclasses import replace

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array
from modelspec.checks.significance import show
from modelspec.checks.subject import CheckedFit
from modelspec.checks.verdicts import Finding
from modelspec.design import Design
from modelspec.estimation.shortening import shortened
from modelspec.grammar.mistakes import listing
from modelspec.graphs.registry import Registry
from modelspec.inference.covariance import Sandwich
from modelspec.inference.distributions import upper_tail
from modelspec.inference.estimate import Estimate
from modelspec.penalized.rules import Rules, predictors_of, term_lists


def _refitted(design: Design, registry: Registry, kept: set[tuple[str, str]], labels: list[str]) -> tuple[Array, Array]:
    """The method on only these terms: some of its coefficients (k,), and their influence functions (n, k)."""
    solutions = registry.build(replace(design, spec=replace(shortened(design.spec, kept), penalty=None))).search()
    estimate = Estimate(Sandwich(solutions.estimator, solutions.solution))
    names = [(each.block, each.label) for each in estimate.estimator.layout.coefficients]
    rows = [names.index(("outcome", label)) for label in labels]
    return estimate.values[rows], estimate.influence(estimate.jacobian[rows])


def removed_terms(subject: CheckedFit) -> Finding | None:
    """Hausman's test of the selected model against one with the removed terms that predict a selected term."""
    design, layout, penalty = subject.estimate.estimator.design, subject.estimate.estimator.layout, subject.spec.penalty
    if penalty is None or subject.registry.moments:
        return None
    present = [each for each, here in zip(layout.coefficients, layout.present, strict=True) if here]
    kept = {(each.block, each.group.label) for each in present if each.group}
    kept |= {
        (block, term.label)
        for block, terms in term_lists(design).items()
        if not len(layout.rows(block))
        for term in terms.terms
    }
    chosen = [
        term
        for term in design.spec.outcome.terms.terms
        if ("outcome", term.label) in kept and term.label not in penalty.keep
    ]
    predictors = predictors_of(design, chosen, Rules.of(design, subject.registry).bic["outcome"])
    if not (added := sorted(term.label for term in predictors if ("outcome", term.label) not in kept)):
        return Finding("ok", "No term that was removed predicts one that was selected.")
    names = {term.label for term in chosen}
    labels = [each.label for each in present if each.block == "outcome" and each.group and each.group.label in names]
    short, own = _refitted(design, subject.registry, kept, labels)
    long, other = _refitted(design, subject.registry, kept | {("outcome", label) for label in added}, labels)
    errors, noise = (np.sqrt(np.diag(design.sampling.covariance(each))) + 1e-150 for each in (own, other - own))
    moves = np.abs(long - short) / errors
    # Bonferroni's correction counts only the estimates whose change is noisy enough to be material by chance.
    tests = max(int((noise > errors * thresholds.MATERIAL_MOVE / 3).sum()), 1)
    pvalues = np.minimum(tests * upper_tail(((long - short) / noise) ** 2, 1, design.sampling.degrees_of_freedom), 1.0)
    if not (moved := (moves > thresholds.MATERIAL_MOVE) & (pvalues < thresholds.CONFOUNDING_LEVEL)).any():
        return Finding("ok", f"Putting back {listing(added)} moves no estimate materially and by more than chance.")
    worst = int(np.argmax(moves * moved))
    return Finding(
        "objection",
        f"Putting back {listing(added)} moves {labels[worst]} from {short[worst]:.3g} to {long[worst]:.3g}, or by "
        f"{moves[worst]:.1f} standard errors ({show(float(pvalues[worst]))}).",
        "Name the terms that you will report in keep=, which retains their confounders.",
        float(pvalues[worst]),
    )
