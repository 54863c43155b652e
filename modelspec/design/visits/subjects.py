"""From wide or long data to one row for each subject, with a column for the response at each visit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from modelspec.design.codes import ValueLabels, by_codes
from modelspec.design.columns import Column, Floats, Indices, Table
from modelspec.design.conversion import first_row
from modelspec.design.encoding.arithmetic import Expression
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing, suggest
from modelspec.grammar.printer import show_name
from modelspec.readers.header import header_of
from modelspec.readers.values import NUMERAL
from modelspec.spec import Factor, Spec
from modelspec.spec.schedule import MAX_VISITS, Schedule, numbered_order


@dataclass(frozen=True, eq=False)
class Subjects:
    """`rows` has each subject's first row in the input, and `index` its label."""

    table: Table
    rows: Indices
    index: pd.Index
    schedule: Schedule


def by_subject(spec: Spec, table: Table, frame: pd.DataFrame) -> Subjects:
    """The converted columns of `frame`, for a spec with a visits() clause."""
    assert spec.visits is not None
    return _from_wide(spec, table, frame.index) if spec.visits.columns else _from_long(spec, table, frame)


def _response(factor: Factor, table: Table) -> Column:
    if factor.column is not None:
        return table[factor.column]
    counts = np.ones(len(table[min(factor.columns)].values))
    expression = Expression.learn(factor, factor.expression, table, counts)
    if expression.scalings:
        raise DataError(
            f"With visits(), {factor.text} could take its mean and spread from any visit. Write the numbers that are "
            f"meant, as in I(({show_name(min(factor.columns))} - 20) / 5)."
        )
    return expression.column(table)


def _coded_like(outcome: Column, column: Column, name: str, label: str) -> Column:
    """An earlier visit, with the outcome's codes for its categories."""
    if (outcome.levels is None) == (column.levels is None) and set(column.levels or ()) <= set(outcome.levels or ()):
        codes = [(outcome.levels or ()).index(level) for level in column.levels or ()]
        found = np.array([*codes, np.nan])[np.nan_to_num(column.values, nan=-1).astype(int)] if codes else column.values
        return replace(outcome, values=found)
    if np.isnan(column.values).all():
        return replace(outcome, values=column.values)
    held = (listing(map(each.name_of, each.distinct()[:3])) for each in (column, outcome))
    raise DataError(
        f"visits() takes earlier measurements of the outcome, but `{name}` holds {next(held)} where `{label}` holds "
        f"{next(held)}. Code every visit in the same way."
    )


def _from_wide(spec: Spec, table: Table, index: pd.Index) -> Subjects:
    """An outcome that is a function of its column has that function applied to each visit in turn."""
    assert spec.visits is not None
    response, names = spec.outcome.response, spec.visits.columns
    _require_few(len(names) + 1, "visits() lists")
    (last,) = response.columns
    given = [*(_coded_like(table[last], table[name], name, last) for name in names), table[last]]
    schedule = Schedule.of((*names, last), len(names))
    visits = {key: _response(response, table | {last: each}) for key, each in zip(schedule.columns, given, strict=True)}
    others = {name: column for name, column in table.items() if name not in names}
    return Subjects(others | visits, np.arange(len(index)), index, schedule)


def _require_few(count: int, source: str) -> None:
    if count > MAX_VISITS:
        raise DataError(
            f"{source} {count:,} visits, and the most is {MAX_VISITS}. Visits are planned times that subjects share: "
            "group days or dates into them."
        )


def _visit_order(name: str, column: Column, given: pd.Series, value_labels: ValueLabels) -> Floats:
    """The column's values in time order. Numbers, durations, dates, ordered categories and labelled codes have one."""
    values = column.distinct()
    if column.levels is None or (isinstance(given.dtype, pd.CategoricalDtype) and given.dtype.ordered):
        return values
    if given.dtype.kind in "mM":
        return np.asarray(pd.unique(column.values[np.argsort(given.to_numpy())]))
    if value_labels and (codes := by_codes(replace(column, values=values), value_labels)).levels is None:
        coded = values[np.argsort(codes.values)]
        labels = list(map(column.name_of, coded))
        # Stata's encode and SPSS's AUTORECODE number text by the alphabet.
        if labels != sorted(labels) or numbered_order(labels) == list(range(len(labels))):
            return coded
    labels = list(map(column.name_of, values))
    if not all(map(NUMERAL.fullmatch, labels)):
        raise DataError(
            f"The visits in `{name}` ({listing(map(repr, labels[:5]))}{', ...' if len(labels) > 5 else ''}) are text, "
            "which has no order in time. Use a column of numbers, such as the week, or make it an ordered category: "
            "pd.Categorical(column, categories=[first, second, ...], ordered=True)."
        )
    return values[np.argsort(list(map(float, labels)))]


