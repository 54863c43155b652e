"""Error control for estimators that replace a long sum or an integral by nodes."""

from collections.abc import Callable
from itertools import count

import numpy as np

from modelspec.errors import FitError
from modelspec.estimators.base import Estimator, Settled

MAX_TERMS = 2_000_000_000
_TOLERANCE = 2e-3  # standard errors between two levels; the finer one, which is kept, is far closer
_LEVELS = 9


def check_size(rows: int, nodes: int, advice: str) -> None:
    """Refuse a grid that would take hours."""
    if rows * nodes > MAX_TERMS:
        raise FitError(
            f"This model sums over {nodes:,} values for each of {rows:,} rows, past the limit of {MAX_TERMS:,} terms. {advice}"
        )


def refine(at_level: Callable[[int], tuple[Estimator, bool]], notes: tuple[str, ...] = ()) -> Settled:
    """Add nodes until the estimate stops moving. `at_level` gives the estimator, and whether its sum is exact."""
    previous = None
    for level in count():
        estimator, exact = at_level(level)
        solution = estimator.solve(estimator.start[None] if previous is None else previous)
        if exact or (level > 1 and previous is None):
            estimator.checked(solution)
        if exact:
            break
        if solution.converged[0] and previous is not None:
            move = (solution.point - previous)[0]
            if estimator.design.counts.sum() * (move @ solution.curvature[0] @ move) < _TOLERANCE**2:
                break
        if level == _LEVELS:
            raise FitError(
                "The estimate kept moving as the sum over the unseen values was made finer. The model is probably "
                "close to degenerate: look for extreme values, or try another method."
            )
        # A coarse rule can send the estimate to infinity, where a finer one could not bring it back.
        usable = solution.converged[0] and (level > 0 or not np.any(solution.flat))
        previous = solution.point if usable else None
    return Settled(estimator, solution, notes)
