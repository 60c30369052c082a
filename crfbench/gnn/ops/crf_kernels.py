"""The native `ops.crf_weights`: from a CRF layer's input to the weights of its update, and back.

Either similarity is a dot product, queries[i] · keys[j]. For the cosine, both are the rows of x, rescaled
to a norm of 1 / σ. For the bilinear one, they are x @ query @ keyᵀ and x. Edge arrays are (edges, 1).
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from crfbench.gnn.ops.calling import (
    Operation,
    Span,
    arrays,
    empty,
    empty_like,
    first_order,
    over_rows,
    zeros,
    zeros_like,
)
from crfbench.gnn.ops.edge_kernels import edge_dots
from crfbench.gnn.ops.pattern import MIN_LOG_SIGMA, MIN_NORM, Coupling, Pattern
from crfbench.gnn.ops.simd import (
    ONE_LANE,
    Tile,
    broadcast,
    exp,
    load,
    load_padded,
    load_source,
    maximum,
    reduce_max,
    reduce_sum,
    store,
    tile_for,
)
from crfbench.support.jit import kernel

_EDGE_TILE = tile_for(16)  # A row's edges lie side by side in its lanes.


class UpdateWeights(NamedTuple):
    """`shares` and `gate`, with what the similarity needs for its backward pass.

    Attributes:
        queries: the left side of the similarity's dot product, or None if there is no similarity.
        row_scales: for the cosine, what each row of x was multiplied by.
    """

    shares: Tensor
    gate: Tensor
    queries: Tensor | None
    row_scales: Tensor | None


class CRFWeights(Operation):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, x: Tensor, *coupling_fields: Any) -> tuple[Tensor, Tensor]:
        coupling = Coupling(*coupling_fields)
        weights = weights_forward(pattern, x, coupling)
        ctx.pattern = pattern
        save_weights(ctx, x, coupling, weights)
        return weights.shares, weights.gate

    @staticmethod
    @first_order
    def backward(ctx: Any, grad_shares: Tensor, grad_gate: Tensor) -> tuple[Tensor | None, ...]:
        x, coupling, weights, _ = saved_weights(ctx)
        grad_x = zeros_like(x)
        grad_coupling = weights_backward(ctx.pattern, x, coupling, weights, grad_shares, grad_gate, grad_x)
        return None, grad_x, *grad_coupling


def save_weights(ctx: Any, x: Tensor, coupling: Coupling, weights: UpdateWeights, *others: Tensor) -> None:
    """Save these for the backward pass. Autograd takes one flat list of tensors."""
    *coupling_tensors, normalised = coupling
    ctx.normalised = normalised
    ctx.save_for_backward(x, *coupling_tensors, *weights, *others)


def saved_weights(ctx: Any) -> tuple[Tensor, Coupling, UpdateWeights, list[Tensor]]:
    """What `save_weights` was given."""
    x, log_alpha, log_beta, log_sigma, query, key, offsets, *rest = ctx.saved_tensors
    shares, gate, queries, row_scales, *others = rest
    coupling = Coupling(log_alpha, log_beta, log_sigma, query, key, offsets, ctx.normalised)
    return x, coupling, UpdateWeights(shares, gate, queries, row_scales), others


def weights_forward(pattern: Pattern, x: Tensor, coupling: Coupling) -> UpdateWeights:
    log_g = zeros(x, pattern.edges, 1) if coupling.offsets is None else coupling.offsets.clone()
    tile = tile_for(x.shape[1])
    queries = row_scales = None
    keys = x
    if coupling.log_sigma is not None:
        queries = keys = empty_like(x)
        row_scales = empty(x, len(x), 1)
        _rescale_rows(tile, _inverse_sigma(coupling.log_sigma), MIN_NORM, *arrays(x, row_scales, queries))
    elif coupling.query is not None and coupling.key is not None:
        form = _torch_matmul(coupling.query, coupling.key.T)
        queries = _torch_matmul(x[: pattern.rows], form)
    if queries is not None:
        over_rows(edge_dots, pattern, *pattern.arrays, ONE_LANE, tile, *arrays(queries, keys, log_g))

    shares = empty(x, pattern.edges, 1)
    gate = empty(x, pattern.rows, 1)
    log_odds = coupling.log_beta.item() - coupling.log_alpha.item()
    indptr, _ = pattern.arrays
    over_rows(_softmax_and_gate, pattern, indptr, coupling.normalised, log_odds, *arrays(log_g, shares, gate))
    return UpdateWeights(shares, gate, queries, row_scales)


def weights_backward(
    pattern: Pattern, x: Tensor, coupling: Coupling, weights: UpdateWeights,
    grad_shares: Tensor, grad_gate: Tensor, grad_x: Tensor,
) -> list[Tensor | None]:  # fmt: skip
    """Add to `grad_x`, and return the gradient of each field of `coupling`."""
    indptr, _ = pattern.arrays
    grad_log_g = empty(x, pattern.edges, 1)
    grad_log_odds = _softmax_and_gate_backward(
        indptr, coupling.normalised, *arrays(weights.shares, weights.gate, grad_shares, grad_gate, grad_log_g)
    )
    grads = {"log_alpha": x.new_full((), -grad_log_odds), "log_beta": x.new_full((), grad_log_odds)}
    if coupling.offsets is not None:
        grads["offsets"] = grad_log_g
    if coupling.log_sigma is not None:
        grads["log_sigma"] = _cosine_backward(pattern, coupling.log_sigma, weights, grad_log_g, grad_x)
    elif coupling.query is not None and coupling.key is not None:
        grad_form = _bilinear_backward(pattern, x, coupling.query, coupling.key, weights, grad_log_g, grad_x)
        grads["query"] = _torch_matmul(grad_form, coupling.key)
        grads["key"] = _torch_matmul(grad_form.T, coupling.query)
    return [grads.get(field) for field in Coupling._fields]


def _cosine_backward(
    pattern: Pattern, log_sigma: Tensor, weights: UpdateWeights, grad_log_g: Tensor, grad_x: Tensor
) -> Tensor:
    """Add to `grad_x`, and return the gradient of log σ."""
    assert weights.queries is not None
    assert weights.row_scales is not None
    tile = tile_for(grad_x.shape[1])
    scaled, grad_scaled = arrays(weights.queries, zeros_like(grad_x))
    _dots_backward(*pattern.arrays, tile, scaled, scaled, grad_log_g.numpy(), grad_scaled, grad_scaled)
    grad_log_norm = _rescale_rows_backward(
        tile, _inverse_sigma(log_sigma), weights.row_scales.numpy(), scaled, grad_scaled, grad_x.numpy()
    )
    is_clamped = log_sigma.item() < MIN_LOG_SIGMA
    return grad_x.new_full((), 0 if is_clamped else -grad_log_norm)


def _bilinear_backward(
    pattern: Pattern, x: Tensor, query: Tensor, key: Tensor, weights: UpdateWeights,
    grad_log_g: Tensor, grad_x: Tensor,
) -> Tensor:  # fmt: skip
    """Add to `grad_x`, and return the gradient of the bilinear form query @ keyᵀ."""
    assert weights.queries is not None
    tile = tile_for(x.shape[1])
    grad_queries = zeros_like(weights.queries)
    _dots_backward(*pattern.arrays, tile, *arrays(weights.queries, x, grad_log_g, grad_queries, grad_x))
    grad_x[: pattern.rows].addmm_(grad_queries, _torch_matmul(key, query.T))
    return _torch_matmul(x[: pattern.rows].T, grad_queries)


def _torch_matmul(a: Tensor, b: Tensor) -> Tensor:
    """NumPy's threads would compete with torch's in a user's model. With `out`, autocast does not apply."""
    return torch.mm(a, b, out=empty(a, a.shape[0], b.shape[1]))


