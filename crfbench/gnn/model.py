"""A network as a model of the node task: scaled, trained, asked for probabilities, and saved."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crfbench.gnn.device import reproducibly
from crfbench.gnn.network import Network, stack_layers
from crfbench.gnn.scaling import Scaling
from crfbench.gnn.training import Adam, History, train
from crfbench.problem import Fit, Graph, Matrix, Prediction, Training
from crfbench.settings.networks import NetworkSettings
from crfbench.spec import Runtime
from crfbench.stopwatch import timed


class TrainedModule:
    """The life of any module that has `prepare(features, adjacency, nodes)` and maps that to logits."""

    network: Any

    def __init__(self, settings: NetworkSettings) -> None:
        self.settings, self.runtime = settings, Runtime()

    def new_network(self, inputs: int, classes: int) -> nn.Module:
        raise NotImplementedError

    def fit(self, training: Training) -> Fit:
        graph: Graph = training.data
        self.runtime, self.classes = training.runtime, len(graph.classes)
        seconds: dict[str, float] = {}
        with reproducibly(training.seed, self.runtime), timed(seconds, "fit"):
            visible = graph.features[np.union1d(training.train, training.validation)]
            self.scaling = Scaling.fit(self.settings.scaling, visible)
            features = self.scaling.apply(graph.features)
            self.network = self.new_network(features.shape[1], self.classes).to(self.runtime.device)
            history = self.learn(self.network, features, training)
        return Fit(
            self.learned(features, training),
            curve=history.curve,
            seconds=seconds | {"epoch": history.epoch_seconds},
        )

    def learn(self, network: Any, features: Matrix, training: Training) -> History:
        graph: Graph = training.data
        settings, device = self.settings, self.runtime.device
        counts = np.bincount(graph.labels[training.train], minlength=self.classes)
        balancing = torch.as_tensor(1 / np.maximum(counts, 1), dtype=torch.float32, device=device)
        weights = balancing if settings.class_weight == "balanced" else None

        def loss_on(nodes: np.ndarray) -> Callable[[], Tensor]:
            batch = network.prepare(features, graph.adjacency, nodes)
            labels = torch.as_tensor(graph.labels[nodes], device=device)
            return lambda: functional.cross_entropy(network(batch), labels, weights)

        losses = loss_on(training.train), loss_on(training.validation)
        optimiser = Adam(_decays(network, settings), settings.lr)
        return train(network, optimiser, *losses, settings.epochs, settings.patience)

    def learned(self, features: Matrix, training: Training) -> dict[str, float]:
        return {}

    def predictor(self) -> Any:
        return self.network

    def predict(self, data: Graph, rows: np.ndarray) -> Prediction:
        with reproducibly(0, self.runtime), torch.no_grad():
            network = self.predictor().eval()
            logits = network(network.prepare(self.scaling.apply(data.features), data.adjacency, rows))
            return Prediction(logits.double().softmax(dim=1).cpu().numpy())

    def to_arrays(self) -> dict[str, np.ndarray]:
        weights = {
            f"network.{name}": value.numpy(force=True) for name, value in self.network.state_dict().items()
        }
        return weights | self.scaling.to_arrays() | {"classes": np.array([self.classes])}

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.scaling, self.classes = Scaling.from_arrays(arrays), int(arrays["classes"][0])
        with reproducibly(0, self.runtime):
            self.network = self.new_network(len(self.scaling.fill), self.classes)
        weights = {
            name.removeprefix("network."): torch.tensor(arrays[name])
            for name in arrays
            if name.startswith("network.")
        }
        self.network.load_state_dict(weights)


class NetworkModel(TrainedModule):
    """A built-in network. On a `pyg` engine its twin of stock layers trains and predicts for it."""

    def __init__(self, settings: NetworkSettings, backbone: str, similarity: str | None = None) -> None:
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

    def learned(self, features: Matrix, training: Training) -> dict[str, float]:
        if not self.similarity:
            return {}
        return self.network.eval().describe(
            self.network.prepare(features, training.data.adjacency, training.validation)
        )

    def predictor(self) -> Any:
        return self.twin or self.network


def _decays(network: nn.Module, settings: Any) -> dict[nn.Parameter, float]:
    """Matrices decay. Biases, α, β and σ do not, and the similarity's matrices may have a rate of their own."""
    learned = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    matrices = [name for name, parameter in learned.items() if parameter.dim() > 1]
    first = ".".join(matrices[0].split(".")[:2]) + "." if matrices else ""

    def rate(name: str) -> float:
        if name not in matrices:
            return 0.0
        if name.endswith(("crf.query", "crf.key")):
            return getattr(settings, "similarity_decay", settings.weight_decay)
        return settings.weight_decay if settings.decayed == "all" or f"{name}.".startswith(first) else 0.0

    return {parameter: rate(name) for name, parameter in learned.items()}
