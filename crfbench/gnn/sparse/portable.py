"""The backend for every other device: the operations of `ops` in plain torch, whose autograd does the rest."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam as torch_adam

from crfbench.gnn.sparse.coupling import SHORTEST_ROW, SMALLEST_LOG_SIGMA, Coupling
from crfbench.gnn.sparse.pattern import Pattern

elu = functional.elu_
product = torch.mm


def aggregate(pattern: Pattern, weights: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    if weights.shape[1] == 1:  # which builds no edges × channels array
        sums = functional.embedding_bag(
            pattern.sources.long(), x, pattern.starts[:-1], mode="sum", per_sample_weights=weights[:, 0]
        )
    else:
        messages = x[pattern.sources].unflatten(1, (weights.shape[1], -1)) * weights[:, :, None]
        sums = _row_sums(pattern, messages.flatten(1))
    return sums if bias is None else sums + bias


def attend(pattern: Pattern, ends: Tensor, z: Tensor, leak: float, keep: Tensor | None) -> Tensor:
    as_target, as_source = ends.chunk(2, dim=1)
    scores = functional.leaky_relu(as_target[pattern.targets] + as_source[pattern.sources], leak)
    shares, _ = _softmax(pattern, scores)
    return aggregate(pattern, shares if keep is None else shares * keep, z, None)


def mixture(pattern: Pattern, x: Tensor, coupling: Coupling) -> tuple[Tensor, Tensor]:
    scores = _similarities(pattern, x, coupling)
    shares, log_sums = _softmax(pattern, scores if coupling.offsets is None else scores + coupling.offsets)
    log_sums = torch.zeros_like(log_sums) if coupling.normalised else log_sums
    return shares, torch.sigmoid(log_sums + (coupling.log_beta - coupling.log_alpha)) * (pattern.degrees > 0)[
        :, None
    ]


def mean_field(steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor) -> Tensor:
    h = x
    for step in steps:
        h = torch.lerp(x[: step.rows], aggregate(step, shares[: step.edges], h, None), gate[: step.rows])
    return h


def smooth(steps: Sequence[Pattern], x: Tensor, coupling: Coupling) -> Tensor:
    return mean_field(steps, *mixture(steps[0], x, coupling), x)


def dropout(x: Tensor, rate: float, seed: int) -> Tensor:
    generator = torch.Generator(x.device).manual_seed(seed)
    return x * (torch.rand(x.shape, generator=generator, device=x.device) >= rate) / (1 - rate)


def drop_edges(pattern: Pattern, values: Tensor, rate: float, seed: int) -> tuple[Pattern, Tensor]:
    return pattern, dropout(values, rate, seed)


def dropped_product(x: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
    return dropout(x, rate, seed) @ weight


def adam(
    lr: float, decay: float, step: int, slope: Tensor, means: Tensor, squares: Tensor, values: Tensor
) -> None:
    torch_adam(
        [values], [slope.flatten()], [means], [squares], [], [torch.tensor(step - 1.0)],
        lr=lr, weight_decay=decay, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
    )  # fmt: skip


def _similarities(pattern: Pattern, x: Tensor, coupling: Coupling) -> Tensor:
    if coupling.log_sigma is not None:
        lengths, sigma = x.norm(dim=1, keepdim=True), coupling.log_sigma.clamp_min(SMALLEST_LOG_SIGMA).exp()
        own = keys = x * (lengths >= SHORTEST_ROW) / lengths.clamp_min(SHORTEST_ROW) / sigma
    elif coupling.matrices:
        query, key = coupling.matrices
        with torch.autocast(x.device.type, enabled=False):
            own, keys = x @ (query @ key.T), x
    else:
        return x.new_zeros(pattern.edges, 1)
    return (own[pattern.targets] * keys[pattern.sources]).sum(1, keepdim=True)


def _softmax(pattern: Pattern, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Over each row's edges, with the row's log Σ exp, which is −∞ if it has none."""
    peaks = scores.new_full((pattern.rows, scores.shape[1]), -torch.inf)
    peaks.scatter_reduce_(0, pattern.targets[:, None].expand_as(scores), scores.detach(), "amax")
    powers = (scores - peaks[pattern.targets]).exp()
    sums = _row_sums(pattern, powers)
    return powers / sums[pattern.targets], peaks + sums.log()


def _row_sums(pattern: Pattern, values: Tensor) -> Tensor:
    return values.new_zeros(pattern.rows, values.shape[1]).index_add(0, pattern.targets, values)
