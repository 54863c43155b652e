"""The LALR parser, and what it says about text that does not parse."""

import math
from dataclasses import replace
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, Literal, cast

import regex
from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from modelspec.grammar.mistakes import Mistake
from modelspec.grammar.tree import Call, Chain, Dot, Name, Node, Number, Signed, Text

MAX_LENGTH = 100_000
MAX_DEPTH = 40
MAX_WORD = 500
_MOST_WAITING = 10 * MAX_DEPTH  # symbols on the parser's stack, where one level of nesting puts at most six

_BACKTICKS = "A column name that holds it goes in backticks, as in `my-column %`."
_RANDOM_EFFECT = regex.compile(r"\([^|]*\|\|?[^|()]+\)")  # as lme4 writes it: (1 | g), (1 + x || g)
_QUALIFIED = regex.compile(r"[\w.]+(?=\()")  # what follows R's ::
_CHARACTER_ADVICE = {
    **dict.fromkeys("\u201c\u201d\u2018\u2019", 'Use straight quotes, as in "text".'),
    **dict.fromkeys("\u2212\u2013\u2014", "Use the keyboard's minus sign, -."),
    **dict.fromkeys("\u02dc\u223c\uff5e", "Use the keyboard's tilde, ~."),
    "&": "To require two conditions, multiply them: I((a > 0) * (b > 0)).",
    ";": "Separate clauses with |, and arguments with a comma.",
}


