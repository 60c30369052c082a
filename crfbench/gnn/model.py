"""A network as a model of the node task: scaled, trained, asked for probabilities, and saved."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pkgutil import resolve_name

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from crfbench.gnn.device import reproducibly, synchronize
from crfbench.gnn.layers import Activation, CRFSmoothing, Layer
from crfbench.gnn.network import Network, NodeClassifier, with_crf_layers
from crfbench.gnn.receptive_field import ReceptiveField
from crfbench.gnn.sampling import SampledAdjacency
from crfbench.gnn.scaling import Scaling
from crfbench.gnn.training import Adam, History, Loss, train
from crfbench.problem import Fit, Graph, Matrix, Prediction, Training
from crfbench.settings.networks import LayeredSettings, NetworkSettings
from crfbench.spec import Runtime
from crfbench.support.stopwatch import timed

_MIN_VALIDATION_SAMPLE = 1024


class TrainedModule:
    """A model that trains a torch module by gradient descent. A subclass defines at least `new_network`.

    Attributes:
        scaling_of_counts: the scaling that `auto` gives features that are counts.
        edge_unit: the mean weight of an edge in the graph that it learned from.
    """

    network: NodeClassifier
    scaling_of_counts = "l1"

    def __init__(self, settings: NetworkSettings) -> None:
        self.settings = settings
        self.runtime = Runtime()

    def new_network(self, in_channels: int, classes: int) -> NodeClassifier:
        """An untrained module."""
        raise NotImplementedError

    def fit(self, training: Training) -> Fit:
        graph: Graph = training.data
        self.runtime = training.runtime
        self.classes = len(graph.classes)
        seconds: dict[str, float] = {}
        with reproducibly(training.seed, self.runtime), timed(seconds, "fit"):
            visible = graph.features[training.visible]
            self.scaling = Scaling.fit(self.settings.scaling, visible, self.scaling_of_counts)
            self.edge_unit = float(graph.adjacency.data.mean(dtype=float)) if graph.adjacency.nnz else 1.0
            features, adjacency = self.inputs(graph)
            training = replace(training, data=replace(graph, adjacency=adjacency))
            self.network = self.new_network(features.shape[1], self.classes).to(self.runtime.device)
            history = self.learn(self.network, features, training)
            synchronize(self.runtime.device)
        seconds["epoch"] = history.epoch_seconds
        return Fit(self.learned(features, training), curve=history.curve, seconds=seconds)

    def inputs(self, graph: Graph) -> tuple[Matrix, sparse.csr_array]:
        """The scaled features and edges.

        An edge then weighs 1 on average, as a self-loop does, so the unit of the weights changes nothing.
        """
        adjacency = graph.adjacency if self.edge_unit == 1 else graph.adjacency * (1 / self.edge_unit)
        return self.scaling.apply(graph.features), adjacency

    def learn(self, network: NodeClassifier, features: Matrix, training: Training) -> History:
        """Train `network` in place."""
        # The losses come before the optimiser, since preparing them gives lazy modules their weights.
        train_loss, validation_loss = self.losses(network, features, training)
        optimiser = Adam(_weight_decays(network, self.settings), self.settings.lr)
        return train(
            network, optimiser, train_loss, validation_loss, self.settings.epochs, self.settings.patience
        )

    def losses(self, network: NodeClassifier, features: Matrix, training: Training) -> tuple[Loss, Loss]:
        """The loss of a training step, and that of the validation pass."""

        def loss_on(nodes: np.ndarray) -> Loss:
            batch = network.prepare(features, training.data.adjacency, nodes)
            criterion = self.criterion(training, nodes)
            return lambda: criterion(network(batch))

        return loss_on(training.train), loss_on(training.validation)

    def criterion(self, training: Training, nodes: np.ndarray) -> Callable[[Tensor], Tensor]:
        """A function from the logits of `nodes` to their cross-entropy."""
        target = torch.as_tensor(training.data.labels[nodes], device=self.runtime.device)
        return partial(functional.cross_entropy, target=target, weight=self.class_weights(training))

    def class_weights(self, training: Training) -> Tensor:
        counts = np.bincount(training.data.labels[training.train], minlength=self.classes).clip(1)
        weights = 1 / counts if self.settings.class_weight == "balanced" else np.ones(self.classes)
        return torch.as_tensor(weights, dtype=torch.float32, device=self.runtime.device)

    def learned(self, features: Matrix, training: Training) -> dict[str, float]:
        """The values that the fit's record shows."""
        return {}

    def predictor(self) -> NodeClassifier:
        """The trained module that predicts."""
        return self.network

    def predict(self, data: Graph, rows: np.ndarray) -> Prediction:
        with reproducibly(0, self.runtime), torch.no_grad():
            network = self.predictor().eval()
            features, adjacency = self.inputs(data)
            logits = network(network.prepare(features, adjacency, rows))
            return Prediction(logits.double().softmax(dim=1).cpu().numpy())

    def to_arrays(self) -> dict[str, np.ndarray]:
        state = self.network.state_dict()
        arrays = {f"network.{name}": value.numpy(force=True) for name, value in state.items()}
        arrays |= self.scaling.to_arrays()
        arrays["classes"] = np.array([self.classes])
        arrays["edge_unit"] = np.array([self.edge_unit])
        return arrays

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.scaling = Scaling.from_arrays(arrays)
        self.classes = int(arrays["classes"][0])
        self.edge_unit = float(arrays.get("edge_unit", [1.0])[0])  # Version 0.1 did not scale the edges.
        with reproducibly(0, self.runtime):
            self.network = self.new_network(self.scaling.columns, self.classes)
        state = {
            name.removeprefix("network."): torch.tensor(values)
            for name, values in arrays.items()
            if name.startswith("network.")
        }
        self.network.load_state_dict(state)


