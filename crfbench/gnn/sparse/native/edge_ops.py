"""The operations over edges, each as its kernels and its backward pass."""

from typing import Any

import torch
from torch import Tensor

from crfbench.gnn.sparse.native import attention_kernels, edge_kernels
from crfbench.gnn.sparse.native.buffers import empty, zeros
from crfbench.gnn.sparse.native.calling import Operation, arrays, first_order, over_rows
from crfbench.gnn.sparse.native.simd import tiles_for
from crfbench.gnn.sparse.pattern import Pattern


class Aggregate(Operation):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, weights: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(weights, x if weights.requires_grad else None)
        return _gather(pattern, weights, x, bias)

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (weights, x), (_, needs_weights, needs_x, needs_bias) = ctx.saved_tensors, ctx.needs_input_grad
        by_weights = _dots(ctx.pattern, slope, x, weights.shape[1]) if needs_weights else None
        by_x = _scatter(ctx.pattern, weights, slope) if needs_x else None
        return None, by_weights, by_x, slope.sum(0) if needs_bias else None


class Attend(Operation):
    @staticmethod
    def forward(
        ctx: Any, pattern: Pattern, ends: Tensor, z: Tensor, leak: float, keep: Tensor | None
    ) -> Tensor:
        heads = ends.shape[1] // 2
        peaks, sums, out = (empty(z, pattern.rows, width) for width in (heads, heads, z.shape[1]))
        tensors = ends, z, z.new_empty(0, heads) if keep is None else keep, peaks, sums, out
        ctx.layout = *pattern.arrays, *tiles_for(heads, z.shape[1] // heads), leak
        over_rows(attention_kernels.attend, pattern, *ctx.layout, *arrays(*tensors))
        ctx.save_for_backward(*tensors)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[None, Tensor, Tensor, None, None]:
        tensors = ctx.saved_tensors
        by_ends, by_z = (zeros(each, *each.shape) for each in tensors[:2])
        attention_kernels.attend_slopes(*ctx.layout, *arrays(*tensors, slope, by_ends, by_z))
        return None, by_ends, by_z, None, None


def without_zeros(pattern: Pattern, values: Tensor) -> tuple[Pattern, Tensor]:
    """`values` is closed up in place."""
    kept = Pattern(torch.empty_like(pattern.starts), torch.empty_like(pattern.sources), pattern.columns)
    count = edge_kernels.thin(*pattern.arrays, values.numpy().ravel(), *kept.arrays)
    return Pattern(kept.starts, kept.sources[:count], pattern.columns), values[:count]


def _gather(pattern: Pattern, weights: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    out = empty(x, pattern.rows, x.shape[1])
    by_edge, by_node, into = arrays(weights, x, out)
    start = by_node[:0] if bias is None else bias.numpy()[None]
    tiles = tiles_for(weights.shape[1], x.shape[1] // weights.shape[1])
    over_rows(edge_kernels.gather, pattern, *pattern.arrays, *tiles, by_edge, by_node, start, into)
    return out


def _scatter(pattern: Pattern, weights: Tensor, x: Tensor) -> Tensor:
    out, heads = zeros(x, pattern.columns, x.shape[1]), weights.shape[1]
    edge_kernels.scatter(*pattern.arrays, *tiles_for(heads, x.shape[1] // heads), *arrays(weights, x, out))
    return out


def _dots(pattern: Pattern, a: Tensor, b: Tensor, heads: int) -> Tensor:
    out, tiles = zeros(a, pattern.edges, heads), tiles_for(heads, a.shape[1] // heads)
    over_rows(edge_kernels.dots, pattern, *pattern.arrays, *tiles, *arrays(a, b, out))
    return out
