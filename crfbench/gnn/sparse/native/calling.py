"""What stands between tensors and kernels: views, BLAS, threads and autograd."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from crfbench.errors import UserError
from crfbench.gnn.sparse.native.buffers import empty
from crfbench.gnn.sparse.pattern import Pattern

_EDGES_FOR_A_THREAD = 100_000


class Operation(Function):
    @classmethod
    def run(cls, *inputs: Any) -> Any:
        """`apply`, without its cost where no gradient is wanted."""
        return cls.apply(*inputs) if torch.is_grad_enabled() else cls.forward(_Forgetful(), *inputs)


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """torch's `once_differentiable` lets a second derivative through with this operation's part missing."""

    @wraps(backward)
    def checked(*arguments: Any) -> Any:
        if torch.is_grad_enabled():
            raise UserError(
                "The CRF layer has first derivatives only, so create_graph=True cannot pass through it."
            )
        return backward(*arguments)

    return checked


class _Forgetful:
    needs_input_grad = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        pass

    mark_dirty = save_for_backward


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """The tensors' own memory, or a copy of one that is not in C order. Gradients must be off."""
    return [tensor.contiguous().numpy() for tensor in tensors]


def multiply(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """a @ b. On narrow matrices NumPy's BLAS is up to three times as fast as torch's."""
    out = empty(a, a.shape[0], b.shape[1]) if out is None else out
    with np.errstate(all="ignore"):
        np.matmul(a.numpy(), b.numpy(), out=out.numpy())
    return out


def over_rows(kernel: Callable[..., None], pattern: Pattern, *arguments: Any) -> None:
    """Call `kernel` on spans of rows, one for each of torch's threads. The spans do not change the result."""
    threads = min(torch.get_num_threads(), pattern.edges // _EDGES_FOR_A_THREAD)
    if threads < 2:
        kernel((0, pattern.rows), *arguments)
        return
    cuts = pattern.arrays[0].searchsorted(np.arange(1, threads) * pattern.edges // threads).tolist()
    flushing = not np.float32(1e-30) * np.float32(1e-10)  # which each thread decides for itself
    with ThreadPoolExecutor(threads, initializer=torch.set_flush_denormal, initargs=(flushing,)) as pool:
        list(pool.map(lambda rows: kernel(rows, *arguments), pairwise([0, *cuts, pattern.rows])))
