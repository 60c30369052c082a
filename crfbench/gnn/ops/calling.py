"""What it takes to call a kernel on tensors: autograd, arrays, threads, and memory to write into."""

import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from crfbench.errors import UserError
from crfbench.gnn.ops.pattern import Pattern

Span = tuple[int, int]
"""The start and the stop of a range of rows."""

_EDGES_PER_THREAD = 100_000
_LARGE_BYTES = 2**22
_ALIGNMENT = 64

_free_buffers: ContextVar[list[np.ndarray] | None] = ContextVar("free_buffers", default=None)


class Operation(Function):
    """An autograd function whose passes call kernels."""

    @classmethod
    def run(cls, *inputs: Any) -> Any:
        """`apply`, without autograd's overhead where no gradient is wanted."""
        if torch.is_grad_enabled():
            return cls.apply(*inputs)
        return cls.forward(_NoGradContext(), *inputs)


class _NoGradContext:
    """Stands in for autograd's `ctx`, and saves nothing."""

    needs_input_grad = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        pass

    def mark_dirty(self, *tensors: Tensor) -> None:
        pass


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Make a backward pass refuse `create_graph=True`.

    torch's `once_differentiable` would let a second derivative through with this operation's part missing.
    """

    @wraps(backward)
    def checked(*arguments: Any) -> Any:
        if torch.is_grad_enabled():
            raise UserError(
                "The CRF layer has first derivatives only, so create_graph=True cannot pass through it."
            )
        return backward(*arguments)

    return checked


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """Each tensor's own memory, or a copy if it is not in C order. Gradients must be off."""
    return [tensor.contiguous().numpy() for tensor in tensors]


def over_rows(kernel: Callable[..., None], pattern: Pattern, *arguments: object) -> None:
    """Call `kernel(span, *arguments)` on spans of rows, one for each of torch's threads.

    The spans hold about as many edges each. They do not change the result.
    """
    threads = min(torch.get_num_threads(), pattern.edges // _EDGES_PER_THREAD)
    if threads < 2:
        kernel((0, pattern.rows), *arguments)
        return
    indptr, _ = pattern.arrays
    cuts = indptr.searchsorted(np.arange(1, threads) * pattern.edges // threads).tolist()
    spans = pairwise([0, *cuts, pattern.rows])
    # Each thread has its own setting for denormals, so the new ones are given this one's.
    flushes_denormals = bool(np.float32(1e-30) * np.float32(1e-10) == 0)
    with ThreadPoolExecutor(
        threads, initializer=torch.set_flush_denormal, initargs=(flushes_denormals,)
    ) as pool:
        list(pool.map(lambda span: kernel(span, *arguments), spans))


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """Within this block, `empty` hands out again the large buffers that have been freed.

    The system would otherwise take each back and clear new pages for the next, which costs a quarter of a
    large graph's epoch.
    """
    free: list[np.ndarray] = []
    token = _free_buffers.set(free)
    try:
        yield
    finally:
        _free_buffers.reset(token)
        free.clear()


def empty(like: Tensor, rows: int, columns: int) -> Tensor:
    """An uninitialised matrix with the type of `like`.

    NumPy allocates a large one, because it asks for huge pages and torch does not. They make the random
    reads of a large graph's rows faster.
    """
    size = rows * columns * like.element_size()
    if size < _LARGE_BYTES:
        return like.new_empty(rows, columns)
    free = _free_buffers.get()
    memory = _take_buffer(free or [], size + _ALIGNMENT)
    start = -memory.ctypes.data % _ALIGNMENT
    values = memory[start : start + size].view(f"f{like.element_size()}").reshape(rows, columns)
    if free is not None:
        weakref.finalize(values, free.append, memory)  # torch holds `values` until its last view is gone.
    return torch.from_numpy(values)


def zeros(like: Tensor, rows: int, columns: int) -> Tensor:
    return empty(like, rows, columns).zero_()


def empty_like(matrix: Tensor) -> Tensor:
    return empty(matrix, *matrix.shape)


def zeros_like(matrix: Tensor) -> Tensor:
    return zeros(matrix, *matrix.shape)


def _take_buffer(free: list[np.ndarray], size: int) -> np.ndarray:
    """The smallest free buffer that is large enough. If there is none, all are released for a new one."""
    fitting = [index for index, memory in enumerate(free) if len(memory) >= size]
    if fitting:
        smallest = min(fitting, key=lambda index: len(free[index]))
        return free.pop(smallest)
    free.clear()
    return np.empty(size, np.uint8)
