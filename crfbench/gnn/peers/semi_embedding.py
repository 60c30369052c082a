"""Deep learning by semi-supervised embedding: Weston, Ratle, Mobahi and Collobert (2012)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crfbench.gnn.model import TrainedModule
from crfbench.gnn.network import Network, stack_layers
from crfbench.gnn.training import Loss
from crfbench.problem import Matrix, Training
from crfbench.settings.peers import SemiEmbeddingSettings


class SemiEmbedding(TrainedModule):
    """A perceptron whose outputs are also an embedding of the graph. It predicts from features alone."""

    settings: SemiEmbeddingSettings

    def new_network(self, inputs: int, classes: int) -> nn.Module:
        return _Embedder(Network(list(stack_layers("mlp", None, self.settings, inputs, classes))))

    def losses(self, network: Any, features: Matrix, training: Training) -> tuple[Loss, Loss]:
        supervised, validation = super().losses(network, features, training)
        adjacency, pairs = training.data.adjacency, self.settings.pairs
        if not adjacency.nnz:
            return supervised, validation
        edges = adjacency.tocoo()

        def on_drawn_pairs() -> Tensor:
            chosen, strangers = (
                torch.randint(high, (pairs,)).numpy() for high in (edges.nnz, edges.shape[0])
            )
            nodes = np.concatenate([edges.row[chosen], edges.col[chosen], strangers])
            anchors, neighbours, others = network(network.prepare(features, adjacency, nodes)).chunk(3)
            weights = anchors.new_tensor(edges.data[chosen])
            return embedding_loss(anchors, neighbours, others, weights, self.settings.margin)

        return lambda: supervised() + self.settings.strength * on_drawn_pairs(), validation


def embedding_loss(
    anchors: Tensor, neighbours: Tensor, strangers: Tensor, weights: Tensor, margin: float
) -> Tensor:
    """Neighbours are drawn together by the weight of their edge, and strangers pushed a margin apart."""
    pull = weights * (anchors - neighbours).square().sum(dim=1)
    push = (margin - (anchors - strangers).norm(dim=1)).relu().square()
    return (pull + push).mean()


class _Embedder(nn.Module):
    def __init__(self, perceptron: Network) -> None:
        super().__init__()
        self.perceptron, self.prepare, self.forward = perceptron, perceptron.prepare, perceptron.forward
