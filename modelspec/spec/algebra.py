"""Term algebra as in R: + - : * / ^, 0 and 1, . and cols()."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from modelspec.errors import DataError
from modelspec.grammar.mistakes import Mistake, listing, suggest
from modelspec.grammar.printer import show, show_name
from modelspec.grammar.tree import Call, Chain, Dot, Name, Node, Number, Signed, Text
from modelspec.spec.arguments import arguments_of, whole_number
from modelspec.spec.functions import read_factor
from modelspec.spec.limits import MAX_ORDER, MAX_STEPS, MAX_TERMS
from modelspec.spec.terms import Factor, Term, Terms, in_order

_Sum = dict[frozenset[str], tuple[Factor, ...]]  # an ordered set of terms, by the texts of their factors
_FEWER = "Lower the power, or write out the interactions that you need."


class Algebra:
    """Multiplies out the term expressions of one formula. `columns` are the data's, or None before there is data."""

    def __init__(self, columns: Sequence[str] | None) -> None:
        self.named: set[str] = set()
        self._columns = None if columns is None else dict.fromkeys(columns)
        self._spellings: dict[frozenset[str], Term] = {}
        self._steps = 0
        self._pool: list[str] = []
        self._intercept = True
        self._pending = False

    def column(self, node: Node) -> str:
        """The name of a column, which the data must have."""
        if not isinstance(node, Name):
            raise Mistake(node, "Expected the name of a column.", "Name one column, in backticks if it holds symbols.")
        if self._columns is not None and node.name not in self._columns:
            advice = suggest(node.name, self._columns, "columns")
            raise Mistake(node, f"The data has no column `{node.name}`.", advice, DataError)
        self.named.add(node.name)
        return node.name

    def factor(self, node: Node) -> Factor:
        """A factor, whose columns the data must have."""
        factor, names = read_factor(node)
        for name in names:
            self.column(name)
        return factor

    def terms(self, node: Node, *, leaving: Collection[str] = (), within: Collection[str] | None = None) -> Terms:
        """The terms of an expression in which . means the columns `within` (default all), `leaving` some out."""
        self._intercept, self._pending = True, False
        offsets = self._offsets(node)
        taken = {*leaving, *(name for offset in offsets for name in offset.columns)}
        self._pool = [name for name in self._columns or () if name not in taken and (within is None or name in within)]
        found = self._expand(node, adding=True, outermost=True)
        # One spelling for a:b and b:a throughout the formula, so that a label means the same in every block.
        terms = in_order(self._spellings.setdefault(key, Term(factors)) for key, factors in found.items())
        return Terms(terms, self._intercept, tuple(dict.fromkeys(offsets)), show(node) if self._pending else None)

    def _offsets(self, node: Node) -> list[Factor]:
        match node:
            case Call("offset"):
                inner = arguments_of(node, "offset(x)").values[0]
                factor = self.factor(replace(node, function="I"))
                return [Factor(show(inner), inner, factor.columns)]
            case Chain(operands, ("+" | "-", *_)):
                added = [operands[0], *(operand for sign, operand in node.steps() if sign == "+")]
                return [offset for operand in added for offset in self._offsets(operand)]
        return []

    def _expand(self, node: Node, adding: bool, outermost: bool = False) -> _Sum:
        match node:
            case Call("offset"):
                if not outermost:
                    raise Mistake(node, "An offset can only be added.", "Write it as in y ~ x + offset(log(time)).")
                return {}
            case Dot() | Call("cols"):
                return self._checked(node, {frozenset((f.text,)): (f,) for f in map(Factor.of, self._matches(node))})
            case Name() | Call():
                factor = self.factor(node)
                return {frozenset((factor.text,)): (factor,)}
            case Number(0.0 | 1.0):
                self._intercept = (node.value == 1) == adding
                return {}
            case Signed(sign, operand):
                found = self._expand(operand, adding == (sign == "+"))
                return found if sign == "+" else {}
            case Chain(_, ("+" | "-", *_)):
                return self._sum(node, adding, outermost)
            case Chain((base, exponent), ("^",)):
                return self._power(node, self._expand(base, adding), whole_number(exponent, "a power", 1, MAX_TERMS))
            case Chain(_, ("*" | "/" | ":", *_)):
                return self._product(node, adding)
        raise _not_a_term(node)

    def _matches(self, node: Node) -> list[str]:
        glob = "*"
        if isinstance(node, Call):
            pattern = arguments_of(node, 'cols("u*")').values[0]
            if not isinstance(pattern, Text):
                raise Mistake(pattern, "cols() takes a pattern in quotes.", 'Write it as cols("u*").')
            glob = pattern.value
        self._pending = self._columns is None
        self._spend(node, len(self._pool))
        names = [name for name in self._pool if fnmatchcase(name, glob)]
        if isinstance(node, Call) and not names and not self._pending:
            advice = f"The columns that can stand here are: {listing(self._pool) or 'none'}."
            raise Mistake(node, "No column matches this pattern.", advice, DataError)
        return names

    def _sum(self, node: Chain, adding: bool, outermost: bool) -> _Sum:
        total = self._expand(node.operands[0], adding, outermost)
        for sign, operand in node.steps():
            if sign == "+":
                self._add(node, total, self._expand(operand, adding, outermost))
            else:
                for key in self._expand(operand, not adding):
                    total.pop(key, None)
        return total

    def _product(self, node: Chain, adding: bool) -> _Sum:
        written: set[Node] = set()
        for operand in node.operands:
            if _is_factor(operand) and operand in written:
                advice = f"For its square write I({show(operand)[:60]}^2); otherwise remove one."
                raise Mistake(operand, "Among terms, a factor times itself is not its square.", advice)
            written.add(operand)
            if isinstance(operand, Number | Signed):
                raise Mistake(operand, "Only terms can be multiplied here.", "Put arithmetic in I(), as in I(2 * x).")
        total = self._expand(node.operands[0], adding)
        for operator, operand in node.steps():
            right = self._expand(operand, adding)
            if operator == ":":
                total = self._interact(node, total.values(), right)
            elif operator == "*":
                crossed = self._interact(node, total.values(), right)
                self._add(node, self._add(node, total, right), crossed)
            else:
                self._spend(node, len(total))
                whole = tuple(dict.fromkeys(factor for factors in total.values() for factor in factors))
                self._add(node, total, self._interact(node, [whole] if whole else [], right))
        return total

    def _power(self, node: Chain, base: _Sum, exponent: int) -> _Sum:
        single = node.operands[0]
        if isinstance(single, Number) or _is_factor(single):
            advice = f"For a power write I({show(node)[:60]}); ^ crosses a sum of terms, as in (a + b)^2."
            raise Mistake(node, "Among terms, ^ does not raise to a power.", advice)
        total = base
        for _ in range(exponent - 1):
            size, total = len(total), self._interact(node, base.values(), total)
            if len(total) == size:
                break
        return total

    def _interact(self, node: Node, left: Iterable[tuple[Factor, ...]], right: _Sum) -> _Sum:
        total: _Sum = {}
        for first in left:
            self._spend(node, len(right) + 1)
            own = frozenset([factor.text for factor in first])
            for key, second in right.items():
                joined = own | key
                if len(joined) > MAX_ORDER:
                    raise Mistake(node, f"An interaction here has more than {MAX_ORDER} factors.", _FEWER)
                if joined not in total:
                    total[joined] = first + tuple([factor for factor in second if factor.text not in own])
            self._checked(node, total)
        return total

    def _add(self, node: Node, total: _Sum, more: _Sum) -> _Sum:
        self._spend(node, len(more))
        for key, factors in more.items():
            total.setdefault(key, factors)
        return self._checked(node, total)

    def _checked(self, node: Node, total: _Sum) -> _Sum:
        if len(total) > MAX_TERMS:
            raise Mistake(node, f"This expands to more than {MAX_TERMS:,} terms.", _FEWER)
        return total

    def _spend(self, node: Node, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise Mistake(node, f"Multiplying out the formula takes more than {MAX_STEPS:,} steps.", _FEWER)


def _is_factor(node: Node) -> bool:
    return isinstance(node, Name) or (isinstance(node, Call) and node.function != "cols")


def _not_a_term(node: Node) -> Mistake:
    match node:
        case Number():
            return Mistake(node, "The only numbers among terms are 0 and 1.", "Put arithmetic in I(), as in I(2 * x).")
        case Text(value):
            return Mistake(node, "Text in quotes is not a column.", f"Write {show_name(value[:60])}.")
        case Chain(_, ("~",)):
            return Mistake(node, "Expected terms, with no ~.", "Leave out the ~ and what comes before it.")
    return Mistake(node, "A comparison is not a term.", "Put it in I(), as in I(x > 0).")
