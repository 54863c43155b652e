"""Variable selection on any method: screen if need be, walk each block's penalty path, tune, and fit what is left."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.design import Design
from modelspec.errors import FitError
from modelspec.estimation.capabilities import Screened
from modelspec.estimation.protocol import Estimator, Solutions, converged
from modelspec.estimation.records import Selection
from modelspec.grammar.mistakes import listing
from modelspec.graphs.registry import Registry
from modelspec.penalized.folds import tuned
from modelspec.penalized.grouping import BLOCKS
from modelspec.penalized.path import PenalizedProblem
from modelspec.penalized.restricted import Penalized, Restricted
from modelspec.penalized.rules import Rules
from modelspec.penalized.screening import screened
from modelspec.penalized.wide import widened, within_reach

_AS_GIVEN = "Standard errors take the selected model as given: they leave out the uncertainty of having chosen it."
_KEPT = (
    "The intervals of the terms in keep= hold after selection, since a term that could confound them is never removed."
)
_OTHERS_AS_GIVEN = "The other standard errors take the selected model as given."
_TOO_STRONG = (
    "The penalty is so strong that it removes terms which the moments call for. There was no fit until their moments "
    "were removed too. Consider a smaller strength."
)


class _NoMaximumError(FitError):
    """`present` marks the coefficients that were not yet zero when the search gave up."""

    def __init__(self, present: Array) -> None:
        super().__init__(
            "The penalized fit did not converge: at this strength the objective has no maximum in reach. Try a "
            "smaller strength, or leave the strength out to have it tuned."
        )
        self.present = present


@dataclass(frozen=True)
class _Search:
    """Where the search ended. `support` holds every term of a block whose strength is fixed."""

    unpenalized: Solutions
    problem: PenalizedProblem
    support: Array
    strengths: dict[str, float]
    tuned: list[str]
    paths: dict[str, pd.DataFrame]

    def by_group(self, blocks: list[str]) -> Array:
        """The strengths of these blocks, (G,)."""
        return np.array([self.strengths[each] if each in blocks else 0.0 for each in self.problem.grouping.blocks])


def _search(estimator: Estimator, registry: Registry, rules: Rules) -> _Search:
    blocks = [block for block in BLOCKS if len(estimator.layout.rows(block))]
    free = [block for block in blocks if rules.strength(block) is None]
    estimator, choices = screened(estimator, registry, rules, free)
    chosen = {block: choice for block, choice in choices.items() if choice.final}
    strengths = {block: chosen[block].strength if block in chosen else rules.strength(block) or 0.0 for block in blocks}
    paths, unpenalized = {block: choice.path for block, choice in chosen.items()}, estimator.search()
    problem = PenalizedProblem(unpenalized, rules)
    grouping, model = problem.grouping, problem.pilot
    search = _Search(unpenalized, problem, model.support, strengths, free, paths)
    if (fixed := [block for block in blocks if block not in free]) and len(free) > len(chosen):
        model = problem.refit(_shrunk(search, fixed)[1], model)
    done = np.zeros_like(model.support)
    for block in reversed(blocks):
        if block not in chosen and grouping.within(block).any():
            path = list(problem.walk(block, model if block in free else problem.pilot))
            paths[block] = problem.table(block, path)
            if block in free:
                done = done | grouping.within(block)
                model, strengths[block] = tuned(problem, block, path, model, done)
    return replace(search, support=model.support | ~done)


def _shrunk(search: _Search, blocks: list[str]) -> tuple[Array, Array, Array]:
    """With these blocks penalized: the estimate φ, its support, and the strength on each group."""
    problem, strengths = search.problem, search.by_group(blocks)
    while True:
        point, found = problem.shrink(strengths, search.support)
        active = (problem.grouping.sizes(point) > 0) | (strengths == 0) & search.support
        support = problem.grouping.closed(active)
        if not found:
            raise _NoMaximumError(problem.grouping.present(support))
        # A term that is in the model only for an interaction's sake is no longer penalized.
        carried = support & ~active & problem.grouping.penalized
        if not carried.any():
            return point, support, strengths
        strengths = np.where(carried, 0.0, strengths)


def _with_penalty(search: _Search, point: Array, support: Array, strengths: Array) -> Penalized:
    problem, grouping = search.problem, search.problem.grouping
    mask = support[grouping.groups]
    layout = grouping.layout.within(grouping.directions[:, mask], grouping.present(support))
    penalty = problem.group_penalty(strengths, support)
    return Penalized.of(problem.estimator, grouping.directions[:, mask], layout, point[mask], penalty=penalty)


def _solved(search: _Search, estimator: Estimator) -> Solutions:
    return replace(search.unpenalized, estimator=estimator, solution=converged(estimator.solution), others=())


def _narrowed(estimator: Estimator, present: Array) -> Estimator | None:
    return estimator.narrowed(present) if isinstance(estimator, Screened) else None


def _refitted(search: _Search, support: Array) -> Solutions:
    """The unpenalized fit of a support."""
    if support.all():
        return search.unpenalized
    problem, grouping = search.problem, search.problem.grouping
    present, mask = grouping.present(support), support[grouping.groups]
    if (narrowed := _narrowed(problem.estimator, present)) is not None:
        return narrowed.search()
    # Orthonormal directions keep θ whitened, as the solvers and the identification analysis expect.
    directions, factor = np.linalg.qr(grouping.directions[:, mask])
    start = factor @ problem.refit(support, problem.pilot).point[mask]
    return _solved(
        search, Restricted.of(problem.estimator, directions, grouping.layout.within(directions, present), start)
    )


def _notes(search: _Search, rules: Rules) -> list[str]:
    notes = [_AS_GIVEN]
    if rules.spec.keep and search.problem.estimator.design.spec.outcome.family:
        names = sorted({label for _, label in rules.retained} - set(rules.spec.keep))
        stay = f"So {listing(names)} stayed in the model." if names else "There is none."
        notes = [f"{_KEPT} {stay}", _OTHERS_AS_GIVEN]
    return notes


def _select(estimator: Estimator, registry: Registry, rules: Rules) -> Solutions:
    spec, search = rules.spec, _search(estimator, registry, rules)
    positive = [block for block, strength in search.strengths.items() if strength > 0]
    shrinking = [block for block in positive if block not in search.tuned or spec.refit is False]
    if not shrinking:
        support, solutions = search.support, _refitted(search, search.support)
    else:
        point, support, strengths = _shrunk(search, shrinking)
        if spec.refit:
            solutions = _refitted(search, support)
        else:
            solutions = _solved(search, _with_penalty(search, point, support, strengths))
    paths = [search.paths[block] for block in BLOCKS if block in search.paths] or [search.problem.table("outcome", [])]
    selected, tune = search.problem.grouping.selected(support), spec.tune if search.tuned else None
    selection = Selection(pd.concat(paths, ignore_index=True), search.strengths, selected, tune)
    notes = [*solutions.notes, *_notes(search, rules)]
    if shrinking and not spec.refit:
        notes.append(f"The penalty shrinks the {' and '.join(shrinking)} coefficients; refit=true would undo that.")
    if (carried := search.problem.estimator.layout.size) < estimator.layout.size:
        notes.append(
            f"The likelihoods of the outcome and of responding cut {estimator.layout.size} coefficients to {carried}."
        )
    return replace(solutions, notes=tuple(notes), selection=selection)


def _select_or_narrow(estimator: Estimator, registry: Registry, rules: Rules) -> Solutions:
    try:
        return _select(estimator, registry, rules)
    except _NoMaximumError as error:
        # Forcing out a term that matters makes its moment false, and the propensity runs off to hide that.
        narrowed = _narrowed(estimator, error.present) if error.present.sum() < estimator.layout.size else None
        if narrowed is None:
            raise FitError(*error.args) from None
    solutions = _select_or_narrow(narrowed, registry, rules)
    return replace(solutions, notes=tuple(dict.fromkeys([*solutions.notes, _TOO_STRONG])))


class Selector:
    """A design's method under its penalty. `estimator` is the method with no penalty, on the candidate terms."""

    def __init__(self, design: Design, registry: Registry) -> None:
        self.design, self.registry, self.rules = design, registry, Rules.of(design, registry)
        self.estimator: Estimator = registry.build(design if registry.moments else within_reach(design, self.rules))

    def _whole(self, estimator: Estimator) -> Estimator:
        return estimator if self.estimator.design is self.design else widened(estimator, self.design)

    def search(self) -> Solutions:
        """The estimate. By default a tuned block is refitted, and a fixed one shrunk."""
        solutions = _select_or_narrow(self.estimator, self.registry, self.rules)
        if (whole := self._whole(solutions.estimator)) is solutions.estimator:
            return solutions
        note = (
            f"There were too many columns for the observed outcomes, so forward selection first cut the "
            f"{len(whole.layout.coefficients)} coefficients to {self.estimator.layout.size} candidates."
        )
        return replace(solutions, estimator=whole, notes=(*solutions.notes, note))

    def penalized(self) -> Estimator:
        """The method with its penalty on every candidate term, at the strengths that are fixed or tuned."""
        search = _search(self.estimator, self.registry, self.rules)
        search = replace(search, support=search.problem.pilot.support)
        strengths = search.by_group(list(search.strengths))
        point, _ = search.problem.shrink(strengths, search.support)
        return self._whole(_with_penalty(search, point, search.support, strengths))
