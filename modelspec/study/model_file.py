"""Read a model file, and find the mistakes in it that need no data."""

import dataclasses
import itertools
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from modelspec.api.questions import Questions
from modelspec.errors import ModelspecError, UsageError
from modelspec.fitting import vocabulary
from modelspec.grammar.mistakes import suggest
from modelspec.spec import parse
from modelspec.study.schema import SECTIONS, Content
from modelspec.study.toml_source import Key, Source, parse_toml

MOST_CHARACTERS = 200_000
_MOST_MISTAKES = 20
# Keys of the top level that hold text, and so pass for a model if they stray below [models].
_TEXT_KEYS = ("base", "title", "reference", "effects", "sensitivity", "by", "imputation")
_SHAPE = re.compile(r"""`[^`]*+`?|"[^"]*+"?|'[^']*+'?|#[^\n]*+|[()~]""")


@dataclass(frozen=True)
class Mistake:
    """What is wrong at one key."""

    key: Key
    message: str


@dataclass(frozen=True)
class ModelFile:
    """A file with no mistake that shows without the data."""

    source: Source
    content: Content
    formulas: Mapping[str, str]  # with the base written in

    @property
    def questions(self) -> Questions:
        """What the file asks of every model."""
        given = self.content.model_dump(include={field.name for field in dataclasses.fields(Questions)})
        curves = [entry | {"values": entry["values"] and sorted(entry["values"])} for entry in given["sensitivity"]]
        return Questions.of(**given | {"sensitivity": curves})


def mistake_error(source: Source, mistakes: Iterable[Mistake]) -> UsageError:
    """One error that lists the first mistakes, each under its file, line and key."""
    first = list(dict.fromkeys(mistakes))[:_MOST_MISTAKES]
    return UsageError("\n\n".join(f"{source.where(m.key)}:\n{textwrap.indent(m.message, '  ')}" for m in first))


def _unknown_key(section: str | None, name: str) -> str:
    home = next((home for home in (None, "data", "bootstrap", "table") if name in SECTIONS[home].model_fields), "")
    if home is None:
        return f"{name} does not belong in [{section}]. Move it to the top of the file, above every [section]."
    if home:
        return f"{name} belongs in the section [{home}]."
    return f"There is no such key. {suggest(name, SECTIONS[section].model_fields, 'keys')}"


def _schema_mistake(error: Mapping[str, Any]) -> Mistake:
    key = tuple(error["loc"])
    if key[0] == "models" and len(key) > 1:
        if key[1] in Content.model_fields:
            return Mistake(key, _unknown_key("models", key[1]))
        dots = " A name with a dot needs quotes too." if isinstance(error["input"], dict) else ""
        return Mistake(key, f'A model must be one formula in quotes, such as naive = "y ~ age".{dots}')
    names = [position for position, part in enumerate(key) if isinstance(part, str)]
    section = key[0] if key[0] in SECTIONS and len(names) > 1 else None
    key = key[: names[1 if section else 0] + 1]
    if error["type"] == "extra_forbidden":
        return Mistake(key, _unknown_key(section, key[-1]))
    absent = "This key is required. " if error["type"] == "missing" else ""
    quoted = isinstance(error["input"], str) and error["type"] in ("int_type", "float_type", "bool_type")
    bare = ", with no quotes" if quoted else ""
    return Mistake(key, f"{absent}It must be {SECTIONS[section].model_fields[key[-1]].description}{bare}.")


def _has_regression(formula: str) -> bool:
    """Whether there is a tilde outside every clause, name and comment."""
    depth = 0
    for mark in _SHAPE.findall(formula):
        depth += (mark == "(") - (mark == ")")
        if mark == "~" and depth <= 0:
            return True
    return False


def _with_base(formula: str, base: str | None) -> str:
    if base is None or _has_regression(formula):
        return formula
    clauses = formula.strip().removeprefix("|").strip()
    # A comment at the end of the base would swallow clauses on the same line.
    return base.strip() + ("\n| " if "#" in base else " | ") + clauses if clauses else base


