"""Evaluating a factor's expression by walking its tree. Values may have any shapes that broadcast."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modelspec.design.columns import MAX_MAGNITUDE, Column, Floats, Mask, Table
from modelspec.errors import DataError
from modelspec.grammar.mistakes import suggest
from modelspec.grammar.printer import COMPARISONS, show
from modelspec.grammar.tree import Call, Chain, Name, Node, Number, Signed, Text
from modelspec.spec import Factor

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log10": np.log10,
    "log2": np.log2,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": lambda values: values * np.sign(values.real),  # unlike np.abs, this carries a complex step
}
_OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


@dataclass(frozen=True)
class Scaling:
    """What center() or scale() subtracts and divides by."""

    center: float
    scale: float


@dataclass(frozen=True, eq=False)
class Expression:
    """An expression inside a factor, with what its center() and scale() calls learned."""

    factor: Factor
    node: Node
    scalings: dict[Node, Scaling]

    @classmethod
    def learn(cls, factor: Factor, node: Node, table: Table, counts: Floats) -> Expression:
        """Learn on rows that stand for `counts` (n,) units each."""
        expression = cls(factor, node, {})
        if isinstance(node, Name):
            return expression
        present = expression.present(table)
        units = counts[present]
        # Backwards, so that an inner call has learned before the one around it.
        for call in reversed(list(node.walk())):
            if isinstance(call, Call) and call.function in ("center", "scale"):
                values = cls(factor, call.arguments[0], expression.scalings).numbers(table)
                expression.scalings[call] = _learn_scaling(call, np.broadcast_to(values, present.shape)[present], units)
        return expression

    def present(self, table: Table) -> Mask:
        """Where none of the factor's columns is missing."""
        present = np.array(True)
        for name in self.factor.columns:
            present = present & ~np.isnan(table[name].values)
        return present

    def column(self, table: Table) -> Column:
        """The values: NaN where a column is missing, and finite elsewhere."""
        if isinstance(self.node, Name):
            return table[self.node.name]
        with np.errstate(all="ignore"):
            result = self._evaluate(self.node, table)
        present = self.present(table)
        self.require_finite(result.values, present, table)
        return Column(np.where(present, result.values, np.nan), result.levels, logical=result.logical)

    def numbers(self, table: Table) -> Floats:
        """The values, which must not be categories."""
        return self._as_numbers(self.column(table), self.node)

    def require_finite(self, values: Floats, present: Mask, table: Table) -> None:
        """Refuse values that are huge or not finite where `present`, naming what the columns hold there."""
        faulty = present & ~(np.abs(values) <= MAX_MAGNITUDE)
        if faulty.any():
            at = np.unravel_index(np.argmax(faulty), faulty.shape)
            where = " and ".join(
                f"{name} = {table[name].name_of(np.broadcast_to(table[name].values, faulty.shape)[at])}"
                for name in sorted(self.factor.columns)
            )
            fault = (
                f"beyond {MAX_MAGNITUDE:g}"
                if np.isfinite(np.broadcast_to(values, faulty.shape)[at])
                else "not a finite number"
            )
            raise DataError(f"{self.factor.text} is {fault} where {where}. Change the term or the data.")

    def _evaluate(self, node: Node, table: Table) -> Column:
        match node:
            case Name(name):
                return table[name]
            case Number(value):
                return Column(np.array(value))
            case Call("I", (argument,)):
                return self._evaluate(argument, table)
            case Call(function, (argument,)):
                values = self._operand(argument, table)
                if function in _FUNCTIONS:
                    return Column(_FUNCTIONS[function](values))
                return Column((values - self.scalings[node].center) / self.scalings[node].scale)
            case Signed(sign, operand):
                return Column(self._operand(operand, table) * (1.0 if sign == "+" else -1.0))
            case Chain((Name(name), Text(text)) | (Text(text), Name(name)), (operator,)):
                matches = _OPERATORS[operator](table[name].values, self._code(table[name], name, text))
                return Column(matches.astype(float), logical=True)
        assert isinstance(node, Chain)
        total = self._operand(node.operands[0], table)
        for operator, operand in node.steps():
            left, right = total, self._operand(operand, table)
            total = _OPERATORS[operator](left, right)
            if operator in COMPARISONS:
                # An undefined side, as in log(-1) > 0, must not pass for false.
                return Column(np.where(np.isnan(left) | np.isnan(right), np.nan, total), logical=True)
        return Column(total)

    def _operand(self, node: Node, table: Table) -> Floats:
        return self._as_numbers(self._evaluate(node, table), node)

    def _as_numbers(self, column: Column, node: Node) -> Floats:
        if column.levels is not None:
            raise DataError(
                f"{self.factor.text} needs numbers, but {show(node)} holds categories such as {column.levels[0]!r}. "
                f'Use it as a term, or compare it with a level, as in I({show(node)} == "{column.levels[0]}").'
            )
        return column.values

    def _code(self, column: Column, name: str, text: str) -> int:
        if column.levels is None:
            raise DataError(f"{self.factor.text} compares `{name}` with text, but it is numeric. Remove the quotes.")
        if text not in column.levels:
            raise DataError(
                f"In {self.factor.text}, `{name}` is never {text!r}. {suggest(text, column.levels, 'levels')}"
            )
        return column.levels.index(text)


def _learn_scaling(call: Call, values: Floats, units: Floats) -> Scaling:
    with np.errstate(all="ignore"):
        center = float(units @ values / units.sum())
        spread = float(np.sqrt(units @ (values - center) ** 2 / (units.sum() - 1)))
    if call.function == "center":
        return Scaling(center, 1.0)
    if values.min() == values.max() or not 0 < spread < np.inf:
        raise DataError(
            f"{show(call)} is undefined, because {show(call.arguments[0])} has no finite spread. Remove it."
        )
    return Scaling(center, spread)
