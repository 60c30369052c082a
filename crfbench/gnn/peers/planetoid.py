"""Planetoid, in its transductive form: Yang, Cohen and Salakhutdinov (2016)."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from crfbench.gnn.field import ReceptiveField
from crfbench.gnn.layers import Linear
from crfbench.gnn.model import TrainedModule
from crfbench.gnn.peers.skipgram import Examples, embed
from crfbench.gnn.training import History
from crfbench.problem import Fit, Graph, Matrix, Training
from crfbench.settings.peers import PlanetoidSettings


class Planetoid(TrainedModule):
    """Embeddings learn to predict context, on walks and within classes. A network then reads them and the features."""

    portable = False
    settings: PlanetoidSettings

    def fit(self, training: Training) -> Fit:
        self.nodes = len(training.data.labels)
        return super().fit(training)

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.nodes = len(arrays["network.embeddings"])
        super().from_arrays(arrays)

    def new_network(self, inputs: int, classes: int) -> nn.Module:
        return _TwoInputs(self.nodes, inputs, classes, self.settings)

    def learn(self, network: "_TwoInputs", features: Matrix, training: Training) -> History:
        graph: Graph = training.data
        settings, generator = self.settings, np.random.default_rng(training.seed)
        classmates = LabelContext(training.train, graph.labels[training.train], generator)
        pairs = settings.label_pairs * len(training.train)

        def label_examples(share: float) -> Examples:
            return classmates.draw(generator.poisson(share * pairs), settings.negatives)

        vectors = embed(graph.adjacency, settings, generator, label_examples)
        network.embeddings.copy_(nn.functional.normalize(torch.from_numpy(vectors)))
        return super().learn(network, features, training)


class LabelContext:
    """A training node's true context is one of its own class, and its negatives are of the others."""

    def __init__(self, nodes: np.ndarray, labels: np.ndarray, generator: np.random.Generator) -> None:
        order = labels.argsort(kind="stable")
        self.nodes, labels, self.generator = nodes[order].astype(np.int32), labels[order], generator
        self.first, self.end = labels.searchsorted(labels, "left"), labels.searchsorted(labels, "right")

    def draw(self, count: int, negatives: int) -> Examples:
        total, integers = len(self.nodes), self.generator.integers
        several_classes = self.end[0] < total
        chosen = integers(total, size=count if several_classes else 0)
        first, end = self.first[chosen, None], self.end[chosen, None]
        others = integers(end, total + first, (len(chosen), negatives)) % total  # round to the class's start
        return self.nodes[chosen], self.nodes[np.hstack([integers(first, end), others])]


class _TwoInputs(nn.Module):
    """A hidden layer on the features and another on the embedding, side by side under the output layer."""

    def __init__(self, nodes: int, inputs: int, classes: int, settings: PlanetoidSettings) -> None:
        super().__init__()
        hidden = settings.hidden
        shapes = (inputs, hidden), (settings.dimensions, hidden), (2 * hidden, classes)
        self.layers = nn.ModuleList(Linear(*shape, settings.dropout) for shape in shapes)
        self.embeddings = nn.Parameter(torch.empty(nodes, settings.dimensions), requires_grad=False)

    def prepare(self, features: Matrix, adjacency: sparse.csr_array, nodes: np.ndarray) -> ReceptiveField:
        return ReceptiveField(features, adjacency, nodes, 0, self.embeddings.device)

    def forward(self, field: ReceptiveField) -> Tensor:
        on_features, on_embedding, output = self.layers
        sides = on_features(field.features, field, 0), on_embedding(self.embeddings[field.order], field, 0)
        return output(torch.cat(sides, dim=1).relu_(), field, 0)
