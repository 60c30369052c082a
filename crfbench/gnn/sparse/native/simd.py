"""Short vectors for numba kernels.

A hidden layer is 3 to 64 numbers wide: too short for the loop vectoriser, which then keeps no sum in
a register. These intrinsics give a kernel LLVM's own vector values instead, on any processor.

A vector's length must be known when a kernel compiles, so it travels as the length of a tuple, the
*tile*. A kernel is compiled once for each length, and the lengths are powers of two.
"""

import math
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

Tile = tuple[bool, ...]

ONE: Tile = (True,)
_MOST_LANES = 64
_CACHE_LINE = 64
_CACHED_BYTES = 2**22
_LINES_AHEAD = 192
_SECOND_LEVEL = 2  # the locality that `llvm.prefetch` takes for the second level of cache
INT32 = ir.IntType(32)


@cache
def tile_for(width: int) -> Tile:
    return (True,) * min(_MOST_LANES, 1 << (width - 1).bit_length())


@cache
def tiles_for(heads: int, channels: int) -> tuple[Tile, Tile]:
    """A tile of heads and the tile of their channels. Heads share a vector only if they fill it exactly."""
    exact = len(tile_for(channels)) == channels
    together = math.gcd(heads, _MOST_LANES // channels) if exact else 1
    return tile_for(together), tile_for(together * channels)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.lanes))


@intrinsic
def fill(_: Any, value: Any, tile: Any) -> Any:
    """`value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], len(tile))

    return Vector(value, len(tile))(value, tile), generate


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any, count: Any, tile: Any) -> Any:
    """Up to `count` values of a C-ordered matrix from [row, column] on, and zeros in the lanes beyond."""
    vector = Vector(array.dtype, len(tile))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _read(context, builder, array, arguments, context.get_value_type(vector)(None))

    return vector(array, types.intp, types.intp, types.intp, tile), generate


@intrinsic
def load_over(_: Any, array: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """The same, with the lanes of `vector` in place of zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _read(context, builder, array, arguments, arguments[-1])

    return vector(array, types.intp, types.intp, types.intp, vector), generate


@intrinsic
def source_of(_: Any, array: Any, sources: Any, edge: Any, column: Any, count: Any, tile: Any) -> Any:
    """`load` from the row `sources[edge]`. If the matrix outgrows the caches, it sends for a later edge's row."""
    vector, item = Vector(array.dtype, len(tile)), array.dtype.bitwidth // 8
    lines = range(0, len(tile) * item, _CACHE_LINE)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix, rows, place, start, lanes = arguments[:5]
        rows, number = context.make_array(sources)(context, builder, rows), place.type

        def source(place: Any) -> Any:
            return builder.zext(builder.load(builder.gep(rows.data, [place])), number)

        size = context.make_array(array)(context, builder, matrix).nitems
        with builder.if_then(builder.icmp_signed(">", size, number(_CACHED_BYTES // item))):
            ahead = builder.add(place, number(_LINES_AHEAD // len(lines)))
            later = source(builder.select(builder.icmp_signed("<", ahead, rows.nitems), ahead, place))
            row = builder.bitcast(
                _address(context, builder, array, [matrix, later, start]), cgutils.voidptr_t
            )
            used = builder.select(
                builder.icmp_signed("<", lanes, number(len(tile))), lanes, number(len(tile))
            )
            for offset in (*map(number, lines), builder.sub(builder.mul(used, number(item)), number(1))):
                operands = [builder.gep(row, [offset]), INT32(0), INT32(_SECOND_LEVEL), INT32(1)]
                call(builder, "llvm.prefetch.p0", ir.VoidType(), operands)
        zeros = context.get_value_type(vector)(None)
        return _read(context, builder, array, [matrix, source(place), start, lanes], zeros)

    return vector(array, sources, types.intp, types.intp, types.intp, tile), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """Write up to `count` lanes into a C-ordered matrix from [row, column] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[-1]
        pointer, whole, mask = _place(context, builder, array, arguments, value.type)
        with builder.if_else(whole) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(value, pointer, align=1)
            with some_lanes:
                operands = [value, pointer, INT32(1), mask]
                call(builder, f"llvm.masked.store.{suffix(value.type)}.p0", ir.VoidType(), operands)
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp, types.intp, vector), generate


@intrinsic
def repeat(_: Any, vector: Any, tile: Any) -> Any:
    """Each lane as often as fills the tile: (a, b) becomes (a, a, b, b)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pick(builder, arguments[0], [lane * vector.lanes // len(tile) for lane in range(len(tile))])

    return Vector(vector.dtype, len(tile))(vector, tile), generate


@intrinsic
def fold(_: Any, vector: Any, tile: Any) -> Any:
    """Sums of neighbouring lanes, as many as the tile is long: (a, b, c, d) becomes (a + b, c + d)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while half := value.type.count // len(tile) // 2:
            lower = [lane for lane in range(value.type.count) if not lane & half]
            value = builder.fadd(
                _pick(builder, value, lower), _pick(builder, value, [lane + half for lane in lower])
            )
        return value

    return Vector(vector.dtype, len(tile))(vector, tile), generate


def _read(context: Any, builder: Any, array: Any, arguments: Any, rest: Any) -> Any:
    kind = rest.type
    pointer, whole, mask = _place(context, builder, array, arguments, kind)
    result = cgutils.alloca_once(builder, kind)
    with builder.if_else(whole) as (all_lanes, some_lanes):
        with all_lanes:
            builder.store(builder.load(pointer, align=1), result)
        with some_lanes:
            operands = [pointer, INT32(1), mask, rest]
            builder.store(call(builder, f"llvm.masked.load.{suffix(kind)}.p0", kind, operands), result)
    return builder.load(result)


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    matrix, (row, column) = context.make_array(array)(context, builder, arguments[0]), arguments[1:3]
    offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    return builder.gep(matrix.data, [offset])


def _place(context: Any, builder: Any, array: Any, arguments: Any, kind: Any) -> tuple[Any, Any, Any]:
    """The address of [row, column], whether `count` covers every lane, and the lanes that it covers."""
    pointer = builder.bitcast(_address(context, builder, array, arguments), kind.as_pointer())
    count = arguments[3]
    lanes = ir.VectorType(INT32, kind.count)(list(range(kind.count)))
    mask = builder.icmp_signed("<", lanes, _broadcast(builder, builder.trunc(count, INT32), kind.count))
    return pointer, builder.icmp_signed(">=", count, count.type(kind.count)), mask


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return _pick(builder, first, [0] * lanes)


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(lanes))(lanes))


def suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def call(builder: Any, name: str, result: Any, operands: list[Any]) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)
