"""Turning one factor into columns: as it is, as indicators, as polynomials or as splines."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from modelspec import thresholds
from modelspec.design.columns import Column, Floats, Table
from modelspec.design.encoding.arithmetic import Expression
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing, suggest
from modelspec.spec import Factor
from modelspec.spec.functions import Categories, Polynomial, Spline, basis_of
from modelspec.spec.limits import MAX_LEVELS


class Basis(Protocol):
    """What a factor learned from the data. `full` asks a categorical for its first level too."""

    @property
    def expression(self) -> Expression:
        """The expression that is turned into columns."""
        ...

    def suffixes(self, full: bool) -> list[str]:
        """What each column adds to the factor's label."""
        ...

    def columns(self, table: Table, full: bool) -> list[Floats]:
        """One array for each suffix: finite, but NaN where a variable is missing. Not to be written to."""
        ...


@dataclass(frozen=True, eq=False)
class Plain:
    """A number, as it is."""

    expression: Expression

    def suffixes(self, full: bool) -> list[str]:
        """One empty suffix: the label is the factor's."""
        return [""]

    def columns(self, table: Table, full: bool) -> list[Floats]:
        """The one column."""
        return [self.expression.numbers(table)]


@dataclass(frozen=True, eq=False)
class Indicators:
    """Categories, coded against a reference level unless `full`."""

    expression: Expression
    values: Floats  # in order
    names: tuple[str, ...]
    reference: int

    def suffixes(self, full: bool) -> list[str]:
        """[T.level], or [level] when no level is left out."""
        return [f"[{'' if full else 'T.'}{self.names[at]}]" for at in self._coded(full)]

    def columns(self, table: Table, full: bool) -> list[Floats]:
        """A 0/1 column for each coded level. An unseen level is an error, never the reference."""
        column = self.expression.column(table)
        missing = np.isnan(column.values)
        unseen = ~(np.isin(column.values, self.values) | missing)
        if unseen.any():
            raise unseen_level(self.expression.factor.text, column.name_of(column.values[unseen][0]), self.names)
        return [np.where(missing, np.nan, column.values == self.values[at]) for at in self._coded(full)]

    def _coded(self, full: bool) -> list[int]:
        return [at for at in range(len(self.names)) if full or at != self.reference]


@dataclass(frozen=True, eq=False)
class _Curves:
    """Several smooth functions of one number."""

    expression: Expression
    size: int

    def suffixes(self, full: bool) -> list[str]:
        return [f"[{number + 1}]" for number in range(self.size)]

    def columns(self, table: Table, full: bool) -> list[Floats]:
        values = self.expression.numbers(table)
        present = ~np.isnan(values)
        with np.errstate(all="ignore"):
            curves = self._curves(values)
        for curve in curves:
            self.expression.require_finite(curve, present, table)
        return curves

    def _curves(self, values: Floats) -> list[Floats]:
        return [values ** (power + 1) for power in range(self.size)]


@dataclass(frozen=True, eq=False)
class _Orthogonal(_Curves):
    """R's poly(): q[k+1] = ((x - centers[k]) q[k] - norms[k] q[k-1]) / norms[k+1], from q[0] = 1 / norms[0]."""

    centers: tuple[float, ...]
    norms: tuple[float, ...]

    def _curves(self, values: Floats) -> list[Floats]:
        curves = [np.zeros_like(values), np.full_like(values, 1 / self.norms[0])]
        for k, center in enumerate(self.centers):
            curves.append(((values - center) * curves[-1] - self.norms[k] * curves[-2]) / self.norms[k + 1])
        return curves[2:]


@dataclass(frozen=True, eq=False)
class _Splines(_Curves):
    """Combinations of B-splines. Beyond the data the end pieces continue, as in R: if `natural`, as straight lines."""

    knots: Floats
    degree: int
    natural: bool

    def _curves(self, values: Floats) -> list[Floats]:
        from scipy.interpolate import BSpline

        # As in R, the first spline is left to the intercept.
        spline = BSpline(self.knots, np.eye(len(self.knots) - self.degree - 1)[:, 1:], self.degree)
        inside = values.real
        if self.natural:  # the combinations with no curvature at either end
            ends = self.knots[[0, -1]]
            free = np.linalg.qr(spline(ends, nu=2).T, mode="complete").Q[:, 2:]
            spline, inside = BSpline(self.knots, spline.c @ free, self.degree), np.clip(inside, *ends)
        splines = spline(inside)
        if self.natural or np.iscomplexobj(values):  # SciPy takes no complex step
            splines = splines + (values - inside)[..., None] * spline(inside, nu=1)
        return list(np.moveaxis(splines, -1, 0))


