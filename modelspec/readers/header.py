"""Finding a table's header among its first rows: it is the row that holds the formula's columns."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

SEARCHED_ROWS = 200


@dataclass(frozen=True)
class Header:
    """A row that may be the header. `hits` counts the wanted names in it; `fits` says it looks like a header."""

    row: int
    names: tuple[str, ...]  # "" for a column with no name
    hits: int
    fits: bool

    @property
    def merit(self) -> tuple[int, bool, int]:
        """Larger for the likelier header."""
        return self.hits, self.fits, -self.row

    @property
    def named(self) -> list[int]:
        """The positions of the columns that have names. Others hold row numbers, or nothing."""
        return [position for position, name in enumerate(self.names) if name]


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> Header | None:
    """The likeliest header, or None if every row is blank."""
    keys = {name_key(name) for name in wanted}
    widths: Counter[int] = Counter()  # of the rows below, with and without their blank cells at the end
    candidates: list[Header] = []
    for number, row in reversed(list(enumerate(rows[:SEARCHED_ROWS]))):
        names = tuple(cell.strip() for cell in row)
        filled = [name for name in names if name]
        if filled:
            as_wide = 2 * widths[len(names)] >= len(candidates)
            fits = as_wide and len(filled) > max(1, len(names) // 2)
            candidates.append(Header(number, names, len(keys.intersection(map(name_key, filled))), fits))
            widths.update({len(names), len(names) - names[::-1].index(filled[-1])})
    return max(candidates, key=lambda header: header.merit, default=None)


def header_of(frame: pd.DataFrame, wanted: Iterable[str]) -> list[str]:
    """The frame's column names, each in the formula's spelling if it alone differs from that only by case or spaces."""
    names, exact = [str(name) for name in frame.columns.tolist()], set(wanted)
    for fold in () if exact.issubset(names) else (_composed, name_key):
        keys = list(map(fold, names))
        uses, positions = Counter(keys), {key: at for at, key in enumerate(keys)}
        for name in sorted(exact.difference(names)):
            if uses[fold(name)] == 1 and names[positions[fold(name)]] not in exact:
                names[positions[fold(name)]] = name
    return names


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def name_key(name: str) -> str:
    """What is left of a name when case and outer spaces are ignored."""
    return _composed(name).strip().casefold()
