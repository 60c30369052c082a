"""Conjugate gradients for many right-hand sides side by side."""

import numpy as np
from scipy import sparse

from crfbench.errors import FitError
from crfbench.gcrf.linalg import SINGULAR
from crfbench.jit import kernel

MAX_STEPS = 20_000


def conjugate_gradients(coupling: sparse.csr_array, sides: np.ndarray, tolerance: float) -> np.ndarray:
    """(I − coupling)⁻¹·sides, until each column's residual has shrunk by the factor `tolerance`."""
    matrix = coupling.indptr.astype(np.uint64), coupling.indices.astype(np.uint32), coupling.data
    residual, direction = sides.copy(order="C"), sides.copy(order="C")
    solution, image = np.zeros(sides.shape), np.empty(sides.shape)
    size = np.einsum("in,in->n", sides, sides)
    goal = tolerance**2 * size
    for _ in range(MAX_STEPS):
        if not (active := size > goal).any():
            return solution
        length, momentum, stiffness, new_size = np.zeros((4, len(size)))
        _multiply(*matrix, direction, image, stiffness)
        np.divide(size, stiffness, out=length, where=active)
        _shrink(residual, image, length, new_size)
        np.divide(new_size, size, out=momentum, where=active)
        _advance(solution, direction, residual, length, momentum)
        size = new_size
    raise FitError(SINGULAR)


@kernel
def _multiply(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
    stiffness: np.ndarray,
) -> None:
    """Set `image` to (I − coupling)·direction, and add its inner products with `direction` to `stiffness`."""
    outputs, lanes = direction.shape
    row = np.empty(lanes)
    for i in range(outputs):
        for lane in range(lanes):
            row[lane] = direction[i, lane]
        for p in range(starts[i], starts[i + 1]):
            j, value = columns[p], values[p]
            for lane in range(lanes):
                row[lane] -= value * direction[j, lane]
        for lane in range(lanes):
            image[i, lane] = row[lane]
            stiffness[lane] += row[lane] * direction[i, lane]


@kernel
def _shrink(residual: np.ndarray, image: np.ndarray, length: np.ndarray, size: np.ndarray) -> None:
    """Take a step out of `residual`, and add the squares of what is left to `size`."""
    for i in range(len(residual)):
        for lane in range(len(length)):
            left = residual[i, lane] - length[lane] * image[i, lane]
            residual[i, lane] = left
            size[lane] += left * left


@kernel
def _advance(
    solution: np.ndarray,
    direction: np.ndarray,
    residual: np.ndarray,
    length: np.ndarray,
    momentum: np.ndarray,
) -> None:
    """Add the step to `solution`, and turn `direction` for the next one."""
    for i in range(len(residual)):
        for lane in range(len(length)):
            solution[i, lane] += length[lane] * direction[i, lane]
            direction[i, lane] = residual[i, lane] + momentum[lane] * direction[i, lane]
