"""Linear hypotheses about coefficients, such as "u1 = 0.6, u2 - z = 0"."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from modelspec.errors import FormulaError
from modelspec.grammar.mistakes import Mistake, pointing_into, suggest
from modelspec.grammar.parser import MAX_LENGTH, parse_text
from modelspec.grammar.tree import Chain, Name, Node, Number, Signed
from modelspec.spec.limits import MAX_COLUMNS

_Linear = dict[int | None, float]  # multipliers by coefficient; the constant is under None
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}_.]+")
_PIECE = regex.compile(r"(?:`[^`]*`)+|[0-9.]+[eE][+-]?[0-9]+|[\p{L}\p{M}\p{N}_.]+|.", regex.DOTALL)
_SUFFIXED = regex.compile(r"[\p{L}\p{M}\p{N}_.]++(\([^\[]{0,200}\))?\[[^\]]{0,200}\]")
_EXAMPLE = 'Write equations such as "a = 0.6, 2*b - c = 0".'


@dataclass(frozen=True)
class Hypothesis:
    """rows @ coefficients == values."""

    rows: tuple[tuple[float, ...], ...]
    values: tuple[float, ...]


def parse_hypothesis(text: str, labels: Sequence[str]) -> Hypothesis:
    """Read equations in the coefficients that have these labels. An expression alone is set equal to 0."""
    if not isinstance(text, str) or not text.strip():
        raise FormulaError(f"A hypothesis is text that names coefficients. {_EXAMPLE}")
    rows, values = [], []
    with pointing_into(text):
        masked, found = _mask_labels(text, labels)
        equations = parse_text(masked, "equations")
        if len(equations) > MAX_COLUMNS:
            raise Mistake(equations[MAX_COLUMNS], f"There are over {MAX_COLUMNS:,} equations.", "Remove the repeats.")
        for equation in equations:
            form = _Reader(text, labels, found).linear(equation)
            row = tuple(form.get(index, 0.0) for index in range(len(labels)))
            if not all(map(math.isfinite, form.values())):
                raise Mistake(equation, "The numbers in this equation are too large.", "Divide both sides.")
            if not any(row):
                raise Mistake(equation, "This says nothing about any coefficient.", _EXAMPLE)
            rows.append(row)
            values.append(0.0 - form.get(None, 0.0))
    return Hypothesis(tuple(rows), tuple(values))


def _mask_labels(text: str, labels: Sequence[str]) -> tuple[str, dict[int, int]]:
    """Overwrite each bare label with a plain name as long, since g[T.b] is no expression.

    Also gives the coefficient at each such position. The longest label wins, and its spaces are optional.
    """
    by_initial = defaultdict(list)
    for index, label in sorted(enumerate(labels), key=lambda item: -len(item[1])):
        if label.strip() and not regex.fullmatch(r"[0-9.\s]+", label):
            by_initial[label.strip()[0]].append(index)
    pieces, found, position = [], {}, 0
    while position < len(text) <= MAX_LENGTH:
        for index in by_initial.get(text[position], ()):
            if end := _end_of(labels[index], text, position):
                found[position] = index
                pieces.append("_" * (end - position))
                break
        else:
            # With no end, each match would search the rest of the text for a bracket.
            if unknown := _SUFFIXED.match(text, position, position + 1000):
                raise _no_coefficient(Node(start=position, end=unknown.end()), text, labels)
            pieces.append(next(_PIECE.finditer(text, position))[0])
        position += len(pieces[-1])
    return "".join(pieces) or text, found


def _end_of(label: str, text: str, position: int) -> int | None:
    """Where the label ends, if it is written at this position."""
    last = ""
    for letter in "".join(label.split()):
        while text[position : position + 1].isspace():
            position += 1
        if not text.startswith(letter, position):
            return None
        position, last = position + 1, letter
    return None if _WORD.match(last) and _WORD.match(text, position) else position


@dataclass(frozen=True)
class _Reader:
    text: str
    labels: Sequence[str]
    found: dict[int, int]

    def linear(self, node: Node) -> _Linear:
        match node:
            case Number(value):
                return {None: value}
            case Name() if node.start in self.found and set(node.name) == {"_"}:
                return {self.found[node.start]: 1.0}
            case Name(name) if name in self.labels:
                return {list(self.labels).index(name): 1.0}
            case Signed(sign, operand):
                return _scaled(self.linear(operand), 1.0 if sign == "+" else -1.0)
            case Chain(operands, ("+" | "-" | "=" | "==", *_)) if not _holds_equation(operands):
                total = self.linear(operands[0])
                for operator, operand in node.steps():
                    for key, value in self.linear(operand).items():
                        total[key] = total.get(key, 0.0) + (value if operator == "+" else -value)
                return total
            case Chain(_, ("*" | "/", *_)):
                return self._product(node)
            case Chain(_, (operator, *_)) if operator != ":":
                raise Mistake(node, "A hypothesis is made of linear equations.", _EXAMPLE)
        raise _no_coefficient(node, self.text, self.labels)

    def _product(self, node: Chain) -> _Linear:
        total = self.linear(node.operands[0])
        for operator, operand in node.steps():
            other = self.linear(operand)
            if operator == "*" and set(total) == {None}:
                total, other = other, total
            if set(other) != {None}:
                raise Mistake(
                    node, "This is not linear in the coefficients.", "Multiply or divide them only by numbers."
                )
            if operator == "/" and other[None] == 0:
                raise Mistake(operand, "This divides by zero.", _EXAMPLE)
            total = _scaled(total, other[None] if operator == "*" else 1 / other[None])
        return total


def _no_coefficient(place: Node, text: str, labels: Sequence[str]) -> Mistake:
    word = text[place.start : place.end].strip("`")[:200]
    return Mistake(place, f"There is no coefficient `{word}`.", suggest(word, labels, "coefficients"))


def _holds_equation(operands: Sequence[Node]) -> bool:
    return any(isinstance(node, Chain) and node.operators == ("==",) for side in operands for node in side.walk())


def _scaled(form: _Linear, multiplier: float) -> _Linear:
    return {key: value * multiplier for key, value in form.items()}
