"""The native operations that need no graph. torch does them slowly on tall, narrow matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor

from crfbench.gnn.ops.calling import Operation, arrays, empty, empty_like, first_order, zeros
from crfbench.gnn.ops.simd import broadcast, exp, load, store, tile_for, where_positive
from crfbench.support.jit import kernel

_TILE = tile_for(16)
_BLOCK_VALUES = 2**17  # A block of this many values stays in the processor's cache.
_HASH_STRIDE = 0x9E3779B1  # What is hashed grows by this from one position to the next.


class Matmul(Operation):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return _numpy_matmul(a, b)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        a, b = ctx.saved_tensors
        grad_a = _numpy_matmul(grad, b.T) if ctx.needs_input_grad[0] else None
        grad_b = _numpy_matmul(a.T, grad)
        return grad_a, grad_b


def _numpy_matmul(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """On narrow matrices NumPy's BLAS is up to three times as fast as torch's."""
    if out is None:
        out = empty(a, a.shape[0], b.shape[1])
    with np.errstate(all="ignore"):
        np.matmul(a.numpy(), b.numpy(), out=out.numpy())
    return out


class Elu(Operation):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = x.contiguous()
        _elu(y.numpy())
        if y is x:
            ctx.mark_dirty(x)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    @first_order
    def backward(ctx: Any, grad_y: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        grad_x = empty_like(grad_y)
        _elu_backward(*arrays(y, grad_y, grad_x))
        return grad_x


@kernel
def _elu(x: ndarray) -> None:
    """In place: x where that is positive, and e^x − 1 elsewhere. It reads the matrix as one long row."""
    one = broadcast(x.dtype.type(1), _TILE)
    for start in range(0, x.size, len(_TILE)):
        count = x.size - start
        values = load(x, 0, start, count, _TILE)
        store(x, 0, start, count, where_positive(values, values, exp(values) - one))


@kernel
def _elu_backward(y: ndarray, grad_y: ndarray, grad_x: ndarray) -> None:
    one = broadcast(y.dtype.type(1), _TILE)
    for start in range(0, y.size, len(_TILE)):
        count = y.size - start
        values = load(y, 0, start, count, _TILE)
        derivative = where_positive(values, one, values + one)
        store(grad_x, 0, start, count, load(grad_y, 0, start, count, _TILE) * derivative)


class Dropout(Operation):
    """It stores no mask: the backward pass makes the same one again from the seed."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.rate = rate
        ctx.seed = seed
        return apply_dropout(x, rate, seed)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return apply_dropout(grad, ctx.rate, ctx.seed), None, None


class DropoutMatmul(Operation):
    """dropout(x) @ weight for an `x` that needs no gradient, in blocks of rows that stay in the cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
        ctx.rate = rate
        ctx.seed = seed
        ctx.save_for_backward(x)
        out = empty(x, len(x), weight.shape[1])
        for rows, block in _dropout_in_blocks(x, rate, seed):
            _numpy_matmul(block, weight, out[rows])
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None, None]:
        (x,) = ctx.saved_tensors
        grad_weight = zeros(x, x.shape[1], grad.shape[1])
        for rows, block in _dropout_in_blocks(x, ctx.rate, ctx.seed):
            grad_weight += _numpy_matmul(block.T, grad[rows])
        return None, grad_weight, None, None


def apply_dropout(x: Tensor, rate: float, seed: int) -> Tensor:
    out = empty_like(x)
    _dropout(seed, rate, x.contiguous().numpy().ravel(), out.numpy().ravel())
    return out


def _dropout_in_blocks(x: Tensor, rate: float, seed: int) -> Iterator[tuple[slice, Tensor]]:
    """The rows of `apply_dropout(x, rate, seed)`, a few at a time."""
    width = x.shape[1]
    block_rows = max(64, _BLOCK_VALUES // width)
    for start in range(0, len(x), block_rows):
        rows = slice(start, start + block_rows)
        block_seed = (seed + start * width * _HASH_STRIDE) % 2**32  # It carries on the whole matrix's mask.
        yield rows, apply_dropout(x[rows], rate, block_seed)


@kernel
def _dropout(seed: int, rate: float, x: ndarray, out: ndarray) -> None:
    """Dropout of a flat array, with a mask that is a hash of the seed and the position.

    Hashing vectorises, which a generator with a state does not.
    """
    uint32 = np.uint32
    threshold = uint32(rate * 2**32)
    scale = x.dtype.type(1 / (1 - rate))
    zero = x.dtype.type(0)
    for position in range(len(x)):
        bits = uint32(uint32(position) * uint32(_HASH_STRIDE) + uint32(seed))
        bits = uint32(uint32(bits ^ (bits >> uint32(16))) * uint32(0x85EBCA6B))  # MurmurHash3's finaliser
        bits = uint32(uint32(bits ^ (bits >> uint32(13))) * uint32(0xC2B2AE35))
        out[position] = x[position] * (scale if bits >= threshold else zero)


def adam_step(
    lr: float, decay: float, step: int, grad: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, values: Tensor
) -> None:
    _adam(lr, decay, step, grad.numpy().ravel(), exp_avg.numpy(), exp_avg_sq.numpy(), values.numpy())


@kernel
def _adam(
    lr: float, decay: float, step: int, grads: ndarray, exp_avg: ndarray, exp_avg_sq: ndarray, values: ndarray
) -> None:
    """Kingma and Ba's algorithm 1 on flat arrays, with their β₁, β₂ and ε, and an L2 penalty."""
    real = values.dtype.type
    step_size = real(lr / (1 - 0.9**step))
    bias_correction = real(1 / np.sqrt(1 - 0.999**step))
    for i in range(len(values)):
        grad = grads[i] + real(decay) * values[i]
        exp_avg[i] += real(0.1) * (grad - exp_avg[i])
        exp_avg_sq[i] += real(0.001) * (grad * grad - exp_avg_sq[i])
        values[i] -= step_size * exp_avg[i] / (bias_correction * np.sqrt(exp_avg_sq[i]) + real(1e-8))
