"""Sequential regression and sequential weighting, for monotone dropout and any family.

Each is a chain of regressions on the covariates and the first s visits, one for each s after which a subject left.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelspec import thresholds
from modelspec.backends.arrays import Array
from modelspec.backends.kernels.leverages import RowTerms
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.kernels.stack import Block, Stack, StackRows
from modelspec.backends.lowering.summand import Summand
from modelspec.backends.solvers.newton import Solution, maximize
from modelspec.errors import FitError
from modelspec.estimation.capabilities import Reweighting
from modelspec.estimation.columns import Columns, whiten
from modelspec.estimation.records import Weighting
from modelspec.estimators.dropout.analysis import Analysis, FirstStage, Handover, Imputed, Separate
from modelspec.estimators.dropout.outcome import Outcome, imputed_density, weighted_density
from modelspec.graphs.densities import Linked, mean_summand, row_summand
from modelspec.graphs.registry import Registry
from modelspec.submodels.propensity import weighting


@dataclass(frozen=True, eq=False)
class Stage:
    """Σ_i w_i summand(η_i, u_i, data_i) over `rows`, where η is `linear`, and u is `handed` down by earlier stages."""

    rows: Array
    summand: Summand
    linear: Linear
    handed: Linear
    data: Sequence[Array]

    def block(self) -> Block:
        """Its score equations."""
        columns = self.linear.columns(slice(None))
        return Block(self.summand, [self.linear, self.handed], self.data, columns, self.rows, order=(0,))


@dataclass(eq=False, kw_only=True)
class Chain(FirstStage):
    """Stages that are solved in turn, and differentiated as one stack."""

    stages: Sequence[Stage]

    def solve(self, weights: Array, start: Array) -> Solution:
        """Each stage from its part of `start`."""
        point, found = start.copy(), np.ones(len(start), dtype=bool)
        flat = np.zeros((*start.shape, start.shape[1]))
        for stage in self.stages:
            own, span = replace(stage.linear, start=0), stage.linear.span
            sums = [RowSum(stage.summand, [own], [each, *stage.data]) for each in stage.handed(point)]
            solution = maximize(Separate(sums, weights[:, stage.rows]), start[:, span])
            point[:, span], flat[:, span, span], found = solution.point, solution.flat, found & solution.converged
        return Solution(point, np.zeros(len(point)), found, np.zeros_like(flat), flat, np.zeros(len(point)))

    def derivatives(self, point: Array) -> tuple[Array, Array, Callable[[Array], RowTerms]]:
        """The Jacobian is block triangular."""
        stack = Stack([stage.block() for stage in self.stages], len(self.design.counts))
        at = stack(point[None])
        jacobian = at.jacobian(stack.arranged(self.design.weights[None]))[0]
        return jacobian, np.asarray(at.by_row()), StackRows(at).terms


def _whitened(columns: Array, history: Array, weights: Array) -> Array:
    """The covariates and the history, orthonormal under weights that are zero outside a stage."""
    matrix = np.column_stack([columns, np.nan_to_num(history)])
    return np.asarray(matrix @ whiten(matrix, weights)[0])


def _history(outcome: Outcome, values: Array) -> Array:
    """Under a log link an earlier outcome enters by its log, or the predictions would grow exponentially in it."""
    density = outcome.complete.density
    if density.link.name != "log":
        return values - outcome.complete.centre
    return np.asarray(np.log1p(values) if density.family.support == "count" else np.log(values))


def _at(offset: Array | None, rows: Array) -> Array | None:
    return None if offset is None else offset[rows]


def sequential_regression(outcome: Outcome, values: Array, assumption: str, visit: int) -> Imputed:
    """The regression at a visit of `values` (n, T), with each missing outcome predicted from the subject's history.

    From the longest history to the shortest, a stage regresses the outcome, as completed so far, on the first s visits
    of those who had more, and predicts it for those who left there.
    """
    design, offset, response = outcome.design, outcome.linear.offset, values[:, visit]
    stay, history = (~np.isnan(values[:, : visit + 1])).sum(axis=1), _history(outcome, values)
    summand, data = imputed_density(outcome.complete.density), outcome.data(response)
    stages, starts, predictions = [], [], np.zeros((len(stay), 0))
    for length in np.unique(stay[stay <= visit])[::-1].tolist() or [0]:
        rows, weights = np.flatnonzero(stay > length), design.weights * (stay > length)
        matrix = _whitened(outcome.columns.matrix, history[:, :length], weights) * outcome.complete.unit
        linear = Linear(matrix[rows], predictions.shape[1], _at(offset, rows))
        handed = Linear(predictions[rows], 0, _at(offset, rows))
        stages.append(Stage(rows, summand, linear, handed, [each[rows] for each in data]))
        level = weights * (outcome.level - (0.0 if offset is None else offset))
        starts.append(level @ matrix / weights.sum() / outcome.complete.unit**2)
        predictions = np.column_stack([predictions, matrix * (stay == length)[:, None]])
    missing = np.flatnonzero(stay <= visit)
    chain = Chain(design=design, start=np.concatenate(starts), stages=stages)
    final = Linear(predictions[missing], 0, _at(offset, missing))
    return Imputed(
        **outcome.fields(response, assumption),
        summand=summand,
        inside=np.ones(len(stay), dtype=bool),
        handover=Handover(chain, missing, final, partial(_constant, final.columns(slice(None)))),
        rebuild=partial(sequential_regression, outcome, values, assumption),
    )


def _constant(matrix: Array, _: Array) -> Array:
    return matrix


@dataclass(frozen=True, eq=False)
class _Staying:
    """u = -Σ_s log π_s on some rows, where the chance π_s of staying has these `predictors` under `density`."""

    density: Linked
    predictors: Sequence[Linear]

    def value(self, point: Array) -> Array:
        logs = [row_summand(self.density).value(each(point), 1.0) for each in self.predictors]
        return np.asarray(-np.sum(logs, axis=0))

    def slopes(self, point: Array) -> Array:
        slopes = (row_summand(self.density)(((0,),), each(point[None])[0], 1.0)[0] for each in self.predictors)
        pairs = zip(slopes, self.predictors, strict=True)
        return -np.column_stack([slope[:, None] * each.columns(slice(None)) for slope, each in pairs])


@dataclass(eq=False, kw_only=True)
class Weighted(Analysis, Reweighting):
    """The analysis in which u is the log of an observed row's inverse-probability weight."""

    balanced: Columns

    def weighting(self, point: Array) -> Weighting | None:
        """The balance is that of the baseline terms. Only the formula's own visit has it."""
        if not np.array_equal(self.inside, self.design.observed):
            return None
        inverse, encoder = np.exp(self.handover.value(self.handover.first.solution.point)[0]), self.balanced.encoder
        return weighting(self.design, inverse, encoder)


