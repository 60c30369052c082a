"""Sparse graphs that all instances share, in an order that suits elimination."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from crfbench.gcrf.sparse.direct import STEPS_PER_ENTRY, affordable_pattern
from crfbench.gcrf.sparse.ordering import elimination_order


class SparseGraphs:
    """L checked similarity matrices over N outputs.

    Attributes:
        shape: (1, L, N, N), that of the array for which they stand.
        order: The outputs, in order of elimination. It serves any subset too, whose factor can only be sparser.
    """

    def __init__(self, graphs: Sequence[sparse.csr_array], outputs: int) -> None:
        self.shape = 1, len(graphs), outputs, outputs
        loopless = [graph - sparse.diags_array(graph.diagonal()) for graph in graphs]
        self.graphs = [(graph + graph.T) / 2 for graph in loopless]
        union = sum(self.graphs, sparse.csr_array((outputs, outputs)))
        self.order = elimination_order(union, float(STEPS_PER_ENTRY * (union.nnz + outputs)))

    def __len__(self) -> int:
        return 1

    def can_be_factorised(self) -> bool:
        return affordable_pattern(sum(self.terms(self.order))) is not None

    def terms(self, outputs: np.ndarray) -> list[sparse.csr_array]:
        """I and then each Laplacian, once every node but `outputs` is removed. Q is a weighted sum of them."""
        kept = [graph[outputs][:, outputs] for graph in self.graphs]
        laplacians = [sparse.diags_array(graph.sum(axis=1), format="csr") - graph for graph in kept]
        return [sparse.eye_array(len(outputs), format="csr"), *laplacians]
