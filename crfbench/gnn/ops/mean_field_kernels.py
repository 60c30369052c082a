"""The native `ops.mean_field` and `ops.smooth`. Each step, forward or backward, is one walk over the edges."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray
from torch import Tensor

from crfbench.gnn.ops.calling import Operation, Span, arrays, empty, first_order, over_rows, zeros, zeros_like
from crfbench.gnn.ops.crf_kernels import save_weights, saved_weights, weights_backward, weights_forward
from crfbench.gnn.ops.pattern import Coupling, Pattern
from crfbench.gnn.ops.simd import ONE_LANE, Tile, broadcast, load, load_source, store, sum_groups, tile_for
from crfbench.support.jit import kernel


class MeanFieldSteps(Operation):
    @staticmethod
    def forward(ctx: Any, steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor) -> Tensor:
        weights_need_grad = shares.requires_grad or gate.requires_grad
        h, states = _steps_forward(steps, shares, gate, x, weights_need_grad)
        ctx.steps = steps
        ctx.save_for_backward(shares, gate, x, *states)
        return h

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        shares, gate, x, *states = ctx.saved_tensors
        grad_shares, grad_gate, grad_x = _steps_backward(ctx.steps, shares, gate, x, states, grad)
        return None, grad_shares, grad_gate, grad_x


class Smooth(Operation):
    """The weights and the steps as one operation, which spares a small graph much of autograd's overhead."""

    @staticmethod
    def forward(ctx: Any, steps: Sequence[Pattern], x: Tensor, *coupling_fields: Any) -> Tensor:
        coupling = Coupling(*coupling_fields)
        weights = weights_forward(steps[0], x, coupling)
        h, states = _steps_forward(steps, weights.shares, weights.gate, x, any(ctx.needs_input_grad))
        ctx.steps = steps
        save_weights(ctx, x, coupling, weights, *states)
        return h

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        steps = ctx.steps
        x, coupling, weights, states = saved_weights(ctx)
        grad_shares, grad_gate, grad_x = _steps_backward(steps, weights.shares, weights.gate, x, states, grad)
        grad_coupling = weights_backward(steps[0], x, coupling, weights, grad_shares, grad_gate, grad_x)
        return None, grad_x, *grad_coupling


def _steps_forward(
    steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor, weights_need_grad: bool
) -> tuple[Tensor, list[Tensor]]:
    """The last h, and the h that each step read. Only the gradients of `shares` and `gate` need those."""
    inputs = arrays(shares, gate, x)
    tile = tile_for(x.shape[1])
    states = []
    h = x
    for step in steps:
        if weights_need_grad:
            states.append(h)
        updated = empty(x, step.rows, x.shape[1])
        over_rows(_step, step, *step.arrays, tile, *inputs, *arrays(h, updated))
        h = updated
    return h, states


def _steps_backward(
    steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor, states: list[Tensor], grad: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `shares`, `gate` and `x`. With no `states`, the first two stay 0."""
    grad_shares = zeros_like(shares)
    grad_gate = zeros_like(gate)
    grad_x = zeros_like(x)
    inputs = arrays(shares, gate, x)
    input_grads = arrays(grad_shares, grad_gate, grad_x)
    tile = tile_for(x.shape[1])
    weights_need_grad = bool(states)
    for index in reversed(range(len(steps))):
        step = steps[index]
        h = states[index] if weights_need_grad else x  # The kernel then reads no h.
        grad_h = zeros(x, step.columns, x.shape[1]) if index else grad_x  # The first step's h is x.
        _step_backward(*step.arrays, tile, weights_need_grad, *inputs, *arrays(h, grad, grad_h), *input_grads)
        grad = grad_h
    return grad_shares, grad_gate, grad_x


@kernel
def _step(
    rows: Span, indptr: ndarray, sources: ndarray, tile: Tile,
    shares: ndarray, gate: ndarray, x: ndarray, h: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """out[i] = x[i] + gate[i] · (Σ_j shares[ij] · h[j] − x[i])"""
    for column in range(0, x.shape[1], len(tile)):
        count = x.shape[1] - column
        for row in range(*rows):
            neighbour_mean = broadcast(x.dtype.type(0), tile)
            for edge in range(indptr[row], indptr[row + 1]):
                share = broadcast(shares[edge, 0], tile)
                neighbour_mean = neighbour_mean + share * load_source(h, sources, edge, column, count, tile)
            x_i = load(x, row, column, count, tile)
            store(out, row, column, count, x_i + broadcast(gate[row, 0], tile) * (neighbour_mean - x_i))


@kernel
def _step_backward(
    indptr: ndarray, sources: ndarray, tile: Tile, weights_need_grad: bool,
    shares: ndarray, gate: ndarray, x: ndarray, h: ndarray,
    grad_out: ndarray, grad_h: ndarray, grad_shares: ndarray, grad_gate: ndarray, grad_x: ndarray,
) -> None:  # fmt: skip
    """Add to the gradients of `_step`'s inputs. `grad_h` and `grad_x` may be one array."""
    for column in range(0, x.shape[1], len(tile)):
        count = x.shape[1] - column
        for row in range(len(indptr) - 1):
            grad = load(grad_out, row, column, count, tile)
            grad_mean = broadcast(gate[row, 0], tile) * grad
            store(grad_x, row, column, count, load(grad_x, row, column, count, tile) + (grad - grad_mean))
            neighbour_mean = broadcast(x.dtype.type(0), tile)
            for edge in range(indptr[row], indptr[row + 1]):
                share = broadcast(shares[edge, 0], tile)
                grad_h_j = load_source(grad_h, sources, edge, column, count, tile)
                store(grad_h, sources[edge], column, count, grad_h_j + share * grad_mean)
                if weights_need_grad:
                    h_j = load_source(h, sources, edge, column, count, tile)
                    neighbour_mean = neighbour_mean + share * h_j
                    grad_share = sum_groups(grad_mean * h_j, ONE_LANE)
                    store(grad_shares, edge, 0, 1, load(grad_shares, edge, 0, 1, ONE_LANE) + grad_share)
            if weights_need_grad:
                x_i = load(x, row, column, count, tile)
                grad_gate_i = sum_groups(grad * (neighbour_mean - x_i), ONE_LANE)
                store(grad_gate, row, 0, 1, load(grad_gate, row, 0, 1, ONE_LANE) + grad_gate_i)
