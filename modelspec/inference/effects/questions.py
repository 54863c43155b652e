"""What can be asked of a fit's population, as labelled statistics of its `Margins`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad

from modelspec.backends.lowering.summand import Summand, built_once
from modelspec.design import Column, Design, Table
from modelspec.errors import UsageError
from modelspec.grammar.mistakes import listing, suggest
from modelspec.inference.effects.groups import MAX_GROUPS, level_of
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.scales import Scale, effect_scale, identity, is_share, mean_measure
from modelspec.inference.effects.statistic import Statistic
from modelspec.inference.effects.targets import Target

Labelled = Iterator[tuple[tuple[Any, ...], Statistic]]


@dataclass(frozen=True)
class Question:
    """`ask` gives one group's statistics for one target, each with a label for each of `names`.

    Intervals are symmetric on the `scale`. Under "log" the statistics are logs, and under "logit" they are shares.
    """

    measure: str
    ask: Callable[[Margins, Target, int], Labelled]
    names: tuple[str | None, ...] = ()
    scale: Literal["identity", "log", "logit"] = "identity"
    tested: bool = False  # whether 0 is a null value
    differences: bool = False  # whether each group is set against the first
    remark: str = ""

    def statistics(self, margins: Margins) -> Labelled:
        """For every group and target, labelled in that order."""
        groups, first = margins.groups, dict[Any, Any]()
        for code, level in enumerate(groups.levels):
            for category, target in margins.targets:
                for label, statistic in self.ask(margins, target, code):
                    key = (*label, *category)
                    if not self.differences:
                        yield (*([] if groups.name is None else [level]), *key), statistic
                    elif code:
                        yield (f"{level} vs {groups.levels[0]}", *key), statistic - first[key]
                    else:
                        first[key] = statistic

    def between_groups(self, margins: Margins) -> Question:
        """The differences of each group from the first, or for a ratio the ratios."""
        if len(margins.groups.levels) < 2:
            raise UsageError("Differences need by=, with a column that has at least two values.")
        ratio = self.scale == "log"
        measure = f"{'ratio' if ratio else 'difference'} between groups in the {self.measure}"
        return replace(self, measure=measure, scale="log" if ratio else "identity", tested=True, differences=True)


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


def _column(design: Design, name: str) -> Column:
    columns = design.spec.outcome.terms.columns
    if not isinstance(name, str):
        raise UsageError(f"column must be the name of a column, not {name!r}.")
    if name not in columns:
        raise UsageError(f"`{name}` is not a column of the regression. {suggest(name, sorted(columns), 'columns')}")
    return design.table[name]


def _value(name: str, column: Column, given: Any) -> float:
    if column.levels is None and isinstance(given, int | float | np.number) and np.isfinite(given):
        return float(given)
    found = column.find(str(given)) if column.discrete else None
    if found is None:
        known = f"one of {listing(map(column.name_of, column.distinct()[:12]))}" if column.discrete else "a number"
        raise UsageError(f"A value of `{name}` must be {known}, not {given!r}.")
    return found


def _categorical(design: Design, name: str) -> bool:
    column, factors = design.table[name], design.spec.outcome.terms.factors
    return column.levels is not None or any(each.categorized == name for each in factors) or len(column.distinct()) == 2


def _set(design: Design, name: str, value: float) -> Table:
    """The column with this value in every row."""
    return {name: replace(design.table[name], values=np.broadcast_to(value, len(design.counts)))}


def _mean(margins: Margins, target: Target, code: int) -> Labelled:
    yield (), margins.mean(target, code)


def mean(design: Design) -> Question:
    """The mean outcome."""
    return Question(mean_measure(design), _mean, scale="logit" if is_share(design) else "identity")


def _adjusted(name: str, levels: Sequence[float], margins: Margins, target: Target, code: int) -> Labelled:
    for level in levels:
        label = level_of(margins.design.table[name], level)
        yield (label,), margins.average(target, code, _set(margins.design, name, level))


def adjusted_means(design: Design, name: str, values: Sequence[Any] | None) -> Question:
    """The mean prediction with a column set to each value in all rows (the standardized mean, or predictive margin)."""
    column = _column(design, name)
    if values is None and not (column.discrete or _categorical(design, name)):
        raise UsageError(f"`{name}` is continuous, so give the values to set it to, as values=[...].")
    if values is not None and not 0 < len(values) <= MAX_GROUPS:
        raise UsageError(f"values must hold 1 to {MAX_GROUPS} values.")
    levels = column.distinct().tolist() if values is None else [_value(name, column, each) for each in values]
    question, ask = mean(design), partial(_adjusted, name, list(dict.fromkeys(levels)))
    return replace(question, measure=f"{question.measure} if everyone had each {name}", ask=ask, names=(name,))


def _effects(
    name: str, scale: Scale, levels: Sequence[float] | None, margins: Margins, target: Target, code: int
) -> Labelled:
    """The change from the first level to each other one or, with no levels, the average slope."""
    design, line = margins.design, (scale.origin, scale.unit)

    def average(changed: Table) -> Statistic:
        found = margins.average(target, code, changed)
        if scale.function is not identity and (found.value - scale.origin) / scale.unit <= 0:
            raise UsageError('A ratio needs means above zero. Use kind="difference".')
        return found

    if levels is None:
        pair = average({}), margins.average(target, code, along=name)
        yield (name,), Statistic.through(_rate(scale.function), pair, *line)
        return
    first, name_of = average(_set(design, name, levels[0])), design.table[name].name_of
    for level in levels[1:]:
        change = Statistic.through(_contrast(scale.function), (first, average(_set(design, name, level))), *line)
        yield (f"{name}: {name_of(level)} vs {name_of(levels[0])}",), change


def effect(design: Design, name: str, kind: str, values: Sequence[Any] | None, by: str | None = None) -> Question:
    """Contrasts of the average prediction. A ratio's interval and test are on the log scale."""
    scale, column = effect_scale(design, kind), _column(design, name)
    levels = column.distinct().tolist() if _categorical(design, name) else None
    if values is not None:
        if len(values) != 2:
            raise UsageError(f"values must be a pair (from, to), not {values!r}.")
        levels = [_value(name, column, each) for each in values]
    interacts = by is None or any({name, by} <= term.columns for term in design.spec.outcome.terms.terms)
    return Question(
        scale.measure,
        partial(_effects, name, scale, levels),
        (None,),
        "log" if scale.ratio else "identity",
        tested=True,
        remark="" if interacts else f"with no interaction of {name} and {by} in the regression",
    )
