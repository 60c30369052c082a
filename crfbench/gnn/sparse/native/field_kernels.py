"""One mean-field step, and its backward pass, each in one walk over the edges."""

from numpy import ndarray

from crfbench.gnn.sparse.native.edge_kernels import Span
from crfbench.gnn.sparse.native.simd import ONE, Tile, fill, fold, load, source_of, store
from crfbench.jit import kernel


@kernel
def relax(
    rows: Span, starts: ndarray, sources: ndarray, tile: Tile,
    shares: ndarray, gate: ndarray, x: ndarray, h: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """out[i] = x[i] + gate[i] · (Σ_j shares[ij] · h[j] − x[i])"""
    for column in range(0, x.shape[1], len(tile)):
        left = x.shape[1] - column
        for row in range(*rows):
            pull = fill(x.dtype.type(0), tile)
            for edge in range(starts[row], starts[row + 1]):
                pull = pull + fill(shares[edge, 0], tile) * source_of(h, sources, edge, column, left, tile)
            own = load(x, row, column, left, tile)
            store(out, row, column, left, own + fill(gate[row, 0], tile) * (pull - own))


@kernel
def relax_slopes(
    starts: ndarray, sources: ndarray, tile: Tile, learning: bool, shares: ndarray, gate: ndarray, x: ndarray,
    h: ndarray, by_out: ndarray, by_shares: ndarray, by_gate: ndarray, by_x: ndarray, by_h: ndarray,
) -> None:  # fmt: skip
    """Add to the slopes of `relax`'s inputs: of `shares` and `gate` only if `learning`. `by_h` may be `by_x`."""
    for column in range(0, x.shape[1], len(tile)):
        left = x.shape[1] - column
        for row in range(len(starts) - 1):
            slope = load(by_out, row, column, left, tile)
            by_pull = fill(gate[row, 0], tile) * slope
            store(by_x, row, column, left, load(by_x, row, column, left, tile) + (slope - by_pull))
            pull = fill(x.dtype.type(0), tile)
            for edge in range(starts[row], starts[row + 1]):
                share = fill(shares[edge, 0], tile)
                held = source_of(by_h, sources, edge, column, left, tile)
                store(by_h, sources[edge], column, left, held + share * by_pull)
                if learning:
                    sent = source_of(h, sources, edge, column, left, tile)
                    pull = pull + share * sent
                    store(by_shares, edge, 0, 1, load(by_shares, edge, 0, 1, ONE) + fold(by_pull * sent, ONE))
            if learning:
                change = fold(slope * (pull - load(x, row, column, left, tile)), ONE)
                store(by_gate, row, 0, 1, load(by_gate, row, 0, 1, ONE) + change)
