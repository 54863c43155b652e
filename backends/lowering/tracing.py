"""Lowers a scalar pytensor graph, with its derivatives, to a straight-line program.

pytensor differentiates each operation, and the chain rule is applied forwards as the program is laid out. That takes
milliseconds where differentiating the whole graph twice takes a second, and what depends on a row alone stays out of
the loop over pairs.

Values are float64 or truth values. Casts, and arithmetic on integers and truth values, mean what they do in pytensor.
What pytensor would compute in float32 without being asked, such as exp(y > 0), keeps all its digits. Whatever has no
elementwise NumPy or SciPy function becomes one step that pytensor runs and differentiates.
"""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType

from modelspec.backends.lowering.linked import Subgraph, derivative, double_precision
from modelspec.backends.lowering.program import Operation, Program, Step, implementation, is_number, prune
from modelspec.errors import UsageError

type Scalar = Variable[Any, Any]

# A derivative, as the positions of the inputs it is taken in: () is the value, (0, 1) a second derivative.
type Order = tuple[int, ...]

_PASSED_ON = {"Second", "Identity", "Cast"}
_SPELLED_OUT = {*_PASSED_ON, "Softplus", "Sigmoid", "Clip", "TriGamma"}
_CONNECTIVES = {"AND": "logical_and", "OR": "logical_or", "XOR": "logical_xor", "Invert": "logical_not"}
_COMPARISONS = {"less", "greater", "less_equal", "greater_equal", "equal", "not_equal", "isnan", "isinf"}
_LOGICAL = {*_COMPARISONS, *_CONNECTIVES.values()}
_JUMPS = {"Floor", "Ceil", "Trunc", "RoundHalfToEven", "RoundHalfAwayFromZero", "Sign", "Mod", "IntDiv"}


def _number(value: float) -> str:
    return f"({float(value) + 0.0!r})"


ZERO, ONE, MINUS_ONE = _number(0), _number(1), _number(-1)


def _kind(op: Any) -> str:
    return type(getattr(op, "scalar_op", op)).__name__


def _continuous(variable: Any) -> bool:
    return bool(variable.dtype.startswith("float"))


def _has_operation(node: Any) -> bool:
    """Whether this is a function of real scalars that NumPy or SciPy computes."""
    if not isinstance(node.op, Elemwise) or len(node.outputs) > 1 or node.outputs[0].ndim:
        return False
    if _kind(node.op) in _CONNECTIVES:  # on integers they work bit by bit
        return bool(node.outputs[0].dtype == "bool")
    real = not any(each.dtype.startswith("complex") for each in [*node.inputs, *node.outputs])
    return real and (_kind(node.op) in _SPELLED_OUT or getattr(node.op.scalar_op, "nfunc_spec", None) is not None)


class _Builder:
    """Collects steps, computing each distinct one once and dropping those that change nothing."""

    def __init__(self) -> None:
        self.steps: dict[tuple[Operation, tuple[str, ...]], Step] = {}
        self.negated: dict[str, str] = {}
        self.logical: set[str] = set()

    def emit(self, operation: Operation, *arguments: str) -> str:
        if isinstance(operation, str) and all(map(is_number, arguments)):
            return _number(implementation(operation)(*(float(argument[1:-1]) for argument in arguments)))
        if operation not in _LOGICAL and operation != "float64":  # NumPy takes the exp of a truth value in float16
            conditions = int(operation == "where")
            arguments = (*arguments[:conditions], *map(self.as_float, arguments[conditions:]))
        if operation in ("add", "multiply"):
            arguments = tuple(sorted(arguments))  # a number sorts first
        if isinstance(operation, str) and (simpler := self._simplify(operation, arguments)) is not None:
            return simpler
        step = self.steps.setdefault((operation, arguments), Step(f"t{len(self.steps)}", operation, arguments))
        if operation == "negative":
            self.negated[step.name] = arguments[0]
        if operation in _LOGICAL:
            self.logical.add(step.name)
        return step.name

    def as_float(self, name: str) -> str:
        return self.emit("float64", name) if name in self.logical else name

    def cast(self, name: str, dtype: str) -> str:
        if dtype == "float64" or name in self.logical:
            return name
        return self.emit("not_equal", name, ZERO) if dtype == "bool" else self.emit(f"as_{dtype}", name)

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
        kind = _kind(op)
        if kind in _PASSED_ON:
            return arguments[-1]
        if kind in ("Softplus", "Sigmoid"):
            return self._logistic(kind, arguments[0])
        if kind == "Clip":
            return self.emit("minimum", self.emit("maximum", *arguments[:2]), arguments[2])
        if kind == "TriGamma":
            return self.emit("scipy.special.polygamma", ONE, *arguments)
        operation, arity, _ = op.scalar_op.nfunc_spec
        operation = _CONNECTIVES.get(kind, operation)
        if operation == "true_divide":  # one reciprocal serves every derivative
            return self.emit("multiply", arguments[0], self.emit("reciprocal", arguments[1]))
        if operation == "square":
            return self.emit("multiply", arguments[0], arguments[0])
        if arity == 2:  # a sum, a product or a maximum may have any number of terms
            return reduce(lambda total, argument: self.emit(operation, total, argument), arguments)
        return self.emit(operation, *arguments)

    def _logistic(self, kind: str, value: str) -> str:
        """Softplus and sigmoid of ±x, all from one exp(-|x|), which cannot overflow."""
        small = self.emit("exp", self.emit("negative", self.emit("abs", value)))
        if kind == "Softplus":
            return self.emit("add", self.emit("maximum", value, ZERO), self.emit("log1p_unit", small))
        large = self.emit("reciprocal", self.emit("add", ONE, small))
        # 1 where x is positive, and else exp(x). NumPy's `where` would branch on each row, at five times the cost.
        return self.emit("multiply", self.emit("maximum", small, self.emit("greater", value, ZERO)), large)


