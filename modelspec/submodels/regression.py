"""Regressions by maximum likelihood on some rows: the complete-case method, and a part of every other."""

from dataclasses import dataclass

import numpy as np

from modelspec.backends.arrays import Array, standard_deviation
from modelspec.backends.kernels.objectives import Objective, Weighted
from modelspec.backends.kernels.rows import Linear, RowSum
from modelspec.backends.kernels.slots import Slot
from modelspec.design import Design, Table
from modelspec.errors import DataError
from modelspec.estimation.columns import Columns
from modelspec.estimation.layout import Coefficient, Layout
from modelspec.estimation.protocol import Estimator, Linearization, Traits
from modelspec.graphs.densities import Categorical, Density, Linked, link_summand, mean_summand, row_summand
from modelspec.graphs.likelihoods import Shape
from modelspec.graphs.registry import Registry
from modelspec.spec import Regression
from modelspec.spec.vocabulary import MULTINOMIAL

_TRAITS = Traits(
    "Whether the outcome is observed does not depend on the outcome, given the regression's covariates.",
    likelihood="observed outcomes",
    maxima="one",
    complete_cases=True,
)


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


@dataclass(eq=False, kw_only=True)
class Likelihood(Estimator):
    """Σ_i w_i log p(response_i | x_i) over `rows`.

    θ holds the coefficients of `columns` in each of the density's `linear` predictors, and then its other parameters.
    `centre` has been taken from the response.
    """

    model: Regression
    rows: Array
    columns: Columns
    density: Linked | Categorical
    response: Array
    linear: int = 1
    centre: float = 0.0

    def predictors(self, start: int = 0, table: Table | None = None) -> list[Linear]:
        """The density's predictors on its rows, or on `table`, with its parameters from θ[start] on."""
        end = start + self.linear * self.columns.size
        linear = [self.columns.linear(each, table) for each in range(start, end, self.columns.size)]
        return [*linear, *(Linear(None, end + index) for index in range(self.density.size - self.linear))]

    def row_sum(self, start: int = 0) -> RowSum:
        """The log-likelihood of its rows, with its parameters from θ[start] on."""
        return RowSum(row_summand(self.density), self.predictors(start), [self.response])

    def factor(self, start: int, rows: Table, nodes: Table, response: Array, *, by_row: bool) -> GridFactor:
        """Its density on a grid, for `response` in the data's units."""
        swapped = bool(set(self.columns.terms.columns) & set(nodes))
        pairs = [
            (self.columns.slot(each.start, rows, nodes), Slot.of(each))
            if swapped and each.matrix is not None
            else (Slot.of(each), None)
            for each in self.predictors(start, rows)
        ]
        slots, own = zip(*pairs, strict=True)
        return GridFactor(self.density, response - self.centre, by_row, slots, own)

    def objective(self, weights: Array) -> Objective:
        """The weighted log-likelihood."""
        return Weighted(self.row_sum(), weights[:, self.rows])

    def linearize(self, point: Array) -> Linearization:
        """The Hessian and each row's score."""
        hessian = self.row_sum().derivatives(point[None], self.columns.weights[None]).hessian[0]
        scores = np.zeros((len(self.design.weights), len(point)))
        scores[self.rows] = self.row_sum().scores(point)
        return Linearization(hessian, scores, -hessian)


@dataclass(eq=False, kw_only=True)
class Glm(Likelihood):
    """A likelihood with one linear predictor, whose link gives the mean. One unit of θ moves it by `unit`."""

    density: Linked
    unit: float

    @property
    def identity(self) -> bool:
        """Whether the predictor is the mean."""
        return self.density.link.name == "identity"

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
        """The units with the rarer value of a binary outcome, or with a count above zero. Else infinite."""
        counts, support = self.design.counts[self.rows], self.density.family.support
        events = counts @ (self.response + self.centre > 0)
        return float({"binary": min(events, counts.sum() - events), "count": events}.get(support, np.inf))

    def residuals(self) -> Array:
        """The response less its mean on each of its rows, at `safe_start`."""
        return np.asarray(self.response + self.centre - self.means(self.safe_start))

    def spread(self) -> float:
        """The root mean square of its residuals."""
        return float(np.sqrt(np.average(self.residuals() ** 2, weights=self.columns.weights)))


