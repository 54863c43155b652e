"""Selects the terms of a moment estimator by two likelihoods: that of responding, and that of the complete cases.

At random the first is efficient for the propensity. Where the regression's own columns then explain who responds, the
stabilized weights are 1, and the second is efficient for the regression. There a likelihood decides. Elsewhere it
only screens, at a lower price, and only if the method has too many moments to carry at once.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelspec.estimation.capabilities import Screened
from modelspec.estimation.layout import Coefficient
from modelspec.estimation.protocol import Estimator
from modelspec.graphs.registry import Registry
from modelspec.penalized.folds import tuned
from modelspec.penalized.grouping import Grouping
from modelspec.penalized.path import PenalizedProblem
from modelspec.penalized.rules import Rules
from modelspec.penalized.tuning import Information, choose
from modelspec.submodels.propensity import response_model
from modelspec.submodels.regression import regression_of

_LENIENCY = 0.5  # of the criterion's price, so that the method itself decides close cases


@dataclass(frozen=True)
class Choice:
    """What a likelihood made of one block. The choice is `final`, or else only a screen."""

    removed: frozenset[Coefficient]
    strength: float
    path: pd.DataFrame
    final: bool


def _choice(likelihood: Estimator, block: str, rules: Rules, *, final: bool) -> Choice:
    problem = PenalizedProblem(likelihood.search(), rules)
    grouping, model, strength = problem.grouping, problem.pilot, 0.0
    path = list(problem.walk(block, model)) if (within := grouping.within(block)).any() else []
    if path and final:
        model, strength = tuned(problem, block, path, model, within)
    elif path:
        model, strength = choose(Information(problem, _LENIENCY * problem.prices), path, model, within)
    coefficients = zip(likelihood.layout.coefficients, grouping.present(model.support), strict=True)
    return Choice(
        frozenset(each for each, kept in coefficients if not kept), strength, problem.table(block, path), final
    )


def _choices(estimator: Estimator, registry: Registry, rules: Rules, blocks: list[str]) -> dict[str, Choice]:
    design, outcome, choices = estimator.design, regression_of(estimator), dict[str, Choice]()
    if outcome is None or not isinstance(estimator, Screened) or design.spec.propensity is None:
        return choices
    spec, crowded, terms = design.spec, estimator.screens(), design.spec.propensity
    columns = terms.columns
    open_terms = any(("propensity", term.label) not in estimator.traits.protected for term in terms.terms)
    if "propensity" in blocks and open_terms and (spec.ignorable or crowded):
        response = crowded[0] if crowded else response_model(design, registry)
        choices["propensity"] = choice = _choice(response, "propensity", rules, final=spec.ignorable)
        removed = {each.group.label for each in choice.removed if each.group}
        columns = frozenset().union(*(term.columns for term in terms.terms if term.label not in removed))
    # Instruments say that the complete cases' regression is not the one that is wanted.
    final = spec.ignorable and columns <= spec.outcome.terms.columns
    if "outcome" in blocks and not spec.instruments and (final or crowded):
        choices["outcome"] = _choice(outcome, "outcome", rules, final=final)
    return choices


def screened(
    estimator: Estimator, registry: Registry, rules: Rules, blocks: list[str]
) -> tuple[Estimator, dict[str, Choice]]:
    """The method on the terms that the likelihoods leave in these blocks, and what they chose."""
    choices = _choices(estimator, registry, rules, blocks)
    if not (removed := frozenset[Coefficient]().union(*(choice.removed for choice in choices.values()))):
        return estimator, choices
    assert isinstance(estimator, Screened)
    grouping = Grouping.of(estimator, rules)
    passing = grouping.members @ np.array([each not in removed for each in estimator.layout.coefficients])
    narrowed = estimator.narrowed(grouping.present(grouping.closed(passing)))
    return (estimator, {}) if narrowed is None else (narrowed, choices)
