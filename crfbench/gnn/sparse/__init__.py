"""The few operations on which every network is written.

`ops` defines them, and a backend computes them: `native` (numba, for CPUs) or `portable` (plain torch,
for any device).
"""

from crfbench.gnn.sparse.ops import (
    adam,
    aggregate,
    attend,
    drop_edges,
    dropout,
    dropped_product,
    edge_dot,
    edge_softmax,
    elu,
    mean_field,
    product,
    unit_rows,
)
from crfbench.gnn.sparse.pattern import Pattern

__all__ = [
    "Pattern",
    "adam",
    "aggregate",
    "attend",
    "drop_edges",
    "dropout",
    "dropped_product",
    "edge_dot",
    "edge_softmax",
    "elu",
    "mean_field",
    "product",
    "unit_rows",
]
