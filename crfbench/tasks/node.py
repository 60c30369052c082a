"""Node classification: one graph, one class for each node."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from crfbench import metrics
from crfbench.metrics.blocks import Blocks
from crfbench.problem import UNLABELLED, Graph, Prediction
from crfbench.spec import ModelSpec, Runtime
from crfbench.tasks.node_splits import inner_partitions, splits

__all__ = ["check_runtime", "describe", "inner_partitions", "memory_needed", "score", "splits"]


def score(
    data: Graph, rows: np.ndarray, prediction: Prediction, blocks: Blocks | None = None
) -> metrics.Scores:
    return metrics.classification(data.labels[rows], prediction.values, data.positive, blocks)


def check_runtime(runtime: Runtime) -> None:
    if runtime.device != "cpu":
        resolve_name("crfbench.gnn.device:require_device")(runtime.device)


def memory_needed(data: Graph, model: ModelSpec) -> int:
    """Copies of the inputs, the weights with Adam's state, and what each step keeps for its backward pass."""
    setting = {"hidden": 0, "heads": 1, "layers": 0, "iterations": 0, "dimensions": 0, "batch_size": 0}
    setting |= {key: value for key, value in model.params.items() if isinstance(value, int)}
    nodes, edges = len(data.labels), data.adjacency.nnz + len(data.labels)
    width = max(setting["hidden"] * setting["heads"], len(data.classes))
    steps = max(2, setting["layers"]) + setting["iterations"]
    weights = width * (data.features.shape[1] + width * max(0, setting["layers"] - 2))
    weights += nodes * setting["dimensions"]
    training = 2 * data.features.size + 9 * edges + steps * (3 * nodes * width + edges * setting["heads"])
    if batch := setting["batch_size"]:  # a share of that, or else one layer of the prediction
        reached = min(nodes, batch * (1 + setting["fanout"]) ** steps)
        training = max(training * reached // nodes, 6 * edges + 3 * nodes * width)
    return 4 * (2 * data.features.size + 2 * edges + 5 * weights + training)


def describe(data: Graph) -> dict[str, Any]:
    edges = data.adjacency.tocoo()
    ends = data.labels[edges.row], data.labels[edges.col]
    known = (ends[0] != UNLABELLED) & (ends[1] != UNLABELLED)
    return {
        "nodes": len(data.labels),
        "edges": data.adjacency.nnz // 2,
        "features": data.features.shape[1],
        "classes": len(data.classes),
        "unlabelled_nodes": int((data.labels == UNLABELLED).sum()),
        "isolated_nodes": int((np.diff(data.adjacency.indptr) == 0).sum()),
        "edges_within_a_class": round(float((ends[0] == ends[1])[known].mean()), 3) if known.any() else None,
        "given_splits": len(data.given),
    }
