"""What each operation does. It checks the shapes, on which the kernels rely, and calls the device's backend.

Node tensors are (nodes, heads × channels) and edge tensors are (edges, heads). `i` is the row that
receives an edge, and `j` its source.
"""

from collections.abc import Sequence
from itertools import pairwise
from types import ModuleType

import torch
from torch import Tensor

from crfbench.gnn.sparse import native, portable
from crfbench.gnn.sparse.coupling import Coupling
from crfbench.gnn.sparse.pattern import Pattern

_ATTENTION_LEAK = 0.2


def aggregate(pattern: Pattern, weights: Tensor, x: Tensor, bias: Tensor | None = None) -> Tensor:
    """bias + Σ_j weights[ij] · x[j] for each row and head: a sparse matrix times a dense one."""
    _require_rows((weights, pattern.edges), (x, pattern.columns))
    return _backend(x).aggregate(pattern, weights, x, bias)


def attend(pattern: Pattern, ends: Tensor, z: Tensor, rate: float, training: bool) -> Tensor:
    """Σ_j dropout(softmax_j(leaky_relu(a[i] + b[j]))) · z[j] for each head, where `ends` is a beside b.

    The rows are the first of the columns, and each has an edge.
    """
    _require_rows((ends, pattern.columns), (z, pattern.columns))
    keep = dropout(z.new_ones(pattern.edges, ends.shape[1] // 2), rate, True) if training and rate else None
    return _backend(z).attend(pattern, ends, z, _ATTENTION_LEAK, keep)


def mixture(pattern: Pattern, x: Tensor, coupling: Coupling) -> tuple[Tensor, Tensor]:
    """The weights of a CRF's update, in a form in which nothing can overflow. The rows are the first of the columns.

    shares[ij] = g[ij] / Σ_j g[ij]        gate[i] = β · Σ_j g[ij] / (α + β · Σ_j g[ij])
    """
    _require_rows((x, max(pattern.rows, pattern.columns)), (coupling.offsets, pattern.edges))
    return _backend(x).mixture(pattern, x, coupling)


def mean_field(steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor) -> Tensor:
    """From h = x, repeat h[i] ← (1 − gate[i]) · x[i] + gate[i] · Σ_j shares[ij] · h[j] on each pattern.

    Each pattern is a leading part of the one before, and reads the rows that it wrote.
    """
    _require_rows((shares, steps[0].edges), (gate, steps[0].rows), (x, steps[0].columns))
    _require_chain(steps)
    return _backend(x).mean_field(steps, shares, gate, x)


def smooth(steps: Sequence[Pattern], x: Tensor, coupling: Coupling) -> Tensor:
    """`mean_field` with the `mixture` of its first step."""
    _require_rows((x, max(steps[0].rows, steps[0].columns)), (coupling.offsets, steps[0].edges))
    _require_chain(steps)
    return _backend(x).smooth(steps, x, coupling)


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b"""
    return _backend(a).product(a, b)


def elu(x: Tensor) -> Tensor:
    """The exponential linear unit of a matrix, which it may overwrite."""
    return _backend(x).elu(x)


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout of a matrix. Torch's generator seeds it, as it does `torch.nn.functional.dropout`."""
    return _backend(x).dropout(x, rate, _seed()) if training and rate else x


def drop_edges(pattern: Pattern, values: Tensor, rate: float) -> tuple[Pattern, Tensor]:
    """Dropout of a sparse matrix that needs no gradient. The dropped entries may leave its pattern."""
    _require_rows((values, pattern.edges))
    return _backend(values).drop_edges(pattern, values, rate, _seed())


def dropped_product(x: Tensor, weight: Tensor, rate: float) -> Tensor:
    """dropout(x) @ weight, for an `x` that needs no gradient and may be too large to copy."""
    return _backend(x).dropped_product(x, weight, rate, _seed())


def adam(
    lr: float, decay: float, step: int, slope: Tensor, means: Tensor, squares: Tensor, values: Tensor
) -> None:
    """Adam's step number `step`, from 1, with an L2 penalty. It updates its last three, which are flat."""
    _backend(values).adam(lr, decay, step, slope, means, squares, values)


def _backend(x: Tensor) -> ModuleType:
    return native if x.is_cpu else portable


def _seed() -> int:
    return int(torch.randint(2**32, ()))


def _require_chain(steps: Sequence[Pattern]) -> None:
    if any(after.columns != before.rows for before, after in pairwise(steps)):
        raise ValueError("Each step must read the rows of the step before.")


def _require_rows(*expected: tuple[Tensor | None, int]) -> None:
    for tensor, rows in expected:
        if tensor is not None and tensor.shape[0] != rows:
            raise ValueError(f"The pattern needs {rows} rows here, and the tensor has {tensor.shape[0]}.")
