"""Exact solves, determinants and variances, from the factorisation Q = F·D·Fᵀ with F unit lower triangular."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.errors import FitError
from crfbench.gcrf.linalg import SINGULAR
from crfbench.support.jit import kernel

STEPS_PER_ENTRY = 2000
"""A factorisation may take this many steps for each entry of Q. Conjugate gradients cost about as much."""


class FactorPattern(NamedTuple):
    """Where F has entries under its diagonal: column j holds `rows[starts[j] : starts[j + 1]]`.

    Both are unsigned, which spares the kernels a test for negative indices.
    """

    starts: np.ndarray
    rows: np.ndarray


def factor_column_counts(matrix: sparse.csr_array, budget: float) -> np.ndarray | None:
    """How many entries each column of F has under the diagonal, or None if F takes over `budget` steps."""
    counts = np.zeros(matrix.shape[0], np.int64)
    no_rows = np.empty(0, np.uint32)
    is_affordable = _symbolic_factorise(*_structure(matrix), counts, no_rows, float(budget))
    return counts if is_affordable else None


def factor_pattern(matrix: sparse.csr_array) -> FactorPattern | None:
    """The pattern of the factor of `matrix` in its given order, or None where it fills in too much."""
    counts = factor_column_counts(matrix, STEPS_PER_ENTRY * matrix.nnz)
    if counts is None:
        return None
    starts = np.concatenate([[0], counts.cumsum()])
    rows = np.empty(starts[-1], np.uint32)
    _symbolic_factorise(*_structure(matrix), starts[:-1].copy(), rows, np.inf)
    return FactorPattern(starts.astype(np.uint64), rows)


def _structure(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The CSR index arrays in one integer type, so that the kernel is compiled once."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)


class Cholesky:
    """The factor of a symmetric positive-definite `matrix`, on the `pattern` that it needs.

    Attributes:
        factor: The entries of F on the pattern.
        pivots: D.
    """

    def __init__(self, matrix: sparse.csr_array, pattern: FactorPattern) -> None:
        self.pattern = pattern
        self.pivots = matrix.diagonal()
        self.factor = np.empty(len(pattern.rows))
        _scatter(matrix.indptr, matrix.indices, matrix.data, *pattern, self.factor)
        _factorise(*pattern, self.factor, self.pivots)
        if not (self.pivots > 0).all():
            raise FitError(SINGULAR)

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """Q⁻¹·rhs, for `rhs` (N, n)."""
        solution = rhs.copy(order="C")
        _substitute(*self.pattern, self.factor, self.pivots, solution)
        return solution

    def variances(self) -> np.ndarray:
        """The diagonal of Q⁻¹."""
        diagonal, _ = self._inverse
        return diagonal

    def log_determinant(
        self, directions: Sequence[sparse.csr_array], share: float, seed: int
    ) -> tuple[float, np.ndarray]:
        """log|Q|, and its derivative tr(Q⁻¹·T) along each direction T. Being exact, it needs no probes."""
        diagonal, lower = self._inverse
        entries = np.empty(len(lower))
        traces = []
        for direction in directions:
            _scatter(direction.indptr, direction.indices, direction.data, *self.pattern, entries)
            traces.append(direction.diagonal() @ diagonal + 2 * entries @ lower)
        return np.log(self.pivots).sum(), np.array(traces)

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """The diagonal of Q⁻¹, and its entries on the pattern."""
        diagonal = 1 / self.pivots
        lower = np.empty(len(self.factor))
        _invert_on_pattern(*self.pattern, self.factor, diagonal, lower)
        return diagonal, lower


@kernel
def _symbolic_factorise(
    indptr: np.ndarray, indices: np.ndarray, ends: np.ndarray, rows: np.ndarray, budget: float
) -> bool:
    """Row i of F is the union of the paths to i, in the elimination tree, from the entries of Q left of it.

    Each entry advances `ends` at its column, and is written to `rows` unless that is empty.
    Returns false as soon as the squared lengths of the columns sum to more than `budget`.
    """
    parent = np.full(len(ends), -1)
    last_visited_by = np.full(len(ends), -1)
    for i in range(len(ends)):
        for j in indices[indptr[i] : indptr[i + 1]]:
            while j < i and last_visited_by[j] != i:
                if len(rows):
                    rows[ends[j]] = i
                budget -= 2 * ends[j] + 1
                ends[j] += 1
                last_visited_by[j] = i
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
            i = rows[p]
            multiple = factor[p] / pivots[j]
            pivots[i] -= multiple * column[i]
            for q in range(starts[i], starts[i + 1]):
                factor[q] -= multiple * column[rows[q]]
            factor[p] = multiple
            column[i] = 0


@kernel
def _substitute(
    starts: np.ndarray, rows: np.ndarray, factor: np.ndarray, pivots: np.ndarray, rhs: np.ndarray
) -> None:
    """Overwrite `rhs` (N, n) with F⁻ᵀ·D⁻¹·F⁻¹·rhs, by forward and then back substitution."""
    outputs, lanes = rhs.shape
    row_j = np.empty(lanes)
    for j in range(outputs):
        for lane in range(lanes):
            row_j[lane] = rhs[j, lane]
        for p in range(starts[j], starts[j + 1]):
            i = rows[p]
            multiple = factor[p]
            for lane in range(lanes):
                rhs[i, lane] -= multiple * row_j[lane]
    for j in range(outputs - 1, -1, -1):
        for lane in range(lanes):
            row_j[lane] = rhs[j, lane] / pivots[j]
        for p in range(starts[j], starts[j + 1]):
            i = rows[p]
            multiple = factor[p]
            for lane in range(lanes):
                row_j[lane] -= multiple * rhs[i, lane]
        for lane in range(lanes):
            rhs[j, lane] = row_j[lane]


@kernel
def _invert_on_pattern(
    starts: np.ndarray, rows: np.ndarray, factor: np.ndarray, diagonal: np.ndarray, lower: np.ndarray
) -> None:
    """Fill in Q⁻¹ on the pattern, from `diagonal` = D⁻¹, by Takahashi's recurrence.

    Under the diagonal, column j of Q⁻¹ is −Q⁻¹·F[j+1:, j], which needs only later entries of the pattern.
    """
    column = np.zeros(len(diagonal))
    product = np.zeros(len(diagonal))
    for j in range(len(diagonal) - 1, -1, -1):
        for p in range(starts[j], starts[j + 1]):
            column[rows[p]] = factor[p]
            product[rows[p]] = 0
        for p in range(starts[j], starts[j + 1]):
            i = rows[p]
            multiple = factor[p]
            total = product[i] + diagonal[i] * multiple
            for q in range(starts[i], starts[i + 1]):
                total += lower[q] * column[rows[q]]
                product[rows[q]] += lower[q] * multiple
            lower[p] = -total
            column[i] = 0
            diagonal[j] += multiple * total
