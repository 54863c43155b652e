"""Tables of answers, with standard errors by the delta method or from replicate weights."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, whitening
from modelspec.errors import UsageError, warn
from modelspec.grammar.mistakes import listing
from modelspec.inference.distributions import check_level, wald_columns, wald_test
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.questions import Labelled, Question
from modelspec.inference.effects.statistic import Statistic
from modelspec.inference.estimate import Estimate
from modelspec.thresholds import LOW_VARIANCE, NO_VARIANCE

COLUMNS = ["estimate", "se", "lower", "upper"]
Asked = Callable[[Margins], Labelled]


class Headed(pd.DataFrame):
    """A frame that prints the name of its columns as a heading, since a long one would crowd the columns out."""

    @property
    def _constructor(self) -> type[Headed]:
        return Headed

    def __repr__(self) -> str:
        heading = f"{self.columns.name}\n" if self.columns.name else ""
        return heading + repr(pd.DataFrame(self).rename_axis(columns=None))


def values_of(asked: Asked, margins: Margins, count: int) -> Array:
    """The `count` statistics of a replicate, all NaN if it cannot give them."""
    try:
        with np.errstate(all="ignore"):
            return np.array([each.value for _, each in asked(margins)])
    except UsageError:
        return np.full(count, np.nan)


def _covariance(margins: Margins, statistics: Sequence[Statistic], asked: Asked) -> Array:
    """The covariance (k, k) of the statistics: by the delta method, or by recomputing `asked` in each replicate."""
    estimate, groups, replicates = margins.estimate, margins.groups, margins.estimate.sampling.replicates
    along = np.array([each.gradient @ estimate.jacobian + each.reweighted for each in statistics])
    by_cell = np.column_stack([each.by_cell for each in statistics])
    if replicates is None:
        by_row, within = groups.collapsed(by_cell)
        return np.asarray(estimate.covariance_of(along, by_row) + within)
    # The cells of one row may differ in their replicate weights, so the replicates are taken over cells.
    if estimate.replicates is None:
        values = groups.replicated() @ (estimate.influence(along)[groups.rows] + by_cell)
        centre = np.zeros(len(statistics))
    else:
        each = map(margins.replicate, estimate.replicates, groups.replicated(), strict=True)
        values = np.array([values_of(asked, replicate, len(statistics)) for replicate in each])
        centre = np.array([statistic.value for statistic in statistics])
    shocks = estimate.sandwich.covariance.shocks @ along.T
    return np.asarray(replicates.covariance(values, centre) + shocks.T @ shocks)


def shown_shares(estimate: Estimate, gradients: Array) -> Array:
    """E[estimated variance] / variance for each function, (k, p) -> (k,); NaN if it has no standard error."""
    return np.where(estimate.measurable(gradients), estimate.retained(gradients), np.nan)


def scaled_errors(variances: Array, shares: Array) -> Array:
    """Standard errors, corrected for leverage by √share where the share is below `LOW_VARIANCE`."""
    return np.asarray(np.sqrt(variances / np.where(shares >= LOW_VARIANCE, 1.0, shares)))


@dataclass(frozen=True)
class Summary:
    """Labelled estimates, NaN where the data do not determine them. `covariance` is there if they were taken jointly.

    Intervals and tests use `errors`, which are scaled up for leverage. So are the `reported` ones, except that a
    survey with no outcome to stand in for keeps its design-based errors, which are those of other software.
    """

    labels: list[tuple[Any, ...]]
    values: Array
    errors: Array
    reported: Array
    weak: Array  # whether the standard error was scaled up for leverage
    covariance: Array | None

    def warn(self, measure: str) -> None:
        """Warn of the estimates whose standard errors were scaled up for leverage."""
        names = [", ".join(map(str, each)) or f"the {measure}" for each in self.labels]
        if weak := [name for name, flagged in zip(names, self.weak, strict=True) if flagged]:
            warn(
                f"A few rows or clusters decide {listing(weak)}. The standard error is uncertain, and the interval is "
                "scaled up for their leverage."
            )


def summarize(margins: Margins, asked: Asked, *, jointly: bool = False) -> Summary:
    """Estimates and standard errors of what is `asked`. Unless `jointly`, they are taken one by one to save memory."""
    estimate, covariance = margins.estimate, None
    found: Iterable[tuple[tuple[Any, ...], Statistic]] = asked(margins)
    if jointly or estimate.replicates is not None:
        found = list(found)
        covariance = _covariance(margins, [each for _, each in found], asked)
    labels, gradients, numbers = [], [], []
    for index, (label, each) in enumerate(found):
        variance = _covariance(margins, [each], asked)[0, 0] if covariance is None else covariance[index, index]
        by_row, within = margins.groups.collapsed(each.by_cell[:, None])
        loose = np.linalg.norm(each.reweighted @ estimate.null) > tolerances.MOVED * np.linalg.norm(each.reweighted)
        sampled = (estimate.sampling.covariance(by_row) + within)[0, 0]
        labels.append(label)
        gradients.append(each.gradient)
        numbers.append((np.nan if loose else each.value, variance, sampled, np.maximum(each.retained, 1e-12)))
    (values, variances, sampled, own), slopes = np.array(numbers).T, np.array(gradients)
    values = np.where(estimate.determined(slopes), values, np.nan)
    # The variance is zero for a term that a penalty removed or a group of equal values, which is no claim of certainty.
    variances = np.where(variances > 0, variances, np.nan) + 0 * values
    if estimate.vcov_kind == "replicates":
        own = np.where(own > NO_VARIANCE, 1.0, own)
    # A unit may dominate the average and not the regression, as one with a large weight and no outcome does.
    shares = shown_shares(estimate, slopes)
    shares = 1 / (1 / shares + np.minimum(sampled / variances, 1.0) * np.maximum(1 / own - 1 / shares, 0.0))
    errors = scaled_errors(variances, np.where(shares > NO_VARIANCE, shares, np.nan))
    if covariance is not None:
        covariance = covariance * np.outer(*[errors / np.sqrt(variances)] * 2)
    reported = np.sqrt(variances) + 0 * errors if estimate.sampling.designed and margins.complete else errors
    return Summary(labels, values, errors, reported, (shares < LOW_VARIANCE) & ~np.isnan(errors), covariance)


def _equal_groups(summary: Summary, groups: int, freedom: float) -> dict[str, Any]:
    """The `contrasts` of each group with the first, and the Wald `test` that all are 0, in Hotelling's form.

    A group with no standard error is left out, and so is a contrast that the model fixes. There may be none left.
    """
    assert summary.covariance is not None
    positions = np.arange(len(summary.values)).reshape(groups, -1)
    positions = positions[~np.isnan(summary.errors[positions]).any(axis=1)]
    if len(positions) < 2:
        return {"test": None}
    kept, width = positions.ravel(), positions.shape[1]
    rows = np.hstack([-np.tile(np.eye(width), (len(positions) - 1, 1)), np.eye(len(kept) - width)])
    contrasts, covariance = rows @ summary.values[kept], rows @ summary.covariance[np.ix_(kept, kept)] @ rows.T
    scales = np.abs(rows) @ summary.errors[kept]
    turn = whitening(covariance / np.outer(scales, scales), tolerances.DEPENDENT_MOMENT)
    statistic, count = float(np.sum((contrasts / scales @ turn) ** 2)), turn.shape[1]
    if not 0 < count <= freedom:
        return {"test": None}
    test = wald_test(statistic, count, freedom)
    return {"test": test, "contrasts": (contrasts.tolist(), covariance.tolist())}


def on_scale(scale: str, values: Array, errors: Array, level: float, freedom: float) -> pd.DataFrame:
    """Wald's table. A share's interval is taken on the logit scale, so that it stays within 0 and 1."""
    columns = wald_columns(values, errors, level, freedom)
    frame = pd.DataFrame({name: columns[name] for name in (*COLUMNS, "pvalue")})
    if scale == "log":
        frame[["estimate", "lower", "upper"]] = np.exp(frame[["estimate", "lower", "upper"]])
        frame["se"] *= frame["estimate"]
    if scale == "logit":
        inner = (values > 0) & (values < 1)
        share = values[inner, None]
        shifts = (frame.loc[inner, ["lower", "upper"]].to_numpy() - share) / (share * (1 - share))
        frame.loc[inner, ["lower", "upper"]] = special.expit(special.logit(share) + shifts)
    return frame


def described(
    frame: pd.DataFrame, margins: Margins, question: Question, labels: Sequence[tuple[Any, ...]], **more: Any
) -> pd.DataFrame:
    """With its index, its heading and its `attrs`. Under `by`, a lone contrast is named in the heading."""
    by, measure, spec = margins.groups.name, question.measure, margins.design.spec
    names = [*([by] if by else []), *question.names, *([spec.outcome.response.label] if margins.targets[1:] else [])]
    index: Any = pd.MultiIndex.from_tuples(labels, names=names) if names else pd.RangeIndex(1)
    if by and question.names == (None,) and len(contrasts := index.unique(1)) == 1:
        index, measure = index.droplevel(1), f"{measure} ({contrasts[0]})"
    frame = Headed(frame).set_axis(index if index.nlevels > 1 else index.get_level_values(0))
    population = "all rows" if margins.everyone or margins.seen.all() else "rows with an observed outcome"
    population += "" if spec.subset is None else f" in the subset {spec.subset.label}"
    population += f", by {by}" if by else ""
    frame.attrs.update({"measure": measure, "population": population, "scale": question.scale}, **more)
    test = f"equal groups: p = {more['test'].pvalue:.3g}" if more.get("test") else ""
    frame.columns.name = "; ".join(filter(None, [f"{measure}, over {population}", question.remark, test]))
    return frame


def answer(margins: Margins, question: Question, level: float, *, differences: bool = False) -> pd.DataFrame:
    """The question's table, or that of the `differences` between its groups."""
    check_level(level)
    groups, freedom = margins.groups, margins.estimate.sampling.degrees_of_freedom
    shown = question.between_groups(margins) if differences else question
    summary = summarize(margins, question.statistics, jointly=groups.name is not None)
    more = _equal_groups(summary, len(groups.levels), freedom) if groups.name else {}
    if differences:
        whole, summary = summary, summarize(margins, shown.statistics)
        fixed = summary.errors < tolerances.MOVED * whole.errors[-len(summary.errors) :]  # equal, by the model's form
        summary.errors[fixed], summary.values[fixed] = np.nan, 0.0
    summary.warn(shown.measure)
    frame = on_scale(shown.scale, summary.values, summary.errors, level, freedom)
    frame["se"] *= summary.reported / summary.errors
    return described(frame if shown.tested else frame[COLUMNS], margins, shown, summary.labels, **more)
