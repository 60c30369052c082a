"""The part of a graph that can reach a loss.

Nodes are renumbered by their distance from the scored ones. Those within d hops are then a prefix,
and so are their edges, so each layer computes only the rows that the next one reads. The results are
those of the whole graph.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from crfbench.gnn.features import features_of
from crfbench.gnn.sampling import Adjacency, SampledAdjacency
from crfbench.gnn.sparse import Pattern
from crfbench.problem import Matrix


@dataclass(frozen=True)
class Edges:
    """A pattern, with two columns (edges, 1) of which either is None if it holds only ones.

    Attributes:
        counts: in a sample, how many of the graph's edges each stands for.
    """

    pattern: Pattern
    weights: Tensor | None
    counts: Tensor | None = None

    @property
    def entries(self) -> Tensor:
        """The weights of edges that `times` has made."""
        assert self.weights is not None
        return self.weights

    def times(self, factors: Tensor) -> "Edges":
        """The entries of a matrix: `factors` times the weights and the counts."""
        for column in (self.weights, self.counts):
            factors = factors if column is None else factors * column
        return Edges(self.pattern, factors)

    def first(self, rows: int, columns: int) -> "Edges":
        pattern = self.pattern.first(rows, columns)
        weights, counts = (
            each if each is None else each[: pattern.edges] for each in (self.weights, self.counts)
        )
        return Edges(pattern, weights, counts)


class ReceptiveField:
    """All within `hops` of `nodes`. A layer's `depth` is the number of hops that come after it."""

    def __init__(
        self, features: Matrix, adjacency: Adjacency, nodes: np.ndarray, hops: int, device: torch.device
    ) -> None:
        self.adjacency, self.device = adjacency, device
        self.order, self.sizes, self._matrix = _by_distance(adjacency, nodes, hops)
        self.features = features_of(features, self.order, device)
        self._blocks: dict[tuple[str, int], Edges] = {}

    def plain(self, depth: int) -> Edges:
        """The edges into the nodes within `depth` hops."""
        return self._block("_plain", depth)

    def looped(self, depth: int) -> Edges:
        """The same, and a self-loop on each."""
        return self._block("_looped", depth)

    def normalised(self, depth: int) -> Edges:
        """The looped edges weighted as GCN weights them, by D^-½ (A + I) D^-½."""
        return self._block("_normalised", depth)

    def averaging(self, depth: int) -> Edges:
        """The looped edges weighted by D^-1 (A + I), whose rows sum to 1."""
        return self._block("_averaging", depth)

    def laplacian(self, depth: int) -> Edges:
        """The plain edges weighted by −D^-½ A D^-½: the normalised Laplacian, shifted into [−1, 1]."""
        return self._block("_laplacian", depth)

    def closeness(self, depth: int) -> Tensor:
        """(edges, 2): 1/√degree of the target and of the source of each looped edge."""
        return self._closeness[: self.looped(depth).pattern.edges]

    def _block(self, kind: str, depth: int) -> Edges:
        if (kind, depth) not in self._blocks:
            self._blocks[kind, depth] = getattr(self, kind).first(*self.sizes[depth : depth + 2])
        return self._blocks[kind, depth]

    @cached_property
    def _plain(self) -> Edges:
        return self._edges(self._matrix)

    @cached_property
    def _looped(self) -> Edges:
        matrix = self._matrix
        return self._edges(matrix + sparse.eye_array(*matrix.shape, dtype=matrix.dtype, format="csr"))

    @cached_property
    def _normalised(self) -> Edges:
        return self._looped.times(torch.mul(*self._inverse_roots(self._looped.pattern, loop=1)))

    @cached_property
    def _averaging(self) -> Edges:
        return self._looped.times(self._closeness[:, :1].square())

    @cached_property
    def _laplacian(self) -> Edges:
        return self._plain.times(-torch.mul(*self._inverse_roots(self._plain.pattern, loop=0)))

    @cached_property
    def _closeness(self) -> Tensor:
        return torch.cat(self._inverse_roots(self._looped.pattern, loop=1), dim=1)

    def _inverse_roots(self, pattern: Pattern, loop: int) -> tuple[Tensor, Tensor]:
        """Of the degrees at each edge's target and source, where a self-loop weighs `loop`."""
        degrees = loop + self.adjacency.sum(axis=1)[self.order]
        scale = np.where(degrees > 0, degrees, 1) ** -0.5
        starts, sources = pattern.starts.cpu().numpy(), pattern.sources.cpu().numpy()
        return self._column(scale[: pattern.rows].repeat(np.diff(starts))), self._column(scale[sources])

    def _edges(self, matrix: sparse.csr_array) -> Edges:
        pattern = Pattern.of_csr(matrix.indptr, matrix.indices, matrix.shape[1], self.device)
        weights = None if (matrix.data == 1).all() else self._column(matrix.data)
        if not isinstance(self.adjacency, SampledAdjacency):
            return Edges(pattern, weights)
        targets = matrix.tocoo().row
        counts = np.where(targets == matrix.indices, 1, self.adjacency.stands_for(self.order)[targets])
        return Edges(pattern, weights, self._column(counts.astype(matrix.dtype)))

    def _column(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values[:, None], device=self.device)


def _by_distance(
    adjacency: Adjacency, nodes: np.ndarray, hops: int
) -> tuple[np.ndarray, list[int], sparse.csr_array]:
    """The nodes in reach, nearest first; how many lie within each number of hops; and the edges between them."""
    if not hops:
        return nodes, [len(nodes)], sparse.csr_array((0, len(nodes)))
    reached = np.zeros(adjacency.shape[0], bool)
    rings, rows = [nodes], []
    for _ in range(hops):
        reached[rings[-1]] = True
        rows.append(adjacency[rings[-1]])
        touched = np.zeros_like(reached)
        touched[rows[-1].indices] = True
        rings.append(np.flatnonzero(touched & ~reached))
    order, edges = np.concatenate(rings), sparse.vstack(rows, format="csr")
    position = np.empty(adjacency.shape[0], np.int32)
    position[order] = np.arange(len(order))
    matrix = sparse.csr_array(
        (edges.data, position[edges.indices], edges.indptr), (edges.shape[0], len(order))
    )
    matrix.sort_indices()
    return order, np.cumsum([len(ring) for ring in rings]).tolist(), matrix
