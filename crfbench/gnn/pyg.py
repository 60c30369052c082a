"""The `pyg` engines: a network rebuilt from PyTorch Geometric's stock layers, on the whole graph.

It shares no arithmetic with the native engine, so it is the oracle in tests and the baseline in `timing`.
"""

import copy
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrize import register_parametrization
from torch_geometric import nn as stock
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_remaining_self_loops, scatter, softmax

from crfbench.gnn import layers, ops
from crfbench.gnn.network import Network, NodeClassifier
from crfbench.gnn.whole_graph import WholeGraph, csr_tensor
from crfbench.problem import Matrix

Twins = list[tuple[Tensor, Tensor]]
"""Each parameter of a stock layer, with a view in its shape of the native layer's."""


class StockGraph(WholeGraph):
    @cached_property
    def normalised_edges(self) -> tuple[Tensor, Tensor]:
        """`edge_index` and `edge_weight` as GCN normalises them, computed once for all layers and epochs."""
        return gcn_norm(self.edge_index, self.edge_weight, len(self.x), dtype=self.x.dtype)


class StockNetwork(NodeClassifier):
    """The twin of a native network, which starts from the same weights."""

    def __init__(self, native: Network, sparse_features: bool) -> None:
        super().__init__()
        self.layout = torch.sparse_csr if sparse_features else torch.strided
        self.originals = [layer for layer, _ in native.stack]
        self.layers = nn.ModuleList(_stock_layer(layer) for layer in self.originals)
        self.layers.to(next(native.parameters()))
        with torch.no_grad():
            for own, original in self.twins():
                own.copy_(original)

    def twins(self) -> Twins:
        pairs = []
        for layer, original in zip(self.layers, self.originals, strict=True):
            pairs += _twins(layer, original)
        return pairs

    @torch.no_grad()
    def copy_to_native(self) -> None:
        """Give the native network these weights."""
        for own, original in self.twins():
            original.copy_(own)

    def prepare(self, features: Matrix, adjacency: sparse.csr_array, nodes: np.ndarray) -> StockGraph:
        return StockGraph.of(features, adjacency, nodes, self.layout, next(self.parameters()).device)

    def forward(self, graph: StockGraph) -> Tensor:
        x = graph.x
        for layer, original in zip(self.layers, self.originals, strict=True):
            if isinstance(original, layers.Dense):
                x = _dropout(x, original.dropout, self.training)
            if isinstance(layer, stock.GCNConv | stock.APPNP | GCN2Stack):
                x = layer(x, *graph.normalised_edges)
            elif isinstance(layer, stock.GATConv):
                x = layer(x, graph.edge_index)
            elif isinstance(layer, stock.ChebConv):  # It needs dense inputs.
                x = layer(x.to_dense(), graph.edge_index, graph.edge_weight)
            elif isinstance(layer, stock.MessagePassing):
                x = layer(x, graph.edge_index, graph.edge_weight)
            else:
                x = layer(x)
        return x[graph.nodes]


def _stock_layer(layer: layers.Layer) -> nn.Module:
    match layer:
        case layers.GraphAttention():
            channels = layer.weight.shape[1] // layer.heads
            return stock.GATConv(
                layer.in_channels, channels, layer.heads, layer.concatenate, dropout=layer.dropout
            )
        case layers.GraphConvolution():
            return stock.GCNConv(layer.in_channels, layer.out_channels, normalize=False)
        case layers.ChebyshevConvolution():
            return stock.ChebConv(layer.in_channels, layer.out_channels, layer.filters)
        case layers.GaussianMixtureConvolution():
            return DegreeGMMConv(layer)
        case layers.CRFSmoothing():
            return MessagePassingCRF(layer)
        case layers.InitialResiduals():
            return GCN2Stack(layer)
        case layers.PageRank():
            return stock.APPNP(layer.hops, layer.teleport, normalize=False)
        case layers.Activation():
            return _STOCK_ACTIVATIONS[layer.function]()
        case layers.Dense() if type(layer) is layers.Dense:
            return stock.Linear(layer.in_channels, layer.out_channels)
    raise NotImplementedError(f"The pyg engines have no stock layer for {type(layer).__name__}.")


_STOCK_ACTIVATIONS: dict[Callable[[Tensor], Tensor], type[nn.Module]] = {
    ops.elu: nn.ELU,
    torch.relu_: nn.ReLU,
}


