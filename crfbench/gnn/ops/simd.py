"""Short vectors for numba kernels: loads, stores and arithmetic.

A hidden layer is 3 to 64 numbers wide: too short for the loop vectoriser, which then keeps no sum in
a register. These intrinsics give a kernel LLVM's own vector values instead, on any processor.

A vector's length must be known when a kernel compiles, so it travels as the length of a tuple, the
*tile*. A kernel is compiled once for each length, and the lengths are powers of two.

As in any numba intrinsic, the outer function takes the arguments' types and returns a signature, and
`codegen` takes their LLVM values and emits the instructions.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numba.types import Array, Integer, UniTuple

from crfbench.support.jit import kernel

if TYPE_CHECKING:
    from numba.core.base import BaseContext as Context
    from numba.core.datamodel import DataModelManager
    from numba.core.typing import Signature

    Values = Sequence[Value]
    Typed = tuple[Signature, Callable[..., Value]]

Tile = tuple[bool, ...]

ONE_LANE: Tile = (True,)
_MAX_LANES = 64
_INT32 = ir.IntType(32)
_FAST_MATH = ("reassoc", "contract", "nsz")

_CACHE_LINE_BYTES = 64
_CACHE_BYTES = 2**22  # The rows of a larger matrix are prefetched.
_PREFETCH_LINES = 192  # How far ahead, in cache lines.
_PREFETCH_FLAGS = (_INT32(0), _INT32(2), _INT32(1))  # For a read, into the second level, of data.

_ROUNDER = 1.5 * 2**23 + 127  # A sum with it holds, in its last bits, the nearest integer as an exponent.
_LOG_2_HEAD = 0.693359375  # It is short enough that its product with any exponent is exact.
_MANTISSA_BITS = 23
_TAYLOR_DEGREE = 7
_EXP_UNDERFLOW = -87.0


@cache
def tile_for(width: int) -> Tile:
    """The shortest tile that covers `width`, or else the longest there is."""
    power_of_two = 1 << (width - 1).bit_length()
    return (True,) * min(_MAX_LANES, power_of_two)


@cache
def tiles_for(heads: int, channels: int) -> tuple[Tile, Tile]:
    """A tile of heads and the tile of their channels. Heads share a vector only if they fill it exactly."""
    fills_a_tile = len(tile_for(channels)) == channels
    heads_at_once = math.gcd(heads, _MAX_LANES // channels) if fills_a_tile else 1
    return tile_for(heads_at_once), tile_for(heads_at_once * channels)


class Vector(types.Type):
    def __init__(self, dtype: types.Float, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(name=f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        element = manager[vector.dtype].get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


# Loads and stores


@intrinsic
def load(_: object, array: Array, row: Integer, column: Integer, count: Integer, tile: UniTuple) -> Typed:
    """Up to `count` values of a C-ordered matrix from [row, column] on, and zeros in the lanes beyond."""
    vector = Vector(array.dtype, len(tile))

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        matrix, row, column, count, _ = args
        address = _address(context, builder, array, matrix, row, column)
        zeros = context.get_value_type(vector)(None)
        return _masked_load(builder, address, count, zeros)

    return vector(array, types.intp, types.intp, types.intp, tile), codegen


@intrinsic
def load_padded(
    _: object, array: Array, row: Integer, column: Integer, count: Integer, padding: Vector
) -> Typed:
    """`load`, with the lanes of `padding` in place of zeros."""

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        matrix, row, column, count, padding = args
        address = _address(context, builder, array, matrix, row, column)
        return _masked_load(builder, address, count, padding)

    return padding(array, types.intp, types.intp, types.intp, padding), codegen


@intrinsic
def load_source(
    _: object, array: Array, sources: Array, edge: Integer, column: Integer, count: Integer, tile: UniTuple
) -> Typed:
    """`load` from the row `sources[edge]`. In a large matrix it also prefetches the row of a later edge."""
    vector = Vector(array.dtype, len(tile))
    item_bytes = array.dtype.bitwidth // 8
    line_offsets = range(0, len(tile) * item_bytes, _CACHE_LINE_BYTES)

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        matrix, source_array, edge, column, count, _ = args
        rows = context.make_array(sources)(context, builder, source_array)
        intp = edge.type

        def address_for(edge: Value) -> Value:
            row = builder.zext(builder.load(builder.gep(rows.data, [edge])), intp)
            return _address(context, builder, array, matrix, row, column)

        size = context.make_array(array)(context, builder, matrix).nitems
        with builder.if_then(builder.icmp_signed(">", size, intp(_CACHE_BYTES // item_bytes))):
            ahead = builder.add(edge, intp(_PREFETCH_LINES // len(line_offsets)))
            later_edge = builder.select(builder.icmp_signed("<", ahead, rows.nitems), ahead, edge)
            first_byte = builder.bitcast(address_for(later_edge), cgutils.voidptr_t)
            lanes = intp(len(tile))
            used_lanes = builder.select(builder.icmp_signed("<", count, lanes), count, lanes)
            last_offset = builder.sub(builder.mul(used_lanes, intp(item_bytes)), intp(1))
            for offset in (*map(intp, line_offsets), last_offset):
                byte = builder.gep(first_byte, [offset])
                _call(builder, "llvm.prefetch.p0", ir.VoidType(), [byte, *_PREFETCH_FLAGS])
        zeros = context.get_value_type(vector)(None)
        return _masked_load(builder, address_for(edge), count, zeros)

    return vector(array, sources, types.intp, types.intp, types.intp, tile), codegen


@intrinsic
def store(_: object, array: Array, row: Integer, column: Integer, count: Integer, vector: Vector) -> Typed:
    """Write up to `count` lanes into a C-ordered matrix from [row, column] on."""

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        matrix, row, column, count, value = args
        address = _address(context, builder, array, matrix, row, column)
        pointer = builder.bitcast(address, value.type.as_pointer())
        is_full, mask = _lane_mask(builder, count, value.type.count)
        with builder.if_else(is_full) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(value, pointer, align=1)
            with some_lanes:
                name = f"llvm.masked.store.{_suffix(value.type)}.p0"
                _call(builder, name, ir.VoidType(), [value, pointer, _INT32(1), mask])
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp, types.intp, vector), codegen


# Moving values between lanes


@intrinsic
def broadcast(_: object, value: types.Float, tile: UniTuple) -> Typed:
    """`value` in every lane."""

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        return _broadcast(builder, args[0], len(tile))

    return Vector(value, len(tile))(value, tile), codegen


@intrinsic
def repeat(_: object, vector: Vector, tile: UniTuple) -> Typed:
    """Each lane as often as fills the tile: (a, b) becomes (a, a, b, b)."""

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        return _shuffle(builder, args[0], [lane * vector.lanes // len(tile) for lane in range(len(tile))])

    return Vector(vector.dtype, len(tile))(vector, tile), codegen


@intrinsic
def sum_groups(_: object, vector: Vector, tile: UniTuple) -> Typed:
    """Sums of neighbouring lanes, as many as the tile is long: (a, b, c, d) becomes (a + b, c + d)."""

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        value = args[0]
        while value.type.count > len(tile):
            half_group = value.type.count // len(tile) // 2
            lower = [lane for lane in range(value.type.count) if not lane & half_group]
            upper = [lane + half_group for lane in lower]
            value = builder.fadd(_shuffle(builder, value, lower), _shuffle(builder, value, upper))
        return value

    return Vector(vector.dtype, len(tile))(vector, tile), codegen


@intrinsic
def reduce_max(_: object, vector: Vector) -> Typed:
    """The value of the largest lane."""

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        kind = args[0].type
        return _call(builder, f"llvm.vector.reduce.fmax.{_suffix(kind)}", kind.element, args)

    return vector.dtype(vector), codegen


@kernel
def reduce_sum(vector: Vector) -> float:
    """The sum of the lanes."""
    return reduce_max(sum_groups(vector, ONE_LANE))  # The largest of one lane is that lane, as a scalar.


# Arithmetic, lane by lane


def _overload_operator(
    symbol: Callable[..., object], emit: Callable[[IRBuilder, Value, Value], Value]
) -> None:
    @intrinsic
    def apply(_: object, left: Vector, right: Vector) -> Typed:
        def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
            return emit(builder, *args)

        return left(left, right), codegen

    @overload(symbol)
    def on_vectors(left: types.Type, right: types.Type) -> Callable[..., Vector] | None:
        def implementation(left: types.Type, right: types.Type) -> Vector:
            return apply(left, right)

        return implementation if isinstance(left, Vector) and left == right else None


_overload_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FAST_MATH))
_overload_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FAST_MATH))
_overload_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FAST_MATH))
_overload_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def maximum(_: object, left: Vector, right: Vector) -> Typed:
    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        a, b = args
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return left(left, left), codegen


@intrinsic
def where_positive(_: object, vector: Vector, if_positive: Vector, otherwise: Vector) -> Typed:
    """`np.where(vector > 0, if_positive, otherwise)`"""

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        value, if_positive, otherwise = args
        is_positive = builder.fcmp_ordered(">", value, value.type(None))
        return builder.select(is_positive, if_positive, otherwise)

    return vector(vector, vector, vector), codegen


@intrinsic
def exp(_: object, vector: Vector) -> Typed:
    """e^x for x up to 87. In single precision it is 2^n · e^r, with |r| ≤ ½ log 2 and e^r from its series."""

    def codegen(context: Context, builder: IRBuilder, signature: Signature, args: Values) -> Value:
        x = args[0]
        floats = x.type
        if vector.dtype != types.float32:
            return _call(builder, f"llvm.exp.{_suffix(floats)}", floats, [x])

        def multiply_add(a: Value, b: Value, c: Value) -> Value:
            return _call(builder, f"llvm.fmuladd.{_suffix(floats)}", floats, [a, b, c])

        def constant(value: float) -> Value:
            return floats([value] * floats.count)

        # n is read from the bits. Subtracting the rounder as a float would let `reassoc` cancel the rounding.
        integers = ir.VectorType(_INT32, floats.count)
        rounded = multiply_add(x, constant(1 / math.log(2)), constant(_ROUNDER))
        bits = builder.bitcast(rounded, integers)
        rounder_bits = builder.bitcast(constant(_ROUNDER), integers)
        n = builder.sitofp(builder.sub(bits, rounder_bits), floats)

        r = multiply_add(n, constant(-_LOG_2_HEAD), x)
        r = multiply_add(n, constant(_LOG_2_HEAD - math.log(2)), r)
        series = constant(1 / math.factorial(_TAYLOR_DEGREE))
        for degree in reversed(range(_TAYLOR_DEGREE)):
            series = multiply_add(series, r, constant(1 / math.factorial(degree)))

        exponent_bits = builder.shl(bits, integers([_MANTISSA_BITS] * floats.count))
        result = builder.fmul(series, builder.bitcast(exponent_bits, floats))
        underflows = builder.fcmp_ordered("<", x, constant(_EXP_UNDERFLOW))
        return builder.select(underflows, constant(0), result)

    return vector(vector), codegen


# Emitting instructions


def _address(
    context: Context, builder: IRBuilder, array: Array, matrix: Value, row: Value, column: Value
) -> Value:
    """A pointer to matrix[row, column], where `array` is the matrix's type."""
    fields = context.make_array(array)(context, builder, matrix)
    width = builder.extract_value(fields.shape, 1)
    offset = builder.add(builder.mul(row, width), column)
    return builder.gep(fields.data, [offset])


