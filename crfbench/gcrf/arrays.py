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
    """`values` as a dense array of doubles, copied only where it is not one already."""
    try:
        return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} must be a rectangular array of numbers: {error}") from None


def reject(name: str, values: np.ndarray, wrong: np.ndarray, rule: str) -> None:
    """Name the first entry of `values` that is marked `wrong`, if there is one."""
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise UserError(f"{name}[{', '.join(map(str, place))}] is {values[place]:g}, but {rule}.")
