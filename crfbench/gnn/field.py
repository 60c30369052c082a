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

from crfbench.gnn.features import on_device
from crfbench.gnn.sparse import Pattern
from crfbench.problem import Matrix


@dataclass(frozen=True)
class Edges:
    """A pattern, with a weight (edges, 1) for each edge, or None if all are 1."""

    pattern: Pattern
    weights: Tensor | None

    def times(self, factors: Tensor) -> "Edges":
        return Edges(self.pattern, factors if self.weights is None else factors * self.weights)


class ReceptiveField:
    """All within `hops` of `nodes`. A layer's `depth` is the number of hops that come after it."""

    def __init__(
        self,
        features: Matrix,
        adjacency: sparse.csr_array,
        nodes: np.ndarray,
        hops: int,
        device: torch.device,
    ) -> None:
        self.adjacency, self.device = adjacency, device
        self.order, self.sizes = _by_distance(adjacency, nodes, hops)
        self.features = on_device(features[self.order], device)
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

    def laplacian(self, depth: int) -> Edges:
        """The plain edges weighted by −D^-½ A D^-½: the normalised Laplacian, shifted into [−1, 1]."""
        return self._block("_laplacian", depth)

    def closeness(self, depth: int) -> Tensor:
        """(edges, 2): 1/√degree of the target and of the source of each looped edge."""
        return self._closeness[: self.looped(depth).pattern.edges]

    def _block(self, kind: str, depth: int) -> Edges:
        if (kind, depth) not in self._blocks:
            whole: Edges = getattr(self, kind)
            pattern = whole.pattern.first(self.sizes[depth], self.sizes[depth + 1])
            weights = None if whole.weights is None else whole.weights[: pattern.edges]
            self._blocks[kind, depth] = Edges(pattern, weights)
        return self._blocks[kind, depth]

    @cached_property
    def _plain(self) -> Edges:
        return self._edges(self._renumbered())

    @cached_property
    def _looped(self) -> Edges:
        matrix = self._renumbered()
        return self._edges(matrix + sparse.eye_array(*matrix.shape, dtype=matrix.dtype, format="csr"))

    @cached_property
    def _normalised(self) -> Edges:
        return self._looped.times(self._closeness.prod(1, keepdim=True))

    @cached_property
    def _laplacian(self) -> Edges:
        return self._plain.times(-self._inverse_roots(self._plain.pattern, loop=0).prod(1, keepdim=True))

    @cached_property
    def _closeness(self) -> Tensor:
        return self._inverse_roots(self._looped.pattern, loop=1)

    def _inverse_roots(self, pattern: Pattern, loop: int) -> Tensor:
        """Of the degrees at each edge's two ends, where a self-loop weighs `loop`."""
        degrees = loop + self.adjacency.sum(axis=1)[self.order]
        scale = torch.as_tensor(np.where(degrees > 0, degrees, 1) ** -0.5, device=self.device)
        return torch.stack([scale[pattern.targets], scale[pattern.sources]], dim=1)

    def _renumbered(self) -> sparse.csr_array:
        position = np.empty(self.adjacency.shape[0], np.int32)
        position[self.order] = np.arange(len(self.order))
        rows = self.adjacency[self.order[: self.sizes[-2]]]
        matrix = sparse.csr_array(
            (rows.data, position[rows.indices], rows.indptr), (self.sizes[-2], self.sizes[-1])
        )
        matrix.sort_indices()
        return matrix

    def _edges(self, matrix: sparse.csr_array) -> Edges:
        weights = (
            None if (matrix.data == 1).all() else torch.as_tensor(matrix.data[:, None], device=self.device)
        )
        return Edges(Pattern.of_csr(matrix.indptr, matrix.indices, matrix.shape[1], self.device), weights)


def _by_distance(adjacency: sparse.csr_array, nodes: np.ndarray, hops: int) -> tuple[np.ndarray, list[int]]:
    """The nodes in reach, nearest first, and how many lie within each number of hops."""
    reached = np.zeros(adjacency.shape[0], bool)
    rings = [nodes]
    for _ in range(hops):
        reached[rings[-1]] = True
        touched = np.zeros_like(reached)
        touched[adjacency[rings[-1]].indices] = True
        rings.append(np.flatnonzero(touched & ~reached))
    return np.concatenate(rings), np.cumsum([len(ring) for ring in rings]).tolist()