def _masked_load(builder: IRBuilder, address: Value, count: Value, padding: Value) -> Value:
    kind = padding.type
    pointer = builder.bitcast(address, kind.as_pointer())
    is_full, mask = _lane_mask(builder, count, kind.count)
    result = cgutils.alloca_once(builder, kind)
    with builder.if_else(is_full) as (all_lanes, some_lanes):
        with all_lanes:
            builder.store(builder.load(pointer, align=1), result)
        with some_lanes:
            name = f"llvm.masked.load.{_suffix(kind)}.p0"
            builder.store(_call(builder, name, kind, [pointer, _INT32(1), mask, padding]), result)
    return builder.load(result)


def _lane_mask(builder: IRBuilder, count: Value, lanes: int) -> tuple[Value, Value]:
    """Whether `count` covers every lane, and a mask of the lanes that it covers."""
    positions = ir.VectorType(_INT32, lanes)(list(range(lanes)))
    counts = _broadcast(builder, builder.trunc(count, _INT32), lanes)
    mask = builder.icmp_signed("<", positions, counts)
    return builder.icmp_signed(">=", count, count.type(lanes)), mask


def _broadcast(builder: IRBuilder, value: Value, lanes: int) -> Value:
    in_first_lane = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT32(0))
    return _shuffle(builder, in_first_lane, [0] * lanes)


def _shuffle(builder: IRBuilder, vector: Value, lanes: list[int]) -> Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(lanes))(lanes))


def _suffix(kind: ir.VectorType) -> str:
    """How LLVM's intrinsics name a vector type, such as `v8f32`."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def _call(builder: IRBuilder, name: str, result: ir.Type, operands: Values) -> Value:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, operands)
