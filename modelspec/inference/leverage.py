"""How much of a variance the sandwich can see. A row or cluster that alone sets a coefficient leaves no residual."""

import numpy as np

from modelspec.backends.arrays import Array, gram
from modelspec.design.sampling import Sampling
from modelspec.estimation.protocol import Estimator

_NEGLIGIBLE = 0.02  # a cluster's leverage


def events_behind(estimator: Estimator) -> Array:
    """How many events each coefficient rests on, or in a propensity missing outcomes; else infinite, (p,)."""
    layout, design = estimator.layout, estimator.design
    events = np.full(len(layout.coefficients), np.inf)
    if estimator.outcome is not None:
        events[layout.rows("outcome")] = estimator.outcome.events()
    events[layout.rows("propensity")] = design.counts @ ~design.observed
    return events


class Leverage:
    """Judged by least squares on the observed rows, taken as independent, each with this `information`."""

    def __init__(self, estimator: Estimator, information: Array, sampling: Sampling) -> None:
        design, layout = estimator.design, estimator.layout
        self.rows, seen = layout.rows("outcome"), design.observed
        basis = layout.basis[self.rows]
        basis = basis[:, basis.any(axis=0)]
        columns = design.encoder(estimator.regression.terms).matrix(design.table)[seen] @ basis
        weights = estimator.weights[seen] * information
        sizes, axes = np.linalg.eigh(gram(columns, weights, columns))
        live = sizes > 1e-12 * sizes.max(initial=0.0)
        whitening = axes[:, live] / np.sqrt(sizes[live])
        self.basis, columns = basis @ whitening, columns @ whitening
        own = weights * np.vecdot(columns, columns)
        if sampling.clusters is None:
            self.lost = gram(columns, own * sampling.shares[seen] * information, columns)
        else:
            clusters = sampling.clusters[seen]
            heavy = (clusters == each for each in np.flatnonzero(np.bincount(clusters, own) > _NEGLIGIBLE))
            parts = (gram(columns[rows], weights[rows], columns[rows]) for rows in heavy)
            self.lost = sum((part @ part for part in parts), np.zeros((columns.shape[1],) * 2))
        # The factor n/(n - 1) of a design gives some of it back.
        self.factor = float(np.average(sampling.corrections, weights=sampling.sizes))

    def retained(self, gradients: Array) -> Array:
        """The share of the variance that the sandwich sees, for functions of the coefficients: (k, p) -> (k,)."""
        along = gradients[:, self.rows] @ self.basis
        whole = np.vecdot(along, along)
        return np.asarray(self.factor * (1 - np.vecdot(along @ self.lost, along) / np.where(whole > 0, whole, np.inf)))
