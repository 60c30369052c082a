"""The `pyg` engines: a network rebuilt from PyTorch Geometric's stock layers, on the whole graph.

It shares no arithmetic with the native engine, so it is the oracle in tests and the baseline in `timing`.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric import nn as stock
from torch_geometric.utils import add_remaining_self_loops, scatter, softmax

from crfbench.gnn import layers
from crfbench.gnn.crf import CRFLayer
from crfbench.gnn.network import Network
from crfbench.gnn.sparse import elu
from crfbench.gnn.whole_graph import WholeGraph, csr_tensor
from crfbench.problem import Matrix


class MessagePassingCRF(stock.MessagePassing):
    """Equation 14 as it is printed, with the parameters of a `CRFLayer`."""

    def __init__(self, crf: CRFLayer) -> None:
        super().__init__(aggr="sum")
        self.crf = crf

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        crf, nodes = self.crf, len(x)
        if crf.self_loops:
            edge_index, edge_weight = add_remaining_self_loops(edge_index, edge_weight, 1.0, nodes)
        source, target = edge_index
        if (sigma := crf.sigma) is not None:
            unit = functional.normalize(x) * x.any(dim=1, keepdim=True)
            g = ((unit[target] * unit[source]).sum(1) / sigma**2).exp()
        elif crf.similarity == "nn":
            g = softmax(((x @ crf.query)[target] * (x @ crf.key)[source]).sum(1), target, num_nodes=nodes)
        else:
            g = softmax(x.new_zeros(len(target)), target, num_nodes=nodes)
        g = g if edge_weight is None else g * edge_weight
        total = crf.alpha + crf.beta * scatter(g, target, dim_size=nodes)[:, None]
        h = x
        for _ in range(crf.iterations):
            h = (crf.alpha * x + crf.beta * self.propagate(edge_index, x=h, g=g)) / total
        return h + x if crf.residual else h

    def message(self, x_j: Tensor, g: Tensor) -> Tensor:
        return g[:, None] * x_j


class DegreeGMMConv(stock.GMMConv):
    """`GMMConv` on MoNet's pseudo-coordinates for citation graphs, with weighted edges and positive widths."""

    def __init__(self, mixture: layers.Mixture) -> None:
        kernels, coordinates = mixture.means.shape
        inputs, outputs = len(mixture.weight), len(mixture.bias)
        super().__init__(inputs, outputs, coordinates, kernels, aggr="sum", root_weight=False)
        self.root = None  # which `GMMConv` reads, and leaves unset
        self.chart = copy.deepcopy(mixture.chart)
        self.log_widths = self._parameters.pop("sigma")

    @property
    def sigma(self) -> Tensor:
        return self.log_widths.exp()

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        weights = self.g.new_ones(edge_index.shape[1]) if edge_weight is None else edge_weight
        edge_index, weights = add_remaining_self_loops(edge_index, weights, 1.0, len(x))
        degrees = scatter(weights, edge_index[1], dim_size=len(x))[edge_index.flip(0).T]
        coordinates = self.chart(degrees.rsqrt()).tanh()
        return super().forward(x, edge_index, torch.column_stack([coordinates, weights / degrees[:, 0]]))

    def message(self, x_j: Tensor, edge_attr: Tensor) -> Tensor:
        return super().message(x_j, edge_attr[:, :-1].contiguous()) * edge_attr[:, -1:]


class GCN2Stack(nn.ModuleList):
    def __init__(self, native: layers.InitialResiduals) -> None:
        super().__init__(
            stock.GCN2Conv(len(weight), native.teleport, native.theta, layer, cached=True)
            for layer, weight in enumerate(native.mixing, start=1)
        )
        self.rate = native.rate

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        h = x
        for layer in self:
            h = layer(functional.dropout(h, self.rate, self.training), x, edge_index, edge_weight).relu()
        return h


