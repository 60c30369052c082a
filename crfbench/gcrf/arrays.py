"""Converting, checking and cutting arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from crfbench.errors import UserError

CHUNK_ENTRIES = 2**18
"""The most entries in a working stack of N x N matrices, unless one matrix alone is larger."""


def chunks(count: int, order: int) -> list[slice]:
    """Cut a stack of `count` square matrices into pieces of bounded size."""
    step = max(1, CHUNK_ENTRIES // order**2)
    return [slice(first, first + step) for first in range(0, count, step)]


def as_floats(name: str, values: Any) -> np.ndarray:
    """`values` as a dense array of doubles, not copied if it is one. A masked cell or pandas' NA becomes NaN."""
    try:
        if sparse.issparse(values):
            values = values.toarray()
        elif isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        elif hasattr(values, "iloc"):
            values = np.where(values.isna(), np.nan, values)
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"{name} must be a rectangular array of numbers: {error}") from None


def as_targets(name: str, values: Any, *, binary: bool) -> np.ndarray:
    """`values` as labels or as real targets, with NaN for unknown."""
    targets = as_floats(name, values)
    if binary:
        wrong = ~np.isnan(targets) & (targets != 0) & (targets != 1)
        reject(name, targets, wrong, "labels must be binary: 0, 1, or NaN for unknown")
    else:
        reject(name, targets, np.isinf(targets), "targets must be finite, or NaN for unknown")
    return targets


def reject(name: str, values: np.ndarray, wrong: np.ndarray, rule: str) -> None:
    """Name the first entry of `values` that is marked `wrong`, if there is one."""
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise UserError(f"{name}[{', '.join(map(str, place))}] is {values[place]:g}, but {rule}.")
