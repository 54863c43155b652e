"""`infer`: from a method's solutions to an `Estimate`, after a multistart search for other local maxima."""

from dataclasses import replace

import numpy as np

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import apply, chunks, complement
from modelspec.backends.kernels.objectives import OnSubspace
from modelspec.backends.solvers.multistart import scattered
from modelspec.backends.solvers.newton import Solution, maximize
from modelspec.estimation.protocol import Estimator, Solutions
from modelspec.inference.covariance import Sandwich, default_kind
from modelspec.inference.estimate import Estimate

_WAY_BACK = (0.5, 0.25, 0.1, 0.05)  # shares of the distance run
_STARTS, _TERMS_TO_SEARCH = 16, 2_000_000


def _polished(estimator: Estimator, solution: Solution) -> Solution:
    """Solve again, up to twice, if the Hessian is nearly singular: a curved ridge is flat only exactly on its crest."""
    for _ in range(2):
        sizes = np.linalg.eigvalsh(solution.curvature[0])
        if not ((sizes < tolerances.NEARLY_FLAT * sizes.max(initial=0.0)) & (sizes >= solution.floor[0])).any():
            break
        again = estimator.solve(solution.point)
        if not again.converged[0]:
            break
        solution = again
    return solution


def _short_of_infinity(estimator: Estimator, solution: Solution) -> list[Solution]:
    """For a θ that diverged: the profile maxima with its divergent part fixed at points back towards `neutral`."""
    live, back = complement(solution.flat[0]), apply(solution.flat, solution.point - estimator.neutral)
    objective, point, found = estimator.objective(estimator.design.weights[None]), solution.point, []
    for step in _WAY_BACK if live.size else ():
        held = maximize(OnSubspace(objective, live, point - step * back), np.zeros((1, live.shape[1])), tolerance=1e-3)
        point = point - step * back + held.point @ live.T
        found.append(replace(solution, point=point, value=held.value))
    return found


def _other_maxima(estimator: Estimator, *, needed: bool) -> list[Solution]:
    """Local maxima from random starts. Large data get fewer starts, down to none, or to two if they are `needed`."""
    starts = scattered(estimator.start, int(np.clip(_TERMS_TO_SEARCH // estimator.cost, 2 * needed, _STARTS)) // 2)
    batches = [estimator.solve(starts[part]) for part in chunks(len(starts), estimator.batch)]
    return [batch.take(index) for batch in batches for index in np.flatnonzero(batch.converged).tolist()]


def _multistart(estimate: Estimate) -> Estimate:
    """Search from other starts, move to the highest local maximum, and keep as rivals those that fit as well."""
    estimator = estimate.estimator
    needed = estimator.traits.maxima == "several" or estimate.diverged
    if not (needed or (estimate.wide & estimate.reportable).any()):
        return estimate
    maxima = [estimate.solution, *estimate.rivals, *_other_maxima(estimator, needed=needed)]
    scale = 2 * estimate.sample_size / estimate.inflation()
    best = max(maxima, key=lambda each: each.value[0])
    if scale * (best.value[0] - estimate.solution.value[0]) > 1e-4:
        estimate = replace(estimate, sandwich=replace(estimate.sandwich, solution=_polished(estimator, best)))
    if estimate.diverged:
        maxima = [*(_polished(estimator, each) for each in maxima), *_short_of_infinity(estimator, estimate.solution)]
    rivals = [each for each in maxima if scale * (best.value[0] - each.value[0]) < thresholds.RIVAL]
    if not estimate.diverged:
        # Beside a finite maximum, a limit at infinity is no second maximum: the profile interval shows it.
        rivals = [each for each in rivals if np.trace(each.flat[0]) < np.trace(estimate.solution.flat[0]) + 0.5]
    return replace(estimate, rivals=tuple(rivals))


def infer(solutions: Solutions, vcov: str | None = "robust", *, multistart: bool = True) -> Estimate:
    """The estimate from a method's solutions, with every rival that it or a `multistart` finds.

    A `vcov` of None is the default for the method and the sampling design.
    """
    estimator = solutions.estimator
    sandwich = Sandwich(estimator, _polished(estimator, solutions.solution), vcov or default_kind(estimator))
    estimate = Estimate(sandwich, solutions.doubt, solutions.others)
    return _multistart(estimate) if multistart and estimator.traits.maxima != "one" else estimate
