"""Likelihoods of the outcome together with a second variable that depends on it, summed over the missing outcomes.

Σ_i w_i r_i [log p(y_i | x_i) + log p(s_i | y_i, x_i)] + Σ_i w_i (1 - r_i) log ∫ p(y | x_i) p(s_i | y, x_i) dy, where s
is whether y is observed (a selection model) or a proxy of y (an auxiliary model).
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.grids import LogSum
from modelspec.backends.kernels.rows import RowSum
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Derivatives, Objective
from modelspec.design import Design, Table
from modelspec.errors import DataError
from modelspec.estimation.columns import take
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator, Graph, Linearization, Solutions
from modelspec.estimators.quadrature import check_size, log_sum, refine
from modelspec.graphs.registry import Registry
from modelspec.submodels.nodes import trapezoid
from modelspec.submodels.regression import Glm, complete_case

_SCOUT_ROWS = 5_000
_CLEAR_LEAD = 30.0  # a ratio statistic on that many rows


class Joint(Estimator):
    """θ is the outcome's parameters, then those of `second`, which is a regression on the observed rows."""

    outcome: Glm
    many_peaks = True
    needs_distribution = True
    level = 0

    def __init__(self, design: Design, registry: Registry) -> None:
        if design.observed.all():
            raise DataError(
                f"`{design.spec.outcome.response.label}` is never missing, so the {design.spec.method} method has "
                "nothing to sum over. Declare its code for missing, if it has one; otherwise fit the regression alone."
            )
        self.design, self.registry, self.weights = design, registry, design.weights
        self.outcome = complete_case(design, registry)
        self.second, neutral, start = self._second()
        self.neutral = np.concatenate([self.outcome.neutral, neutral])
        self.start = np.concatenate([self.outcome.safe_start, start])
        (self.name,) = design.spec.outcome_columns
        self.missing = np.flatnonzero(~design.observed)
        self.layout = Layout.join([self.outcome.layout, self.second.layout])
        self.binary = self.outcome.density.family.support == "binary"

    @abstractmethod
    def _second(self) -> tuple[Glm, Array, Array]:
        """The second variable's model, with its parts of `neutral` and `start`."""

    @cached_property
    def _spreads(self) -> tuple[float, float]:
        """The outcome's spread given its covariates, and given the second variable as well."""
        columns, second = self.outcome.columns, self.second.response
        roots = np.sqrt(columns.weights / columns.weights.sum())
        own, other = roots * self.outcome.residuals(), roots * (second - columns.fitted(second))
        explained = (own @ other) ** 2 / max(float(other @ other), 1e-12)
        return float(np.sqrt(own @ own)), float(np.sqrt(max(own @ own - explained, 1e-4 * (own @ own))))

    @cached_property
    def values(self) -> Array:
        """The values that a missing outcome runs over: both levels, or an even grid."""
        if self.binary:
            return np.array([0.0, 1.0])
        means = self.outcome.means(self.outcome.safe_start, take(self.design.table, self.missing))
        return trapezoid(means, self._spreads[0], self.level, self._spreads[1])

    def _nodes(self) -> Table:
        return {self.name: replace(self.design.table[self.name], values=self.values)}

    @cached_property
    def unseen(self) -> LogSum:
        """The log-likelihood of the rows with no outcome."""
        check_size(len(self.missing), len(self.values), "Look for extreme values among the covariates.")
        rows, nodes = take(self.second.design.table, self.missing), self._nodes()
        response = self.second.design.response(self.second.model).values[self.missing]
        factors = [
            self.outcome.factor(0, rows, nodes, self.values, by_row=False),
            self.second.factor(self.outcome.layout.size, rows, nodes, response, by_row=True),
        ]
        return log_sum(factors, len(factors), self.layout.size)

    @property
    def _seen(self) -> list[RowSum]:
        return [self.outcome.row_sum(), self.second.row_sum(self.outcome.layout.size)]

    @property
    def _masses(self) -> Array:
        """The grid's step, which is 1 between two levels."""
        return np.full(len(self.values), self.values[1] - self.values[0])

    @property
    def terms(self) -> int:
        """The observed rows, and the others times the nodes."""
        return len(self.outcome.rows) + len(self.missing) * len(self.values)

    def objective(self, weights: Array) -> Objective:
        """The weighted log-likelihood."""
        observed, missing = weights[:, self.outcome.rows], weights[:, self.missing]

        def objective(point: Array, members: Array) -> Derivatives:
            unseen = self.unseen.derivatives(point, missing[members], self._masses[None])
            return sum((part.derivatives(point, observed[members]) for part in self._seen), unseen)

        return objective

    def linearize(self, point: Array) -> Linearization:
        """The Hessian and each row's score."""
        unseen = self.unseen.sensitivities(point, self.weights[self.missing], self._masses)
        rows, scores = self.outcome.rows, np.empty((len(self.weights), len(point)))
        scores[self.missing], hessian = unseen.scores, unseen.hessian
        for model, span in (
            (self.outcome, slice(self.outcome.layout.size)),
            (self.second, slice(self.outcome.layout.size, None)),
        ):
            seen = model.row_sum()
            scores[rows, span] = seen.scores(point[span])
            hessian[span, span] += seen.derivatives(point[None, span], self.weights[None, rows]).hessian[0]
        return Linearization(hessian, scores, -hessian)

    def _at_level(self, level: int) -> tuple["Joint", bool]:
        return self.altered("values", "unseen", level=level), self.binary

    def _scouted(self) -> "Joint":
        """Search from scattered starts on a subsample. If one peak stands out there, all rows need climb only that."""
        # The rows are sorted, so an even stride is a balanced sample of them.
        kept = np.arange(len(self.weights)) % (len(self.weights) // _SCOUT_ROWS) == 0
        try:
            scout = type(self)(self.design.reweighted(kept.astype(float)), self.registry)
        except DataError:
            return self
        size = self.layout.size
        offsets = np.random.default_rng(0).normal(0, 2.5 / np.sqrt(size), (2, size))
        peaks = scout.solve(scout.start + np.concatenate([np.zeros((1, size)), offsets, -offsets]))
        best = int(np.argmax(peaks.value))
        others = np.abs(peaks.point - peaks.point[best]).max(axis=1) > 1e-3
        close = 2 * kept.sum() * (peaks.value[best] - peaks.value) < _CLEAR_LEAD
        if not peaks.converged[best] or peaks.flat[best].any() or (others & close).any():
            return self
        coefficients = scout.layout.shift + scout.layout.basis @ peaks.point[best]
        return self.altered(start=self.layout.inverse() @ (coefficients - self.layout.shift), many_peaks=False)

    def settle(self) -> Solutions:
        """Make the grid finer and wider until the estimate stops moving."""
        return refine((self._scouted() if len(self.weights) > 6 * _SCOUT_ROWS else self)._at_level)

    def graph(self, point: Tensor) -> Graph:
        """The weighted log-likelihood."""
        unseen = self.unseen.graph(point, self.weights[self.missing], self._masses)
        return Graph(sum((part.graph(point, self.outcome.columns.weights) for part in self._seen), unseen))
