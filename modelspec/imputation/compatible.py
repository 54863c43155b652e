"""The respondents' regressions that weigh a covariate's candidate values (Bartlett and others 2015).

A value drawn in proportion to p(x | the other covariates) p(y | x, those) keeps the regression's interactions and
curves, which a regression of x on y would flatten. Auxiliary columns, such as a shadow outside the regression, may
hold those curves too, so they enter as a third factor, p(auxiliaries | y, x, the other covariates).
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, group_sums
from modelspec.design import Table
from modelspec.design.columns import take
from modelspec.imputation import draws
from modelspec.imputation.predictors import Predictors, Variable


def _whitened(columns: Array) -> tuple[Array, Array]:
    """A constant and an orthonormal basis of the centred columns (p, n), with the map from its slopes to theirs.

    It keeps the prior from shrinking raw powers, which are nearly collinear.
    """
    columns = columns - columns.mean(axis=1, keepdims=True)
    gram = columns @ columns.T / columns.shape[1]
    scales = np.sqrt(np.diag(gram))
    scales = np.where(scales > 1e-12 * np.minimum(scales.max(), 1.0), scales, np.inf)
    sizes, axes = np.linalg.eigh(gram / scales / scales[:, None])
    live = sizes > tolerances.COLLINEAR_PREDICTORS * sizes[-1]
    whitener = axes[:, live] / np.sqrt(sizes[live]) / scales[:, None]
    return np.concatenate([np.ones((1, columns.shape[1])), whitener.T @ columns]), whitener


class OutcomeModel:
    """A draw of those regressions from the current imputations.

    The outcome's has `slopes` on the rows `alone` of the matrix and then on the curves. The auxiliaries' is jointly
    normal; its `loadings` on the same columns and its `residuals` are scaled so that the latter are uncorrelated.
    """

    def __init__(self, predictors: Predictors, matrix: Array, table: Table, rng: Generator) -> None:
        self.predictors, self.table, rows = predictors, table, predictors.groups[0]
        self.response, self.trials = predictors.response[rows], predictors.trials[rows]
        curves = predictors.all_curves.matrix(take(table, rows))
        white, whitener = _whitened(np.concatenate([matrix[predictors.alone, rows], np.nan_to_num(curves.T)]))
        self.slopes = whitener @ self._draw(white, rng)[1:]
        self.loadings, self.residuals = np.empty((0, len(whitener))), np.empty((0, len(self.response)))
        if len(predictors.auxiliary):
            given = np.concatenate([white, matrix[predictors.outcomes, rows]])
            self.loadings = self._draw_auxiliary(given, matrix[predictors.auxiliary, rows], rng)[:, 1 : len(white)]
            self.loadings = self.loadings @ whitener.T
        self.clusters = None if predictors.clusters is None else predictors.clusters[rows]
        self.between, self.intercepts = 0.0, np.zeros(len(self.response))
        if self.clusters is not None:
            if predictors.family is draws.GAUSSIAN:
                self.dispersion, self.between = draws.variance_components(self.response - self.predictor, self.clusters)
            scores, information = self._derivatives(slice(None), self.predictor)
            self.between = self.between or draws.between_variance(scores, information, self.clusters)
            each = draws.intercepts(scores, information, self.between, self.clusters, self.clusters.max() + 1, rng)
            self.intercepts = each[self.clusters]

    def _draw(self, white: Array, rng: Generator) -> Array:
        """The outcome's coefficients. It sets the predictor and the dispersion."""
        family = self.predictors.family
        if family is draws.GAUSSIAN:
            joint = np.concatenate([white, self.response[None]])
            _, point, sigma = draws.normal_coefficients(joint @ joint.T, rng)
            self.predictor, self.dispersion = point @ white, sigma**2
            return point
        start, weights = np.zeros(len(white)), self.trials * rng.exponential(size=len(self.trials))
        start[0] = np.log(self.response.mean() + 1e-9) if family is draws.POISSON else 0.0
        point = family.coefficients(white, self.response, weights, start)
        self.predictor = point @ white
        mean, variance = family.moments(self.predictor)
        # Pearson's dispersion, for counts that vary more than their family allows.
        spread = self.trials @ (self.response - mean) ** 2 / variance.sum()
        self.dispersion = max(spread, 1.0) if family is draws.POISSON or self.trials.max() > 1 else 1.0
        return point

    def _draw_auxiliary(self, given: Array, responses: Array, rng: Generator) -> Array:
        """Their scaled coefficients (q, p), by the Bayesian bootstrap. It sets the residuals."""
        weights = rng.exponential(size=given.shape[1])
        coefficients = np.linalg.solve(draws.with_prior(given * weights @ given.T), given * weights @ responses.T).T
        residuals = responses - coefficients @ given
        covariance = residuals @ residuals.T / max(given.shape[1] - len(given), 3)
        scaling = np.linalg.inv(
            np.linalg.cholesky(covariance + tolerances.LEAST_RESIDUAL_VARIANCE * np.eye(len(responses)))
        )
        self.residuals = scaling @ residuals
        return np.asarray(scaling @ coefficients)

    def _derivatives(self, rows: Array | slice, predictor: Array) -> tuple[Array, Array]:
        """The score and information of each row in its predictor."""
        mean, variance = self.predictors.family.moments(predictor)
        weights = self.trials[rows] / self.dispersion
        return weights * (self.response[rows] - mean), weights * variance

    def _changes(self, variable: Variable, rows: Array, values: Array) -> tuple[Array, Array]:
        """Which f columns read the variable, and how they change (f, K, k) in these rows at its values (K, k)."""
        values = np.vstack([self.table[variable.name].values[rows], values])
        alone, encoder = self.predictors.alone, self.predictors.curves[variable.name]
        places = np.searchsorted(alone, np.arange(variable.place.start, variable.place.stop))
        columns = variable.coding(values.ravel())
        if encoder.labels:
            names = {name for term in encoder.terms if term for name in term.columns} - {variable.name}
            table = {name: self.table[name].take(np.tile(rows, len(values))) for name in names}
            table[variable.name] = replace(variable.column, values=values.ravel())
            columns = np.concatenate([columns, encoder.matrix(table).T])
            places = np.append(
                places, [len(alone) + self.predictors.all_curves.labels.index(c) for c in encoder.labels]
            )
        columns = columns.reshape(len(places), *values.shape)
        return places, columns[:, 1:] - columns[:, :1]

    def choose(self, variable: Variable, targets: Array, values: Array, logs: Array | float, rng: Generator) -> Array:
        """For each row or cluster, one of its candidates (K, k), which have these log weights before the outcome's."""
        family, rows, member = self.predictors.family, targets, np.arange(len(targets))
        if by_cluster := variable.by_cluster and self.clusters is not None:
            rows = np.flatnonzero(np.isin(np.asarray(self.clusters), targets))
            member = np.searchsorted(targets, np.asarray(self.clusters)[rows])
        places, changes = self._changes(variable, rows, values[:, member])
        predictor, loadings = (
            self.predictor[rows] + np.tensordot(self.slopes[places], changes, 1),
            self.loadings[:, places],
        )
        fit = family.log(self.response[rows], predictor + (0.0 if by_cluster else self.intercepts[rows]))
        fit *= self.trials[rows] / self.dispersion
        others = np.zeros_like(fit)
        if len(loadings):
            pull = (loadings.T @ self.residuals[:, rows])[:, None] - np.tensordot(loadings.T @ loadings, changes, 1) / 2
            others = (pull * changes).sum(axis=0)
        if by_cluster:
            parts = (fit, others, *self._derivatives(rows, predictor))
            fit, others, scores, information = (group_sums(each, member, len(targets)) for each in parts)
            # The cluster's intercept is integrated out by Laplace's method, or it would hold on to the current value.
            inflation = 1 + self.between * information
            fit = fit + (self.between * scores**2 / inflation - np.log(inflation)) / 2
            others = others / np.maximum(np.bincount(member, minlength=len(targets)), 1)  # they may describe clusters
        picks = draws.chosen(logs + fit + others, rng)
        self.predictor[rows] = predictor[picks[member], np.arange(len(rows))]
        self.residuals[:, rows] -= loadings @ changes[:, picks[member], np.arange(len(rows))]
        return np.asarray(values[picks, np.arange(len(targets))])
