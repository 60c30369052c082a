"""The native operations that sum over each node's edges: weighted aggregation, and GAT's attention.

No kernel builds an edges × channels array, and each writes into its last arguments. Node arrays are
(nodes, heads × channels) and edge arrays are (edges, heads), all C-ordered. `head_tile` holds one lane for
each of the heads that are computed at once, and `tile` holds their channels.

A kernel that takes a span of `rows` writes only to those rows and their edges, so spans may run side by side.
"""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from crfbench.gnn.ops.calling import Operation, Span, arrays, empty, first_order, over_rows, zeros, zeros_like
from crfbench.gnn.ops.pattern import Pattern
from crfbench.gnn.ops.simd import (
    Tile,
    broadcast,
    exp,
    load,
    load_source,
    maximum,
    repeat,
    store,
    sum_groups,
    tiles_for,
    where_positive,
)
from crfbench.support.jit import kernel


class Aggregate(Operation):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, weights: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
        heads = weights.shape[1]
        tiles = tiles_for(heads, x.shape[1] // heads)
        out = empty(x, pattern.rows, x.shape[1])
        weight_array, x_array = arrays(weights, x)
        bias_row = x_array[:0] if bias is None else bias.numpy()[None]
        over_rows(_gather, pattern, *pattern.arrays, *tiles, weight_array, x_array, bias_row, out.numpy())
        ctx.pattern = pattern
        ctx.tiles = tiles
        ctx.save_for_backward(weights, x if weights.requires_grad else None)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern = ctx.pattern
        weights, x = ctx.saved_tensors
        _, weights_need_grad, x_needs_grad, bias_needs_grad = ctx.needs_input_grad
        grad_weights = grad_x = grad_bias = None
        if weights_need_grad:
            grad_weights = zeros_like(weights)
            over_rows(edge_dots, pattern, *pattern.arrays, *ctx.tiles, *arrays(grad, x, grad_weights))
        if x_needs_grad:
            grad_x = zeros(grad, pattern.columns, grad.shape[1])
            _scatter(*pattern.arrays, *ctx.tiles, *arrays(weights, grad, grad_x))
        if bias_needs_grad:
            grad_bias = grad.sum(0)
        return None, grad_weights, grad_x, grad_bias


@kernel
def _gather(
    rows: Span, indptr: ndarray, sources: ndarray, head_tile: Tile, tile: Tile,
    weights: ndarray, x: ndarray, bias: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """out[i] = bias + Σ_j weights[ij] · x[j], where an empty `bias` counts as 0."""
    for head, column, count in _passes(weights.shape[1], x.shape[1], len(head_tile), len(tile)):
        initial = load(bias, 0, column, min(count, bias.size), tile)
        for row in range(*rows):
            total = initial
            for edge in range(indptr[row], indptr[row + 1]):
                weight = repeat(load(weights, edge, head, len(head_tile), head_tile), tile)
                total = total + weight * load_source(x, sources, edge, column, count, tile)
            store(out, row, column, count, total)


@kernel
def _scatter(
    indptr: ndarray, sources: ndarray, head_tile: Tile, tile: Tile, weights: ndarray, x: ndarray, out: ndarray
) -> None:
    """out[j] += Σ_i weights[ij] · x[i]"""
    for head, column, count in _passes(weights.shape[1], x.shape[1], len(head_tile), len(tile)):
        for row in range(len(indptr) - 1):
            x_i = load(x, row, column, count, tile)
            for edge in range(indptr[row], indptr[row + 1]):
                weight = repeat(load(weights, edge, head, len(head_tile), head_tile), tile)
                out_j = load_source(out, sources, edge, column, count, tile)
                store(out, sources[edge], column, count, out_j + weight * x_i)


@kernel
def edge_dots(
    rows: Span, indptr: ndarray, sources: ndarray, head_tile: Tile, tile: Tile,
    a: ndarray, b: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """out[ij] += a[i] · b[j], for each head."""
    lanes = len(head_tile)
    for head, column, count in _passes(out.shape[1], a.shape[1], lanes, len(tile)):
        for row in range(*rows):
            a_i = load(a, row, column, count, tile)
            for edge in range(indptr[row], indptr[row + 1]):
                b_j = load_source(b, sources, edge, column, count, tile)
                dots = sum_groups(a_i * b_j, head_tile)
                store(out, edge, head, lanes, load(out, edge, head, lanes, head_tile) + dots)


@kernel
def _passes(heads: int, width: int, heads_at_once: int, lanes: int) -> ndarray:
    """The passes over the graph that cover `width` columns, with `lanes` of them in each.

    Each row of the result holds a pass's first head, its first column, and the number of columns from there
    to the end of its heads.
    """
    group_width = width // heads * heads_at_once
    passes_per_group = (group_width + lanes - 1) // lanes
    passes = np.empty((heads // heads_at_once * passes_per_group, 3), np.int64)
    for index in range(len(passes)):
        group = index // passes_per_group
        offset = index % passes_per_group * lanes
        passes[index, 0] = group * heads_at_once
        passes[index, 1] = group * group_width + offset
        passes[index, 2] = group_width - offset
    return passes


class Attend(Operation):
    """It stores no attention weights. The backward pass works them out again from each row's max and sum."""

    @staticmethod
    def forward(
        ctx: Any, pattern: Pattern, node_scores: Tensor, x: Tensor, negative_slope: float, mask: Tensor | None
    ) -> Tensor:
        heads = node_scores.shape[1] // 2
        if mask is None:
            mask = x.new_empty(0, heads)
        maxima = empty(x, pattern.rows, heads)
        sums = empty(x, pattern.rows, heads)
        out = empty(x, pattern.rows, x.shape[1])
        constants = (*pattern.arrays, *tiles_for(heads, x.shape[1] // heads), negative_slope)
        tensors = (node_scores, x, mask, maxima, sums, out)
        over_rows(_attend, pattern, *constants, *arrays(*tensors))
        ctx.constants = constants
        ctx.save_for_backward(*tensors)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor, None, None]:
        tensors = ctx.saved_tensors
        node_scores, x = tensors[:2]
        grad_node_scores = zeros_like(node_scores)
        grad_x = zeros_like(x)
        _attend_backward(*ctx.constants, *arrays(*tensors, grad, grad_node_scores, grad_x))
        return None, grad_node_scores, grad_x, None, None


@kernel
def _attend(
    rows: Span, indptr: ndarray, sources: ndarray, head_tile: Tile, tile: Tile, negative_slope: float,
    node_scores: ndarray, x: ndarray, mask: ndarray, maxima: ndarray, sums: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """out[i] = Σ_j mask[ij] · exp(score[ij] − maxima[i]) / sums[i] · x[j]. Every row must have an edge.

    `node_scores` holds each node's part of a score as a target, and then as a source. `mask` is dropout's
    factor for each edge and head, and is empty if nothing is dropped.
    """
    real = x.dtype.type
    heads = maxima.shape[1]
    lanes = len(head_tile)
    slope = broadcast(real(negative_slope), head_tile)
    for head, column, count in _passes(heads, x.shape[1], lanes, len(tile)):
        for row in range(*rows):
            # The leaky ReLU is increasing, so the source with the largest part has the largest score.
            score_i = load(node_scores, row, head, lanes, head_tile)
            largest_j = broadcast(real(-np.inf), head_tile)
            for edge in range(indptr[row], indptr[row + 1]):
                score_j = load_source(node_scores, sources, edge, heads + head, lanes, head_tile)
                largest_j = maximum(largest_j, score_j)
            row_max = maximum(score_i + largest_j, slope * (score_i + largest_j))

            row_sum = broadcast(real(0), head_tile)
            total = broadcast(real(0), tile)
            for edge in range(indptr[row], indptr[row + 1]):
                score = score_i + load(node_scores, sources[edge], heads + head, lanes, head_tile)
                weight = exp(maximum(score, slope * score) - row_max)
                row_sum = row_sum + weight
                if len(mask):
                    weight = weight * load(mask, edge, head, lanes, head_tile)
                total = total + repeat(weight, tile) * load_source(x, sources, edge, column, count, tile)

            inverse_sum = broadcast(real(1), head_tile) / row_sum
            store(out, row, column, count, total * repeat(inverse_sum, tile))
            store(maxima, row, head, lanes, row_max)
            store(sums, row, head, lanes, row_sum)


@kernel
def _attend_backward(
    indptr: ndarray, sources: ndarray, head_tile: Tile, tile: Tile, negative_slope: float,
    node_scores: ndarray, x: ndarray, mask: ndarray, maxima: ndarray, sums: ndarray, out: ndarray,
    grad_out: ndarray, grad_node_scores: ndarray, grad_x: ndarray,
) -> None:  # fmt: skip
    """Add to the gradients of `_attend`'s inputs."""
    real = x.dtype.type
    heads = maxima.shape[1]
    lanes = len(head_tile)
    slope = broadcast(real(negative_slope), head_tile)
    one = broadcast(real(1), head_tile)
    for head, column, count in _passes(heads, x.shape[1], lanes, len(tile)):
        for row in range(len(indptr) - 1):
            score_i = load(node_scores, row, head, lanes, head_tile)
            row_max = load(maxima, row, head, lanes, head_tile)
            inverse_sum = one / load(sums, row, head, lanes, head_tile)
            grad_i = load(grad_out, row, column, count, tile)
            grad_dot_out = sum_groups(grad_i * load(out, row, column, count, tile), head_tile)
            grad_score_i = load(grad_node_scores, row, head, lanes, head_tile)
            for edge in range(indptr[row], indptr[row + 1]):
                source = sources[edge]
                score = score_i + load_source(node_scores, sources, edge, heads + head, lanes, head_tile)
                relu_derivative = where_positive(score, one, slope)
                attention = inverse_sum * exp(relu_derivative * score - row_max)
                masked = attention
                if len(mask):
                    masked = attention * load(mask, edge, head, lanes, head_tile)

                x_j = load_source(x, sources, edge, column, count, tile)
                grad_dot_x = sum_groups(grad_i * x_j, head_tile)
                grad_score = relu_derivative * (masked * grad_dot_x - attention * grad_dot_out)
                grad_score_i = grad_score_i + grad_score
                grad_score_j = load(grad_node_scores, source, heads + head, lanes, head_tile)
                store(grad_node_scores, source, heads + head, lanes, grad_score_j + grad_score)

                grad_x_j = load_source(grad_x, sources, edge, column, count, tile)
                store(grad_x, source, column, count, grad_x_j + repeat(masked, tile) * grad_i)
            store(grad_node_scores, row, head, lanes, grad_score_i)


def eliminate_zeros(pattern: Pattern, values: Tensor) -> tuple[Pattern, Tensor]:
    """The same sparse matrix without its entries of 0. It overwrites `values`."""
    kept = Pattern(torch.empty_like(pattern.indptr), torch.empty_like(pattern.sources), pattern.columns)
    count = _eliminate_zeros(*pattern.arrays, values.numpy().ravel(), *kept.arrays)
    return Pattern(kept.indptr, kept.sources[:count], pattern.columns), values[:count]


@kernel
def _eliminate_zeros(
    indptr: ndarray, sources: ndarray, values: ndarray, kept_indptr: ndarray, kept_sources: ndarray
) -> int:
    """Move the `values` that are not 0 to the front, write their pattern, and return their number."""
    count = np.uint64(0)
    kept_indptr[0] = count
    for row in range(len(indptr) - 1):
        for edge in range(indptr[row], indptr[row + 1]):
            # Every entry is written, and a 0 is overwritten by the next. That needs no branch.
            value = values[edge]
            kept_sources[count] = sources[edge]
            values[count] = value
            count += np.uint64(value != 0)
        kept_indptr[row + 1] = count
    return int(count)
