"""A formula bound to data, and the way from there to a fit."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pytensor.tensor as pt

from modelspec.backends.busy import busy
from modelspec.checks.strength import WEAK_PVALUE, shadow_test
from modelspec.design import Design, bind
from modelspec.errors import ModelspecWarning, UsageError, require_choice
from modelspec.estimators.base import Estimator, Graph, Settled
from modelspec.estimators.methods import build, settle
from modelspec.estimators.penalized import penalized_estimator
from modelspec.estimators.sampling import Sampling
from modelspec.grammar.mistakes import listing
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Extension, Registry
from modelspec.inference.estimate import Estimate, infer
from modelspec.inference.table import Parameters
from modelspec.results.fit import Fit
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
        warnings.warn(f"{status.capitalize()}: {listing(terms)}, because {reason}.", ModelspecWarning, stacklevel=4)


class Model:
    """A formula that is parsed, checked and bound to data, but not yet fitted.

    `data` is a pandas or polars frame, or a path. `extensions` are your own families, links and penalties, and
    `moments` your own moment conditions.
    """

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
    def _settled(self) -> Settled:
        settled = settle(self._estimator, self.registry)
        shadows, estimator = self.design.spec.shadows, self._estimator
        if shadows and estimator.needs_shadow and shadow_test(estimator, self.registry).pvalue > WEAK_PVALUE:
            doubt = f"the shadow {' and '.join(shadows)} predicts the outcome only weakly"
            settled = replace(settled, doubt=" and ".join(filter(None, [doubt, settled.doubt])))
        return settled

    def fit(self, vcov: str = "robust") -> Fit:
        """Fit it. `vcov` is "robust", the sandwich, or "model", which trusts the model and independent rows."""
        require_choice(vcov, "vcov", ("robust", "model"))
        if vcov == "model" and self.design.spec.is_survey:
            raise UsageError('vcov="model" ignores weights, clusters and strata. Use the default, vcov="robust".')
        with busy("Fitting"):
            parameters = Parameters(infer(self._settled, vcov))
            result = Fit(self, self._settled, parameters, parameters.frame())
        _warn(parameters)
        return result

    def graph(self) -> Graph:
        """The objective as a pytensor scalar, with one vector variable for each block of `fit.params` that it holds.

        Whatever a fit chooses first, such as the nuisance's estimate and a penalty's tuned strength, is held there.
        """
        with busy("Fitting"):
            penalized = self.design.spec.penalty is not None
            estimator = penalized_estimator(self._estimator, self.registry) if penalized else self._settled.estimator
        layout = estimator.layout
        blocks = list(dict.fromkeys(each.block for each in layout.coefficients))
        variables = {block: pt.tensor(block, shape=(len(layout.rows(block)),)) for block in blocks}
        values = pt.concatenate(list(variables.values()))
        logged = np.flatnonzero(layout.logged)
        values = pt.set_subtensor(values[logged], pt.log(values[logged])) if len(logged) else values
        graph = estimator.graph(pt.dot(layout.inverse(), values - layout.shift))
        return Graph(graph.objective, variables | graph.parameters)

    def __repr__(self) -> str:
        return f"Model({self.formula!r}, {int(self.design.counts.sum()):,} rows)"


def fit(
    formula: str,
    data: object,
    *,
    vcov: str = "robust",
    extensions: Iterable[Extension] = (),
    moments: Moments | None = None,
) -> Fit:
    """Fit a formula to a pandas or polars frame, or to a file. See `Model` and `Model.fit` for the options."""
    return Model(formula, data, extensions=extensions, moments=moments).fit(vcov)
