"""Lay out cells by model and quantity as the fewest tables that each fit across a page."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from modelspec.results.document import Block, Table
from modelspec.results.render import WIDTH

Cells = Mapping[str, Mapping[str, tuple[str, ...]]]  # by model and then quantity: a cell, which may take two lines

# Characters across a page. LaTeX's is that of the article class at its default size.
_ROOM = {"text": WIDTH, "markdown": 120, "html": 125, "latex": 78}


def _width(table: Table) -> int:
    # A terminal's table pads each heading by two more.
    rows = ([heading + "  " for heading in table.header], *table.rows, *table.footer)
    return sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True)) - 2


def _labels(cells: Cells, names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(label for name in names for label in cells.get(name, ())))


def _lines(rows: Mapping[str, Iterable[tuple[str, ...]]]) -> tuple[tuple[str, ...], ...]:
    return tuple(line for label, cells in rows.items() for line in itertools.zip_longest([label], *cells, fillvalue=""))


@dataclass(frozen=True)
class Grid:
    """Models with equal `kinds` belong in one table. `facts` go under a rule, or beside the cells."""

    cells: Cells
    kinds: Mapping[str, Hashable] = field(default_factory=dict)
    facts: Cells = field(default_factory=dict)

    def _across(self, names: Sequence[str]) -> Table:
        """A column for each model."""
        body, footer = (
            _lines({label: [part[name].get(label, ()) for name in names] for label in _labels(part, names)})
            for part in (self.cells, self.facts)
        )
        return Table(("", *names), body, footer=footer)

    def _down(self, names: Sequence[str]) -> Iterator[Table]:
        """A row for each model, from the widest form to the narrowest. Facts that all of them share become a note."""
        facts = {label: {self.facts[n].get(label) for n in names} - {None} for label in _labels(self.facts, names)}
        shared = {label: cell[0] for label, (cell, *others) in facts.items() if cell and not others}
        note = ("; ".join(f"{label}: {value}" for label, value in shared.items()) + ".",) if shared else ()
        labels, varied = _labels(self.cells, names), [label for label in facts if label not in shared]
        for columns, joined in itertools.product([labels + varied, labels], [True, False]):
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

    def _pages(self, names: list[str], room: int) -> list[tuple[list[str], Table]]:
        for table in itertools.chain([self._across(names)], self._down(names)):
            if _width(table) <= room:
                return [(names, table)]
        size = len(names)
        while size > 1 and any(_width(self._across(names[at : at + size])) > room for at in range(0, len(names), size)):
            size = min(size - 1, room // 6)
        return [(part, self._across(part)) for at in range(0, len(names), size) for part in [names[at : at + size]]]

    def tables(
        self,
        style: str,
        title: str,
        notes: Callable[[Sequence[str]], Sequence[str]] = lambda _: (),
        last: Sequence[str] = (),
    ) -> list[Block]:
        """Each table has the `notes` of its own models under it, and the final one has `last` too."""
        room, names = _ROOM[style], list(self.cells)
        whole = self._across(names)
        pages = [(names, whole)] if _width(whole) <= room else [p for g in self._groups() for p in self._pages(g, room)]
        return [
            replace(
                table,
                title=title + (", continued" if count > 1 else ""),
                notes=(*table.notes, *notes(shown), *(last if count == len(pages) else ())),
            )
            for count, (shown, table) in enumerate(pages, 1)
        ]
