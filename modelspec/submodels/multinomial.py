"""Multinomial logits, as nuisance models."""

import numpy as np

from modelspec.backends.arrays import Array
from modelspec.backends.kernels.softmax import Softmax
from modelspec.backends.lowering.summand import Tensor
from modelspec.backends.solvers.newton import Objective
from modelspec.design import Design, Table
from modelspec.estimation.columns import Columns
from modelspec.estimation.layout import Layout
from modelspec.estimation.protocol import Estimator, Graph, Linearization
from modelspec.graphs.densities import Categorical
from modelspec.spec import Regression
from modelspec.submodels.regression import GridFactor, predictor_slots


class Multinomial(Estimator):
    """A categorical response on all rows. θ holds the coefficients of each level but the first, level by level."""

    single_peak = True

    def __init__(self, design: Design, model: Regression) -> None:
        self.design, self.model, self.weights = design, model, design.weights
        response = design.response(model)
        levels = response.levels or ()
        self.columns = Columns(design, model.terms, np.arange(len(self.weights)))
        self.softmax = Softmax(self.columns.matrix, np.eye(len(levels))[:, 1:], response.values.astype(int))
        prefixes = [f"{model.response.label}[{level}] ~ " for level in levels[1:]]
        self.layout = Layout.join([self.columns.layout("nuisance", prefix) for prefix in prefixes])
        self.neutral = self.start = np.zeros(self.layout.size)

    def factor(self, start: int, rows: Table, nodes: Table, response: Array, *, by_row: bool) -> GridFactor:
        """Its density on a grid."""
        starts = range(start, start + self.layout.size, self.columns.size)
        slots, own = zip(*(predictor_slots(self.columns, each, rows, nodes) for each in starts), strict=True)
        return GridFactor(Categorical(), response, by_row, slots, own)

    def objective(self, weights: Array) -> Objective:
        """The weighted log-likelihood."""
        return self.softmax.objective(weights)

    def linearize(self, point: Array) -> Linearization:
        """The Hessian and each row's score."""
        hessian = self.softmax.derivatives(point[None], self.weights[None]).hessian[0]
        return Linearization(hessian, self.softmax.scores(point), -hessian)

    def graph(self, point: Tensor) -> Graph:
        """Σ_i w_i log p(level_i | x_i)."""
        predictors = [self.columns.linear(each).graph(point) for each in range(0, self.layout.size, self.columns.size)]
        return Graph((self.weights * Categorical().log(self.softmax.codes, predictors)).sum())
