"""The checks on a user's graphs, and the choice between holding them dense and holding them sparse."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats, chunks, reject
from crfbench.gcrf.sparse.graphs import SparseGraphs
from crfbench.support.limits import MAX_DENSE_OUTPUTS, require_memory, require_within

Graphs: TypeAlias = ArrayLike | Sequence[ArrayLike | sparse.sparray | sparse.spmatrix] | None
"""(L, N, N), (M, L, N, N), a list of L SciPy sparse matrices, or None for no structure."""

_Unchecked: TypeAlias = np.ndarray | list[np.ndarray | sparse.sparray | sparse.spmatrix]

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
    given = _as_matrices(S)
    if not dense and outputs > FEW_OUTPUTS and _are_shared_and_sparse(given, outputs):
        checked = [_checked_sparse(graph, number) for number, graph in enumerate(given)]
        graphs = SparseGraphs(checked, outputs)
        if outputs > EXACT_OUTPUTS or graphs.can_be_factorised():
            return graphs
    return _checked_dense(given, instances, outputs)


def _as_matrices(S: Graphs) -> _Unchecked:
    """An array, or a list of arrays and sparse matrices."""
    if S is None:
        return []
    if sparse.issparse(S):
        return [S]
    if isinstance(S, list | tuple):
        return [graph if sparse.issparse(graph) else as_floats("S", graph) for graph in S]
    return np.atleast_1d(as_floats("S", S))


def _are_shared_and_sparse(graphs: _Unchecked, outputs: int) -> bool:
    if any(graph.shape != (outputs, outputs) for graph in graphs):
        return False
    entries = sum(np.count_nonzero(graph) if isinstance(graph, np.ndarray) else graph.nnz for graph in graphs)
    is_cheaper_dense = entries > SPARSE_DENSITY * outputs**2
    if is_cheaper_dense and outputs <= MAX_DENSE_OUTPUTS:
        return False
    needed = BYTES_PER_ENTRY * int(entries)
    require_memory(needed, f"S, with {entries:,} entries,", "Keep only the strongest edges.")
    return True


def _checked_sparse(given: np.ndarray | sparse.sparray | sparse.spmatrix, number: int) -> sparse.csr_array:
    graph = sparse.csr_array(given, dtype=float, copy=True)
    graph.sum_duplicates()

    def reject_first(wrong: sparse.csr_array, rule: str) -> None:
        rows, columns = wrong.nonzero()
        if len(rows):
            row, column = rows[0], columns[0]
            raise UserError(f"S[{number}, {row}, {column}] is {graph[row, column]:g}, but {rule}.")

    not_finite = sparse.csr_array((~np.isfinite(graph.data), graph.indices, graph.indptr), graph.shape)
    reject_first(not_finite, _FINITE)
    reject_first(graph < 0, _NOT_NEGATIVE)
    reject_first(abs(graph - graph.T) > ASYMMETRY * graph.max(), _SYMMETRIC)
    return graph


def _checked_dense(given: _Unchecked, instances: int, outputs: int) -> np.ndarray:
    if isinstance(given, list):
        graphs = _stacked(given, instances, outputs)
    else:
        require_dense_room(outputs)
        graphs = given
    if graphs.size == 0:
        return np.zeros((1, 0, outputs, outputs))
    _check_shape(graphs.shape, instances, outputs)
    for chunk in chunks(len(graphs), outputs):
        if not _are_similarities(graphs[chunk]):
            reject("S", graphs, ~np.isfinite(graphs), _FINITE)
            reject("S", graphs, graphs < 0, _NOT_NEGATIVE)
            reject("S", graphs, _asymmetric(graphs), _SYMMETRIC)
    return graphs[None] if graphs.ndim == 3 else graphs


def _stacked(given: _Unchecked, instances: int, outputs: int) -> np.ndarray:
    """A list of graphs as one array. The shape and size of a sparse one are checked before it is made dense."""
    sparse_graphs = [graph for graph in given if sparse.issparse(graph)]
    for graph in sparse_graphs:
        _check_shape((len(given), *graph.shape), instances, outputs)
    require_dense_room(outputs, copies=2 * len(given) if sparse_graphs else 0)
    return as_floats("S", [as_floats("S", graph) for graph in given])


def require_dense_room(outputs: int, copies: int = 0) -> None:
    """Refuse a dense field that is over the limit, or that would not fit beside `copies` more N x N arrays."""
    remedy = "Only GCRF and the method nb can be fitted to more, on sparse graphs that all rows share."
    require_within(MAX_DENSE_OUTPUTS, outputs, "outputs", "This dense Gaussian CRF", remedy)
    if outputs > FEW_OUTPUTS:
        needed = 8 * outputs**2 * (DENSE_COPIES + copies)
        require_memory(needed, f"A dense Gaussian CRF of {outputs:,} outputs", remedy)


def _check_shape(shape: tuple[int, ...], instances: int, outputs: int) -> None:
    is_square = shape[-2:] == (outputs, outputs)
    is_shared = len(shape) == 3
    is_per_instance = shape[:-3] == (instances,)
    if not (is_square and (is_shared or is_per_instance)):
        raise UserError(
            f"S must have shape (graphs, {outputs}, {outputs}), or ({instances}, graphs, {outputs}, {outputs}) "
            f"where graphs differ by instance, to match R; not {shape}."
        )


def _asymmetric(graphs: np.ndarray) -> np.ndarray:
    """True at each entry that differs from its mirror image by more than rounding."""
    return np.abs(graphs - graphs.mT) > ASYMMETRY * graphs.max(axis=(-2, -1), keepdims=True)


def _are_similarities(graphs: np.ndarray) -> bool:
    return graphs.min() >= 0 and graphs.max() < np.inf and not _asymmetric(graphs).any()
