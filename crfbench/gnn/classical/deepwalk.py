"""DeepWalk: Perozzi, Al-Rfou and Skiena (2014).

Its embeddings are those of skip-gram with negative sampling (Mikolov et al., 2013), on random walks.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from scipy.special import softmax

from crfbench.errors import FitError
from crfbench.gnn.classical.shared import Affine, Transductive
from crfbench.gnn.ops.simd import Tile, broadcast, load, reduce_sum, store, tile_for
from crfbench.problem import Graph, Training
from crfbench.settings.peers import DeepWalkSettings, WalkSettings
from crfbench.support.jit import kernel

Examples: TypeAlias = tuple[ndarray, ndarray]
"""Nodes (examples,) and their candidates (examples, 1 + negatives), of which the first is a true context."""

_PAIRS_PER_BATCH = 2**15


class DeepWalk(Transductive):
    """Logistic regression on embeddings that are learned from the edges alone."""

    def __init__(self, settings: DeepWalkSettings) -> None:
        self.settings = settings

    def classify(self, training: Training) -> ndarray:
        graph: Graph = training.data
        rows = training.train
        vectors = embed(graph.adjacency, self.settings, np.random.default_rng(training.seed))
        scorer = Affine.logistic(vectors[rows], graph.labels[rows], len(graph.classes), self.settings.penalty)
        return softmax(scorer(vectors), axis=1)


def embed(
    adjacency: sparse.csr_array,
    settings: WalkSettings,
    generator: np.random.Generator,
    extra_examples: Callable[[float], Examples] | None = None,
) -> ndarray:
    """(nodes, dimensions) vectors that predict which nodes are near on a random walk.

    A node that is in no example gets 0.

    Args:
        extra_examples: called after each batch of walks, with that batch's share of all the batches. It
            returns further examples to learn from.
    """
    node_count = adjacency.shape[0]
    width = settings.dimensions
    walks = Walks(adjacency, settings, generator)

    # A step is quickest on rows that are whole tiles, in memory that torch aligns. The padding stays 0.
    tile = tile_for(width)
    padding = -width % len(tile)
    vectors, context_vectors = torch.zeros(2, node_count, width + padding).numpy()
    context_vectors[:, :width] = (generator.random((node_count, width), np.float32) - 0.5) / width

    for batch, (nodes, contexts) in enumerate(walks):
        lr = np.float32(settings.embedding_lr * (1 - batch / len(walks)))
        candidates = generator.integers(node_count, size=(len(nodes), 1 + settings.negatives), dtype=np.int32)
        candidates[:, 0] = contexts
        skip_gram_steps(tile, lr, nodes, candidates, vectors, context_vectors)
        if extra_examples:
            nodes, candidates = extra_examples(1 / len(walks))
            skip_gram_steps(tile, lr, nodes, candidates, vectors, context_vectors)
    if not np.isfinite(vectors).all():
        raise FitError("The embeddings stopped being finite. Try a lower embedding_lr.")
    return vectors[:, :width]


@kernel
def skip_gram_steps(
    tile: Tile,
    lr: np.float32,
    nodes: ndarray,
    candidates: ndarray,
    vectors: ndarray,
    context_vectors: ndarray,
) -> None:
    """For each example in turn, a gradient step on −log σ(v·c_true) − Σ log σ(−v·c_negative)."""
    width = vectors.shape[1]
    one = np.float32(1)
    scores = np.empty(candidates.shape[1], np.float32)
    steps = np.empty_like(scores)
    for example, node in enumerate(nodes):
        for k in range(len(scores)):
            candidate = candidates[example, k]
            products = broadcast(np.float32(0), tile)
            for column in range(0, width, len(tile)):
                count = width - column
                vector = load(vectors, node, column, count, tile)
                products = products + vector * load(context_vectors, candidate, column, count, tile)
            scores[k] = reduce_sum(products)

        for k in range(len(scores)):
            label = np.float32(k == 0)
            probability = one / (one + np.exp(-scores[k]))
            steps[k] = lr * (label - probability)

        for column in range(0, width, len(tile)):
            count = width - column
            vector = load(vectors, node, column, count, tile)
            updated = vector
            for k in range(len(steps)):
                candidate = candidates[example, k]
                step = broadcast(steps[k], tile)
                context = load(context_vectors, candidate, column, count, tile)
                updated = updated + step * context
                store(context_vectors, candidate, column, count, context + step * vector)
            store(vectors, node, column, count, updated)


class Walks:
    """Batches (nodes, contexts) of the pairs that lie within a window of each other on random walks.

    It makes `settings.walks` passes over the nodes, each in a new order. A step follows an edge with a chance
    in proportion to its weight. No walk starts at an isolated node.
    """

    def __init__(
        self, adjacency: sparse.csr_array, settings: WalkSettings, generator: np.random.Generator
    ) -> None:
        self.adjacency = adjacency
        self.settings = settings
        self.generator = generator
        self.cumulative_weights = np.r_[0, adjacency.data.cumsum(dtype=float)]
        self.origins = np.flatnonzero(adjacency.sum(axis=1))

        positions = np.arange(settings.length)
        distances = abs(positions[:, None] - positions)
        is_in_window = (distances > 0) & (distances <= settings.window)
        self.node_positions, self.context_positions = np.nonzero(is_in_window)
        self.walks_per_batch = max(1, _PAIRS_PER_BATCH // len(self.node_positions))
        self.batch_starts = range(0, len(self.origins), self.walks_per_batch)

    def __len__(self) -> int:
        return self.settings.walks * len(self.batch_starts)

    def __iter__(self) -> Iterator[tuple[ndarray, ndarray]]:
        for _ in range(self.settings.walks):
            origins = self.generator.permutation(self.origins)
            for start in self.batch_starts:
                paths = self.starting_at(origins[start : start + self.walks_per_batch])
                nodes = paths.take(self.node_positions, axis=1).ravel()
                contexts = paths.take(self.context_positions, axis=1).ravel()
                yield nodes, contexts

    def starting_at(self, origins: ndarray) -> ndarray:
        """(origins, length): the nodes of one walk from each."""
        paths = np.empty((len(origins), self.settings.length), np.int32)
        paths[:, 0] = origins
        draws = self.generator.random(paths.shape)
        _walk(self.adjacency.indptr, self.adjacency.indices, self.cumulative_weights, draws, paths)
        return paths


@kernel
def _walk(indptr: ndarray, neighbours: ndarray, cumulative: ndarray, draws: ndarray, paths: ndarray) -> None:
    """Fill `paths` from their first column.

    `cumulative[edge]` is the total weight of the edges before it, and `draws` are uniform on [0, 1).
    """
    for step in range(1, paths.shape[1]):
        for path in range(len(paths)):
            node = paths[path, step - 1]
            start = indptr[node]
            stop = indptr[node + 1]
            threshold = cumulative[start] + draws[path, step] * (cumulative[stop] - cumulative[start])
            edge = start + np.searchsorted(cumulative[start + 1 : stop], threshold, "right")
            paths[path, step] = neighbours[edge]
