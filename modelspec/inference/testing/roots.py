"""Profile likelihood ratio tests with several roots or local maxima: a value must be rejected around each."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array
from modelspec.estimation.capabilities import Traced
from modelspec.inference.covariance import default_kind
from modelspec.inference.distributions import Test, critical_statistic, rescaled
from modelspec.inference.estimate import Estimate
from modelspec.inference.testing.ratio import ProfileRatio
from modelspec.inference.testing.sets import ShadowProfile

_HALVINGS = 24


class Ratio(ABC):
    """The test of k linear functions `rows` (k, p) of the coefficients, with values `centres` (R, k) at R solutions."""

    def __init__(self, estimate: Estimate, rows: Array) -> None:
        solutions = [estimate.solution]
        for rival in () if estimate.diverged else estimate.rivals:
            if all(np.abs(rival.point - each.point).max() > tolerances.SAME_POINT for each in solutions):
                solutions.append(rival)
        others = [Estimate(replace(estimate.sandwich, solution=each, kind=_kind(estimate))) for each in solutions[1:]]
        found = [estimate, *(each for each in others if each.determined(rows).all())]
        self.parts, self.residual = [ProfileRatio(each, rows) for each in found], estimate.sampling.degrees_of_freedom
        self.centres = np.array([rows @ each.values for each in found])

    @abstractmethod
    def test(self, values: Array) -> Test:
        """The test that the functions have these values (k,)."""

    @abstractmethod
    def statistics(self, values: Array) -> Array:
        """The test's statistic at each of `values`, (B, k) -> (B,)."""

    @abstractmethod
    def outlines(self, rays: Array, level: float) -> Array:
        """From each solution along unit `rays` (B, k), the values at which the test begins to reject, (R, B, k)."""

    def limits(self, level: float) -> Array:
        """For one function, the least and the greatest value that the test accepts."""
        ends = self.outlines(np.array([[-1.0], [1.0]]), level)
        return np.array([ends.min(), ends.max()])


def _kind(estimate: Estimate) -> str:
    """The covariance at another solution. Replicates are not fitted again, since they need not stay near it."""
    return "robust" if estimate.replicates is not None else estimate.vcov_kind


class _Climbed(Ratio):
    """The objective is maximized under the hypothesis from each solution, and rescaled by the covariance there."""

    def __init__(self, estimate: Estimate, rows: Array) -> None:
        super().__init__(estimate, rows)
        values = np.array([part.estimate.solution.value[0] for part in self.parts])
        self.gaps = 2 * estimate.sample_size * np.maximum(values[0] - values, 0.0)

    def _plain(self, values: Array) -> Array:
        """The statistics before they are rescaled, (R, B)."""
        each = zip(self.parts, self.centres, self.gaps, strict=True)
        return np.array([gap + part.statistics(part.standardize(values - centre)) for part, centre, gap in each])

    def test(self, values: Array) -> Test:
        each = zip(self._plain(values[None])[:, 0].tolist(), self.parts, strict=True)
        tests = [rescaled(plain, part.factors, self.residual, "ratio") for plain, part in each]
        return max(tests, key=lambda test: (test.pvalue, -test.statistic))

    def statistics(self, values: Array) -> Array:
        return np.asarray((self._plain(values) / [[part.factors.mean()] for part in self.parts]).min(axis=0))

    def outlines(self, rays: Array, level: float) -> Array:
        each = zip(self.parts, self.centres, self.gaps, strict=True)
        return np.array([centre + part.boundary(rays, level, gap) for part, centre, gap in each])


class _Profiled(Ratio):
    """The statistic of the confidence set, which is profiled over the outcome's coefficient in the propensity."""

    def __init__(self, estimate: Estimate, rows: Array, estimator: Traced) -> None:
        super().__init__(estimate, rows)
        self.profile = ShadowProfile(estimator.trace, estimate.estimator.layout, rows)

    def test(self, values: Array) -> Test:
        return rescaled(float(self.statistics(values[None])[0]), np.ones(len(values)), self.residual, "ratio")

    def statistics(self, values: Array) -> Array:
        return self.profile.statistics(values)

    def limits(self, level: float) -> Array:
        pieces = self.profile.pieces(critical_statistic(level, 1, self.residual))
        return np.array([pieces.min(initial=self.centres.min()), pieces.max(initial=self.centres.max())])

    def outlines(self, rays: Array, level: float) -> Array:
        """The distance along each ray doubles until the test rejects, and then the last stride is halved."""
        limit = critical_statistic(level, rays.shape[1], self.residual)
        ways = np.concatenate([rays @ part.root.T for part in self.parts])
        origins, low, high = self.centres.repeat(len(rays), axis=0), np.zeros(len(ways)), np.full(len(ways), np.inf)
        for _ in range(_HALVINGS):
            trial = np.where(np.isinf(high), 2 * low + 1, (low + high) / 2)
            inside = self.statistics(origins + trial[:, None] * ways) <= limit
            low, high = np.where(inside, trial, low), np.where(inside, high, trial)
        with np.errstate(invalid="ignore"):
            moves = np.where(low > thresholds.FARTHEST_LIMIT, np.inf, low)[:, None] * ways
        return np.asarray(origins + np.where(ways == 0, 0.0, moves)).reshape(len(self.parts), *rays.shape)


def ratio_of(estimate: Estimate, rows: Array) -> Ratio:
    """The ratio test of these functions. For a just-identified `Traced` fit the confidence set inverts this test.

    That uses the default covariance, so a fit with one root and another kind profiles its own objective instead.
    """
    estimator = estimate.estimator
    profiled = estimate.rivals or estimate.vcov_kind == default_kind(estimator)
    if profiled and not estimator.traits.restrictions and isinstance(estimator, Traced) and estimator.traceable:
        return _Profiled(estimate, rows, estimator)
    return _Climbed(estimate, rows)
