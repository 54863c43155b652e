"""Parse TOML and remember the line of each key, which tomllib does not report."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from modelspec.errors import UsageError

Key = tuple[str | int, ...]

MOST_DEPTH = 16
# Strings and comments, so that what is in them is skipped, and the marks that give a statement its shape.
_TOKEN = re.compile(
    r'''"""(?:[^"\\]|\\.?|"(?!""))*+(?:"{3,5}|\Z)|\'\'\'.*?(?:'{3,5}|\Z)|"(?:[^"\\\n]|\\[^\n])*+"?|'[^'\n]*+'?'''
    r"|#[^\n]*+|[][{}.,=\n]",
    re.DOTALL,
)
_ADVICE = (
    (r"^\s*```", "Remove the lines of backticks that came with a copy from a web page."),
    (r"[\u201c\u201d\u2018\u2019\u201e]", 'Use straight quotes ("), not the curly ones of a word processor.'),
    (r"[\xa0\u200b\u202f\u3000\ufeff]", "The line holds an invisible or non-breaking space. Type it again."),
    (r'=\s*"[^"]*\\', "A backslash between double quotes is an escape. Write the path with / or in single quotes."),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (
        r"^\s*[^\s\[\"'#=][^=\"'#~]*?[^\x00-\x20=\"'#~\w-][^=\"'#~]*=|^\s*[\w-]+ +[\w-][\w -]*=",
        "Put a name that holds spaces or symbols in quotes.",
    ),
    (r"=\s*\d+,\d", "Write numbers with a decimal point and no thousands separator."),
    (r"^[^\"'=]*=\s*\[?\s*[^\s\"'\[{]", "Put text in quotes."),
    (r'^[^"]*"[^"]*$', 'Close the quote. Text that takes several lines goes between """ and """.'),
    (r'=\s*".*".*"', "To use double quotes inside a formula, put the formula in single quotes."),
)


@dataclass(frozen=True)
class Source:
    """A parsed file, with the line on which each key is set."""

    name: str
    text: str
    content: Mapping[str, Any]
    lines: Mapping[Key, int]

    def where(self, key: Key) -> str:
        """The file, line and key, as an error begins. A key that is absent is placed at its section."""
        line = next((self.lines[key[:end]] for end in range(len(key), 0, -1) if key[:end] in self.lines), None)
        path = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")
        return ", ".join([self.name, *([f"line {line}"] if line else []), f"key {path}"])


def _statements(name: str, text: str) -> Iterator[tuple[int, str]]:
    """Each header or `key = value` with its first line. Refuses nesting that would make tomllib slow or overflow."""
    start = depth = dots = 0
    first = line = 1
    for token in _TOKEN.finditer(text + "\n"):
        mark = token.group()
        depth += (mark in ("[", "{")) - (mark in ("]", "}"))
        dots = 0 if mark in (",", "=", "\n") else dots + (mark == ".")
        if max(depth, dots) > MOST_DEPTH:
            raise UsageError(f"{name}, line {line}: more than {MOST_DEPTH} nested brackets or dotted names.")
        line += mark.count("\n")
        if mark == "\n" and depth <= 0:
            yield first, text[start : token.end()]
            start, first, depth = token.end(), line, 0


def _keys(value: Any, key: Key) -> Iterator[Key]:
    yield key
    if isinstance(value, dict):
        for part, item in value.items():
            yield from _keys(item, (*key, part))


def _locate(statements: list[tuple[int, str]]) -> dict[Key, int]:
    lines: dict[Key, int] = {}
    section: Key = ()
    repeats: dict[Key, int] = {}
    for line, statement in statements:
        header = statement.lstrip().startswith("[")
        keys = list(_keys(tomllib.loads(statement), () if header else section))
        if header:
            section = keys[-1]
        if statement.lstrip().startswith("[["):
            repeats[section] = repeats.get(section, -1) + 1
            section = (*section, repeats[section])
        for key in (*keys, section):
            lines.setdefault(key, line)
    return lines


def _syntax_error(name: str, text: str, error: ValueError) -> UsageError:
    lines = text.rstrip("\n").split("\n")
    place = re.search(r" \(at (?:line (\d+), column (\d+)|end of document)\)$", str(error))
    if place is None:
        return UsageError(f"{name}: this is not valid TOML: a number is too long.")
    number = min(int(place[1] or len(lines)), len(lines))
    line, what = lines[number - 1], str(error)[: place.start()]
    column = min(int(place[2] or len(line) + 1), len(line) + 1) - 1
    if "overwrite" in what or "twice" in what:
        advice = "This name is used twice. Remove or rename one."
    else:
        advice = next((advice for pattern, advice in _ADVICE if re.search(pattern, line[:200])), "")
    start = max(column - 80, 0)
    excerpt = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line[start : start + 120])
    message = f"{name}, line {number}: this is not valid TOML ({what[:120]}).\n  {excerpt}\n  {' ' * (column - start)}^"
    return UsageError(f"{message}\n{advice}".rstrip())


def parse_toml(name: str, text: str) -> Source:
    """`name` is the name of the file in errors."""
    statements = list(_statements(name, text))
    try:
        content = tomllib.loads(text)
    except ValueError as error:
        raise _syntax_error(name, text, error) from None
    return Source(name, text, content, _locate(statements))
