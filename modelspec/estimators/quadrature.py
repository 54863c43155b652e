"""Sums over nodes that stand for a long sum or an integral, and the control of their error."""

from collections.abc import Callable
from itertools import count

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.kernels.grids import Datum, LogSum
from modelspec.errors import FitError
from modelspec.estimation.protocol import Estimator, Solutions, converged
from modelspec.graphs.likelihoods import node_exponent, node_summand
from modelspec.submodels.likelihood import GridFactor

MAX_TERMS = 2_000_000_000
_LEVELS = 9


def log_sum(factors: list[GridFactor], free: int, size: int) -> LogSum:
    """The sum over nodes of a product of densities, of which the first `free` hold the parameters to maximize."""
    shapes = tuple(factor.shape for factor in factors)
    return LogSum(
        node_summand(shapes),
        node_exponent(shapes),
        [slot for factor in factors for slot in factor.slots],
        [Datum(factor.response, factor.by_row) for factor in factors],
        sum(len(factor.slots) for factor in factors[:free]),
        size,
    )


def check_size(rows: int, nodes: int, advice: str) -> None:
    """Refuse a grid that would take hours."""
    if rows * nodes > MAX_TERMS:
        raise FitError(
            f"This model sums over {nodes:,} values for each of {rows:,} rows, past the limit of "
            f"{MAX_TERMS:,} terms. {advice}"
        )


def refine(at_level: Callable[[int], tuple[Estimator, bool]]) -> Solutions:
    """Add nodes until the estimate stops moving. `at_level` gives the estimator, and whether its sum is exact."""
    previous = None
    for level in count():
        estimator, exact = at_level(level)
        weights = estimator.design.weights[None]
        solution = estimator.approach(weights, estimator.start[None]) if previous is None else estimator.solve(previous)
        if exact or (level > 1 and previous is None):
            converged(solution)
        if exact:
            break
        if solution.converged[0] and previous is not None:
            move = (solution.point - previous)[0]
            if estimator.design.counts.sum() * (move @ solution.curvature[0] @ move) < tolerances.QUADRATURE**2:
                break
        if level == _LEVELS:
            raise FitError(
                "The estimate kept moving as the sum over the unseen values was made finer. Either a term jumps in "
                "them, as I(y > 0) does, or the model is close to degenerate. Look for extreme values, use smooth "
                "terms, or try another method."
            )
        # A coarse rule can send the estimate to infinity, where a finer one could not bring it back.
        usable = solution.converged[0] and (level > 0 or not np.any(solution.flat))
        previous = solution.point if usable else None
    return Solutions(estimator, solution)
