"""Heckman's (1979) model, by maximum likelihood and in two steps. θ is (β, γ, log σ) and then atanh ρ or λ = ρσ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, block_diagonal, gram, standard_deviation
from modelspec.backends.kernels.leverages import Leverages
from modelspec.backends.kernels.objectives import Objective, OnSubspace, Ridge, Weighted
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.kernels.stack import Block, Stack
from modelspec.backends.solvers.multistart import distinct
from modelspec.backends.solvers.newton import maximize
from modelspec.design import Design
from modelspec.errors import UsageError
from modelspec.estimation.capabilities import Departure, Sensitive
from modelspec.estimation.columns import orthonormal
from modelspec.estimation.layout import Coefficient, Derived, Layout
from modelspec.estimation.protocol import Estimator, Linearization, Solutions, Traits, converged
from modelspec.estimators.joint.likelihood import incomplete_outcome
from modelspec.estimators.moments.equations import Equations
from modelspec.graphs.heckman import MAX_ATANH, heckman_summand, mills_ratio, second_step
from modelspec.graphs.links import TRANSFORMS
from modelspec.graphs.registry import Registry
from modelspec.submodels.exclusion import excluded
from modelspec.submodels.likelihood import Glm
from modelspec.submodels.propensity import response_model

_SCAN = np.array([-3.0, -2.0, -1.25, -0.7, -0.3, 0.0, 0.3, 0.7, 1.25, 2.0, 3.0])  # of atanh ρ
_SCAN_ROWS = 1_000  # at least this many respondents, and as many others
_SIGMA, _LAMBDA = Coefficient("dispersion", "sigma", link=TRANSFORMS["log"]), Coefficient("dispersion", "lambda")
_RHO = Coefficient("dispersion", "rho", link=TRANSFORMS["atanh"])


@dataclass(eq=False, kw_only=True)
class Heckman(Estimator, Sensitive):
    """`outcome` is the complete cases' regression, and `selection` the probit regression of r."""

    outcome: Glm
    selection: Glm

    @cached_property
    def _direct(self) -> Array:
        """The part of the selection index that the regression's columns do not explain, standardized, (n,)."""
        if not excluded(self.design):
            raise UsageError("No column of the propensity is left out of the regression, so there is none to vary.")
        weights, index = self.design.weights, self.selection.columns.linear(0)(self.selection.solution.point)[0]
        columns = orthonormal(self.outcome.columns.encoder.matrix(self.design.table), weights)
        rest = index - columns @ (weights * index @ columns)
        return np.asarray(rest / standard_deviation(rest, weights))

    def departure(self) -> Departure:
        """A direct effect on the outcome of what the regression leaves out."""
        meaning = (
            f"The outcome rises by delta with each SD by which {', '.join(excluded(self.design))} raise the "
            "selection index, given the regression's terms, so the exclusion restriction fails."
        )
        return Departure("delta", meaning, 0.1 * self.outcome.unit)

    def shifted(self, value: float) -> Estimator:
        """With that effect taken from the outcome."""
        outcome = replace(self.outcome, response=self.outcome.response - value * self._direct[self.outcome.rows])
        return _build(outcome, self.selection)


