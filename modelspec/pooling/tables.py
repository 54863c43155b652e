"""Pools the tables that the fits to completed data sets give: of parameters, of any other answer, and of checks."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array
from modelspec.checks.verdicts import Check
from modelspec.errors import UsageError
from modelspec.inference.distributions import Test, critical_value
from modelspec.inference.ranges import parameter_columns
from modelspec.pooling.rules import Pooled, wald_test

# By name: the function, its derivative and its inverse.
_SCALES: dict[str, tuple[Callable[[Array], Array], ...]] = {
    "identity": (np.asarray, np.ones_like, np.asarray),
    "log": (np.log, np.reciprocal, np.exp),
    "logit": (special.logit, lambda mean: 1 / (mean * (1 - mean)), special.expit),
}
_STATUSES = ("ok", "zeroed", "weak")  # from the best; any other has no estimate
_EQUAL_GROUPS = "; equal groups: p = "  # ends the heading of an answer by subgroup
_VERDICTS = ("ok", "note", "not run", "objection")


def _stacked(frames: Sequence[pd.DataFrame], column: str) -> Array:
    return np.array([frame[column].to_numpy(float) for frame in frames])


def _verdict(verdicts: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """The worst status that any imputation gives a parameter, with its commonest reason."""
    counts = Counter(verdicts)
    ranks = {each: _STATUSES.index(each[0]) if each[0] in _STATUSES else len(_STATUSES) for each in counts}
    status, reason = worst = max(counts, key=lambda each: (ranks[each], counts[each]))
    alike = sum(count for each, count in counts.items() if ranks[each] == ranks[worst])
    return status, reason if alike == len(verdicts) else f"{reason} (in {alike} of {len(verdicts)} imputations)"


def pooled_parameters(tables: Sequence[pd.DataFrame], residual: float) -> pd.DataFrame:
    """From each imputation's `params`, the same table with the further columns df, fmi and mc_error."""
    index = tables[0].index
    if not all(table.index.equals(index) for table in tables):
        # Nuisance models and derived ratios are chosen in each data set. Only what all of them have can be pooled.
        index = index[np.all([index.isin(table.index) for table in tables], axis=0)]
        tables = [table.reindex(index) for table in tables]
    pooled = Pooled.of(_stacked(tables, "estimate"), _stacked(tables, "se"), residual)
    columns = pooled.columns(0.95)
    untested = np.isnan(_stacked(tables, "statistic")).all(axis=0)
    columns["statistic"][untested] = columns["pvalue"][untested] = np.nan
    by_imputation = [zip(table["status"].tolist(), table["reason"].tolist(), strict=True) for table in tables]
    status, reason = zip(*map(_verdict, zip(*by_imputation, strict=True)), strict=True)
    further = {"status": status, "reason": reason, "df": pooled.df, "fmi": pooled.fmi, "mc_error": pooled.mc_error}
    return at_level(pd.DataFrame(columns | further, index), 0.95)


def unidentified(table: pd.DataFrame, terms: Sequence[str]) -> pd.DataFrame:
    """A pooled table without the estimates of these coefficients, which rest on imputed values alone."""
    rows, table = table.index.isin([("outcome", term) for term in terms]), table.copy()
    table.loc[rows, table.select_dtypes("number").columns] = np.nan
    reason = "its column is constant or collinear with others, except where values were imputed"
    table.loc[rows, ["status", "reason"]] = ["not identified", reason]
    return table


