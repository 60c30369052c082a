"""The backend for CPUs: numba kernels on the tensors' own memory. `ops` says what each operation does."""

from torch import Tensor

from crfbench.gnn.sparse.native import edge_ops, row_kernels, row_ops
from crfbench.gnn.sparse.pattern import Pattern

aggregate = edge_ops.Aggregate.run
attend = edge_ops.Attend.run
edge_dot = edge_ops.EdgeDot.run
edge_softmax = edge_ops.EdgeSoftmax.run
mean_field = edge_ops.MeanField.run
dropout = row_ops.Dropout.run
dropped_product = row_ops.DroppedProduct.run
elu = row_ops.Elu.run
product = row_ops.Product.run
unit_rows = row_ops.UnitRows.run


def drop_edges(pattern: Pattern, values: Tensor, rate: float, seed: int) -> tuple[Pattern, Tensor]:
    return edge_ops.without_zeros(pattern, row_ops.dropped(values, rate, seed))


def adam(lr: float, decay: float, step: int, slope: Tensor, *state: Tensor) -> None:
    row_kernels.adam(lr, decay, step, slope.numpy().ravel(), *(part.numpy() for part in state))
