"""Quantiles of the outcome, with Woodruff's (1952) intervals: one for the share below the quantile, inverted."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modelspec import thresholds
from modelspec.backends import tolerances
from modelspec.backends.arrays import Array, chunks
from modelspec.errors import UsageError, require_list
from modelspec.graphs.densities import mean_summand
from modelspec.inference.distributions import check_level, critical_value
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.questions import Labelled, Question
from modelspec.inference.effects.scales import is_share
from modelspec.inference.effects.statistic import Statistic
from modelspec.inference.effects.tables import COLUMNS, described, summarize
from modelspec.inference.effects.targets import Target, distribution_of, outcome_values, share_below

MAX_QUANTILES = 100


@dataclass(frozen=True)
class _Distribution(ABC):
    """The outcome's distribution F in one group."""

    margins: Margins
    code: int

    @abstractmethod
    def quantile(self, share: float) -> float:
        """The least t with F(t) >= share, for a share in (0, 1)."""

    @abstractmethod
    def below(self, limit: float) -> Statistic:
        """F(limit)."""

    def centre(self, share: float, _below: float, _error: float) -> float:
        """The centre of the interval for the share, given F at the quantile and its standard error."""
        return share

    @property
    def freedom(self) -> float:
        """The degrees of freedom of that interval."""
        return self.margins.estimate.sampling.degrees_of_freedom


class _Weighted(_Distribution):
    """That of the weighted observed outcomes."""

    @cached_property
    def _outcomes(self) -> Array:
        return np.asarray(outcome_values(self.margins.design)[self.margins.groups.rows])

    @cached_property
    def _cells(self) -> Array:
        margins = self.margins
        cells = np.flatnonzero(margins.inside(self.code) & margins.seen & (margins.weights > 0))
        return cells[np.argsort(self._outcomes[cells])]

    @cached_property
    def _shares(self) -> Array:
        masses = (self.margins.weights * self.margins.reweighting.inverse)[self._cells]
        return np.asarray(np.cumsum(masses) / masses.sum())

    def quantile(self, share: float) -> float:
        if not len(self._cells):
            return np.nan
        return float(self._outcomes[self._cells[np.searchsorted(self._shares, share - tolerances.SHARE_ROUNDING)]])

    def below(self, limit: float) -> Statistic:
        return self.margins.weighted((self._outcomes <= limit).astype(float), self.code)

    def centre(self, share: float, below: float, error: float) -> float:
        """F at the quantile, as in R's survey, unless ties carry that so far up that the interval would miss."""
        tied = self._cells[self._outcomes[self._cells] == self.quantile(share)]
        units = self.margins.groups.weights(self.margins.design.counts)[tied].sum()
        return share if round(units) >= thresholds.HEAP and below - share > error else below

    @property
    def freedom(self) -> float:
        """Those of the group's own clusters, as in R's survey."""
        return self.margins.groups.freedom(self._cells) if len(self._cells) else np.nan


class _Modelled(_Distribution):
    """The average over the group's rows of the regression's distribution."""

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        """Each cell's mean, and its share of the group."""
        margins = self.margins
        cells = np.flatnonzero(margins.inside(self.code) & (margins.weights > 0))
        table, predictors = margins.design.table, np.empty(len(cells))
        for span in chunks(len(cells), 65_536):
            rows = margins.groups.rows[cells[span]]
            predictors[span] = margins.predictor({name: each.take(rows) for name, each in table.items()})[0]
        return mean_summand(margins.link).value(predictors), margins.weights[cells] / margins.weights[cells].sum()

    def quantile(self, share: float) -> float:
        from scipy.optimize import brentq  # it is slow to import

        margins, (means, weights) = self.margins, self._rows
        function, dispersion = distribution_of(margins.family), margins.values[list(_dispersion(margins) or ())]
        assert function is not None

        def excess(limit: float) -> float:
            return float(weights @ function(limit, means, *dispersion)) - share

        centre, spread = float(weights @ means), float(np.nanstd(outcome_values(margins.design)))
        reaches = (spread * 2.0**power for power in range(64))
        reach = next((each for each in reaches if excess(centre - each) < 0 < excess(centre + each)), None)
        if reach is None:
            return np.nan
        if margins.family.support == "count":
            return float(round(brentq(excess, centre - reach, centre + reach, xtol=0.25)))
        return float(brentq(excess, centre - reach, centre + reach, xtol=tolerances.SHARE_ROUNDING * spread))

    def below(self, limit: float) -> Statistic:
        margins = self.margins
        outcomes, others = outcome_values(margins.design), _dispersion(margins) or ()
        return margins.average(share_below(limit, outcomes, margins.link, margins.family, others), self.code)


