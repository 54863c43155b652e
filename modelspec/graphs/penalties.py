"""Penalties on the size of a term's standardized coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytensor.tensor as pt

from modelspec.backends.lowering.summand import Summand, built_once


@dataclass(frozen=True)
class Penalty:
    """`value(size, strength)`, an elementwise pytensor expression that is concave and rising in `size` ≥ 0.

    An `adaptive` penalty divides each term's strength by the size of its unpenalized estimate.
    """

    name: str
    value: Callable[[Any, Any], Any]
    adaptive: bool = False


def _lasso(size: Any, strength: Any) -> Any:
    return strength * size


def _scad(size: Any, strength: Any, a: float = 3.7) -> Any:
    capped = pt.minimum(size, a * strength)
    return strength * capped - pt.square(pt.maximum(capped - strength, 0.0)) / (2 * (a - 1))


def _mcp(size: Any, strength: Any, a: float = 3.0) -> Any:
    capped = pt.minimum(size, a * strength)
    return strength * capped - pt.square(capped) / (2 * a)


PENALTIES = (
    Penalty("lasso", _lasso),
    Penalty("alasso", _lasso, adaptive=True),
    Penalty("scad", _scad),
    Penalty("mcp", _mcp),
)


@built_once
def penalty_summand(penalty: Penalty) -> Summand:
    """Inputs: size, strength."""
    size, strength = pt.dscalars("size", "strength")
    return Summand(penalty.value(size, strength), [size], [strength])