def sequential_weighting(outcome: Outcome, registry: Registry, values: Array, assumption: str, visit: int) -> Weighted:
    """The regression on those who have a visit, weighted by 1 over the product of their chances of staying."""
    design, spec = outcome.design, outcome.design.spec
    stay, history = (~np.isnan(values[:, : visit + 1])).sum(axis=1), _history(outcome, values)
    baseline = Columns(design, spec.propensity or replace(spec.outcome.terms, offsets=()), np.arange(len(stay)))
    density = Linked(registry.families["binomial"], registry.links[spec.propensity_link or "logit"])
    stages, predictors, size, seen = list[Stage](), [], 0, np.flatnonzero(stay > visit)
    for length in np.unique(stay[stay <= visit]).tolist() or [0]:
        rows = np.flatnonzero(stay >= length)
        matrix = _whitened(baseline.matrix, history[:, :length], design.weights * (stay >= length))
        linear, data = (
            Linear(matrix[rows], size, _at(baseline.offset, rows)),
            [1.0 * (stay[rows] > length), np.ones(len(rows))],
        )
        stages.append(Stage(rows, weighted_density(density), linear, Linear(np.zeros((len(rows), 0)), 0), data))
        predictors.append(Linear(matrix[seen], size, _at(baseline.offset, seen)))
        size += matrix.shape[1]
    chain, staying = Chain(design=design, start=np.zeros(size), stages=stages), _Staying(density, predictors)
    _require_overlap(chain, density)
    return Weighted(
        **outcome.fields(values[:, visit], assumption),
        summand=weighted_density(outcome.complete.density),
        inside=stay > visit,
        handover=Handover(chain, seen, staying.value, staying.slopes),
        rebuild=partial(sequential_weighting, outcome, registry, values, assumption),
        balanced=baseline,
    )


def _require_overlap(chain: Chain, density: Linked) -> None:
    chances = np.ones(len(chain.design.weights))
    for stage in chain.stages:
        chances[stage.rows] *= mean_summand(density.link).value(stage.linear(chain.solution.point)[0])
    if (share := chain.design.weights @ (chances < thresholds.SMALL_CHANCE)) >= thresholds.SHARE_WITHOUT_OVERLAP:
        raise FitError(
            f"There is too little overlap: {share:.0%} of subjects had a chance below {thresholds.SMALL_CHANCE} of "
            "staying, so none who stayed can stand for them. Use method(visits), which extrapolates."
        )
