"""The outcome's regression among respondents, which weighs a covariate's candidate values (Bartlett and others 2015).

A value drawn in proportion to p(x | the other covariates) p(y | x, the rest) keeps the regression's interactions and
curves, which a regression of x on y would flatten.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from modelspec.backends.arrays import Array, group_sums
from modelspec.design import Table
from modelspec.imputation import draws
from modelspec.imputation.predictors import Predictors, Variable

_COLLINEAR = 1e-13  # an eigenvalue of the columns' correlations, over the largest


class OutcomeModel:
    """A draw of that regression from the current imputations. Its terms are the formula's and every other predictor."""

    def __init__(self, predictors: Predictors, matrix: Array, table: Table, rng: Generator) -> None:
        self.predictors, self.table, rows = predictors, table, predictors.groups[0]
        self.response, self.trials = predictors.response[rows], predictors.trials[rows]
        curves = predictors.all_curves.matrix({name: column.take(rows) for name, column in table.items()})
        slopes = self._draw(np.concatenate([matrix[predictors.alone[1:], rows], np.nan_to_num(curves.T)]), rng)
        self.slopes = np.zeros(len(matrix))
        self.slopes[predictors.alone[1:]] = slopes[: len(predictors.alone) - 1]
        self.curve_slopes = dict(zip(predictors.all_curves.labels, slopes[len(predictors.alone) - 1 :], strict=True))
        self.clusters = None if predictors.clusters is None else predictors.clusters[rows]
        self.between, self.intercepts = 0.0, np.zeros(len(self.response))
        if self.clusters is not None and predictors.clusters is not None:
            if predictors.family is draws.GAUSSIAN:
                self.dispersion, self.between = draws.variance_components(self.response - self.predictor, self.clusters)
            scores, information = self._derivatives(slice(None), self.predictor)
            self.between = self.between or draws.between_variance(scores, information, self.clusters)
            count = predictors.clusters.max() + 1
            self.intercepts = draws.intercepts(scores, information, self.between, self.clusters, count, rng)[
                self.clusters
            ]

    def _draw(self, columns: Array, rng: Generator) -> Array:
        """Set the predictor and the dispersion, and return the slopes. Whitening keeps the prior off raw powers."""
        family, size = self.predictors.family, len(self.response)
        columns -= columns.mean(axis=1, keepdims=True)
        gram = columns @ columns.T / size
        scales = np.sqrt(np.diag(gram))
        scales = np.where(scales > 1e-12 * np.minimum(scales.max(), 1.0), scales, np.inf)
        sizes, axes = np.linalg.eigh(gram / scales / scales[:, None])
        live = sizes > _COLLINEAR * sizes[-1]
        whitener = axes[:, live] / np.sqrt(sizes[live]) / scales[:, None]
        white = np.concatenate([np.ones((1, size)), whitener.T @ columns])
        if family is draws.GAUSSIAN:
            joint = np.concatenate([white, self.response[None]])
            _, point, sigma = draws.normal_coefficients(joint @ joint.T, rng)
            self.predictor, self.dispersion = point @ white, sigma**2
        else:
            start = np.zeros(len(white))
            start[0] = np.log(self.response.mean() + 1e-9) if family is draws.POISSON else 0.0
            point = family.coefficients(white, self.response, self.trials * rng.exponential(size=size), start)
            self.predictor = point @ white
            mean, variance = family.moments(self.predictor)
            # Pearson's dispersion, for counts that vary more than their family allows. It is 1 for a binary outcome.
            spread = self.trials @ (self.response - mean) ** 2 / variance.sum()
            self.dispersion = max(spread, 1.0) if family is draws.POISSON or self.trials.max() > 1 else 1.0
        return np.asarray(whitener @ point[1:])

    def _derivatives(self, rows: Array | slice, predictor: Array) -> tuple[Array, Array]:
        """The score and information of each row in its predictor."""
        mean, variance = self.predictors.family.moments(predictor)
        weights = self.trials[rows] / self.dispersion
        return weights * (self.response[rows] - mean), weights * variance

    def _part(self, variable: Variable, rows: Array, values: Array) -> Array:
        """What the variable adds to the predictor of these rows (k,), at each of its values (K, k)."""
        flat, encoder = values.ravel(), self.predictors.curves[variable.name]
        part = self.slopes[variable.place] @ variable.coding(flat)
        if encoder.labels:
            names = {name for term in encoder.terms if term for name in term.columns} - {variable.name}
            table = {name: self.table[name].take(np.tile(rows, len(values))) for name in names}
            table[variable.name] = replace(variable.column, values=flat)
            part += encoder.matrix(table) @ [self.curve_slopes[label] for label in encoder.labels]
        return np.asarray(part.reshape(values.shape))

    def _predictors_at(self, variable: Variable, rows: Array, values: Array) -> Array:
        parts = self._part(variable, rows, np.vstack([self.table[variable.name].values[rows], values]))
        return np.asarray(self.predictor[rows] + parts[1:] - parts[0])

    def choose(self, variable: Variable, targets: Array, values: Array, logs: Array | float, rng: Generator) -> Array:
        """For each row or cluster, one of its candidates (K, k), which have these log weights before the outcome's."""
        family = self.predictors.family
        if variable.by_cluster and self.clusters is not None:
            rows = np.flatnonzero(np.isin(self.clusters, targets))
            member = np.searchsorted(targets, self.clusters[rows])
            predictor = self._predictors_at(variable, rows, values[:, member])
            own = family.log(self.response[rows], predictor) * self.trials[rows] / self.dispersion
            fit, scores, information = (
                group_sums(each, member, len(targets)) for each in (own, *self._derivatives(rows, predictor))
            )
            # The cluster's intercept is integrated out by Laplace's method, or it would hold on to the current value.
            inflation = 1 + self.between * information
            fit = fit + (self.between * scores**2 / inflation - np.log(inflation)) / 2
        else:
            rows, member = targets, np.arange(len(targets))
            predictor = self._predictors_at(variable, rows, values)
            fit = family.log(self.response[rows], predictor + self.intercepts[rows])
            fit *= self.trials[rows] / self.dispersion
        picks = draws.chosen(logs + fit, rng)
        self.predictor[rows] = predictor[picks[member], np.arange(len(rows))]
        return np.asarray(values[picks, np.arange(len(targets))])
