"""The loops over edges. None builds an edges × channels array, and each writes into its last arrays.

Node arrays are (nodes, heads × channels) and edge arrays are (edges, heads), all C-ordered. A kernel
that takes a span of `rows` writes only to those rows and their edges, so spans may run side by side.
"""

import numpy as np
from numpy import ndarray

from crfbench.gnn.sparse.native.simd import Tile, fold, load, repeat, source_of, store
from crfbench.jit import kernel

Span = tuple[int, int]


@kernel
def gather(
    rows: Span, starts: ndarray, sources: ndarray, group: Tile, tile: Tile,
    weights: ndarray, x: ndarray, bias: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """out[i] = bias + Σ_j weights[ij] · x[j], where an empty `bias` counts as 0."""
    for head, column, left in sweeps(weights.shape[1], x.shape[1], len(group), len(tile)):
        start = load(bias, 0, column, min(left, bias.size), tile)
        for row in range(*rows):
            running = start
            for edge in range(starts[row], starts[row + 1]):
                weight = repeat(load(weights, edge, head, len(group), group), tile)
                running = running + weight * source_of(x, sources, edge, column, left, tile)
            store(out, row, column, left, running)


@kernel
def scatter(
    starts: ndarray, sources: ndarray, group: Tile, tile: Tile, weights: ndarray, x: ndarray, out: ndarray
) -> None:
    """out[j] += Σ_i weights[ij] · x[i]"""
    for head, column, left in sweeps(weights.shape[1], x.shape[1], len(group), len(tile)):
        for row in range(len(starts) - 1):
            sent = load(x, row, column, left, tile)
            for edge in range(starts[row], starts[row + 1]):
                weight = repeat(load(weights, edge, head, len(group), group), tile)
                held = source_of(out, sources, edge, column, left, tile)
                store(out, sources[edge], column, left, held + weight * sent)


@kernel
def dots(
    rows: Span,
    starts: ndarray,
    sources: ndarray,
    group: Tile,
    tile: Tile,
    a: ndarray,
    b: ndarray,
    out: ndarray,
) -> None:
    """out[ij] += a[i] · b[j]"""
    for head, column, left in sweeps(out.shape[1], a.shape[1], len(group), len(tile)):
        for row in range(*rows):
            own = load(a, row, column, left, tile)
            for edge in range(starts[row], starts[row + 1]):
                products = fold(own * source_of(b, sources, edge, column, left, tile), group)
                store(out, edge, head, len(group), load(out, edge, head, len(group), group) + products)


@kernel
def sweeps(heads: int, width: int, together: int, lanes: int) -> ndarray:
    """For each pass over the graph: its first head, its first column, and the columns left to its heads."""
    span = width // heads * together
    each = -(-span // lanes)
    passes = np.empty((heads // together * each, 3), np.int64)
    for sweep in range(len(passes)):
        before, done = sweep // each, sweep % each * lanes
        passes[sweep, 0] = before * together
        passes[sweep, 1] = before * span + done
        passes[sweep, 2] = span - done
    return passes


@kernel
def thin(
    starts: ndarray, sources: ndarray, values: ndarray, kept_starts: ndarray, kept_sources: ndarray
) -> int:
    """Close up the flat `values` that are not 0, write their pattern, and count them."""
    count = kept_starts[0] = np.uint64(0)
    for row in range(len(starts) - 1):
        for edge in range(starts[row], starts[row + 1]):
            value = values[edge]
            kept_sources[count], values[count] = sources[edge], value
            count += np.uint64(value != 0)
        kept_starts[row + 1] = count
    return int(count)
