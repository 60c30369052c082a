"""The memory that kernels write into."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_LARGE_BYTES = 2**22
_ALIGNMENT = 64

_spares: ContextVar[list[np.ndarray] | None] = ContextVar("spares", default=None)


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """Hand out again the large buffers that are freed meanwhile, and release them at the end.

    The system would take each back and clear new pages for the next, which is a quarter of a large graph's epoch.
    """
    spares: list[np.ndarray] = []
    token = _spares.set(spares)
    try:
        yield
    finally:
        _spares.reset(token)
        spares.clear()


def empty(like: Tensor, rows: int, columns: int) -> Tensor:
    """NumPy asks for huge pages where torch does not, and a large graph's edges then find their rows sooner."""
    size = rows * columns * like.element_size()
    if size < _LARGE_BYTES:
        return like.new_empty(rows, columns)
    spares = _spares.get()
    memory = _take(spares or [], size + _ALIGNMENT)
    aligned = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
    values = aligned.view(f"f{like.element_size()}").reshape(rows, columns)
    if spares is not None:
        weakref.finalize(values, spares.append, memory)  # torch holds `values` until its last view is gone
    return torch.from_numpy(values)


def zeros(like: Tensor, rows: int, columns: int) -> Tensor:
    return empty(like, rows, columns).zero_()


def _take(spares: list[np.ndarray], size: int) -> np.ndarray:
    """The smallest that is large enough. If none is, they make way for a new one."""
    if fitting := [(len(memory), place) for place, memory in enumerate(spares) if len(memory) >= size]:
        return spares.pop(min(fitting)[1])
    spares.clear()
    return np.empty(size, np.uint8)