@dataclass(eq=False, kw_only=True)
class MaximumLikelihood(Heckman):
    """The joint likelihood of the response indicator r and the observed outcomes."""

    row_sum: RowSum

    def objective(self, weights: Array) -> Objective:
        """The weighted log-likelihood."""
        return Weighted(self.row_sum, weights)

    def linearize(self, point: Array) -> Linearization:
        """The Hessian and each row's score."""
        hessian = self.row_sum.derivatives(point[None], self.design.weights[None]).hessian[0]
        return Linearization(hessian, self.row_sum.scores(point), -hessian)

    def leverages(self, point: Array) -> Leverages:
        """Each row's part of the Hessian."""
        return self.row_sum.leverages(point, self.design.weights, np.arange(len(self.design.weights)))

    def _pilot(self, least: int) -> Objective:
        """The likelihood of evenly spaced rows: `least` or more with an outcome, and as many without.

        A ridge worth a tenth of a row holds the coefficient of a level that they miss.
        """
        design, weights = self.design, np.zeros(len(self.design.weights))
        for group in map(np.flatnonzero, (design.observed, ~design.observed)):
            kept = group[:: max(len(group) // least, 1)]
            weights[kept] = design.weights[kept] * design.weights[group].sum() / design.weights[kept].sum()
        rows = np.flatnonzero(weights)
        likelihood = Weighted(self.row_sum.take(rows), np.tile(weights[rows], (len(_SCAN), 1)))
        return likelihood if len(rows) == len(weights) else likelihood + Ridge(0.1 / len(rows), self.neutral)

    def _peaks(self) -> Array:
        """A start for each local maximum of the profile likelihood in ρ, (A, P). Given ρ, the maximum is unique."""
        least = max(_SCAN_ROWS, 20 * self.layout.size)
        pilot, free, members = self._pilot(least), np.eye(self.layout.size)[:, :-1], np.arange(len(_SCAN))
        anchors = np.outer(_SCAN, np.eye(self.layout.size)[-1])
        profile = maximize(OnSubspace(pilot, free, anchors), np.tile(self.neutral[:-1], (len(_SCAN), 1)), 0.02)
        points, values = profile.point @ free.T + anchors, np.pad(profile.value, 1, constant_values=-np.inf)
        # A maximum lies on the side to which the profile rises, if it is lower at the next value or falls there.
        rising = pilot(points, members).gradient[:, -1] > 0
        turns = np.append(rising[:-1] & ~rising[1:], False)
        lower = np.where(rising, values[2:], values[:-2]) < profile.value
        found = maximize(pilot, points[turns | lower], 1e-3)
        if (more := len(self.design.weights) // 16) > 2 * least:  # a cheap way to save half the steps on all rows
            found = maximize(self._pilot(more), found.point, 0.02)
        return np.asarray(found.point[distinct(found, np.argsort(-found.value).tolist())])

    def search(self) -> Solutions:
        """The highest local maximum, with the others that lie inside the range of ρ."""
        starts = self._peaks()
        weights = np.broadcast_to(self.design.weights, (len(starts), len(self.design.weights)))
        found = maximize(self.objective(weights), starts, tolerances.HECKMAN_STEP)
        best, *others = distinct(found, np.argsort(np.where(found.converged, -found.value, np.inf)).tolist())
        inside = np.abs(found.point[:, -1]) < MAX_ATANH
        others, rho = [each for each in others if found.converged[each] and inside[each]], np.tanh(found.point[:, -1])
        doubts = [] if inside[best] else [f"the likelihood rises all the way to rho = {rho[best]:.0f}"]
        if others:
            places = " and ".join(f"{rho[each]:.3f}" for each in others)
            doubts.append(
                f"the likelihood has {len(others) + 1} maxima, this one at rho = {rho[best]:.3f} and lower at "
                f"{places}, which suggests that the errors are not normal or that the data say little of rho"
            )
        solved, rivals = replace(self, start=found.point[best]), tuple(map(found.take, others))
        return Solutions(solved, converged(found.take(best)), rivals, doubt=" and ".join(doubts) or None)


@dataclass(eq=False, kw_only=True)
class TwoStep(Equations, Heckman):
    """The probit's score, least squares on the regression's columns and the Mills ratio, and the equation of σ."""

    def linearize(self, point: Array) -> Linearization:
        """The information gives Heckman's covariance, which takes the moments' variances and slopes from the model.

        He gave none for σ, whose equation keeps its observed regression on the others. At a root the GMM distance
        needs no second derivatives.
        """
        outcome, selection, at = self.outcome, self.selection, self.stack(point[None])
        width, first, weights = outcome.columns.size, outcome.rank + 1, outcome.columns.weights
        index = selection.columns.linear(width)(point[None])[0, outcome.rows]
        mills, slope = mills_ratio()(((), (0,)), index)
        columns = np.column_stack([outcome.columns.matrix[:, outcome.live] / outcome.unit, mills])
        exact, observed = at.jacobian(self._own)[0], at.covariance(self._own)[0]
        jacobian = exact.copy()
        jacobian[:first, width:-2] = -gram(columns, weights * slope * point[-1], selection.columns.matrix[outcome.rows])
        variances = np.maximum(np.exp(2 * point[-2]) / outcome.unit**2 + point[-1] ** 2 * slope, 0.0)
        probit = -jacobian[first:-1, width:-2][:, selection.live]
        joint = np.eye(len(observed))
        joint[-1, :-1] = np.linalg.lstsq(observed[:-1, :-1], observed[:-1, -1])[0]
        rest = observed[-1:, -1:] - joint[-1, :-1] @ observed[:-1, -1]
        spread = joint @ block_diagonal([gram(columns, weights * variances, columns), probit, rest]) @ joint.T
        information = jacobian.T @ np.linalg.pinv(spread) @ jacobian
        return Linearization(-exact.T @ exact, at.by_row() @ -exact, information)

    def search(self) -> Solutions:
        """The two steps do not hold ρ within its range."""
        solutions = super().search()
        rho = float(self.layout.derived[0].value(self.layout.values(solutions.solution.point[0])))
        doubt = f"the two steps give rho = {rho:.2f}, which no correlation can be" if abs(rho) >= 1 else None
        return replace(solutions, doubt=doubt)


def _likelihood(outcome: Glm, selection: Glm, fields: dict[str, Any]) -> MaximumLikelihood:
    """One sum over all rows. Those with no outcome have zeros in its place and in that of its columns."""
    columns, observed, size = outcome.columns, outcome.design.observed, fields["layout"].size
    matrix, response = np.zeros((len(observed), columns.size)), np.zeros(len(observed))
    matrix[observed] = columns.matrix
    response[observed] = outcome.response - (0.0 if columns.offset is None else columns.offset)
    linear = [Linear(matrix, 0), selection.columns.linear(columns.size), Linear(None, size - 2), Linear(None, size - 1)]
    row_sum = RowSum(heckman_summand(), linear, [response, observed * 1.0])
    return MaximumLikelihood(**fields, start=fields["neutral"], row_sum=row_sum)


def _two_step(outcome: Glm, selection: Glm, fields: dict[str, Any]) -> TwoStep:
    columns, rows, width, unit = outcome.columns, outcome.rows, outcome.columns.size, outcome.unit
    size, index = width + selection.columns.size + 2, selection.columns.linear(width)
    seen = Linear(selection.columns.matrix[rows], width, None if index.offset is None else index.offset[rows])
    predictors = [columns.linear(0), seen, Linear(None, size - 2), Linear(None, size - 1)]
    ones, probit = np.ones((len(rows), 1)), selection.row_sum(width)
    data: list[Array | float] = [outcome.response, unit]
    blocks = [
        Block(second_step("residual"), predictors, data, columns.matrix[:, outcome.live] / unit, rows),
        Block(second_step("mills"), predictors, data, ones, rows),
        Block(probit.summand, probit.predictors, probit.data, selection.columns.matrix[:, selection.live], order=(0,)),
        Block(second_step("variance"), predictors, data, ones, rows),
    ]
    # The two steps themselves, so that the search starts at the root.
    gamma = converged(selection.solution).point[0]
    mills, slope = mills_ratio()(((), (0,)), selection.columns.linear(0)(gamma[None])[0, rows])
    target = outcome.response - (0.0 if columns.offset is None else columns.offset)
    wider = np.column_stack([columns.matrix * outcome.live, unit * mills])
    second = np.eye(width + 1)[-1]  # where λ is not identified, σ is not either, which λ = 0 would hide
    moments = columns.weights * (target - wider @ second) @ wider
    second += np.linalg.lstsq(gram(wider, columns.weights, wider), moments, 1e-12)[0]
    variance = np.average((target - wider @ second) ** 2 - (unit * second[-1]) ** 2 * slope, weights=columns.weights)
    start = np.concatenate([second[:-1], gamma, [np.log(variance) / 2, second[-1]]])
    stack = Stack(blocks, len(outcome.design.counts))
    return TwoStep(**fields, start=start, stack=stack, root=np.eye(stack.size))


def _build(outcome: Glm, selection: Glm) -> Heckman:
    design, width = outcome.design, outcome.columns.size
    name, steps, size = design.spec.outcome.response.label, design.spec.steps, width + selection.columns.size + 2
    errors = (
        Layout((_SIGMA, _LAMBDA), np.diag([1.0, outcome.unit]), np.zeros(2))
        if steps
        else Layout((_SIGMA, _RHO), np.eye(2), np.zeros(2))
    )
    derived = Derived(_RHO, size - 1, size - 2, -1) if steps else Derived(_LAMBDA, size - 1, size - 2, 1)
    layout = replace(Layout.join([outcome.layout.head(width), selection.layout, errors]), derived=(derived,))
    left_out = ", ".join(excluded(design))
    assumption = (
        f"{name} is observed where the propensity's predictor plus an error is above zero, and that error and the "
        "regression's are jointly normal."
    ) + (f" Given the regression's terms, {name} does not depend on {left_out}." if left_out else "")
    likelihood, restrictions = (None, 0) if steps else ("observed outcomes and who responds", None)
    neutral = np.concatenate([outcome.neutral[:width], selection.neutral, [outcome.neutral[width], 0.0]])
    fields = {
        "design": design, "layout": layout, "neutral": neutral, "outcome": outcome, "selection": selection,
        "traits": Traits(assumption, likelihood, restrictions, maxima="one", regression=outcome),
    }  # fmt: skip
    return (_two_step if steps else _likelihood)(outcome, selection, fields)


def heckman(design: Design, registry: Registry) -> Heckman:
    """The design's propensity is the selection equation."""
    return _build(incomplete_outcome(design, registry), response_model(design, registry))
