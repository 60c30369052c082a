"""Exact solves, determinants and variances, from the factorisation Q = F·D·Fᵀ with F unit lower triangular."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.errors import FitError
from crfbench.gcrf.linalg import SINGULAR
from crfbench.jit import kernel

STEPS_PER_ENTRY = 2000
"""A factorisation may take this many steps for each entry of Q. Conjugate gradients cost about as much."""


class Pattern(NamedTuple):
    """Where F has entries under its diagonal: column j holds `rows[starts[j] : starts[j + 1]]`.

    Both are unsigned, which spares the kernels a test for negative indices.
    """

    starts: np.ndarray
    rows: np.ndarray


def affordable_pattern(matrix: sparse.csr_array) -> Pattern | None:
    """The pattern of the factor of `matrix` in its given order, or None where it fills in too much."""
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    ends, budget = np.zeros(len(starts), np.int64), float(STEPS_PER_ENTRY * matrix.nnz)
    if not _trace_fill(starts, columns, ends[1:], np.empty(0, np.uint32), budget):
        return None
    ends = ends.cumsum()
    pattern = Pattern(ends.astype(np.uint64), np.empty(ends[-1], np.uint32))
    _trace_fill(starts, columns, ends[:-1], pattern.rows, np.inf)
    return pattern


class Direct:
    """The factor of a symmetric positive-definite `matrix`, on the `pattern` that it needs."""

    def __init__(self, matrix: sparse.csr_array, pattern: Pattern) -> None:
        self.pattern, self.pivots, self.factor = pattern, matrix.diagonal(), np.empty(len(pattern.rows))
        _scatter(matrix.indptr, matrix.indices, matrix.data, *pattern, self.factor)
        _factorise(*pattern, self.factor, self.pivots)
        if not (self.pivots > 0).all():
            raise FitError(SINGULAR)

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """Q⁻¹·sides, for `sides` (N, n)."""
        solution = sides.copy(order="C")
        _substitute(*self.pattern, self.factor, self.pivots, solution)
        return solution

    def variances(self) -> np.ndarray:
        """The diagonal of Q⁻¹."""
        return self._inverse[0]

    def log_determinant(
        self, directions: Sequence[sparse.csr_array], share: float, seed: int
    ) -> tuple[float, np.ndarray]:
        """log|Q|, and its derivative tr(Q⁻¹·T) along each direction T. Being exact, it needs no probes."""
        diagonal, lower = self._inverse
        entries, traces = np.empty(len(lower)), []
        for direction in directions:
            _scatter(direction.indptr, direction.indices, direction.data, *self.pattern, entries)
            traces.append(direction.diagonal() @ diagonal + 2 * entries @ lower)
        return np.log(self.pivots).sum(), np.array(traces)

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray]:
        diagonal, lower = 1 / self.pivots, np.empty(len(self.factor))
        _invert_on_pattern(*self.pattern, self.factor, diagonal, lower)
        return diagonal, lower


@kernel
def _trace_fill(
    starts: np.ndarray, columns: np.ndarray, ends: np.ndarray, rows: np.ndarray, budget: float
) -> bool:
    """Row i of F is the union of the paths to i, in the elimination tree, from the entries of Q left of it.

    Each entry advances `ends` at its column, and is written to `rows` unless that is empty.
    Returns false as soon as the squared lengths of the columns sum to more than `budget`.
    """
    parent, visitor = np.full(len(ends), -1), np.full(len(ends), -1)
    for i in range(len(ends)):
        for j in columns[starts[i] : starts[i + 1]]:
            while j < i and visitor[j] != i:
                if len(rows):
                    rows[ends[j]] = i
                budget -= 2 * ends[j] + 1
                ends[j] += 1
                visitor[j] = i
                if parent[j] < 0:
                    parent[j] = i
                j = parent[j]
        if budget < 0:
            return False
    return True


@kernel
def _scatter(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Write to `entries` what a symmetric CSR matrix holds on the pattern."""
    column = np.zeros(len(starts) - 1)
    for j in range(len(column)):
        for p in range(indptr[j], indptr[j + 1]):
            column[indices[p]] = data[p]
        for p in range(starts[j], starts[j + 1]):
            entries[p] = column[rows[p]]
        for p in range(indptr[j], indptr[j + 1]):
            column[indices[p]] = 0


@kernel
def _factorise(starts: np.ndarray, rows: np.ndarray, factor: np.ndarray, pivots: np.ndarray) -> None:
    """Turn the lower triangle and the diagonal of Q into F and D, by Gaussian elimination."""
    column = np.zeros(len(pivots))
    for j in range(len(pivots)):
        for p in range(starts[j], starts[j + 1]):
            column[rows[p]] = factor[p]
        for p in range(starts[j], starts[j + 1]):
            i, multiple = rows[p], factor[p] / pivots[j]
            pivots[i] -= multiple * column[i]
            for q in range(starts[i], starts[i + 1]):
                factor[q] -= multiple * column[rows[q]]
            factor[p], column[i] = multiple, 0


@kernel
def _substitute(
    starts: np.ndarray, rows: np.ndarray, factor: np.ndarray, pivots: np.ndarray, sides: np.ndarray
) -> None:
    """Overwrite `sides` (N, n) with F⁻ᵀ·D⁻¹·F⁻¹·sides."""
    outputs, lanes = sides.shape
    held = np.empty(lanes)
    for j in range(outputs):
        for lane in range(lanes):
            held[lane] = sides[j, lane]
        for p in range(starts[j], starts[j + 1]):
            i, multiple = rows[p], factor[p]
            for lane in range(lanes):
                sides[i, lane] -= multiple * held[lane]
    for j in range(outputs - 1, -1, -1):
        for lane in range(lanes):
            held[lane] = sides[j, lane] / pivots[j]
        for p in range(starts[j], starts[j + 1]):
            i, multiple = rows[p], factor[p]
            for lane in range(lanes):
                held[lane] -= multiple * sides[i, lane]
        for lane in range(lanes):
            sides[j, lane] = held[lane]


@kernel
def _invert_on_pattern(
    starts: np.ndarray, rows: np.ndarray, factor: np.ndarray, diagonal: np.ndarray, lower: np.ndarray
) -> None:
    """Fill in Q⁻¹ on the pattern, from `diagonal` = D⁻¹, by Takahashi's recurrence.

    Under the diagonal, column j of Q⁻¹ is −Q⁻¹·F[j+1:, j], which needs only later entries of the pattern.
    """
    column, product = np.zeros(len(diagonal)), np.zeros(len(diagonal))
    for j in range(len(diagonal) - 1, -1, -1):
        for p in range(starts[j], starts[j + 1]):
            column[rows[p]], product[rows[p]] = factor[p], 0
        for p in range(starts[j], starts[j + 1]):
            i, multiple = rows[p], factor[p]
            total = product[i] + diagonal[i] * multiple
            for q in range(starts[i], starts[i + 1]):
                total += lower[q] * column[rows[q]]
                product[rows[q]] += lower[q] * multiple
            lower[p], column[i] = -total, 0
            diagonal[j] += multiple * total