def _from_long(spec: Spec, table: Table, frame: pd.DataFrame) -> Subjects:
    """Subjects come in the order of their first rows. One with no visit has a row with no outcome."""
    assert spec.visits is not None
    time, identifier, response = str(spec.visits.time), str(spec.visits.id), spec.outcome.response
    given = dict(zip(header_of(frame, [time, identifier]), frame.columns, strict=True))
    outcome, ids, times = _response(response, table), table[identifier], table[time]
    dated = ~np.isnan(times.values)
    for name, lacking in ((identifier, np.isnan(ids.values)), (time, ~dated & ~np.isnan(outcome.values))):
        if lacking.any():
            raise DataError(f"`{name}` is missing in {first_row(frame.index, lacking)}. Fill it in, or remove the row.")
    subject, known = pd.factorize(ids.values)
    rows = np.unique(subject, return_index=True)[1]

    def who(row: int) -> str:
        return f"the subject whose `{identifier}` is {ids.name_of(ids.values[row])}"

    _require_few(len(times.distinct()), f"`{time}` has")
    order = _visit_order(time, times, frame[given[time]], frame.attrs.get("value_labels", {}).get(given[time], {}))
    labels = tuple(map(times.name_of, order))
    schedule = Schedule.of(labels, _position(spec.visits.at, labels, time))
    timed = np.flatnonzero(dated)
    cells = subject[timed] * len(order) + np.argsort(order)[np.searchsorted(np.sort(order), times.values[timed])]
    if (repeated := np.bincount(cells)[cells] > 1).any():
        one, other = timed[cells == cells[np.argmax(repeated)]][:2].tolist()
        raise DataError(
            f"Rows {one + 1} and {other + 1} are both visit {times.name_of(times.values[one])} of {who(one)}. Keep one "
            f"row for each `{identifier}` and `{time}`. If sites reuse their numbers, give each subject its own."
        )

    def spread(column: Column) -> list[Column]:
        values = np.full(len(known) * len(order), np.nan)
        values[cells] = column.values[timed]
        return [replace(column, values=each.copy()) for each in values.reshape(len(known), -1).T]

    wide = dict(zip(schedule.columns, spread(outcome), strict=True))
    unused = {time, identifier} - spec.variables - set(spec.sampling.values())
    for name in sorted(table.keys() - unused):
        column = table[name]
        if name in response.columns:
            wide[name] = spread(column)[schedule.at]
            continue
        values, present = np.full(len(known), np.nan), np.flatnonzero(~np.isnan(column.values))
        values[subject[present[::-1]]] = column.values[present[::-1]]
        if len(changed := present[column.values[present] != values[subject[present]]]):
            row = int(changed[0])
            raise DataError(
                f"`{name}` changes within {who(row)}, from {column.name_of(values[subject[row]])} to "
                f"{column.name_of(column.values[row])} in row {row + 1}. With visits(), every column but the outcome "
                "describes the subject: use its value at baseline."
            )
        wide[name] = replace(column, values=values)
    return Subjects(wide, rows, pd.Index(frame[given[identifier]].iloc[rows]), schedule)


def _position(at: str | None, labels: tuple[str, ...], time: str) -> int:
    if len(labels) < 2:
        raise DataError(f"visits() needs two visits or more, and `{time}` has {len(labels)}. Remove the clause.")
    if at is not None and at not in labels:
        raise DataError(f"at={at} is not a visit in `{time}`. {suggest(at, labels, 'visits')}")
    return len(labels) - 1 if at is None else labels.index(at)
