"""The CRF layer, and how it reads PyG's `edge_index`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor, nn

from crfbench.errors import UserError, unknown
from crfbench.gnn import ops
from crfbench.gnn.ops.pattern import MIN_LOG_SIGMA, Coupling, Edges, Pattern

_SIMILARITIES = ("gaussian", "nn", "uniform")
_LOG_OF_ZERO = -1e30


class CRFLayer(nn.Module):
    """The CRF layer of Gao, Pei and Huang, "Conditional Random Field Enhanced Graph Convolutional
    Neural Networks" (KDD 2019).

    It draws each node's features towards those of its similar neighbours. From its input B it starts at
    H = B and repeats the paper's equation 14, with j over the neighbours of i:

        H_i ← (α·B_i + β·Σ_j g_ij·H_j) / (α + β·Σ_j g_ij)

    It is called as a PyG layer is: `layer(x, edge_index)` or `layer(x, edge_index, edge_weight)`. The graph
    may change between calls. It has first derivatives only.

    Args:
        channels: the width of the input and of the output, 1 or more.
        similarity: how g is computed, once, from B. An edge's weight multiplies it.
            "gaussian" (equation 15): exp(cos(B_i, B_j) / σ²), with σ learned. The cosine with a zero row is 0.
            "nn" (equations 16 and 17): the softmax over i's neighbours of (W_θ·B_i)·(W_β·B_j), with both
            matrices learned.
            "uniform": 1 / degree, a control that learns no similarity.
        iterations: the number of updates, K. It is 0 or more, and with 0, H is B.
        alpha: the starting value of α, the weight of a node's own input. It is positive.
        beta: the starting value of β, the weight of its neighbours. It is positive.
        sigma: the starting value of σ, the width of the "gaussian" similarity. It is positive.
        learn_weights: True to learn α and β, or False to keep them at their starting values.
        self_loops: True to count each node once among its own neighbours, or False to take the edges as given.
        residual: True to return H + B (equation 20), or False to return H.

    Attributes:
        alpha, beta: the current α and β, as tensors of shape ().
        sigma: the current σ, as a tensor of shape (). It is None unless the similarity is "gaussian".
        log_alpha, log_beta: what is stored of α and β: parameters, or buffers if `learn_weights` is False.
        log_sigma: the parameter behind σ, with the "gaussian" similarity only.
        query, key: the parameters W_θᵀ and W_βᵀ, each (channels, channels), with the "nn" similarity only.
        channels, similarity, iterations, self_loops, residual: as they were given.

    Shapes:
        x: (nodes, channels), floats.
        edge_index: (2, edges), integers. Each edge runs from j in the first row to i in the second.
        edge_weight: (edges,), not negative; optional. A self-loop that the layer adds weighs 1.
        output: (nodes, channels), of the type of `x`.

    Example:
        Nodes 0 and 1 are joined, so they move towards each other. Node 2 has no neighbour, and stays.

        >>> import torch
        >>> from crfbench import CRFLayer
        >>> x = torch.tensor([[4.0, 0.0], [0.0, 4.0], [1.0, 1.0]])
        >>> edge_index = torch.tensor([[0, 1], [1, 0]])
        >>> layer = CRFLayer(2, similarity="uniform", iterations=1)
        >>> layer(x, edge_index).detach()
        tensor([[3., 1.],
                [1., 3.],
                [1., 1.]])
        >>> layer.beta.item()
        1.0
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
        self._initial_values = {"alpha": alpha, "beta": beta, "sigma": sigma}
        for name, value in self._initial_values.items():
            if not 0 < value < math.inf:
                raise UserError(f"{name} must be positive and finite, not {value}.")

        self.channels = channels
        self.similarity = similarity
        self.iterations = iterations
        self.self_loops = self_loops
        self.residual = residual
        parameter_or_buffer = nn.Parameter if learn_weights else nn.Buffer
        self.log_alpha = parameter_or_buffer(torch.empty(()))
        self.log_beta = parameter_or_buffer(torch.empty(()))
        if similarity == "gaussian":
            self.log_sigma = nn.Parameter(torch.empty(()))
        if similarity == "nn":
            self.query = nn.Parameter(torch.empty(channels, channels))
            self.key = nn.Parameter(torch.empty(channels, channels))
        self._last_graph: SortedEdges | None = None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Put α, β and σ back at their starting values, and draw the matrices of the "nn" similarity anew."""
        nn.init.constant_(self.log_alpha, math.log(self._initial_values["alpha"]))
        nn.init.constant_(self.log_beta, math.log(self._initial_values["beta"]))
        if self.similarity == "gaussian":
            nn.init.constant_(self.log_sigma, math.log(self._initial_values["sigma"]))
        if self.similarity == "nn":
            nn.init.xavier_uniform_(self.query)
            nn.init.xavier_uniform_(self.key)

    @property
    def alpha(self) -> Tensor:
        """α, the weight of a node's own input."""
        return self.log_alpha.exp()

    @property
    def beta(self) -> Tensor:
        """β, the weight of a node's neighbours."""
        return self.log_beta.exp()

    @property
    def sigma(self) -> Tensor | None:
        """σ, the width of the "gaussian" similarity. It is None with any other."""
        if self.similarity != "gaussian":
            return None
        return self.log_sigma.clamp_min(MIN_LOG_SIGMA).exp()

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """H, from B = `x`. The class's own documentation gives the shapes."""
        if x.dim() != 2 or x.shape[1] != self.channels or not x.is_floating_point():
            found = f"{x.dtype} of shape {tuple(x.shape)}"
            raise UserError(f"x must hold floats in shape (nodes, {self.channels}), not {found}.")
        edge_index = _checked_edge_index(edge_index)
        graph = self._last_graph
        if graph is None or not graph.matches(edge_index, len(x), self.self_loops):
            graph = SortedEdges.of(edge_index, len(x), self.self_loops)
            self._last_graph = graph

        dtype = torch.promote_types(x.dtype, torch.float32)
        edges = graph.weighted(None if edge_weight is None else edge_weight.to(dtype))
        if edges.weights is not None and edges.weights.requires_grad:
            edges = Edges(edges.pattern, self._raised_above_zero(edges.weights))
        h = smooth(self, x.to(dtype), [edges] * self.iterations)
        return h.to(x.dtype)

    def extra_repr(self) -> str:
        return f"{self.channels}, similarity={self.similarity!r}, iterations={self.iterations}"

    def _raised_above_zero(self, weights: Tensor) -> Tensor:
        """The weights, with each 0 raised by too little to show beside the largest g.

        The layer works with their logarithms, through which a weight of 0 would get no gradient.
        """
        log_largest_g = 0.0 if self.sigma is None else self.sigma.item() ** -2
        tiny = torch.finfo(weights.dtype).eps ** 2 * math.exp(-log_largest_g)
        return torch.where(weights == 0, weights + tiny, weights)


