"""A normal linear model's log-likelihood from its sufficient statistics, so that a path never revisits the rows."""

from dataclasses import replace

import numpy as np

from modelspec.backends.arrays import Array, gram
from modelspec.backends.kernels.objectives import Objective, Weighted
from modelspec.estimation.protocol import Estimator
from modelspec.graphs.families import FAMILIES
from modelspec.submodels.likelihood import Glm

(_GAUSSIAN,) = (family for family in FAMILIES if family.name == "gaussian")


class CrossProducts:
    """The weighted cross-products of the columns and the response."""

    def __init__(self, model: Glm) -> None:
        columns = model.columns
        response = model.response if columns.offset is None else model.response - columns.offset
        self.model, self.matrix = model, np.column_stack([columns.matrix, response]) / model.unit
        self.products = gram(self.matrix, columns.weights, self.matrix)

    @staticmethod
    def of(estimator: Estimator) -> CrossProducts | None:
        """None unless the estimator is a normal linear model."""
        if isinstance(estimator, Glm) and estimator.identity and estimator.density.family == _GAUSSIAN:
            return CrossProducts(estimator)
        return None

    def objective(self, weights: Array) -> Objective:
        """The same summand on p + 1 rows that have the data's cross-products under these weights (n,).

        A fold lowers the weights of only a few rows, so those are taken from the whole.
        """
        own, weights = self.model.columns.weights, weights[self.model.rows]
        scale = (weights / own).max()
        lowered = np.flatnonzero(weights < scale * own * (1 - 1e-12))
        part = self.matrix[lowered]
        sizes, axes = np.linalg.eigh(scale * self.products - gram(part, (scale * own - weights)[lowered], part))
        share = weights.sum() / len(sizes)
        rows = np.sqrt(np.maximum(sizes, 0.0) / share)[:, None] * axes.T * self.model.unit
        total = self.model.row_sum()
        predictor, *others = total.predictors
        predictors = [replace(predictor, matrix=np.ascontiguousarray(rows[:, :-1]), offset=None), *others]
        return Weighted(replace(total, predictors=predictors, data=[rows[:, -1]]), np.full((1, len(sizes)), share))
