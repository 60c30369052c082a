"""Recognising copies of a row, and telling them from rows that are equal by chance.

Rows that are equal by chance agree in their first columns and in their last more or less independently.
Copies agree in both at once, far more often than that would explain.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.problem import Matrix

_CELLS_AT_ONCE = 2**16
_ROWS_AT_ONCE = 4096
_FIRST_COLUMNS = 8
"""In most tables these already tell all the rows apart."""
_COLUMN_BLOCKS = 8
_TIMES_CHANCE = 5
_LARGEST_SHARE = 0.1
"""Equal rows that fill more of the table than this are a common case, such as a row of zeros, and no copies."""
_SMALL_GROUP = 5
_NEARLY_ALWAYS = 0.9


class Copies(NamedTuple):
    """A code for each row, which it shares with its copies. None where no row has a copy.

    Attributes:
        same_inputs: rows with the same features, such as the repeats of one measurement.
        same_answers: the same, but only where one row gives away the targets of another.
    """

    same_inputs: np.ndarray | None = None
    same_answers: np.ndarray | None = None


def find_copies(features: Matrix, targets: np.ndarray) -> Copies:
    """A row with no known target is a copy of none."""
    is_labelled = ~np.isnan(targets).all(axis=1)
    if _all_differ(features):
        return Copies()
    by_block = _block_digests(features)[is_labelled]
    inputs = by_block.sum(axis=1)
    equal_inputs = _equal_pairs(inputs)
    if not equal_inputs:
        return Copies()
    answers = row_digests(targets[is_labelled], first_column=features.shape[1])
    equal_answers = _equal_pairs(answers)
    equal_rows = _equal_pairs(inputs + answers)
    all_pairs = len(inputs) * (len(inputs) - 1) / 2

    same_inputs = None
    first_columns = by_block.cumsum(axis=1)[:, :-1].T
    if any(_exceeds_chance(equal_inputs, first, inputs - first) for first in first_columns):
        same_inputs = _codes(inputs, is_labelled)
        differing_answers = 1 - equal_rows / equal_inputs
        if differing_answers <= (1 - _NEARLY_ALWAYS) * (1 - equal_answers / all_pairs):
            return Copies(same_inputs, same_inputs)

    # Targets so varied that only copies share them tell copies apart where the features cannot.
    answers_identify = equal_answers / 2 <= equal_rows and (
        same_inputs is not None or equal_rows < equal_inputs / 2
    )
    if not (answers_identify and _exceeds_chance(equal_rows, inputs, answers)):
        return Copies(same_inputs)
    same_answers = _codes(inputs + answers, is_labelled)
    return Copies(same_answers if same_inputs is None else same_inputs, same_answers)


def row_digests(values: Matrix, first_column: int = 0) -> np.ndarray:
    """A 64-bit hash of each row, which is the same for dense and sparse storage.

    It is a sum over the cells, so the digests of adjoining columns add up. `first_column` says where these start.
    """
    salts = np.random.default_rng(0).integers(2**64, size=first_column + values.shape[1], dtype=np.uint64)
    salts = salts[first_column:] | np.uint64(1)
    step = _ROWS_AT_ONCE if sparse.issparse(values) else max(1, _CELLS_AT_ONCE // max(1, values.shape[1]))
    digests = np.empty(values.shape[0], np.uint64)
    for start in range(0, len(digests), step):
        digests[start : start + step] = _row_sums(values[start : start + step], salts)
    return digests


def whole_row_digests(features: Matrix, targets: np.ndarray) -> np.ndarray:
    """The digest of each row's features and targets together."""
    return row_digests(features) + row_digests(targets, first_column=features.shape[1])


def _row_sums(values: Matrix, salts: np.ndarray) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return _cell_digests(values, salts).sum(axis=1)
    running_total = np.zeros(values.nnz + 1, np.uint64)
    running_total[1:] = _cell_digests(values.data, salts[values.indices]).cumsum()
    return np.diff(running_total[values.indptr])


def _cell_digests(cells: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """A cell of 0 gives 0, and every NaN gives the same."""
    canonical = cells.astype(np.float64) + 0.0  # which turns -0 into 0
    canonical[np.isnan(canonical)] = np.nan
    bits = canonical.view(np.uint64)
    for shift in (32, 29):
        bits ^= bits >> np.uint64(shift)
        bits *= salts
    return bits


def _all_differ(features: Matrix) -> bool:
    """Whether no two rows are equal. Ever more columns are read, but only of the rows that still have a match."""
    rows = np.arange(features.shape[0])
    width = _FIRST_COLUMNS
    digests = row_digests(features[:, :width])
    while True:
        _, pattern_of_row, counts = np.unique(digests, return_inverse=True, return_counts=True)
        has_match = counts[pattern_of_row] > 1
        if not has_match.any() or width >= features.shape[1]:
            return not has_match.any()
        rows = rows[has_match]
        digests = digests[has_match] + row_digests(features[:, width : 3 * width][rows], width)
        width *= 3


def _block_digests(features: Matrix) -> np.ndarray:
    """(rows, blocks): the digest of each row in each of a few blocks of adjoining columns."""
    width = features.shape[1]
    edges = np.linspace(0, width, max(1, min(width, _COLUMN_BLOCKS)) + 1).astype(int).tolist()
    return np.column_stack([row_digests(features[:, first:end], first) for first, end in pairwise(edges)])


def _equal_pairs(digests: np.ndarray) -> float:
    counts = np.unique(digests, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1) / 2)


def _exceeds_chance(equal_pairs: float, first_part: np.ndarray, second_part: np.ndarray) -> bool:
    """Whether far more pairs of rows are equal than would be if their two parts were independent."""
    all_pairs = len(first_part) * (len(first_part) - 1) / 2
    expected = _equal_pairs(first_part) * _equal_pairs(second_part) / all_pairs
    return equal_pairs > _TIMES_CHANCE * expected + 4 * np.sqrt(expected)


def _codes(digests: np.ndarray, is_labelled: np.ndarray) -> np.ndarray | None:
    """For every row, the number of the first row that it is a copy of, which may be itself."""
    _, first_rows, patterns, counts = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    is_copied = (counts > 1) & (counts <= max(_SMALL_GROUP, _LARGEST_SHARE * len(digests)))
    if not is_copied.any():
        return None
    codes = np.arange(len(is_labelled))
    rows = np.flatnonzero(is_labelled)
    codes[rows] = np.where(is_copied[patterns], rows[first_rows[patterns]], rows)
    return codes


def merged_groups(*groupings: np.ndarray | None) -> np.ndarray | None:
    """The groups that hold together every group of each of these. None if there are none."""
    given = [codes for codes in groupings if codes is not None]
    if len(given) < 2:
        return given[0] if given else None
    from scipy.sparse.csgraph import connected_components

    rows = np.arange(len(given[0]))
    leaders = []
    for codes in given:
        _, first_rows, group_of_row = np.unique(codes, return_index=True, return_inverse=True)
        leaders.append(first_rows[group_of_row])
    ends = np.tile(rows, len(given)), np.concatenate(leaders)
    links = sparse.coo_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(len(rows), len(rows)))
    return connected_components(links, directed=False)[1].astype(np.int64)
