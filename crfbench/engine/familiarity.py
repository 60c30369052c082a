"""What a saved model keeps of its training rows, to tell how other rows stand to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crfbench.data.copies import row_digests
from crfbench.data.selection import listing
from crfbench.problem import Dataset, Matrix, Table, dense

_DISTINCT = 0.95


def remember(data: Dataset, train: np.ndarray) -> dict[str, np.ndarray]:
    """Each column's range and each row's hash. Where rows recur by chance, a match would prove nothing.

    Of a graph, only whether its edges have weights.
    """
    if not isinstance(data, Table):
        return {"weighted": np.array([_is_weighted(data)])}
    digests = np.unique(row_digests(data, train))
    (low, high), (least, most) = _range(data.features[train]), _range(data.targets[train])
    return {
        "low": low,
        "high": high,
        "target_low": least,
        "target_high": most,
        "digests": digests if len(digests) >= _DISTINCT * len(train) else digests[:0],
    }


def trained_rows(data: Dataset, memory: dict[str, np.ndarray]) -> np.ndarray:
    """The rows whose features and targets are those of a training row."""
    if not isinstance(data, Table):
        return np.empty(0, int)
    return data.labelled[np.isin(row_digests(data, data.labelled), memory["digests"])]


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
            "The model does not extrapolate that far, so distrust those rows' predictions and intervals."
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


def _range(values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(values, np.ndarray):
        return np.fmin.reduce(values), np.fmax.reduce(values)
    return dense(values.nanmin(axis=0)), dense(values.nanmax(axis=0))