def _inverse_sigma(log_sigma: Tensor) -> float:
    """1 / σ, clamped so that its square and the inverse of that are finite."""
    clamped = min(max(log_sigma.item(), MIN_LOG_SIGMA), -2 * MIN_LOG_SIGMA)
    return math.exp(-clamped)


@kernel
def _rescale_rows(
    tile: Tile, norm: float, min_norm: float, x: ndarray, scales: ndarray, out: ndarray
) -> None:
    """out[i] = scales[i] · x[i], whose norm is `norm`. It is 0 where the norm of x[i] is under `min_norm`."""
    real = x.dtype.type
    width = x.shape[1]
    for row in range(len(x)):
        row_norm = np.sqrt(_row_dot(tile, x, x, row))
        scale = real(0) if row_norm < real(min_norm) else real(norm) / row_norm
        scales[row, 0] = scale
        for column in range(0, width, len(tile)):
            count = width - column
            store(out, row, column, count, broadcast(scale, tile) * load(x, row, column, count, tile))


@kernel
def _rescale_rows_backward(
    tile: Tile, norm: float, scales: ndarray, out: ndarray, grad_out: ndarray, grad_x: ndarray
) -> float:
    """Add to `grad_x`, and return the gradient of log `norm`."""
    real = out.dtype.type
    width = out.shape[1]
    grad_log_norm = 0.0
    for row in range(len(out)):
        grad_dot_out = _row_dot(tile, grad_out, out, row)
        grad_log_norm += grad_dot_out
        scale = broadcast(scales[row, 0], tile)
        projection = broadcast(grad_dot_out * real(norm**-2), tile)
        for column in range(0, width, len(tile)):
            count = width - column
            grad = load(grad_out, row, column, count, tile)
            tangential = grad - projection * load(out, row, column, count, tile)
            store(grad_x, row, column, count, load(grad_x, row, column, count, tile) + scale * tangential)
    return grad_log_norm


