"""The backend for CPUs: numba kernels on the tensors' own memory. `ops` says what each operation does."""

from collections.abc import Sequence

from torch import Tensor

from crfbench.gnn.sparse.coupling import Coupling
from crfbench.gnn.sparse.native import crf_ops, edge_ops, row_kernels, row_ops
from crfbench.gnn.sparse.pattern import Pattern

aggregate = edge_ops.Aggregate.run
attend = edge_ops.Attend.run
mean_field = crf_ops.MeanField.run
dropout = row_ops.Dropout.run
dropped_product = row_ops.DroppedProduct.run
elu = row_ops.Elu.run
product = row_ops.Product.run


def mixture(pattern: Pattern, x: Tensor, coupling: Coupling) -> tuple[Tensor, Tensor]:
    return crf_ops.Mixture.run(pattern, x, *coupling)


def smooth(steps: Sequence[Pattern], x: Tensor, coupling: Coupling) -> Tensor:
    return crf_ops.Smooth.run(steps, x, *coupling)


def drop_edges(pattern: Pattern, values: Tensor, rate: float, seed: int) -> tuple[Pattern, Tensor]:
    return edge_ops.without_zeros(pattern, row_ops.dropped(values, rate, seed))


def adam(lr: float, decay: float, step: int, slope: Tensor, *state: Tensor) -> None:
    row_kernels.adam(lr, decay, step, slope.numpy().ravel(), *(part.numpy() for part in state))
