"""Deep learning by semi-supervised embedding: Weston, Ratle, Mobahi and Collobert (2012)."""

import numpy as np
import torch
from torch import Tensor

from crfbench.gnn.model import TrainedModule
from crfbench.gnn.network import Network, NodeClassifier, mlp
from crfbench.gnn.receptive_field import ReceptiveField
from crfbench.gnn.sampling import Adjacency
from crfbench.gnn.training import Loss
from crfbench.problem import Matrix, Training
from crfbench.settings.peers import SemiEmbeddingSettings


class SemiEmbedding(TrainedModule):
    """A perceptron whose outputs are also an embedding of the graph. It predicts from features alone."""

    settings: SemiEmbeddingSettings

    def new_network(self, in_channels: int, classes: int) -> NodeClassifier:
        return _Embedder(Network(mlp(self.settings, in_channels, classes)))

    def losses(self, network: NodeClassifier, features: Matrix, training: Training) -> tuple[Loss, Loss]:
        supervised_loss, validation_loss = super().losses(network, features, training)
        adjacency = training.data.adjacency
        if not adjacency.nnz:
            return supervised_loss, validation_loss
        edges = adjacency.tocoo()

        def loss_on_drawn_pairs() -> Tensor:
            drawn_edges = torch.randint(edges.nnz, (self.settings.pairs,)).numpy()
            drawn_nodes = torch.randint(edges.shape[0], (self.settings.pairs,)).numpy()
            nodes = np.concatenate([edges.row[drawn_edges], edges.col[drawn_edges], drawn_nodes])
            anchors, neighbours, negatives = network(network.prepare(features, adjacency, nodes)).chunk(3)
            weights = anchors.new_tensor(edges.data[drawn_edges])
            return embedding_loss(anchors, neighbours, negatives, weights, self.settings.margin)

        def train_loss() -> Tensor:
            return supervised_loss() + self.settings.strength * loss_on_drawn_pairs()

        return train_loss, validation_loss


def embedding_loss(
    anchors: Tensor, neighbours: Tensor, negatives: Tensor, weights: Tensor, margin: float
) -> Tensor:
    """The contrastive loss. An edge's weight draws its ends together, and negatives are pushed a margin away."""
    attraction = weights * (anchors - neighbours).square().sum(dim=1)
    repulsion = (margin - (anchors - negatives).norm(dim=1)).relu().square()
    return (attraction + repulsion).mean()


class _Embedder(NodeClassifier):
    """The perceptron, under the name that its weights have in saved models."""

    def __init__(self, perceptron: Network) -> None:
        super().__init__()
        self.perceptron = perceptron

    def prepare(self, features: Matrix, adjacency: Adjacency, nodes: np.ndarray) -> ReceptiveField:
        return self.perceptron.prepare(features, adjacency, nodes)

    def forward(self, field: ReceptiveField) -> Tensor:
        return self.perceptron.forward(field)
