"""The layers that networks are stacked from, on a receptive field.

Each takes the rows within `depth + hops` of the scored nodes, and returns those within `depth`.
Saved models hold the names of the parameters, so renaming one needs a migration.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from crfbench.gnn import ops
from crfbench.gnn.crf import CRFLayer, smooth
from crfbench.gnn.ops.pattern import Edges
from crfbench.gnn.receptive_field import NodeFeatures, ReceptiveField


class Layer(nn.Module):
    """A module with `forward(x, field, depth)`.

    Attributes:
        hops: how far it passes information along the edges.
    """

    hops = 0

    def own_weight_decays(self) -> dict[nn.Parameter, float]:
        """The L2 penalty on each matrix that does not follow the network's `weight_decay`."""
        return {}


class Dense(Layer):
    """dropout(X)·W + b, with Glorot's starting weights."""

    def __init__(self, in_channels: int, out_channels: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = nn.Parameter(_glorot(in_channels, out_channels))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    @property
    def in_channels(self) -> int:
        return len(self.weight)

    @property
    def out_channels(self) -> int:
        return len(self.bias)

    def project(self, x: Tensor | NodeFeatures) -> Tensor:
        """dropout(X)·W"""
        if isinstance(x, Tensor):
            return ops.matmul(ops.dropout(x, self.dropout, self.training), self.weight)
        return x.matmul(self.weight, self.dropout if self.training else 0)

    def forward(self, x: Tensor | NodeFeatures, field: ReceptiveField, depth: int) -> Tensor:
        return self.project(x).add_(self.bias)


class GraphConvolution(Dense):
    """Kipf and Welling (2017), equation 2: D^-½ (A + I) D^-½ · dropout(X)·W + b."""

    hops = 1

    def forward(self, x: Tensor | NodeFeatures, field: ReceptiveField, depth: int) -> Tensor:
        return propagate(field.symmetric_normalised(depth), self.project(x), self.bias)


class GraphAttention(Dense):
    """Veličković et al. (2018), equations 3 to 6. Heads are concatenated, or else averaged.

    The edges' weights are not used.

    Attributes:
        attention: (heads × channels, 2, 1), each head's vector a, for a node as a target and as a source.
    """

    hops = 1

    def __init__(
        self, in_channels: int, channels: int, dropout: float, heads: int, concatenate: bool
    ) -> None:
        super().__init__(in_channels, heads * channels, dropout)
        self.heads = heads
        self.concatenate = concatenate
        self.bias = nn.Parameter(torch.zeros(heads * channels if concatenate else channels))
        bound = math.sqrt(6 / (heads + channels))
        self.attention = nn.Parameter(torch.empty(heads * channels, 2, 1).uniform_(-bound, bound))
        one_hot_heads = torch.eye(heads).repeat_interleave(channels, dim=0)
        self.head_of_channel = nn.Buffer(one_hot_heads[:, None], persistent=False)

    def forward(self, x: Tensor | NodeFeatures, field: ReceptiveField, depth: int) -> Tensor:
        pattern = field.with_self_loops(depth).pattern
        z = self.project(x)
        # With the heads' vectors as the blocks of one matrix, one product gives all their scores.
        block_diagonal = (self.attention * self.head_of_channel).flatten(1)
        node_scores = ops.matmul(z, block_diagonal)
        out = ops.attend(pattern, node_scores, z, self.dropout, self.training)
        if not self.concatenate and self.heads > 1:
            out = out.unflatten(1, (self.heads, -1)).mean(1)
        return out + self.bias


class FilterBank(Dense):
    """A layer with one matrix W_k for each of several filters. `weight` holds them side by side."""

    def __init__(self, in_channels: int, out_channels: int, dropout: float, filters: int) -> None:
        super().__init__(in_channels, out_channels, dropout)
        self.filters = filters
        others = [_glorot(in_channels, out_channels) for _ in range(filters - 1)]
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), *others], dim=1))


class ChebyshevConvolution(FilterBank):
    """Defferrard, Bresson and Vandergheynst (2016): Σ_k T_k(L − I) · dropout(X)·W_k + b, for k up to `order`.

    Clenshaw's recurrence sums from the highest term down, so only the narrow X·W_k ever cross an edge.
    """

    def __init__(self, in_channels: int, out_channels: int, dropout: float, order: int) -> None:
        super().__init__(in_channels, out_channels, dropout, filters=order + 1)
        self.hops = order

    def forward(self, x: Tensor | NodeFeatures, field: ReceptiveField, depth: int) -> Tensor:
        terms = self.project(x).chunk(self.filters, dim=1)
        sums = [terms[-1]]
        for k in reversed(range(self.hops)):
            laplacian = field.scaled_laplacian(depth + k)
            rows = laplacian.pattern.rows
            total = terms[k][:rows].add(propagate(laplacian, sums[-1]), alpha=2 if k else 1)
            if len(sums) > 1:
                total.sub_(sums[-2][:rows])
            sums.append(total)
        return sums[-1].add_(self.bias)