def _dispersion(margins: Margins) -> tuple[int, ...] | None:
    """The position of any dispersion, or None unless the method estimates the whole distribution."""
    estimator, name = margins.estimate.estimator, margins.family.dispersion
    if distribution_of(margins.family) is None or margins.design.spec.visits is not None:
        return None
    if name is None:
        return () if estimator.traits.restrictions is None else None
    labels = [(each.block, each.label) for each in estimator.layout.coefficients]
    return (labels.index(("dispersion", name)),) if ("dispersion", name) in labels else None


def _distribution(margins: Margins, code: int) -> _Distribution:
    modelled = margins.modelled and not margins.complete and _dispersion(margins) is not None
    return (_Modelled if modelled else _Weighted)(margins, code)


def _quantiles(shares: Sequence[float], labelled: bool, margins: Margins, _: Target, code: int) -> Labelled:
    distribution = _distribution(margins, code)
    for share in shares:
        yield (share,) * labelled, replace(margins.zero, value=distribution.quantile(share))


def _shares_below(limits: Array, margins: Margins) -> Labelled:
    """F of each group at its row of `limits`."""
    for code, row in enumerate(limits):
        distribution = _distribution(margins, code)
        yield from (((), distribution.below(limit)) for limit in row.tolist())


def _checked(q: Any) -> list[float]:
    shares = [q] if isinstance(q, Real) else require_list(q, "q", MAX_QUANTILES)
    if not shares or not all(isinstance(each, Real) and 0 < float(each) < 1 for each in shares):
        raise UsageError(
            f"q must be a share between 0 and 1, such as 0.5 for the median, or a list of them, not {q!r}."
        )
    return list(dict.fromkeys(map(float, shares)))


def quantiles(margins: Margins, q: Any) -> Question:
    """The quantiles at one share or several. Its statistics have values alone."""
    outcome, shares = margins.design.spec.outcome, _checked(q)
    if is_share(margins.design) and outcome.trials is None:
        raise UsageError(
            f"{outcome.response.label} is in categories, so it has no quantiles. mean() gives their shares."
        )
    labelled = margins.groups.name is None or not isinstance(q, Real)
    measure = "quantile" if labelled else f"{shares[0]:g} quantile"
    measure += f" of {outcome.response.label}" + ("" if outcome.trials is None else f" as a share of {outcome.trials}")
    return Question(measure, partial(_quantiles, shares, labelled), ("q",) * labelled)


def _intervals(margins: Margins, shares: Sequence[float], level: float, found: Iterator[Any]) -> Iterator[list[float]]:
    """The standard error is the interval's width over that of a standard one. A share beyond 0 or 1 has no limit."""
    for code in range(len(margins.groups.levels)):
        distribution = _distribution(margins, code)
        critical = critical_value(level, distribution.freedom)
        for share, (value, below, error) in zip(shares, found, strict=False):
            ends = distribution.centre(share, below, error) + critical * error * np.array([-1.0, 1.0])
            lower, upper = (distribution.quantile(each) if 0 < each < 1 else np.inf * (each - 0.5) for each in ends)
            width = upper - lower if upper - lower < np.inf else np.nan
            yield [value + 0 * below, width / (2 * critical), lower, upper]


def quantile_table(margins: Margins, q: Any, level: float) -> pd.DataFrame:
    """The quantiles of each group."""
    check_level(level)
    question, shares = quantiles(margins, q), _checked(q)
    labels, values = zip(*((label, each.value) for label, each in question.statistics(margins)), strict=True)
    summary = summarize(margins, partial(_shares_below, np.nan_to_num(values).reshape(-1, len(shares))))
    replace(summary, labels=list(labels), weak=summary.weak & (summary.reported == summary.errors)).warn(
        question.measure
    )
    rows = _intervals(margins, shares, level, zip(values, summary.values, summary.reported, strict=True))
    return described(pd.DataFrame(rows, columns=COLUMNS), margins, question, labels)