def smooth(layer: CRFLayer, x: Tensor, steps: Sequence[Edges]) -> Tensor:
    """The layer's output after one update on each of `steps`. Each is a leading part of the one before."""
    h = x
    if steps:
        h = ops.smooth([step.pattern for step in steps], x, _coupling(layer, x, steps[0]))
    return h + x[: len(h)] if layer.residual else h


def normalised_similarities(layer: CRFLayer, x: Tensor, pattern: Pattern) -> Tensor:
    """(edges, 1): g over its sum at each node, as if every edge weighed 1."""
    shares, _ = ops.crf_weights(pattern, x, _coupling(layer, x, Edges(pattern, None)))
    return shares


@torch.no_grad()
def describe(layer: CRFLayer, x: Tensor, edges: Edges) -> dict[str, float]:
    """The learned values, and two means over nodes that show whether the layer has switched itself off.

    `pull` is the share of an update that comes from other nodes. `g_nonuniform` is the total
    variation between a node's g and equal weights.
    """
    pattern = edges.pattern
    shares, gate = ops.crf_weights(pattern, x, _coupling(layer, x, edges))
    joins_two_nodes = pattern.targets != pattern.sources
    from_others = shares[:, 0] * gate[pattern.targets, 0] * joins_two_nodes
    equal_shares = 1 / pattern.degrees[pattern.targets]
    variation = (normalised_similarities(layer, x, pattern)[:, 0] - equal_shares).abs() / 2
    values = {
        "alpha": layer.alpha,
        "beta": layer.beta,
        "sigma": layer.sigma,
        "pull": from_others.sum() / pattern.rows,
        "g_nonuniform": variation.sum() / pattern.rows,
    }
    return {name: float(value) for name, value in values.items() if value is not None}


