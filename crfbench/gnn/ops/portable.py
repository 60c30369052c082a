"""The backend for any device: the operations of `ops` in plain torch, whose autograd gives the gradients."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from crfbench.gnn.ops.pattern import MIN_LOG_SIGMA, MIN_NORM, Coupling, Pattern

elu = functional.elu_
matmul = torch.mm


def aggregate(pattern: Pattern, weights: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    heads = weights.shape[1]
    if heads == 1:  # An embedding bag builds no edges × channels array.
        sums = functional.embedding_bag(
            pattern.sources.long(), x, pattern.indptr[:-1], mode="sum", per_sample_weights=weights[:, 0]
        )
    else:
        messages = x[pattern.sources].unflatten(1, (heads, -1)) * weights[:, :, None]
        sums = _row_sums(pattern, messages.flatten(1))
    return sums if bias is None else sums + bias


def attend(
    pattern: Pattern, node_scores: Tensor, x: Tensor, negative_slope: float, mask: Tensor | None
) -> Tensor:
    as_target, as_source = node_scores.chunk(2, dim=1)
    scores = functional.leaky_relu(as_target[pattern.targets] + as_source[pattern.sources], negative_slope)
    attention, _ = _softmax(pattern, scores)
    if mask is not None:
        attention = attention * mask
    return aggregate(pattern, attention, x, None)


def crf_weights(pattern: Pattern, x: Tensor, coupling: Coupling) -> tuple[Tensor, Tensor]:
    log_g = _similarities(pattern, x, coupling)
    if coupling.offsets is not None:
        log_g = log_g + coupling.offsets
    shares, log_sums = _softmax(pattern, log_g)
    if coupling.normalised:
        log_sums = torch.zeros_like(log_sums)
    gate = torch.sigmoid(log_sums + (coupling.log_beta - coupling.log_alpha))
    has_neighbours = pattern.degrees[:, None] > 0
    return shares, gate * has_neighbours


def mean_field(steps: Sequence[Pattern], shares: Tensor, gate: Tensor, x: Tensor) -> Tensor:
    h = x
    for step in steps:
        neighbour_mean = aggregate(step, shares[: step.edges], h, None)
        h = torch.lerp(x[: step.rows], neighbour_mean, gate[: step.rows])
    return h


def smooth(steps: Sequence[Pattern], x: Tensor, coupling: Coupling) -> Tensor:
    shares, gate = crf_weights(steps[0], x, coupling)
    return mean_field(steps, shares, gate, x)


def dropout(x: Tensor, rate: float, seed: int) -> Tensor:
    generator = torch.Generator(x.device).manual_seed(seed)
    kept = torch.rand(x.shape, generator=generator, device=x.device) >= rate
    return x * kept / (1 - rate)


def sparse_dropout(pattern: Pattern, values: Tensor, rate: float, seed: int) -> tuple[Pattern, Tensor]:
    return pattern, dropout(values, rate, seed)


def dropout_matmul(x: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
    return dropout(x, rate, seed) @ weight


def adam_step(
    lr: float, decay: float, step: int, grad: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, values: Tensor
) -> None:
    adam(
        params=[values],
        grads=[grad.flatten()],
        exp_avgs=[exp_avg],
        exp_avg_sqs=[exp_avg_sq],
        max_exp_avg_sqs=[],
        state_steps=[torch.tensor(step - 1.0)],
        lr=lr,
        weight_decay=decay,
        beta1=0.9,
        beta2=0.999,
        eps=1e-8,
        amsgrad=False,
        maximize=False,
    )


def _similarities(pattern: Pattern, x: Tensor, coupling: Coupling) -> Tensor:
    if coupling.log_sigma is not None:
        norms = x.norm(dim=1, keepdim=True)
        sigma = coupling.log_sigma.clamp_min(MIN_LOG_SIGMA).exp()
        unit_rows = x * (norms >= MIN_NORM) / norms.clamp_min(MIN_NORM)
        queries = keys = unit_rows / sigma
    elif coupling.query is not None and coupling.key is not None:
        with torch.autocast(x.device.type, enabled=False):
            queries = x @ (coupling.query @ coupling.key.T)
        keys = x
    else:
        return x.new_zeros(pattern.edges, 1)
    return (queries[pattern.targets] * keys[pattern.sources]).sum(1, keepdim=True)


def _softmax(pattern: Pattern, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The softmax over each row's edges, and each row's log Σ exp, which is −∞ if it has no edge."""
    maxima = scores.new_full((pattern.rows, scores.shape[1]), -torch.inf)
    maxima.scatter_reduce_(0, pattern.targets[:, None].expand_as(scores), scores.detach(), "amax")
    exps = (scores - maxima[pattern.targets]).exp()
    sums = _row_sums(pattern, exps)
    return exps / sums[pattern.targets], maxima + sums.log()


def _row_sums(pattern: Pattern, values: Tensor) -> Tensor:
    return values.new_zeros(pattern.rows, values.shape[1]).index_add(0, pattern.targets, values)
