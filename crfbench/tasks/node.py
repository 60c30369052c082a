"""Node classification: one graph, one class for each node."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from crfbench import metrics
from crfbench.metrics.blocks import Blocks
from crfbench.problem import UNLABELLED, Graph, Prediction
from crfbench.settings import Settings
from crfbench.settings.networks import NetworkSettings, NetworkSize
from crfbench.settings.peers import WalkSettings
from crfbench.spec import Runtime
from crfbench.tasks.node_splits import inner_partitions, splits

__all__ = ["check_runtime", "describe", "inner_partitions", "score", "splits"]


def score(
    data: Graph, rows: np.ndarray, prediction: Prediction, blocks: Blocks | None = None
) -> metrics.Scores:
    return metrics.classification(data.labels[rows], prediction.values, data.positive, blocks)


def check_runtime(runtime: Runtime) -> None:
    if runtime.device != "cpu":
        resolve_name("crfbench.gnn.device:require_device")(runtime.device)


def network_memory(data: Graph, settings: NetworkSettings) -> int:
    return _memory(data, settings.network_size())


def embedding_memory(data: Graph, settings: WalkSettings) -> int:
    return _memory(data, NetworkSize(embedding=settings.dimensions))


def linear_memory(data: Graph, settings: Settings) -> int:
    """Of a model with no hidden layer."""
    return _memory(data, NetworkSize())


def _memory(data: Graph, size: NetworkSize) -> int:
    """Bytes: copies of the inputs, the weights with Adam's state, and what each step keeps for its backward pass."""
    nodes = len(data.labels)
    edges = data.adjacency.nnz + nodes
    width = max(size.hidden * size.heads, len(data.classes))
    steps = max(2, size.layers) + size.iterations
    inputs = 2 * data.features.size + 2 * edges
    weights = width * (data.features.shape[1] + width * max(0, size.layers - 2)) + nodes * size.embedding
    training = 2 * data.features.size + 9 * edges + steps * (3 * nodes * width + edges * size.heads)
    if size.batch_size:
        # A batch reaches a share of the nodes, but the prediction still needs one whole layer.
        reached = min(nodes, size.batch_size * (1 + size.fanout) ** steps)
        training = max(training * reached // nodes, 6 * edges + 3 * nodes * width)
    return 4 * (inputs + 5 * weights + training)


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
