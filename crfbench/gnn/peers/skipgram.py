"""Node embeddings by skip-gram with negative sampling: Mikolov et al. (2013)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse

from crfbench.errors import FitError
from crfbench.gnn.peers.walks import Walks
from crfbench.gnn.sparse.native.arithmetic import total
from crfbench.gnn.sparse.native.simd import Tile, fill, load, store, tile_for
from crfbench.jit import kernel
from crfbench.settings.peers import WalkSettings

Examples: TypeAlias = tuple[ndarray, ndarray]
"""Nodes (examples,) and their candidates (examples, 1 + negatives), of which the first is a true context."""


def embed(
    adjacency: sparse.csr_array,
    settings: WalkSettings,
    generator: np.random.Generator,
    more: Callable[[float], Examples] | None = None,
) -> ndarray:
    """(nodes, dimensions) vectors that predict which nodes are near on a random walk. A node in no example gets 0.

    After each batch of walks, `more` is told that batch's share of them all, and gives further examples to learn from.
    """
    width, walks = settings.dimensions, Walks(adjacency, settings, generator)
    tile = tile_for(width)
    # A step is quickest on rows that are whole tiles, in memory that torch aligns. The padding stays 0.
    vectors, outputs = torch.zeros(2, adjacency.shape[0], width + -width % len(tile)).numpy()
    outputs[:, :width] = (generator.random((len(outputs), width), np.float32) - 0.5) / width
    for done, (nodes, contexts) in enumerate(walks):
        rate = np.float32(settings.embedding_lr * (1 - done / len(walks)))
        candidates = generator.integers(
            len(vectors), size=(len(nodes), 1 + settings.negatives), dtype=np.int32
        )
        candidates[:, 0] = contexts
        descend(tile, rate, nodes, candidates, vectors, outputs)
        if more:
            descend(tile, rate, *more(1 / len(walks)), vectors, outputs)
    if not np.isfinite(vectors).all():
        raise FitError("The embeddings stopped being finite. Try a lower embedding_lr.")
    return vectors[:, :width]


@kernel
def descend(
    tile: Tile, rate: np.float32, nodes: ndarray, candidates: ndarray, vectors: ndarray, outputs: ndarray
) -> None:
    """For each example in turn, a gradient step on −log σ(v·o_true) − Σ log σ(−v·o_negative)."""
    width, one = vectors.shape[1], np.float32(1)
    steps = np.empty((candidates.shape[1], 1), np.float32)
    for example, node in enumerate(nodes):
        for k in range(len(steps)):
            other, products = candidates[example, k], fill(np.float32(0), tile)
            for column in range(0, width, len(tile)):
                left = width - column
                own = load(vectors, node, column, left, tile)
                products = products + own * load(outputs, other, column, left, tile)
            steps[k, 0] = total(products)
        for k in range(len(steps)):
            steps[k, 0] = rate * (np.float32(k == 0) - one / (one + np.exp(-steps[k, 0])))
        for column in range(0, width, len(tile)):
            left = width - column
            before = after = load(vectors, node, column, left, tile)
            for k in range(len(steps)):
                other, step = candidates[example, k], fill(steps[k, 0], tile)
                output = load(outputs, other, column, left, tile)
                after = after + step * output
                store(outputs, other, column, left, output + step * before)
            store(vectors, node, column, left, after)