@lru_cache(maxsize=4)  # a formula is read again once the data's columns are known
def parse_text(text: str, start: Literal["formula", "equations"]) -> tuple[Node, ...]:
    """The parts between the bars of a formula, or between the commas of equations. Raises Mistake."""
    if len(text) > MAX_LENGTH:
        raise Mistake(
            Node(start=MAX_LENGTH, end=MAX_LENGTH + 1),
            f"The text has {len(text):,} characters; the limit is {MAX_LENGTH:,}.",
            'Name many columns at once with . or cols("u*").',
        )
    try:
        parser = _parser().parse_interactive(text, start=start)
        for token in parser.iter_parse():
            # A node's depth is known only when it closes, which may be at the end of a long text.
            if len(parser.parser_state.value_stack) > _MOST_WAITING:
                raise _too_deep(Node(**_span(token)))
        return cast(tuple[Node, ...], parser.feed_eof())  # type: ignore[no-untyped-call]
    except UnexpectedCharacters as error:
        raise _stray_character(text, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise _stray_token(text, error.token) from None


def is_bare_name(name: str) -> bool:
    """Whether the name can be written without backticks."""
    if name.isascii() and name.isidentifier():
        return True
    return name != "." and regex.fullmatch(_parser().get_terminal("NAME").pattern.value, name) is not None


@cache
def _parser() -> Lark:
    grammar = files("modelspec.grammar").joinpath("formula.lark").read_text(encoding="utf-8")
    # A transformer given to the parser runs as each rule is reduced, so nothing recurses.
    return Lark(
        grammar, parser="lalr", lexer="basic", regex=True, start=["formula", "equations"], transformer=_Builder()
    )


def _span(first: Token, last: Token | None = None) -> dict[str, int]:
    return {"start": first.start_pos or 0, "end": (last or first).end_pos or 0}


def _too_deep(place: Node) -> Mistake:
    return Mistake(place, f"The text nests more than {MAX_DEPTH} deep.", "Compute this part as a column of the data.")


def _depth_above(children: list[Node]) -> int:
    for child in children:
        if child.depth >= MAX_DEPTH:
            raise _too_deep(child)
    return 1 + max((child.depth for child in children), default=0)


def _word(token: Token) -> str:
    """A name or a text, without its quotes."""
    word = str(token) if token.type == "NAME" else token[1:-1].replace(token[0] * 2, token[0])
    if len(word) > MAX_WORD:
        raise Mistake(Node(**_span(token)), f"This has more than {MAX_WORD} characters.", "Use a shorter name.")
    return word


class _Builder(Transformer[Token, Any]):
    def formula(self, parts: list[Node]) -> tuple[Node, ...]:
        return tuple(parts)

    equations = formula

    def argument(self, parts: list[Any]) -> Node:
        operands = parts[::2]
        operators = tuple(map(str, parts[1::2]))
        return Chain(tuple(operands), operators, start=parts[0].start, end=parts[-1].end, depth=_depth_above(operands))

    relation = comparison = sum = product = interaction = power = argument

    def signed(self, parts: list[Any]) -> Node:
        sign, operand = parts
        return Signed(str(sign), operand, start=sign.start_pos, end=operand.end, depth=_depth_above([operand]))

    def name(self, parts: list[Token]) -> Node:
        word = _word(parts[0])
        return Dot(**_span(parts[0])) if word == "." else Name(word, **_span(parts[0]))

    def quoted(self, parts: list[Token]) -> Node:
        return Name(_word(parts[0]), **_span(parts[0]))

    def text(self, parts: list[Token]) -> Node:
        return Text(_word(parts[0]), **_span(parts[0]))

    def number(self, parts: list[Token]) -> Node:
        node = Number(float(parts[0]), **_span(parts[0]))
        if math.isinf(node.value):
            raise Mistake(node, "This number is too large.", "Numbers go up to 1e308.")
        return node

    def group(self, parts: list[Any]) -> Node:
        inner: Node = parts[1]
        if not isinstance(inner, Chain | Signed):
            return inner
        return replace(inner, start=parts[0].start_pos, end=parts[2].end_pos)

    def call(self, parts: list[Any]) -> Node:
        arguments = parts[2:-1]
        return Call(_word(parts[0]), tuple(arguments), depth=_depth_above(arguments), **_span(parts[0], parts[-1]))


def _stray_character(text: str, position: int) -> Mistake:
    letter, place = text[position], Node(start=position, end=position + 1)
    if letter in "`\"'":
        return Mistake(place, f"This {letter} is never closed.", f"Add the closing {letter}.")
    if not letter.isprintable():
        return Mistake(place, f"There is an invisible character here, U+{ord(letter):04X}.", "Type this part again.")
    return Mistake(place, f"The character {letter} has no meaning here.", _CHARACTER_ADVICE.get(letter, _BACKTICKS))


def _unclosed(text: str, opening: Token, token: Token) -> Mistake:
    place, ended = Node(**_span(opening)), token.type == "$END"
    if not ended and _RANDOM_EFFECT.match(text, place.start):
        advice = "For standard errors that allow for groups, add | cluster(g); for a fixed effect of each, add C(g)."
        return Mistake(place, "This is a random effect, which modelspec does not fit.", advice)
    advice = "Add the closing )." if ended else "Add the closing ) before the next |."
    return Mistake(place, "This ( is never closed.", advice)


def _after_operator(text: str, earlier: list[Token], token: Token) -> Mistake:
    last = earlier[-1]
    if last == token == "*":
        return Mistake(Node(**_span(last, token)), "** is not an operator.", "Write a power with ^, as in I(x^2).")
    if last == token == ":" and (call := _QUALIFIED.match(text, token.end_pos)):
        place = Node(**_span(earlier[-2], token))
        return Mistake(place, "A function takes no package's name.", f"Write {call[0][:60]}() alone.")
    return Mistake(Node(**_span(last)), f"Something is missing after {last}.", f"Complete it, or remove the {last}.")


def _stray_token(text: str, token: Token) -> Mistake:
    ended = token.type == "$END"
    position = len(text) if ended else token.start_pos or 0
    earlier = list(_parser().lex(text[:position]))
    opened: list[Token] = []
    for seen in earlier:
        if seen.type == "OPEN":
            opened.append(seen)
        elif seen.type == "CLOSE":
            opened.pop()
    if ended and not earlier:
        return Mistake(Node(), "The text is empty.", "A formula looks like y ~ u + z | shadow(z).")
    place = Node() if ended else Node(**_span(token))
    if not earlier:
        return Mistake(place, f"The text cannot start with {token}.", "A formula looks like y ~ u + z | shadow(z).")
    last = earlier[-1]
    operands = ("NAME", "QUOTED", "NUMBER", "TEXT")
    if last.type not in (*operands, "CLOSE"):
        return _after_operator(text, earlier, token)
    if opened and (ended or token.type == "VBAR"):
        return _unclosed(text, opened[-1], token)
    if last.type == "NUMBER" and token.type == "NAME" and last.end_pos == position:
        word = f"{last}{token}"[:60]
        advice = f"Put it in backticks, as in `{word}`, or write * to multiply."
        return Mistake(Node(**_span(last, token)), "A name cannot start with a digit.", advice)
    if token.type in (*operands, "OPEN"):
        advice = "Put + between terms and | before each clause."
        if last.type == "NAME" and token.type in ("NAME", "NUMBER"):
            advice += f" A name with spaces goes in backticks, as in `{last[:60]} {token[:60]}`."
        return Mistake(place, "An operator is missing before this.", advice)
    advice = {
        ")": "Remove it, or add the ( that it closes.",
        ",": "Put + between terms and | before each clause.",
        "=": "A regression is written with ~, a comparison with ==, and an option inside its clause's parentheses.",
        "~": "A formula has one ~, and one more inside each nuisance or auxiliary clause.",
    }.get(token, "Compare two things at a time, as in I((0 < x) * (x < 1)).")
    return Mistake(place, f"This {token} is out of place.", advice)
