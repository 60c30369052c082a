"""crf-plus: a perceptron with a CRF on its outputs, which also learns from the unlabelled nodes.

It trains each of a few designs, and keeps the one with the lowest validation loss.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crfbench.gnn import ops
from crfbench.gnn.crf import CRFLayer, normalised_similarities
from crfbench.gnn.layers import Activation, Dense, propagate
from crfbench.gnn.model import TrainedModule
from crfbench.gnn.network import Network, NodeClassifier
from crfbench.gnn.receptive_field import NodeFeatures, ReceptiveField
from crfbench.gnn.training import History, Loss
from crfbench.problem import Matrix, Training
from crfbench.settings.networks import PlusSettings

_WARM_UP_EPOCHS = 100
_MIN_CLASS_SHARE = 1e-12
_TEMPERATURE_STEP = 1.1
_INVERSE_TEMPERATURE_BOUNDS = (0.1, 10.0)


class Design(NamedTuple):
    """A value for each setting that may be `auto`. `PlusSettings` describes them."""

    iterations: int
    teleport: float = 1.0
    convolve: bool = False
    compatibility: bool = False
    node_dropout: float = 0.0
    consistency: float = 0.0
    temperature: float = 0.55
    balance: float = 0.0


_DEEP = Design(10, teleport=0.16, node_dropout=0.55, consistency=2.0)
_DESIGNS = (
    _DEEP,  # for neighbours that are alike, and few labels
    _DEEP._replace(consistency=1.25, temperature=0.2, balance=0.2),  # the same, with sharper targets
    Design(1, teleport=0.05, convolve=True),  # for neighbours whose features tell more than a node's own
    Design(1, teleport=0.5, convolve=True, compatibility=True),  # for neighbours that differ in a regular way
    Design(0, teleport=_DEEP.teleport),  # for a graph that tells nothing
)


def designs(settings: PlusSettings) -> list[Design]:
    """The designs that remain distinct once the user's own values replace theirs."""
    values = settings.model_dump(include=set(Design._fields))
    fixed = {name: value for name, value in values.items() if value != "auto"}
    candidates = [_with_unused_values_reset(design._replace(**fixed)) for design in _DESIGNS]
    return list(dict.fromkeys(candidates))


def _with_unused_values_reset(design: Design) -> Design:
    """Give each value that has no effect its default, so that designs which train alike are equal."""
    unused = []
    if not design.iterations:
        unused += ["teleport", "compatibility", "node_dropout"]
    if not design.consistency:
        unused += ["temperature", "balance"]
    return design._replace(**{name: Design._field_defaults[name] for name in unused})


class CentredDense(Dense):
    """(dropout(X) − mean)·W + b, in a way that leaves a sparse X sparse. With `convolve` it is a GCN's layer."""

    def __init__(self, in_channels: int, design: Design, settings: PlusSettings) -> None:
        super().__init__(in_channels, settings.hidden, settings.dropout)
        self.hops = int(design.convolve)
        self.mean = nn.Buffer(torch.zeros(1, in_channels))

    def forward(self, x: Tensor | NodeFeatures, field: ReceptiveField, depth: int) -> Tensor:
        z = self.project(x).sub_(ops.matmul(self.mean, self.weight))
        if self.hops:
            return propagate(field.symmetric_normalised(depth), z, self.bias)
        return z.add_(self.bias)