@kernel
def _row_dot(tile: Tile, a: ndarray, b: ndarray, row: int) -> float:
    products = broadcast(a.dtype.type(0), tile)
    for column in range(0, a.shape[1], len(tile)):
        count = a.shape[1] - column
        products = products + load(a, row, column, count, tile) * load(b, row, column, count, tile)
    return reduce_sum(products)


@kernel
def _dots_backward(
    indptr: ndarray, sources: ndarray, tile: Tile,
    queries: ndarray, keys: ndarray, grad_dots: ndarray, grad_queries: ndarray, grad_keys: ndarray,
) -> None:  # fmt: skip
    """Add to the gradients of both sides of dots[ij] = queries[i] · keys[j]. They may be one array."""
    for column in range(0, keys.shape[1], len(tile)):
        count = keys.shape[1] - column
        for row in range(len(indptr) - 1):
            query = load(queries, row, column, count, tile)
            grad_query = broadcast(keys.dtype.type(0), tile)
            for edge in range(indptr[row], indptr[row + 1]):
                grad = broadcast(grad_dots[edge, 0], tile)
                grad_query = grad_query + grad * load_source(keys, sources, edge, column, count, tile)
                grad_key = load_source(grad_keys, sources, edge, column, count, tile)
                store(grad_keys, sources[edge], column, count, grad_key + grad * query)
            store(grad_queries, row, column, count, load(grad_queries, row, column, count, tile) + grad_query)


@kernel
def _softmax_and_gate(
    rows: Span, indptr: ndarray, normalised: bool, log_odds: float,
    log_g: ndarray, shares: ndarray, gate: ndarray,
) -> None:  # fmt: skip
    """shares[ij] = softmax_j(log_g[ij]), and gate[i] = sigmoid(log_odds + log Σ_j g[ij]).

    If `normalised`, that sum counts as 1 for a row with any edge.
    """
    real = log_g.dtype.type
    one = real(1)
    minus_infinity = broadcast(real(-np.inf), _EDGE_TILE)
    normalised_gate = one / (one + np.exp(real(-log_odds)))
    for row in range(*rows):
        start = np.int64(indptr[row])
        stop = np.int64(indptr[row + 1])

        maxima = minus_infinity
        for edge in range(start, stop, len(_EDGE_TILE)):
            maxima = maximum(maxima, load_padded(log_g, edge, 0, stop - edge, minus_infinity))
        row_max = reduce_max(maxima)
        shift = broadcast(row_max, _EDGE_TILE)

        sums = broadcast(real(0), _EDGE_TILE)
        for edge in range(start, stop, len(_EDGE_TILE)):
            sums = sums + exp(load_padded(log_g, edge, 0, stop - edge, minus_infinity) - shift)
        inverse_sum = one / reduce_sum(sums)

        for edge in range(start, stop, len(_EDGE_TILE)):
            exps = exp(load_padded(log_g, edge, 0, stop - edge, minus_infinity) - shift)
            store(shares, edge, 0, stop - edge, broadcast(inverse_sum, _EDGE_TILE) * exps)

        if start == stop:
            gate[row, 0] = 0
        else:
            gate[row, 0] = (
                normalised_gate
                if normalised
                else one / (one + inverse_sum * np.exp(real(-log_odds) - row_max))
            )


@kernel
def _softmax_and_gate_backward(
    indptr: ndarray, normalised: bool, shares: ndarray, gate: ndarray,
    grad_shares: ndarray, grad_gate: ndarray, grad_log_g: ndarray,
) -> float:  # fmt: skip
    """Write `grad_log_g`, and return the gradient of `log_odds`."""
    real = shares.dtype.type
    grad_log_odds = 0.0
    for row in range(len(gate)):
        start = np.int64(indptr[row])
        stop = np.int64(indptr[row + 1])
        grad_logit = grad_gate[row, 0] * gate[row, 0] * (real(1) - gate[row, 0])
        grad_log_odds += grad_logit

        products = broadcast(real(0), _EDGE_TILE)
        for edge in range(start, stop, len(_EDGE_TILE)):
            count = stop - edge
            share = load(shares, edge, 0, count, _EDGE_TILE)
            products = products + share * load(grad_shares, edge, 0, count, _EDGE_TILE)
        grad_log_sum = real(0) if normalised else grad_logit
        row_term = broadcast(grad_log_sum - reduce_sum(products), _EDGE_TILE)

        for edge in range(start, stop, len(_EDGE_TILE)):
            count = stop - edge
            grad = load(grad_shares, edge, 0, count, _EDGE_TILE) + row_term
            store(grad_log_g, edge, 0, count, load(shares, edge, 0, count, _EDGE_TILE) * grad)
    return grad_log_odds
