"""Variable selection on any method: screen if need be, walk each block's penalty path, tune, and fit what is left."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.errors import FitError
from modelspec.estimation.capabilities import Screened
from modelspec.estimation.protocol import Estimator, Solutions, converged
from modelspec.estimation.records import Selection
from modelspec.graphs.registry import Registry
from modelspec.penalized.folds import cross_validate
from modelspec.penalized.grouping import BLOCKS
from modelspec.penalized.path import PenalizedProblem, Step
from modelspec.penalized.restricted import Penalized, Restricted
from modelspec.penalized.screening import candidates
from modelspec.penalized.tuning import Information, choose, price_of

_AS_GIVEN = "Standard errors take the selected model as given: they leave out the uncertainty of having chosen it."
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
    paths: dict[str, list[Step]]

    def by_group(self, blocks: list[str]) -> Array:
        """The strengths of these blocks, (G,)."""
        return np.array([self.strengths[each] if each in blocks else 0.0 for each in self.problem.grouping.blocks])


def _search(estimator: Estimator, registry: Registry) -> _Search:
    spec = estimator.design.spec.penalty
    assert spec is not None
    penalty, given = registry.penalties[spec.name], dict(zip(BLOCKS, (spec.outcome, spec.propensity), strict=True))
    blocks = [block for block in BLOCKS if len(estimator.layout.rows(block))]
    strengths = {block: given[block] or 0.0 for block in blocks}
    tuned = [block for block in blocks if given[block] is None]
    price = price_of(spec.tune, estimator.design.counts.sum(), estimator.layout.size)
    screened = candidates(estimator, penalty, price, tuned) if tuned else None
    unpenalized = (screened or estimator).search()
    problem = PenalizedProblem(unpenalized, penalty)
    grouping, model = problem.grouping, problem.pilot
    paths: dict[str, list[Step]] = {}
    search = _Search(unpenalized, problem, model.support, strengths, tuned, paths)
    fixed = [block for block in blocks if block not in tuned]
    if fixed and tuned:
        model = problem.refit(_shrunk(search, fixed)[1], model)
    criterion, done = Information(problem, price), np.zeros_like(model.support)
    for block in reversed(blocks):
        if grouping.within(block).any():
            paths[block] = list(problem.walk(block, model if block in tuned else problem.pilot))
            if block in tuned:
                done = done | grouping.within(block)
                model, strengths[block] = (
                    cross_validate(problem, block, paths[block], model)
                    if spec.tune == "cv"
                    else choose(criterion, paths[block], model, done)
                )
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


def _path_table(search: _Search) -> pd.DataFrame:
    """Standardized coefficients at each strength. Those that were screened out stay at zero."""
    grouping, columns = search.problem.grouping, []
    coefficients, rows = grouping.layout.coefficients, np.nonzero(grouping.members)[1]
    for block in BLOCKS:
        shown = [row for row in grouping.layout.rows(block) if coefficients[row].group]
        for index, step in enumerate(search.paths.get(block, [])):
            values = np.bincount(rows, step.point, len(coefficients)).tolist()
            columns += [(index, block, coefficients[row].label, step.strength, values[row]) for row in shown]
    return pd.DataFrame(columns, columns=["step", "block", "term", "strength", "estimate"])


def _select(estimator: Estimator, registry: Registry) -> Solutions:
    spec, search = estimator.design.spec.penalty, _search(estimator, registry)
    assert spec is not None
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
    selected = search.problem.grouping.selected(support)
    selection = Selection(_path_table(search), search.strengths, selected, spec.tune if search.tuned else None)
    notes = [*solutions.notes, _AS_GIVEN]
    if shrinking and not spec.refit:
        notes.append(f"The penalty shrinks the {' and '.join(shrinking)} coefficients; refit=true would undo that.")
    carried = search.problem.estimator.layout.size
    if carried < estimator.layout.size:
        notes.append(
            f"There were too many moments for the observed rows, so likelihoods of the outcome and of responding first "
            f"cut the {estimator.layout.size} coefficients to {carried} candidates."
        )
    return replace(solutions, notes=tuple(notes), selection=selection)


def select(estimator: Estimator, registry: Registry) -> Solutions:
    """The estimate under the formula's penalty. By default a tuned block is refitted, and a fixed one shrunk."""
    try:
        return _select(estimator, registry)
    except _NoMaximumError as error:
        # Forcing out a term that matters makes its moment false, and the propensity runs off to hide that.
        narrowed = _narrowed(estimator, error.present) if error.present.sum() < estimator.layout.size else None
        if narrowed is None:
            raise FitError(*error.args) from None
    solutions = select(narrowed, registry)
    return replace(solutions, notes=tuple(dict.fromkeys([*solutions.notes, _TOO_STRONG])))


def penalized_estimator(estimator: Estimator, registry: Registry) -> Estimator:
    """The method with its penalty on every candidate term, at the strengths that are fixed or that tuning chooses."""
    search = _search(estimator, registry)
    search = replace(search, support=search.problem.pilot.support)
    strengths = search.by_group(list(search.strengths))
    point, _ = search.problem.shrink(strengths, search.support)
    return _with_penalty(search, point, search.support, strengths)
