"""The nodes' features, as the first layer reads them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from crfbench.gnn.sparse import Pattern, aggregate, drop_edges, dropped_product, product
from crfbench.problem import Matrix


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


Features = DenseFeatures | SparseFeatures


def on_device(features: Matrix, device: torch.device) -> Features:
    if isinstance(features, np.ndarray):
        return DenseFeatures(torch.as_tensor(features, device=device))
    pattern = Pattern.of_csr(features.indptr, features.indices, features.shape[1], device)
    return SparseFeatures(pattern, torch.as_tensor(features.data[:, None], device=device))
