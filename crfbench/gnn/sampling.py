"""Neighbour sampling, for graphs too large to train on at once."""

import numpy as np
from scipy import sparse


class SampledAdjacency:
    """An adjacency matrix each of whose rows, whenever it is read, has at most `fanout` of its edges.

    They are evenly spaced from a random start, so each edge of a row is as likely as the others.
    """

    def __init__(self, whole: sparse.csr_array, fanout: int, generator: np.random.Generator) -> None:
        self.whole, self.fanout, self.generator = whole, fanout, generator
        self.shape, self._degrees = whole.shape, whole.sum(axis=1)

    def __getitem__(self, nodes: np.ndarray) -> sparse.csr_array:
        edges = self._edges(nodes)
        kept = np.minimum(edges, self.fanout)
        starts = np.r_[0, kept.cumsum()]
        row = np.repeat(np.arange(len(nodes)), kept)
        rank, offsets = np.arange(len(row)) - starts[row], self.generator.integers(np.maximum(edges, 1))
        chosen = self.whole.indptr[nodes][row] + (rank * edges[row] + offsets[row]) // kept[row]
        return sparse.csr_array(
            (self.whole.data[chosen], self.whole.indices[chosen], starts), (len(nodes), self.shape[1])
        )

    def sum(self, axis: int) -> np.ndarray:
        """The degrees in the whole graph."""
        return self._degrees

    def stands_for(self, nodes: np.ndarray) -> np.ndarray:
        """For each node, how many of its edges one sampled edge stands for."""
        return np.maximum(self._edges(nodes) / self.fanout, 1)

    def _edges(self, nodes: np.ndarray) -> np.ndarray:
        return (self.whole.indptr[nodes + 1] - self.whole.indptr[nodes]).astype(np.int64)


Adjacency = sparse.csr_array | SampledAdjacency
