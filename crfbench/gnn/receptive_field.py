"""The part of a graph that can reach a loss: its nodes' features, and its edges as each layer reads them.

Nodes are renumbered by their distance from the scored ones. Those within d hops are then a prefix,
and so are their edges, so each layer computes only the rows that the next one reads. The results are
those of the whole graph.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from crfbench.gnn import ops
from crfbench.gnn.ops.pattern import Edges, Pattern
from crfbench.gnn.sampling import Adjacency, SampledAdjacency
from crfbench.problem import Matrix

_BLOCK_ROWS = 2**15


@dataclass(frozen=True)
class DenseFeatures:
    values: Tensor

    def matmul(self, weight: Tensor, dropout: float) -> Tensor:
        """dropout(X) @ weight"""
        if dropout:
            return ops.dropout_matmul(self.values, weight, dropout)
        return ops.matmul(self.values, weight)


@dataclass(frozen=True)
class SparseFeatures:
    pattern: Pattern
    values: Tensor

    def matmul(self, weight: Tensor, dropout: float) -> Tensor:
        """dropout(X) @ weight"""
        pattern, values = self.pattern, self.values
        if dropout:
            pattern, values = ops.sparse_dropout(pattern, values, dropout)
        return ops.aggregate(pattern, values, weight)


@dataclass(frozen=True)
class StreamedFeatures:
    """Rows that stay in their matrix, and go to the device a block at a time."""

    matrix: Matrix
    rows: np.ndarray

    def matmul(self, weight: Tensor, dropout: float) -> Tensor:
        """dropout(X) @ weight"""
        blocks = max(1, math.ceil(len(self.rows) / _BLOCK_ROWS))
        products = [
            _features_on(weight.device, self.matrix[rows]).matmul(weight, dropout)
            for rows in np.array_split(self.rows, blocks)
        ]
        return torch.cat(products)


NodeFeatures = DenseFeatures | SparseFeatures | StreamedFeatures


def _features_on(device: torch.device, features: Matrix) -> NodeFeatures:
    if isinstance(features, np.ndarray):
        return DenseFeatures(torch.as_tensor(features, device=device))
    pattern = Pattern.of_csr(features.indptr, features.indices, features.shape[1], device)
    return SparseFeatures(pattern, torch.as_tensor(features.data[:, None], device=device))


class ReceptiveField:
    """Everything within `hops` of `nodes`.

    A layer's `depth` is the number of hops that come after it. Each method gives the edges into the nodes
    that lie within `depth` hops, which are the rows that such a layer must compute.

    Attributes:
        order: the graph's number of each node in the field, nearest first.
        sizes: how many nodes lie within 0, 1, ... `hops` hops.
        features: the features of the nodes in `order`.
    """

    def __init__(
        self, features: Matrix, adjacency: Adjacency, nodes: np.ndarray, hops: int, device: torch.device
    ) -> None:
        self.adjacency = adjacency
        self.device = device
        self.order, self.sizes, self._matrix = _breadth_first(adjacency, nodes, hops)
        if torch.is_grad_enabled():  # Training reads the rows in every epoch, so they are worth copying.
            self.features = _features_on(device, features[self.order])
        else:
            self.features = StreamedFeatures(features, self.order)
        self._prefixes: dict[tuple[Edges, int], Edges] = {}

    def edges(self, depth: int) -> Edges:
        """The graph's own edges, A."""
        return self._prefix(self._edges, depth)

    def with_self_loops(self, depth: int) -> Edges:
        """A + I"""
        return self._prefix(self._with_self_loops, depth)

    def symmetric_normalised(self, depth: int) -> Edges:
        """D^-½ (A + I) D^-½, as in GCN."""
        return self._prefix(self._symmetric_normalised, depth)

    def row_normalised(self, depth: int) -> Edges:
        """D^-1 (A + I), whose rows sum to 1."""
        return self._prefix(self._row_normalised, depth)

    def scaled_laplacian(self, depth: int) -> Edges:
        """−D^-½ A D^-½: the normalised Laplacian, with its spectrum shifted into [−1, 1]."""
        return self._prefix(self._scaled_laplacian, depth)

    def degree_coordinates(self, depth: int) -> Tensor:
        """(edges, 2): 1/√degree of the target and of the source of each edge of A + I."""
        return self._degree_coordinates[: self.with_self_loops(depth).pattern.edges]

    def _prefix(self, edges: Edges, depth: int) -> Edges:
        if (edges, depth) not in self._prefixes:
            self._prefixes[edges, depth] = edges.leading(self.sizes[depth], self.sizes[depth + 1])
        return self._prefixes[edges, depth]

    @cached_property
    def _edges(self) -> Edges:
        return self._edges_of(self._matrix)

    @cached_property
    def _with_self_loops(self) -> Edges:
        identity = sparse.eye_array(*self._matrix.shape, dtype=self._matrix.dtype, format="csr")
        return self._edges_of(self._matrix + identity)

    @cached_property
    def _symmetric_normalised(self) -> Edges:
        at_target, at_source = self._inverse_sqrt_degrees(self._with_self_loops.pattern, loop_weight=1)
        return self._with_self_loops.scaled_by(at_target * at_source)

    @cached_property
    def _row_normalised(self) -> Edges:
        at_target = self._degree_coordinates[:, :1]
        return self._with_self_loops.scaled_by(at_target.square())

    @cached_property
    def _scaled_laplacian(self) -> Edges:
        at_target, at_source = self._inverse_sqrt_degrees(self._edges.pattern, loop_weight=0)
        return self._edges.scaled_by(-(at_target * at_source))

    @cached_property
    def _degree_coordinates(self) -> Tensor:
        return torch.cat(self._inverse_sqrt_degrees(self._with_self_loops.pattern, loop_weight=1), dim=1)

    def _inverse_sqrt_degrees(self, pattern: Pattern, loop_weight: int) -> tuple[Tensor, Tensor]:
        """1/√degree at each edge's target, and at its source. The degrees are those of the whole graph."""
        degrees = loop_weight + self.adjacency.sum(axis=1)[self.order]
        inverse_roots = np.where(degrees > 0, degrees, 1) ** -0.5
        edges_per_row = np.diff(pattern.indptr.cpu().numpy())
        at_target = inverse_roots[: pattern.rows].repeat(edges_per_row)
        at_source = inverse_roots[pattern.sources.cpu().numpy()]
        return self._column(at_target), self._column(at_source)

    def _edges_of(self, matrix: sparse.csr_array) -> Edges:
        pattern = Pattern.of_csr(matrix.indptr, matrix.indices, matrix.shape[1], self.device)
        weights = None if (matrix.data == 1).all() else self._column(matrix.data)
        if not isinstance(self.adjacency, SampledAdjacency):
            return Edges(pattern, weights)
        targets = matrix.tocoo().row
        is_self_loop = targets == matrix.indices
        counts = np.where(is_self_loop, 1, self.adjacency.stands_for(self.order)[targets])
        return Edges(pattern, weights, self._column(counts.astype(matrix.dtype)))

    def _column(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values[:, None], device=self.device)


