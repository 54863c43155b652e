"""The downward bias of the sandwich under high leverage, as the share E[sandwich] / variance.

A unit of high leverage draws the fit towards itself, so its residual is too small, and at a leverage of one it is zero.
That matters in proportion to the unit's part in the variance, which goes with the square of its weight. The share is
E[sandwich] / variance for weighted least squares under a working covariance, as in Bell and McCaffrey (2002).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array, gram, group_sums
from modelspec.backends.kernels.factored import Factored, Scaled
from modelspec.design.sampling import Sampling
from modelspec.estimation.capabilities import Reweighting
from modelspec.estimation.protocol import Estimator
from modelspec.submodels.likelihood import Likelihood
from modelspec.submodels.regression import regression_of


def events_behind(estimator: Estimator) -> Array:
    """How many events each coefficient rests on, or in a propensity missing outcomes; else infinite, (p,)."""
    layout, design = estimator.layout, estimator.design
    events = np.full(len(layout.coefficients), np.inf)
    if (regression := regression_of(estimator)) is not None:
        events[layout.rows("outcome")] = regression.events()
    events[layout.rows("propensity")] = design.counts @ ~design.observed
    return events


@dataclass(frozen=True)
class _LeastSquares:
    """Weighted least squares on some `rows` of a sample, with `columns` Z whitened so that ZᵀWZ = I.

    A group g of rows has the leverage H_g = Z_gᵀW_gZ_g, and its score has the working covariance M_g, which sums to M.
    At the estimate that score is s_g - H_g Σs, whose covariance falls short of M_g by 2 H_g M_g - H_g M H_g.
    """

    sampling: Sampling
    rows: Array
    columns: Factored
    weights: Array  # of one unit in each row

    @cached_property
    def _dense(self) -> Array:
        return np.asarray(self.columns)

    def _covariance(self, part: Array | slice) -> Array:
        """M_g, for rows that are whole clusters."""
        columns, weights, counts = self._dense[part], self.weights[part], self.sampling.counts[self.rows[part]]
        independent = gram(columns, counts * weights**2, columns)
        if self.sampling.clusters is None:
            return independent
        found, clusters = np.unique(self.sampling.clusters[self.rows[part]], return_inverse=True)
        totals = group_sums(columns.T, clusters, len(found), counts * weights)
        return np.asarray(
            (1 - thresholds.WORKING_CORRELATION) * independent + thresholds.WORKING_CORRELATION * totals @ totals.T
        )

    def variances(self) -> tuple[Array, Array]:
        """M, and the expected sandwich. Under a design that has the factor n/(n - 1), and centres each stratum."""
        sampling, weights = self.sampling, self.weights
        counts, leverages = sampling.counts[self.rows], weights * self.columns.squared_lengths()
        strata = np.zeros(len(weights), dtype=int) if sampling.strata is None else sampling.strata[self.rows]
        factors = sampling.corrections[strata]
        groupings = []  # each row's group, the factor on that group's shortfall, and which groups count
        if sampling.clusters is not None:
            clusters = sampling.clusters[self.rows]
            groupings.append(
                (clusters, factors, np.bincount(clusters, counts * leverages) > thresholds.NEGLIGIBLE_LEVERAGE)
            )
        heavy = (leverages > thresholds.NEGLIGIBLE_LEVERAGE) & (sampling.clusters is None)
        if not heavy.any() and not any(chosen.any() for _, _, chosen in groupings):
            return (np.eye(self.columns.shape[1]),) * 2
        columns = self._dense
        if sampling.designed:
            each = 1 / sampling.sizes[strata]
            groupings.append(
                (
                    strata,
                    -factors * each,
                    np.bincount(strata, counts * leverages * each) > thresholds.NEGLIGIBLE_LEVERAGE,
                )
            )
        whole, lone = self._covariance(slice(None)), columns[heavy]
        shortfalls = 2 * leverages[heavy] - np.vecdot(lone @ whole, lone)
        seen = whole - gram(lone, (factors * counts * weights**2)[heavy] * shortfalls, lone)
        for groups, multipliers, chosen in groupings:
            order = np.argsort(groups, kind="stable")
            ends = np.searchsorted(groups[order], np.arange(len(chosen) + 1))
            for part in (order[ends[group] : ends[group + 1]] for group in np.flatnonzero(chosen)):
                leverage = gram(columns[part], counts[part] * weights[part], columns[part])
                seen -= multipliers[part[0]] * leverage @ (2 * self._covariance(part) - whole @ leverage)
        return whole, seen


def retained_by_mean(sampling: Sampling, rows: Array, factors: Array | float = 1.0) -> float:
    """E[sandwich] / variance for the mean over the `rows` of a mask, under the sampling weights times `factors`."""
    weights = sampling.shares[rows] * factors
    weights /= sampling.counts[rows] @ weights
    whole, seen = _LeastSquares(
        sampling, np.flatnonzero(rows), Factored.of(np.ones((len(weights), 1))), weights
    ).variances()
    return float(seen.item() / whole.item())


def _columns(estimator: Estimator, basis: Array, information: Array) -> Array:
    """The regression's columns on the observed rows, times `basis`."""
    design, regression = estimator.design, regression_of(estimator)
    if regression is not None and np.array_equal(basis, regression.columns.basis):
        return regression.columns.matrix
    model = estimator.model if isinstance(estimator, Likelihood) else design.spec.outcome
    encoder, rows = design.encoder(model.terms), np.flatnonzero(design.observed)
    if not len(estimator.layout.rows("thresholds")):
        return encoder.matrix(design.table, rows, basis)
    columns = encoder.matrix(design.table, rows, np.pad(basis, ((1, 0), (0, 0))))
    columns -= np.average(
        columns, axis=0, weights=design.weights[rows] * information
    )  # the cut points take the constant's place
    return columns


