"""The layers that networks are stacked from, on a receptive field.

Each takes the rows within `depth + hops` of the scored nodes, and returns those within `depth`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from crfbench.gnn.crf import CRFLayer
from crfbench.gnn.features import Features
from crfbench.gnn.field import Edges, ReceptiveField
from crfbench.gnn.sparse import aggregate, attend, dropout, mean_field, product


class Layer(nn.Module):
    hops = 0


class Linear(Layer):
    """dropout(X)·W + b, with Glorot's starting weights."""

    def __init__(self, inputs: int, outputs: int, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def project(self, x: Tensor | Features) -> Tensor:
        if isinstance(x, Tensor):
            return product(dropout(x, self.rate, self.training), self.weight)
        return x.times(self.weight, self.rate if self.training else 0)

    def forward(self, x: Tensor | Features, field: ReceptiveField, depth: int) -> Tensor:
        return self.project(x).add_(self.bias)


class Convolution(Linear):
    """Kipf and Welling (2017), equation 2: D^-½ (A + I) D^-½ · dropout(X)·W + b."""

    hops = 1

    def forward(self, x: Tensor | Features, field: ReceptiveField, depth: int) -> Tensor:
        return spread(field.normalised(depth), self.project(x), self.bias)


class Attention(Linear):
    """Veličković et al. (2018), equations 3 to 6. Heads are concatenated, or else averaged.

    The edges' weights are not used.
    """

    hops = 1

    def __init__(self, inputs: int, channels: int, rate: float, heads: int, concatenate: bool) -> None:
        super().__init__(inputs, heads * channels, rate)
        self.heads, self.concatenate = heads, concatenate
        self.bias = nn.Parameter(torch.zeros(heads * channels if concatenate else channels))
        bound = math.sqrt(6 / (heads + channels))
        self.attention = nn.Parameter(torch.empty(heads * channels, 2, 1).uniform_(-bound, bound))
        self.head_of_channel = nn.Buffer(
            torch.eye(heads).repeat_interleave(channels, 0)[:, None], persistent=False
        )

    def forward(self, x: Tensor | Features, field: ReceptiveField, depth: int) -> Tensor:
        pattern, z = field.looped(depth).pattern, self.project(x)
        ends = product(z, (self.attention * self.head_of_channel).flatten(1))
        out = attend(pattern, ends, z, self.rate, self.training)
        if not self.concatenate and self.heads > 1:
            out = out.unflatten(1, (self.heads, -1)).mean(1)
        return out + self.bias


class FilterBank(Linear):
    """Several Glorot matrices side by side, whose filtered outputs are added up."""

    def __init__(self, inputs: int, outputs: int, rate: float, filters: int) -> None:
        super().__init__(inputs, outputs, rate)
        self.filters = filters
        others = [nn.init.xavier_uniform_(torch.empty(inputs, outputs)) for _ in range(filters - 1)]
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), *others], dim=1))


class Chebyshev(FilterBank):
    """Defferrard, Bresson and Vandergheynst (2016): Σ_k T_k(L − I) · dropout(X)·W_k + b, for k up to `order`.

    Clenshaw's recurrence sums from the highest term down, so only the narrow X·W_k ever cross an edge.
    """

    def __init__(self, inputs: int, outputs: int, rate: float, order: int) -> None:
        super().__init__(inputs, outputs, rate, order + 1)
        self.hops = order

    def forward(self, x: Tensor | Features, field: ReceptiveField, depth: int) -> Tensor:
        terms = self.project(x).chunk(self.filters, dim=1)
        sums = [terms[-1]]
        for k in reversed(range(self.hops)):
            edges = field.laplacian(depth + k)
            rows = edges.pattern.rows
            total = terms[k][:rows].add(spread(edges, sums[-1]), alpha=2 if k else 1)
            sums.append(total.sub_(sums[-2][:rows]) if len(sums) > 1 else total)
        return sums[-1].add_(self.bias)


class Mixture(FilterBank):
    """Monti et al. (2017): the mean of Σ_k w_k(u_ij) · dropout(X_j)·W_k + b over i and its neighbours j.

    Each w_k is a Gaussian with a diagonal covariance, and u_ij = tanh of an affine map of 1/√degree at
    the two ends. The mean is weighted as the edges are.
    """

    hops = 1

    def __init__(self, inputs: int, outputs: int, rate: float, kernels: int, coordinates: int) -> None:
        super().__init__(inputs, outputs, rate, kernels)
        self.chart = nn.Linear(2, coordinates)
        self.means = nn.Parameter(0.1 * torch.randn(kernels, coordinates))
        self.log_widths = nn.Parameter(torch.zeros(kernels, coordinates))

    def forward(self, x: Tensor | Features, field: ReceptiveField, depth: int) -> Tensor:
        closeness, precisions = field.closeness(depth), (-2 * self.log_widths).exp()
        u, pulls = self.chart(closeness).tanh_(), precisions * self.means
        # The square is expanded, so that no edges × kernels × coordinates array is built.
        exponents = product(u, pulls.T) - 0.5 * (product(u * u, precisions.T) + (pulls * self.means).sum(1))
        edges = field.averaging(depth).times(exponents.exp_())
        patches = spread(edges, self.project(x))
        return sum(patches.chunk(self.filters, dim=1), self.bias)


class Activation(Layer):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        return self.function(x)


class Smoothing(Layer):
    """A CRF layer, each of whose iterations takes one hop."""

    def __init__(self, crf: CRFLayer) -> None:
        super().__init__()
        self.crf, self.hops = crf, crf.iterations

    def steps(self, field: ReceptiveField, depth: int) -> list[Edges]:
        edges = field.looped if self.crf.self_loops else field.plain
        return [edges(depth + left) for left in reversed(range(self.hops))]

    def forward(self, x: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        return self.crf.smooth(x, self.steps(field, depth))


class PageRank(Layer):
    """Gasteiger, Bojchevski and Günnemann (2019), equation 4: Z ← (1 − teleport)·Â·Z + teleport·X."""

    def __init__(self, iterations: int, teleport: float) -> None:
        super().__init__()
        self.hops, self.teleport = iterations, teleport

    def forward(self, x: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        if not self.hops:
            return x
        steps = [field.normalised(depth + left) for left in reversed(range(self.hops))]
        gate = x.new_full((steps[0].pattern.rows, 1), 1 - self.teleport)
        return mean_field([step.pattern for step in steps], steps[0].entries, gate, x)


class InitialResiduals(Layer):
    """Chen et al. (2020), equation 5, `count` times: H ← relu(((1 − α)·Â·dropout(H) + α·X)·((1 − β)·I + β·W)).

    α is `teleport`, and at layer l, β = log(`theta` / l + 1).
    """

    def __init__(self, channels: int, count: int, rate: float, teleport: float, theta: float) -> None:
        super().__init__()
        self.hops, self.rate, self.teleport, self.theta = count, rate, teleport, theta
        bound = math.sqrt(3 / channels)
        self.mixing = nn.Parameter(torch.empty(count, channels, channels).uniform_(-bound, bound))

    def forward(self, x: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        h, identity = x, torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
        for layer, weight in enumerate(self.mixing, start=1):
            edges = field.normalised(depth + self.hops - layer)
            mixed = spread(edges, dropout(h, self.rate, self.training)).lerp_(
                x[: edges.pattern.rows], self.teleport
            )
            h = product(mixed, identity.lerp(weight, math.log(self.theta / layer + 1))).relu_()
        return h


def spread(edges: Edges, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return aggregate(edges.pattern, edges.entries, x, bias)
