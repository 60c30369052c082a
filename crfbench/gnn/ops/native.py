"""The backend for CPUs: numba kernels on the tensors' own memory. `ops` says what each operation does."""

from collections.abc import Sequence

from torch import Tensor

from crfbench.gnn.ops import crf_kernels, edge_kernels, mean_field_kernels, node_kernels
from crfbench.gnn.ops.pattern import Coupling, Pattern

aggregate = edge_kernels.Aggregate.run
attend = edge_kernels.Attend.run
mean_field = mean_field_kernels.MeanFieldSteps.run
adam_step = node_kernels.adam_step
dropout = node_kernels.Dropout.run
dropout_matmul = node_kernels.DropoutMatmul.run
elu = node_kernels.Elu.run
matmul = node_kernels.Matmul.run


def crf_weights(pattern: Pattern, x: Tensor, coupling: Coupling) -> tuple[Tensor, Tensor]:
    return crf_kernels.CRFWeights.run(pattern, x, *coupling)  # Autograd sees no tensor inside a tuple.


def smooth(steps: Sequence[Pattern], x: Tensor, coupling: Coupling) -> Tensor:
    return mean_field_kernels.Smooth.run(steps, x, *coupling)


def sparse_dropout(pattern: Pattern, values: Tensor, rate: float, seed: int) -> tuple[Pattern, Tensor]:
    dropped = node_kernels.apply_dropout(values, rate, seed)
    return edge_kernels.eliminate_zeros(pattern, dropped)