def _breadth_first(
    adjacency: Adjacency, nodes: np.ndarray, hops: int
) -> tuple[np.ndarray, list[int], sparse.csr_array]:
    """Search `hops` hops out from `nodes`.

    Returns:
        The nodes reached, nearest first. How many lie within each number of hops. The edges into all
        but the farthest, with the nodes numbered in that order.
    """
    if not hops:
        return nodes, [len(nodes)], sparse.csr_array((0, len(nodes)))
    visited = np.zeros(adjacency.shape[0], bool)
    frontiers = [nodes]
    row_blocks = []
    for _ in range(hops):
        visited[frontiers[-1]] = True
        rows = adjacency[frontiers[-1]]
        row_blocks.append(rows)
        is_neighbour = np.zeros_like(visited)
        is_neighbour[rows.indices] = True
        frontiers.append(np.flatnonzero(is_neighbour & ~visited))
    order = np.concatenate(frontiers)
    sizes = np.cumsum([len(frontier) for frontier in frontiers]).tolist()

    position = np.empty(adjacency.shape[0], np.int32)
    position[order] = np.arange(len(order))
    edges = sparse.vstack(row_blocks, format="csr")
    matrix = sparse.csr_array(
        (edges.data, position[edges.indices], edges.indptr), (edges.shape[0], len(order))
    )
    matrix.sort_indices()
    return order, sizes, matrix