def at_level(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """A pooled table of parameters with its intervals at this level."""
    normal = critical_value(level, np.inf)
    values, errors, df = (table[name].to_numpy() for name in ("estimate", "se", "df"))
    widening = special.stdtrit(df, (1 + level) / 2) / normal
    columns = parameter_columns(table.index, values, errors * widening, level, np.inf)
    return table.assign(lower=columns["lower"], upper=columns["upper"])


def averaged(parts: Sequence[Any]) -> Any:
    """The mean of descriptive numbers, Series or tables. Of a table, it keeps the rows that every imputation has."""
    first = parts[0]
    if first is None or (isinstance(first, pd.Series | pd.DataFrame) and all(first.equals(each) for each in parts)):
        return first
    if not isinstance(first, pd.DataFrame):
        return sum(parts) / len(parts)
    keys = list(first.columns.difference(first.select_dtypes("number").columns))
    if not all(each.index.equals(first.index) and each[keys].equals(first[keys]) for each in parts):
        groups = pd.concat(parts).groupby(by=keys or None, level=None if keys else 0, sort=False)
        means = groups.mean()[groups.size() == len(parts)]
        return means.reset_index()[first.columns] if keys else means
    numbers = [
        str(name) for name in first if name not in keys and not all(each[name].equals(first[name]) for each in parts)
    ]
    return first.assign(**{name: _stacked(parts, name).mean(axis=0) for name in numbers})


@np.errstate(divide="ignore", invalid="ignore")
def on_scale(scale: str, found: Array, level: float, residual: float) -> dict[str, Array]:
    """Pool each imputation's estimate, se, lower and upper (4, m, k) on a scale, and transform back.

    Where an interval is wider than its standard error implies, as for leverage, so is the pooled one. A share of
    exactly 0 or 1 has no logit, and is pooled as it is.
    """
    function, slope, inverse = _SCALES[scale]
    inside = np.isfinite(function(found[0])).all(axis=0)
    values, _, lower, upper = np.where(inside, function(found), found)
    errors, implied = found[1] * np.where(inside, slope(found[0]), 1.0), (upper - lower) / 2
    implied /= critical_value(level, residual)
    widened = np.where(np.isfinite(implied) & (implied > (1 + tolerances.INTERVAL_ROUNDING) * errors), implied, errors)
    columns = Pooled.of(values, widened, residual).columns(level)
    for name in ("estimate", "lower", "upper"):
        columns[name] = np.where(inside, inverse(columns[name]), columns[name])
    return columns | {"se": Pooled.of(values, errors, residual).se / np.where(inside, slope(columns["estimate"]), 1.0)}


def pooled_frame(frames: Sequence[pd.DataFrame], level: float, residual: float) -> pd.DataFrame:
    """Any table of estimate and se, on the scale of its intervals, which `attrs["scale"]` names for all or each row.

    Each imputation's `attrs["contrasts"]`, some differences with their covariance, give the pooled `attrs["test"]`.
    """
    first = frames[0]
    if not all(frame.index.equals(first.index) for frame in frames):
        raise UsageError(
            "The completed data sets give this answer for different rows or groups, so it cannot be pooled. Give "
            "them the same rows in the same order, and merge rare levels."
        )
    found = np.array([_stacked(frames, name) for name in ("estimate", "se", "lower", "upper")])
    scales, columns = np.broadcast_to(first.attrs.get("scale", "identity"), len(first)), dict[str, Array]()
    for scale in np.unique(scales).tolist():
        rows = scales == scale
        for name, column in on_scale(scale, found[..., rows], level, residual).items():
            columns.setdefault(name, np.empty(len(first)))[rows] = column
    if "pvalue" in first:
        columns["pvalue"][np.isnan(_stacked(frames, "pvalue")).all(axis=0)] = np.nan
    pooled = first.assign(**{name: values for name, values in columns.items() if name in first})
    if others := list(first.columns.difference(list(columns))):
        pooled[others] = averaged([frame[others] for frame in frames])
    pooled.attrs = {key: value for key, value in first.attrs.items() if key not in ("test", "contrasts")}
    if "test" not in first.attrs:
        return pooled
    test = pooled.attrs["test"] = _equal_groups(frames, residual)
    heading = str(first.columns.name).partition(_EQUAL_GROUPS)[0]  # the rest is the first imputation's test
    pooled.columns = pooled.columns.rename(heading + (f"{_EQUAL_GROUPS}{test.pvalue:.3g}" if test else ""))
    return pooled


def _equal_groups(frames: Sequence[pd.DataFrame], residual: float) -> Test | None:
    """D1 on the contrasts that vary freely, if every imputation tests the same ones."""
    tests = [frame.attrs["test"] for frame in frames]
    if not all(tests) or len({tuple(frame["se"].isna()) for frame in frames}) > 1:
        return None
    differences, covariances = map(np.array, zip(*(frame.attrs["contrasts"] for frame in frames), strict=True))
    return wald_test(differences, covariances, residual, min(test.df for test in tests))


def pooled_answer(answers: Sequence[Any], level: float, residual: float) -> Any:
    """As `pooled_frame`, also for an answer that is one row, as a Series."""
    first = answers[0]
    if isinstance(first, pd.DataFrame):
        return pooled_frame(answers, level, residual)
    frames = [pd.DataFrame([answer.to_dict()]) for answer in answers]
    frames[0].attrs = first.attrs
    row = pooled_frame(frames, level, residual).iloc[0]
    row.name, row.attrs = first.name, dict(first.attrs)
    return row


def pooled_checks(checks: Sequence[Sequence[Check]]) -> list[Check]:
    """Each check as the median imputation has it, by verdict and p-value, with the number that object."""
    by_name: dict[str, list[Check]] = {}
    for check in (check for each in checks for check in each):
        by_name.setdefault(check.name, []).append(check)
    pooled = []
    for found in by_name.values():
        found.sort(key=lambda check: (_VERDICTS.index(check.verdict), -(check.pvalue or 0.0)))
        median, objecting = found[len(found) // 2], sum(check.verdict == "objection" for check in found)
        if objecting or len(found) < len(checks):
            count = f"objects in {objecting}" if objecting else f"applies to {len(found)}"
            median = replace(median, message=f"{median.message.rstrip('.')}. It {count} of {len(checks)} imputations.")
        pooled.append(median)
    return pooled
