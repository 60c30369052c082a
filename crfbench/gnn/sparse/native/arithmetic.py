"""Arithmetic on the vectors of `simd`. Importing it gives them +, −, × and ÷."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from crfbench.gnn.sparse.native.simd import INT32, ONE, Vector, call, fold, suffix
from crfbench.jit import kernel

_FLAGS = ("reassoc", "contract", "nsz")
_ROUNDER = 1.5 * 2**23 + 127  # a sum with it holds, in its last bits, the nearest integer as an exponent
_LOG_2_HEAD = 0.693359375  # short enough that its product with any exponent is exact
_MANTISSA_BITS = 23
_LAST_TERM = 7
_LEAST_EXPONENT = -87.0


def _lane_by_lane(symbol: Callable[..., Any], build: Callable[[Any, Any, Any], Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda context, builder, signature, arguments: build(builder, *arguments)

    @overload(symbol)
    def on_vectors(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) and left == right:

            def both(left: Any, right: Any) -> Any:
                return apply(left, right)

            return both
        return None


_lane_by_lane(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
_lane_by_lane(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS))
_lane_by_lane(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_lane_by_lane(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, left), generate


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The value of the largest lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        return call(builder, f"llvm.vector.reduce.fmax.{suffix(kind)}", kind.element, list(arguments))

    return vector.dtype(vector), generate


@kernel
def total(vector: Any) -> Any:
    """The sum of the lanes."""
    return largest(fold(vector, ONE))


@intrinsic
def by_sign(_: Any, vector: Any, positive: Any, otherwise: Any) -> Any:
    """`positive` where `vector` is over 0, and else `otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, *choices = arguments
        return builder.select(builder.fcmp_ordered(">", value, value.type(None)), *choices)

    return vector(vector, vector, vector), generate


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e^x for x up to 87. In single precision it is 2^n · e^r, with |r| ≤ ½ log 2 and e^r from its series."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, kind = arguments[0], arguments[0].type
        if vector.dtype != types.float32:
            return call(builder, f"llvm.exp.{suffix(kind)}", kind, [x])

        def times_plus(a: Any, b: Any, c: Any) -> Any:
            return call(builder, f"llvm.fmuladd.{suffix(kind)}", kind, [a, b, c])

        def every(value: float) -> Any:
            return kind([value] * kind.count)

        # n is read from the bits. Subtracting the rounder again would let `reassoc` cancel the rounding.
        words = ir.VectorType(INT32, kind.count)
        rounded = builder.bitcast(times_plus(x, every(1 / math.log(2)), every(_ROUNDER)), words)
        n = builder.sitofp(builder.sub(rounded, builder.bitcast(every(_ROUNDER), words)), kind)
        r = x
        for part in (_LOG_2_HEAD, math.log(2) - _LOG_2_HEAD):
            r = times_plus(n, every(-part), r)
        series = every(1 / math.factorial(_LAST_TERM))
        for power in reversed(range(_LAST_TERM)):
            series = times_plus(series, r, every(1 / math.factorial(power)))
        scale = builder.shl(rounded, words([_MANTISSA_BITS] * kind.count))
        vanishes = builder.fcmp_ordered("<", x, every(_LEAST_EXPONENT))
        return builder.select(vanishes, kind(None), builder.fmul(series, builder.bitcast(scale, kind)))

    return vector(vector), generate
