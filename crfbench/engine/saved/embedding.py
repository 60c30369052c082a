"""t-SNE pictures of a saved network's layers, with numbers for how compact each is."""

import math

import numpy as np
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from threadpoolctl import threadpool_limits

from crfbench.engine.saved.applied import AppliedModel
from crfbench.errors import UserError
from crfbench.gnn.model import TrainedModule, representations
from crfbench.problem import Graph
from crfbench.store.records import Embedding, Record

_MOST_POINTS = 1000
_MOST_EDGES = 200_000
_PERPLEXITY = 30
_GRID = 999


def embed(applied: AppliedModel) -> Record:
    """The model's scored record, with pictures of up to 1,000 of the nodes that it is scored on."""
    graph = applied.data
    if not (isinstance(applied.model, TrainedModule) and isinstance(graph, Graph)):
        raise UserError(f"Only a network has layers to draw, and this model is {applied.record.model}.")
    record, scored = applied.evaluate(), applied.scored_rows()
    nodes = np.sort(np.random.default_rng(0).permutation(scored)[:_MOST_POINTS])
    if not 2 <= len(np.unique(graph.labels[nodes])) < len(nodes):
        raise UserError(f"The {len(nodes)} scored nodes are too few to show how their classes lie.")
    with threadpool_limits(record.threads):
        layers = representations(applied.model, graph)
        pictures = {name: _picture(values.astype(float), graph, nodes) for name, values in layers.items()}
    return record.model_copy(update={"embeddings": pictures})


def _picture(values: np.ndarray, graph: Graph, nodes: np.ndarray) -> Embedding:
    shown, labels = values[nodes], graph.labels[nodes]
    points = np.zeros((len(nodes), 2), int)
    if np.ptp(shown, axis=0).any():
        start = "pca" if shown.shape[1] > 1 else "random"
        plane = TSNE(
            perplexity=min(_PERPLEXITY, (len(nodes) - 1) / 3), init=start, random_state=0
        ).fit_transform(shown)
        points = np.round(_GRID * (plane - plane.min(axis=0)) / np.ptp(plane, axis=0).max()).astype(int)
    return Embedding(
        points={graph.classes[label]: points[labels == label].tolist() for label in np.unique(labels)},
        silhouette=round(float(silhouette_score(shown, labels)), 4),
        edge_spread=edge_spread(values, graph),
    )


def edge_spread(values: np.ndarray, graph: Graph) -> float | None:
    """The mean squared distance across an edge, over that between any two nodes."""
    edges, anywhere = graph.adjacency.tocoo(), 2 * values.var(axis=0).sum()
    if not edges.nnz or not anywhere:
        return None
    step = math.ceil(edges.nnz / _MOST_EDGES)
    across = ((values[edges.row[::step]] - values[edges.col[::step]]) ** 2).sum(axis=1).mean()
    return round(float(across / anywhere), 4)
