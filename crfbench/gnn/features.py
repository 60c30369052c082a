"""The nodes' features, as the first layer reads them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from crfbench.gnn.sparse import Pattern, aggregate, drop_edges, dropped_product, product
from crfbench.problem import Matrix

_BLOCK_ROWS = 2**15


@dataclass(frozen=True)
class DenseFeatures:
    values: Tensor

    def times(self, weight: Tensor, rate: float) -> Tensor:
        """dropout(X) @ weight"""
        return dropped_product(self.values, weight, rate) if rate else product(self.values, weight)


@dataclass(frozen=True)
class SparseFeatures:
    pattern: Pattern
    values: Tensor

    def times(self, weight: Tensor, rate: float) -> Tensor:
        whole = self.pattern, self.values
        return aggregate(*(drop_edges(*whole, rate) if rate else whole), weight)


@dataclass(frozen=True)
class StreamedFeatures:
    """Rows that stay in their matrix, and go to the device a block at a time."""

    matrix: Matrix
    rows: np.ndarray

    def times(self, weight: Tensor, rate: float) -> Tensor:
        blocks = np.array_split(self.rows, -(-len(self.rows) // _BLOCK_ROWS) or 1)
        return torch.cat([_on(weight.device, self.matrix[rows]).times(weight, rate) for rows in blocks])


Features = DenseFeatures | SparseFeatures | StreamedFeatures


def features_of(matrix: Matrix, rows: np.ndarray, device: torch.device) -> Features:
    """Training reads its rows in every epoch, so it copies them. With gradients off, they are read once."""
    return _on(device, matrix[rows]) if torch.is_grad_enabled() else StreamedFeatures(matrix, rows)


def _on(device: torch.device, features: Matrix) -> Features:
    if isinstance(features, np.ndarray):
        return DenseFeatures(torch.as_tensor(features, device=device))
    pattern = Pattern.of_csr(features.indptr, features.indices, features.shape[1], device)
    return SparseFeatures(pattern, torch.as_tensor(features.data[:, None], device=device))
