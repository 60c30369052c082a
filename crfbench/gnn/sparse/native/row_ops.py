"""The operations on each node alone, each as its kernels and its backward pass."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from crfbench.gnn.sparse.native import row_kernels
from crfbench.gnn.sparse.native.buffers import empty, zeros
from crfbench.gnn.sparse.native.calling import Operation, arrays, first_order, multiply

_BLOCK_VALUES = 2**17


class Product(Operation):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return multiply(a, b)

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, Tensor]:
        a, b = ctx.saved_tensors
        return multiply(slope, b.T) if ctx.needs_input_grad[0] else None, multiply(a.T, slope)


class DroppedProduct(Operation):
    """dropout(x) @ weight for an `x` that needs no gradient, in blocks of rows that stay in the cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
        ctx.mask, out = (rate, seed), empty(x, len(x), weight.shape[1])
        ctx.save_for_backward(x)
        for rows, block in _dropped_blocks(x, rate, seed):
            multiply(block, weight, out[rows])
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[None, Tensor, None, None]:
        (x,) = ctx.saved_tensors
        total = zeros(x, x.shape[1], slope.shape[1])
        for rows, block in _dropped_blocks(x, *ctx.mask):
            total += multiply(block.T, slope[rows])
        return None, total, None, None


class Elu(Operation):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = x.contiguous()
        row_kernels.elu(y.numpy())
        if y is x:
            ctx.mark_dirty(x)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        out = empty(slope, *slope.shape)
        row_kernels.elu_slopes(*arrays(*ctx.saved_tensors, slope, out))
        return out


class Dropout(Operation):
    """It keeps no mask."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.mask = rate, seed
        return dropped(x, rate, seed)

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None, None]:
        return dropped(slope, *ctx.mask), None, None


def dropped(x: Tensor, rate: float, seed: int) -> Tensor:
    out = empty(x, *x.shape)
    row_kernels.drop(seed, rate, *(array.ravel() for array in arrays(x, out)))
    return out


def _dropped_blocks(x: Tensor, rate: float, seed: int) -> Iterator[tuple[slice, Tensor]]:
    """The rows of `dropped(x, rate, seed)`, a few at a time."""
    step = max(64, _BLOCK_VALUES // x.shape[1])
    for start in range(0, len(x), step):
        rows, onward = slice(start, start + step), (seed + start * x.shape[1] * row_kernels.STRIDE) % 2**32
        yield rows, dropped(x[rows], rate, onward)
