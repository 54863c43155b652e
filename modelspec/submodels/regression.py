"""A regression by maximum likelihood on some rows: the complete-case method, and a part of every other."""

from dataclasses import dataclass

import numpy as np

from modelspec.backends.arrays import Array, standard_deviation
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.kernels.slots import Slot
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Objective
from modelspec.design import Design, Table
from modelspec.errors import DataError
from modelspec.estimation.columns import Columns
from modelspec.estimation.layout import Coefficient, Layout
from modelspec.estimation.protocol import Estimator, Graph, Linearization
from modelspec.graphs.densities import Density, Linked, link_summand, mean_summand, row_summand
from modelspec.graphs.likelihoods import Shape
from modelspec.graphs.registry import Registry
from modelspec.spec import Regression


@dataclass(frozen=True)
class GridFactor:
    """One density in M_ij, on a grid of rows i and nodes j.

    `response` runs along the rows if `by_row`, else along the nodes. Each predictor has a slot in `slots`, and in
    `own` its value with nothing swapped, or None where that is the same.
    """

    density: Density
    response: Array
    by_row: bool
    slots: tuple[Slot, ...]
    own: tuple[Slot | None, ...]

    @property
    def shape(self) -> Shape:
        """What its graph depends on."""
        return Shape(self.density, tuple(each is not None for each in self.own), self.by_row)


def predictor_slots(columns: Columns, start: int, rows: Table, nodes: Table) -> tuple[Slot, Slot | None]:
    """A predictor with the nodes' values put in, and with the rows' own if that differs."""
    own = Slot.of(columns.linear(start, rows))
    return (columns.slot(start, rows, nodes), own) if set(columns.terms.columns) & set(nodes) else (own, None)


