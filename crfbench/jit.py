"""Compilation of the loops that no library offers fast."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

from crfbench.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "nogil": True}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code for later processes."""
    compiled = numba.njit(**_OPTIONS)(function)
    if Path(function.__code__.co_filename).is_file():  # which one typed at a prompt is not
        compiled._cache = KernelCache(function)
    return compiled
