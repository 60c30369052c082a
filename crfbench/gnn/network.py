"""A network as a stack of layers, and the architectures of the built-in ones.

An architecture is a function `(settings, in_channels, classes)` that yields its layers in order. To add a
network, write one and name it in an entry of the registry.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from crfbench.gnn import ops
from crfbench.gnn.crf import CRFLayer, describe
from crfbench.gnn.layers import (
    Activation,
    ChebyshevConvolution,
    CRFSmoothing,
    Dense,
    GaussianMixtureConvolution,
    GraphAttention,
    GraphConvolution,
    InitialResiduals,
    Layer,
    PageRank,
)
from crfbench.gnn.receptive_field import NodeFeatures, ReceptiveField
from crfbench.gnn.sampling import Adjacency
from crfbench.problem import Matrix
from crfbench.settings.networks import (
    AttentionSettings,
    CRFSettings,
    FeedForwardSettings,
    GaussianCRFSettings,
    NeuralCRFSettings,
    PageRankSettings,
)
from crfbench.settings.peers import ChebyshevSettings, InitialResidualSettings, MixtureSettings


class NodeClassifier(nn.Module):
    """A module for which `module(module.prepare(features, adjacency, nodes))` is the logits of `nodes`."""

    def prepare(self, features: Matrix, adjacency: Adjacency, nodes: np.ndarray) -> object:
        """What `forward` takes. Training makes it once, and uses it in every epoch."""
        raise NotImplementedError


class Network(NodeClassifier):
    """Layers, one after another, on the receptive field of the nodes that are asked for.

    Attributes:
        stack: each layer with its depth, which is the number of hops that come after it.
    """

    def __init__(self, layers: Iterable[Layer]) -> None:
        super().__init__()
        layers = list(layers)
        self.layers = nn.ModuleList(layers)
        self.hops = sum(layer.hops for layer in layers)
        self.stack: list[tuple[Layer, int]] = []
        depth = self.hops
        for layer in layers:
            depth -= layer.hops
            self.stack.append((layer, depth))

    def train(self, mode: bool = True) -> Self:
        """Set each layer's `training` directly. `Module.train` would take a tenth of a small network's epoch."""
        vars(self)["training"] = mode
        for layer, _ in self.stack:
            vars(layer)["training"] = mode
        return self

    def prepare(self, features: Matrix, adjacency: Adjacency, nodes: np.ndarray) -> ReceptiveField:
        device = next(self.parameters()).device
        return ReceptiveField(features, adjacency, nodes, self.hops, device)

    def forward(self, field: ReceptiveField) -> Tensor:
        x: Tensor | NodeFeatures = field.features
        for layer, depth in self.stack:
            x = layer.forward(x, field, depth)
        assert isinstance(x, Tensor)
        return x

    def outputs(self, field: ReceptiveField) -> Iterator[tuple[Layer, Tensor]]:
        """Each layer with its output. An activation may overwrite the output before its own."""
        x: Tensor | NodeFeatures = field.features
        for layer, depth in self.stack:
            output = layer.forward(x, field, depth)
            yield layer, output
            x = output

    @torch.no_grad()
    def describe(self, field: ReceptiveField) -> dict[str, float]:
        """What each CRF layer learned. From the second such layer on, the names end in its number."""
        learned = {}
        number = 0
        for (_, x), (layer, depth) in zip(self.outputs(field), self.stack[1:], strict=False):
            if isinstance(layer, CRFSmoothing) and layer.hops:
                number += 1
                suffix = "" if number == 1 else f"_{number}"
                first_step = layer.steps(field, depth)[0]
                for name, value in describe(layer.crf, x, first_step).items():
                    learned[name + suffix] = value
        return learned


# Architectures


def mlp(settings: FeedForwardSettings, in_channels: int, classes: int) -> Iterator[Layer]:
    return _stack(Dense, settings, in_channels, classes)


def gcn(settings: FeedForwardSettings, in_channels: int, classes: int) -> Iterator[Layer]:
    return _stack(GraphConvolution, settings, in_channels, classes)


def chebyshev(settings: ChebyshevSettings, in_channels: int, classes: int) -> Iterator[Layer]:
    new_layer = partial(ChebyshevConvolution, order=settings.order)
    return _stack(new_layer, settings, in_channels, classes)


def monet(settings: MixtureSettings, in_channels: int, classes: int) -> Iterator[Layer]:
    new_layer = partial(
        GaussianMixtureConvolution, kernels=settings.kernels, coordinates=settings.coordinates
    )
    return _stack(new_layer, settings, in_channels, classes)


def gat(settings: AttentionSettings, in_channels: int, classes: int) -> Iterator[Layer]:
    for _ in range(settings.layers - 1):
        yield GraphAttention(in_channels, settings.hidden, settings.dropout, settings.heads, concatenate=True)
        yield Activation(ops.elu)
        in_channels = settings.heads * settings.hidden
    yield GraphAttention(in_channels, classes, settings.dropout, settings.output_heads, concatenate=False)


def appnp(settings: PageRankSettings, in_channels: int, classes: int) -> Iterator[Layer]:
    yield from mlp(settings, in_channels, classes)
    yield PageRank(settings.iterations, settings.teleport)


def gcnii(settings: InitialResidualSettings, in_channels: int, classes: int) -> Iterator[Layer]:
    convolutions = InitialResiduals(
        channels=settings.hidden,
        count=settings.layers,
        dropout=settings.dropout,
        teleport=settings.teleport,
        theta=settings.theta,
        mixing_decay=settings.mixing_decay,
    )
    yield Dense(in_channels, settings.hidden, settings.dropout)
    yield Activation(torch.relu_)
    yield convolutions
    yield Dense(settings.hidden, classes, settings.dropout)


def _stack(
    new_layer: Callable[[int, int, float], Layer],
    settings: FeedForwardSettings,
    in_channels: int,
    classes: int,
) -> Iterator[Layer]:
    """`settings.layers` layers, each a `new_layer(in_channels, out_channels, dropout)`, with ReLUs between."""
    for _ in range(settings.layers - 1):
        yield new_layer(in_channels, settings.hidden, settings.dropout)
        yield Activation(torch.relu_)
        in_channels = settings.hidden
    yield new_layer(in_channels, classes, settings.dropout)


# CRF layers, which any architecture can be given


def with_crf_layers(layers: Iterable[Layer], new_crf: Callable[[int], Layer]) -> Iterator[Layer]:
    """`layers`, with a `new_crf(channels)` after each activation."""
    channels = 0
    for layer in layers:
        yield layer
        if isinstance(layer, Dense):
            channels = layer.out_channels
        elif isinstance(layer, Activation):
            yield new_crf(channels)


def uniform_crf(settings: CRFSettings, channels: int) -> Layer:
    return CRFSmoothing(_crf_layer(settings, channels, "uniform"))


def gaussian_crf(settings: GaussianCRFSettings, channels: int) -> Layer:
    return CRFSmoothing(_crf_layer(settings, channels, "gaussian", settings.sigma))


def nn_crf(settings: NeuralCRFSettings, channels: int) -> Layer:
    return CRFSmoothing(_crf_layer(settings, channels, "nn"), settings.similarity_decay)


def _crf_layer(settings: CRFSettings, channels: int, similarity: str, sigma: float = 1.0) -> CRFLayer:
    return CRFLayer(
        channels,
        similarity,
        iterations=settings.iterations,
        alpha=settings.alpha,
        beta=settings.beta,
        sigma=sigma,
        learn_weights=settings.learn_weights,
        self_loops=settings.self_loops,
        residual=settings.residual,
    )
