"""An order of the outputs in which a Cholesky factor stays sparse."""

import heapq

import numpy as np
from scipy import sparse

from crfbench.jit import kernel

HUB_FACTOR = 10
"""A node with more than this many times √N neighbours goes last. Tracking its neighbours would cost N²."""

MOST_GROWTH = 8
"""Once the fill has grown the graph by this factor, what is left of it is too dense for its order to matter."""


def elimination_order(graph: sparse.csr_array, budget: float) -> np.ndarray:
    """The nodes of a symmetric `graph` without self-loops by minimum degree, in about `budget` steps at most."""
    is_hub = np.diff(graph.indptr) > HUB_FACTOR * np.sqrt(graph.shape[0])
    others = np.flatnonzero(~is_hub)
    rest = graph[others][:, others].sorted_indices()
    order = _minimum_degree(rest.indptr.astype(np.int64), rest.indices.astype(np.int32), budget)
    return np.concatenate([others[order], np.flatnonzero(is_hub)])


@kernel
def _minimum_degree(starts: np.ndarray, columns: np.ndarray, budget: float) -> np.ndarray:
    """Remove the node with the fewest neighbours and join them all, again and again."""
    nodes, entries = len(starts) - 1, len(columns)
    neighbours = [columns[starts[node] : starts[node + 1]] for node in range(nodes)]
    queue = [len(neighbours[node]) * nodes + node for node in range(nodes)]
    heapq.heapify(queue)
    order, placed, is_placed = np.empty(nodes, np.int64), 0, np.zeros(nodes, np.bool_)
    while placed < nodes:
        degree, node = divmod(heapq.heappop(queue), nodes)
        if is_placed[node] or degree != len(neighbours[node]):
            continue
        order[placed], is_placed[node] = node, True
        placed += 1
        if budget < 0 or entries > MOST_GROWTH * (nodes + len(columns)):
            continue
        entries -= degree
        for other in neighbours[node]:
            before = len(neighbours[other])
            neighbours[other] = _union(neighbours[other], neighbours[node], node, other)
            heapq.heappush(queue, len(neighbours[other]) * nodes + other)
            entries += len(neighbours[other]) - before
            budget -= before + degree
        neighbours[node] = columns[:0]
    return order


@kernel
def _union(left: np.ndarray, right: np.ndarray, node: int, other: int) -> np.ndarray:
    """Merge two ascending lists, leaving out `node` and `other`."""
    merged, beyond = np.empty(len(left) + len(right), np.int32), np.iinfo(np.int32).max
    a = b = size = 0
    while a < len(left) or b < len(right):
        first, second = left[a] if a < len(left) else beyond, right[b] if b < len(right) else beyond
        merged[size] = least = min(first, second)
        size += (least != node) & (least != other)
        a += first == least
        b += second == least
    return merged[:size]
