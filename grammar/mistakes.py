"""Errors that show the text, a caret under the place, and what to try."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from modelspec.errors import FormulaError, ModelspecError
from modelspec.grammar.tree import Node

_CONTEXT = 50
_LISTED = 14


class Mistake(Exception):  # noqa: N818  (users never see it)
    """A fault at a place in some text; `pointing_into` turns it into the error that users see."""

    def __init__(self, place: Node, problem: str, advice: str, kind: type[ModelspecError] = FormulaError) -> None:
        super().__init__(problem)
        self.place, self.problem, self.advice, self.kind = place, problem, advice, kind


@contextmanager
def pointing_into(text: str) -> Iterator[None]:
    """Raise any Mistake as an error that quotes this text."""
    try:
        yield
    except Mistake as mistake:
        raise mistake.kind(f"{mistake.problem}\n{_excerpt(text, mistake.place)}\n{mistake.advice}") from None


def suggest(word: str, choices: Iterable[str], noun: str, most: int = _LISTED) -> str:
    """Name the nearest choice, or else list the choices, which `noun` names in the plural."""
    known = list(choices)
    folded = {choice.casefold(): choice for choice in reversed(known)}
    # difflib's time is quadratic in the length of a word.
    nearest = difflib.get_close_matches(word.casefold()[:100], folded, n=1)
    if nearest:
        return f"Did you mean `{folded[nearest[0]]}`?"
    return f"The {noun} are: {listing(known, most)}." if known else f"There are no {noun}."


def listing(words: Iterable[str], most: int = _LISTED) -> str:
    """The first few words, and how many more there are."""
    known = [word if len(word) <= _CONTEXT else word[:_CONTEXT] + "..." for word in words]
    more = f" and {len(known) - most} more" if len(known) > most else ""
    return ", ".join(known[:most]) + more


def _excerpt(text: str, place: Node) -> str:
    line_start = text.rfind("\n", 0, place.start) + 1
    line = text[line_start:].partition("\n")[0].rstrip()
    start = place.start - line_start
    end = min(place.end - line_start, start + _CONTEXT)
    before, marked, after = line[:start], line[start:end], line[end:]
    if len(before) > 2 * _CONTEXT:
        before = "..." + before[-_CONTEXT:]
    if len(after) > _CONTEXT:
        after = after[:_CONTEXT] + "..."
    number = text.count("\n", 0, line_start) + 1
    margin = f"  line {number}: " if "\n" in text.strip() else "  "
    shown = "".join(letter if letter.isprintable() else " " for letter in before + marked + after)
    return f"{margin}{shown}\n{' ' * (len(margin) + _width(before))}{'^' * max(_width(marked), 1)}"


def _width(text: str) -> int:
    """Columns on a terminal: accents take none, and East Asian letters two."""
    spacing = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)
