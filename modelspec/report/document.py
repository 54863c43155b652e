"""The parts of a document, free of any format. Every string in them is plain text, which `render` escapes."""

import math
import re
from dataclasses import dataclass

_LETTERS, _RAISED = "abcdefghijkmnprstuvwxyz,", "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏᵐⁿᵖʳˢᵗᵘᵛʷˣʸᶻ\N{THIN SPACE}"
MARKS = re.compile(f"([{_RAISED[:-1]}]+(?:{_RAISED[-1]}[{_RAISED[:-1]}]+)*)")


@dataclass(frozen=True)
class Heading:
    """The title of what follows."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: str


@dataclass(frozen=True)
class Item:
    """One labelled line. `style` is "code" for text whose spacing matters, "alert" for what must not be missed."""

    label: str
    text: str
    style: str = ""


@dataclass(frozen=True)
class Items:
    """Labelled lines, aligned with each other."""

    items: tuple[Item, ...]


@dataclass(frozen=True)
class Table:
    """Cells already formatted. The first `labels` columns hold text and the rest numbers; `footer` follows a rule.

    A table with a `label_width` is one for a paper: longer labels are folded, and a line break in a cell is kept.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1
    footer: tuple[tuple[str, ...], ...] = ()
    title: str = ""
    notes: tuple[str, ...] = ()
    caption: str = ""  # in place of a title, to be numbered where the format does that
    continued: bool = False  # it is a further part of the table before it
    spanners: tuple[tuple[str, int], ...] = ()  # above the header of the numbers: a heading and the columns under it
    indented: frozenset[int] = frozenset()  # positions in `rows`
    label_width: int | None = None

    @property
    def heading(self) -> str:
        """The caption, marked if the table is continued, or else the title."""
        return self.caption + " (continued)" * self.continued if self.caption else self.title

    @property
    def wraps(self) -> bool:
        """Whether it has a `label_width`."""
        return self.label_width is not None

    @property
    def widths(self) -> list[int]:
        """The characters across each column. A terminal pads headings by two."""
        rows = ([heading + "  " * (not self.wraps) for heading in self.header], *self.rows, *self.footer)
        columns = zip(*rows, strict=True)
        widths = [max(len(line) for cell in column for line in cell.split("\n")) for column in columns]
        return [min(widths[0] + 2, self.label_width), *widths[1:]] if self.label_width else widths

    @property
    def width(self) -> int:
        """Characters across a terminal, where columns are two apart."""
        return sum(width + 2 for width in self.widths) - 2


Block = Heading | Paragraph | Items | Table


def number(value: float, scale: float = math.nan, decimals: int = 4) -> str:
    """Format a value to the precision that its uncertainty `scale` calls for, whatever its units. NaN is blank."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    size = scale if 0 < scale < math.inf else abs(value) or 1.0
    magnitude = math.floor(math.log10(size))
    places = max(decimals, 1 - magnitude) if magnitude < 0 else max(decimals - 1 - magnitude, 0)
    if places > 6 or abs(value) >= 1e9:
        return f"{value:.{decimals - 1}e}"
    return f"{value:z.{places}f}"


def pvalue(value: float) -> str:
    """Three decimals, or a bound where they would all be zero."""
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def interval(lower: float, upper: float, scale: float = math.nan, decimals: int = 4) -> str:
    """Both limits to the same precision, in parentheses."""
    if math.isnan(lower) and math.isnan(upper):
        return ""
    return f"({number(lower, scale, decimals) or '?'}, {number(upper, scale, decimals) or '?'})"


def footnote_mark(position: int) -> str:
    """Raised letters, which are plain text in any format: a to z, then aa, ab and so on."""
    rest, last = divmod(position, len(_RAISED) - 1)
    return (footnote_mark(rest - 1) if rest else "") + _RAISED[last]


def mark_letters(marks: str) -> str:
    """A match of `MARKS` in ordinary letters, for a format that raises them itself."""
    return marks.translate(str.maketrans(_RAISED, _LETTERS))


def percent(share: float) -> str:
    """0.025 as 2.5%."""
    return f"{100 * share:.4g}%"


def sentence(text: str) -> str:
    """End text with a full stop. Its first letter is left alone, because it may begin a column's name."""
    return text if text.endswith((".", "?", "!")) else text + "."
