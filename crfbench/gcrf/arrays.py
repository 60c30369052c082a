"""Converting, checking, grouping and cutting arrays."""

import numpy as np
from scipy import sparse

from crfbench.errors import UserError

CHUNK_ENTRIES = 2**18
"""The most entries in a working stack of N x N matrices, unless one matrix alone is larger."""


def chunks(count: int, order: int) -> list[slice]:
    """Cut a stack of `count` square matrices into pieces of bounded size."""
    step = max(1, CHUNK_ENTRIES // order**2)
    return [slice(first, first + step) for first in range(0, count, step)]


def distinct_rows(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of `flags`. Returns each row's number, and how often each number occurs."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return numbers, counts


def as_floats(name: str, values: object) -> np.ndarray:
    """`values` as a dense array of doubles, not copied if it is one. A masked cell or pandas' NA becomes NaN."""
    try:
        if isinstance(values, sparse.sparray | sparse.spmatrix):
            values = values.toarray()
        elif isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        elif hasattr(values, "isna"):  # a pandas object
            values = np.where(values.isna(), np.nan, np.asarray(values))
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"{name} must be a rectangular array of numbers: {error}") from None


def as_targets(name: str, values: object, *, binary: bool) -> np.ndarray:
    """`values` as labels or as real targets, with NaN for unknown."""
    targets = as_floats(name, values)
    if binary:
        wrong = ~np.isnan(targets) & (targets != 0) & (targets != 1)
        reject(name, targets, wrong, "labels must be binary: 0, 1, or NaN for unknown")
    else:
        reject(name, targets, np.isinf(targets), "targets must be finite, or NaN for unknown")
    return targets


def as_sample_weight(values: object, rows: int) -> np.ndarray:
    """`values` as one weight for each of `rows`, not all zero."""
    weights = as_floats("sample_weight", values)
    if weights.shape != (rows,):
        raise UserError(f"sample_weight must have shape ({rows},), one weight a row, not {weights.shape}.")
    reject_bad_weights("sample_weight", weights)
    if not weights.any():
        raise UserError("sample_weight is zero in every row, but at least one weight must be positive.")
    return weights


def reject_bad_weights(name: str, weights: np.ndarray) -> None:
    """Name the first of `weights` that is negative, infinite or NaN, if there is one."""
    wrong = ~np.isfinite(weights) | (weights < 0)
    reject(name, weights, wrong, "weights must be finite and not negative")


def reject(name: str, values: np.ndarray, wrong: np.ndarray, rule: str) -> None:
    """Name the first entry of `values` that is marked `wrong`, if there is one."""
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        index = ", ".join(map(str, place))
        raise UserError(f"{name}[{index}] is {values[place]:g}, but {rule}.")
