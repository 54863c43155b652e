"""Lay out cells by model and quantity as the fewest tables that each fit across a page."""

import itertools
import math
import textwrap
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from modelspec.report.document import Block, Table
from modelspec.report.render import WIDTH

Cells = Mapping[str, Mapping[str, tuple[str, ...]]]  # by model and then quantity: a cell, which may take two lines

# Characters across a page. LaTeX's is that of the article class in small type.
ROOM = {"text": WIDTH, "markdown": 120, "html": 125, "latex": 91, "word": 91}


def parts[T](items: Sequence[T], count: int) -> list[Sequence[T]]:
    """Consecutive parts of nearly equal lengths."""
    ends = [math.ceil(len(items) * part / count) for part in range(count + 1)]
    return [items[start:end] for start, end in itertools.pairwise(ends) if end > start]


def _labels(cells: Cells, names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(label for name in names for label in cells.get(name, ())))


def _lines(rows: Mapping[str, Iterable[tuple[str, ...]]], fold: int | None = None) -> tuple[tuple[str, ...], ...]:
    return tuple(
        line
        for label, cells in rows.items()
        for line in itertools.zip_longest(
            textwrap.wrap(label, fold, subsequent_indent="... ") if fold else [label], *cells, fillvalue=""
        )
    )


@dataclass(frozen=True)
class Grid:
    """Models with equal `kinds` belong in one table. `facts` go under a rule, or beside the cells."""

    cells: Cells
    kinds: Mapping[str, Hashable] = field(default_factory=dict)
    facts: Cells = field(default_factory=dict)
    fold: int | None = None  # the width at which a quantity's name goes on to the next line

    def _across(self, names: Sequence[str]) -> Table:
        """A column for each model."""
        body, footer = (
            _lines({label: [part[name].get(label, ()) for name in names] for label in _labels(part, names)}, self.fold)
            for part in (self.cells, self.facts)
        )
        return Table(("", *names), body, footer=footer)

    def _down(self, names: Sequence[str], labels: Sequence[str]) -> Iterator[Table]:
        """A row for each model, from the widest form to the narrowest. Facts that all of them share become a note."""
        facts = {label: {self.facts[n].get(label) for n in names} - {None} for label in _labels(self.facts, names)}
        shared = {label: cell[0] for label, (cell, *others) in facts.items() if cell and not others}
        note = ("; ".join(f"{label}: {value}" for label, value in shared.items()) + ".",) if shared else ()
        varied = [label for label in facts if label not in shared]
        for columns, joined in itertools.product([[*labels, *varied], labels], [True, False]):
            rows = {n: [{**self.facts.get(n, {}), **self.cells[n]}.get(c, ()) for c in columns] for n in names}
            if joined:
                rows = {name: [(" ".join(cell),) for cell in row] for name, row in rows.items()}
            yield Table(("", *columns), _lines(rows), notes=note)

    def _groups(self) -> list[list[str]]:
        groups: dict[Hashable, list[str]] = {}
        kind = next(iter(self.kinds.values()), None)
        for name in self.cells:
            kind = self.kinds.get(name, kind)  # a model that failed stays with the one before it
            groups.setdefault(kind, []).append(name)
        # Models that each have their own regression are a sequence of adjustments, and belong side by side.
        return list(groups.values()) if min(map(len, groups.values())) > 1 else [list(self.cells)]

    def _pages(self, names: Sequence[str], room: int) -> list[tuple[Sequence[str], Table]]:
        """Tables, each with the models whose notes go under it."""
        labels = _labels(self.cells, names)
        for count in range(1, len(names) + 1):
            pages = [(part, self._across(part)) for part in parts(names, count)]
            if all(table.width <= room for _, table in pages):
                break
            # Models go down the side when they are the many; then the notes follow the last of their columns.
            fitting = (next((t for t in self._down(names, p) if t.width <= room), None) for p in parts(labels, count))
            if (count == 1 or len(names) > len(labels)) and (down := list(fitting)) and all(down):
                return [(names if table is down[-1] else (), table) for table in down if table]
        return pages

    def tables(
        self,
        style: str,
        title: str,
        notes: Callable[[Sequence[str]], Sequence[str]] = lambda _: (),
        last: Sequence[str] = (),
    ) -> list[Block]:
        """Each table has the `notes` of its own models under it, and the final one has `last` too."""
        room, names = ROOM[style], list(self.cells)
        whole = self._across(names)
        pages: Sequence[tuple[Sequence[str], Table]] = (
            [(names, whole)] if whole.width <= room else [p for g in self._groups() for p in self._pages(g, room)]
        )
        return [
            replace(
                table,
                title=title + (", continued" if count > 1 else ""),
                notes=(*table.notes, *notes(shown), *(last if count == len(pages) else ())),
            )
            for count, (shown, table) in enumerate(pages, 1)
        ]
