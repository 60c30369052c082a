"""GAT's attention, and its backward pass. The weights are worked out again there, and never stored.

`ends` is (nodes, 2 × heads): each node's part of a score as a target, and then as a source. `keep` is
dropout's factor for each edge and head, and is empty if nothing is dropped.
"""

import numpy as np
from numpy import ndarray

from crfbench.gnn.sparse.native.arithmetic import by_sign, exp, maximum
from crfbench.gnn.sparse.native.edge_kernels import Span, sweeps
from crfbench.gnn.sparse.native.simd import Tile, fill, fold, load, repeat, source_of, store
from crfbench.jit import kernel


@kernel
def attend(
    rows: Span, starts: ndarray, sources: ndarray, group: Tile, tile: Tile, leak: float,
    ends: ndarray, z: ndarray, keep: ndarray, peaks: ndarray, sums: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """out[i] = Σ_j keep[ij] · exp(score[ij] − peaks[i]) / sums[i] · z[j]. Every row must have an edge."""
    number, heads, lanes = z.dtype.type, peaks.shape[1], len(group)
    leaking = fill(number(leak), group)
    for head, column, left in sweeps(heads, z.shape[1], lanes, len(tile)):
        for row in range(*rows):
            own, peak = load(ends, row, head, lanes, group), fill(number(-np.inf), group)
            for edge in range(starts[row], starts[row + 1]):
                peak = maximum(peak, source_of(ends, sources, edge, heads + head, lanes, group))
            peak = maximum(own + peak, leaking * (own + peak))
            total, running = fill(number(0), group), fill(number(0), tile)
            for edge in range(starts[row], starts[row + 1]):
                score = own + load(ends, sources[edge], heads + head, lanes, group)
                power = exp(maximum(score, leaking * score) - peak)
                total = total + power
                if len(keep):
                    power = power * load(keep, edge, head, lanes, group)
                running = running + repeat(power, tile) * source_of(z, sources, edge, column, left, tile)
            store(out, row, column, left, running * repeat(fill(number(1), group) / total, tile))
            store(peaks, row, head, lanes, peak)
            store(sums, row, head, lanes, total)


@kernel
def attend_slopes(
    starts: ndarray, sources: ndarray, group: Tile, tile: Tile, leak: float, ends: ndarray, z: ndarray,
    keep: ndarray, peaks: ndarray, sums: ndarray, out: ndarray, by_out: ndarray, by_ends: ndarray, by_z: ndarray,
) -> None:  # fmt: skip
    """Add to the slopes of `attend`'s inputs."""
    number, heads, lanes = z.dtype.type, peaks.shape[1], len(group)
    leaking, one = fill(number(leak), group), fill(number(1), group)
    for head, column, left in sweeps(heads, z.shape[1], lanes, len(tile)):
        for row in range(len(starts) - 1):
            own, peak = load(ends, row, head, lanes, group), load(peaks, row, head, lanes, group)
            scale, slope = one / load(sums, row, head, lanes, group), load(by_out, row, column, left, tile)
            common = fold(slope * load(out, row, column, left, tile), group)
            by_own = load(by_ends, row, head, lanes, group)
            for edge in range(starts[row], starts[row + 1]):
                source = sources[edge]
                score = own + source_of(ends, sources, edge, heads + head, lanes, group)
                bend = by_sign(score, one, leaking)
                share = kept = scale * exp(bend * score - peak)
                if len(keep):
                    kept = share * load(keep, edge, head, lanes, group)
                agreement = fold(slope * source_of(z, sources, edge, column, left, tile), group)
                by_score = bend * (kept * agreement - share * common)
                by_own = by_own + by_score
                held = load(by_ends, source, heads + head, lanes, group)
                store(by_ends, source, heads + head, lanes, held + by_score)
                sent = source_of(by_z, sources, edge, column, left, tile) + repeat(kept, tile) * slope
                store(by_z, source, column, left, sent)
            store(by_ends, row, head, lanes, by_own)