class StockNetwork(nn.Module):
    """The twin of a native network, which starts from the same weights."""

    def __init__(self, native: Network, sparse_features: bool) -> None:
        super().__init__()
        self.layout = torch.sparse_csr if sparse_features else torch.strided
        self.originals = [layer for layer, _ in native.stack]
        self.layers = nn.ModuleList(map(_stock_layer, self.originals)).to(next(native.parameters()))
        with torch.no_grad():
            for own, original in self.twins():
                own.copy_(original)

    def twins(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter with a view, in its shape, of the native network's."""
        layer: Any
        for layer, original in zip(self.layers, self.originals, strict=True):
            if isinstance(original, layers.Mixture):
                yield from [(layer.g, original.weight), (layer.mu, original.means)]
                yield layer.log_widths, original.log_widths
                yield from zip(layer.chart.parameters(), original.chart.parameters(), strict=True)
            elif isinstance(original, layers.Linear):
                maps = getattr(layer, "lins", [getattr(layer, "lin", layer)])
                yield from zip(
                    (each.weight for each in maps), original.weight.T.chunk(len(maps)), strict=True
                )
            if isinstance(original, layers.Linear):
                yield layer.bias, original.bias
            if isinstance(original, layers.Attention):
                yield layer.att_dst, original.attention[:, 0].view_as(layer.att_dst)
                yield layer.att_src, original.attention[:, 1].view_as(layer.att_src)
            if isinstance(original, layers.InitialResiduals):
                yield from ((own, original.mixing[number]) for number, own in enumerate(layer.parameters()))
            if isinstance(original, layers.Smoothing):
                yield from zip(layer.parameters(), original.parameters(), strict=True)

    @torch.no_grad()
    def hand_back(self) -> None:
        """Give the native network these weights."""
        for own, original in self.twins():
            original.copy_(own)

    def prepare(self, features: Matrix, adjacency: sparse.csr_array, nodes: np.ndarray) -> WholeGraph:
        for layer in self.modules():
            if isinstance(layer, stock.GCNConv | stock.GCN2Conv | stock.APPNP):
                layer._cached_edge_index = None  # the graph may be another one
        return WholeGraph.of(features, adjacency, nodes, self.layout, next(self.parameters()).device)

    def forward(self, graph: WholeGraph) -> Tensor:
        x = graph.x
        for layer, original in zip(self.layers, self.originals, strict=True):
            if isinstance(original, layers.Linear):
                x = _dropout(x, original.rate, self.training)
            if isinstance(layer, stock.GATConv):
                x = layer(x, graph.edge_index)
            elif isinstance(layer, stock.ChebConv):  # which needs dense inputs
                x = layer(x.to_dense(), graph.edge_index, graph.edge_weight)
            elif isinstance(layer, stock.MessagePassing | GCN2Stack):
                x = layer(x, graph.edge_index, graph.edge_weight)
            else:
                x = layer(x)
        return x[graph.nodes]


def _stock_layer(layer: layers.Layer) -> nn.Module:
    match layer:
        case layers.Attention():
            inputs, outputs = layer.weight.shape
            return stock.GATConv(
                inputs, outputs // layer.heads, layer.heads, layer.concatenate, dropout=layer.rate
            )
        case layers.Convolution():
            return stock.GCNConv(*layer.weight.shape, cached=True)
        case layers.Chebyshev():
            return stock.ChebConv(len(layer.weight), len(layer.bias), layer.filters)
        case layers.Mixture():
            return DegreeGMMConv(layer)
        case layers.Linear():
            return stock.Linear(*layer.weight.shape)
        case layers.Smoothing():
            return MessagePassingCRF(copy.deepcopy(layer.crf))
        case layers.InitialResiduals():
            return GCN2Stack(layer)
        case layers.PageRank():
            return stock.APPNP(layer.hops, layer.teleport, cached=True)
    return nn.ELU() if layer.function is elu else nn.ReLU()


def _dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if x.layout == torch.strided:
        return functional.dropout(x, rate, training)
    return csr_tensor(
        x.crow_indices(), x.col_indices(), functional.dropout(x.values(), rate, training), x.shape
    )
