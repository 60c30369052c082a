"""The range of a saved model's training rows, to tell when other rows lie far outside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crfbench.data.relation import listing
from crfbench.problem import Dataset, Matrix, Table, dense


def remember_ranges(data: Dataset, train: np.ndarray) -> dict[str, np.ndarray]:
    """Each column's range. Of a graph, only whether its edges have weights."""
    if not isinstance(data, Table):
        return {"weighted": np.array([_is_weighted(data)])}
    low, high = _rough_range(data.features[train])
    least, most = _rough_range(data.targets[train])
    return {"low": low, "high": high, "target_low": least, "target_high": most}


def beyond_training(data: Dataset, memory: dict[str, np.ndarray]) -> tuple[str, ...]:
    if not isinstance(data, Table):
        had = memory.get("weighted")  # 0.2 kept none
        if had is None or not data.adjacency.nnz or had.item() == _is_weighted(data):
            return ()
        then, now = ("weights", "none") if had.item() else ("no weights", "some")
        return (f"The edges in training had {then}, and these have {now}, so distrust the predictions.",)
    features = _far_outside(data.features, data.feature_names, memory["low"], memory["high"])
    notes = []
    if features:
        notes.append(
            f"Far outside the range that training saw: {features}. "
            "Training could not test the model there, so distrust those rows' predictions and intervals."
        )
    bounds = [memory[name] for name in ("target_low", "target_high") if name in memory]  # 0.1 kept none
    if bounds and (targets := _far_outside(data.targets, data.target_names, *bounds)):
        notes.append(
            f"Some values of {targets} are far outside the range that training saw. "
            "If they stand for unknown, name them with --missing."
        )
    return tuple(notes)


def _is_weighted(graph: Any) -> bool:
    return bool((graph.adjacency.data != 1).any())


def _far_outside(values: Matrix, names: Sequence[str], low: np.ndarray, high: np.ndarray) -> str:
    (least, most), margin = _range(values), (high - low) / 2
    outside = np.flatnonzero((margin > 0) & ((least < low - margin) | (most > high + margin)))
    return listing([names[place] for place in outside.tolist()]) if outside.size else ""


def _rough_range(values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Rounded outwards to one or two digits of its length, since the exact ends are cells of the data."""
    low, high = _range(values)
    length = np.where(high > low, high - low, 1.0)
    unit = 10 ** np.floor(np.log10(length / 2))
    return np.floor(low / unit) * unit, np.where(
        high > low, np.ceil(high / unit), np.floor(low / unit)
    ) * unit


def _range(values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(values, np.ndarray):
        return np.fmin.reduce(values), np.fmax.reduce(values)
    return dense(values.nanmin(axis=0)), dense(values.nanmax(axis=0))
