"""The parts of a document, free of any format. Every string in them is plain text, which `render` escapes."""

import math
from dataclasses import dataclass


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
    """Cells already formatted. The first `labels` columns hold text and the rest numbers; `footer` follows a rule."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1
    footer: tuple[tuple[str, ...], ...] = ()
    title: str = ""
    notes: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """Characters across a terminal, where columns are two apart and headings are padded by two more."""
        rows = ([heading + "  " for heading in self.header], *self.rows, *self.footer)
        return sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True)) - 2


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


def percent(share: float) -> str:
    """0.025 as 2.5%."""
    return f"{100 * share:.4g}%"


def sentence(text: str) -> str:
    """End text with a full stop. Its first letter is left alone, because it may begin a column's name."""
    return text if text.endswith((".", "?", "!")) else text + "."
