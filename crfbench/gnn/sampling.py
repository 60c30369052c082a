"""Neighbour sampling, for graphs too large to train on at once."""

import numpy as np
from scipy import sparse


class SampledAdjacency:
    """An adjacency matrix that draws at most `fanout` of a row's edges each time the row is read.

    The sampling is systematic: the edges are evenly spaced from a random start, so each is as likely as
    the others and none is drawn twice.
    """

    def __init__(self, whole: sparse.csr_array, fanout: int, generator: np.random.Generator) -> None:
        self.whole = whole
        self.fanout = fanout
        self.generator = generator
        self.shape = whole.shape
        self._degrees = whole.sum(axis=1)

    def __getitem__(self, nodes: np.ndarray) -> sparse.csr_array:
        available = self._edge_counts(nodes)
        drawn = np.minimum(available, self.fanout)
        indptr = np.r_[0, drawn.cumsum()]
        random_start = self.generator.integers(np.maximum(available, 1))

        # Each of these has one entry for each drawn edge.
        row = np.repeat(np.arange(len(nodes)), drawn)
        rank_in_row = np.arange(len(row)) - indptr[row]
        offset = (rank_in_row * available[row] + random_start[row]) // drawn[row]
        chosen = self.whole.indptr[nodes][row] + offset

        shape = (len(nodes), self.shape[1])
        return sparse.csr_array((self.whole.data[chosen], self.whole.indices[chosen], indptr), shape)

    def sum(self, axis: int) -> np.ndarray:
        """The degrees in the whole graph."""
        return self._degrees

    def stands_for(self, nodes: np.ndarray) -> np.ndarray:
        """For each node, how many of its edges one sampled edge stands for."""
        return np.maximum(self._edge_counts(nodes) / self.fanout, 1)

    def _edge_counts(self, nodes: np.ndarray) -> np.ndarray:
        return (self.whole.indptr[nodes + 1] - self.whole.indptr[nodes]).astype(np.int64)


Adjacency = sparse.csr_array | SampledAdjacency
