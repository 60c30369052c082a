"""How many forests a table needs and how large they grow, known before any is fitted."""

import math
from collections.abc import Iterator

import numpy as np

from crfbench.limits import SKETCH, WIDE_OUTPUTS

_ENOUGH_ROWS = 20_000
_ENOUGH_CELLS = 2_000_000
_OWN_VALUES = 8
"""What a node holds beside a value for each output."""


def by_known_rows(targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and columns of each block of outputs that are known in the same rows."""
    known = ~np.isnan(targets)
    blocks: dict[bytes, list[int]] = {}
    for column, rows in enumerate(known.T):
        blocks.setdefault(rows.tobytes(), []).append(column)
    for columns in blocks.values():
        yield np.flatnonzero(known[:, columns[0]]), np.array(columns)


def rows_for_a_tree(rows: int, outputs: int) -> int:
    """The rows that a tree of a random forest draws. Each node holds the outputs, so many allow fewer rows."""
    return min(rows, max(_ENOUGH_ROWS, _ENOUGH_CELLS // outputs))


def values_per_tree(targets: np.ndarray, drawn: int, min_leaf: int) -> int:
    """About how many values one tree of each forest holds in all, if it draws at most `drawn` rows."""
    total = 0.0
    for rows, columns in by_known_rows(targets):
        distinct = len(rows) * (1 - math.exp(-min(1, drawn / max(len(rows), 1))))
        leaves = distinct / ((3 * min_leaf - 1) / 2)  # A leaf has from `min_leaf` rows to under twice that.
        total += 2 * leaves * (_OWN_VALUES + (SKETCH if len(columns) > WIDE_OUTPUTS else len(columns)))
    return round(total)
