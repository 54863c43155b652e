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
from modelspec.design import Design, Subset, gather, resolve
from modelspec.errors import UsageError, warn
from modelspec.estimation.capabilities import weighting_of
from modelspec.estimation.protocol import Estimator, Solutions
from modelspec.estimation.records import Selection
from modelspec.estimation.shortening import shortened
from modelspec.estimators.methods import METHODS
from modelspec.grammar.mistakes import listing
from modelspec.graphs.moments import Moments
from modelspec.graphs.registry import Extension, Registry
from modelspec.imputation.completed import Completed, Imputations, Imputed
from modelspec.imputation.dropping import models_responding, require_harmless_dropping
from modelspec.imputation.frames import Frames, completed_frames, refuse_stacked
from modelspec.inference.covariance import require_kind
from modelspec.inference.estimate import Estimate
from modelspec.inference.search import infer
from modelspec.inference.table import Parameters
from modelspec.inference.testing.sets import confidence_set, tilting_of
from modelspec.penalized.rules import term_lists
from modelspec.penalized.selection import Selector
from modelspec.penalized.wide import widened
from modelspec.spec import FamilyRule, MethodRule, Spec, Vocabulary, parse
from modelspec.spec.vocabulary import METHODS as RULES

_SELECTED_ONCE = (
    "The penalty chose one set of terms on all the imputations together, and each refits them with no penalty. "
    "Standard errors take the selected model as given."
)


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


def _from_scratch(registry: Registry, design: Design) -> Estimate:
    search = Selector(design, registry) if design.spec.penalty else registry.build(design)
    return infer(search.search(), "robust", multistart=False)


def warn_of_statuses(table: pd.DataFrame) -> None:
    """Warn once for each status and reason, except for "ok", "zeroed", and "weak" outside the outcome's block."""
    reasons: dict[tuple[str, str], list[str]] = {}
    for (block, term), status, reason in zip(table.index, table["status"], table["reason"], strict=True):
        if status not in ("ok", "zeroed") and (block == "outcome" or status != "weak"):
            reasons.setdefault((status, reason), []).append(term if block == "outcome" else f"{block}[{term}]")
    for (status, reason), terms in reasons.items():
        warn(f"{status.capitalize()}: {listing(terms)}, because {reason}.")


def lacks_covariates(design: Design) -> bool:
    """Whether a gathered design has values to impute."""
    return not design.spec.imputed.isdisjoint(design.spec.variables & design.missingness.missing.keys())


def _bound(spec: Spec, data: object, imputation: str | None, names: Vocabulary) -> Design | Completed:
    """The design of a formula, or its completed data sets."""
    if isinstance(data, Completed):
        return data
    given, chosen = (data.frame, data.rows) if isinstance(data, Subset) else (data, None)
    if (frames := completed_frames(given, imputation, spec)) is not None:
        return Frames(spec, frames, chosen, names)
    design = gather(spec, data, names)
    refuse_stacked(design)
    if lacks_covariates(design):
        return Imputed(design, Imputations([design], names), names)
    if design.observed.all() and (design.spec.propensity or design.spec.shadows):  # else `resolve` sees no missing y
        require_harmless_dropping(design)
    return resolve(design, names)


