"""The few operations on which every network is written.

`ops` defines them, and a backend computes them: `native` (numba, for CPUs) or `portable` (plain torch,
for any device).
"""

from crfbench.gnn.sparse.coupling import SMALLEST_LOG_SIGMA, Coupling
from crfbench.gnn.sparse.native.buffers import reusing_buffers
from crfbench.gnn.sparse.ops import (
    adam,
    aggregate,
    attend,
    drop_edges,
    dropout,
    dropped_product,
    elu,
    mean_field,
    mixture,
    product,
    smooth,
)
from crfbench.gnn.sparse.pattern import Pattern

__all__ = [
    "SMALLEST_LOG_SIGMA",
    "Coupling",
    "Pattern",
    "adam",
    "aggregate",
    "attend",
    "drop_edges",
    "dropout",
    "dropped_product",
    "elu",
    "mean_field",
    "mixture",
    "product",
    "reusing_buffers",
    "smooth",
]
