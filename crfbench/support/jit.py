"""Compilation of the loops that no library offers fast."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numba

try:
    from crfbench.support.kernel_cache import KernelCache
except ImportError:  # This numba has moved the internals that the cache imports.
    _CAN_CACHE = False
else:
    _CAN_CACHE = True

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered and fused, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "nogil": True}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code for later processes."""
    compiled = numba.njit(**_OPTIONS)(function)
    has_source_file = Path(function.__code__.co_filename).is_file()  # One typed at a prompt has none.
    if _CAN_CACHE and has_source_file:
        compiled._cache = KernelCache(function)
    return compiled