class BoundModel:
    """A formula that is parsed, checked and bound to data.

    For imputed data, `completed` gives the data sets and `design` is the first one. `on` makes a model to fit to each.
    """

    def __init__(
        self,
        formula: str,
        data: object,
        *,
        extensions: Iterable[Extension] = (),
        moments: Moments | None = None,
        imputation: str | None = None,
    ) -> None:
        given = [extensions] if isinstance(extensions, Extension) else extensions
        self.registry = Registry.extended([*METHODS, *given], moments)
        names = vocabulary(self.registry)
        with busy("Reading the data"):
            bound = _bound(parse(formula, names), data, imputation, names)
        self.completed: Completed | None = bound if isinstance(bound, Completed) else None
        self.design: Design = bound.first if isinstance(bound, Completed) else bound
        if models_responding(self.design):
            require_harmless_dropping(self.design)
        self.refit = partial(_from_scratch, self.registry)
        self._selection: Selection | None = None

    def on(self, design: Design, selection: Selection | None = None) -> BoundModel:
        """The same model on one data set. Given a penalty's `selection`, it refits those terms and selects none."""
        model = BoundModel.__new__(BoundModel)
        vars(model).update(
            registry=self.registry, refit=self.refit, design=design, completed=None, _selection=selection
        )
        return model

    @property
    def formula(self) -> str:
        """The formula with every default written out."""
        return str(self.design.spec)

    def _require_one_data_set(self) -> None:
        if self.completed is not None:
            raise UsageError(
                "This needs one data set, and the model has several imputations. Make a Model of one frame of "
                "fit.imputations."
            )

    @cached_property
    def _selector(self) -> Selector | None:
        self._require_one_data_set()
        return Selector(self.design, self.registry) if self.design.spec.penalty and not self._selection else None

    @cached_property
    def _estimator(self) -> Estimator:
        design = self.design
        if self._selection:
            chosen = self._selection.selected
            kept = {
                (block, term.label)
                for block, terms in term_lists(design).items()
                for term in terms.terms
                if block not in chosen or term.label in chosen[block]
            }
            design = replace(design, spec=replace(shortened(design.spec, kept), penalty=None))
        estimator = self._selector.estimator if self._selector else self.registry.build(design)
        if not isinstance(estimator, Estimator):
            raise UsageError(f"The build function of method({self.design.spec.method}) must return an estimator.")
        return estimator

    def search(self) -> Solutions:
        """The method's solutions, after variable selection if the formula has a penalty."""
        found = (self._selector or self._estimator).search()
        if self._selection is None:
            return found
        whole = widened(found.estimator, self.design)
        return replace(found, estimator=whole, selection=self._selection, notes=(*found.notes, _SELECTED_ONCE))

    @cached_property
    def solutions(self) -> Solutions:
        """What the method's search found."""
        shadows, estimator, solutions = self.design.spec.shadows, self._estimator, self.search()
        if shadows and estimator.traits.needs_shadow and shadow_test(estimator, self.registry).pvalue > WEAK_PVALUE:
            doubt = f"the shadow {' and '.join(shadows)} predicts the outcome only weakly"
            solutions = replace(solutions, doubt=" and ".join(filter(None, [doubt, solutions.doubt])))
        return solutions

    def estimate(self, vcov: str | None) -> tuple[Parameters, pd.DataFrame]:
        """Every parameter, with its covariance and verdict, and their table."""
        require_kind(vcov, self.design)
        with busy("Fitting"):
            parameters = Parameters(infer(self.solutions, vcov))
            table = parameters.frame()
        warn_of_statuses(table)
        return parameters, table

    @cached_property
    def _tilting(self) -> Estimator:
        self._require_one_data_set()
        return tilting_of(self.design, self.registry)

    def confidence_set(self, term: str, level: float = 0.95) -> pd.DataFrame:
        """A coefficient's confidence set, valid however weak the shadow is, and also where there is no root.

        It has the columns lower and upper, and a row for each piece: none if the data refute the model. It rests on
        the moments of method(et) and on the jackknife, whichever shadow method the formula names.
        """
        with busy("Profiling"):
            return confidence_set(self._tilting, term, level)

    def roots(self) -> pd.DataFrame | None:
        """Where there are several roots or maxima: each one's coefficients, and effective size or log-likelihood."""
        estimator, solutions = self.solutions.estimator, self.solutions
        if not solutions.others:
            return None
        found = (solutions.solution, *solutions.others)
        points = [each.point[0] for each in found]
        rows = np.concatenate([estimator.layout.rows(block) for block in ("outcome", "thresholds", "dispersion")])
        values = estimator.layout.values(np.array(points))[:, rows]
        if estimator.traits.likelihood:
            name, merits = "loglik", [each.value[0] * self.design.counts.sum() for each in found]
        else:
            weightings = (weighting_of(estimator, point) for point in points)
            name, merits = "effective_size", [each.effective_size if each else np.nan for each in weightings]
        labels = [estimator.layout.coefficients[row].label for row in rows]
        return pd.DataFrame(np.column_stack([values, merits]), columns=[*labels, name])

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
            estimator = self._selector.penalized() if self._selector else self.solutions.estimator
        layout = estimator.layout
        blocks = list(dict.fromkeys(each.block for each in layout.coefficients))
        variables = {block: pt.tensor(block, shape=(len(layout.rows(block)),)) for block in blocks}
        point = layout.graph(pt.concatenate(list(variables.values())))
        objective = estimator.objective(self.design.weights[None]).graph(point)
        free: list[Any] = list(explicit_graph_inputs([objective]))
        return Graph(objective, variables | {each.name: each for each in free})
