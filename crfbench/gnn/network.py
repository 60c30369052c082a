"""Every network, written once as a stack of layers."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from crfbench.gnn.crf import CRFLayer
from crfbench.gnn.field import ReceptiveField
from crfbench.gnn.layers import (
    Activation,
    Attention,
    Chebyshev,
    Convolution,
    InitialResiduals,
    Layer,
    Linear,
    Mixture,
    PageRank,
    Smoothing,
)
from crfbench.gnn.sampling import Adjacency
from crfbench.gnn.sparse import elu
from crfbench.problem import Matrix

_CRF_SETTINGS = {"iterations", "alpha", "beta", "sigma", "learn_weights", "self_loops", "residual"}


class Network(nn.Module):
    def __init__(self, layers: list[Layer]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.hops = sum(layer.hops for layer in layers)
        depths = [self.hops - done for done in accumulate(layer.hops for layer in layers)]
        self.stack = list(zip(layers, depths, strict=True))

    def train(self, mode: bool = True) -> Self:
        """Module's own walk through every attribute would be a tenth of a small network's epoch."""
        for module in (self, *(layer for layer, _ in self.stack)):
            vars(module)["training"] = mode
        return self

    def prepare(self, features: Matrix, adjacency: Adjacency, nodes: np.ndarray) -> ReceptiveField:
        """What `forward` needs to give the logits of `nodes`."""
        return ReceptiveField(features, adjacency, nodes, self.hops, next(self.parameters()).device)

    def forward(self, field: ReceptiveField) -> Tensor:
        """Layer by layer for all of the field, so that without gradients it holds one layer's values at a time."""
        x: Any = field.features
        for layer, depth in self.stack:
            x = layer.forward(x, field, depth)
        return x

    def trace(self, field: ReceptiveField) -> Iterator[tuple[Layer, int, Any, Tensor]]:
        """Each layer and its depth, with what went into it and what came out."""
        x: Any = field.features
        for layer, depth in self.stack:
            yield layer, depth, x, (x := layer.forward(x, field, depth))

    @torch.no_grad()
    def describe(self, field: ReceptiveField) -> dict[str, float]:
        """What each CRF layer learned. Names from the second layer on end in its number."""
        described = [
            layer.crf.describe(before, layer.steps(field, depth)[0])
            for layer, depth, before, _ in self.trace(field)
            if isinstance(layer, Smoothing) and layer.hops
        ]
        return {
            name if number == 1 else f"{name}_{number}": value
            for number, values in enumerate(described, start=1)
            for name, value in values.items()
        }


def stack_layers(
    backbone: str, similarity: str | None, settings: Any, inputs: int, classes: int
) -> Iterator[Layer]:
    """A CRF layer follows every layer but the last, after its activation."""
    if backbone == "gcnii":
        width, rate = settings.hidden, settings.dropout
        residuals = InitialResiduals(width, settings.layers, rate, settings.teleport, settings.theta)
        yield from (
            Linear(inputs, width, rate),
            Activation(torch.relu_),
            residuals,
            Linear(width, classes, rate),
        )
        return
    for remaining in reversed(range(settings.layers)):
        channels = settings.hidden if remaining else classes
        if backbone == "gat":
            heads = settings.heads if remaining else settings.output_heads
            yield Attention(inputs, channels, settings.dropout, heads, concatenate=remaining > 0)
            inputs = heads * channels
        else:
            yield _layer(backbone, settings, inputs, channels)
            inputs = channels
        if remaining:
            yield Activation(elu if backbone == "gat" else torch.relu_)
        if remaining and similarity:
            yield Smoothing(CRFLayer(inputs, similarity, **settings.model_dump(include=_CRF_SETTINGS)))
    if backbone == "appnp":
        yield PageRank(settings.iterations, settings.teleport)


def _layer(backbone: str, settings: Any, inputs: int, outputs: int) -> Layer:
    match backbone:
        case "gcn":
            return Convolution(inputs, outputs, settings.dropout)
        case "chebyshev":
            return Chebyshev(inputs, outputs, settings.dropout, settings.order)
        case "monet":
            return Mixture(inputs, outputs, settings.dropout, settings.kernels, settings.coordinates)
    return Linear(inputs, outputs, settings.dropout)