class OutputCRF(Dense):
    """The logits H + b. From H = B = dropout(X)·W, it repeats the mean-field step of a CRF:

        energy = α·Σ_i ‖H_i − B_i‖²  +  β·Σ_edges g_ij·‖H_i/√d_i − H_j/√d_j‖²
        H ← (α·B + β·Â·H) / (α + β),    Â = D^-½ g D^-½,    α / (α + β) = teleport

    g is 1 on edges and self-loops, or the edge's weight. A learned similarity multiplies it, with a mean
    of 1 at each node. With a compatibility matrix M, each step sends H·M in place of H.

    Attributes, under the names that saved models hold:
        crf: the parameters of the similarity.
        turn: M − I, or None if there is no compatibility matrix.
        sharpness: the inverse temperature, which multiplies the logits outside training.
    """

    def __init__(self, classes: int, design: Design, settings: PlusSettings) -> None:
        super().__init__(settings.hidden, classes, settings.dropout)
        self.hops = design.iterations
        self.design = design
        self.symmetric = settings.symmetric
        self.similarity_decay = settings.similarity_decay
        self.crf = CRFLayer(classes, settings.similarity, learn_weights=False)
        self.turn = nn.Parameter(torch.zeros(classes, classes)) if design.compatibility else None
        self.sharpness = nn.Buffer(torch.ones(()))

    def own_weight_decays(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.crf.parameters(), self.similarity_decay)

    def forward(self, x: Tensor | NodeFeatures, field: ReceptiveField, depth: int) -> Tensor:
        h = self.project(x)
        if self.hops:
            h = self._mean_field(h, field, depth)
        logits = h + self.bias
        return logits if self.training else self.sharpness * logits

    def _mean_field(self, unary: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        steps = [field.with_self_loops(depth + remaining).pattern for remaining in reversed(range(self.hops))]
        weights = self._edge_weights(unary, field, depth + self.hops - 1)
        gate = 1 - self.design.teleport
        if self.training and self.design.node_dropout:
            node_mask = ops.dropout(unary.new_ones(len(unary), 1), self.design.node_dropout, training=True)
            unary = unary * node_mask
        if self.turn is None:
            return ops.mean_field(steps, weights, unary.new_full((steps[0].rows, 1), gate), unary)
        h = unary
        for step in steps:
            own = unary[: step.rows]
            messages = h + ops.matmul(h, self.turn)
            h = own.lerp(ops.aggregate(step, weights[: step.edges], messages), gate)
        return h

    def _edge_weights(self, unary: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        edges = field.symmetric_normalised(depth) if self.symmetric else field.row_normalised(depth)
        if self.crf.similarity != "uniform":
            pattern = edges.pattern
            shares = normalised_similarities(self.crf, unary, pattern)
            edges = edges.scaled_by(shares * pattern.degrees[pattern.targets, None])
        return edges.values


class ConsistencyLoss:
    """A pass with dropout should give the sharpened prediction of the last pass without it.

    Sharpening favours the classes that are already large, until some vanish. So each class's probabilities
    are first divided by its share of all nodes, to the power `balance`.

    Arrays here are (classes, nodes), since torch's softmax is several times as fast that way round.
    """

    def __init__(self, weight: float, temperature: float, balance: float) -> None:
        self.weight = weight
        self.temperature = temperature
        self.balance = balance
        self.updates = 0

    def update_target(self, logits: Tensor) -> None:
        """Take the target from the logits of a pass without dropout."""
        if not self.weight:
            return
        scores = logits.T.contiguous()
        class_shares = scores.softmax(0).mean(1, keepdim=True).clamp_min(_MIN_CLASS_SHARE)
        balanced = scores - self.balance * class_shares.log()
        self.target = (balanced / self.temperature).softmax(0)
        self.updates += 1

    def __call__(self, logits: Tensor) -> Tensor | float:
        if not self.updates:
            return 0.0
        squared_error = functional.mse_loss(logits.T.softmax(0), self.target, reduction="sum")
        warm_up = min(1, self.updates / _WARM_UP_EPOCHS)
        return self.weight * warm_up / len(logits) * squared_error


def recalibrate(inverse_temperature: Tensor, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """One step of temperature scaling. It updates `inverse_temperature`, and returns the Brier score there.

    The candidates are the present value, a step up and a step down. Early stopping uses this score because
    the consistency loss makes the network overconfident. The plain log loss would rise for that reason alone,
    and stop the training while accuracy still improves.

    With no mistake on n nodes the inverse temperature would grow without end. So a candidate is ruled out if
    its mean confidence is over (n + 1) / (n + 2), which is Laplace's rule of succession.

    Args:
        weights: the weight of each node. They sum to 1.
    """
    steps = logits.new_tensor([1, _TEMPERATURE_STEP, 1 / _TEMPERATURE_STEP])
    candidates = (inverse_temperature * steps).clamp(*_INVERSE_TEMPERATURE_BOUNDS)
    probabilities = (candidates[:, None, None] * logits.T).softmax(1)  # (candidates, classes, nodes)
    errors = probabilities - functional.one_hot(labels, logits.shape[1]).T
    brier_scores = errors.square().sum(1) @ weights

    confidence = probabilities.amax(1).mean(1)
    is_overconfident = confidence > (len(labels) + 1) / (len(labels) + 2)
    step_down = len(candidates) - 1
    if is_overconfident[step_down]:
        best = step_down
    else:
        best = int(brier_scores.masked_fill(is_overconfident, torch.inf).argmin())
    inverse_temperature.copy_(candidates[best])
    return brier_scores[best]


class _Trial(NamedTuple):
    design: Design
    network: Network
    history: History


class CRFPlus(TrainedModule):
    """It trains each design that the settings leave open, and keeps the one with the lowest validation loss."""

    settings: PlusSettings
    scaling_of_counts = "l2"

    def __init__(self, settings: PlusSettings) -> None:
        super().__init__(settings)
        self.design = designs(settings)[0]

    def new_network(self, in_channels: int, classes: int) -> Network:
        hidden = CentredDense(in_channels, self.design, self.settings)
        output = OutputCRF(classes, self.design, self.settings)
        return Network([hidden, Activation(torch.relu_), output])

    def learn(self, network: NodeClassifier, features: Matrix, training: Training) -> History:
        """Train a new network for each design, and keep the best in place of `network`."""
        mean = torch.as_tensor(features[training.visible].mean(axis=0))
        trials = []
        for design in designs(self.settings):
            self.design = design
            candidate = self.new_network(features.shape[1], self.classes).to(self.runtime.device)
            candidate.get_buffer("layers.0.mean").copy_(mean)
            history = super().learn(candidate, features, training)
            trials.append(_Trial(design, candidate, history))
        best = min(trials, key=lambda trial: trial.history.kept_loss)
        self.design = best.design
        self.network = best.network
        discarded_seconds = sum(trial.history.epoch_seconds for trial in trials if trial is not best)
        return replace(best.history, discarded_epoch_seconds=discarded_seconds)

    def losses(self, network: NodeClassifier, features: Matrix, training: Training) -> tuple[Loss, Loss]:
        """With the consistency loss both passes cover every node, and the validation pass sets its target."""
        adjacency = training.data.adjacency
        train, validation = training.train, training.validation
        if self.design.consistency:
            others = np.setdiff1d(np.arange(features.shape[0]), np.r_[train, validation])
            train_field = network.prepare(features, adjacency, np.r_[train, validation, others])
            validation_field = train_field
            validation_rows = slice(len(train), len(train) + len(validation))
        else:
            train_field = network.prepare(features, adjacency, train)
            validation_field = network.prepare(features, adjacency, validation)
            validation_rows = slice(len(validation))

        criterion = self.criterion(training, train)
        consistency = ConsistencyLoss(self.design.consistency, self.design.temperature, self.design.balance)
        labels = torch.as_tensor(training.data.labels[validation], device=self.runtime.device)
        weights = functional.normalize(self.class_weights(training)[labels], p=1, dim=0)
        inverse_temperature = network.get_buffer("layers.2.sharpness")

        def train_loss() -> Tensor:
            logits = network(train_field)
            return criterion(logits[: len(train)]) + consistency(logits)

        def validation_loss() -> Tensor:
            logits = network(validation_field) / inverse_temperature
            consistency.update_target(logits)
            return recalibrate(inverse_temperature, logits[validation_rows], labels, weights)

        return train_loss, validation_loss

    def learned(self, features: Matrix, training: Training) -> dict[str, float]:
        return {
            "iterations": float(self.design.iterations),
            "convolve": float(self.design.convolve),
            "compatibility": float(self.design.compatibility),
            "consistency": float(self.design.consistency),
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        design = {f"design.{name}": np.array([value]) for name, value in self.design._asdict().items()}
        return super().to_arrays() | design

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.design = Design(*(arrays[f"design.{name}"].item() for name in Design._fields))
        super().from_arrays(arrays)
