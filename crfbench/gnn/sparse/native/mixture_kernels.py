"""From a CRF layer's input to the weights of its update, and back. Edge arrays are (edges, 1)."""

import numpy as np
from numpy import ndarray

from crfbench.gnn.sparse.native.arithmetic import exp, largest, maximum, total
from crfbench.gnn.sparse.native.edge_kernels import Span
from crfbench.gnn.sparse.native.simd import Tile, fill, load, load_over, source_of, store
from crfbench.jit import kernel

_EDGES = (True,) * 16  # a row's edges lie side by side in the lanes


@kernel
def stretch(tile: Tile, length: float, shortest: float, x: ndarray, factors: ndarray, out: ndarray) -> None:
    """out[i] = factors[i] · x[i], which is `length` long, or 0 if x[i] is under `shortest`."""
    number, width = x.dtype.type, x.shape[1]
    for row in range(len(x)):
        norm = np.sqrt(_row_dot(tile, x, x, row))
        factor = factors[row, 0] = number(0) if norm < number(shortest) else number(length) / norm
        for column in range(0, width, len(tile)):
            left = width - column
            store(out, row, column, left, fill(factor, tile) * load(x, row, column, left, tile))


@kernel
def stretch_slopes(
    tile: Tile, length: float, factors: ndarray, out: ndarray, by_out: ndarray, by_x: ndarray
) -> float:
    """Add to the slope of `x`, and return that of log `length`."""
    number, width, by_log_length = out.dtype.type, out.shape[1], 0.0
    for row in range(len(out)):
        along = _row_dot(tile, by_out, out, row)
        by_log_length += along
        factor, radial = fill(factors[row, 0], tile), fill(along * number(length**-2), tile)
        for column in range(0, width, len(tile)):
            left = width - column
            across = load(by_out, row, column, left, tile) - radial * load(out, row, column, left, tile)
            store(by_x, row, column, left, load(by_x, row, column, left, tile) + factor * across)
    return by_log_length


@kernel
def _row_dot(tile: Tile, a: ndarray, b: ndarray, row: int) -> float:
    products = fill(a.dtype.type(0), tile)
    for column in range(0, a.shape[1], len(tile)):
        left = a.shape[1] - column
        products = products + load(a, row, column, left, tile) * load(b, row, column, left, tile)
    return total(products)


@kernel
def score_slopes(
    starts: ndarray, sources: ndarray, tile: Tile,
    own: ndarray, keys: ndarray, by_scores: ndarray, by_own: ndarray, by_keys: ndarray,
) -> None:  # fmt: skip
    """Add to the slopes of the two sides of scores[ij] = own[i] · keys[j]. `by_own` may be `by_keys`."""
    for column in range(0, keys.shape[1], len(tile)):
        left = keys.shape[1] - column
        for row in range(len(starts) - 1):
            query, running = load(own, row, column, left, tile), fill(keys.dtype.type(0), tile)
            for edge in range(starts[row], starts[row + 1]):
                slope = fill(by_scores[edge, 0], tile)
                running = running + slope * source_of(keys, sources, edge, column, left, tile)
                held = source_of(by_keys, sources, edge, column, left, tile)
                store(by_keys, sources[edge], column, left, held + slope * query)
            store(by_own, row, column, left, load(by_own, row, column, left, tile) + running)


@kernel
def mix(
    rows: Span,
    starts: ndarray,
    normalised: bool,
    log_odds: float,
    scores: ndarray,
    shares: ndarray,
    gate: ndarray,
) -> None:
    """shares[ij] = softmax_j(scores[ij]), and gate[i] = sigmoid(log_odds + log Σ_j exp(scores[ij])).

    If `normalised`, that sum counts as 1 for a row with any edge.
    """
    number = scores.dtype.type
    lowest, one = fill(number(-np.inf), _EDGES), number(1)
    even = one / (one + np.exp(number(-log_odds)))
    for row in range(*rows):
        begin, end = np.int64(starts[row]), np.int64(starts[row + 1])
        peaks, sums = lowest, fill(number(0), _EDGES)
        for edge in range(begin, end, len(_EDGES)):
            peaks = maximum(peaks, load_over(scores, edge, 0, end - edge, lowest))
        peak = largest(peaks)
        for edge in range(begin, end, len(_EDGES)):
            sums = sums + exp(load_over(scores, edge, 0, end - edge, lowest) - fill(peak, _EDGES))
        inverse = one / total(sums)
        for edge in range(begin, end, len(_EDGES)):
            powers = exp(load_over(scores, edge, 0, end - edge, lowest) - fill(peak, _EDGES))
            store(shares, edge, 0, end - edge, fill(inverse, _EDGES) * powers)
        if begin == end:
            gate[row, 0] = 0
        else:
            gate[row, 0] = even if normalised else one / (one + inverse * np.exp(number(-log_odds) - peak))


@kernel
def mix_slopes(
    starts: ndarray, normalised: bool,
    shares: ndarray, gate: ndarray, by_shares: ndarray, by_gate: ndarray, by_scores: ndarray,
) -> float:  # fmt: skip
    """Write the slope of `scores`, and return that of `log_odds`."""
    number, by_log_odds = shares.dtype.type, 0.0
    for row in range(len(gate)):
        begin, end = np.int64(starts[row]), np.int64(starts[row + 1])
        by_logit = by_gate[row, 0] * gate[row, 0] * (number(1) - gate[row, 0])
        by_log_odds += by_logit
        mean = fill(number(0), _EDGES)
        for edge in range(begin, end, len(_EDGES)):
            left = end - edge
            mean = mean + load(shares, edge, 0, left, _EDGES) * load(by_shares, edge, 0, left, _EDGES)
        common = fill((number(0) if normalised else by_logit) - total(mean), _EDGES)
        for edge in range(begin, end, len(_EDGES)):
            left = end - edge
            slope = load(by_shares, edge, 0, left, _EDGES) + common
            store(by_scores, edge, 0, left, load(shares, edge, 0, left, _EDGES) * slope)
    return by_log_odds
