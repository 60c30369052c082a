"""The kernels of `ops.mixture` in their order, forward and back.

Either similarity is own[i] · keys[j]. For the cosine, both are the rows of x at a length of 1 / σ.
For the other, they are x @ query @ keyᵀ and x.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from crfbench.gnn.sparse.coupling import SHORTEST_ROW, SMALLEST_LOG_SIGMA, Coupling
from crfbench.gnn.sparse.native import edge_kernels, mixture_kernels
from crfbench.gnn.sparse.native.buffers import empty, zeros
from crfbench.gnn.sparse.native.calling import arrays, over_rows
from crfbench.gnn.sparse.native.simd import ONE, tile_for
from crfbench.gnn.sparse.pattern import Pattern


class Mixed(NamedTuple):
    """The result, and what the similarity keeps for its backward pass, if anything.

    Attributes:
        factors: what the cosine multiplied each row of x by.
    """

    shares: Tensor
    gate: Tensor
    own: Any
    factors: Any


def mix(pattern: Pattern, x: Tensor, coupling: Coupling) -> Mixed:
    scores = zeros(x, pattern.edges, 1) if coupling.offsets is None else coupling.offsets.clone()
    tile, own, keys, factors = tile_for(x.shape[1]), None, x, None
    if coupling.log_sigma is not None:
        own = keys = empty(x, *x.shape)
        factors = empty(x, len(x), 1)
        mixture_kernels.stretch(tile, _length(coupling.log_sigma), SHORTEST_ROW, *arrays(x, factors, own))
    elif coupling.matrices:
        query, key = coupling.matrices
        own = _times(x[: pattern.rows], _times(query, key.T))
    if own is not None:
        over_rows(edge_kernels.dots, pattern, *pattern.arrays, ONE, tile, *arrays(own, keys, scores))
    shares, gate = empty(x, pattern.edges, 1), empty(x, pattern.rows, 1)
    settings = coupling.normalised, coupling.log_beta.item() - coupling.log_alpha.item()
    over_rows(mixture_kernels.mix, pattern, pattern.arrays[0], *settings, *arrays(scores, shares, gate))
    return Mixed(shares, gate, own, factors)


def mix_slopes(
    pattern: Pattern, x: Tensor, coupling: Coupling, mixed: Mixed, by_shares: Tensor, by_gate: Tensor, by_x: Tensor
) -> list[Tensor | None]:  # fmt: skip
    """Add to `by_x`, and give the slope of each field of `coupling`."""
    by_scores = empty(x, pattern.edges, 1)
    given = arrays(mixed.shares, mixed.gate, by_shares, by_gate, by_scores)
    by_log_odds = mixture_kernels.mix_slopes(pattern.arrays[0], coupling.normalised, *given)
    by = {"log_alpha": x.new_full((), -by_log_odds), "log_beta": x.new_full((), by_log_odds)}
    if coupling.offsets is not None:
        by["offsets"] = by_scores
    if coupling.log_sigma is not None:
        by["log_sigma"] = _cosine_slopes(pattern, coupling.log_sigma, mixed, by_scores, by_x)
    elif coupling.matrices:
        by["query"], by["key"] = _product_slopes(pattern, x, *coupling.matrices, mixed.own, by_scores, by_x)
    return [by.get(field) for field in Coupling._fields]


def _cosine_slopes(
    pattern: Pattern, log_sigma: Tensor, mixed: Mixed, by_scores: Tensor, by_x: Tensor
) -> Tensor:
    tile = tile_for(by_x.shape[1])
    own, by_own = arrays(mixed.own, zeros(by_x, *by_x.shape))
    mixture_kernels.score_slopes(*pattern.arrays, tile, own, own, by_scores.numpy(), by_own, by_own)
    given = mixed.factors.numpy(), own, by_own, by_x.numpy()
    by_log_length = mixture_kernels.stretch_slopes(tile, _length(log_sigma), *given)
    return by_x.new_full((), -by_log_length if log_sigma.item() >= SMALLEST_LOG_SIGMA else 0)


def _product_slopes(
    pattern: Pattern, x: Tensor, query: Tensor, key: Tensor, own: Tensor, by_scores: Tensor, by_x: Tensor
) -> tuple[Tensor, Tensor]:
    by_own, tile = zeros(own, *own.shape), tile_for(x.shape[1])
    mixture_kernels.score_slopes(*pattern.arrays, tile, *arrays(own, x, by_scores, by_own, by_x))
    by_x[: pattern.rows].addmm_(by_own, _times(key, query.T))
    by_form = _times(x[: pattern.rows].T, by_own)
    return _times(by_form, key), _times(by_form.T, query)


def _times(a: Tensor, b: Tensor) -> Tensor:
    """By torch, as NumPy's threads would fight torch's in a user's model. With `out`, autocast does not apply."""
    return torch.mm(a, b, out=empty(a, a.shape[0], b.shape[1]))


def _length(log_sigma: Tensor) -> float:
    """1 / σ, held to where its square and the inverse of that are finite."""
    return math.exp(-min(max(log_sigma.item(), SMALLEST_LOG_SIGMA), -2 * SMALLEST_LOG_SIGMA))
