"""Chained equations: each incomplete column in turn is drawn from its regression on all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import special

from modelspec import thresholds
from modelspec.backends.arrays import Array, group_sums
from modelspec.backends.runtime.busy import busy
from modelspec.design import Design
from modelspec.imputation import draws
from modelspec.imputation.compatible import OutcomeModel
from modelspec.imputation.predictors import Predictors, Step, Variable, require_observed

SWEEPS = 5  # as in mice; twice as many where the outcome's model weighs the candidates, since those chains move slower
MOST_SWEEPS = 80
# Matching needs donors near every predicted mean. With fewer, it flattens slopes, so residuals are drawn instead.
FEWEST_DONORS, DONORS_PER_VALUE = 50, 0.5
CANDIDATES = 16
STATISTICS = ("mean", "sd", "residual sd")


def random_start(units: Design, names: Sequence[str], rng: Generator) -> list[Array]:
    """For each named column, values for its missing rows that are drawn from its observed ones."""
    starts = []
    for name in names:
        missing = units.missingness.missing[name]
        observed = units.table[name].values[~missing]
        require_observed(name, len(observed), thresholds.FEWEST_OBSERVED, "rows")
        starts.append(observed[rng.integers(len(observed), size=len(missing) - len(observed))])
    return starts


def _start(predictors: Predictors, rng: Generator) -> list[Array]:
    """A random start, in which a column that describes clusters has one value in each."""
    starts = random_start(predictors.units, [variable.name for variable in predictors.variables], rng)
    for at, variable in enumerate(predictors.variables):
        if variable.by_cluster and (clusters := predictors.clusters) is not None:
            each = np.empty(clusters.max() + 1)
            each[clusters[variable.missing]] = starts[at]
            each[np.delete(clusters, variable.missing)] = np.delete(variable.column.values, variable.missing)
            starts[at] = each[clusters[variable.missing]]
    return starts


class Chain:
    """One imputation in the making. It keeps the Gram matrices of the respondents and of the others up to date."""

    def __init__(self, predictors: Predictors, imputed: list[Array], rng: Generator) -> None:
        self.predictors, self.rng = predictors, rng
        self.matrix, self.table = predictors.matrix.copy(), dict(predictors.units.table)
        for variable, values in zip(predictors.variables, imputed, strict=True):
            self.table[variable.name] = replace(variable.column, values=variable.column.values.copy())
            self._set(variable, variable.missing, values)
        self.grams = self._grams()
        self._starts: dict[tuple[str, int, float], Array] = {}

    def _grams(self) -> list[Array]:
        return [self.matrix[:, rows] @ self.matrix[:, rows].T for rows in self.predictors.groups]

    def _set(self, variable: Variable, rows: Array, values: Array) -> Array:
        column = self.table[variable.name] = replace(self.table[variable.name])  # a column caches its range
        column.values[rows] = values
        self.matrix[variable.place, rows] = coded = variable.coding(values)
        return coded

    @property
    def imputed(self) -> list[Array]:
        """For each variable, the values of its missing rows."""
        return [self.table[variable.name].values[variable.missing] for variable in self.predictors.variables]

    def sweep(self, *, compatible: bool) -> Array:
        """Draw every variable once. Returns the `STATISTICS` (3, p) of the matrix's rows."""
        outcome = OutcomeModel(self.predictors, self.matrix, self.table, self.rng) if compatible else None
        covariates = self.predictors.covariates
        # Auxiliary columns come last, since that draw is of their values before the sweep.
        for variable in sorted(self.predictors.variables, key=lambda each: each.name not in covariates):
            outcome = outcome if variable.name in covariates else None
            for step in variable.steps:
                if variable.by_cluster:
                    self._draw_clusters(variable, step, outcome)
                else:
                    self._draw_rows(variable, step, None if step.group else outcome)
        gram = self.grams[0] + self.grams[1]
        means, residuals = gram[0] / gram[0, 0], 1 / np.diag(np.linalg.inv(draws.with_prior(gram)))
        return np.array(
            [means, np.sqrt(np.abs(np.diag(gram) / gram[0, 0] - means**2)), np.sqrt(residuals / gram[0, 0])]
        )

    def _draw_rows(self, variable: Variable, step: Step, outcome: OutcomeModel | None) -> None:
        lacking = self.matrix.take(step.missing, axis=1)
        own = self.grams[step.group] - lacking @ lacking.T
        if outcome is not None:
            step = replace(step, known=np.arange(self.predictors.respondents))
            gram = self.grams[0]
        elif len(step.groups) == 1:
            gram = own
        else:
            gram = (known := self.matrix.take(step.known, axis=1)) @ known.T
        data = _Data(self.matrix, gram, self.table[variable.name].values, self.predictors.clusters)
        lacking[variable.place] = self._set(variable, step.missing, self._draw(variable, step, data, outcome))
        self.grams[step.group] = own + lacking @ lacking.T

    def _draw_clusters(self, variable: Variable, step: Step, outcome: OutcomeModel | None) -> None:
        """One value for each cluster, from a regression of the clusters on their means."""
        clusters = self.predictors.clusters
        assert clusters is not None
        sizes = np.bincount(clusters)
        means, values = group_sums(self.matrix, clusters, len(sizes)) / sizes, np.empty(len(sizes))
        values[clusters] = self.table[variable.name].values
        step = step if outcome is None else replace(step, known=np.arange(len(sizes)))
        data = _Data(means, means[:, step.known] @ means[:, step.known].T, values, None)
        values[step.missing] = self._draw(variable, step, data, outcome)
        self._set(variable, variable.missing, values[clusters[variable.missing]])
        self.grams = self._grams()

    def _draw(self, variable: Variable, step: Step, data: _Data, outcome: OutcomeModel | None) -> Array:
        """With an outcome model, the variable's regression leaves the outcome out, and learns from imputed rows."""
        given = variable.given if outcome is None else variable.given_alone
        if (levels := variable.coding.levels) is not None:
            logs = self._log_odds(variable, step, data, given, restart=outcome is not None)
            if outcome is None:
                return np.asarray(levels[draws.chosen(logs, self.rng)])
            return outcome.choose(variable, step.missing, np.broadcast_to(levels[:, None], logs.shape), logs, self.rng)
        fitted, drawn = self._means(variable, step, data, given)
        if outcome is None and len(fitted) >= max(FEWEST_DONORS, len(drawn) * DONORS_PER_VALUE):
            return np.asarray(data.values[step.known[draws.matched(fitted, drawn, self.rng)]])
        residuals = data.matrix[variable.place.start, step.known] - fitted
        residuals *= np.sqrt(len(fitted) / max(len(fitted) - len(given), 3))
        found = draws.local_residuals(fitted, residuals, drawn, 1 if outcome is None else CANDIDATES, self.rng)
        candidates = variable.admissible(variable.coding.centre + variable.coding.scale * found)
        if outcome is None:
            return np.asarray(candidates[0])
        # With the current value among the candidates, the choice leaves the target distribution exactly invariant.
        candidates = np.vstack([data.values[step.missing], candidates])
        return outcome.choose(variable, step.missing, candidates, 0.0, self.rng)

    def _means(self, variable: Variable, step: Step, data: _Data, given: Array) -> tuple[Array, Array]:
        """The predicted means of the known rows, and those of the missing rows under a draw of the coefficients."""
        order = np.append(given, variable.place.start)
        slopes = np.zeros((2, len(data.matrix)))
        slopes[0, given], slopes[1, given], _ = draws.normal_coefficients(data.gram[order][:, order], self.rng)
        first, last = step.known[0], step.known[-1] + 1
        fitted = (slopes[0] @ data.matrix[:, first:last])[step.known - first]
        drawn = slopes[1] @ data.matrix.take(step.missing, axis=1)
        if (clusters := data.clusters) is None:
            return fitted, drawn
        residuals, inside = data.matrix[variable.place.start, step.known] - fitted, clusters[step.known]
        within, between = draws.variance_components(residuals, inside)
        information = np.full(len(inside), 1 / within)
        shifts = draws.intercepts(residuals / within, information, between, inside, clusters.max() + 1, self.rng)
        return fitted + shifts[inside], drawn + shifts[clusters[step.missing]]

    def _log_odds(self, variable: Variable, step: Step, data: _Data, given: Array, *, restart: bool) -> Array:
        """Of each level (K, k), under a draw of a multinomial logit's coefficients by the Bayesian bootstrap.

        It is fitted as one logit of each level against the commonest (Begg and Gray 1984).
        """
        levels, values = np.asarray(variable.coding.levels), data.values[step.known]
        weights, counts = self.rng.exponential(size=len(values)), (values == levels[:, None]).sum(axis=1)
        base, lacking = counts.argmax(), data.matrix[given[:, None], step.missing]
        logs = np.where(counts > 0, 0.0, -np.inf)[:, None].repeat(len(step.missing), axis=1)
        for level in np.flatnonzero((counts > 0) & (levels != levels[base])).tolist():
            pair = np.flatnonzero((values == levels[level]) | (values == levels[base]))
            matrix, response = data.matrix.take(step.known[pair], axis=1)[given], values[pair] == levels[level]
            key = (variable.name, step.group + 2 * restart, level)
            start = self._starts.get(key, np.zeros(len(given)))
            point = self._starts[key] = draws.BINOMIAL.coefficients(matrix, response, weights[pair], start)
            logs[level] = point @ lacking
            if (clusters := data.clusters) is not None:
                (mean, variance), inside = draws.BINOMIAL.moments(point @ matrix), clusters[step.known[pair]]
                between = draws.between_variance(response - mean, variance, inside)
                shifts = draws.intercepts(response - mean, variance, between, inside, clusters.max() + 1, self.rng)
                logs[level] += shifts[clusters[step.missing]]
        return logs


