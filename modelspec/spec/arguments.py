"""The arguments and options of a function or clause."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from modelspec.grammar.mistakes import Mistake, listing, suggest
from modelspec.grammar.printer import show_number
from modelspec.grammar.tree import Call, Chain, Name, Node, Number, Signed, Text


@dataclass(frozen=True)
class Arguments:
    """The plain arguments of a call in order, and its options by name."""

    values: tuple[Node, ...]
    options: dict[str, Node]


def arguments_of(call: Call, usage: str, options: Sequence[str] = (), least: int = 1, most: int = 1) -> Arguments:
    """Sort a call's arguments into `least` to `most` plain values and its named options."""
    values: list[Node] = []
    named: dict[str, Node] = {}
    for argument in call.arguments:
        match argument:
            case Chain((Name(name) as key, value), ("=",)):
                if name not in options:
                    advice = suggest(name, options, "options") if options else f"Write it as {usage}."
                    raise Mistake(key, f"{call.function}() has no option `{name}`.", advice)
                if name in named:
                    raise Mistake(key, f"The option `{name}` is given twice.", "Keep one of them.")
                named[name] = value
            case Chain(_, ("=",)):
                raise Mistake(argument, "An option starts with its name.", "To compare two values, write ==.")
            case _:
                values.append(argument)
    if len(values) > most:
        raise Mistake(values[most], f"{call.function}() has too many arguments.", f"Write it as {usage}.")
    if len(values) < least:
        raise Mistake(call, f"{call.function}() needs an argument.", f"Write it as {usage}.")
    return Arguments(tuple(values), named)


def choice(node: Node, choices: Collection[str], noun: str, plural: str) -> str:
    """One of a list of words, bare or in quotes."""
    word = node.name if isinstance(node, Name) else node.value if isinstance(node, Text) else None
    if word is None or word not in choices:
        # A near spelling is often another model (log and logit, loglog and cloglog), so all are listed.
        problem = f"Expected the name of a {noun}." if word is None else f"There is no {noun} `{word}`."
        raise Mistake(node, problem, f"The {plural} are: {listing(choices)}.")
    return word


def flag(node: Node) -> bool:
    """True or false, in any case."""
    if not isinstance(node, Name) or node.name.lower() not in ("true", "false"):
        raise Mistake(node, "This option is a switch.", "Write true or false.")
    return node.name.lower() == "true"


def whole_number(node: Node, what: str, least: int, most: int) -> int:
    """A whole number from `least` to `most`."""
    if not isinstance(node, Number) or not node.value.is_integer() or not least <= node.value <= most:
        raise Mistake(node, f"This cannot be {what}.", f"Give a whole number from {least:,} to {most:,}.")
    return int(node.value)


def numbers(node: Node, usage: str) -> tuple[float, ...]:
    """One number, or several in c()."""
    values = []
    for each in node.arguments if isinstance(node, Call) and node.function == "c" and node.arguments else (node,):
        match each:
            case Number(value):
                values.append(value)
            case Signed("-", Number(value)):
                values.append(-value)
            case _:
                raise Mistake(each, "Expected a number.", f"Write it as in {usage}.")
    return tuple(values)


def level(node: Node) -> str:
    """The name of one value of a column."""
    match node:
        case Name(text) | Text(text):
            return text
        case Number(value):
            return show_number(value)
        case Signed("-", Number(value)):
            return show_number(-value)
    raise Mistake(node, "Expected one value of the column.", 'Give a number, or text in quotes such as "no answer".')
