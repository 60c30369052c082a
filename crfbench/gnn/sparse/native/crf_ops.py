"""The CRF layer's two halves, alone and as one operation, which spares a small graph much of autograd's cost."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from torch import Tensor

from crfbench.gnn.sparse.coupling import Coupling
from crfbench.gnn.sparse.native import field_kernels
from crfbench.gnn.sparse.native.buffers import empty, zeros
from crfbench.gnn.sparse.native.calling import Operation, arrays, first_order, over_rows
from crfbench.gnn.sparse.native.mixing import Mixed, mix, mix_slopes
from crfbench.gnn.sparse.native.simd import tile_for
from crfbench.gnn.sparse.pattern import Pattern


class Mixture(Operation):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, x: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
        coupling = Coupling(*fields)
        mixed = mix(pattern, x, coupling)
        ctx.pattern = pattern
        _keep(ctx, x, coupling, mixed)
        return mixed.shares, mixed.gate

    @staticmethod
    @first_order
    def backward(ctx: Any, by_shares: Tensor, by_gate: Tensor) -> tuple[Tensor | None, ...]:
        x, coupling, mixed, _ = _kept(ctx)
        by_x = zeros(x, *x.shape)
        return None, by_x, *mix_slopes(ctx.pattern, x, coupling, mixed, by_shares, by_gate, by_x)


class MeanField(Operation):
    @staticmethod
    def forward(ctx: Any, steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor) -> Tensor:
        h, states = _relax(steps, shares, gate, x, learning=shares.requires_grad or gate.requires_grad)
        ctx.steps = steps
        ctx.save_for_backward(shares, gate, x, *states)
        return h

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        shares, gate, x, *states = ctx.saved_tensors
        return None, *_relax_slopes(ctx.steps, shares, gate, x, states, slope)


class Smooth(Operation):
    @staticmethod
    def forward(ctx: Any, steps: Sequence[Pattern], x: Tensor, *fields: Any) -> Tensor:
        coupling = Coupling(*fields)
        mixed = mix(steps[0], x, coupling)
        h, states = _relax(steps, mixed.shares, mixed.gate, x, learning=any(ctx.needs_input_grad))
        ctx.steps = steps
        _keep(ctx, x, coupling, mixed, *states)
        return h

    @staticmethod
    @first_order
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        x, coupling, mixed, states = _kept(ctx)
        by_shares, by_gate, by_x = _relax_slopes(ctx.steps, mixed.shares, mixed.gate, x, states, slope)
        return None, by_x, *mix_slopes(ctx.steps[0], x, coupling, mixed, by_shares, by_gate, by_x)


def _keep(ctx: Any, x: Tensor, coupling: Coupling, mixed: Mixed, *states: Tensor) -> None:
    *tensors, ctx.normalised = coupling
    ctx.save_for_backward(x, *tensors, *mixed, *states)


def _kept(ctx: Any) -> tuple[Tensor, Coupling, Mixed, list[Tensor]]:
    saved = iter(ctx.saved_tensors)
    x, coupling = next(saved), Coupling._make([*islice(saved, len(Coupling._fields) - 1), ctx.normalised])
    return x, coupling, Mixed._make(islice(saved, len(Mixed._fields))), list(saved)


def _relax(
    steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor, learning: bool
) -> tuple[Tensor, list[Tensor]]:
    """The last h, and if `shares` and `gate` will need their slopes, the h that each step read."""
    fixed, tile = arrays(shares, gate, x), tile_for(x.shape[1])
    h, states = x, []
    for step in steps:
        states += [h] if learning else []
        before, h = h, empty(x, step.rows, x.shape[1])
        over_rows(field_kernels.relax, step, *step.arrays, tile, *fixed, *arrays(before, h))
    return h, states


def _relax_slopes(
    steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor, states: list[Tensor], slope: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    by_shares, by_gate, by_x = (zeros(each, *each.shape) for each in (shares, gate, x))
    fixed, totals, tile = arrays(shares, gate, x), arrays(by_shares, by_gate, by_x), tile_for(x.shape[1])
    for number, step in reversed(list(enumerate(steps))):
        by_h = zeros(x, step.columns, x.shape[1]) if number else by_x
        given = *fixed, *arrays(states[number] if states else x, slope), *totals, *arrays(by_h)
        field_kernels.relax_slopes(*step.arrays, tile, bool(states), *given)
        slope = by_h
    return by_shares, by_gate, by_x
