"""A fit's tipping-point analysis, with its conclusion in words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.design import Design
from modelspec.design.visits.record import arm_of
from modelspec.errors import UsageError, require_list
from modelspec.estimation.completion import Imputing
from modelspec.estimators.dropout.methods import imputed_complete_cases
from modelspec.grammar.mistakes import listing, suggest
from modelspec.inference.distributions import wald_columns
from modelspec.inference.tipping.scan import Scan, grid_of
from modelspec.inference.tipping.surface import Quadratic, Refitted, Surface
from modelspec.pooling.rules import Pooled
from modelspec.results.answers import TESTED_COLUMNS
from modelspec.results.estimates import Estimates
from modelspec.results.supplements import Supplement

MAX_SHIFTS = 20_000  # points of a grid
_FARTHEST_ON_LINK = {"log": 5.0, "probit": 5.0}  # else 10, in log odds: a mean is then at the end of its range


@dataclass(frozen=True, eq=False)
class TippingMap:
    """A coefficient as each group's missing outcomes are shifted, in `units`.

    `grid` has a column for each group's shift, and then estimate, se, lower, upper and pvalue. `points` has, for each
    group, its units with no outcome and the shifts `below` and `above` zero at which the conclusion changes when that
    group alone is shifted: NaN if none does. `conclusion` says so in sentences.
    """

    term: str
    by: str | None
    units: str
    level: float
    grid: pd.DataFrame
    points: pd.DataFrame
    conclusion: tuple[str, ...]

    def supplement(self) -> Supplement:
        """Its numbers, for the report and saved results."""
        return Supplement("tipping", f"Tipping points of {self.term}", self.grid, self.conclusion, shown=False)


def _require_predictions(fit: Estimates) -> None:
    design, estimator = fit.model.design, fit._estimate.estimator
    if design.observed.all():
        raise UsageError("No outcome is missing, so there is nothing to shift.")
    if design.spec.penalty is not None:
        raise UsageError("A tipping analysis takes the terms as given. Refit the selected ones without penalty().")
    if fit.method != "complete_case" and not isinstance(estimator, Imputing):
        way = "Use method(visits)." if design.schedule else "Use method(aipw) or complete_case, or fit.sensitivity()."
        raise UsageError(f"method({fit.method}) predicts no missing outcome, so there is none to shift. {way}")


def _coefficient(fit: Estimates, term: str) -> int:
    """The position of a coefficient, which may be named by its column if that has only one."""
    coefficients = fit._estimate.estimator.layout.coefficients[: len(fit.coef)]
    if isinstance(term, str) and term not in fit.coef.index:
        own = [each.label for each in coefficients if each.group and each.group.columns == {term}]
        if len(own) > 1:
            raise UsageError(f"`{term}` has {len(own)} coefficients. Name one of them: {listing(own)}.")
        term = own[0] if own else term
    return int(fit._estimated([term]).argmax())


def _groups(design: Design, by: str | None) -> tuple[list[str], Array]:
    """The groups' names, and each row's group."""
    if by is None:
        return ["shift"], np.zeros(len(design.counts), dtype=int)
    known = sorted(design.table.keys() & design.spec.columns - design.spec.outcome_columns)
    if not isinstance(by, str) or by not in known:
        raise UsageError(f"by must be a column of the model, and `{by}` is not. {suggest(str(by), known, 'columns')}")
    column = design.table[by]
    levels = column.distinct()
    if not column.discrete or len(levels) > 12:
        raise UsageError(f"`{by}` has {len(levels):,} values. by takes a column of at most 12 groups, such as the arm.")
    names = list(map(column.name_of, levels))
    if set(names) & set(TESTED_COLUMNS):
        names = [f"{by}={name}" for name in names]
    return names, np.searchsorted(levels, column.values)


def _axis(values: Any) -> Array:
    listed = require_list(values, "shifts", MAX_SHIFTS)
    if not listed or not all(isinstance(each, Real) and math.isfinite(each) for each in listed):
        raise UsageError(f"shifts takes a list of numbers for each group, not {values!r}.")
    return np.array(listed, dtype=float)


def _axes(design: Design, by: str | None, count: int, shifts: Any) -> list[Array]:
    """A list serves every group, and a group that a mapping leaves out is not shifted."""
    if not isinstance(shifts, Mapping):
        axes = [_axis(shifts)] * count
    elif by is None:
        raise UsageError('shifts by group need the column of the groups, as in by="arm".')
    else:
        column, axes = design.table[by], [np.zeros(1)] * count
        for level, values in shifts.items():
            plain = isinstance(level, Real) and not isinstance(level, bool)
            if (value := column.find(f"{level:.15g}" if plain else str(level))) is None:
                advice = suggest(str(level), map(column.name_of, column.distinct()), "levels")
                raise UsageError(f"{level!r} in shifts is not a level of `{by}`. {advice}")
            axes[int(np.searchsorted(column.distinct(), value))] = _axis(values)
    if (size := math.prod(map(len, axes))) > MAX_SHIFTS:
        raise UsageError(f"These shifts make a grid of {size:,} points, and the most is {MAX_SHIFTS:,}. Give fewer.")
    return axes


def _conclusion(
    term: str, origin: Any, level: float, points: pd.DataFrame, by: str | None, units: str, far: float
) -> list[str]:
    verb = "holds" if origin.lower <= 0 <= origin.upper else "excludes"
    interval = f"{100 * level:g}% interval ({origin.lower:.3g}, {origin.upper:.3g})"
    sentences = [f"With no shift, {term} is {origin.estimate:.3g}, and its {interval} {verb} 0."]
    for group, (missing, below, above) in zip(points.index, points.to_numpy().tolist(), strict=True):
        whose = f"the {missing:,.0f} missing outcome{'s' * (missing != 1)}" + (f" where {by} is {group}" if by else "")
        ways = [f"{abs(each):.3g} {way}" for each, way in ((below, "lower"), (above, "higher")) if not math.isnan(each)]
        if ways:
            sentences.append(f"The conclusion changes if {whose} are {' or '.join(ways)} than predicted.")
        elif missing:
            sentences.append(f"No shift of {whose} changes the conclusion, up to {far:.3g} either way.")
    return [*sentences, f"Shifts are in {units}."]


def _surface(fit: Estimates, position: int, by: str | None, farthest: float) -> Surface:
    design, vcov = fit.model.design, "robust" if fit.vcov_kind == "model" else fit.vcov_kind
    names, groups = _groups(design, by)
    estimator = fit._estimate.estimator
    imputing = estimator if isinstance(estimator, Imputing) else imputed_complete_cases(design, fit.model.registry)
    surface = Refitted(imputing, np.where(design.observed, -1, groups), position, vcov)
    linear = (fit.family, fit.link) == ("gaussian", "identity")
    return Quadratic(surface, len(names), farthest / 4) if linear else surface


def tipping_map(fits: Sequence[Estimates], term: str, by: str | None, shifts: Any, level: float) -> TippingMap:
    """See `Fit.tipping`. Several fits are those to each imputation, and are pooled by Rubin's rules."""
    fit = fits[0]
    design, position = fit.model.design, _coefficient(fit, term)
    _require_predictions(fit)
    coefficient, freedom = fit._estimate.estimator.layout.coefficients[position], fit.degrees_of_freedom
    if by is None and (shifts is None or isinstance(shifts, Mapping)):
        by = arm_of(design, coefficient.group.columns if coefficient.group else frozenset())
    names, groups = _groups(design, by)
    axes = None if shifts is None else _axes(design, by, len(names), shifts)
    if fit.link == "identity":
        units = f"units of {fit.response}"
        farthest = float(np.ptp(design.response(design.spec.outcome).values[design.observed]))
    else:
        units = {"logit": "log odds", "log": "the log of the mean"}.get(str(fit.link), f"units of the {fit.link} link")
        farthest = _FARTHEST_ON_LINK.get(str(fit.link), 10.0)
    surfaces = [_surface(each, position, by, farthest) for each in fits]

    def at(nodes: Array) -> dict[str, Array]:
        values, variances = np.swapaxes([surface(nodes) for surface in surfaces], 0, 1)
        if len(fits) > 1:
            return Pooled.of(values, np.sqrt(variances), freedom).columns(level)
        return wald_columns(values[0], np.sqrt(variances[0]), level, freedom)

    scan = Scan(at, len(names), farthest)
    found = scan.points()
    nodes = np.vstack([np.zeros(len(names)), grid_of(axes or scan.default_axes(found))])
    columns = at(nodes)
    table = pd.DataFrame(dict(zip(names, nodes.T, strict=True)) | {name: columns[name] for name in TESTED_COLUMNS})
    missing = np.bincount(groups, design.counts * ~design.observed).round().astype(int)
    points = pd.DataFrame({"missing": missing, "below": found[:, 0], "above": found[:, 1]}, pd.Index(names, name=by))
    words = _conclusion(coefficient.label, table.iloc[0], level, points, by, units, farthest)
    return TippingMap(coefficient.label, by, units, level, table.iloc[1:].reset_index(drop=True), points, tuple(words))
