"""The built-in networks as models: on the whole graph or on samples of it, on either engine."""

from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crfbench.gnn.field import ReceptiveField
from crfbench.gnn.model import TrainedModule
from crfbench.gnn.network import Network, stack_layers
from crfbench.gnn.sampling import SampledAdjacency
from crfbench.gnn.training import History, Loss
from crfbench.problem import Fit, Matrix, Training
from crfbench.settings.networks import LayeredSettings

_FEWEST_TO_VALIDATE = 1024


class NetworkModel(TrainedModule):
    """A built-in network. On a `pyg` engine its twin of stock layers trains and predicts for it."""

    settings: LayeredSettings

    def __init__(self, settings: LayeredSettings, backbone: str, similarity: str | None = None) -> None:
        super().__init__(settings)
        self.backbone, self.similarity = backbone, similarity
        self.twin: Any = None

    def new_network(self, inputs: int, classes: int) -> Network:
        return Network(list(stack_layers(self.backbone, self.similarity, self.settings, inputs, classes)))

    def fit(self, training: Training) -> Fit:
        if training.runtime.engine != "native":
            import_module("crfbench.gnn.pyg")  # which takes seconds, and is no part of the fit
        return super().fit(training)

    def learn(self, network: Network, features: Matrix, training: Training) -> History:
        if self.runtime.engine == "native":
            return super().learn(network, features, training)
        from crfbench.gnn.pyg import StockNetwork

        self.twin = StockNetwork(network, sparse_features=self.runtime.engine == "pyg-sparse")
        history = super().learn(self.twin, features, training)
        self.twin.hand_back()
        return history

    def losses(self, network: Any, features: Matrix, training: Training) -> tuple[Loss, Loss]:
        """With `batch_size`, each step draws its own nodes and neighbours. Validation draws once."""
        if not self.settings.batch_size:
            return super().losses(network, features, training)
        generator = np.random.default_rng([training.seed, 1])
        adjacency = SampledAdjacency(training.data.adjacency, self.settings.fanout, generator)

        def on_a_new_batch() -> Tensor:
            nodes = _some(training.train, self.settings.batch_size, generator)
            return self.error(training, nodes)(network(network.prepare(features, adjacency, nodes)))

        field = self._validation_field(features, training)
        error = self.error(training, field.order[: field.sizes[0]])
        return on_a_new_batch, lambda: error(network(field))

    def learned(self, features: Matrix, training: Training) -> dict[str, float]:
        if not self.similarity:
            return {}
        with torch.no_grad():
            return self.network.eval().describe(self._validation_field(features, training))

    def predictor(self) -> Any:
        return self.twin or self.network

    def _validation_field(self, features: Matrix, training: Training) -> ReceptiveField:
        adjacency, nodes = training.data.adjacency, training.validation
        if size := self.settings.batch_size:
            generator = np.random.default_rng(training.seed)
            adjacency = SampledAdjacency(adjacency, self.settings.fanout, generator)
            nodes = _some(nodes, max(size, _FEWEST_TO_VALIDATE), generator)
        return self.network.prepare(features, adjacency, nodes)


def _some(nodes: np.ndarray, most: int, generator: np.random.Generator) -> np.ndarray:
    return np.sort(generator.choice(nodes, min(most, len(nodes)), replace=False, shuffle=False))
