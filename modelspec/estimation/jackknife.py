"""The jackknife as influence values for each row, which `Sampling.covariance` turns into its covariance.

A unit is a cluster or, with no clusters, one of the units that a row counts. Under a design, the other n_h - 1 units
of its stratum stand in for the one that is left out, as in the JKn replicates of R's survey.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, apply, by_size, chunks
from modelspec.backends.kernels.factored import Factored
from modelspec.backends.kernels.leverages import Leverages, lookup
from modelspec.backends.solvers.newton import Solution
from modelspec.design.sampling import Sampling
from modelspec.errors import FitError

_NUMBERS_AT_ONCE = 200_000  # in one array of the rows' terms, so that it stays in the processor's cache
_ROWS_TO_STEP, _ROWS_PER_PARAMETER = 20_000, 200  # the other rows' mean leverage is then under 0.5%


def _members(codes: Array) -> tuple[Array, Array, Array]:
    """Positions sorted by their code, and where each code's run starts and how long it is."""
    lengths = np.unique(codes, return_counts=True)[1]
    return np.argsort(codes, kind="stable"), np.cumsum(lengths) - lengths, lengths


def _strata(sampling: Sampling) -> Iterator[tuple[Array, float, float]]:
    """Each stratum's rows, its units and how many of those have no row. A lone unit cannot be left out."""
    codes = np.zeros(len(sampling.counts), dtype=int) if sampling.strata is None else sampling.strata
    order, starts, _ = _members(codes)
    for rows in np.split(order, starts[1:]):
        if (size := sampling.sizes[codes[rows[0]]]) > 1:
            yield rows, size, sampling.empty[codes[rows[0]]]


