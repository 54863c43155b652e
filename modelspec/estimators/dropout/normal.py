"""Conditional mean imputation from a multivariate normal model of the visits (Wolbers and others 2022)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, gram, symmetric_inverse
from modelspec.backends.kernels.leverages import RowTerms
from modelspec.backends.kernels.normal import ConditionalMean, IncompleteNormal
from modelspec.backends.kernels.objectives import Derivatives
from modelspec.backends.solvers.newton import Solution, maximize
from modelspec.design.visits.record import Record
from modelspec.errors import DataError
from modelspec.estimators.dropout.analysis import FirstStage, Handover, Imputed
from modelspec.estimators.dropout.assumptions import FREQUENTIST, assumption
from modelspec.estimators.dropout.outcome import Outcome, imputed_density


def carried(strategy: str, stay: Array, count: int) -> Array:
    """S (K, T, T), such that subjects who left after `stay` (K,) visits have the means μ + S(ρ - μ).

    μ and ρ are a subject's means by visit in their own arm and in the reference arm.
    """
    visits, stay = np.arange(count), stay[:, None, None]
    after, identity = visits[:, None] >= stay, np.eye(count)
    matrices = {
        "at_random": 0 * identity,
        "jump_to_reference": after * identity,
        "copy_reference": identity,
        "copy_increments": after * (identity - (visits == stay - 1)),
    }
    return np.broadcast_to(matrices[strategy], (len(stay), count, count))


@dataclass(eq=False, kw_only=True)
class NormalModel(FirstStage):
    """Each visit has its own coefficients on the regression's columns, and the covariance is unstructured.

    The kernel sees each visit less its offset and the least-squares fit `slopes` (T, p) of those who have it, over the
    residual standard deviation `scales` (T,).
    """

    kernel: IncompleteNormal
    slopes: Array
    scales: Array

    @classmethod
    def of(cls, outcome: Outcome, record: Record) -> NormalModel:
        """The model of these visits, refused if one has no variance of its own."""
        design, columns = outcome.design, outcome.columns.matrix / outcome.complete.unit
        offset = 0.0 if outcome.linear.offset is None else outcome.linear.offset[:, None]
        values, weights = record.values - outcome.complete.centre - offset, record.seen.T * design.weights
        grams = np.array([gram(columns, each, columns) for each in weights])
        slopes = (symmetric_inverse(grams) @ ((weights * np.nan_to_num(values.T)) @ columns)[..., None])[..., 0]
        residuals = values - columns @ slopes.T
        squares, totals = (np.vecdot(np.nan_to_num(each.T) ** 2, weights) for each in (residuals, values))
        _require_variance(squares > tolerances.COLLINEAR**2 * totals, record, "the regression's columns")
        scales = np.sqrt(squares / weights.sum(axis=1))
        kernel = IncompleteNormal(columns, residuals / scales)
        start, variances = kernel.start(*(each[0] for each in kernel.statistics(design.weights[None])))
        _require_variance(variances > tolerances.EXPLAINED, record, "the regression's columns and the visits before it")
        return cls(design=design, start=start, kernel=kernel, slopes=slopes, scales=scales)

    def solve(self, weights: Array, start: Array) -> Solution:
        """By maximum likelihood."""
        totals, moments = self.kernel.statistics(weights)

        def likelihood(point: Array, members: Array) -> Derivatives:
            return self.kernel.derivatives(point, totals[members], moments[members])

        return maximize(likelihood, start)

    def derivatives(self, point: Array) -> tuple[Array, Array, Callable[[Array], RowTerms]]:
        """The Jacobian is minus the observed information, which stays right where leaving depends on the outcomes."""
        hessian = self.kernel.derivatives(point[None], *self.kernel.statistics(self.design.weights[None])).hessian[0]
        return hessian, *self.kernel.by_row(point)


def _require_variance(varies: Array, record: Record, given: str) -> None:
    if not varies.all():
        visit = int(np.argmin(varies))
        raise DataError(
            f"In the {record.design.counts @ record.seen[:, visit]:,.0f} subjects who have visit "
            f"{record.schedule.labels[visit]}, the outcome is an exact function of {given}, so its variance cannot be "
            "estimated. If that is the baseline, keep it only as a covariate. Otherwise use fewer visits or terms."
        )


def _to_reference(outcome: Outcome, record: Record, rows: Array) -> tuple[Array, Array]:
    """How the columns (r, p) and the offset (r, 1) of these rows would change in the reference arm."""
    table = {name: record.design.table[name].take(rows) for name in outcome.columns.terms.columns}
    if record.reference is None or not len(rows):
        return np.zeros((len(rows), outcome.columns.size)), np.zeros((len(rows), 1))
    arm = str(record.arm)
    own = outcome.columns.linear(0, table)
    other = outcome.columns.linear(0, table | {arm: replace(table[arm], values=np.full(len(rows), record.reference))})
    offset = np.zeros(len(rows)) if own.offset is None or other.offset is None else other.offset - own.offset
    return (other.columns(slice(None)) - own.columns(slice(None))) / outcome.complete.unit, offset[:, None]


def _in_units(mean: ConditionalMean, origin: Array, scale: float, point: Array) -> Array:
    return np.asarray(origin + scale * mean(point))


def _slopes_in_units(mean: ConditionalMean, scale: float, point: Array) -> Array:
    return scale * mean.gradient(point)


def conditional_means(outcome: Outcome, record: Record, model: NormalModel, visit: int) -> Imputed:
    """The regression at a visit, with each missing outcome replaced by its mean given the subject's other visits."""
    dropout, kernel, scales = record.design.spec.dropout, model.kernel, model.scales
    strategy, rows = dropout.strategy if dropout else "at_random", np.flatnonzero(~record.seen[:, visit])
    stay = np.zeros(len(kernel.missing), dtype=int)
    stay[kernel.pattern] = record.stay
    # An intermittent missing visit is imputed under missing at random, whatever the strategy.
    carry = carried(strategy, stay, len(scales)) * (stay <= visit)[:, None, None] * scales / scales[:, None]
    contrasts, offset = _to_reference(outcome, record, rows)
    mean = ConditionalMean(kernel, visit, rows, carry, contrasts, (contrasts @ model.slopes.T + offset) / scales)
    origin = outcome.linear(model.slopes[visit, None] / outcome.complete.unit)[0, rows]
    value, slopes = partial(_in_units, mean, origin, scales[visit]), partial(_slopes_in_units, mean, scales[visit])
    return Imputed(
        **outcome.fields(record.values[:, visit], assumption(record, "normal")),
        summand=imputed_density(outcome.complete.density),
        inside=np.ones(len(record.stay), dtype=bool),
        handover=Handover(model, rows, value, slopes),
        rebuild=partial(conditional_means, outcome, record, model),
        work=(len(stay) + len(scales) ** 2) * kernel.data.shape[1] ** 2 // 4 + len(rows) * len(scales) // 4,
        notes=() if strategy == "at_random" else (FREQUENTIST,),
    )
