"""Everything that a fit's summary shows, with no data or solver behind it. Tables, plots and saved results read it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from modelspec.checks.verdicts import Check
from modelspec.estimation.records import Selection
from modelspec.inference.criteria import Criteria
from modelspec.inference.distributions import Test
from modelspec.results.coding import Coding
from modelspec.results.estimates import Estimates, Rows
from modelspec.results.supplements import Supplement, Supplemented
from modelspec.results.uncertainty import Uncertainty

REGRESSION_BLOCKS = ("outcome", "derived")  # the coefficients, and the combinations of them that are determined
_BINS = 40


@dataclass(frozen=True, eq=False)
class Cautions:
    """What must go with a fit's numbers into every output."""

    statuses: pd.DataFrame  # block, term, status, reason
    objections: tuple[str, ...]  # a sentence for each check that objects

    @staticmethod
    def of(params: pd.DataFrame, checks: Iterable[Check]) -> Cautions:
        """Those of a table from `parameters`, and of its fit's checks."""
        objections = (f"Objection ({c.name}): {c.message.rstrip('.')}." for c in checks if c.verdict == "objection")
        return Cautions(params[["block", "term", "status", "reason"]], tuple(objections))

    @staticmethod
    def of_fit(fit: Uncertainty) -> Cautions:
        """Those of a fit. This runs its checks."""
        return Cautions.of(fit.params.reset_index(), fit.check())

    @property
    def weak(self) -> bool:
        """Whether any of the regression's coefficients is only weakly determined."""
        return bool((regression(self.statuses)["status"] == "weak").any())


@dataclass(frozen=True, eq=False, repr=False)
class WithCautions:
    """A result that carries its fit's cautions. The slow checks run only when it is shown or pickled."""

    _source: Uncertainty | Cautions = field(repr=False, kw_only=True)

    @property
    def cautions(self) -> Cautions:
        """Those of the fit."""
        return self._source if isinstance(self._source, Cautions) else Cautions.of_fit(self._source)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_source": self.cautions}  # so that a pickle holds no data


@dataclass(frozen=True, eq=False)
class WeightHistograms:
    """A `Weighting` with its rows put into bins, so that saved results hold no row of data.

    The columns of a histogram are lower, upper and the count of units, which the saved format calls people.
    """

    balance: pd.DataFrame  # column, before, after
    propensities: pd.DataFrame
    weights: pd.DataFrame  # scaled to average 1
    effective_size: float
    extreme_share: float

    @staticmethod
    def of(fit: Estimates) -> WeightHistograms | None:
        """Those of a fit that has weights."""
        if (weighting := fit.weighting) is None:
            return None

        def histogram(values: pd.Series[float], low: float, high: float) -> pd.DataFrame:
            units, edges = np.histogram(values, _BINS, range=(low, high), weights=weighting.counts.to_numpy(float))
            return pd.DataFrame({"lower": edges[:-1], "upper": edges[1:], "people": units})

        relative = weighting.weights / np.average(weighting.weights, weights=weighting.counts)
        return WeightHistograms(
            weighting.balance[["before", "after"]].rename_axis("column").reset_index(),
            histogram(weighting.propensities, 0.0, 1.0),
            histogram(relative, min(0.0, relative.min()), max(2.0, relative.max())),
            weighting.effective_size,
            weighting.extreme_share,
        )


@dataclass(frozen=True, eq=False)
class Summary:
    """One fit. Its fields, and those of every record that it holds, are part of the saved format."""

    formula: str
    method: str
    response: str
    family: str | None
    link: str | None
    event: str | None
    assumption: str
    vcov_kind: str
    degrees_of_freedom: float
    level: float
    rows: Rows
    params: pd.DataFrame  # block, term, estimate, se, statistic, pvalue, lower, upper, status, reason
    notes: tuple[str, ...]
    checks: tuple[Check, ...]
    overidentification: Test | None
    criteria: Criteria | None
    selection: Selection | None
    weighting: WeightHistograms | None
    roots: pd.DataFrame | None  # term, then one column per root; the last row is the effective sample size
    coding: Coding
    supplements: tuple[Supplement, ...] = ()
    units: str = "Rows"  # what `rows` counts
    visit: str | None = None  # the one that the regression analyses, in long data

    @property
    def regression(self) -> pd.DataFrame:
        """The rows of `params` that answer the user's question, indexed by term."""
        return regression(self.params)

    @property
    def terms(self) -> list[str]:
        """The regression's columns."""
        return list(self.params["term"][self.params["block"] == "outcome"])

    @property
    def cautions(self) -> Cautions:
        """The status of each parameter, and the objections."""
        return Cautions.of(self.params, self.checks)

    @property
    def scale(self) -> tuple[str | None, ...]:
        """Coefficients of two fits are in the same units only if these are equal."""
        return (self.response, self.link, self.event, self.visit)


def regression(params: pd.DataFrame) -> pd.DataFrame:
    """The regression's coefficients and those derived from them, indexed by term."""
    return params[params["block"].isin(REGRESSION_BLOCKS)].set_index("term")


def parameters(fit: Estimates, level: float = 0.95) -> pd.DataFrame:
    """`fit.params` as plain columns, with Wald intervals at `level`."""
    return fit._params_at(level).reset_index()


def _roots(fit: Estimates) -> pd.DataFrame | None:
    if (roots := fit.roots) is None or len(roots) < 2:
        return None
    names = [f"{'maximum' if 'loglik' in roots else 'root'} {count}" for count in range(1, len(roots) + 1)]
    return roots.T.set_axis(names, axis="columns").rename_axis("term").reset_index()


def visit_of(fit: Estimates) -> str | None:
    """In long data, the visit that the regression analyses, such as "week 8"."""
    visits, schedule = fit.model.design.spec.visits, fit.model.design.schedule
    return f"{visits.time} {schedule.labels[schedule.at]}" if visits and visits.time and schedule else None


def summarize(fit: Uncertainty, level: float = 0.95) -> Summary:
    """Everything the summary shows. This runs the fit's checks."""
    return Summary(
        formula=fit.formula,
        method=fit.method,
        response=fit.response,
        family=fit.family,
        link=fit.link,
        event=fit.event,
        assumption=fit.assumption,
        vcov_kind=fit.vcov_kind,
        degrees_of_freedom=float(fit.degrees_of_freedom),
        level=level,
        rows=fit.rows,
        params=parameters(fit, level),
        notes=tuple(fit.notes),
        checks=tuple(fit.check()),
        overidentification=fit.overidentification,
        criteria=fit.criteria,
        selection=fit.selection,
        weighting=WeightHistograms.of(fit),
        roots=_roots(fit),
        units="Rows" if fit.model.design.spec.visits is None else "Subjects",
        visit=visit_of(fit),
        coding=Coding.of(fit.model.design),
        supplements=tuple(fit._supplements(level)) if isinstance(fit, Supplemented) else (),
    )