def _units(sampling: Sampling, rows: Array, most: int) -> Iterator[tuple[Array, Array]]:
    """Batches of about `most` rows, as units of equal length (B, s), with the weights that leave with them."""
    if sampling.clusters is None:
        yield from ((rows[part, None], sampling.shares[rows[part], None]) for part in chunks(len(rows), most))
        return
    order, starts, lengths = _members(sampling.clusters[rows])
    for length in np.unique(lengths).tolist():
        units = rows[order[starts[lengths == length, None] + np.arange(length)]]
        for part in chunks(len(units), max(most // length, 1)):
            yield units[part], sampling.counts[units[part]] * sampling.shares[units[part]]


def _unlevered(leverages: Array, values: Array) -> Array:
    """(I - H)⁻¹ v, for H (B, k, k). At a leverage of 1 it takes the pseudo-inverse, so that direction adds none."""
    matrices = np.eye(values.shape[1]) - leverages
    alone = ~(np.abs(np.linalg.det(matrices)) > tolerances.LEVERAGE_ONE)
    left, sizes, right = np.linalg.svd(matrices[alone])
    matrices[alone] = np.eye(values.shape[1])
    solved = np.linalg.solve(matrices, values[..., None])[..., 0]
    inverses = np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > tolerances.LEVERAGE_ONE)
    solved[alone] = apply(right.mT, inverses * apply(left.mT, values[alone]))
    return solved


def _sums(system: Leverages, rows: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """The weighted sums over some rows of their centred values (m,), and of their Jacobians (m, d)."""
    values, jacobian = -weights.sum() * system.total, np.zeros((len(system.total), len(system.unknowns)))
    for part in chunks(len(rows), most):
        terms = system.terms(rows[part])
        values += weights[part] @ terms.values
        left = terms.left * weights[part, None, None]
        jacobian += left.reshape(-1, left.shape[2]).T @ terms.right.reshape(-1, terms.right.shape[2])
    return values, jacobian


def _times(terms: Array, matrix: Array) -> Array:
    """(r, K, d) times (d, m). Each of the K terms is zero outside the parameters of one predictor."""
    product = np.zeros((*terms.shape[:2], matrix.shape[1]))
    for index, used in enumerate(map(np.flatnonzero, terms.any(axis=0))):
        if len(used):
            span = slice(used[0], used[-1] + 1)
            np.matmul(terms[:, index, span], matrix[span], out=product[:, index])
    return product


def _steps(system: Leverages, units: Array, weights: Array, centre: Array, inverse: Array, most: int) -> list[Array]:
    """The units' values ψ_g less `centre` (B, m), and (I - J_g N)⁻¹ times those, for N = `inverse` (d, m)."""
    if units.shape[1] > most:  # one long cluster
        values, jacobian = (each[None] for each in _sums(system, units[0], weights[0], most))
        return [values - centre, _unlevered(jacobian @ inverse, values - centre)]
    terms, count = system.terms(units.ravel()), len(units)
    values = (weights[:, None] @ (terms.values - system.total).reshape(*units.shape, -1))[:, 0] - centre
    left = (terms.left * weights.reshape(-1, 1, 1)).reshape(count, -1, len(centre))
    right = _times(terms.right, inverse).reshape(left.shape)
    if left.shape[1] >= left.shape[2]:
        return [values, _unlevered(left.mT @ right, values)]
    # Woodbury's identity, where a unit has fewer terms than there are equations.
    return [values, values + apply(left.mT, _unlevered(right @ left.mT, apply(right, values)))]


def influential(influence: Array | Factored, sampling: Sampling) -> Array | slice:
    """The rows that get a leverage correction: all or, in a large unclustered sample, those that move θ most."""
    count = max(_ROWS_TO_STEP, _ROWS_PER_PARAMETER * influence.shape[1])
    if sampling.clusters is not None or influence.shape[0] <= count:
        return slice(None)
    sizes = Factored.of(influence).squared_lengths()
    return np.sort(np.argpartition(sizes * sampling.shares**2, -count)[-count:])


def leverage_correction(system: Leverages, sampling: Sampling, size: int, chosen: Array | slice = slice(None)) -> Array:
    """What one Newton step without each unit, (J - J_g)⁻¹ψ_g, adds to the influence J⁻¹ψ_g on θ, (rows, `size`).

    It is for the `chosen` rows, which are whole units.
    """

    def solver(jacobian: Array) -> Array:
        return np.asarray(np.linalg.pinv(jacobian, tolerances.SINGULAR_JACOBIAN) @ system.equations)

    plain, positions = solver(system.jacobian), lookup(chosen, len(sampling.counts))
    correction = np.zeros((positions.max() + 1, size))
    most = max(_NUMBERS_AT_ONCE // max(system.terms(np.zeros(1, dtype=int)).left.size, 1), 64)

    def correct(own: Array, centre: Array, inverse: Array, batch: tuple[Array, Array]) -> None:
        units, weights = batch
        before, after = _steps(system, units, weights, centre, inverse, most)
        change = before @ plain[:size].T - after @ own[:size].T
        correction[positions[units]] = (change / weights.sum(axis=1)[:, None])[:, None]

    for rows, count, _ in _strata(sampling):
        own, centre, factor = plain, np.zeros(len(system.total)), 1.0
        if sampling.designed:
            values, jacobian = _sums(system, rows, sampling.counts[rows] * sampling.shares[rows], most)
            own = solver(system.jacobian + system.equations @ jacobian @ system.unknowns / (count - 1))
            centre, factor = values / count, count / (count - 1)
        inverse = factor * system.unknowns @ own
        batches = list(_units(sampling, rows[positions[rows] >= 0], most))
        work = partial(correct, own, centre, inverse)
        by_size(work, batches, min(len(rows), len(correction)) * len(system.total) // 4)
    return correction


def refitted_influence(refit: Callable[[Array], Solution], sampling: Sampling, point: Array, batch: int) -> Array:
    """The exact jackknife's influence (n, P), from `refit`, which solves for `batch` rows of weights at a time.

    It takes one fit for each unit, so its time grows with the square of their number.
    """
    whole, influence = sampling.counts * sampling.shares, np.zeros((len(sampling.counts), len(point)))

    def moves(weights: Array) -> Array:
        solution = refit(weights / weights.sum(axis=1, keepdims=True))
        if not solution.converged.all():
            raise FitError('The fit fails with one unit left out, so it has no jackknife. Use vcov="robust".')
        return np.asarray(point - solution.point)

    for rows, count, empty in _strata(sampling):
        factor, raised = count / (count - 1), whole.copy()
        raised[rows] *= factor
        origin = moves(raised[None]) if empty and sampling.designed else 0.0  # what leaving out an empty unit does
        for units, weights in _units(sampling, rows, batch):
            rest = np.tile(raised, (len(units), 1))
            rest[np.arange(len(units))[:, None], units] -= factor * weights
            scale = (factor if sampling.designed else np.sqrt(factor)) * weights.sum(axis=1)
            influence[units] = ((moves(np.maximum(rest, 0.0)) - origin) / scale[:, None])[:, None]
    if sampling.designed:
        return influence
    mean = whole @ influence / sampling.counts.sum()
    return np.asarray(influence - mean / sampling.shares[:, None])
