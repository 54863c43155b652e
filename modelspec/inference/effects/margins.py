"""Predictions, the population's mean and average effects, with standard errors by the delta method.

Each answer is a smooth function of weighted averages of the rows' predictions. `Margins.average` linearizes one such
average, `Statistic.through` any function of several, and `Margins.table` gives any of them an interval.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.gradient import grad
from scipy import special

from modelspec.backends.arrays import Array, chunks
from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.design import Column, Table
from modelspec.errors import UsageError, require_choice, warn
from modelspec.grammar.mistakes import listing, suggest
from modelspec.graphs.densities import mean_summand
from modelspec.graphs.links import Link
from modelspec.inference.distributions import wald_columns
from modelspec.inference.effects.scales import Scale, effect_scale, identity, logit, mean_measure
from modelspec.inference.estimate import Estimate
from modelspec.inference.leverage import retained_by_mean
from modelspec.thresholds import LOW_VARIANCE, NO_VARIANCE

_COLUMNS = ["estimate", "se", "lower", "upper"]
_ROWS_AT_ONCE = 65_536


@built_once
def _contrast(function: Callable[[Any], Any]) -> Summand:
    """f((m - origin) / unit) at the second of two means, less that at the first."""
    first, second, origin, unit = pt.dscalars("first", "second", "origin", "unit")
    change = function((second - origin) / unit) - function((first - origin) / unit)
    return Summand(change, [first, second], [origin, unit])


@built_once
def _rate(function: Callable[[Any], Any]) -> Summand:
    """The rate of change of f((m - origin) / unit), from m and its own rate of change."""
    value, rate, origin, unit = pt.dscalars("value", "rate", "origin", "unit")
    return Summand(rate * grad(function((value - origin) / unit), value), [value, rate], [origin, unit])


def _with_gradient(summand: Summand, *arguments: Array | float) -> tuple[Array, ...]:
    """A summand's value, and then its derivative in each of its predictors."""
    return summand(((), *((index,) for index in range(len(summand.predictors)))), *arguments)


@dataclass(frozen=True)
class Statistic:
    """A value with its derivatives in the coefficients (p,) and, at fixed coefficients, in the rows' weights (n,)."""

    value: float
    gradient: Array
    by_row: Array

    @staticmethod
    def through(summand: Summand, statistics: Sequence["Statistic"], *data: float) -> "Statistic":
        """The delta method: a function of some statistics, whose derivatives come from its graph."""
        value, *slopes = _with_gradient(summand, *(np.array(each.value) for each in statistics), *data)
        gradients, by_row = zip(*((each.gradient, each.by_row) for each in statistics), strict=True)
        return Statistic(float(value), np.dot(slopes, gradients), np.dot(slopes, by_row))


