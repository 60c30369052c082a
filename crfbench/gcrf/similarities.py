"""The checks on a user's graphs, and the choice between holding them dense and holding them sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats, chunks, reject
from crfbench.gcrf.sparse.graphs import SparseGraphs
from crfbench.limits import MAX_DENSE_OUTPUTS, require_memory, require_within

Graphs = ArrayLike | Sequence[Any] | None
"""(L, N, N), (M, L, N, N), a list of L SciPy sparse matrices, or None for no structure."""

FEW_OUTPUTS = 300
"""Up to this many, dense algebra is the fastest on any graph."""

EXACT_OUTPUTS = 2000
"""Up to this many, dense algebra is preferred to estimates on a graph whose sparse factor fills in."""

SPARSE_DENSITY = 0.05
"""Graphs that join more than this share of all pairs are cheaper dense."""

DENSE_COPIES = 12
"""The N x N arrays that a dense evaluation holds beside the graphs."""

BYTES_PER_ENTRY = 200
"""What a sparse evaluation holds for each entry of the graphs."""

ASYMMETRY = 1e-6
"""The difference between S[i, j] and S[j, i], relative to the largest entry, that passes as rounding."""

_FINITE = "similarities must not be NaN or infinite"
_NOT_NEGATIVE = "similarities must not be negative"
_SYMMETRIC = "its mirror entry differs: graphs must be symmetric. Average each with its transpose"


def checked_graphs(S: Graphs, instances: int, outputs: int, *, dense: bool) -> np.ndarray | SparseGraphs:
    """S as (1, L, N, N) or (M, L, N, N); or, unless `dense`, as sparse graphs where those cost less."""
    given = _unpacked(S)
    if not dense and outputs > FEW_OUTPUTS and _are_shared_and_sparse(given, outputs):
        graphs = SparseGraphs([_checked_sparse(graph, number) for number, graph in enumerate(given)], outputs)
        if outputs > EXACT_OUTPUTS or graphs.can_be_factorised():
            return graphs
    return _checked_dense(given, instances, outputs)


def _unpacked(S: Graphs) -> Any:
    """An array, or a list of arrays and sparse matrices."""
    if S is None or sparse.issparse(S):
        S = [] if S is None else [S]
    if isinstance(S, list | tuple):
        return [graph if sparse.issparse(graph) else as_floats("S", graph) for graph in S]
    return np.atleast_1d(as_floats("S", S))


def _are_shared_and_sparse(graphs: Any, outputs: int) -> bool:
    if any(graph.shape != (outputs, outputs) for graph in graphs):
        return False
    entries = sum(graph.nnz if sparse.issparse(graph) else int(np.count_nonzero(graph)) for graph in graphs)
    if entries > SPARSE_DENSITY * outputs**2 and outputs <= MAX_DENSE_OUTPUTS:
        return False
    require_memory(
        BYTES_PER_ENTRY * entries, f"S, with {entries:,} entries,", "Keep only the strongest edges."
    )
    return True


def _checked_sparse(given: Any, number: int) -> sparse.csr_array:
    graph = sparse.csr_array(given, dtype=float, copy=True)
    graph.sum_duplicates()

    def refuse(wrong: sparse.csr_array, rule: str) -> None:
        for row, column in zip(*wrong.nonzero(), strict=True):
            raise UserError(f"S[{number}, {row}, {column}] is {graph[row, column]:g}, but {rule}.")

    refuse(sparse.csr_array((~np.isfinite(graph.data), graph.indices, graph.indptr), graph.shape), _FINITE)
    refuse(graph < 0, _NOT_NEGATIVE)
    refuse(abs(graph - graph.T) > ASYMMETRY * graph.max(), _SYMMETRIC)
    return graph


def _checked_dense(given: Any, instances: int, outputs: int) -> np.ndarray:
    listed = isinstance(given, list)
    for graph in given if listed else ():
        if sparse.issparse(graph):
            _check_shape((len(given), *graph.shape), instances, outputs)
    require_dense_room(outputs, 2 * len(given) if listed and any(map(sparse.issparse, given)) else 0)
    graphs = as_floats("S", [as_floats("S", graph) for graph in given] if listed else given)
    if graphs.size == 0:
        return np.zeros((1, 0, outputs, outputs))
    _check_shape(graphs.shape, instances, outputs)
    for piece in chunks(len(graphs), outputs):
        if not _are_similarities(graphs[piece]):
            reject("S", graphs, ~np.isfinite(graphs), _FINITE)
            reject("S", graphs, graphs < 0, _NOT_NEGATIVE)
            reject("S", graphs, _asymmetric(graphs), _SYMMETRIC)
    return graphs[None] if graphs.ndim == 3 else graphs


def require_dense_room(outputs: int, copies: int = 0) -> None:
    """Refuse a dense field that is over the limit, or that would not fit beside `copies` more N x N arrays."""
    mend = "Only GCRF and the method nb can be fitted to more, on sparse graphs that all rows share."
    require_within(MAX_DENSE_OUTPUTS, outputs, "outputs", "This dense Gaussian CRF", mend)
    if outputs > FEW_OUTPUTS:
        needed = 8 * outputs**2 * (DENSE_COPIES + copies)
        require_memory(needed, f"A dense Gaussian CRF of {outputs:,} outputs", mend)


def _check_shape(shape: tuple[int, ...], instances: int, outputs: int) -> None:
    if shape[-2:] != (outputs, outputs) or not (len(shape) == 3 or shape[:-3] == (instances,)):
        raise UserError(
            f"S must have shape (graphs, {outputs}, {outputs}), or ({instances}, graphs, {outputs}, {outputs}) "
            f"where graphs differ by instance, to match R; not {shape}."
        )


def _asymmetric(graphs: np.ndarray) -> np.ndarray:
    """True at each entry that differs from its mirror image by more than rounding."""
    return np.abs(graphs - graphs.mT) > ASYMMETRY * graphs.max(axis=(-2, -1), keepdims=True)


def _are_similarities(graphs: np.ndarray) -> bool:
    return graphs.min() >= 0 and graphs.max() < np.inf and not _asymmetric(graphs).any()