class Glm(Estimator):
    """The likelihood of one response on `rows`. θ is the coefficients, then the log of the dispersion if any."""

    assumption = "Whether the outcome is observed does not depend on the outcome, given the regression's covariates."
    single_peak = True
    likelihood = "observed outcomes"

    def __init__(
        self,
        design: Design,
        model: Regression,
        registry: Registry,
        rows: Array,
        *,
        block: str = "outcome",
        prefix: str = "",
    ) -> None:
        self.design, self.model, self.rows, self.weights = design, model, rows, design.weights
        self.density = Linked(registry.families[str(model.family)], registry.links[str(model.link)])
        self.columns = Columns(design, model.terms, rows)
        values, family = design.response(model).values[rows], self.density.family
        mean = float(np.average(values, weights=self.columns.weights))
        self.identity = self.density.link.name == "identity"
        self.centre = mean if self.identity and family.location and model.terms.intercept else 0.0
        self.response = values - self.centre
        self.unit = self._residual_scale() if self.identity else 1.0
        self.columns.rescale(self.unit)
        self.layout = self.columns.layout(block, prefix, self.centre)
        level = np.nan_to_num(link_summand(self.density.link).value(mean), posinf=5.0, neginf=-5.0)
        self.neutral = self.columns.project(self.response if self.identity else np.full(len(rows), level))
        if family.dispersion:
            name = Coefficient("dispersion" if block == "outcome" else block, prefix + family.dispersion, logged=True)
            self.layout = Layout.join([self.layout, Layout((name,), np.eye(1), np.zeros(1))])
            self.neutral = self._with_dispersion(self.neutral)
        self.start = self.neutral

    def _residual_scale(self) -> float:
        residual = standard_deviation(self.response - self.columns.fitted(self.response), self.columns.weights)
        total = standard_deviation(self.response, self.columns.weights)
        if residual <= 1e-7 * total or not total:
            raise DataError(
                f"{self.model.response.label} is an exact function of its {self.columns.size} columns on the "
                f"{len(self.rows)} distinct rows that have it, so its spread cannot be estimated. Remove the column "
                "that repeats it, or use fewer terms."
            )
        return residual

    def _with_dispersion(self, coefficients: Array) -> Array:
        """Add the best of the dispersions that the residual scale suggests: a scale, a variance or their inverses."""
        guesses = np.log(self.unit) * np.array([1.0, 2.0, 0.0, -1.0, -2.0] if self.unit != 1 else [0.0])
        predictor = self.columns.linear(0)(coefficients[None])
        fits = row_summand(self.density).value(predictor, guesses[:, None], self.response)
        return np.append(coefficients, guesses[np.argmax(np.nan_to_num(fits @ self.columns.weights, nan=-np.inf))])

    def row_sum(self, start: int = 0) -> RowSum:
        """The log-likelihood of its rows, with its parameters from θ[start] on."""
        predictors = [self.columns.linear(start), Linear(None, start + self.columns.size)][: self.density.size]
        return RowSum(row_summand(self.density), predictors, [self.response])

    def factor(self, start: int, rows: Table, nodes: Table, response: Array, *, by_row: bool) -> GridFactor:
        """Its density on a grid, for `response` in the data's units."""
        slot, own = predictor_slots(self.columns, start, rows, nodes)
        dispersion = Slot.product(None, None, start + self.columns.size)
        size = self.density.size
        return GridFactor(self.density, response - self.centre, by_row, (slot, dispersion)[:size], (own, None)[:size])

    @property
    def regression(self) -> Regression:
        """Its own."""
        return self.model

    @property
    def outcome(self) -> "Glm":  # type: ignore[override]
        """Itself."""
        return self

    @property
    def used(self) -> Array:
        """Its rows."""
        return np.bincount(self.rows, minlength=len(self.weights)) > 0

    @property
    def safe_start(self) -> Array:
        """Its estimate, as a start for another method, unless that ran off."""
        ran_off = not self.solution.converged[0] or np.abs(self.solution.flat[0] @ self.solution.point[0]).max() > 0.1
        return self.neutral if ran_off else np.asarray(self.solution.point[0])

    def means(self, point: Array, table: Table | None = None) -> Array:
        """The mean at θ of each of its rows, or of each row of `table`, in the data's units."""
        predictor = self.columns.linear(0, table)(point[None])[0]
        return np.asarray(mean_summand(self.density.link).value(predictor) + self.centre)

    def working_weights(self) -> Array:
        """The information that each of its rows holds on its predictor at `safe_start`, up to a factor."""
        if self.identity and self.density.family.location:
            return np.ones(len(self.rows))
        point = self.safe_start
        arguments = self.columns.linear(0)(point[None])[0], *point[self.columns.size :], self.means(point)
        curves = np.broadcast_to(row_summand(self.density)(((0, 0),), *arguments)[0], len(self.rows))
        return np.where(np.isfinite(curves), np.abs(curves), 0.0)

    def events(self) -> float:
        """The people with the rarer value of a binary outcome, or with a count above zero. Else infinite."""
        counts, support = self.design.counts[self.rows], self.density.family.support
        events = counts @ (self.response + self.centre > 0)
        return float({"binary": min(events, counts.sum() - events), "count": events}.get(support, np.inf))

    def residuals(self) -> Array:
        """Of its rows, at `safe_start`."""
        return np.asarray(self.response + self.centre - self.means(self.safe_start))

    def spread(self) -> float:
        """The root mean square of its residuals."""
        return float(np.sqrt(np.average(self.residuals() ** 2, weights=self.columns.weights)))

    def objective(self, weights: Array) -> Objective:
        """The weighted log-likelihood."""
        return self.row_sum().objective(weights[:, self.rows])

    def linearize(self, point: Array) -> Linearization:
        """The Hessian and each row's score."""
        hessian = self.row_sum().derivatives(point[None], self.columns.weights[None]).hessian[0]
        scores = np.zeros((len(self.weights), len(point)))
        scores[self.rows] = self.row_sum().scores(point)
        return Linearization(hessian, scores, -hessian)

    def graph(self, point: Tensor) -> Graph:
        """Σ_i w_i r_i log p(y_i | x_i)."""
        return Graph(self.row_sum().graph(point, self.columns.weights))


def complete_case(design: Design, registry: Registry) -> Glm:
    """The regression on the rows whose outcome is observed."""
    return Glm(design, design.spec.outcome, registry, np.flatnonzero(design.observed))
