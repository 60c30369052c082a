"""Sparse graphs that all instances share, and an order of the outputs in which a Cholesky factor stays sparse."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import spilu

from crfbench.gcrf.sparse.direct import STEPS_PER_ENTRY, factor_column_counts, factor_pattern

HUB_FACTOR = 10
"""A node with more than this many times √N neighbours goes last. Ordering it with the rest would cost N²."""

BANDED_SLACK = 10
"""If the banded order costs under this many budgets, the fill is small enough for minimum degree to be quick."""

FIRST_TRIAL_NODES = 1000
TRIAL_GROWTH = 1.3
"""The size of the first subgraph on which minimum degree is tried, and the ratio of each to the one before."""


class SparseGraphs:
    """L checked similarity matrices over N outputs.

    Attributes:
        shape: (1, L, N, N), that of the array for which they stand.
        graphs: The matrices, exactly symmetric and without self-loops.
        order: The outputs, in order of elimination. It serves any subset too, whose factor can only be sparser.
    """

    def __init__(self, graphs: Sequence[sparse.csr_array], outputs: int) -> None:
        self.shape = 1, len(graphs), outputs, outputs
        loopless = [graph - sparse.diags_array(graph.diagonal()) for graph in graphs]
        self.graphs = [(graph + graph.T) / 2 for graph in loopless]
        union = sum(self.graphs, sparse.csr_array((outputs, outputs)))
        self.order = _elimination_order(union)

    def can_be_factorised(self) -> bool:
        """Whether the Cholesky factor of Q stays sparse enough to be worth computing."""
        return factor_pattern(sum(self.terms(self.order))) is not None

    def terms(self, outputs: np.ndarray) -> list[sparse.csr_array]:
        """I and then each Laplacian, once every node but `outputs` is removed. Q is a weighted sum of them."""
        laplacians = [_laplacian(_subgraph(graph, outputs)) for graph in self.graphs]
        return [sparse.eye_array(len(outputs), format="csr"), *laplacians]


def _elimination_order(graph: sparse.csr_array) -> np.ndarray:
    """The nodes of a symmetric `graph` by minimum degree, or in banded order if its factor fills in anyway."""
    nodes = graph.shape[0]
    is_hub = np.diff(graph.indptr) > HUB_FACTOR * np.sqrt(nodes)
    if is_hub.all():
        return np.arange(nodes)
    others = np.flatnonzero(~is_hub)
    rest = _subgraph(graph, others)
    banded = reverse_cuthill_mckee(rest, symmetric_mode=True)
    order = banded if _fills_in(rest, banded, _budget(graph)) else _minimum_degree_order(rest)
    return np.concatenate([others[order], np.flatnonzero(is_hub)])


def _fills_in(graph: sparse.csr_array, banded: np.ndarray, budget: float) -> bool:
    """Whether a part of `graph` already shows that its factorisation will exceed the `budget` of steps.

    Minimum degree is slow on a graph that fills in, such as a large random one. So it is first tried on
    growing neighbourhoods of one node, which are the tails of the `banded` (reversed breadth-first) order.
    A part settles the question if it exceeds its own budget and takes half of the whole graph's.
    """
    if _is_affordable(graph, banded, BANDED_SLACK * budget):
        return False
    size = FIRST_TRIAL_NODES
    while size < len(banded):
        part = _subgraph(graph, banded[-size:])
        if not _is_affordable(part, _minimum_degree_order(part), max(_budget(part), budget / 2)):
            return True
        size = int(TRIAL_GROWTH * size)
    return False


def _budget(graph: sparse.csr_array) -> float:
    """The most steps that the factorisation of a Q on this graph may take."""
    return STEPS_PER_ENTRY * (graph.nnz + graph.shape[0])


def _is_affordable(graph: sparse.csr_array, order: np.ndarray, budget: float) -> bool:
    return factor_column_counts(_subgraph(graph, order), budget) is not None


def _minimum_degree_order(graph: sparse.csr_array) -> np.ndarray:
    """SuperLU's multiple minimum degree order.

    SciPy gives it only with a factorisation. This incomplete one drops nearly every entry, so it costs little.
    """
    edges = (graph != 0).astype(float)
    positive_definite = _laplacian(edges) + sparse.eye_array(graph.shape[0])
    factor = spilu(
        positive_definite.tocsc(),
        permc_spec="MMD_AT_PLUS_A",
        drop_tol=1.0,
        fill_factor=1,
        diag_pivot_thresh=0.0,
        options={"SymmetricMode": True},
    )
    return np.argsort(factor.perm_c)  # `perm_c` gives each node's place in the order.


def _subgraph(graph: sparse.csr_array, nodes: np.ndarray) -> sparse.csr_array:
    return graph[nodes][:, nodes]


def _laplacian(graph: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(graph.sum(axis=1), format="csr") - graph
