"""The operations over edges, each as its kernels and its backward pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from crfbench.gnn.sparse.native import attention_kernels, edge_kernels, field_kernels
from crfbench.gnn.sparse.native.calling import Operation, arrays, empty, multiply, over_rows, zeros
from crfbench.gnn.sparse.native.simd import tile_for, tiles_for
from crfbench.gnn.sparse.pattern import Pattern


class Aggregate(Operation):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, weights: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(weights, x if weights.requires_grad else None)
        return _gather(pattern, weights, x, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (weights, x), (_, needs_weights, needs_x, needs_bias) = ctx.saved_tensors, ctx.needs_input_grad
        by_weights = _dots(ctx.pattern, slope, x, weights.shape[1]) if needs_weights else None
        by_x = _scatter(ctx.pattern, weights, slope) if needs_x else None
        return None, by_weights, by_x, slope.sum(0) if needs_bias else None


class EdgeDot(Operation):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, x: Tensor, form: Tensor | None) -> Tensor:
        own = x if form is None else multiply(x[: pattern.rows], form)
        ctx.pattern = pattern
        ctx.save_for_backward(x, form, own)
        return _dots(pattern, own, x, 1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slope: Tensor) -> tuple[None, Tensor, Tensor | None]:
        (x, form, own), pattern = ctx.saved_tensors, ctx.pattern
        by_own, by_x = _gather(pattern, slope, x, None), _scatter(pattern, slope, own)
        by_x[: pattern.rows].add_(by_own if form is None else multiply(by_own, form.T))
        return None, by_x, None if form is None else multiply(x[: pattern.rows].T, by_own)


class EdgeSoftmax(Operation):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, scores: Tensor) -> tuple[Tensor, Tensor]:
        shares, peaks, sums = (empty(scores, rows, 1) for rows in (pattern.edges, pattern.rows, pattern.rows))
        over_rows(edge_kernels.softmax, pattern, pattern.arrays[0], *arrays(scores, shares, peaks, sums))
        ctx.pattern = pattern
        ctx.save_for_backward(shares)
        return shares, peaks.add_(sums.log_())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_share: Tensor, by_log_sum: Tensor) -> tuple[None, Tensor]:
        pattern, by_score = ctx.pattern, empty(by_share, *by_share.shape)
        given = arrays(*ctx.saved_tensors, by_share, by_log_sum, by_score)
        over_rows(edge_kernels.softmax_slopes, pattern, pattern.arrays[0], *given)
        return None, by_score


class MeanField(Operation):
    @staticmethod
    def forward(ctx: Any, steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor) -> Tensor:
        fixed, tile = arrays(shares, gate, x), tile_for(x.shape[1])
        learning = shares.requires_grad or gate.requires_grad
        h, states = x, []
        for step in steps:
            states += [h] if learning else []
            before, h = h, empty(x, step.rows, x.shape[1])
            over_rows(field_kernels.relax, step, *step.arrays, tile, *fixed, *arrays(before, h))
        ctx.steps = steps
        ctx.save_for_backward(shares, gate, x, *states)
        return h

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, slope: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        shares, gate, x, *states = ctx.saved_tensors
        totals = [zeros(each, *each.shape) for each in (shares, gate, x)]
        for number, step in reversed(list(enumerate(ctx.steps))):
            by_h = zeros(x, step.columns, x.shape[1]) if number else totals[2]
            tensors = shares, gate, x, states[number] if states else x, slope, *totals, by_h
            (starts, sources), tile = step.arrays, tile_for(x.shape[1])
            field_kernels.relax_slopes(starts, sources, tile, bool(states), *arrays(*tensors))
            slope = by_h
        return None, totals[0], totals[1], totals[2]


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
    @once_differentiable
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
