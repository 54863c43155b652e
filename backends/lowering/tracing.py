"""Lowers a scalar pytensor graph, with its derivatives, to a straight-line program.

pytensor differentiates each operation, and the chain rule is applied forwards as the program is laid out. That takes
milliseconds where differentiating the whole graph twice takes a second, and what depends on a row alone stays out of
the loop over pairs.
"""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, TypeAlias

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort

from modelspec.backends.lowering.program import INFIX, Program, Step, implementation, is_number, prune
from modelspec.errors import UsageError

Scalar: TypeAlias = Variable[Any, Any]

# A derivative, as the positions of the inputs it is taken in: () is the value, (0, 1) a second derivative.
Order: TypeAlias = tuple[int, ...]

_PASSED_ON = {"Second", "Identity", "DimShuffle", "SpecifyShape"}
_ARITHMETIC = {"add", "subtract", "multiply", "negative", "reciprocal"}
_LOGICAL = {*INFIX, "invert", "bitwise_xor", "isnan", "isinf"} - _ARITHMETIC
_ADVICE = "Write it with elementwise arithmetic and functions such as exp, log, softplus, gammaln and switch."


def _number(value: float) -> str:
    return f"({float(value) + 0.0!r})"


ZERO, ONE, MINUS_ONE = _number(0), _number(1), _number(-1)


def _kind(op: Any) -> str:
    return type(getattr(op, "scalar_op", op)).__name__


class _Builder:
    """Collects steps, computing each distinct one once and dropping those that change nothing."""

    def __init__(self) -> None:
        self.steps: dict[tuple[str, tuple[str, ...]], Step] = {}
        self.negated: dict[str, str] = {}
        self.logical: set[str] = set()

    def emit(self, operation: str, *arguments: str) -> str:
        if all(map(is_number, arguments)):
            return _number(implementation(operation)(*(float(argument[1:-1]) for argument in arguments)))
        if operation in _ARITHMETIC:  # NumPy would add truth values as `or`, and refuse to negate them
            arguments = tuple(self.emit("float64", each) if each in self.logical else each for each in arguments)
        if operation in ("add", "multiply"):
            arguments = tuple(sorted(arguments))  # a number sorts first
        if (simpler := self._simplify(operation, arguments)) is not None:
            return simpler
        step = self.steps.setdefault((operation, arguments), Step(f"t{len(self.steps)}", operation, arguments))
        if operation == "negative":
            self.negated[step.name] = arguments[0]
        if operation in _LOGICAL:
            self.logical.add(step.name)
        return step.name

    def _simplify(self, operation: str, arguments: tuple[str, ...]) -> str | None:
        first, last = arguments[0], arguments[-1]
        if (operation, first) in (("add", ZERO), ("multiply", ONE)):
            return last
        if (operation, last) == ("subtract", ZERO) or (operation, first) == ("multiply", ZERO):
            return first
        if operation == "negative" and first in self.negated:
            return self.negated[first]
        if operation == "abs" and first in self.negated:
            return self.emit("abs", self.negated[first])
        if operation == "power" and last in (ONE, _number(2)):
            return first if last == ONE else self.emit("multiply", first, first)
        return self._move_signs(operation, first, last)

    def _move_signs(self, operation: str, first: str, last: str) -> str | None:
        if operation == "multiply":
            # Signs move outward, where they cancel and let equal products be found.
            if first == MINUS_ONE:
                return self.emit("negative", last)
            for one, other in ((first, last), (last, first)):
                if one in self.negated:
                    return self.emit("negative", self.emit("multiply", self.negated[one], other))
        if operation == "add":
            for one, other in ((first, last), (last, first)):
                if one in self.negated:
                    return self.emit("subtract", other, self.negated[one])
        return None

    def node(self, op: Any, arguments: list[str]) -> str:
        scalar, kind = getattr(op, "scalar_op", op), _kind(op)
        if kind in _PASSED_ON:
            return arguments[-1]
        if kind == "Cast":
            return self.emit("float64", *arguments)
        if kind in ("Softplus", "Sigmoid"):
            return self._logistic(kind, arguments[0])
        if kind == "Clip":
            return self.emit("minimum", self.emit("maximum", *arguments[:2]), arguments[2])
        if kind == "TriGamma":
            return self.emit("scipy.special.polygamma", ONE, *arguments)
        if getattr(scalar, "nfunc_spec", None) is None:
            raise UsageError(f"The pytensor operation {op} cannot be used in a family, link or penalty. {_ADVICE}")
        operation = scalar.nfunc_spec[0]
        if operation == "true_divide":
            return self.emit("multiply", arguments[0], self.emit("reciprocal", arguments[1]))
        if operation == "square":
            return self.emit("multiply", arguments[0], arguments[0])
        if operation in ("add", "multiply"):
            return reduce(lambda total, argument: self.emit(operation, total, argument), arguments)
        return self.emit(operation, *arguments)

    def _logistic(self, kind: str, value: str) -> str:
        """Softplus and sigmoid of ±x, all from one exp(-|x|), which cannot overflow."""
        small = self.emit("exp", self.emit("negative", self.emit("abs", value)))
        if kind == "Softplus":
            return self.emit("add", self.emit("maximum", value, ZERO), self.emit("log1p_unit", small))
        large = self.emit("reciprocal", self.emit("add", ONE, small))
        return self.emit("where", self.emit("greater", value, ZERO), large, self.emit("multiply", small, large))