def _weight_decays(network: nn.Module, settings: NetworkSettings) -> dict[nn.Parameter, float]:
    """The L2 penalty on each learned parameter. Only matrices decay: biases, α, β and σ do not."""
    learned = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    matrices = [name for name, parameter in learned.items() if parameter.dim() > 1]
    own_decays: dict[nn.Parameter, float] = {}
    for module in network.modules():
        if isinstance(module, Layer):
            own_decays |= module.own_weight_decays()

    def layer_of(name: str) -> list[str]:
        return name.split(".")[:2]  # A name is such as "layers.0.weight" or "module.conv1.lin.weight".

    decays = dict.fromkeys(learned.values(), 0.0)
    for name in matrices:
        is_decayed = settings.decayed == "all" or layer_of(name) == layer_of(matrices[0])
        shared_decay = settings.weight_decay if is_decayed else 0.0
        decays[learned[name]] = own_decays.get(learned[name], shared_decay)
    return decays


class NetworkModel(TrainedModule):
    """A stack of layers as a model. It trains on the whole graph or on samples of it, on any engine.

    Args:
        architecture: `module:function`, which is called with `(settings, in_channels, classes)` and yields
            the layers.
        crf: `module:function`, which is called with `(settings, channels)` for a CRF layer to put after each
            activation. With None there are no CRF layers.

    Attributes:
        twin: on a `pyg` engine, the same network in PyG's stock layers, which trains and predicts for it.
    """

    settings: LayeredSettings
    network: Network

    def __init__(self, settings: LayeredSettings, architecture: str, crf: str | None = None) -> None:
        super().__init__(settings)
        self.architecture = resolve_name(architecture)
        self.new_crf = resolve_name(crf) if crf else None
        self.twin: NodeClassifier | None = None

    def new_network(self, in_channels: int, classes: int) -> Network:
        layers = self.architecture(self.settings, in_channels, classes)
        if self.new_crf:
            layers = with_crf_layers(layers, partial(self.new_crf, self.settings))
        return Network(layers)

    def fit(self, training: Training) -> Fit:
        if training.runtime.engine != "native":
            import_module("crfbench.gnn.pyg")  # It takes seconds, which must not count as the fit's.
        return super().fit(training)

    def learn(self, network: NodeClassifier, features: Matrix, training: Training) -> History:
        if self.runtime.engine == "native":
            return super().learn(network, features, training)
        from crfbench.gnn.pyg import StockNetwork

        twin = StockNetwork(self.network, sparse_features=self.runtime.engine == "pyg-sparse")
        history = super().learn(twin, features, training)
        twin.copy_to_native()
        self.twin = twin
        return history

    def losses(self, network: NodeClassifier, features: Matrix, training: Training) -> tuple[Loss, Loss]:
        """With `batch_size`, each step draws its own nodes and neighbours. Validation draws them once."""
        if not self.settings.batch_size:
            return super().losses(network, features, training)
        generator = np.random.default_rng([training.seed, 1])
        adjacency = SampledAdjacency(training.data.adjacency, self.settings.fanout, generator)
        validation_field = self._validation_field(features, training)
        validation_nodes = validation_field.order[: validation_field.sizes[0]]
        validation_criterion = self.criterion(training, validation_nodes)

        def train_loss() -> Tensor:
            nodes = _sample(training.train, self.settings.batch_size, generator)
            criterion = self.criterion(training, nodes)
            return criterion(network(network.prepare(features, adjacency, nodes)))

        def validation_loss() -> Tensor:
            return validation_criterion(network(validation_field))

        return train_loss, validation_loss

    def learned(self, features: Matrix, training: Training) -> dict[str, float]:
        if not self.new_crf:
            return {}
        with torch.no_grad():
            return self.network.eval().describe(self._validation_field(features, training))

    def predictor(self) -> NodeClassifier:
        return self.twin or self.network

    def _validation_field(self, features: Matrix, training: Training) -> ReceptiveField:
        adjacency = training.data.adjacency
        nodes = training.validation
        if self.settings.batch_size:
            generator = np.random.default_rng(training.seed)
            adjacency = SampledAdjacency(adjacency, self.settings.fanout, generator)
            nodes = _sample(nodes, max(self.settings.batch_size, _MIN_VALIDATION_SAMPLE), generator)
        return self.network.prepare(features, adjacency, nodes)


def _sample(nodes: np.ndarray, size: int, generator: np.random.Generator) -> np.ndarray:
    """Up to `size` of the nodes, sorted."""
    return np.sort(generator.choice(nodes, min(size, len(nodes)), replace=False, shuffle=False))


@torch.no_grad()
def representations(model: TrainedModule, graph: Graph) -> dict[str, np.ndarray]:
    """Every node's values at the layers worth drawing.

    These are the first hidden layer, before and after its CRF layer if it has one, and the last layer.
    """
    network = model.predictor().eval()
    features, adjacency = model.inputs(graph)
    nodes = np.arange(len(graph.labels))
    if not isinstance(network, Network):
        return {"last layer": network(network.prepare(features, adjacency, nodes)).numpy()}
    found: dict[str, Tensor] = {}
    for layer, output in network.outputs(network.prepare(features, adjacency, nodes)):
        if isinstance(layer, Activation) and not found:
            found["hidden layer"] = output
        elif isinstance(layer, CRFSmoothing) and "hidden layer" in found:
            found["CRF input"] = found.pop("hidden layer")
            found["CRF output"] = output
    found["last layer"] = output
    return {name: values.numpy() for name, values in found.items()}
