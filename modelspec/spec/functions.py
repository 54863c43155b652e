"""The fixed list of functions that a term may call, and the arithmetic inside them."""

from dataclasses import dataclass

from modelspec.grammar.mistakes import Mistake, listing
from modelspec.grammar.printer import show
from modelspec.grammar.tree import Call, Chain, Name, Node, Number, Signed, Text
from modelspec.spec.arguments import arguments_of, flag, level, numbers, whole_number
from modelspec.spec.limits import MAX_DEGREE, MAX_FACTOR, MAX_LEVELS
from modelspec.spec.terms import Factor

ELEMENTWISE = ("I", "log", "log10", "log2", "log1p", "exp", "sqrt", "abs", "center", "scale")
_OUTERMOST = ("poly", "bs", "ns", "C", "factor", "offset", "cols")
_EQUIVALENTS = {
    "as.factor": "C(x)",
    "relevel": 'C(x, ref="b")',
    "ln": "log(x)",
    "cbind": "successes ~ x | trials(n), where the column n is successes plus failures",
    "Q": "`body mass`, with the name in backticks",
    "power": "I(x^2)",
    "square": "I(x^2)",
    "standardize": "scale(x)",
    "cr": "ns(x, df=4)",
    "rcs": "ns(x, df=4)",
    "expm1": "I(exp(x) - 1)",
}


@dataclass(frozen=True)
class Categories:
    """The settings of C()."""

    argument: Node
    reference: str | None


@dataclass(frozen=True)
class Polynomial:
    """The settings of poly()."""

    argument: Node
    degree: int
    raw: bool


@dataclass(frozen=True)
class Spline:
    """The settings of bs() or, if `natural`, ns(). With no `knots`, those inside the data are at its quantiles."""

    argument: Node
    degree: int
    df: int
    natural: bool
    knots: tuple[float, ...]


def basis_of(node: Node) -> Categories | Polynomial | Spline | None:
    """The settings of a call that gives several columns; None for any other expression."""
    match node:
        case Call("C" | "factor" as function):
            given = arguments_of(node, f'{function}(x) or {function}(x, ref="level")', ("ref",))
            return Categories(given.values[0], level(given.options["ref"]) if "ref" in given.options else None)
        case Call("poly"):
            argument, options = _with_size(node, "poly(x, 2)", ("degree", "raw"))
            degree = whole_number(options.get("degree", Number(1.0)), "a degree", 1, MAX_DEGREE)
            return Polynomial(argument, degree, "raw" in options and flag(options["raw"]))
        case Call("bs"):
            return _spline(*_with_size(node, "bs(x, df=5, degree=3)", ("df", "degree", "knots")), natural=False)
        case Call("ns"):
            return _spline(*_with_size(node, "ns(x, df=4)", ("df", "knots")), natural=True)
    return None


def _spline(argument: Node, options: dict[str, Node], natural: bool) -> Spline:
    degree = whole_number(options.get("degree", Number(3.0)), "a degree", 1, MAX_DEGREE)
    least = 1 if natural else degree
    if "knots" not in options:
        size = whole_number(options.get("df", Number(float(least))), "the spline's df", least, MAX_LEVELS)
        return Spline(argument, degree, size, natural, ())
    if "df" in options:
        raise Mistake(options["knots"], "The knots set the spline's df.", "Keep df or knots=.")
    knots = sorted(set(numbers(options["knots"], "knots=c(30, 50)")))
    if least + len(knots) > MAX_LEVELS:
        raise Mistake(options["knots"], f"A spline has at most {MAX_LEVELS} columns.", "Give fewer knots.")
    return Spline(argument, degree, least + len(knots), natural, tuple(knots))


def read_factor(node: Node) -> tuple[Factor, list[Name]]:
    """Check a factor's expression. Also gives each place where it names a column."""
    names: list[Name] = []
    basis = basis_of(node)
    _check_arithmetic(basis.argument if basis else node, names)
    if not names:
        raise Mistake(node, "This term reads no column.", "Use a column in it, or remove it.")
    text = show(node)
    if len(text) > MAX_FACTOR and not isinstance(node, Name):
        raise Mistake(
            node, f"This call has more than {MAX_FACTOR:,} characters.", "Compute it as a column of the data."
        )
    return Factor(text, node, frozenset([name.name for name in names])), names


def _with_size(call: Call, usage: str, names: tuple[str, ...]) -> tuple[Node, dict[str, Node]]:
    """The argument and options of a call whose first option may also come second, unnamed."""
    given = arguments_of(call, usage, names, most=1 if _names_option(call, names[0]) else 2)
    return given.values[0], dict(zip(names, given.values[1:], strict=False)) | given.options


def _names_option(call: Call, name: str) -> bool:
    return any(
        isinstance(argument, Chain) and argument.operators == ("=",) and argument.operands[0] == Name(name)
        for argument in call.arguments
    )


def _check_arithmetic(node: Node, names: list[Name]) -> None:
    match node:
        case Name():
            names.append(node)
        case Chain((Name() as name, Text()) | (Text(), Name() as name), ("==" | "!=",)):
            names.append(name)
        case Call(function) if function in ELEMENTWISE:
            _check_arithmetic(arguments_of(node, f"{function}(x)").values[0], names)
        case Chain(_, (":" | "~" as operator, *_)):
            raise Mistake(node, f"{operator} is not arithmetic.", "Inside a function use + - * / ^ or a comparison.")
        case Chain() | Signed() | Number():
            for child in node.children:
                _check_arithmetic(child, names)
        case Call(function) if function in _OUTERMOST:
            raise Mistake(node, f"{function}() cannot be used here.", "It must stand as a term, outside any function.")
        case Call(function):
            raise Mistake(node.head, f"There is no function `{function}`.", _function_advice(function))
        case Text():
            raise Mistake(node, "Text can only be compared with a column.", 'Write it as in I(group == "a").')
        case _:
            raise Mistake(node, "A . cannot stand inside a function.", "Name the column.")


def _function_advice(function: str) -> str:
    """A name that is spelt nearly like one of ours, as logit or lag is, is another function. So none is guessed."""
    known, word = ELEMENTWISE + _OUTERMOST, function.removeprefix("np.").removeprefix("numpy.").removeprefix("math.")
    if word in _EQUIVALENTS:
        return f"Write it as in {_EQUIVALENTS[word]}."
    if same := [name for name in known if name.lower() == word.lower()]:
        return f"Did you mean `{same[0]}`?"
    return f"The functions are: {listing(known, len(known))}. A clause comes after a |."