@dataclass(frozen=True)
class _Data:
    """Rows or clusters: their predictors (p, n), the Gram matrix of those to learn from, and a variable's values."""

    matrix: Array
    gram: Array
    values: Array
    clusters: Array | None


def drifting(traces: Array) -> Array:
    """Which traces (chains, sweeps, ...) still move one way in their second half, by a paired t test."""
    moves, count = traces[:, -1] - traces[:, (traces.shape[1] - 1) // 2], len(traces)
    drift = np.abs(moves.mean(axis=0))
    critical = -special.stdtrit(count - 1, thresholds.DRIFT_PVALUE / 2 / max(drift.size, 1))
    clear = drift > critical * moves.std(axis=0, ddof=1) / np.sqrt(count)
    return np.asarray(clear & (drift > thresholds.DRIFT * traces[:, -1].std(axis=0, ddof=1) + 1e-9))


def run_chains(predictors: Predictors, streams: list[Generator], sweeps: int | None) -> tuple[list[list[Array]], Array]:
    """Each chain's values, and the traces (chains, sweeps, 3, k) of the variables' k rows of the matrix.

    Unless `sweeps` are given, their number doubles for as long as a trace drifts.
    """
    single = len(predictors.variables) == 1
    target = sweeps or (2 * SWEEPS if predictors.compatible else 1 if single else SWEEPS)
    traced = [row for each in predictors.variables for row in range(each.place.start, each.place.stop)]
    imputed = [_start(predictors, rng) for rng in streams]
    traces = np.empty((len(streams), 0, len(STATISTICS), len(traced)))
    while (done := traces.shape[1]) < target:
        traces = np.pad(traces, ((0, 0), (0, target - done), (0, 0), (0, 0)))
        with busy("Imputing", len(streams)) as advance:
            for index, rng in enumerate(streams):
                chain = Chain(predictors, imputed[index], rng)
                for sweep in range(done, target):  # matching gives the compatible draws their start
                    traces[index, sweep] = chain.sweep(compatible=predictors.compatible and sweep > 0)[:, traced]
                imputed[index] = chain.imputed
                advance(1)
        if sweeps is None and drifting(traces).any():
            target = min(2 * target, MOST_SWEEPS)
    return imputed, traces
