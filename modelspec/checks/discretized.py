"""The discretized conditional distribution of a fitted regression's response. Any family's log-density will do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.design import Table
from modelspec.graphs.densities import mean_summand, row_summand
from modelspec.submodels.likelihood import Glm

_REACH = 4.8  # the grid is sinh(x) / 2 standard deviations for evenly spaced x, so it ends near 30
_ROUGH, _FINE = 24, 64
_SHIFTS = {"positive": 0.0, "count": 0.5}  # on these supports the grid is in log(value + shift)


def _straighten(values: Array, support: str) -> Array:
    return np.asarray(np.log(values + _SHIFTS[support])) if support in _SHIFTS else values


def _grid(centres: Array, spreads: Array, support: str, size: int) -> tuple[Array, Array]:
    """Values (n, size), and the length or the number of whole numbers that each stands for."""
    steps = np.linspace(-_REACH, _REACH, size + (support == "count"))
    places, widths = centres + spreads * np.sinh(steps) / 2, np.cosh(steps)
    if support not in _SHIFTS:
        return places, widths
    values = np.exp(np.clip(places, centres - 200, centres + 15))
    if support == "positive":
        return values, widths * values
    edges = np.floor(values)
    edges[:, 0] = np.where(edges[:, 0] > 3, edges[:, 0], 0.0)
    return np.maximum(edges[:, :-1] + edges[:, 1:] - 1, 0.0) / 2, np.diff(edges)


@dataclass(frozen=True, eq=False)
class Discretized:
    """`values` and `probabilities` are (n, K). Values are centred as the model's response is."""

    model: Glm
    matrix: Array
    predictors: tuple[Array, ...]
    values: Array
    probabilities: Array

    @staticmethod
    @np.errstate(divide="ignore")
    def of(model: Glm, point: Array, table: Table) -> Discretized:
        """At θ, on these rows. A rough grid finds each row's spread, and a fine one is then laid over that."""
        linear, support = model.columns.linear(0, table), model.density.family.support
        matrix = np.asarray(linear.matrix)
        predictors = (linear(point[None]).T, *point[model.columns.size :, None])

        def on(values: Array, widths: Array) -> Discretized:
            logs = row_summand(model.density).value(*predictors, values) + np.log(widths)
            probabilities = np.exp(logs - logs.max(axis=1, keepdims=True))
            return Discretized(
                model, matrix, predictors, values, probabilities / probabilities.sum(axis=1, keepdims=True)
            )

        if support == "binary":
            return on(np.tile([0.0, 1.0], (len(matrix), 1)), np.ones(2))
        centres = _straighten(mean_summand(model.density.link).value(predictors[0]), support)
        seen = _straighten(model.response, support) - _straighten(model.means(point) - model.centre, support)
        scale = np.sqrt(np.average(seen**2, weights=model.columns.weights))
        rough = on(*_grid(centres, scale, support, _ROUGH))
        spreads = np.sqrt(rough.mean((_straighten(rough.values, support) - centres) ** 2))
        values, widths = _grid(centres, np.maximum(spreads, scale / 20)[:, None], support, _FINE)
        if support == "count":  # small counts are simply listed
            small = rough.mean(rough.values >= _FINE) < 1e-7
            values[small], widths[small] = np.arange(_FINE), 1.0
        return on(values, widths)

    def mean(self, function: Array) -> Array:
        """The expectation in each row of a function on the grid, (n, K) -> (n,)."""
        return np.asarray(np.vecdot(self.probabilities, function))

    @cached_property
    def centres(self) -> Array:
        """Each row's mean, (n, 1)."""
        return self.mean(self.values)[:, None]

    @cached_property
    def spreads(self) -> Array:
        """Each row's standard deviation, (n, 1)."""
        return np.asarray(np.sqrt(self.mean((self.values - self.centres) ** 2) + 1e-300)[:, None])

    def standardized(self, values: Array) -> Array:
        """Values (n, k) in standard deviations from the mean."""
        return np.asarray((values - self.centres) / self.spreads)

    def scores(self, values: Array) -> list[tuple[Array, Array]]:
        """For each predictor, the log-density's derivative at values (n, k), and the columns that θ multiplies."""
        orders = tuple((index,) for index in range(len(self.predictors)))
        slopes = row_summand(self.model.density)(orders, *self.predictors, values)
        columns = [self.matrix, *[np.ones((len(values), 1))] * (len(slopes) - 1)]
        return [(np.broadcast_to(slope, values.shape), each) for slope, each in zip(slopes, columns, strict=True)]