@cache
def _partial(op: Any, types: tuple[str, ...], position: int) -> tuple[list[Any], Any]:
    """An operation's inputs, and the graph of its derivative in one of them."""
    inputs = [pt.scalar(dtype=each) for each in types]
    return inputs, derivative(op(*inputs), inputs[position])


def _inputs_of(variable: Scalar, inputs: Sequence[Scalar]) -> list[Scalar]:
    """Those inputs that a variable depends on. All else that it rests on must have a value."""
    found = set(ancestors([variable], blockers=inputs))
    for each in found.difference(inputs):
        if isinstance(each.type, RandomType):
            raise UsageError("A family, link or penalty cannot draw random numbers. Draw them first, as constants.")
        if each.owner is None and not isinstance(each, Constant | SharedVariable):
            raise UsageError(
                f"A family, link or penalty uses the pytensor variable {each}, which has no value. "
                "Make it a number or a shared variable."
            )
    return [each for each in inputs if each in found]


class _Tracer:
    """Lays out graphs, and remembers the pytensor operation behind each value so as to differentiate it."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.builder = _Builder()
        self.origins: dict[str, tuple[Any, list[str]] | None] = dict.fromkeys(inputs)
        self.partials: dict[tuple[str, int], str] = {}
        self.slopes: dict[str, dict[str, str]] = {}

    def trace(self, output: Scalar, inputs: Sequence[Scalar], arguments: Sequence[str], *, typed: bool = False) -> str:
        """Lay out a graph at these arguments. In a `typed` one, integers overflow and truth values add as `or`."""
        names = dict(zip(inputs, arguments, strict=True))
        nodes: list[Any] = list(filter(_has_operation, toposort([output], blockers=inputs)))
        # 49 * (1 / 49) is below 1, so a quotient that meets a jump must be a true one.
        jumps = [node.outputs[0] for node in nodes if _kind(node.op) in _JUMPS or not _continuous(node.outputs[0])]
        before_jumps = set(ancestors(jumps))

        def name(variable: Scalar) -> str:
            if isinstance(variable, Constant):
                return _number(variable.data)
            if variable not in names:
                used = _inputs_of(variable, inputs)
                names[variable] = self._by_pytensor(Subgraph(used, variable), [names[each] for each in used])
            return names[variable]

        for node in nodes:
            given, result, kind = [name(argument) for argument in node.inputs], node.outputs[0], _kind(node.op)
            if kind == "TrueDiv" and result in before_jumps:
                value = self.builder.emit("true_divide", *given)
            else:
                value = self.builder.node(node.op, given)
            if kind == "Cast" or (typed and not _continuous(result)):
                value = self.builder.cast(value, result.dtype)
            names[result] = value
            self.origins.setdefault(value, (node, given) if _continuous(result) else None)
        return name(output)

    def _by_pytensor(self, subgraph: Subgraph, arguments: list[str]) -> str:
        name = self.builder.emit(subgraph, *arguments)
        self.origins.setdefault(name, (subgraph, arguments) if _continuous(subgraph.output) else None)
        return name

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
        if set(slopes) <= {ZERO}:
            return ZERO
        if (
            not isinstance(node, Subgraph) and _kind(node.op) == "Switch"
        ):  # chosen, not multiplied by zero: the branch not taken may be infinite
            return self._apply(node.op, arguments[0], *slopes[1:])
        terms = []
        for position, slope in enumerate(slopes):
            if slope != ZERO:
                if (value, position) not in self.partials:
                    self.partials[value, position] = self._partial(node, arguments, position)
                terms.append(self._apply(pt.mul, self.partials[value, position], slope))
        return reduce(lambda total, term: self._apply(pt.add, total, term), terms)

    def _partial(self, node: Any, arguments: list[str], position: int) -> str:
        if isinstance(node, Subgraph):
            return self._by_pytensor(node.partial(position), arguments)
        types = tuple("float64" if _continuous(each) else "int64" for each in node.inputs)
        inputs, partial = _partial(node.op, types, position)
        return self.trace(partial, inputs, arguments)

    def _apply(self, op: Any, *arguments: str) -> str:
        name = self.builder.node(op, list(arguments))
        self.origins.setdefault(name, (_example(op, len(arguments)), list(arguments)))
        return name


@cache
def _example(op: Any, arity: int) -> Any:
    return op.make_node(*(pt.dscalar() for _ in range(arity)))


@double_precision()
def lower(inputs: Sequence[Scalar], expression: Scalar, orders: Sequence[Order]) -> Program:
    """The program that computes these derivatives of a scalar `expression` from scalar `inputs`."""
    names = [f"x{index}" for index in range(len(inputs))]
    tracer = _Tracer(names)
    with np.errstate(all="ignore"):
        value = tracer.trace(expression, inputs, names, typed=True)
        outputs = [reduce(tracer.slope, (names[index] for index in sorted(order)), value) for order in orders]
    outputs = [tracer.builder.as_float(each) for each in outputs]
    return prune(names, list(tracer.builder.steps.values()), outputs)