class Margins:
    """Functions of the regression's coefficients. `over` and `covariates` are as in `Fit.mean`.

    `inside` is the mask of the rows that averages are over.
    """

    def __init__(self, estimate: Estimate, link: Link, over: str | None, covariates: str) -> None:
        require_choice("all" if over is None else over, "over", ("all", "observed"))
        require_choice(covariates, "covariates", ("random", "fixed"))
        self.estimate, self.link, self.design = estimate, link, estimate.estimator.design
        self.encoder = self.design.encoder(self.design.spec.outcome.terms)
        self.rows = estimate.estimator.layout.rows("outcome")
        self.inside = self.design.observed | (over == "all" if over else not estimate.estimator.traits.complete_cases)
        self.random = covariates == "random"

    def _predictor(self, table: Table) -> tuple[Array, Array]:
        """The linear predictor (n,), and the regression's columns."""
        matrix, offset = self.encoder.matrix(table), self.encoder.offset(table)
        return matrix @ self.estimate.values[self.rows] + (0.0 if offset is None else offset), matrix

    def _shares(self, gradients: Array) -> Array:
        """The share of each variance that the covariance shows, (k, p) -> (k,); NaN if that is too little to use."""
        estimate = self.estimate
        shares = estimate.retained(gradients) if estimate.vcov_kind == "robust" else 1.0
        return np.where(estimate.measurable(gradients), shares, np.nan)

    def _wald(self, values: Array, variances: Array, shares: Array, gradients: Array, level: float) -> pd.DataFrame:
        """These tables have no status, so a variance that would make a coefficient `weak` is scaled up instead."""
        shown = np.where(self.estimate.determined(gradients), 1.0, np.nan)
        errors = np.sqrt(variances / np.where(shares >= LOW_VARIANCE, 1.0, shares))
        columns = wald_columns(values * shown, errors * shown, level, self.estimate.sampling.degrees_of_freedom)
        return pd.DataFrame({name: columns[name] for name in (*_COLUMNS, "pvalue")})

    def predict(self, table: Table, level: float, scale: str) -> pd.DataFrame:
        """The interval is Wald's on the link's scale, so it respects the mean's range."""
        require_choice(scale, "scale", ("response", "link"))
        estimate, measure = self.estimate, mean_measure(self.design)
        values, matrix = self._predictor(table)
        gradients = np.zeros((len(matrix), len(estimate.values)))
        gradients[:, self.rows] = matrix
        variances = estimate.errors(gradients @ estimate.jacobian) ** 2
        frame = self._wald(values, variances, self._shares(gradients), gradients, level)[_COLUMNS]
        if scale == "response":
            mean = mean_summand(self.link)
            ends = [mean.value(frame[name].to_numpy()) for name in ("lower", "upper")]
            centre, slope = _with_gradient(mean, frame["estimate"].to_numpy())
            errors = frame["se"] * np.abs(slope)
            frame = frame.assign(estimate=centre, se=errors, lower=np.minimum(*ends), upper=np.maximum(*ends))
        elif self.link.name != "identity":
            measure = f"{self.link.name} of the {measure}"
        frame.attrs["measure"] = frame.columns.name = measure
        return frame

    def _slopes(self, table: Table, name: str) -> Array:
        """The derivatives in a covariate of the regression's columns and then of its offset, (n, p + 1)."""
        jumps = any(each.compares for each in self.design.spec.outcome.terms.factors if name in each.columns)
        if jumps or np.isnan(slopes := self.encoder.slopes(table, name)).any():
            raise UsageError(
                f"The regression jumps or is infinitely steep in `{name}`, so it has no average slope. Give two "
                "values to compare, as values=(from, to)."
            )
        return slopes

    def average(self, changed: Table, along: str | None = None) -> Statistic:
        """The mean prediction with some columns `changed`, or the mean of its slope `along` a covariate."""
        table = {name: self.design.table[name] for name in self.design.spec.outcome.terms.columns} | changed
        weights = self.design.weights * self.inside
        values, gradient = np.empty(len(weights)), np.zeros(len(self.estimate.values))
        for rows in chunks(len(weights), _ROWS_AT_ONCE):
            part = {name: column.take(rows) for name, column in (table or self.design.table).items()}
            predictor, columns = self._predictor(part)
            if along is None:
                matrices, outputs = [columns], _with_gradient(mean_summand(self.link), predictor)
            else:
                moves = self._slopes(part, along)
                rates = moves @ np.append(self.estimate.values[self.rows], 1.0)
                matrices = [columns, moves[:, :-1]]
                outputs = _with_gradient(_rate(self.link.inverse), predictor, rates, 0.0, 1.0)
            values[rows] = outputs[0]
            for slopes, matrix in zip(outputs[1:], matrices, strict=True):
                gradient[self.rows] += (weights[rows] * slopes) @ matrix
        total = weights.sum()
        value = float(weights @ values / total)
        return Statistic(value, gradient / total, (values - value) * self.inside * self.random / total)

    def _variance(self, statistic: Statistic) -> tuple[float, float]:
        """The variance, and the part of it that comes from the sampling of the covariates alone."""
        estimate = self.estimate
        along = statistic.gradient @ estimate.jacobian
        parts = estimate.sampling.covariance(np.column_stack([estimate.influence @ along, statistic.by_row]))
        if estimate.vcov_kind != "robust":
            parts[0, 0] = along @ estimate.covariance @ along
        # The variance is zero only for a term that a penalty removed, and that is no claim of certainty.
        return (parts.sum() if parts.sum() > 0 else np.nan), parts[1, 1]

    def table(self, statistics: Iterable[tuple[str, Statistic]], level: float) -> pd.DataFrame:
        """A row for each labelled statistic. It keeps no array of length n, so they can come from a generator."""
        found = ((label, each.value, each.gradient, *self._variance(each)) for label, each in statistics)
        labels, values, gradients, variances, sampled = map(np.array, zip(*found, strict=True))
        # A unit may dominate the average and not the regression, as one with a large weight and no outcome does.
        shares, own = self._shares(gradients), max(retained_by_mean(self.estimate.sampling, self.inside), 1e-12)
        shares = 1 / (1 / shares + sampled / variances * np.maximum(1 / own - 1 / shares, 0.0))
        shares[shares <= NO_VARIANCE] = np.nan
        frame = self._wald(values, variances, shares, gradients, level).set_axis(labels.tolist())
        if weak := labels[(shares < LOW_VARIANCE) & frame["se"].notna().to_numpy()].tolist():
            warn(
                f"A few rows or clusters decide {listing(weak)}. The standard error is scaled up for their leverage, "
                "and is itself uncertain."
            )
        return frame

    def _described(self, measure: str) -> tuple[str, dict[Any, str]]:
        """An average's heading and `attrs`."""
        population = "all rows" if self.inside.all() else "rows with an observed outcome"
        return f"{measure}, over {population}", {"measure": measure, "population": population}

    def mean(self, level: float, *, binary: bool) -> "pd.Series[float]":
        """The average prediction. A prevalence gets its interval on the logit scale, so it stays within 0 and 1."""
        average, measure = self.average({}), mean_measure(self.design)
        row = self.table([(f"the {measure}", average)], level).iloc[0][_COLUMNS]
        if binary and 0 < average.value < 1:
            shifts = _rate(logit).value(average.value, row[["lower", "upper"]].to_numpy() - average.value, 0.0, 1.0)
            row[["lower", "upper"]] = special.expit(special.logit(average.value) + shifts)
        row.name, row.attrs = self._described(measure)
        return row

    def _value(self, name: str, column: Column, given: Any) -> float:
        if column.levels is None and isinstance(given, int | float | np.number) and np.isfinite(given):
            return float(given)
        found = column.find(str(given)) if column.discrete else None
        if found is None:
            known = f"one of {listing(map(column.name_of, column.distinct()[:12]))}" if column.discrete else "a number"
            raise UsageError(f"A value of `{name}` must be {known}, not {given!r}.")
        return found

    def _mean_on(self, scale: Scale, changed: Table) -> Statistic:
        """The average prediction, if the scale has a value there."""
        mean = self.average(changed)
        if scale.function is not identity and (mean.value - scale.origin) / scale.unit <= 0:
            raise UsageError('A ratio needs means above zero. Use kind="difference".')
        return mean

    def contrasts(self, name: str, scale: Scale, values: Sequence[Any] | None) -> Iterator[tuple[str, Statistic]]:
        """Each labelled change in the average prediction, on the scale."""
        column, terms, line = self.design.table[name], self.design.spec.outcome.terms, (scale.origin, scale.unit)
        categorized = any(factor.categorized == name for factor in terms.factors)
        if values is not None:
            if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != 2:
                raise UsageError(f"values must be a pair (from, to), not {values!r}.")
            levels = [self._value(name, column, each) for each in values]
        elif column.levels is not None or categorized or len(column.distinct()) == 2:
            levels = column.distinct().tolist()
        else:
            pair = self._mean_on(scale, {}), self.average({}, name)
            yield name, Statistic.through(_rate(scale.function), pair, *line)
            return
        tables = ({name: replace(column, values=np.full(len(column.values), level))} for level in levels)
        first = self._mean_on(scale, next(tables))
        for level, table in zip(levels[1:], tables, strict=True):
            change = Statistic.through(_contrast(scale.function), (first, self._mean_on(scale, table)), *line)
            yield f"{name}: {column.name_of(level)} vs {column.name_of(levels[0])}", change

    def effect(self, name: str, kind: str, values: Sequence[Any] | None, level: float) -> pd.DataFrame:
        """Contrasts of the average prediction. A ratio's interval and test are on the log scale."""
        scale, columns = effect_scale(self.design, kind), self.design.spec.outcome.terms.columns
        if not isinstance(name, str) or name not in columns:
            advice = suggest(str(name), sorted(columns), "columns")
            raise UsageError(f"`{name}` is not a column of the regression. {advice}")
        frame = self.table(self.contrasts(name, scale, values), level)
        if scale.ratio:
            frame[["estimate", "lower", "upper"]] = np.exp(frame[["estimate", "lower", "upper"]])
            frame["se"] *= frame["estimate"]
        frame.columns.name, frame.attrs = self._described(scale.measure)
        return frame
