"""Binds regressions to some rows of a design: the complete-case method, and a part of every other."""

import numpy as np

from modelspec.backends.arrays import Array, standard_deviation
from modelspec.design import Design
from modelspec.errors import DataError
from modelspec.estimation.columns import Columns
from modelspec.estimation.layout import Coefficient, Layout
from modelspec.estimation.protocol import Estimator, Traits
from modelspec.graphs.densities import Categorical, Linked, link_summand, row_summand
from modelspec.graphs.registry import Registry
from modelspec.spec import Regression
from modelspec.spec.vocabulary import MULTINOMIAL
from modelspec.submodels.likelihood import Glm, Likelihood
from modelspec.submodels.ordinal import CumulativeLink, Ordinal, Slopes

_TRAITS = Traits(
    "Whether the outcome is observed does not depend on the outcome, given the regression's covariates.",
    likelihood="observed outcomes",
    maxima="one",
    complete_cases=True,
)


def _ordinal(design: Design, model: Regression, density: Linked, rows: Array, block: str, prefix: str) -> Ordinal:
    columns, response = Slopes(design, model.terms, rows), design.response(model)
    levels = response.levels or ()
    # A subsample may lack a category, which then has no cut point.
    seen, codes = np.unique(response.values[rows], return_inverse=True)
    spaced = CumulativeLink(density.link, columns.matrix, len(seen), columns.offset).spaced(codes, columns.weights)
    assert spaced.spacing is not None
    layout = columns.with_cut_points([levels[int(code)] for code in seen], spaced.spacing, block, prefix)
    neutral = spaced.neutral(codes, columns.weights)
    return Ordinal(
        design=design, layout=layout, neutral=neutral, start=neutral, traits=_TRAITS, model=model, rows=rows,
        columns=columns, density=density, response=codes, spacing=spaced.spacing,
    )  # fmt: skip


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


def _inside(columns: Columns, point: Array) -> tuple[Array, Array]:
    """θ lowered until every log chance is below 0, and further, so that a move of 1/√P in each part keeps it so."""
    predictor, level = columns.linear(0)(point[None])[0], columns.project(np.ones(len(columns.matrix)))
    level -= columns.project(np.zeros(len(columns.matrix)))
    reach = np.abs(columns.matrix).sum(axis=1) / np.sqrt(columns.size)
    return point - level * max(predictor.max() + 0.01, 0.0), point - level * max((predictor + reach).max(), 0.0)


def glm(
    design: Design, model: Regression, registry: Registry, rows: Array, block: str = "outcome", prefix: str = ""
) -> Glm:
    """The regression on these rows. Its coefficients are in `block`, and their labels start with `prefix`."""
    density = Linked(registry.families[str(model.family)], registry.links[str(model.link)], model.trials is not None)
    if density.family.support == "ordinal":
        return _ordinal(design, model, density, rows, block, prefix)
    columns, values = Columns(design, model.terms, rows), design.response(model).values[rows]
    trials = None if model.trials is None else design.table[model.trials].values[rows]
    values = values if trials is None else values / trials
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
    neutral = start = np.concatenate([slopes, others])
    if density.bounded:
        start, neutral = _inside(columns, slopes)
    return Glm(
        design=design, layout=layout, neutral=neutral, start=start, traits=_TRAITS, model=model, rows=rows,
        columns=columns, density=density, response=response, centre=centre, trials=trials,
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
