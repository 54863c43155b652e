"""The sampling design: the variance of a weighted mean under it, and bootstrap resamples that mimic it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, gram, group_sums


@dataclass(frozen=True, eq=False)
class Sampling:
    """Stratified sampling with replacement of primary sampling units (PSUs), for n rows in H strata.

    A PSU is a cluster or, with no clusters, each of the units that a row counts. The rows may be a subpopulation
    (a domain) of the sample. A PSU with no row in it has a total of zero, and still counts in its stratum's variance.
    Arrays over the PSUs have those with rows first, and hold equal PSUs once, with their `multiplicity`.
    """

    counts: Array  # (n,) the units in each row
    shares: Array  # (n,) the sampling weight of one of them, scaled so that counts · shares = 1
    clusters: Array | None  # (n,) codes from 0 with no gaps, nested in the strata
    strata: Array | None  # (n,) likewise
    empty: Array  # (H,) the PSUs of each stratum that have no row
    observed: Array  # (n,) whether the outcome is

    def within(self, sizes: Array) -> "Sampling":
        """These rows as a subpopulation of a sample that has `sizes` (H,) PSUs in its strata."""
        return replace(self, empty=np.maximum(sizes - (self.sizes - self.empty), 0.0))

    def same_units(self, other: "Sampling") -> bool:
        """Whether the two have the same PSUs and strata, so that estimates under them have a covariance."""
        names = ("counts", "clusters", "strata", "empty")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    @property
    def designed(self) -> bool:
        """Whether there are clusters or strata."""
        return self.clusters is not None or self.strata is not None

    @cached_property
    def _units(self) -> tuple[Array, Array]:
        strata = np.zeros(len(self.counts), dtype=int) if self.strata is None else self.strata
        if self.clusters is None:
            outside = np.flatnonzero(self.empty)
            return np.concatenate([strata, outside]), np.concatenate([self.counts, self.empty[outside]])
        inside = np.empty(self.clusters.max() + 1, dtype=int)
        inside[self.clusters] = strata
        strata = np.concatenate([inside, np.arange(len(self.empty)).repeat(self.empty.astype(int))])
        return strata, np.ones(len(strata))

    @property
    def unit_strata(self) -> Array:
        """Each distinct PSU's stratum."""
        return self._units[0]

    @property
    def multiplicity(self) -> Array:
        """How many times each distinct PSU was sampled."""
        return self._units[1]

    @cached_property
    def sizes(self) -> Array:
        """n_h, the PSUs sampled in each stratum, (H,)."""
        return np.bincount(self.unit_strata, self.multiplicity)

    @property
    def corrections(self) -> Array:
        """The factor on each stratum's sum of squares, (H,): n_h / (n_h - 1) under a design, and otherwise 1."""
        return np.asarray(self.sizes / (self.sizes - self.designed))

    @cached_property
    def degrees_of_freedom(self) -> float:
        """PSUs less strata, of those with an observed outcome, as in R's survey; infinite for independent rows."""
        if not self.designed:
            return np.inf
        units = np.flatnonzero(self.observed) if self.clusters is None else np.unique(self.clusters[self.observed])
        return float(self.multiplicity[units].sum() - len(np.unique(self.unit_strata[units])))

    def deviations(self, parts: Array) -> Array:
        """Each PSU's total less its stratum's mean, times the root of the correction.

        `parts` (n, k) is what one unit of each row adds to a total. The variance of that total is the sum of the
        squared deviations, each taken `multiplicity` times.
        """
        if not self.designed:
            return parts
        if self.clusters is None:
            totals = np.pad(parts, ((0, len(self.multiplicity) - len(parts)), (0, 0)))
        else:
            totals = group_sums(parts.T * self.counts, self.clusters, len(self.multiplicity)).T
        means = group_sums(totals.T * self.multiplicity, self.unit_strata, len(self.sizes)) / self.sizes
        return np.asarray((totals - means.T[self.unit_strata]) * np.sqrt(self.corrections)[self.unit_strata, None])

    def centred(self, values: Array) -> Array:
        """Values (n, k) less their weighted mean."""
        return np.asarray(values - (self.counts * self.shares) @ values)

    def covariance(self, influence: Array) -> Array:
        """The covariance of the weighted mean of centred values, (n, k) -> (k, k)."""
        deviations = self.deviations(influence * self.shares[:, None])
        return gram(deviations, self.multiplicity, deviations)

    def acceleration(self, influence: Array) -> Array:
        """The acceleration of a BCa interval: a sixth of the skewness of that mean, (k,)."""
        deviations = self.deviations(influence * self.shares[:, None])
        spread = np.sqrt(self.multiplicity @ deviations**2)
        return np.asarray(self.multiplicity @ (deviations / np.where(spread > 0, spread, 1.0)) ** 3 / 6)

    @cached_property
    def _batches(self) -> list[Array]:
        """For each k, the distinct PSUs (strata, k) of the strata that have k of them. These are drawn together."""
        order, lengths = np.argsort(self.unit_strata, kind="stable"), np.bincount(self.unit_strata)
        starts = np.cumsum(lengths) - lengths
        return [order[starts[lengths == length, None] + np.arange(length)] for length in np.unique(lengths)]

    def resample(self, generator: np.random.Generator, count: int) -> Array:
        """Factors on the rows' counts, (count, n). Under a design, Rao and Wu's: n_h - 1 PSUs from each stratum."""
        factors = np.empty((count, len(self.multiplicity)))
        for members in self._batches:
            copies, (strata, length) = self.multiplicity[members], members.shape
            sizes = copies.sum(axis=1, keepdims=True)
            drawn, chances = sizes.round().astype(int) - self.designed, copies / sizes
            if (copies == 1).all():  # drawing positions is several times faster than a long multinomial
                picks = generator.integers(length, size=(count * strata, length - self.designed))
                picks += length * np.arange(count * strata)[:, None]
                times = np.bincount(picks.ravel(), minlength=count * members.size).reshape(count, strata, length)
            else:
                times = generator.multinomial(drawn[:, 0], chances, (count, strata))
            factors[:, members] = times / (drawn * chances)
        factors = factors[:, : len(self.counts)] if self.clusters is None else factors[:, self.clusters]
        if (missed := ~factors.any(axis=1)).any():  # a draw that misses the subpopulation is no sample of it
            factors[missed] = self.resample(generator, int(missed.sum()))
        return factors
