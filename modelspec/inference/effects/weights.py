"""Weights a = r/π, under which the observed cells stand for all, and what their estimation adds to a total's error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, effective_size, gram, symmetric_inverse, whitening
from modelspec.backends.kernels.objectives import Derivatives
from modelspec.backends.solvers.newton import maximize
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import Reweighting
from modelspec.inference.effects.statistic import Statistic


@dataclass(frozen=True)
class Weights:
    """`inverse` (m,) is a. For values e (m,), `error` gives what estimating a adds to Σ w a e, with the value 0."""

    inverse: Array
    error: Callable[[Array], Statistic]


def method_weights(
    estimator: Reweighting, point: Array, observed: Array, rows: Array, weights: Array, zero: Statistic
) -> Weights:
    """The method's own at θ. `observed` (n,) is by row, and `rows` and `weights` (m,) are the cells'."""
    seen = observed[rows]
    positions, slopes = (np.cumsum(observed) - 1)[rows[seen]], list[Array]()

    def error(values: Array) -> Statistic:
        if not slopes:
            for step in tolerances.DIFFERENCE_STEP * np.eye(len(point)):
                above, below = estimator.inverse_propensities(np.array([point + step, point - step]))
                slopes.append((above - below) / (2 * tolerances.DIFFERENCE_STEP))
        totals = np.bincount(positions, (weights * values)[seen], observed.sum())
        return Statistic(0.0, zero.gradient, np.array([each @ totals for each in slopes]), zero.by_cell)

    inverse = np.zeros(len(rows))
    inverse[seen] = estimator.inverse_propensities(point[None])[0][positions]
    return Weights(inverse, error)


def calibrated_weights(
    columns: Array,
    seen: Array,
    weights: Array,
    counts: Array,
    zero: Statistic,
    outcome: tuple[Array, Statistic] | None,
    least: float,
) -> Weights:
    """For a method with none of its own: a = 1 + exp(bᵀγ), where γ solves Σ w a b = the total of b in the population.

    b is a constant, the `columns` (m, k) and, if it is given, the `outcome` (m,), whose mean the fit has estimated.
    This is the calibration of a logistic response model (Kott and Chang 2010), which has at most one solution.
    It is refused if it leaves the cells' `counts` (m,) of units under the share `least` of their effective size.
    """
    shares, varying = weights / weights.sum(), columns[:, np.ptp(columns, axis=0) > 0]
    basis = varying - shares @ varying
    if outcome is not None:
        basis = np.column_stack([basis, np.where(seen, outcome[0] - outcome[1].value, 0.0)])
    basis = np.column_stack([np.ones(len(seen)), basis])
    scales = np.sqrt(shares @ basis**2)
    basis /= np.where(scales > 0, scales, 1.0)
    known = basis.copy()  # what each cell adds to the totals
    if outcome is not None:
        known[:, -1] = 0.0
    turn = whitening(gram(basis[seen], shares[seen], basis[seen]), tolerances.EXPLAINED)
    white, own = basis[seen] @ turn, shares[seen] / shares[~seen].sum()
    wanted = (shares @ known @ turn - shares[seen] @ white) / shares[~seen].sum()

    def objective(point: Array, _: Array) -> Derivatives:
        odds = own * np.exp(white @ point[0])
        value, gradient = wanted @ point[0] - odds.sum(), wanted - odds @ white
        return Derivatives(np.array([value]), gradient[None], -gram(white, odds, white)[None])

    solution = maximize(objective, (-np.log(own.sum()) * own @ white / own.sum())[None])
    inverse = np.zeros(len(seen))
    inverse[seen] = 1 + np.exp(white @ solution.point[0])
    before, after = (effective_size(shares[seen] / counts[seen] * each, counts[seen]) for each in (1.0, inverse[seen]))
    if not solution.converged[0] or after < least * before:
        raise UsageError(
            "Only extreme weights, or none, make the observed rows like the fit's population, so they cannot answer "
            "this. Put any grouping column in the regression, or use a method that weights, such as method(ipw)."
        )
    odds = (inverse - 1)[seen] * shares[seen]
    solver = turn @ symmetric_inverse(gram(white, odds, white))

    def error(values: Array) -> Statistic:
        slopes = solver @ ((odds * values[seen]) @ white)  # the regression of e on b, among the nonrespondents
        found = Statistic(0.0, zero.gradient, zero.reweighted, known @ slopes - inverse * (basis @ slopes))
        if outcome is None:
            return found
        return Statistic.combined(0.0, (1.0, slopes[-1] / scales[-1] * weights.sum()), (found, outcome[1]))

    return Weights(inverse, error)
