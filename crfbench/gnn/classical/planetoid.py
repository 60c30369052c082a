"""Planetoid, in its transductive form: Yang, Cohen and Salakhutdinov (2016)."""

import numpy as np
import torch
from torch import Tensor, nn

from crfbench.gnn.classical.deepwalk import Examples, embed
from crfbench.gnn.layers import Dense
from crfbench.gnn.model import TrainedModule
from crfbench.gnn.network import NodeClassifier
from crfbench.gnn.receptive_field import ReceptiveField
from crfbench.gnn.sampling import Adjacency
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

    def new_network(self, in_channels: int, classes: int) -> NodeClassifier:
        return _TwoInputs(self.nodes, in_channels, classes, self.settings)

    def learn(self, network: NodeClassifier, features: Matrix, training: Training) -> History:
        graph: Graph = training.data
        generator = np.random.default_rng(training.seed)
        label_context = LabelContext(training.train, graph.labels[training.train], generator)
        pairs = self.settings.label_pairs * len(training.train)

        def label_examples(share: float) -> Examples:
            return label_context.draw(generator.poisson(share * pairs), self.settings.negatives)

        vectors = torch.from_numpy(embed(graph.adjacency, self.settings, generator, label_examples))
        network.get_parameter("embeddings").copy_(nn.functional.normalize(vectors))
        return super().learn(network, features, training)


class LabelContext:
    """Examples in which a training node's context is one of its own class, and its negatives are of the others.

    Attributes:
        nodes: the training nodes, sorted by class.
        class_start, class_stop: for each of them, where its class starts and stops in `nodes`.
    """

    def __init__(self, nodes: np.ndarray, labels: np.ndarray, generator: np.random.Generator) -> None:
        order = labels.argsort(kind="stable")
        labels = labels[order]
        self.nodes = nodes[order].astype(np.int32)
        self.class_start = labels.searchsorted(labels, "left")
        self.class_stop = labels.searchsorted(labels, "right")
        self.generator = generator

    def draw(self, count: int, negatives: int) -> Examples:
        """`count` examples, or none if all the nodes are of one class."""
        total = len(self.nodes)
        has_several_classes = self.class_stop[0] < total
        chosen = self.generator.integers(total, size=count if has_several_classes else 0)
        start = self.class_start[chosen, None]
        stop = self.class_stop[chosen, None]
        # The other classes run from this one's stop, round the end of `nodes`, to its start.
        other_class = self.generator.integers(stop, total + start, (len(chosen), negatives)) % total
        same_class = self.generator.integers(start, stop)
        return self.nodes[chosen], self.nodes[np.hstack([same_class, other_class])]


class _TwoInputs(NodeClassifier):
    """A hidden layer on the features and another on the embedding, side by side under the output layer."""

    def __init__(self, nodes: int, in_channels: int, classes: int, settings: PlanetoidSettings) -> None:
        super().__init__()
        on_features = Dense(in_channels, settings.hidden, settings.dropout)
        on_embedding = Dense(settings.dimensions, settings.hidden, settings.dropout)
        output = Dense(2 * settings.hidden, classes, settings.dropout)
        self.layers = nn.ModuleList([on_features, on_embedding, output])
        self.embeddings = nn.Parameter(torch.empty(nodes, settings.dimensions), requires_grad=False)

    def prepare(self, features: Matrix, adjacency: Adjacency, nodes: np.ndarray) -> ReceptiveField:
        return ReceptiveField(features, adjacency, nodes, hops=0, device=self.embeddings.device)

    def forward(self, field: ReceptiveField) -> Tensor:
        on_features, on_embedding, output = self.layers
        from_features = on_features(field.features, field, depth=0)
        from_embedding = on_embedding(self.embeddings[field.order], field, depth=0)
        hidden = torch.cat([from_features, from_embedding], dim=1).relu_()
        return output(hidden, field, depth=0)
