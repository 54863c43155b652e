"""The sampling design: the variance of a weighted mean under it, and resamples that mimic it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, gram, group_sums
from modelspec.design import Design
from modelspec.errors import DataError


@dataclass(frozen=True, eq=False)
class Sampling:
    """For each of n rows: its people, the share of the population that one of them has, its cluster and its stratum.

    A unit is a cluster, or with no clusters a row, which then counts once for each of its people. `empty` lists the
    stratum of each cluster that has no rows, as in a subpopulation; those come last among the units.
    """

    counts: Array
    shares: Array
    clusters: Array | None
    strata: Array | None
    empty: Array
    observed: Array

    @staticmethod
    def of(design: Design) -> "Sampling":
        """The design's."""
        shares = design.unit_weights / (design.counts @ design.unit_weights)
        clusters, strata = (
            None if codes is None else np.unique(codes, return_inverse=True)[1]
            for codes in (design.clusters, design.strata)
        )
        lost = np.zeros(0) if design.empty_clusters is None else design.empty_clusters
        empty = np.arange(len(lost)).repeat(lost.astype(int))
        sampling, spec = Sampling(design.counts, shares, clusters, strata, empty, design.observed), design.spec
        unit = "row" if clusters is None else f"cluster of `{spec.cluster}`"
        if strata is not None and (lonely := sampling.sizes[strata] < 2).any():
            column = design.table[str(spec.strata)]
            raise DataError(
                f"The stratum {column.name_of(column.values[np.argmax(lonely)])} of `{spec.strata}` has only one "
                f"{unit}, so its variance cannot be estimated. Merge it with a similar stratum."
            )
        if sampling.degrees_of_freedom < 1:
            raise DataError(
                f"The outcome is observed in only one {unit}{'' if strata is None else ' in each stratum'}, so no "
                "variance can be estimated. Check the columns of cluster() and strata()."
            )
        return sampling

    @property
    def designed(self) -> bool:
        """Whether there are clusters or strata."""
        return self.clusters is not None or self.strata is not None

    @cached_property
    def multiplicity(self) -> Array:
        """How many times each unit counts."""
        return self.counts if self.clusters is None else np.ones(self.clusters.max() + 1 + len(self.empty))

    @cached_property
    def unit_strata(self) -> Array:
        """Each unit's stratum."""
        strata = np.zeros(len(self.multiplicity), dtype=int)
        if self.strata is not None:
            strata[slice(None) if self.clusters is None else self.clusters] = self.strata
            strata[len(strata) - len(self.empty) :] = self.empty
        return strata

    @cached_property
    def sizes(self) -> Array:
        """The units in each stratum."""
        return np.bincount(self.unit_strata, self.multiplicity)

    @property
    def corrections(self) -> Array:
        """The factor on each stratum's variance: n/(n - 1) under a design."""
        return np.asarray(self.sizes / (self.sizes - self.designed))

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Units less strata, of those with an observed outcome, as in R's survey; infinite for independent rows."""
        if not self.designed:
            return np.inf
        units = np.flatnonzero(self.observed) if self.clusters is None else np.unique(self.clusters[self.observed])
        return float(self.multiplicity[units].sum() - len(np.unique(self.unit_strata[units])))

    def deviations(self, parts: Array) -> Array:
        """From one person's part in a total for each row (n, k), each unit's deviation, scaled to give the variance."""
        if not self.designed:
            return parts
        if self.clusters is not None:
            parts = group_sums(parts.T * self.counts, self.clusters, len(self.multiplicity)).T
        means = group_sums(parts.T * self.multiplicity, self.unit_strata, len(self.sizes)) / self.sizes
        return np.asarray((parts - means.T[self.unit_strata]) * np.sqrt(self.corrections)[self.unit_strata, None])

    def centred(self, values: Array) -> Array:
        """Values (n, k) less their weighted mean."""
        return np.asarray(values - (self.counts * self.shares) @ values)

    def covariance(self, influence: Array) -> Array:
        """The covariance of the weighted mean of centred values, (n, k) -> (k, k)."""
        deviations = self.deviations(influence * self.shares[:, None])
        return gram(deviations, self.multiplicity, deviations)

    def acceleration(self, influence: Array) -> Array:
        """A sixth of the skewness of that mean, (k,)."""
        deviations = self.deviations(influence * self.shares[:, None])
        spread = np.sqrt(self.multiplicity @ deviations**2)
        return np.asarray(self.multiplicity @ (deviations / np.where(spread > 0, spread, 1.0)) ** 3 / 6)

    @cached_property
    def _members(self) -> list[Array]:
        order = np.argsort(self.unit_strata, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.unit_strata[order])) + 1)

    def resample(self, generator: np.random.Generator, count: int) -> Array:
        """Factors on the rows' counts, (count, n). Under a design, Rao and Wu's: one unit fewer from each stratum."""
        factors = np.empty((count, len(self.multiplicity)))
        for members, size in zip(self._members, self.sizes, strict=True):
            drawn, chances = round(size) - self.designed, self.multiplicity[members] / size
            if len(members) == size:  # drawing positions is several times faster than a long multinomial
                picks = generator.integers(len(members), size=(count, drawn))
                times = np.array([np.bincount(each, minlength=len(members)) for each in picks])
            else:
                times = generator.multinomial(drawn, chances, count)
            factors[:, members] = times / (drawn * chances)
        return factors if self.clusters is None else factors[:, self.clusters]
