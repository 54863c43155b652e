"""What a fit of repeated measurements adds: the estimates at every visit, and who left when."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from modelspec.backends.arrays import Array
from modelspec.backends.runtime.busy import busy
from modelspec.design.visits.record import Record
from modelspec.errors import ModelspecError, UsageError
from modelspec.estimation.completion import Longitudinal
from modelspec.grammar.mistakes import suggest
from modelspec.inference.effects.scales import mean_measure
from modelspec.inference.search import infer
from modelspec.inference.table import Parameters
from modelspec.results.answers import TESTED_COLUMNS, Answers
from modelspec.results.supplements import Supplement, Supplemented

_PATTERNS_SHOWN = 12
_FEWEST_IN_A_MEAN = 3  # so that saved results hold no subject's own outcomes


def _means(fit: Answers, name: str | None, arms: list[str], level: float) -> Iterator[pd.DataFrame]:
    """The arms' adjusted means, and then each one's difference from the first."""
    if name is None:
        yield fit.mean(level).to_frame("mean").T
        return
    yield fit.adjusted_means(name, arms, level).set_axis(arms)
    for arm in arms[1:]:
        yield fit.effect(name, values=(arms[0], arm), level=level).set_axis([f"{arm} - {arms[0]}"])


class Visits(Answers, Supplemented):
    """The part of a `Fit` that needs a visits() clause."""

    @cached_property
    def _record(self) -> Record:
        return Record.of(self.model.design)

    @cached_property
    def _visits(self) -> dict[str, Answers]:
        """The fit at each visit."""
        schedule, estimator, fits = self._record.schedule, self._estimate.estimator, dict[str, Answers]()
        if not isinstance(estimator, Longitudinal):
            raise UsageError(f"method({self.method}) fits one visit. Choose it with at=, or use method(visits).")
        for visit, label in enumerate(schedule.labels):
            own = visit == schedule.at
            found = self._parameters if own else Parameters(infer(estimator.at_visit(visit).search(), self.vcov_kind))
            fits[label] = replace(self, _parameters=found, _table=found.frame())
        return fits

    def _arms(self, name: str | None) -> tuple[str | None, list[str], Array]:
        """The column of arms, their names with the reference first, and each row's arm."""
        design, record = self.model.design, self._record
        if (name := name or record.arm) is None:
            return None, ["all"], np.zeros(len(design.counts), dtype=int)
        known = sorted(design.table.keys() & design.spec.columns - design.spec.outcome_columns)
        if name not in known or not design.table[name].discrete:
            advice = suggest(str(name), [each for each in known if design.table[each].discrete], "columns")
            raise UsageError(f"`{name}` is not a column of the model that has categories. {advice}")
        column = design.table[name]
        names = list(map(column.name_of, column.distinct()))
        # The regression's reference level is the one that has no coefficient.
        coefficients = self._estimate.estimator.layout.coefficients
        labels = tuple(each.label for each in coefficients if each.group and each.group.columns == {name})
        first = min(names, key=lambda level: any(each.endswith(f"[T.{level}]") for each in labels))
        first = column.name_of(record.reference) if name == record.arm and record.reference is not None else first
        ordered = [first, *(each for each in names if each != first)]
        return (
            name,
            ordered,
            np.array(list(map(ordered.index, names)))[np.searchsorted(column.distinct(), column.values)],
        )

    def by_visit(self, column: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """At every visit, each arm's adjusted mean and its difference from the reference arm's.

        It is indexed by visit and quantity, with estimate, se, lower, upper and, for a difference, pvalue. `column` is
        by default the arm; a regression that has none gets the population's mean.
        """
        name, arms, _ = self._arms(column)
        with busy("Fitting each visit"):
            parts = [(visit, each) for visit, fit in self._visits.items() for each in _means(fit, name, arms, level)]
        visits, frames = zip(*parts, strict=True)
        frame: pd.DataFrame = pd.concat(frames, keys=visits, names=["visit", "quantity"]).reindex(
            columns=TESTED_COLUMNS
        )
        scales = [each.attrs["scale"] for each in frames for _ in each.index]
        frame.attrs = {"measure": mean_measure(self.model.design), "population": "all subjects", "scale": scales}
        return frame.rename_axis(columns=None)

    def patterns(self, by: str | None = None) -> pd.DataFrame:
        """How many subjects of each arm have each pattern of visits, in which x is a visit seen and . is one missed.

        Completers come first, and then those who left, from the latest to the earliest.
        """
        record, (name, arms, codes) = self._record, self._arms(by)
        keys, first, rows = np.unique(
            record.seen @ (1 << np.arange(record.seen.shape[1])), return_index=True, return_inverse=True
        )
        counts = np.bincount(rows * len(arms) + codes, self.model.design.counts, len(keys) * len(arms))
        marks = pd.Index(list(map("".join, np.where(record.seen[first], "x", "."))), name="pattern")
        return pd.DataFrame(counts.reshape(len(keys), -1).round().astype(int), marks, pd.Index(arms, name=name))[::-1]

    def trajectories(self, by: str | None = None) -> pd.DataFrame:
        """The observed mean at each visit, by arm and by the last visit seen, where three subjects or more have it."""
        record, (_, arms, codes), design = self._record, self._arms(by), self.model.design
        labels, cells, rows = record.schedule.labels, codes * (len(record.schedule.labels) + 1) + record.stay, []
        for visit, (seen, values) in enumerate(zip(record.seen.T, np.nan_to_num(record.values.T), strict=True)):
            counts, weights, sums = (
                np.bincount(cells, seen * each) for each in (design.counts, design.weights, design.weights * values)
            )
            for cell in np.flatnonzero(counts >= _FEWEST_IN_A_MEAN).tolist():
                arm, stay = divmod(cell, len(labels) + 1)
                rows.append(
                    (cell, arms[arm], labels[stay - 1], labels[visit], round(counts[cell]), sums[cell] / weights[cell])
                )
        ordered = [row[1:] for row in sorted(rows, key=lambda row: row[0])]
        return pd.DataFrame(ordered, columns=["arm", "last_visit", "visit", "subjects", "mean"])

    def _supplements(self, level: float) -> Iterator[Supplement]:
        yield from super()._supplements(level)
        if (schedule := self.model.design.schedule) is None:
            return
        if isinstance(self._estimate.estimator, Longitudinal):
            try:
                table = self.by_visit(level=level)
            except ModelspecError:  # another visit's failure is no reason to hide this one's fit
                pass
            else:
                at = schedule.labels[schedule.at]
                notes = (f"The {table.attrs['measure']} over all subjects. The regression is that of visit {at}.",)
                yield Supplement("by_visit", "Adjusted means by visit", table.reset_index(), notes)
        patterns = self.patterns()
        if len(patterns) > _PATTERNS_SHOWN:
            common = patterns.index.isin(patterns.sum(axis=1).nlargest(_PATTERNS_SHOWN - 1).index)
            patterns = pd.concat([patterns[common], patterns[~common].sum().to_frame("others").T])
        key = f"Visits {', '.join(schedule.labels)}: x is seen and . is missed."
        frame = patterns.rename_axis(index="visits seen", columns=None).reset_index()
        yield Supplement("missing_patterns", "Subjects by pattern of visits", frame, (key,))
        yield Supplement(
            "trajectories", f"Observed mean of {self.response}", self.trajectories(), schedule.labels, shown=False
        )
