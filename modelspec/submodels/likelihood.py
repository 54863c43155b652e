"""The likelihood of a regression on some rows, and what other methods take from it: scores, means and grids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, filled
from modelspec.backends.kernels.leverages import Leverages
from modelspec.backends.kernels.objectives import Objective, Weighted
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.kernels.slots import Slot
from modelspec.backends.kernels.stack import Block
from modelspec.backends.lowering.summand import Summand
from modelspec.backends.solvers.newton import Solution
from modelspec.design import Table
from modelspec.design.columns import length_of
from modelspec.estimation.columns import Columns
from modelspec.estimation.protocol import Estimator, Linearization
from modelspec.graphs.densities import Categorical, Density, Linked, mean_summand, row_summand
from modelspec.graphs.families import EDGE
from modelspec.graphs.likelihoods import Shape
from modelspec.graphs.moments import density_at_mean, weighted
from modelspec.spec import Regression

_ON_BOUNDARY = (
    "under the log link some fitted chances reach 1, and Wald intervals do not hold on that boundary; for risk ratios, "
    'use the logit link and fit.effect(kind="ratio")'
)


@dataclass(frozen=True)
class GridFactor:
    """One density in M_ij, on a grid of rows i and nodes j.

    `response` runs along the rows if `by_row`, else along the nodes. Each predictor has a slot in `slots`. Where it
    changes with j, `own` has a function that makes its value with nothing swapped, which only pairs need.
    """

    density: Density
    response: Array
    by_row: bool
    slots: tuple[Slot, ...]
    own: tuple[Callable[[], Slot] | None, ...]

    @property
    def shape(self) -> Shape:
        """What its graph depends on."""
        return Shape(self.density, tuple(each is not None for each in self.own), self.by_row)


@dataclass(eq=False, kw_only=True)
class Likelihood(Estimator):
    """Σ_i w_i log p(response_i | x_i) over `rows`.

    θ holds the coefficients of `columns` in each of the density's `linear` predictors, and then its other parameters.
    `centre` has been taken from the response. With `trials`, the response is the proportion of them that succeed.
    """

    model: Regression
    rows: Array
    columns: Columns
    density: Linked | Categorical
    response: Array
    linear: int = 1
    centre: float = 0.0
    trials: Array | None = None

    def predictors(self, start: int = 0, table: Table | None = None) -> list[Linear]:
        """The density's predictors on its rows, or on `table`, with its parameters from θ[start] on."""
        end = start + self.linear * self.columns.size
        linear = [self.columns.linear(each, table) for each in range(start, end, self.columns.size)]
        return [*linear, *(Linear(None, end + index) for index in range(self.density.size - self.linear))]

    def row_sum(self, start: int = 0) -> RowSum:
        """The log-likelihood of its rows, with its parameters from θ[start] on."""
        data = [self.response] if self.trials is None else [self.response, self.trials]
        return RowSum(row_summand(self.density), self.predictors(start), data)

    def factor(self, start: int, rows: Table, nodes: Table, response: Array, *, by_row: bool) -> GridFactor:
        """Its density on a grid, for `response` in the data's units."""
        swapped = bool(set(self.columns.terms.columns) & set(nodes))

        def unswapped(first: int) -> Slot:
            return Slot.of(self.columns.linear(first, rows))

        def pair(predictor: Linear) -> tuple[Slot, Callable[[], Slot] | None]:
            if predictor.matrix is None:
                return Slot.of(predictor), None
            if not swapped:
                return unswapped(predictor.start), None
            return self.columns.slot(predictor.start, rows, nodes), partial(unswapped, predictor.start)

        slots, own = zip(*map(pair, self.predictors(start)), strict=True)
        return GridFactor(self.density, response - self.centre, by_row, slots, own)

    def objective(self, weights: Array) -> Objective:
        """The weighted log-likelihood."""
        return Weighted(self.row_sum(), weights[:, self.rows])

    @cached_property
    def solution(self) -> Solution:
        """The estimate on the data itself."""
        return self.approach(self.design.weights[None], self.start[None])

    def linearize(self, point: Array) -> Linearization:
        """The Hessian and each row's score."""
        hessian = self.row_sum().derivatives(point[None], self.columns.weights[None]).hessian[0]
        return Linearization(hessian, self.row_sum().scores(point, self.rows, len(self.design.weights)), -hessian)

    def leverages(self, point: Array) -> Leverages:
        """Each row's part of the Hessian."""
        return self.row_sum().leverages(point, self.design.weights, self.rows)


