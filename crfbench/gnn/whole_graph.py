"""A graph as PyG's layers take it."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from crfbench.problem import Matrix, dense


@dataclass(frozen=True)
class WholeGraph:
    """The inputs for every node, and the `nodes` whose logits are wanted."""

    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor | None
    nodes: Tensor

    @classmethod
    def of(
        cls,
        features: Matrix,
        adjacency: sparse.csr_array,
        nodes: np.ndarray,
        layout: torch.layout,
        device: torch.device,
    ) -> Self:
        """`layout` is that of `x`: `torch.strided` or `torch.sparse_csr`."""
        if layout == torch.strided:
            x = torch.as_tensor(dense(features), device=device)
        else:
            rows = sparse.csr_array(features)
            indptr = torch.as_tensor(rows.indptr).long()
            indices = torch.as_tensor(rows.indices).long()
            x = csr_tensor(indptr, indices, torch.as_tensor(rows.data), rows.shape).to(device)
        edges = adjacency.tocoo()
        edge_index = torch.as_tensor(np.stack([edges.col, edges.row]), dtype=torch.int64, device=device)
        edge_weight = None if (edges.data == 1).all() else torch.as_tensor(edges.data, device=device)
        return cls(x, edge_index, edge_weight, torch.as_tensor(nodes, device=device))


def csr_tensor(indptr: Tensor, indices: Tensor, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch warns that CSR tensors are in beta.
        return torch.sparse_csr_tensor(indptr, indices, values, shape, check_invariants=False)
