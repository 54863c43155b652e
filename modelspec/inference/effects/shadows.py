"""What each candidate shadow implies for the nonrespondents, how much that rests on it, and whether they agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, standard_deviation
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import Reweighting, sensitivity_of
from modelspec.estimation.columns import orthonormal
from modelspec.estimation.protocol import Estimator
from modelspec.inference.distributions import wald_columns
from modelspec.inference.estimate import Estimate
from modelspec.inference.testing.difference import row_influence
from modelspec.spec import Terms


@dataclass(frozen=True, eq=False)
class Candidate:
    """A weighting fit with one shadow. A respondent stands for 1/π - 1 nonrespondents."""

    estimate: Estimate

    @cached_property
    def _outcome(self) -> tuple[Array, Array]:
        """The respondents' outcomes and weights. With trials, an outcome is the proportion that succeed."""
        design = self.estimate.estimator.design
        response = design.response(design.spec.outcome)
        values = response.values if response.trials is None else response.values / response.trials
        return values[design.observed], design.weights[design.observed]

    @property
    def respondents(self) -> float:
        """The mean of their outcomes."""
        return float(np.average(self._outcome[0], weights=self._outcome[1]))

    def _odds(self, estimator: Estimator, points: Array) -> Array:
        if not isinstance(estimator, Reweighting):
            raise UsageError("Shadows are compared by weighting. Remove method(), or use ipw, et, el or gmm.")
        odds = estimator.inverse_propensities(points) - 1
        return np.asarray(odds / (odds @ self._outcome[1])[:, None])

    def _means(self, estimator: Estimator, points: Array) -> Array:
        values, weights = self._outcome
        return np.asarray(self._odds(estimator, points) @ (weights * values))

    @cached_property
    def mean(self) -> float:
        """The mean outcome of the nonrespondents."""
        return float(self._means(self.estimate.estimator, self.estimate.point[None])[0])

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        """That mean's, in θ (1, P) and in each row's weight (n, 1)."""
        estimator, point = self.estimate.estimator, self.estimate.point
        up, down = (
            self._means(estimator, point + step * np.eye(len(point)))
            for step in (tolerances.DIFFERENCE_STEP, -tolerances.DIFFERENCE_STEP)
        )
        by_row = np.zeros((len(estimator.design.weights), 1))
        by_row[estimator.design.observed, 0] = self._odds(estimator, point[None])[0] * (self._outcome[0] - self.mean)
        return (up - down)[None] / (2 * tolerances.DIFFERENCE_STEP), by_row

    @cached_property
    def influence(self) -> tuple[Array, float]:
        """That mean's influence function at each kept row of the input (rows, 1), and the variance due to the prior."""
        estimate, (along, by_row) = self.estimate, self._derivatives
        rows, own = estimate.estimator.design.source_rows, estimate.sample_size * estimate.sampling.shares
        influence = row_influence(estimate, along) + (by_row * own[:, None])[rows[rows >= 0]]
        return influence, float(np.sum((estimate.sandwich.covariance.shocks @ along.T) ** 2))

    def partial_r2(self) -> float:
        """The share of the respondents' residual variance, given the regression's other terms, that it explains."""
        design, (values, weights) = self.estimate.estimator.design, self._outcome
        others, squares = design.spec.outcome.terms.without(design.spec.shadows), []
        for terms in (others, others.union(Terms.of(design.spec.shadows))):
            matrix = design.encoder(terms).matrix(design.table)[design.observed]
            columns = orthonormal(np.column_stack([np.ones(len(values)), matrix]), weights)
            squares.append(weights @ (values - columns @ (weights * values @ columns) / weights.sum()) ** 2)
        return float(1 - squares[1] / squares[0])

    def shift(self) -> float:
        """How far the mean moves, the farther way, if the shadow acts on responding by ± `SHADOW_DEPARTURE`.

        It is infinite where that leaves no solution, and NaN for a shadow with over two levels, which has no SD.
        """
        estimator, design = self.estimate.estimator, self.estimate.estimator.design
        column, moves = design.table[design.spec.shadows[0]], []
        if len(column.levels or ()) > 2:
            return np.nan
        for sign in (-1, 1):
            shifted = sensitivity_of(estimator).shifted(
                sign * thresholds.SHADOW_DEPARTURE / standard_deviation(column.values, design.weights)
            )
            solution = shifted.solve(self.estimate.point[None])
            moves.append(abs(self._means(shifted, solution.point)[0] - self.mean) if solution.converged[0] else np.inf)
        return float(max(moves))

    def row(self, level: float) -> dict[str, object]:
        """Its line of the table. With no `shift`, it takes that of normal data: the departure times (1 - R²) / R."""
        estimate, r2, shift = self.estimate, self.partial_r2(), self.shift()
        se = np.sqrt(estimate.covariance_of(*self._derivatives)[0])
        ends = wald_columns(np.array([self.mean]), se, level, estimate.sampling.degrees_of_freedom)
        fragile = thresholds.SHADOW_DEPARTURE * (1 - r2) > thresholds.FRAGILE * np.sqrt(max(r2, 0.0))
        if not np.isnan(shift):
            fragile = shift > thresholds.FRAGILE * standard_deviation(*self._outcome)
        return {
            "partial_r2": r2, **{name: ends[name][0] for name in ("estimate", "se", "lower", "upper")}, "shift": shift,
            "fragile": bool(fragile or estimate.doubt), "status": "weak" if estimate.doubt else "ok",
            "reason": estimate.doubt or "",
        }  # fmt: skip


def disagreement(candidates: Mapping[str, Candidate]) -> pd.DataFrame:
    """The p-value of the difference of each two means, with Bonferroni's correction for the number of pairs."""
    names, pairs = list(candidates), list(combinations(candidates.items(), 2))
    pvalues = pd.DataFrame(np.nan, names, names)
    for (one, first), (other, second) in pairs:
        sampling = first.estimate.estimator.design.source_sampling
        variance = sampling.covariance(first.influence[0] - second.influence[0])[0]
        errors = np.sqrt(variance + first.influence[1] + second.influence[1])
        gap = np.array([first.mean - second.mean])
        if errors[0] > 1e-6 * np.sqrt(sampling.covariance(first.influence[0])[0, 0]):  # else one repeats the other
            pvalue = wald_columns(gap, errors, 0.95, first.estimate.sampling.degrees_of_freedom)["pvalue"][0]
            pvalues.loc[one, other] = pvalues.loc[other, one] = min(1.0, pvalue * len(pairs))
    return pvalues