def learn_basis(factor: Factor, table: Table, counts: Floats) -> Basis:
    """Learn a factor on the rows where its columns are present, each standing for `counts` (n,) units."""
    settings = basis_of(factor.expression)
    expression = Expression.learn(factor, settings.argument if settings else factor.expression, table, counts)
    if isinstance(settings, Polynomial | Spline):
        values = expression.numbers(table)
        present = ~np.isnan(values)
        if isinstance(settings, Spline):
            return _learn_splines(expression, settings, values[present], counts[present])
        if settings.raw:
            return _Curves(expression, settings.degree)
        return _learn_orthogonal(expression, settings.degree, values[present], counts[present])
    column = expression.column(table)
    if isinstance(settings, Categories) or column.levels is not None:
        return _learn_indicators(expression, column, settings.reference if settings else None, counts)
    return Plain(expression)


def unseen_level(what: str, level: str, levels: tuple[str, ...]) -> DataError:
    """The error for a level outside those fitted."""
    return DataError(f"{what} has the level {level!r}, which the fitted data did not. Its levels: {listing(levels)}.")


def check_levels(what: str, levels: int, units: float) -> None:
    """Refuse categories that are too many, or that identify the rows."""
    if levels > MAX_LEVELS or (levels > thresholds.FEW_LEVELS and levels == units):
        reason = f"the limit is {MAX_LEVELS}" if levels > MAX_LEVELS else "one for every row"
        raise DataError(
            f"{what} has {levels:,} levels ({reason}). If it is an identifier, remove it from the terms or name it "
            "in cluster(); otherwise merge its rare levels."
        )


def _learn_indicators(expression: Expression, column: Column, reference: str | None, counts: Floats) -> Indicators:
    text, values = expression.factor.text, column.distinct()
    check_levels(text, len(values), counts.sum())
    names = tuple(map(column.name_of, values))
    if len(names) < 2:
        raise DataError(f"{text} is {names[0]!r} in every row used, so it has no effect to estimate. Remove it.")
    value = values[0] if reference is None else column.find(reference)
    if value is None:
        raise DataError(f"{text} has no level {reference!r}. {suggest(reference or '', names, 'levels')}")
    return Indicators(expression, values, names, int(np.searchsorted(values, value)))


def _require_distinct(expression: Expression, values: Floats, size: int) -> None:
    distinct = len(np.unique(values))
    if distinct <= size:
        raise DataError(
            f"{expression.factor.text} needs {size + 1} distinct values, and the data has {distinct}. "
            "Ask for fewer columns, or use C()."
        )


def _learn_orthogonal(expression: Expression, degree: int, values: Floats, units: Floats) -> Basis:
    _require_distinct(expression, values, degree)
    centers, norms = [], [float(np.sqrt(units.sum()))]
    earlier, latest = np.zeros_like(values), np.full_like(values, 1 / norms[0])
    with np.errstate(all="ignore"):
        for _ in range(degree):
            centers.append(float(units @ (values * latest**2)))
            following = (values - centers[-1]) * latest - norms[-1] * earlier
            norms.append(float(np.sqrt(units @ following**2)))
            earlier, latest = latest, following / norms[-1]
    return _Orthogonal(expression, degree, tuple(centers), tuple(norms))


def _learn_splines(expression: Expression, settings: Spline, values: Floats, units: Floats) -> Basis:
    _require_distinct(expression, values, settings.df)
    order = np.argsort(values)
    values, reached = values[order], np.cumsum(units[order])
    # R's default quantiles, of the rows repeated by their counts.
    ranks = np.linspace(0, reached[-1] - 1, settings.df - (1 if settings.natural else settings.degree) + 2)[1:-1]
    below, above = (values[np.searchsorted(reached, rank, side="right")] for rank in (np.floor(ranks), np.ceil(ranks)))
    inner = np.array(settings.knots) if settings.knots else below + (ranks % 1) * (above - below)
    if len(inner) and not values[0] < inner[0] <= inner[-1] < values[-1]:
        raise DataError(
            f"{expression.factor.text} needs its knots between {values[0]:g} and {values[-1]:g}, the ends of the data."
            if settings.knots
            else f"{expression.factor.text} has a knot at the edge of the data, where many rows share one value. "
            "Lower df, give knots=, or use poly()."
        )
    ends = np.ones(settings.degree + 1)
    knots = np.concatenate([values[0] * ends, inner, values[-1] * ends])
    return _Splines(expression, settings.df, knots, settings.degree, settings.natural)
