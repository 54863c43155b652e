"""The response of each subject at each visit, when each left, and the refusals of visits that cannot be modelled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelspec import thresholds
from modelspec.design.columns import Column, Floats, Indices, Mask
from modelspec.design.design import Design
from modelspec.design.responses import other_and_event
from modelspec.errors import DataError, UsageError
from modelspec.grammar.mistakes import listing, suggest
from modelspec.spec.schedule import Schedule, numbered_order


@dataclass(frozen=True, eq=False)
class Record:
    """`values` (n, T) is the response, coded as the regression's is, with NaN at a missed visit."""

    design: Design
    schedule: Schedule
    values: Floats

    @classmethod
    def of(cls, design: Design) -> Record:
        """That of a design with a visits() clause."""
        schedule, model = design.schedule, design.spec.outcome
        if schedule is None:
            raise UsageError("This needs a model of repeated measurements. Add a visits(...) clause to the formula.")
        outcome = design.values_of(model.response)
        columns = [design.table[name] for name in schedule.columns]
        if model.event is not None:
            names = tuple(map(outcome.name_of, other_and_event(model, outcome).values))
            columns = [_binary(each, names, label) for each, label in zip(columns, schedule.labels, strict=True)]
        return cls(design, schedule, np.column_stack([each.values for each in columns]))

    @cached_property
    def seen(self) -> Mask:
        """Whether each subject has each visit, (n, T)."""
        return np.asarray(~np.isnan(self.values))

    @cached_property
    def stay(self) -> Indices:
        """How many visits passed before each subject left, which is the position of the first one after that, (n,)."""
        return _stay(self.seen)

    @cached_property
    def gaps(self) -> Mask:
        """The missed visits that come before one that was seen, (n, T)."""
        return np.asarray(~self.seen & (np.arange(self.seen.shape[1]) < self.stay[:, None]))

    @cached_property
    def arm(self) -> str | None:
        """The column that dropout() names as the arm, or else the regression's first with categories or two values."""
        dropout = self.design.spec.dropout
        return dropout.arm if dropout and dropout.arm else arm_of(self.design, self.design.spec.outcome.terms.columns)

    @cached_property
    def reference(self) -> float | None:
        """The arm's value in the reference arm, if dropout() names one."""
        dropout = self.design.spec.dropout
        if dropout is None or dropout.reference is None:
            return None
        column = self.design.table[str(dropout.arm)]
        if not column.discrete:
            raise DataError(f"The arm `{dropout.arm}` has {len(column.distinct()):,} values. Name the column of arms.")
        if (value := column.find(dropout.reference)) is None:
            advice = suggest(dropout.reference, map(column.name_of, column.distinct()), "arms")
            raise DataError(f"The reference {dropout.reference!r} is not an arm in `{dropout.arm}`. {advice}")
        return value

    def subject(self, faulty: Mask) -> tuple[str, int]:
        """The first of some subjects in words, and its row."""
        design, visits = self.design, self.design.spec.visits
        position = int(np.argmax(faulty[design.source_rows] & (design.source_rows >= 0)))
        label, others = design.source_index[position], int(design.counts @ faulty) - 1
        who = f"whose `{visits.id}` is {label}" if visits and visits.id else f"in row {position + 1} (index {label})"
        return f"the subject {who}" + (f" (and {others:,} more)" if others else ""), int(design.source_rows[position])


def _stay(seen: Mask) -> Indices:
    return np.asarray((seen * np.arange(1, seen.shape[1] + 1)).max(axis=1))


def arm_of(design: Design, columns: frozenset[str]) -> str | None:
    """The first of these columns that the regression holds as categories, or that has two values."""
    for factor in design.spec.outcome.terms.factors:
        name = min(factor.columns) if len(factor.columns) == 1 else None
        if name in columns and (
            factor.categorized or design.table[name].levels or len(design.table[name].distinct()) == 2
        ):
            return name
    return None


def _binary(column: Column, names: tuple[str, ...], label: str) -> Column:
    """0 and 1, for the other value and the event."""
    values = column.distinct()
    if others := [name for name in map(column.name_of, values) if name not in names]:
        raise DataError(
            f"The outcome has the two values {listing(names)}, but at visit {label} it is also {others[0]}. Code every "
            "visit in the same way, or write family(gaussian)."
        )
    codes = np.array([*(names.index(column.name_of(value)) for value in values), np.nan])
    return replace(column, values=codes[np.searchsorted(values, column.values)])


def _require_time_order(record: Record) -> None:
    """Out of order, those who left would seem to have come back, and so be taken as missing at random."""
    visits, labels, counts = record.design.spec.visits, record.schedule.labels, record.design.counts
    order = numbered_order(labels) if visits and visits.columns else None
    if order and counts @ _stay(record.seen[:, order]) < counts @ record.stay:
        raise DataError(
            f"The visits are taken in the order {', '.join(labels)}, but their names and the times at which subjects "
            f"left both point to {', '.join(labels[at] for at in order)}. List the earlier visits in time order. To "
            "analyse one that is not the last, leave out the later ones, or give long data and write at=."
        )


def _require_baseline_covariates(record: Record) -> None:
    """A column that is part of the treatment, such as the dose, would keep its effect in the reference arm's means."""
    design = record.design
    inside = design.table[str(record.arm)].values == record.reference
    terms = (term for term in design.spec.outcome.terms.terms if record.arm not in term.columns)
    for name in sorted({name for term in terms for name in term.columns}):
        column = design.table[name]
        alike = column.values == (value := column.values[inside][0])
        share = design.counts @ alike / design.counts.sum()
        if alike[inside].all() and share ** (design.counts @ inside) < thresholds.CONSTANT_BY_CHANCE:
            raise DataError(
                f"`{name}` is {column.name_of(value)} throughout the reference arm and not in the others, so that arm "
                f"has no means for their subjects. If it describes the treatment, make it part of `{record.arm}`, or "
                f"write it only in an interaction with `{record.arm}`. Otherwise remove it."
            )


def check_visits(design: Design) -> None:
    """Refuse an unknown reference arm, a visit that no one in some arm has, and what defeats a reference strategy."""
    record, dropout = Record.of(design), design.spec.dropout
    if record.reference is not None and dropout and dropout.strategy != "at_random":
        _require_time_order(record)
        _require_baseline_covariates(record)
    if design.spec.method == "complete_case":
        return
    groups = [("", np.ones(len(record.seen), dtype=bool))]
    if record.arm is not None and (arm := design.table[record.arm]).discrete:
        groups += [(f" whose `{record.arm}` is {arm.name_of(each)}", arm.values == each) for each in arm.distinct()]
    for who, members in groups:
        if not (reached := record.seen[members].any(axis=0)).all():
            guessed = who and not (dropout and dropout.arm)
            raise DataError(
                f"No subject{who} has an outcome at visit {record.schedule.labels[np.argmin(reached)]}, so the mean "
                "there cannot be estimated. Leave that visit out"
                + (", or those subjects." if who else ".")
                + (f" If `{record.arm}` is not the arm, name that: dropout(at_random, arm=...)." if guessed else "")
            )
