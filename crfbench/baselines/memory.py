"""Roughly the bytes that fitting each table model holds at its peak, known before any is fitted.

The registry names these functions. This module must import neither scikit-learn nor torch.
"""

import math
from collections.abc import Iterator

import numpy as np

from crfbench.problem import Dataset, Table
from crfbench.registry import TASKS
from crfbench.settings import Settings, tables
from crfbench.support.limits import SKETCH, WIDE_OUTPUTS, why_not_learned

_BYTES_PER_VALUE = 8
_DATA_COPIES = 5
_ENOUGH_ROWS = 20_000
_ENOUGH_CELLS = 2_000_000
_OWN_VALUES = 8
"""What a node holds beside a value for each output."""


def data_copies(data: Dataset, settings: Settings) -> int:
    """What every model holds. It is the whole estimate of one that keeps little else."""
    return _BYTES_PER_VALUE * _DATA_COPIES * data.size


def perceptron(data: Table, settings: tables.PerceptronSettings) -> int:
    """The weights with Adam's state, and the hidden units of every row."""
    rows, outputs = data.targets.shape
    values = settings.hidden * (3 * (data.features.shape[1] + outputs) + rows)
    return data_copies(data, settings) + _BYTES_PER_VALUE * values


def kernel_ridge(data: Table, settings: tables.KernelSettings) -> int:
    """Several square matrices over the landmarks."""
    landmarks = min(2 * len(data.targets), settings.landmarks)
    return data_copies(data, settings) + _BYTES_PER_VALUE * 7 * landmarks**2


def forest(data: Table, settings: tables.ForestSettings) -> int:
    """The nodes of the trees. Behind a classifier, a forest takes the nulls for unknown."""
    targets = data.targets
    if isinstance(settings, tables.NullSettings) and settings.classifier != "none":
        targets = np.where(targets == 0, np.nan, targets)
    values = settings.trees * values_per_tree(targets, rows_for_a_tree(*targets.shape), settings.min_leaf)
    return data_copies(data, settings) + _BYTES_PER_VALUE * values


def extra_trees(data: Table, settings: tables.ExtraTreesSettings) -> int:
    """The nodes of the trees, which are grown to full depth."""
    values = settings.trees * values_per_tree(data.targets, settings.drawn, min_leaf=1)
    return data_copies(data, settings) + _BYTES_PER_VALUE * values


def stack(data: Table, settings: tables.StackSettings) -> int:
    """What each base predictor holds beside the data, and copies of their held-out scores."""
    shared = data_copies(data, settings)
    total = shared + _BYTES_PER_VALUE * 4 * len(settings.estimators) * data.targets.size
    for entry in TASKS[data.task].models:
        if entry.name in settings.estimators:
            total += entry.memory_needed(data, settings.model_dump(include=set(entry.settings.model_fields)))
            total -= shared
    return total


def field(data: Table, settings: tables.LabelFieldSettings | tables.TargetFieldSettings) -> int:
    """A stack, and copies of each graph that is learned."""
    outputs = data.targets.shape[1]
    learned_graphs = 0 if why_not_learned(outputs, data.structure is not None) else len(settings.graphs)
    return stack(data, settings) + _BYTES_PER_VALUE * 4 * learned_graphs * outputs**2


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
