"""Normalized text for a syntax tree. It parses back to an equal tree."""

from modelspec.grammar.parser import is_bare_name
from modelspec.grammar.tree import Call, Chain, Name, Node, Number, Signed, Text

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_LEVELS = (("=",), ("~",), COMPARISONS, ("+", "-"), ("*", "/"), (":",), ("sign",), ("^",), ("atom",))
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_UNSPACED = ("=", "/", ":", "^")


def show(node: Node) -> str:
    """The text of a node, spaced as R prints it."""
    match node:
        case Name(name):
            return show_name(name)
        case Number(value):
            return show_number(value)
        case Text(value):
            return show_text(value)
        case Call(function, arguments):
            return f"{function}({', '.join(map(show, arguments))})"
        case Signed(sign, operand):
            return sign + _operand(operand, _PRECEDENCE["sign"])
        case Chain(operands, operators):
            level = _PRECEDENCE[operators[0]] + 1
            pieces = [_operand(operands[0], level)]
            for operator, operand in node.steps():
                pieces.append(operator if operator in _UNSPACED else f" {operator} ")
                pieces.append(_operand(operand, _PRECEDENCE["sign"] if operator == "^" else level))
            return "".join(pieces)
    return "."


def show_name(name: str) -> str:
    """A name, in backticks if it needs them."""
    return name if is_bare_name(name) else "`" + name.replace("`", "``") + "`"


def show_text(text: str) -> str:
    """Text in double quotes."""
    return '"' + text.replace('"', '""') + '"'


def show_number(value: float) -> str:
    """The shortest text that reads back as this number, with no decimal point on a whole one."""
    return repr(float(value) + 0.0).removesuffix(".0")


def _operand(node: Node, level: int) -> str:
    kind = node.operators[0] if isinstance(node, Chain) else "sign" if isinstance(node, Signed) else "atom"
    return show(node) if _PRECEDENCE[kind] >= level else f"({show(node)})"
