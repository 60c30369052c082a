"""Any network as a model of the node task: scaled, trained, asked for probabilities, and saved."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from crfbench.gnn.device import reproducibly, wait_for
from crfbench.gnn.scaling import Scaling
from crfbench.gnn.training import Adam, History, Loss, train
from crfbench.problem import Fit, Graph, Matrix, Prediction, Training
from crfbench.settings.networks import NetworkSettings
from crfbench.spec import Runtime
from crfbench.stopwatch import timed

_OWN_DECAYS = {("crf.query", "crf.key"): "similarity_decay", (".mixing",): "mixing_decay"}


class TrainedModule:
    """The life of any module that has `prepare(features, adjacency, nodes)` and maps that to logits."""

    network: Any
    scaling_of_counts = "l1"

    def __init__(self, settings: NetworkSettings) -> None:
        self.settings, self.runtime = settings, Runtime()

    def new_network(self, inputs: int, classes: int) -> nn.Module:
        raise NotImplementedError

    def fit(self, training: Training) -> Fit:
        graph: Graph = training.data
        self.runtime, self.classes = training.runtime, len(graph.classes)
        seconds: dict[str, float] = {}
        with reproducibly(training.seed, self.runtime), timed(seconds, "fit"):
            visible = graph.features[training.visible]
            self.scaling = Scaling.fit(self.settings.scaling, visible, self.scaling_of_counts)
            self.edge_unit = float(graph.adjacency.data.mean(dtype=float)) if graph.adjacency.nnz else 1.0
            features, adjacency = self.inputs(graph)
            training = replace(training, data=replace(graph, adjacency=adjacency))
            self.network = self.new_network(features.shape[1], self.classes).to(self.runtime.device)
            history = self.learn(self.network, features, training)
            wait_for(self.runtime.device)
        return Fit(
            self.learned(features, training),
            curve=history.curve,
            seconds=seconds | {"epoch": history.epoch_seconds},
        )

    def inputs(self, graph: Graph) -> tuple[Matrix, sparse.csr_array]:
        """Edges weigh 1 on average, as a self-loop does, so that their unit changes nothing."""
        adjacency = graph.adjacency if self.edge_unit == 1 else graph.adjacency * (1 / self.edge_unit)
        return self.scaling.apply(graph.features), adjacency

    def learn(self, network: Any, features: Matrix, training: Training) -> History:
        losses = self.losses(network, features, training)  # first, as it gives lazy modules their weights
        optimiser = Adam(_decays(network, self.settings), self.settings.lr)
        return train(network, optimiser, *losses, self.settings.epochs, self.settings.patience)

    def losses(self, network: Any, features: Matrix, training: Training) -> tuple[Loss, Loss]:
        """The loss of a training step, and that of the validation pass."""

        def loss_on(nodes: np.ndarray) -> Loss:
            batch = network.prepare(features, training.data.adjacency, nodes)
            error = self.error(training, nodes)
            return lambda: error(network(batch))

        return loss_on(training.train), loss_on(training.validation)

    def error(self, training: Training, nodes: np.ndarray) -> Callable[[Tensor], Tensor]:
        """The cross-entropy of logits for `nodes`."""
        target = torch.as_tensor(training.data.labels[nodes], device=self.runtime.device)
        return partial(functional.cross_entropy, target=target, weight=self.class_weights(training))

    def class_weights(self, training: Training) -> Tensor:
        counts = np.bincount(training.data.labels[training.train], minlength=self.classes).clip(1)
        weights = 1 / counts if self.settings.class_weight == "balanced" else np.ones(self.classes)
        return torch.as_tensor(weights, dtype=torch.float32, device=self.runtime.device)

    def learned(self, features: Matrix, training: Training) -> dict[str, float]:
        return {}

    def predictor(self) -> Any:
        return self.network

    def predict(self, data: Graph, rows: np.ndarray) -> Prediction:
        with reproducibly(0, self.runtime), torch.no_grad():
            network = self.predictor().eval()
            logits = network(network.prepare(*self.inputs(data), rows))
            return Prediction(logits.double().softmax(dim=1).cpu().numpy())

    def to_arrays(self) -> dict[str, np.ndarray]:
        weights = {
            f"network.{name}": value.numpy(force=True) for name, value in self.network.state_dict().items()
        }
        return (
            weights
            | self.scaling.to_arrays()
            | {"classes": np.array([self.classes]), "edge_unit": np.array([self.edge_unit])}
        )

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.scaling, self.classes = Scaling.from_arrays(arrays), int(arrays["classes"][0])
        self.edge_unit = float(arrays.get("edge_unit", [1.0])[0])  # version 0.1 took weights as they came
        with reproducibly(0, self.runtime):
            self.network = self.new_network(len(self.scaling.fill), self.classes)
        weights = {
            name.removeprefix("network."): torch.tensor(arrays[name])
            for name in arrays
            if name.startswith("network.")
        }
        self.network.load_state_dict(weights)


def _decays(network: nn.Module, settings: Any) -> dict[nn.Parameter, float]:
    """Matrices decay. Biases, α, β and σ do not, and some matrices have a rate of their own."""
    learned = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    matrices = [name for name, parameter in learned.items() if parameter.dim() > 1]
    first = ".".join(matrices[0].split(".")[:2]) + "." if matrices else ""

    def rate(name: str) -> float:
        if name not in matrices:
            return 0.0
        for endings, setting in _OWN_DECAYS.items():
            if name.endswith(endings):
                return getattr(settings, setting, settings.weight_decay)
        return settings.weight_decay if settings.decayed == "all" or f"{name}.".startswith(first) else 0.0

    return {parameter: rate(name) for name, parameter in learned.items()}