class Leverage:
    """E[sandwich] / variance for the coefficients of one fit.

    The regression is judged by least squares on the observed rows, each with its `information` on the predictor, and
    its sampling weight over its propensity if the method weights by one. Any other parameter is judged by the mean
    under those weights. Where rows with no outcome have a part in the fit, the mean over all rows bounds every share.
    """

    def __init__(self, estimator: Estimator, point: Array | None = None) -> None:
        """With no θ, any propensities are left out."""
        design, layout, sampling = estimator.design, estimator.layout, estimator.design.sampling
        information = regression.working_weights() if (regression := regression_of(estimator)) else None
        inverses = np.zeros(0)
        if point is not None and isinstance(estimator, Reweighting):
            inverses = estimator.inverse_propensities(point[None])
        used = design.observed | (not estimator.traits.complete_cases)
        seen, inverse = design.observed, inverses[0] if len(inverses) else 1.0
        self.others = retained_by_mean(sampling, used)
        self.bound = self.others if (used & ~seen).any() else np.inf
        if len(inverses):
            self.others = min(self.others, retained_by_mean(sampling, seen, inverse))
        self.judged = np.zeros(len(layout.coefficients), dtype=bool)
        self.basis = self.whole = self.seen = np.zeros((0, 0))
        self.judged[layout.rows("outcome")] = information is not None
        if information is None or not self.judged.any():
            return
        basis = layout.basis[self.judged]
        basis = basis[:, basis.any(axis=0)]
        columns, weights = _columns(estimator, basis, information), sampling.shares[seen] * inverse
        sizes, axes = np.linalg.eigh(gram(columns, sampling.counts[seen] * weights * information, columns))
        live = sizes > 1e-12 * sizes.max(initial=0.0)
        whitening = axes[:, live] / np.sqrt(sizes[live])
        self.basis = basis @ whitening
        whitened = Factored(len(columns), columns.shape[1], (Scaled(columns, np.sqrt(information)),), whitening)
        self.whole, self.seen = _LeastSquares(sampling, np.flatnonzero(seen), whitened, weights).variances()

    def retained(self, gradients: Array) -> Array:
        """The share for functions of the coefficients with these gradients, (k, p) -> (k,)."""
        along = gradients[:, self.judged] @ self.basis
        whole, seen = (np.vecdot(along @ each, along) for each in (self.whole, self.seen))
        shares = np.divide(seen, whole, out=np.ones(len(along)), where=whole > 0)
        bounds = np.where(gradients[:, ~self.judged].any(axis=1), self.others, self.bound)
        return np.asarray(np.minimum(shares, bounds))