def _formula_mistakes(key: Key, formula: str) -> Iterator[Mistake]:
    try:
        parse(formula, vocabulary())
    except ModelspecError as error:
        yield Mistake(key, str(error))


def _question_mistakes(content: Content) -> Iterator[Mistake]:
    if content.by and not (content.mean or content.quantiles or content.effects or content.adjusted_means):
        yield Mistake(("by",), "It divides means, quantiles and effects into subgroups. Add one, such as mean = true.")
    for position, entry in enumerate(content.sensitivity):
        if (entry.term is not None) + entry.mean + (entry.effect is not None) != 1:
            yield Mistake(("sensitivity", position), 'Give one of term = "...", mean = true and effect = "...".')


def _table_mistakes(content: Content) -> Iterator[Mistake]:
    if content.table is None:
        return
    for name in content.table.models:
        if name not in content.models:
            yield Mistake(("table", "models"), f"There is no model {name!r}. {suggest(name, content.models, 'models')}")
    if content.table.intervals == "bootstrap" and content.bootstrap is None:
        yield Mistake(("table", "intervals"), "There is no bootstrap. Add the section [bootstrap].")


def _mistakes(content: Content, formulas: Mapping[str, str]) -> Iterator[Mistake]:
    if content.data.path and content.data.example:
        yield Mistake(("data", "example"), "Give a path or an example, not both.")
    if re.search(r"[\x00-\x1f]", content.data.path or ""):
        yield Mistake(("data", "path"), "A backslash between double quotes is an escape. Write the path with /.")
    if content.reference is not None and content.reference not in formulas:
        yield Mistake(("reference",), f"There is no such model. {suggest(content.reference, formulas, 'models')}")
    yield from _question_mistakes(content)
    yield from _table_mistakes(content)
    if content.base is not None and not _has_regression(content.base):
        yield Mistake(("base",), 'It must start with a regression, such as "y ~ age + treatment".')
        return
    # Only its regression is tried: clauses in the base may need the ones that each model adds.
    if (
        content.base is not None
        and "|" not in content.base
        and (wrong := list(_formula_mistakes(("base",), content.base)))
    ):
        yield from wrong
        return
    for name, formula in formulas.items():
        if not name.strip():
            yield Mistake(("models", name), "A model needs a name.")
        elif name in _TEXT_KEYS and not _has_regression(content.models[name]):
            yield Mistake(("models", name), _unknown_key("models", name))
        elif not _has_regression(formula):
            hint = " The base must be at the top of the file, above every [section]." if "base" in formulas else ""
            yield Mistake(("models", name), f'It has no regression. Start it with one, or set base = "y ~ ...".{hint}')
        else:
            yield from _formula_mistakes(("models", name), formula)


def parse_model_file(name: str, text: str) -> ModelFile:
    """`name` is the file's name in errors."""
    source = parse_toml(name, text)
    try:
        content = Content.model_validate(source.content)
    except pydantic.ValidationError as error:
        raise mistake_error(source, map(_schema_mistake, error.errors())) from None
    formulas = {name: _with_base(formula, content.base) for name, formula in content.models.items()}
    if mistakes := list(itertools.islice(_mistakes(content, formulas), _MOST_MISTAKES)):
        raise mistake_error(source, mistakes)
    return ModelFile(source, content, formulas)


def read_model_file(path: str | os.PathLike[str]) -> ModelFile:
    """Read and validate a file, or raise an error that lists its mistakes."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the model file {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save the model file as plain text, encoded as UTF-8.") from None
    if len(text) > MOST_CHARACTERS:
        raise UsageError(
            f"{path} has more than {MOST_CHARACTERS:,} characters, the limit for a model file. Is it the data?"
        )
    return parse_model_file(str(path), text)
