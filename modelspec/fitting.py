"""From a formula and data to estimates: parsing, binding, the method's search and inference, with no display."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.traversal import explicit_graph_inputs

from modelspec.backends.lowering.linked import double_precision
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.runtime.busy import busy
from modelspec.checks.strength import WEAK_PVALUE, shadow_test
from modelspec.checks.verdicts import Checks
from modelspec.design import Design, bind
from modelspec.errors import UsageError, require_choice, warn
from modelspec.estimation.capabilities import weighting_of
from modelspec.estimation.protocol import Estimator, Solutions
from modelspec.estimators.methods import METHODS
from modelspec.grammar.mistakes import listing
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Extension, Registry
from modelspec.inference.estimate import Estimate
from modelspec.inference.search import infer
from modelspec.inference.table import Parameters
from modelspec.penalized.selection import penalized_estimator, select
from modelspec.spec import FamilyRule, MethodRule, Vocabulary, parse
from modelspec.spec.vocabulary import METHODS as RULES


@dataclass(frozen=True)
class Graph:
    """An objective to maximize, as a pytensor scalar, and its variables: one vector for each block of coefficients.

    `et` and `el` add the variable `multipliers`, over which the objective is minimized.
    """

    objective: Tensor
    parameters: dict[str, Tensor]


def vocabulary(registry: Registry | None = None) -> Vocabulary:
    """The names that a formula may use."""
    registry = registry or Registry.extended()
    families = {name: FamilyRule(registry.links_of(each), each.support) for name, each in registry.families.items()}
    added = {name: MethodRule(each.clauses) for name, each in registry.methods.items() if each not in METHODS}
    return Vocabulary(families, tuple(registry.penalties), registry.moments is not None, {**RULES, **added})


def _search(estimator: Estimator, registry: Registry) -> Solutions:
    """The method's solutions, after variable selection if the formula has a penalty."""
    return select(estimator, registry) if estimator.design.spec.penalty else estimator.search()


def _from_scratch(registry: Registry, design: Design) -> Estimate:
    return infer(_search(registry.build(design), registry), multistart=False)


def _warn(parameters: Parameters) -> None:
    """One warning for each reason that a coefficient is not plainly reported."""
    reasons: dict[tuple[str, str], list[str]] = {}
    for (block, term), (status, reason) in zip(parameters.labels, parameters.verdicts, strict=True):
        if status not in ("ok", "zeroed") and (block == "outcome" or status != "weak"):
            reasons.setdefault((status, reason), []).append(term if block == "outcome" else f"{block}[{term}]")
    for (status, reason), terms in reasons.items():
        warn(f"{status.capitalize()}: {listing(terms)}, because {reason}.")


class BoundModel:
    """A formula that is parsed, checked and bound to data."""

    def __init__(
        self, formula: str, data: object, *, extensions: Iterable[Extension] = (), moments: Moments | None = None
    ) -> None:
        given = [extensions] if isinstance(extensions, Extension) else extensions
        self.registry = Registry.extended([*METHODS, *given], moments)
        names = vocabulary(self.registry)
        with busy("Reading the data"):
            self.design = bind(parse(formula, names), data, names)
        self.refit = partial(_from_scratch, self.registry)

    @property
    def formula(self) -> str:
        """The formula with every default written out."""
        return str(self.design.spec)

    @cached_property
    def _estimator(self) -> Estimator:
        estimator = self.registry.build(self.design)
        if not isinstance(estimator, Estimator):
            raise UsageError(f"The build function of method({self.design.spec.method}) must return an estimator.")
        return estimator

    @cached_property
    def solutions(self) -> Solutions:
        """What the method's search found."""
        solutions = _search(self._estimator, self.registry)
        shadows, estimator = self.design.spec.shadows, self._estimator
        if shadows and estimator.traits.needs_shadow and shadow_test(estimator, self.registry).pvalue > WEAK_PVALUE:
            doubt = f"the shadow {' and '.join(shadows)} predicts the outcome only weakly"
            solutions = replace(solutions, doubt=" and ".join(filter(None, [doubt, solutions.doubt])))
        return solutions

    def estimate(self, vcov: str) -> Parameters:
        """Every parameter, with its covariance and verdict."""
        require_choice(vcov, "vcov", ("robust", "model"))
        if vcov == "model" and self.design.spec.is_survey:
            raise UsageError('vcov="model" ignores weights, clusters and strata. Use the default, vcov="robust".')
        with busy("Fitting"):
            parameters = Parameters(infer(self.solutions, vcov))
        _warn(parameters)
        return parameters

    def roots(self) -> pd.DataFrame | None:
        """Where the equations have several roots: the regression's coefficients and effective sample size of each."""
        estimator, solutions = self.solutions.estimator, self.solutions
        if not solutions.others:
            return None
        points = [each.point[0] for each in (solutions.solution, *solutions.others)]
        rows = estimator.layout.rows("outcome")
        values = estimator.layout.values(np.array(points))[:, rows]
        sizes = [found.effective_size if (found := weighting_of(estimator, point)) else np.nan for point in points]
        labels = [estimator.layout.coefficients[row].label for row in rows]
        return pd.DataFrame(np.column_stack([values, sizes]), columns=[*labels, "effective_size"])

    def checks(self, estimate: Estimate) -> Checks:
        """The diagnostics of this model's estimate."""
        from modelspec.checks.run import run_checks

        with busy("Checking"):
            return run_checks(estimate, self.registry)

    @double_precision()
    def graph(self) -> Graph:
        """The objective as a pytensor scalar, with one vector variable for each block of `fit.params` that it holds.

        Whatever a fit chooses first, such as the nuisance's estimate and a penalty's tuned strength, is held there.
        """
        with busy("Fitting"):
            penalized = self.design.spec.penalty is not None
            estimator = penalized_estimator(self._estimator, self.registry) if penalized else self.solutions.estimator
        layout = estimator.layout
        blocks = list(dict.fromkeys(each.block for each in layout.coefficients))
        variables = {block: pt.tensor(block, shape=(len(layout.rows(block)),)) for block in blocks}
        point = layout.graph(pt.concatenate(list(variables.values())))
        objective = estimator.objective(self.design.weights[None]).graph(point)
        free: list[Any] = list(explicit_graph_inputs([objective]))
        return Graph(objective, variables | {each.name: each for each in free})
