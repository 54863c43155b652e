"""What users check of an imputation: the patterns of missing values, the values imputed, and the chains."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends.arrays import Array
from modelspec.checks.verdicts import Check
from modelspec.design import Column, cell_codes
from modelspec.design.cells import representatives
from modelspec.grammar.mistakes import listing
from modelspec.imputation.chains import STATISTICS, drifting
from modelspec.imputation.completed import Imputations

MOST_PATTERNS = 10
_BINS = 20


def description(imputations: Imputations) -> str:
    """What was imputed, and how."""
    missing, sweeps = imputations.units.missingness.missing, imputations.traces.shape[1]
    columns = ", ".join(f"{name}: {missing[name].sum():,}" for name in imputations.names)
    rows = np.count_nonzero(~imputations.units.missingness.observed(imputations.names))
    how = ", drawn to agree with the regression's terms" if imputations.compatible else ""
    shared = f" {len(imputations.specs)} models share them." if len(imputations.specs) > 1 else ""
    return (
        f"Covariates are imputed in {rows:,} rows ({columns}), taking them to be missing at random: "
        f"{len(imputations.values)} imputations by chained equations{how}, after {sweeps} sweep{'s' * (sweeps > 1)}, "
        f"pooled by Rubin's rules.{shared}"
    )


def patterns(imputations: Imputations) -> pd.DataFrame:
    """The commonest sets of columns that rows lack: missing, rows, share, and how many of the rows have the outcome."""
    units, names = imputations.units, imputations.names
    masks = {name: Column(units.missingness.missing[name]) for name in names}  # type: ignore[arg-type]
    codes = cell_codes(masks, names)
    rows, observed = np.bincount(codes), np.bincount(codes, units.observed).astype(int)
    order, examples = np.argsort(-rows, kind="stable"), representatives(codes)
    shown, rest = order[:MOST_PATTERNS], order[MOST_PATTERNS:]
    table = [
        (", ".join(name for name in names if masks[name].values[examples[at]]) or "none", rows[at], observed[at])
        for at in shown
    ]
    if len(rest):
        table.append((f"{len(rest):,} other pattern{'s' * (len(rest) > 1)}", rows[rest].sum(), observed[rest].sum()))
    frame = pd.DataFrame(table, columns=["missing", "rows", "with outcome"])
    return frame.assign(share=frame["rows"] / len(codes))[["missing", "rows", "share", "with outcome"]]


def _histograms(column: Column, categorical: bool, imputed: list[Array]) -> Iterator[tuple[object, ...]]:
    observed = column.values[~np.isnan(column.values)]
    if categorical or column.discrete:
        values = column.distinct()
        edges, labels = np.append(values, np.inf), list(map(column.name_of, values))
    else:
        edges, labels = np.histogram_bin_edges(np.concatenate([observed, *imputed]), _BINS), [""] * _BINS
    seen, *shares = (np.histogram(each, edges)[0] / len(each) for each in (observed, *imputed))
    limits = [edges[:-1], np.where(np.isfinite(edges[1:]), edges[1:], edges[:-1])]
    yield from zip(labels, *limits, seen, np.mean(shares, 0), np.min(shares, 0), np.max(shares, 0), strict=True)


def distributions(imputations: Imputations) -> pd.DataFrame:
    """For each column's `level`, or bin `from` and `to`: the share of the observed values and of the imputed ones.

    `least` and `most` are the extremes of the latter over the imputations.
    """
    rows = [
        (name, *row)
        for at, (name, coding) in enumerate(zip(imputations.names, imputations.codings, strict=True))
        for row in _histograms(
            imputations.units.table[name], coding.levels is not None, [each[at] for each in imputations.values]
        )
    ]
    return pd.DataFrame(rows, columns=["column", "level", "from", "to", "observed", "imputed", "least", "most"])


def _traced(imputations: Imputations) -> Iterator[tuple[str, float, float]]:
    """The label, centre and scale of each trace."""
    for name, coding in zip(imputations.names, imputations.codings, strict=True):
        if coding.levels is None:
            yield name, coding.centre, coding.scale
        else:
            column = imputations.units.table[name]
            yield from ((f"{name} = {column.name_of(level)}", 0.0, 1.0) for level in coding.levels[1:])


def chains(imputations: Imputations) -> pd.DataFrame:
    """After each sweep of each chain, a completed column's mean, its sd, and its sd given all the others."""
    labels = list(_traced(imputations))
    count, sweeps = imputations.traces.shape[:2]
    values = imputations.traces * [scale for *_, scale in labels]
    values[:, :, 0] += [centre for _, centre, _ in labels]
    levels = [[label for label, *_ in labels], range(1, count + 1), range(1, sweeps + 1)]
    index = pd.MultiIndex.from_product(levels, names=["column", "chain", "sweep"])
    return pd.DataFrame(values.transpose(3, 0, 1, 2).reshape(-1, len(STATISTICS)), index, STATISTICS).reset_index()


def convergence(imputations: Imputations) -> Check:
    """Objects if a chain's traces still drift after the most sweeps."""
    sweeps, moving = imputations.traces.shape[1], np.asarray(drifting(imputations.traces).any(axis=0))
    if names := [label for (label, *_), moves in zip(_traced(imputations), moving, strict=True) if moves]:
        message = f"The imputations of {listing(names)} still drift after {sweeps} sweeps."
        advice = 'See fit.plot("chains"). Remove a column that is seldom observed, or that nearly repeats another.'
        return Check("imputation chains", "objection", message, advice)
    exact = "With one incomplete column, one sweep is exact."
    return Check("imputation chains", "ok", exact if sweeps == 1 else f"No trace drifts after {sweeps} sweeps.")


def monte_carlo(regression: pd.DataFrame, count: int) -> Iterator[Check]:
    """Notes when the estimates in a pooled table, by term, would move with other imputations."""
    shares = (regression["mc_error"] / regression["se"]).dropna()
    if len(shares):
        message = f"It is at most {shares.max():.0%} of a standard error, for {shares.idxmax()}."
        if shares.max() <= thresholds.MONTE_CARLO_SHARE:
            yield Check("Monte Carlo error", "ok", message)
        else:
            needed = 10 * math.ceil(count * (shares.max() / thresholds.MONTE_CARLO_SHARE) ** 2 / 10)
            advice = (
                f"Intervals allow for it. About {needed} imputations would bring it to "
                f"{thresholds.MONTE_CARLO_SHARE:.0%}."
            )
            yield Check("Monte Carlo error", "note", message, advice)


def failures(errors: Mapping[int, str], count: int) -> str:
    """Which imputations have no fit, and why, given each one's error by its position."""
    numbers, commonest = [str(index + 1) for index in errors], pd.Series(errors).mode()[0]
    return f"The fit failed in {len(errors)} of {count} imputations ({', '.join(numbers)}). {commonest}"
