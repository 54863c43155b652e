"""The syntax tree. Nodes that differ only in where they were written are equal."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Node:
    """A piece of syntax, written at text[start:end], with `depth` levels of nodes below it."""

    start: int = field(default=0, compare=False, repr=False)
    end: int = field(default=0, compare=False, repr=False)
    depth: int = field(default=0, compare=False, repr=False)

    @property
    def children(self) -> tuple[Node, ...]:
        """The nodes directly below."""
        return ()

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in the order written."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Name(Node):
    """A bare name, or what stood in backticks."""

    name: str


@dataclass(frozen=True)
class Dot(Node):
    """A full stop on its own."""


@dataclass(frozen=True)
class Number(Node):
    """A number with no sign."""

    value: float


@dataclass(frozen=True)
class Text(Node):
    """What stood in quotes."""

    value: str


@dataclass(frozen=True)
class Signed(Node):
    """An operand after a unary + or -."""

    sign: str
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        """The operand."""
        return (self.operand,)


@dataclass(frozen=True)
class Chain(Node):
    """Operands joined from left to right by operators of one precedence."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        """The operands."""
        return self.operands

    def steps(self) -> Iterator[tuple[str, Node]]:
        """Each operator with the operand to its right."""
        return zip(self.operators, self.operands[1:], strict=True)


@dataclass(frozen=True)
class Call(Node):
    """A function or clause. An option is an argument that is a Chain with the operator =."""

    function: str
    arguments: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        """The arguments."""
        return self.arguments

    @property
    def head(self) -> Name:
        """The function's name, to point at."""
        return Name(self.function, start=self.start, end=self.start + len(self.function))
