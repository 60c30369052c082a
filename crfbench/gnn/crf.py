"""The CRF layer."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from crfbench.errors import UserError, unknown
from crfbench.gnn.edge_index import SortedEdges, plain_edge_index
from crfbench.gnn.field import Edges
from crfbench.gnn.sparse import SMALLEST_LOG_SIGMA, Coupling, Pattern, mixture, smooth

_SIMILARITIES = ("gaussian", "nn", "uniform")
_LOG_OF_ZERO = -1e30


class CRFLayer(nn.Module):
    """The CRF layer of Gao, Pei and Huang, "Conditional Random Field Enhanced Graph Convolutional
    Neural Networks" (KDD 2019).

    From its input B it starts at H = B and repeats equation 14, with j over the neighbours of i:

        H_i ← (α·B_i + β·Σ_j g_ij·H_j) / (α + β·Σ_j g_ij)

    Args:
        channels: the width of the input and of the output.
        similarity: g, computed once from B. An edge's weight multiplies it.
            "gaussian" (15): exp(cos(B_i, B_j) / σ²), with σ learned. The cosine with a zero row is 0.
            "nn" (16, 17): the softmax over i's neighbours of (W_θ·B_i)·(W_β·B_j).
            "uniform": 1 / degree, a control that learns no similarity.
        iterations: how often the update is made, K.
        alpha, beta, sigma: their starting values.
        learn_weights: whether α and β are learned.
        self_loops: whether each node is one of its own neighbours.
        residual: whether the output is H + B (20).

    Shapes:
        x: (nodes, channels).
        edge_index: (2, edges), from the source j in the first row to the target i in the second.
        edge_weight: (edges,), not negative; optional. An added self-loop weighs 1.
        output: (nodes, channels).
    """

    log_alpha: Tensor
    log_beta: Tensor

    def __init__(
        self,
        channels: int,
        similarity: str = "gaussian",
        iterations: int = 2,
        alpha: float = 1.0,
        beta: float = 1.0,
        sigma: float = 1.0,
        learn_weights: bool = True,
        self_loops: bool = True,
        residual: bool = False,
    ) -> None:
        super().__init__()
        if similarity not in _SIMILARITIES:
            raise unknown("similarity", similarity, _SIMILARITIES)
        if channels < 1 or iterations < 0:
            raise UserError(
                f"channels must be 1 or more and iterations 0 or more, not {channels} and {iterations}."
            )
        self._starts = {"alpha": alpha, "beta": beta, "sigma": sigma}
        for name, value in self._starts.items():
            if not 0 < value < math.inf:
                raise UserError(f"{name} must be positive and finite, not {value}.")
        self.channels, self.similarity, self.iterations = channels, similarity, iterations
        self.self_loops, self.residual = self_loops, residual
        for name in ("log_alpha", "log_beta"):
            setattr(self, name, (nn.Parameter if learn_weights else nn.Buffer)(torch.empty(())))
        if similarity == "gaussian":
            self.log_sigma = nn.Parameter(torch.empty(()))
        if similarity == "nn":
            self.query = nn.Parameter(torch.empty(channels, channels))
            self.key = nn.Parameter(torch.empty(channels, channels))
        self._sorted: SortedEdges | None = None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for name, value in self._starts.items():
            if hasattr(self, f"log_{name}"):
                nn.init.constant_(getattr(self, f"log_{name}"), math.log(value))
        if self.similarity == "nn":
            nn.init.xavier_uniform_(self.query)
            nn.init.xavier_uniform_(self.key)

    @property
    def alpha(self) -> Tensor:
        return self.log_alpha.exp()

    @property
    def beta(self) -> Tensor:
        return self.log_beta.exp()

    @property
    def sigma(self) -> Tensor | None:
        return self.log_sigma.clamp_min(SMALLEST_LOG_SIGMA).exp() if self.similarity == "gaussian" else None

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        if x.dim() != 2 or x.shape[1] != self.channels or not x.is_floating_point():
            found = f"{x.dtype} of shape {tuple(x.shape)}"
            raise UserError(f"x must hold floats in shape (nodes, {self.channels}), not {found}.")
        graph = plain_edge_index(edge_index), len(x), self.self_loops
        known = self._sorted
        if known is None or not known.describes(*graph):
            known = self._sorted = SortedEdges.of(*graph)
        dtype = torch.promote_types(x.dtype, torch.float32)
        edges = known.weighted(None if edge_weight is None else edge_weight.to(dtype))
        if edges.weights is not None and edges.weights.requires_grad:
            edges = Edges(edges.pattern, self._off_zero(edges.weights))
        return self.smooth(x.to(dtype), [edges] * self.iterations).to(x.dtype)

    def smooth(self, x: Tensor, steps: Sequence[Edges]) -> Tensor:
        """Equation 14 once over each of `steps`, of which each is a leading part of the one before."""
        h = smooth([step.pattern for step in steps], x, self._coupling(x, steps[0])) if steps else x
        return h + x[: len(h)] if self.residual else h

    def shares(self, x: Tensor, pattern: Pattern) -> Tensor:
        """g over its sum at each node, with no regard to the edges' weights."""
        return mixture(pattern, x, self._coupling(x, Edges(pattern, None)))[0]

    def _off_zero(self, weights: Tensor) -> Tensor:
        """A weight of 0 has no logarithm, and so no slope. One too small to show beside the largest g has both."""
        log_largest = 0.0 if self.sigma is None else self.sigma.item() ** -2
        least = torch.finfo(weights.dtype).eps ** 2 * math.exp(-log_largest)
        return torch.where(weights == 0, weights + least, weights)

    def _coupling(self, x: Tensor, edges: Edges) -> Coupling:
        """An edge's weight multiplies g after any softmax. Its count in a sample does so before."""
        logs = self.log_alpha, self.log_beta
        if self.similarity == "gaussian":
            return Coupling(*logs, self.log_sigma, offsets=_log_product(edges.weights, edges.counts))
        softmax = Coupling(*logs, offsets=_log_product(edges.counts), normalised=True)
        if self.similarity == "nn":
            softmax = softmax._replace(query=self.query.to(x.dtype), key=self.key.to(x.dtype))
        if edges.weights is None:
            return softmax
        g, _ = mixture(edges.pattern, x, softmax)
        return Coupling(*logs, offsets=_log_product(g, edges.weights))

    @torch.no_grad()
    def describe(self, x: Tensor, edges: Edges) -> dict[str, float]:
        """The learned values, and two means over nodes that show a layer which has switched itself off.

        `pull` is the share of an update that comes from other nodes. `g_nonuniform` is the total
        variation between a node's g and equal weights.
        """
        pattern = edges.pattern
        shares, gate = mixture(pattern, x, self._coupling(x, edges))
        from_others = shares[:, 0] * gate[pattern.targets, 0] * (pattern.targets != pattern.sources)
        unevenness = (self.shares(x, pattern)[:, 0] - 1 / pattern.degrees[pattern.targets]).abs() / 2
        values = {"alpha": self.alpha, "beta": self.beta, "sigma": self.sigma}
        means = {"pull": from_others.sum() / pattern.rows, "g_nonuniform": unevenness.sum() / pattern.rows}
        return {name: float(value) for name, value in (values | means).items() if value is not None}

    def extra_repr(self) -> str:
        return f"{self.channels}, similarity={self.similarity!r}, iterations={self.iterations}"


def _log_product(*columns: Tensor | None) -> Tensor | None:
    """Of those that are given, if any are. Its value and slope are finite at 0."""
    if not (given := [column for column in columns if column is not None]):
        return None
    product = reduce(torch.mul, given)
    absent = product == 0
    return product.masked_fill(absent, 1).log().masked_fill(absent, _LOG_OF_ZERO)
