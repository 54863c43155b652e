"""Likelihoods of the outcome together with a second variable that depends on it, summed over the missing outcomes.

Σ_i w_i r_i [log p(y_i | x_i) + log p(s_i | y_i, x_i)] + Σ_i w_i (1 - r_i) log ∫ p(y | x_i) p(s_i | y, x_i) dy, where s
is whether y is observed (a selection model) or a proxy of y (an auxiliary model).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array
from modelspec.backends.kernels.grids import LogSum
from modelspec.backends.kernels.objectives import Objective, Weighted
from modelspec.backends.solvers.multistart import distinct, scattered
from modelspec.design import Design, Table
from modelspec.design.columns import take
from modelspec.errors import DataError
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator, Linearization, Solutions, Traits
from modelspec.estimators.quadrature import check_size, log_sum, refine
from modelspec.graphs.registry import Registry
from modelspec.submodels.likelihood import Glm
from modelspec.submodels.nodes import trapezoid
from modelspec.submodels.regression import complete_case

_PILOT_ROWS = 5_000


def incomplete_outcome(design: Design, registry: Registry) -> Glm:
    """The complete-case regression, after refusing an outcome that is never missing."""
    if design.observed.all():
        raise DataError(
            f"`{design.spec.outcome.response.label}` is never missing, so the {design.spec.method} method has "
            "nothing to sum over. Declare its code for missing, if it has one; otherwise fit the regression alone."
        )
    return complete_case(design, registry)


def joint_fields(outcome: Glm, second: Glm, neutral: Array, start: Array, traits: Traits) -> dict[str, Any]:
    """The fields of a `Joint`, given the second model's parts of `neutral` and `start`."""
    return {
        "design": outcome.design,
        "layout": Layout.join([outcome.layout, second.layout]),
        "neutral": np.concatenate([outcome.neutral, neutral]),
        "start": np.concatenate([outcome.safe_start, start]),
        "traits": replace(traits, maxima="several", regression=outcome),
        "outcome": outcome,
        "second": second,
    }


@dataclass(eq=False, kw_only=True)
class Joint(Estimator):
    """θ is the outcome's parameters, then those of `second`, which is a regression on the observed rows.

    `level` sets how fine the grid of a missing outcome is, and `rebuild` binds the same method to another design.
    """

    outcome: Glm
    second: Glm
    rebuild: Callable[[Design], Joint]
    level: int = 0

    @cached_property
    def missing(self) -> Array:
        """The rows with no outcome."""
        return np.flatnonzero(~self.design.observed)

    def _spreads(self) -> tuple[float, float]:
        """The outcome's residual standard deviation given its covariates, and given the second variable as well."""
        columns, second = self.outcome.columns, self.second.response
        roots = np.sqrt(columns.weights / columns.weights.sum())
        own, other = roots * self.outcome.residuals(), roots * (second - columns.fitted(second))
        explained = (own @ other) ** 2 / max(float(other @ other), 1e-12)
        return float(np.sqrt(own @ own)), float(np.sqrt(max(own @ own - explained, 1e-4 * (own @ own))))

    @cached_property
    def values(self) -> Array:
        """The values that a missing outcome runs over: both levels, or an even grid."""
        if self.outcome.density.family.support == "binary":
            return np.array([0.0, 1.0])
        means = self.outcome.means(self.outcome.safe_start, take(self.design.table, self.missing))
        spread, detail = self._spreads()
        return trapezoid(means, spread, self.level, detail)

    def _nodes(self) -> Table:
        (name,) = self.design.spec.outcome_columns
        return {name: replace(self.design.table[name], values=self.values)}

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
    def _masses(self) -> Array:
        """The quadrature weights (K,): the grid's step, which is 1 for a binary outcome."""
        return np.full(len(self.values), self.values[1] - self.values[0])

    @property
    def cost(self) -> int:
        """The observed rows, and the others times the nodes."""
        return len(self.outcome.rows) + len(self.missing) * len(self.values)

    def objective(self, weights: Array) -> Objective:
        """The weighted log-likelihood."""
        observed, masses = weights[:, self.outcome.rows], np.tile(self._masses, (len(weights), 1))
        unseen = Weighted(self.unseen, weights[:, self.missing], masses)
        second = Weighted(self.second.row_sum(self.outcome.layout.size), observed)
        return unseen + Weighted(self.outcome.row_sum(), observed) + second

    def linearize(self, point: Array) -> Linearization:
        """The Hessian and each row's score."""
        unseen = self.unseen.sensitivities(point, self.design.weights[self.missing], self._masses)
        scores, hessian = np.zeros((len(self.design.weights), len(point))), unseen.hessian
        scores[self.missing], split = unseen.scores, self.outcome.layout.size
        for model, span in ((self.outcome, slice(split)), (self.second, slice(split, None))):
            seen = model.linearize(point[span])
            scores[:, span] += np.asarray(seen.scores)
            hessian[span, span] += seen.jacobian
        return Linearization(hessian, scores, -hessian)

    def at_level(self, level: int) -> tuple[Self, bool]:
        """The method on a finer and wider grid, and whether its sum is exact."""
        return replace(self, level=level), self.outcome.density.family.support == "binary"

    def _after_pilot(self) -> Self:
        """Multistart on a subsample. If one local maximum is clearly the highest, it is the start on all rows."""
        # The rows are sorted, so an even stride is a balanced sample of them.
        kept = np.arange(len(self.design.counts)) % (len(self.design.counts) // _PILOT_ROWS) == 0
        try:
            pilot = self.rebuild(self.design.reweighted(kept.astype(float)))
        except DataError:
            return self
        found = pilot.solve(np.vstack([pilot.start, scattered(pilot.start, 2)]))
        best, *others = distinct(found, np.argsort(-found.value).tolist())
        close = 2 * kept.sum() * (found.value[best] - found.value[others]) < thresholds.CLEAR_LEAD
        if not found.converged[best] or found.flat[best].any() or close.any():
            return self
        coefficients = pilot.layout.shift + pilot.layout.basis @ found.point[best]
        start = self.layout.inverse() @ (coefficients - self.layout.shift)
        return replace(self, start=start, traits=replace(self.traits, maxima="unknown"))

    def search(self) -> Solutions:
        """Make the grid finer and wider until the estimate stops moving."""
        return refine((self._after_pilot() if len(self.design.counts) > 6 * _PILOT_ROWS else self).at_level)