class GaussianMixtureConvolution(FilterBank):
    """Monti et al. (2017): the mean of Σ_k w_k(u_ij) · dropout(X_j)·W_k + b over i and its neighbours j.

    Each w_k is a Gaussian with a diagonal covariance. The mean is weighted as the edges are.

    Attributes:
        chart: the affine map whose tanh takes 1/√degree at an edge's two ends to its pseudo-coordinates u.
    """

    hops = 1

    def __init__(
        self, in_channels: int, out_channels: int, dropout: float, kernels: int, coordinates: int
    ) -> None:
        super().__init__(in_channels, out_channels, dropout, filters=kernels)
        self.chart = nn.Linear(2, coordinates)
        self.means = nn.Parameter(0.1 * torch.randn(kernels, coordinates))
        self.log_widths = nn.Parameter(torch.zeros(kernels, coordinates))

    def forward(self, x: Tensor | NodeFeatures, field: ReceptiveField, depth: int) -> Tensor:
        precisions = (-2 * self.log_widths).exp()
        u = self.chart(field.degree_coordinates(depth)).tanh_()
        # The square (u − mean)² is expanded, so that no edges × kernels × coordinates array is built.
        scaled_means = precisions * self.means
        linear = ops.matmul(u, scaled_means.T)
        quadratic = ops.matmul(u * u, precisions.T)
        constant = (scaled_means * self.means).sum(1)
        gaussians = (linear - 0.5 * (quadratic + constant)).exp_()
        edges = field.row_normalised(depth).scaled_by(gaussians)
        filtered = propagate(edges, self.project(x))
        return sum(filtered.chunk(self.filters, dim=1), self.bias)


class Activation(Layer):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        return self.function(x)


class CRFSmoothing(Layer):
    """A `CRFLayer` on a receptive field. Each of its iterations takes one hop.

    `similarity_decay` is the L2 penalty on the matrices of its similarity, if that has any.
    """

    def __init__(self, crf: CRFLayer, similarity_decay: float = 0.0) -> None:
        super().__init__()
        self.crf = crf
        self.hops = crf.iterations
        self.similarity_decay = similarity_decay

    def own_weight_decays(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.crf.parameters(), self.similarity_decay)

    def steps(self, field: ReceptiveField, depth: int) -> list[Edges]:
        """The edges of each iteration."""
        edges = field.with_self_loops if self.crf.self_loops else field.edges
        return [edges(depth + remaining) for remaining in reversed(range(self.hops))]

    def forward(self, x: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        return smooth(self.crf, x, self.steps(field, depth))


class PageRank(Layer):
    """Gasteiger, Bojchevski and Günnemann (2019), equation 4: Z ← (1 − teleport)·Â·Z + teleport·X."""

    def __init__(self, iterations: int, teleport: float) -> None:
        super().__init__()
        self.hops = iterations
        self.teleport = teleport

    def forward(self, x: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        if not self.hops:
            return x
        steps = [field.symmetric_normalised(depth + remaining) for remaining in reversed(range(self.hops))]
        gate = x.new_full((steps[0].pattern.rows, 1), 1 - self.teleport)
        return ops.mean_field([step.pattern for step in steps], steps[0].values, gate, x)


class InitialResiduals(Layer):
    """Chen et al. (2020), equation 5, `count` times: H ← relu(((1 − α)·Â·dropout(H) + α·X)·((1 − β)·I + β·W)).

    α is `teleport`, and at layer l, β = log(`theta` / l + 1).

    Attributes:
        mixing: (count, channels, channels), each layer's W. Their L2 penalty is `mixing_decay`.
    """

    def __init__(
        self, channels: int, count: int, dropout: float, teleport: float, theta: float, mixing_decay: float
    ) -> None:
        super().__init__()
        self.hops = count
        self.dropout = dropout
        self.teleport = teleport
        self.theta = theta
        self.mixing_decay = mixing_decay
        bound = math.sqrt(3 / channels)
        self.mixing = nn.Parameter(torch.empty(count, channels, channels).uniform_(-bound, bound))

    def own_weight_decays(self) -> dict[nn.Parameter, float]:
        return {self.mixing: self.mixing_decay}

    def forward(self, x: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        identity = torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
        h = x
        for layer, weight in enumerate(self.mixing, start=1):
            edges = field.symmetric_normalised(depth + self.hops - layer)
            h = propagate(edges, ops.dropout(h, self.dropout, self.training))
            h = h.lerp_(x[: edges.pattern.rows], self.teleport)
            beta = math.log(self.theta / layer + 1)
            h = ops.matmul(h, identity.lerp(weight, beta)).relu_()
        return h


def propagate(edges: Edges, x: Tensor, bias: Tensor | None = None) -> Tensor:
    """The sparse matrix of `edges` times `x`, plus `bias`."""
    return ops.aggregate(edges.pattern, edges.values, x, bias)


def _glorot(in_channels: int, out_channels: int) -> Tensor:
    return nn.init.xavier_uniform_(torch.empty(in_channels, out_channels))
