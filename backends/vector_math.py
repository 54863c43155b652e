"""What the compiled loop needs and numba would not vectorize well: exp, log1p, and sums over one tile of rows.

exp and log1p are branch-free polynomials, good to 6e-16.
"""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from modelspec.backends.compiled import TILE

_TILE_TYPE = ir.VectorType(ir.DoubleType(), TILE)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_E = 1.4426950408889634
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10


@intrinsic
def _power_of_two(context: Any, rounded: Any) -> Any:  # pragma: no cover - runs inside numba
    """2**k, from the float that holds k in its low bits."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = target.get_value_type(types.int64)
        exponent = builder.add(builder.bitcast(arguments[0], integer), integer(1023))
        return builder.bitcast(builder.shl(exponent, integer(52)), target.get_value_type(types.float64))

    return types.float64(types.float64), generate


@njit(fastmath={"contract"}, error_model="numpy", forceinline=True)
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
    result: float = (1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))) * _power_of_two(rounded)
    result = 0.0 if x < -708.0 else result
    return 1e308 * 10 if x > 709.0 else result


@njit(fastmath={"contract"}, error_model="numpy", forceinline=True)
def log1p_unit(x: float) -> float:  # pragma: no cover - runs inside numba
    """log(1 + x) for x in [0, 1], by the series of 2 atanh(s) with |s| below 0.18."""
    large = x > 0.41421356237309503
    s = (x - 1.0 if large else x) / (x + 3.0 if large else x + 2.0)
    t = s * s
    t2 = t * t
    t4 = t2 * t2
    low = (2 / 3 + t * (2 / 5)) + t2 * (2 / 7 + t * (2 / 9))
    middle = (2 / 11 + t * (2 / 13)) + t2 * (2 / 15 + t * (2 / 17))
    series = 2.0 * s + s * t * (low + t4 * (middle + t4 * (2 / 19 + t * (2 / 21))))
    return series + (0.6931471805599453 if large else 0.0)


def _tile(target: Any, builder: Any, signature: Any, arguments: Any, position: int) -> Any:  # pragma: no cover
    """A pointer to the tile of the first argument that starts at the index in another."""
    data = target.make_array(signature.args[0])(target, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[position]]), _TILE_TYPE.as_pointer())


@intrinsic
def add_scaled(context: Any, array: Any, to: Any, start: Any, factor: Any) -> Any:  # pragma: no cover
    """array[to:to + TILE] += array[start:start + TILE] * factor, with no loop to set up."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        total, source = (_tile(target, builder, signature, arguments, position) for position in (1, 2))
        first = builder.insert_element(_TILE_TYPE(None), arguments[3], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))
        scaled = builder.fmul(builder.load(source, align=8), factors, flags=["contract"])
        builder.store(builder.fadd(builder.load(total, align=8), scaled, flags=["contract"]), total, align=8)

    return types.void(array, types.int64, types.int64, types.float64), generate


@intrinsic
def inner(context: Any, array: Any, one: Any, other: Any) -> Any:  # pragma: no cover
    """The inner product of the tiles of `array` that start at these two indices."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (builder.load(_tile(target, builder, signature, arguments, at), align=8) for at in (1, 2))
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _TILE_TYPE])
        total = get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{TILE}f64")
        products = builder.fmul(left, right, flags=["contract"])
        return builder.call(total, [ir.DoubleType()(-0.0), products], fastmath=["reassoc", "contract"])

    return types.float64(array, types.int64, types.int64), generate
