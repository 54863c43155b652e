"""Plain snapshots of what a fit says. Tables, plots and the saved format read these, never the data or a solver."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from modelspec.checks.verdicts import Check
from modelspec.inference.criteria import Criteria
from modelspec.inference.distributions import Test, wald_columns
from modelspec.report.serializing import jsonable
from modelspec.results.facts import Rows, Sensitivity

if TYPE_CHECKING:
    from modelspec.results.fit import Fit

_BINS = 40


class _AsColumns:
    """Tells pydantic how to store a frame, without importing it: a list per column, and which columns are text."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        def write(frame: pd.DataFrame) -> dict[str, Any]:
            text = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
            return {"text": text, "columns": jsonable(frame.to_dict("list"))}

        def read(stored: Any) -> pd.DataFrame:
            columns = stored["columns"].items()
            return pd.DataFrame({name: v if name in stored["text"] else np.array(v, float) for name, v in columns})

        serialization = core_schema.plain_serializer_function_ser_schema(write)
        return core_schema.no_info_plain_validator_function(read, serialization=serialization)


Frame = Annotated[pd.DataFrame, _AsColumns()]  # with a positional index, which is not stored


@dataclass(frozen=True, eq=False)
class SelectionRecord:
    """A penalty's path and what it chose, by block."""

    path: Frame  # step, block, term, strength, estimate
    strengths: dict[str, float]
    selected: dict[str, tuple[str, ...]]
    tune: str | None


@dataclass(frozen=True, eq=False)
class WeightingRecord:
    """How tilting weighted the rows. Its size does not grow with the data."""

    balance: Frame  # column, before, after
    propensities: Frame  # a histogram over observed people: lower, upper, people
    weights: Frame  # the same, for weights scaled to average 1
    effective_size: float
    extreme_share: float


@dataclass(frozen=True, eq=False)
class SensitivityRecord:
    """One estimate traced as the assumption fails."""

    term: str
    parameter: str
    meaning: str
    curve: Frame  # value, estimate, se, lower, upper
    tipping_point: float | None


@dataclass(frozen=True, eq=False)
class FitRecord:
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
    params: Frame  # block, term, estimate, se, statistic, pvalue, lower, upper, status, reason
    notes: tuple[str, ...]
    checks: tuple[Check, ...]
    overidentification: Test | None
    criteria: Criteria | None
    selection: SelectionRecord | None
    weighting: WeightingRecord | None
    roots: Frame | None  # term, then one column per root; the last row is the effective sample size

    @property
    def regression(self) -> pd.DataFrame:
        """The rows of `params` that answer the user's question, indexed by term."""
        return regression(self.params)

    @property
    def terms(self) -> list[str]:
        """The regression's columns."""
        return list(self.params["term"][self.params["block"] == "outcome"])

    @property
    def weak(self) -> bool:
        """Whether any of the regression's coefficients is only weakly determined."""
        return bool((self.regression["status"] == "weak").any())

    @property
    def scale(self) -> tuple[str | None, ...]:
        """Coefficients of two fits are in the same units only if these are equal."""
        return (self.response, self.link, self.event)


def regression(params: pd.DataFrame) -> pd.DataFrame:
    """The regression's coefficients and those derived from them, indexed by term."""
    return params[params["block"].isin(["outcome", "derived"])].set_index("term")


def _histogram(values: Any, counts: Any, span: tuple[float, float]) -> pd.DataFrame:
    people, edges = np.histogram(values, _BINS, range=span, weights=counts)
    return pd.DataFrame({"lower": edges[:-1], "upper": edges[1:], "people": people})


def weighting_record(fit: "Fit") -> WeightingRecord | None:
    """The fit's balance and weights, if it has any."""
    if (weighting := fit.weighting) is None:
        return None
    relative = weighting.weights / np.average(weighting.weights, weights=weighting.counts)
    return WeightingRecord(
        weighting.balance[["before", "after"]].rename_axis("column").reset_index(),
        _histogram(weighting.propensities, weighting.counts, (0.0, 1.0)),
        _histogram(relative, weighting.counts, (min(0.0, relative.min()), max(2.0, relative.max()))),
        float(weighting.effective_size),
        float(weighting.extreme_share),
    )


def selection_record(fit: "Fit") -> SelectionRecord | None:
    """The fit's selection, if it is penalized."""
    if (selection := fit.selection) is None:
        return None
    return SelectionRecord(
        selection.path.reset_index(drop=True),
        {block: float(strength) for block, strength in selection.strengths.items()},
        {block: tuple(terms) for block, terms in selection.selected.items()},
        selection.tune,
    )


def sensitivity_record(sensitivity: Sensitivity) -> SensitivityRecord:
    """The snapshot of what `Fit.sensitivity` returns."""
    tipping_point = sensitivity.tipping_point
    return SensitivityRecord(
        sensitivity.term,
        sensitivity.parameter,
        sensitivity.meaning,
        sensitivity.curve.reset_index(drop=True),
        None if tipping_point is None else float(tipping_point),
    )


def parameters(fit: "Fit", level: float = 0.95) -> pd.DataFrame:
    """`fit.params` as plain columns, with Wald intervals at `level`."""
    params = fit.params.reset_index()
    columns = wald_columns(params["estimate"].to_numpy(), params["se"].to_numpy(), level, fit.degrees_of_freedom)
    return params.assign(lower=columns["lower"], upper=columns["upper"])


def _roots(fit: "Fit") -> pd.DataFrame | None:
    if (roots := fit.roots) is None or len(roots) < 2:
        return None
    names = [f"root {count}" for count in range(1, len(roots) + 1)]
    return roots.T.set_axis(names, axis="columns").rename_axis("term").reset_index()


def fit_record(fit: "Fit", level: float = 0.95) -> FitRecord:
    """Everything the summary shows. This runs the fit's checks."""
    return FitRecord(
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
        selection=selection_record(fit),
        weighting=weighting_record(fit),
        roots=_roots(fit),
    )