def _residual_scale(name: str, columns: Columns, response: Array) -> float:
    residual = standard_deviation(response - columns.fitted(response), columns.weights)
    total = standard_deviation(response, columns.weights)
    if residual <= 1e-7 * total or not total:
        raise DataError(
            f"{name} is an exact function of its {columns.size} columns on the {len(response)} distinct rows that "
            "have it, so its spread cannot be estimated. Remove the column that repeats it, or use fewer terms."
        )
    return residual


def _other_parameters(density: Linked, predictor: Array, response: Array, weights: Array, unit: float) -> Array:
    """Zeros, but for the best of the dispersions that `unit` suggests: a scale, a variance or their inverses."""
    others = np.zeros(density.size - 1)
    if density.family.dispersion and unit != 1:
        guesses = np.log(unit) * np.array([1.0, 2.0, 0.0, -1.0, -2.0])
        fits = row_summand(density).value(predictor, guesses[:, None], *others[1:], response)
        others[0] = guesses[np.argmax(np.nan_to_num(fits @ weights, nan=-np.inf))]
    return others


def glm(
    design: Design, model: Regression, registry: Registry, rows: Array, block: str = "outcome", prefix: str = ""
) -> Glm:
    """The regression on these rows. Its coefficients are in `block`, and their labels start with `prefix`."""
    density = Linked(registry.families[str(model.family)], registry.links[str(model.link)])
    columns, values = Columns(design, model.terms, rows), design.response(model).values[rows]
    mean, identity = float(np.average(values, weights=columns.weights)), density.link.name == "identity"
    centre = mean if identity and density.family.location and model.terms.intercept else 0.0
    response = values - centre
    unit = _residual_scale(model.response.label, columns, response) if identity else 1.0
    columns.rescale(unit)
    level = np.nan_to_num(link_summand(density.link).value(mean), posinf=5.0, neginf=-5.0)
    slopes = columns.project(response if identity else np.full(len(rows), level))
    others = _other_parameters(density, columns.linear(0)(slopes[None]), response, columns.weights, unit)
    named = tuple(
        Coefficient("dispersion" if block == "outcome" else block, prefix + name, link=link)
        for name, link in density.family.transforms.items()
    )
    layout = Layout.join([columns.layout(block, prefix, centre), Layout(named, np.eye(len(named)), 0 * others)])
    neutral = np.concatenate([slopes, others])
    return Glm(
        design=design, layout=layout, neutral=neutral, start=neutral, traits=_TRAITS, model=model, rows=rows,
        columns=columns, density=density, response=response, centre=centre, unit=unit,
    )  # fmt: skip


def nuisance_regression(design: Design, model: Regression, registry: Registry) -> Likelihood:
    """A regression on all rows. A multinomial one has a linear predictor for each level but the first."""
    rows, name = np.arange(len(design.weights)), model.response.label
    if model.family != MULTINOMIAL:
        return glm(design, model, registry, rows, "nuisance", f"{name} ~ ")
    response, columns = design.response(model), Columns(design, model.terms, rows)
    levels = (response.levels or ())[1:]
    layout = Layout.join([columns.layout("nuisance", f"{name}[{level}] ~ ") for level in levels])
    zeros = np.zeros(layout.size)
    return Likelihood(
        design=design, layout=layout, neutral=zeros, start=zeros, traits=_TRAITS, model=model, rows=rows,
        columns=columns, density=Categorical(len(levels)), response=response.values, linear=len(levels),
    )  # fmt: skip


def complete_case(design: Design, registry: Registry) -> Glm:
    """The regression on the rows whose outcome is observed."""
    return glm(design, design.spec.outcome, registry, np.flatnonzero(design.observed))


def regression_of(estimator: Estimator) -> Glm | None:
    """The complete-case regression that an estimator is, or builds on."""
    regression = estimator.traits.regression or estimator
    return regression if isinstance(regression, Glm) and len(regression.layout.rows("outcome")) else None