def _twins(layer: stock.MessagePassing, original: layers.Layer) -> Twins:
    match original:
        case layers.GraphAttention():
            return [
                (layer.lin.weight, original.weight.T),
                (layer.bias, original.bias),
                (layer.att_dst, original.attention[:, 0].view_as(layer.att_dst)),
                (layer.att_src, original.attention[:, 1].view_as(layer.att_src)),
            ]
        case layers.GraphConvolution():
            return [(layer.lin.weight, original.weight.T), (layer.bias, original.bias)]
        case layers.ChebyshevConvolution():
            own = [linear.weight for linear in layer.lins]
            filters = original.weight.T.chunk(original.filters)
            return [*zip(own, filters, strict=True), (layer.bias, original.bias)]
        case layers.GaussianMixtureConvolution():
            return [
                (layer.g, original.weight),
                (layer.bias, original.bias),
                (layer.mu, original.means),
                (layer.parametrizations.sigma.original, original.log_widths),
                (layer.chart.weight, original.chart.weight),
                (layer.chart.bias, original.chart.bias),
            ]
        case layers.Dense():
            return [(layer.weight, original.weight.T), (layer.bias, original.bias)]
        case layers.InitialResiduals():
            return [(own, original.mixing[index]) for index, own in enumerate(layer.parameters())]
    return list(zip(layer.parameters(), original.parameters(), strict=True))


def _dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if x.layout == torch.strided:
        return functional.dropout(x, rate, training)
    values = functional.dropout(x.values(), rate, training)
    return csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)


class MessagePassingCRF(stock.MessagePassing):
    """Equation 14 as it is printed. A copy of the native layer holds its parameters and their weight decay."""

    def __init__(self, native: layers.CRFSmoothing) -> None:
        super().__init__(aggr="sum")
        self.native = copy.deepcopy(native)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        crf = self.native.crf
        if crf.self_loops:
            edge_index, edge_weight = add_remaining_self_loops(edge_index, edge_weight, 1.0, len(x))
        g = self._similarity(x, edge_index)
        if edge_weight is not None:
            g = g * edge_weight
        denominator = crf.alpha + crf.beta * scatter(g, edge_index[1], dim_size=len(x))[:, None]
        h = x
        for _ in range(crf.iterations):
            h = (crf.alpha * x + crf.beta * self.propagate(edge_index, x=h, g=g)) / denominator
        return h + x if crf.residual else h

    def message(self, x_j: Tensor, g: Tensor) -> Tensor:
        return g[:, None] * x_j

    def _similarity(self, x: Tensor, edge_index: Tensor) -> Tensor:
        crf = self.native.crf
        source, target = edge_index
        sigma = crf.sigma
        if sigma is not None:
            unit_rows = functional.normalize(x) * x.any(dim=1, keepdim=True)
            cosines = (unit_rows[target] * unit_rows[source]).sum(1)
            return (cosines / sigma**2).exp()
        if crf.similarity == "nn":
            scores = ((x @ crf.query)[target] * (x @ crf.key)[source]).sum(1)
        else:
            scores = x.new_zeros(len(target))
        return softmax(scores, target, num_nodes=len(x))


class DegreeGMMConv(stock.GMMConv):
    """`GMMConv` on MoNet's pseudo-coordinates for citation graphs, with weighted edges and positive widths."""

    def __init__(self, native: layers.GaussianMixtureConvolution) -> None:
        kernels, coordinates = native.means.shape
        super().__init__(
            native.in_channels, native.out_channels, coordinates, kernels, aggr="sum", root_weight=False
        )
        self.root = None  # `GMMConv` reads it, but leaves it unset.
        self.chart = copy.deepcopy(native.chart)
        register_parametrization(self, "sigma", _Exp())

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        weights = self.g.new_ones(edge_index.shape[1]) if edge_weight is None else edge_weight
        edge_index, weights = add_remaining_self_loops(edge_index, weights, 1.0, len(x))
        source, target = edge_index
        degrees = scatter(weights, target, dim_size=len(x))
        end_degrees = degrees[torch.stack([target, source]).T]
        coordinates = self.chart(end_degrees.rsqrt()).tanh()
        edge_attr = torch.column_stack([coordinates, weights / degrees[target]])
        return super().forward(x, edge_index, edge_attr)

    def message(self, x_j: Tensor, edge_attr: Tensor) -> Tensor:
        coordinates = edge_attr[:, :-1].contiguous()
        weights = edge_attr[:, -1:]
        return super().message(x_j, coordinates) * weights


class _Exp(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.exp()


class GCN2Stack(nn.ModuleList, layers.Layer):
    """GCNII's convolutions, on edges that are already normalised."""

    def __init__(self, native: layers.InitialResiduals) -> None:
        super().__init__(
            stock.GCN2Conv(len(weight), native.teleport, native.theta, layer, normalize=False)
            for layer, weight in enumerate(native.mixing, start=1)
        )
        self.dropout = native.dropout
        self.mixing_decay = native.mixing_decay

    def own_weight_decays(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.parameters(), self.mixing_decay)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
        h = x
        for layer in self:
            h = functional.dropout(h, self.dropout, self.training)
            h = layer(h, x, edge_index, edge_weight).relu()
        return h