@dataclass(eq=False, kw_only=True)
class Glm(Likelihood):
    """A likelihood with one linear predictor, whose link gives the mean."""

    density: Linked

    @property
    def unit(self) -> float:
        """How far one unit of θ moves the predictor."""
        return self.columns.unit

    @property
    def identity(self) -> bool:
        """Whether the predictor is the mean."""
        return self.density.link.name == "identity"

    @property
    def width(self) -> int:
        """How many parameters, from the first, its score blocks determine: all but a dispersion."""
        return self.columns.size

    @property
    def live(self) -> Array:
        """Which of those have a column that repeats no others, (width,)."""
        return np.pad(self.columns.live, (0, self.width - self.columns.size), constant_values=True)

    @property
    def rank(self) -> int:
        """How many equations its score blocks have."""
        return int(self.live.sum())

    @property
    def safe_start(self) -> Array:
        """Its estimate, as a start for another method, unless that ran off."""
        ran_off = (
            not self.solution.converged[0]
            or np.abs(self.solution.flat[0] @ self.solution.point[0]).max() > tolerances.FLAT_TRAVEL
        )
        return self.start if ran_off else np.asarray(self.solution.point[0])

    def means(self, point: Array, table: Table | None = None) -> Array:
        """The mean at θ of each of its rows, or of each row of `table`, in the data's units."""
        linear, mean = self.columns.linear(0, table), mean_summand(self.density.link)
        count = len(self.rows) if table is None else length_of(table)
        return filled(lambda rows: mean.value(linear(point[None], rows)[0]) + self.centre, (count,))

    def working_weights(self) -> Array:
        """The information that each of its rows holds on its predictor at `safe_start`, up to a factor."""
        if self.identity and self.density.family.location:
            return np.ones(len(self.rows))
        point, total = self.safe_start, self.row_sum()
        curves = replace(total, data=[self.means(point), *total.data[1:]]).by_row(((0, 0),), point)[0]
        return np.where(np.isfinite(curves), np.abs(curves), 0.0)

    def events(self) -> float:
        """The units with the rarer value of a binary outcome, or with a count above zero. Else infinite."""
        counts, support = self.design.counts[self.rows], self.density.family.support
        counts = counts if self.trials is None else counts * self.trials
        events = counts @ (self.response if support == "binary" else self.response + self.centre > 0)
        return float({"binary": min(events, counts.sum() - events), "count": events}.get(support, np.inf))

    def residuals(self) -> Array:
        """The response less its mean on each of its rows, at `safe_start`."""
        return np.asarray(self.response + self.centre - self.means(self.safe_start))

    def spread(self) -> float:
        """The root mean square of its residuals."""
        return float(np.sqrt(np.average(self.residuals() ** 2, weights=self.columns.weights)))

    def doubt(self, coefficients: Array) -> str | None:
        """A reason to distrust these values of its coefficients: under a binomial's log link, a chance of 1."""
        if not self.density.bounded:
            return None
        encoder, table = self.columns.encoder, self.design.table
        offset = encoder.offset(table)
        predictor = encoder.matrix(table) @ coefficients + (0.0 if offset is None else offset)
        return _ON_BOUNDARY if predictor[self.rows].max() > -2 * EDGE else None

    @cached_property
    def score_scale(self) -> float:
        """The root mean square of the log-density's derivative in the predictor, at `safe_start`."""
        score = self.row_sum().by_row(((0,),), self.safe_start)
        return float(np.sqrt(np.average(score[0] ** 2, weights=self.columns.weights)))

    def _score_block(self, summand: Summand, predictors: Sequence[Linear], data: Sequence[Array | float]) -> Block:
        matrix = predictors[0].columns(slice(None))
        columns = matrix if self.live.all() else matrix[:, self.live]
        return Block(summand, predictors, data, columns, order=(0,), scale=1 / (self.unit * self.score_scale))

    def score_blocks(
        self, weight: Summand, predictors: Sequence[Linear], data: Sequence[Array | float] = (), start: int = 0
    ) -> list[Block]:
        """Its score on its rows, scaled to be near 1, times weight(*predictors, *data). β is from θ[start] on.

        The score's mean is zero at any dispersion, so that is held at `safe_start`.
        """
        total = self.row_sum(start)
        given = [*self.safe_start[self.width :].tolist(), *total.data, *data]
        block = self._score_block(weighted(total.summand, 1, weight), [total.predictors[0], *predictors], given)
        return [replace(block, rows=self.rows)]

    @cached_property
    def _on_all_rows(self) -> Linear:
        return self.columns.linear(0, self.design.table)

    def expected_blocks(
        self, other: Glm, other_start: int, weight: Summand, predictors: Sequence[Linear],
        data: Sequence[Array | float] = (), start: int = 0,
    ) -> list[Block]:  # fmt: skip
        """The mean of that score under `other`, on all rows and times a weight, which adds to the same equations.

        It is the score at the other model's mean, since that of every built-in family is linear in the response.
        """
        table = self.design.table
        trials = [] if self.model.trials is None else [table[self.model.trials].values]
        own, theirs = replace(self._on_all_rows, start=start), replace(other._on_all_rows, start=other_start)
        if other.centre != self.centre:
            moved = np.full(len(self.design.counts), other.centre - self.centre)
            theirs = replace(theirs, offset=moved if theirs.offset is None else moved + theirs.offset)
        given = [*self.safe_start[self.width :].tolist(), *trials, *data]
        summand = weighted(density_at_mean(self.density, other.density.link), 2, weight)
        return [replace(self._score_block(summand, [own, theirs, *predictors], given), continues=True)]