def _coupling(layer: CRFLayer, x: Tensor, edges: Edges) -> Coupling:
    """An edge's weight multiplies g after any softmax. Its count in a sample does so before."""
    log_alpha, log_beta = layer.log_alpha, layer.log_beta
    if layer.similarity == "gaussian":
        return Coupling(
            log_alpha, log_beta, layer.log_sigma, offsets=_log_product(edges.weights, edges.counts)
        )
    softmax = Coupling(log_alpha, log_beta, offsets=_log_product(edges.counts), normalised=True)
    if layer.similarity == "nn":
        softmax = softmax._replace(query=layer.query.to(x.dtype), key=layer.key.to(x.dtype))
    if edges.weights is None:
        return softmax
    g, _ = ops.crf_weights(edges.pattern, x, softmax)
    return Coupling(log_alpha, log_beta, offsets=_log_product(g, edges.weights))


def _log_product(*factors: Tensor | None) -> Tensor | None:
    """The log of the product of the factors that are given, if any are. It and its gradient are finite at 0."""
    given = [factor for factor in factors if factor is not None]
    if not given:
        return None
    product = reduce(torch.mul, given)
    is_zero = product == 0
    logs = product.masked_fill(is_zero, 1).log()
    return logs.masked_fill(is_zero, _LOG_OF_ZERO)


@dataclass(frozen=True)
class SortedEdges:
    """An `edge_index` grouped by target.

    Attributes:
        edge_index: a copy of what was given, to tell when the graph has changed.
        order: for each sorted edge, its place among the given edges followed by the added self-loops.
    """

    edge_index: Tensor
    self_loops: bool
    pattern: Pattern
    order: Tensor

    @classmethod
    @torch.inference_mode(False)  # The layer keeps the result, and may use it again in training.
    def of(cls, edge_index: Tensor, nodes: int, self_loops: bool) -> "SortedEdges":
        """With `self_loops`, each node that has no self-loop gets one."""
        if edge_index.numel() and (edge_index.min() < 0 or edge_index.max() >= nodes):
            span = f"{edge_index.min()} to {edge_index.max()}"
            raise UserError(f"edge_index names nodes {span}, and x has rows 0 to {nodes - 1}.")
        sources, targets = edge_index.long()
        if self_loops:
            needs_loop = torch.ones(nodes, dtype=torch.bool, device=edge_index.device)
            needs_loop[targets[sources == targets]] = False
            loops = needs_loop.nonzero()[:, 0]
            sources = torch.cat([sources, loops])
            targets = torch.cat([targets, loops])
        order = targets.argsort(stable=True)
        indptr = torch.bincount(targets + 1, minlength=nodes + 1).cumsum(0)
        return cls(edge_index.clone(), self_loops, Pattern(indptr, sources[order].int(), nodes), order)

    def matches(self, edge_index: Tensor, nodes: int, self_loops: bool) -> bool:
        """Whether `of` would give the same for these arguments."""
        return (
            self.pattern.rows == nodes
            and self.self_loops == self_loops
            and self.edge_index.device == edge_index.device
            and torch.equal(self.edge_index, edge_index)
        )

    def weighted(self, edge_weight: Tensor | None) -> Edges:
        """These edges, with weights that are given in the order of `edge_index`. An added self-loop weighs 1."""
        if edge_weight is None:
            return Edges(self.pattern, None)
        given = self.edge_index.shape[1]
        if edge_weight.shape not in ((given,), (given, 1)):
            raise UserError(f"edge_weight must have shape ({given},), not {tuple(edge_weight.shape)}.")
        if not (edge_weight.isfinite() & (edge_weight >= 0)).all():
            raise UserError("Each edge_weight must be finite and not negative.")
        loop_weights = edge_weight.new_ones(self.pattern.edges - given)
        weights = torch.cat([edge_weight.flatten(), loop_weights])
        return Edges(self.pattern, weights[self.order, None])


def _checked_edge_index(edge_index: Tensor) -> Tensor:
    """`edge_index` as a plain tensor, also if it is one of PyG's `EdgeIndex`."""
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        raise UserError("edge_index must be a dense tensor of shape (2, edges), not a sparse matrix.")
    has_two_rows = edge_index.dim() == 2 and len(edge_index) == 2
    if not has_two_rows or edge_index.dtype not in (torch.int32, torch.int64):
        found = f"{edge_index.dtype} of shape {tuple(edge_index.shape)}"
        raise UserError(f"edge_index must hold integers in shape (2, edges), not {found}.")
    return edge_index.as_tensor() if hasattr(edge_index, "as_tensor") else edge_index
