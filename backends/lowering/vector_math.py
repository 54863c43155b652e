"""What the compiled loop needs and numba would not vectorize well: functions, and sums over one tile of rows.

The functions are branch-free polynomials, good to a few units in the last place.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from scipy import special

from modelspec.backends.lowering.compiled import TILE

_TILE_TYPE = ir.VectorType(ir.DoubleType(), TILE)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_E = 1.4426950408889634
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of √½


def _inlined[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, njit(fastmath={"contract"}, error_model="numpy", forceinline=True)(function))


_intrinsic: Callable[[Any], Any] = intrinsic


def _erfcx_polynomial() -> tuple[float, ...]:
    """(x + 4) erfcx(x) in t = (x - 4) / (x + 4), highest power first."""

    def scaled(t: Any) -> Any:
        return 8 / (1 - t) * special.erfcx(4 * (1 + t) / (1 - t))

    series = np.polynomial.Chebyshev.interpolate(scaled, 22)
    return tuple(np.polynomial.chebyshev.cheb2poly(series.coef)[::-1].tolist())


_ERFCX = _erfcx_polynomial()


@_intrinsic
def _bits(context: Any, value: Any) -> Any:  # pragma: no cover - runs inside numba
    """A float's bits as an integer, or an integer's as a float."""
    other = types.int64 if value == types.float64 else types.float64

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], target.get_value_type(other))

    return other(value), generate


@_inlined
def exp(x: float) -> float:  # pragma: no cover - runs inside numba
    """e**x, taken as 0 below -708 and as infinite above 709."""
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    r2 = r * r
    r4 = r2 * r2
    # Taylor's series to r**13, in groups that the processor can work on at the same time.
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    result: float = (1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))) * _bits((_bits(rounded) + 1023) << 52)
    result = 0.0 if x < -708.0 else result
    return np.inf if x > 709.0 else result


@_inlined
def _log_ratio(s: float) -> float:  # pragma: no cover - runs inside numba
    """log((1 + s) / (1 - s)) for |s| below 0.18."""
    t = s * s
    t2 = t * t
    t4 = t2 * t2
    low = (2 / 3 + t * (2 / 5)) + t2 * (2 / 7 + t * (2 / 9))
    middle = (2 / 11 + t * (2 / 13)) + t2 * (2 / 15 + t * (2 / 17))
    return 2.0 * s + s * t * (low + t4 * (middle + t4 * (2 / 19 + t * (2 / 21))))


@_inlined
def log1p_unit(x: float) -> float:  # pragma: no cover - runs inside numba
    """log(1 + x) for x in [0, 1]."""
    large = x > 0.41421356237309503
    s = (x - 1.0 if large else x) / (x + 3.0 if large else x + 2.0)
    return _log_ratio(s) + (0.6931471805599453 if large else 0.0)


@_inlined
def log(x: float) -> float:  # pragma: no cover - runs inside numba
    """The natural logarithm, from x = m 2**k with m between √½ and √2."""
    tiny = x < 1e-300
    bits = _bits(x * 2.0**100 if tiny else x)
    k = (bits - _ROOT_HALF) >> 52
    m = _bits(bits - (k << 52))
    result: float = (k - 100.0 if tiny else k + 0.0) * 0.6931471805599453 + _log_ratio((m - 1.0) / (m + 1.0))
    result = result if x < np.inf else x
    result = -np.inf if x == 0.0 else result
    return np.nan if x < 0.0 else result


@_inlined
def log1p(x: float) -> float:  # pragma: no cover - runs inside numba
    """log(1 + x), corrected for what the sum rounds away."""
    total = 1.0 + x
    return log(total) + ((x - (total - 1.0)) / total if (total > 0.0) & (total < 2.0) else 0.0)


@_inlined
def expm1(x: float) -> float:  # pragma: no cover - runs inside numba
    """e**x - 1. Near 0, the rounding of e**x cancels between the numerator and the logarithm."""
    power = exp(x)
    near = x if power == 1.0 else (power - 1.0) * x / log(power)
    return near if abs(x) < 1.0 else power - 1.0


@_inlined
def erfcx(x: float) -> float:  # pragma: no cover - runs inside numba
    """exp(x**2) erfc(x), good to 1e-13."""
    reciprocal = 1.0 / (abs(x) + 4.0)
    total = 0.0
    for coefficient in _ERFCX:
        total = total * (1.0 - 8.0 * reciprocal) + coefficient
    return 2.0 * exp(x * x) - total * reciprocal if x < 0.0 else total * reciprocal


def _tile(target: Any, builder: Any, signature: Any, arguments: Any, position: int) -> Any:  # pragma: no cover
    """A pointer to the tile of the first argument that starts at the index in another."""
    data = target.make_array(signature.args[0])(target, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[position]]), _TILE_TYPE.as_pointer())


@_intrinsic
def add_scaled(context: Any, array: Any, to: Any, start: Any, factor: Any) -> Any:  # pragma: no cover
    """array[to:to + TILE] += array[start:start + TILE] * factor, with no loop to set up."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        total, source = (_tile(target, builder, signature, arguments, position) for position in (1, 2))
        first = builder.insert_element(_TILE_TYPE(None), arguments[3], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))
        scaled = builder.fmul(builder.load(source, align=8), factors, flags=["contract"])
        builder.store(builder.fadd(builder.load(total, align=8), scaled, flags=["contract"]), total, align=8)

    return types.void(array, types.int64, types.int64, types.float64), generate


@_intrinsic
def inner(context: Any, array: Any, one: Any, other: Any) -> Any:  # pragma: no cover
    """The inner product of the tiles of `array` that start at these two indices."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (builder.load(_tile(target, builder, signature, arguments, at), align=8) for at in (1, 2))
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _TILE_TYPE])
        total = get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{TILE}f64")
        products = builder.fmul(left, right, flags=["contract"])
        return builder.call(total, [ir.DoubleType()(-0.0), products], fastmath=["reassoc", "contract"])

    return types.float64(array, types.int64, types.int64), generate
