"""The few operations on which every network is written.

Each function here checks the shapes, on which the kernels rely, and calls the backend for its device:

- `portable` is plain torch, for any device. It is the shortest statement of what each operation computes.
- `native` is for CPUs. Its numba kernels lie in the `*_kernels` modules, each beside its operation. They
  are written with the vectors of `simd`, and `calling` passes tensors to them.

Node tensors are (nodes, heads × channels) and edge tensors are (edges, heads). `i` is the row that
receives an edge, and `j` is its source.
"""

from collections.abc import Sequence
from itertools import pairwise
from types import ModuleType

import torch
from torch import Tensor

from crfbench.gnn.ops import native, portable
from crfbench.gnn.ops.calling import reusing_buffers as reusing_buffers
from crfbench.gnn.ops.pattern import Coupling, Pattern

_NEGATIVE_SLOPE = 0.2  # of the leaky ReLU in GAT


def aggregate(pattern: Pattern, weights: Tensor, x: Tensor, bias: Tensor | None = None) -> Tensor:
    """bias + Σ_j weights[ij] · x[j] for each row and head: a sparse matrix times a dense one."""
    _require_rows(weights, pattern.edges)
    _require_rows(x, pattern.columns)
    return _backend(x).aggregate(pattern, weights, x, bias)


def attend(pattern: Pattern, node_scores: Tensor, x: Tensor, rate: float, training: bool) -> Tensor:
    """GAT's attention: Σ_j dropout(softmax_j(leaky_relu(a[i] + b[j]))) · x[j] for each head.

    `node_scores` is (nodes, 2 × heads), with a in its first half and b in its second. The pattern's rows
    must be the first of its columns, and each row must have an edge.
    """
    _require_rows(node_scores, pattern.columns)
    _require_rows(x, pattern.columns)
    mask = None
    if training and rate:
        heads = node_scores.shape[1] // 2
        mask = dropout(x.new_ones(pattern.edges, heads), rate, training=True)
    return _backend(x).attend(pattern, node_scores, x, _NEGATIVE_SLOPE, mask)


def crf_weights(pattern: Pattern, x: Tensor, coupling: Coupling) -> tuple[Tensor, Tensor]:
    """The weights of a CRF's update, `shares` and `gate`. In this form neither can overflow.

        shares[ij] = g[ij] / Σ_j g[ij]        gate[i] = β · Σ_j g[ij] / (α + β · Σ_j g[ij])

    The pattern's rows must be the first of its columns.
    """
    _require_rows(x, max(pattern.rows, pattern.columns))
    _require_rows(coupling.offsets, pattern.edges)
    return _backend(x).crf_weights(pattern, x, coupling)


def mean_field(steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor) -> Tensor:
    """From h = x, repeat h[i] ← (1 − gate[i]) · x[i] + gate[i] · Σ_j shares[ij] · h[j] on each pattern.

    Each pattern is a leading part of the one before, and reads the rows that the one before wrote.
    """
    _require_rows(shares, steps[0].edges)
    _require_rows(gate, steps[0].rows)
    _require_rows(x, steps[0].columns)
    _require_chain(steps)
    return _backend(x).mean_field(steps, shares, gate, x)


def smooth(steps: Sequence[Pattern], x: Tensor, coupling: Coupling) -> Tensor:
    """A whole CRF layer: `mean_field` with the `crf_weights` of its first step."""
    _require_rows(x, max(steps[0].rows, steps[0].columns))
    _require_rows(coupling.offsets, steps[0].edges)
    _require_chain(steps)
    return _backend(x).smooth(steps, x, coupling)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a @ b"""
    return _backend(a).matmul(a, b)


def elu(x: Tensor) -> Tensor:
    """The exponential linear unit. It may overwrite the matrix `x`."""
    return _backend(x).elu(x)


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout of a matrix. Torch's generator seeds it, as it does `torch.nn.functional.dropout`."""
    if not training or not rate:
        return x
    return _backend(x).dropout(x, rate, _draw_seed())


def sparse_dropout(pattern: Pattern, values: Tensor, rate: float) -> tuple[Pattern, Tensor]:
    """Dropout of a sparse matrix that needs no gradient. The dropped entries may leave its pattern."""
    _require_rows(values, pattern.edges)
    return _backend(values).sparse_dropout(pattern, values, rate, _draw_seed())


def dropout_matmul(x: Tensor, weight: Tensor, rate: float) -> Tensor:
    """dropout(x) @ weight, for an `x` that needs no gradient and may be too large to copy."""
    return _backend(x).dropout_matmul(x, weight, rate, _draw_seed())


def adam_step(
    lr: float, decay: float, step: int, grad: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, values: Tensor
) -> None:
    """One step of Adam with the L2 penalty `decay`. `step` counts from 1.

    The two moments and `values` are flat, and are updated in place.
    """
    _backend(values).adam_step(lr, decay, step, grad, exp_avg, exp_avg_sq, values)


def _backend(x: Tensor) -> ModuleType:
    return native if x.is_cpu else portable


def _draw_seed() -> int:
    return int(torch.randint(2**32, ()))


def _require_chain(steps: Sequence[Pattern]) -> None:
    if any(after.columns != before.rows for before, after in pairwise(steps)):
        raise ValueError("Each step must read the rows of the step before.")


def _require_rows(tensor: Tensor | None, rows: int) -> None:
    if tensor is not None and tensor.shape[0] != rows:
        raise ValueError(f"The pattern needs {rows} rows here, and the tensor has {tensor.shape[0]}.")