@cache
def _partial(op: Any, types: tuple[str, ...], position: int) -> tuple[list[Any], Any]:
    """An operation's inputs, and the graph of its derivative in one of them."""
    inputs = [pt.scalar(dtype=each) for each in types]
    try:
        return inputs, grad(op(*inputs), inputs[position], disconnected_inputs="ignore")
    except (NotImplementedError, TypeError) as error:
        raise UsageError(f"pytensor has no derivative of {op} in its argument {position + 1}. {_ADVICE}") from error


class _Tracer:
    """Lays out graphs, and remembers the pytensor operation behind each value so as to differentiate it."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.builder = _Builder()
        self.origins: dict[str, tuple[Any, list[str]] | None] = dict.fromkeys(inputs)
        self.partials: dict[tuple[str, int], str] = {}
        self.slopes: dict[str, dict[str, str]] = {}

    def trace(self, output: Scalar, inputs: Sequence[Scalar], arguments: Sequence[str]) -> str:
        names = dict(zip(inputs, arguments, strict=True))

        def name(variable: Scalar) -> str:
            return _number(variable.data) if isinstance(variable, Constant) else names[variable]

        for node in toposort([output], blockers=inputs):
            given = [name(argument) for argument in node.inputs]
            names[node.outputs[0]] = self.builder.node(node.op, given)
            self.origins.setdefault(names[node.outputs[0]], (node, given))
        return name(output)

    def slope(self, value: str, variable: str) -> str:
        known = self.slopes.setdefault(variable, {variable: ONE})
        pending = [value]  # not recursion, whose depth a factor with many levels would pass
        while pending:
            name = pending.pop()
            origin = None if is_number(name) else self.origins.get(name)
            if name in known or origin is None:
                known.setdefault(name, ZERO)
            elif waiting := [argument for argument in origin[1] if argument not in known]:
                pending += [name, *waiting]
            else:
                known[name] = self._chain(name, *origin, [known[argument] for argument in origin[1]])
        return known[value]

    def _chain(self, value: str, node: Any, arguments: list[str], slopes: list[str]) -> str:
        if set(slopes) == {ZERO} or node.outputs[0].dtype == "bool":
            return ZERO
        if _kind(node.op) == "Switch":  # chosen, not multiplied by zero: the branch not taken may be infinite
            return self._apply(node.op, arguments[0], *slopes[1:])
        terms = []
        for position, slope in enumerate(slopes):
            if slope != ZERO:
                if (value, position) not in self.partials:
                    inputs, partial = _partial(node.op, tuple(each.dtype for each in node.inputs), position)
                    self.partials[value, position] = self.trace(partial, inputs, arguments)
                terms.append(self._apply(pt.mul, self.partials[value, position], slope))
        return reduce(lambda total, term: self._apply(pt.add, total, term), terms)

    def _apply(self, op: Any, *arguments: str) -> str:
        name = self.builder.node(op, list(arguments))
        self.origins.setdefault(name, (_example(op, len(arguments)), list(arguments)))
        return name


@cache
def _example(op: Any, arity: int) -> Any:
    return op.make_node(*(pt.dscalar() for _ in range(arity)))


def lower(inputs: Sequence[Scalar], expression: Scalar, orders: Sequence[Order]) -> Program:
    """The program that computes these derivatives of a scalar `expression` from scalar `inputs`."""
    names = [f"x{index}" for index in range(len(inputs))]
    tracer = _Tracer(names)
    with np.errstate(all="ignore"):
        value = tracer.trace(expression, inputs, names)
        outputs = [reduce(tracer.slope, (names[index] for index in sorted(order)), value) for order in orders]
    return prune(names, list(tracer.builder.steps.values()), outputs)
