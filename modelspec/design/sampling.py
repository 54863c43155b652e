"""The sampling design: the variance of a weighted mean under it, and bootstrap resamples that mimic it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array, gram, group_sums
from modelspec.backends.kernels.factored import Factored
from modelspec.design.replicates import Replicates
from modelspec.errors import UsageError


@dataclass(frozen=True, eq=False)
class Sampling:
    """Stratified sampling of primary sampling units (PSUs), for n rows in H strata.

    A PSU is a cluster or, with no clusters, each of the units that a row counts. The rows may be a subpopulation
    (a domain) of the sample. A PSU with no row in it has a total of zero, and still counts in its stratum's variance.
    Arrays over the PSUs have those with rows first, and hold equal PSUs once, with their `multiplicity`.
    Sampling is with replacement unless `fractions` are given. `replicates` stand for a design that is not given.
    """

    counts: Array  # (n,) the units in each row
    shares: Array  # (n,) the sampling weight of one of them, scaled so that counts · shares = 1
    clusters: Array | None  # (n,) codes from 0 with no gaps, nested in the strata
    strata: Array | None  # (n,) likewise
    empty: Array  # (H,) the PSUs of each stratum that have no row
    observed: Array  # (n,) whether the row's outcome is observed
    fractions: Array | None = None  # (H,) the share of each stratum's PSUs that was sampled
    lonely: str = "fail"  # the rule for a stratum with one PSU, as in R's survey
    replicates: Replicates | None = None

    def within(self, sizes: Array) -> Sampling:
        """These rows as a subpopulation of a sample that has `sizes` (H,) PSUs in its strata."""
        return replace(self, empty=np.maximum(sizes - (self.sizes - self.empty), 0.0))

    def same_units(self, other: Sampling) -> bool:
        """Whether the two have the same PSUs and strata, so that estimates under them have a covariance."""
        names = ("counts", "clusters", "strata", "empty", "fractions", "lonely")
        ours, theirs = (
            [*(getattr(each, name) for name in names), each.replicates.factors if each.replicates else ()]
            for each in (self, other)
        )
        return all(map(np.array_equal, ours, theirs, strict=True))

    @property
    def designed(self) -> bool:
        """Whether there are clusters, strata, a finite population or replicates."""
        return any(part is not None for part in (self.clusters, self.strata, self.fractions, self.replicates))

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
    def _unsampled(self) -> Array:
        return np.ones(len(self.sizes)) if self.fractions is None else 1 - self.fractions

    @property
    def lonely_strata(self) -> Array:
        """(H,) whether each stratum has only one PSU in the sample, and more in the population."""
        return np.asarray((self.sizes.round() < 2) & (self._unsampled > 0) & self.designed)

    @cached_property
    def corrections(self) -> Array:
        """The factor on each stratum's sum of squares, (H,): (1 - f_h) n_h / (n_h - 1) under a design, or else 1.

        A lonely stratum adds nothing under "certainty", its squared total under "adjust", and the mean of what the
        others add under "average".
        """
        if not self.designed:
            return np.ones(1)
        lonely = self.lonely_strata
        factors = self._unsampled * self.sizes / np.maximum(self.sizes - 1, 1)
        if self.lonely == "average" and self.strata is not None:
            answered = lonely[np.unique(self.strata[self.observed])]
            factors = factors * len(answered) / max((~answered).sum(), 1)
        return np.asarray(factors * (~lonely | (self.lonely == "adjust")))

    @cached_property
    def degrees_of_freedom(self) -> float:
        """PSUs less strata, of those with an observed outcome, as in R's survey; infinite for independent rows."""
        if not self.designed:
            return np.inf
        if self.replicates:
            return self.replicates.degrees_of_freedom
        units = np.flatnonzero(self.observed) if self.clusters is None else np.unique(self.clusters[self.observed])
        return float(self.multiplicity[units].sum() - len(np.unique(self.unit_strata[units])))

    def deviations(self, influence: Array) -> Array:
        """Each PSU's total less its stratum's mean, times the root of the correction.

        The totals are of `influence` (n, k) under the sampling weights. The variance of its weighted mean is the sum of
        the squared deviations, each taken `multiplicity` times.
        """
        if not self.designed:
            return np.asarray(influence * self.shares[:, None])
        if self.clusters is None:
            totals = np.pad(influence * self.shares[:, None], ((0, len(self.multiplicity) - len(influence)), (0, 0)))
        else:
            totals = group_sums(influence.T, self.clusters, len(self.multiplicity), self.counts * self.shares).T
        means = group_sums(totals.T, self.unit_strata, len(self.sizes), self.multiplicity) / self.sizes
        means *= ~self.lonely_strata  # the mean of all, which is 0, takes the place of a lonely stratum's
        return np.asarray((totals - means.T[self.unit_strata]) * np.sqrt(self.corrections)[self.unit_strata, None])

    def centred(self, values: Array) -> Array:
        """Values (n, k) less their weighted mean."""
        return np.asarray(values - (self.counts * self.shares) @ values)

    def covariance(self, influence: Array | Factored) -> Array:
        """The covariance of the weighted mean of centred values, (n, k) -> (k, k)."""
        if not self.designed:
            squares = self.counts * self.shares**2
            return influence.gram(squares) if isinstance(influence, Factored) else gram(influence, squares, influence)
        influence = np.asarray(influence)
        if self.replicates:
            parts = influence * (self.counts * self.shares)[:, None]
            return self.replicates.covariance(self.replicates.factors @ parts, parts.sum(axis=0))
        deviations = self.deviations(influence)
        return gram(deviations, self.multiplicity, deviations)

    def acceleration(self, influence: Array) -> Array:
        """The acceleration of a BCa interval: a sixth of the skewness of that mean, (k,)."""
        deviations = self.deviations(influence)
        spread = np.sqrt(self.multiplicity @ deviations**2)
        return np.asarray(self.multiplicity @ (deviations / np.where(spread > 0, spread, 1.0)) ** 3 / 6)

    @cached_property
    def _batches(self) -> list[Array]:
        """For each k, the distinct PSUs (strata, k) of the strata that have k of them. These are drawn together."""
        order, lengths = np.argsort(self.unit_strata, kind="stable"), np.bincount(self.unit_strata)
        starts = np.cumsum(lengths) - lengths
        return [order[starts[lengths == length, None] + np.arange(length)] for length in np.unique(lengths)]

    def require_resampling(self) -> None:
        """Refuse a bootstrap of a design that no resample mimics."""
        if self.replicates:
            raise UsageError(
                "A survey with replicates() cannot be bootstrapped, because its clusters are not known. The fit's "
                "standard errors already come from refitting it in each replicate."
            )
        if self.lonely in ("adjust", "average") and self.lonely_strata.any():
            raise UsageError(
                f"No resample mimics lonely={self.lonely}, so this fit cannot be bootstrapped. Merge each stratum that "
                "has one cluster with a similar one."
            )

    def resample(self, generator: np.random.Generator, count: int) -> Array:
        """Factors on the rows' counts, (count, n). Under a design, Rao and Wu's: n_h - 1 PSUs from each stratum.

        In a finite population the factors are shrunk towards 1 by the root of 1 - f_h. A certain PSU keeps 1.
        """
        self.require_resampling()
        factors = np.ones((count, len(self.multiplicity)))
        for batch in self._batches:
            members = batch[self.sizes[self.unit_strata[batch[:, 0]]].round() > self.designed]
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
        if self.fractions is not None:
            factors = 1 + (factors - 1) * np.sqrt(self._unsampled)[self.unit_strata]
        factors = factors[:, : len(self.counts)] if self.clusters is None else factors[:, self.clusters]
        if (missed := ~factors.any(axis=1)).any():  # a draw that misses the subpopulation is no sample of it
            factors[missed] = self.resample(generator, int(missed.sum()))
        return factors
