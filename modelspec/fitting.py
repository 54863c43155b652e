"""From a formula and data to estimates: parsing, binding, the method's search and inference, with no display."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from modelspec.backends.runtime.busy import busy
from modelspec.checks.strength import WEAK_PVALUE, shadow_test
from modelspec.checks.verdicts import Checks
from modelspec.design import Design, bind
from modelspec.design.sampling import Sampling
from modelspec.errors import UsageError, require_choice, warn
from modelspec.estimation.protocol import Estimator, Graph, Solutions
from modelspec.estimators.methods import build, settle
from modelspec.grammar.mistakes import listing
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Extension, Registry
from modelspec.inference.estimate import Estimate, infer
from modelspec.inference.table import Parameters
from modelspec.penalized.selection import penalized_estimator
from modelspec.spec import FamilyRule, Vocabulary, parse


def vocabulary(registry: Registry | None = None, *, custom_moments: bool = False) -> Vocabulary:
    """The names that a formula may use."""
    registry = registry or Registry.extended()
    families = {name: FamilyRule(registry.links_of(each), each.support) for name, each in registry.families.items()}
    return Vocabulary(families, tuple(registry.penalties), custom_moments)


def _from_scratch(registry: Registry, moments: Moments | None, design: Design) -> Estimate:
    return infer(settle(build(design, registry, moments), registry), search=False)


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
        if moments is not None and not isinstance(moments, Moments):
            raise UsageError(f"moments must be a modelspec.Moments, not {moments!r}.")
        self.registry = Registry.extended([extensions] if isinstance(extensions, Extension) else extensions)
        self.moments = moments
        names = vocabulary(self.registry, custom_moments=moments is not None)
        with busy("Reading the data"):
            self.design = bind(parse(formula, names), data, names)
        Sampling.of(self.design)  # a design with no variance is refused before any fitting
        self.refit = partial(_from_scratch, self.registry, moments)

    @property
    def formula(self) -> str:
        """The formula with every default written out."""
        return str(self.design.spec)

    @cached_property
    def _estimator(self) -> Estimator:
        return build(self.design, self.registry, self.moments)

    @cached_property
    def solutions(self) -> Solutions:
        """What the method's search found."""
        settled = settle(self._estimator, self.registry)
        shadows, estimator = self.design.spec.shadows, self._estimator
        if shadows and estimator.needs_shadow and shadow_test(estimator, self.registry).pvalue > WEAK_PVALUE:
            doubt = f"the shadow {' and '.join(shadows)} predicts the outcome only weakly"
            settled = replace(settled, doubt=" and ".join(filter(None, [doubt, settled.doubt])))
        return settled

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
        estimator, points = self.solutions.estimator, self.solutions.roots
        if not points:
            return None
        rows = estimator.layout.rows("outcome")
        values = estimator.layout.values(np.array(points))[:, rows]
        sizes = [weighting.effective_size for weighting in map(estimator.diagnostics, points) if weighting]
        labels = [estimator.layout.coefficients[row].label for row in rows]
        return pd.DataFrame(np.column_stack([values, sizes]), columns=[*labels, "effective_size"])

    def checks(self, estimate: Estimate) -> Checks:
        """The diagnostics of this model's estimate."""
        from modelspec.checks.run import run_checks

        with busy("Checking"):
            return run_checks(estimate, self.registry, self.solutions.roots)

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
        values = pt.concatenate(list(variables.values()))
        logged = np.flatnonzero(layout.logged)
        values = pt.set_subtensor(values[logged], pt.log(values[logged])) if len(logged) else values
        graph = estimator.graph(pt.dot(layout.inverse(), values - layout.shift))
        return Graph(graph.objective, variables | graph.parameters)
