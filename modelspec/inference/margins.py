"""Predictions, the population's mean and average effects, with the uncertainty of every fitted part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from modelspec.backends.arrays import Array, chunks
from modelspec.design import Column, Table
from modelspec.errors import UsageError, require_choice
from modelspec.grammar.mistakes import listing, suggest
from modelspec.graphs.densities import mean_summand
from modelspec.graphs.links import Link
from modelspec.inference.distributions import wald_columns
from modelspec.inference.estimate import Estimate
from modelspec.inference.slopes import ROWS_AT_ONCE, Slopes

_COLUMNS = ["estimate", "se", "lower", "upper"]


@dataclass(frozen=True)
class _Average:
    """A function of averages: its value, its gradient in the coefficients (p,), and its derivative in the weights."""

    value: float
    gradient: Array
    by_row: Array

    def minus(self, other: "_Average") -> "_Average":
        return _Average(self.value - other.value, self.gradient - other.gradient, self.by_row - other.by_row)

    def _scale(self, kind: str) -> tuple[float, float, float]:
        """The log or the logit of the value, and its first two derivatives."""
        value = np.float64(self.value)
        if value <= 0:
            raise UsageError('A ratio needs means above zero. Use kind="difference".')
        if kind == "odds_ratio":
            slope = 1 / (value * (1 - value))
            return special.logit(value), slope, (2 * value - 1) * slope**2
        return np.log(value), 1 / value, -1 / value**2

    def transformed(self, kind: str) -> "_Average":
        if kind == "difference":
            return self
        value, slope, _ = self._scale(kind)
        return _Average(value, self.gradient * slope, self.by_row * slope)

    def relative_to(self, mean: "_Average", kind: str) -> "_Average":
        """From the slope of a mean, the slope of its log or logit."""
        _, slope, curve = mean._scale(kind)
        return _Average(
            slope * self.value,
            slope * self.gradient + curve * self.value * mean.gradient,
            slope * self.by_row + curve * self.value * mean.by_row,
        )


class Margins:
    """Functions of the regression's coefficients. `over` and `covariates` are as in `Fit.mean`."""

    def __init__(self, estimate: Estimate, link: Link, over: str | None, covariates: str) -> None:
        require_choice("all" if over is None else over, "over", ("all", "observed"))
        require_choice(covariates, "covariates", ("random", "fixed"))
        self.estimate, self.link, self.design = estimate, link, estimate.estimator.design
        self.encoder = self.design.encoder(self.design.spec.outcome.terms)
        self.rows = estimate.estimator.layout.rows("outcome")
        self.inside = estimate.estimator.used if over is None else self.design.observed | (over == "all")
        self.random = covariates == "random"

    def _predictor(self, table: Table) -> tuple[Array, Array]:
        """The linear predictor (n,), and its gradient in all the coefficients (n, p)."""
        matrix, offset = self.encoder.matrix(table), self.encoder.offset(table)
        gradient = np.zeros((len(matrix), len(self.estimate.values)))
        gradient[:, self.rows] = matrix
        return gradient @ self.estimate.values + (0.0 if offset is None else offset), gradient

    def predict(self, table: Table, level: float, scale: str) -> pd.DataFrame:
        """The interval is Wald's on the link's scale, so it respects the mean's range."""
        require_choice(scale, "scale", ("response", "link"))
        estimate = self.estimate
        values, gradient = self._predictor(table)
        shown = np.where(estimate.determined(gradient), 1.0, np.nan)
        errors = np.where(estimate.measurable(gradient), estimate.errors(gradient @ estimate.jacobian), np.nan) * shown
        columns = wald_columns(values * shown, errors, level, estimate.sampling.degrees_of_freedom)
        if scale == "response":
            mean = mean_summand(self.link)
            ends = [mean.value(columns[name]) for name in ("lower", "upper")]
            centre, slope = mean(((), (0,)), columns["estimate"])
            columns = dict(
                zip(_COLUMNS, (centre, errors * np.abs(slope), np.minimum(*ends), np.maximum(*ends)), strict=True)
            )
        return pd.DataFrame({name: columns[name] for name in _COLUMNS})

    def _average(self, changed: Table, along: Slopes | None = None) -> _Average:
        """Of the prediction, or of its slope `along` a covariate."""
        table = {name: self.design.table[name] for name in self.design.spec.outcome.terms.columns} | changed
        weights = self.estimate.estimator.weights * self.inside
        means, gradient = np.empty(len(weights)), np.zeros(len(self.estimate.values))
        for rows in chunks(len(weights), ROWS_AT_ONCE):
            part = {name: column.take(rows) for name, column in (table or self.design.table).items()}
            predictor, columns = self._predictor(part)
            if along is None:
                means[rows], slopes = mean_summand(self.link)(((), (0,)), predictor)
            else:
                moves = along.at(rows)
                rates = moves @ np.append(self.estimate.values[self.rows], 1.0)
                first, second = mean_summand(self.link)(((0,), (0, 0)), predictor)
                means[rows], slopes = first * rates, second * rates
                gradient[self.rows] += (weights[rows] * first) @ moves[:, :-1]
            gradient += (weights[rows] * slopes) @ columns
        total = weights.sum()
        value = float(weights @ means / total)
        return _Average(value, gradient / total, (means - value) * self.inside * self.random / total)

    def _row(self, average: _Average, level: float) -> dict[str, float]:
        estimate = self.estimate
        along = average.gradient @ estimate.jacobian
        if estimate.vcov_kind == "robust":
            variance = estimate.sampling.covariance((estimate.influence @ along + average.by_row)[:, None])[0, 0]
        else:
            both = estimate.sampling.covariance(np.column_stack([estimate.influence @ along, average.by_row]))
            variance = along @ estimate.covariance @ along + 2 * both[0, 1] + both[1, 1]
        # The variance is zero only for a term that a penalty removed, and that is no claim of certainty.
        known = variance > 0 and estimate.measurable(average.gradient[None])[0]
        shown = np.where(estimate.determined(average.gradient[None]), 1.0, np.nan)
        columns = wald_columns(
            average.value * shown,
            np.sqrt(variance if known else np.nan) * shown,
            level,
            estimate.sampling.degrees_of_freedom,
        )
        return {name: float(columns[name][0]) for name in (*_COLUMNS, "pvalue")}

    def mean(self, level: float, *, binary: bool) -> "pd.Series[float]":
        """The average prediction. A prevalence gets its interval on the logit scale, so it stays within 0 and 1."""
        average = self._average({})
        row = self._row(average, level)
        if binary and 0 < average.value < 1:
            logits = self._row(average.transformed("odds_ratio"), level)
            row |= {name: float(special.expit(logits[name])) for name in ("lower", "upper")}
        return pd.Series({name: row[name] for name in _COLUMNS})

    def _value(self, name: str, column: Column, given: Any) -> float:
        if column.levels is None and isinstance(given, int | float | np.number) and np.isfinite(given):
            return float(given)
        found = column.find(str(given)) if column.discrete else None
        if found is None:
            known = f"one of {listing(map(column.name_of, column.distinct()[:12]))}" if column.discrete else "a number"
            raise UsageError(f"A value of `{name}` must be {known}, not {given!r}.")
        return found

    def _contrasts(self, name: str, kind: str, values: Sequence[Any] | None) -> dict[str, _Average]:
        """By label, the change in the average prediction on the scale of `kind`."""
        column, terms = self.design.table[name], self.design.spec.outcome.terms
        categorized = any(factor.categorized == name for factor in terms.factors)
        if values is not None:
            if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != 2:
                raise UsageError(f"values must be a pair (from, to), not {values!r}.")
            levels = [self._value(name, column, each) for each in values]
        elif column.levels is not None or categorized or len(column.distinct()) == 2:
            levels = column.distinct().tolist()
        else:
            slope = self._average({}, Slopes(self.design, name))
            return {name: slope if kind == "difference" else slope.relative_to(self._average({}), kind)}
        first, *others = (
            self._average({name: replace(column, values=np.full(len(column.values), level))}).transformed(kind)
            for level in levels
        )
        return {
            f"{name}: {column.name_of(level)} vs {column.name_of(levels[0])}": other.minus(first)
            for level, other in zip(levels[1:], others, strict=True)
        }

    def effect(self, name: str, kind: str, values: Sequence[Any] | None, level: float) -> pd.DataFrame:
        """Contrasts of the average prediction. A ratio's interval and test are on the log scale."""
        require_choice(kind, "kind", ("difference", "ratio", "odds_ratio"))
        spec = self.design.spec
        if not isinstance(name, str) or name not in spec.outcome.terms.columns:
            advice = suggest(str(name), sorted(spec.outcome.terms.columns), "columns")
            raise UsageError(f"`{name}` is not a column of the regression. {advice}")
        if kind == "odds_ratio" and spec.outcome.event is None:
            raise UsageError('An odds ratio needs a binary outcome. Use kind="ratio" or "difference".')
        rows = {}
        for label, contrast in self._contrasts(name, kind, values).items():
            row = self._row(contrast, level)
            if kind != "difference":
                row |= {key: float(np.exp(row[key])) for key in ("estimate", "lower", "upper")}
                row["se"] *= row["estimate"]
            rows[label] = row
        return pd.DataFrame.from_dict(rows, orient="index")
