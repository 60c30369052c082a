"""How crf-plus trains, and how it chooses its design."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crfbench.gnn.layers import Activation
from crfbench.gnn.model import TrainedModule
from crfbench.gnn.network import Network
from crfbench.gnn.plus.designs import Design, designs
from crfbench.gnn.plus.layers import Centred, OutputField
from crfbench.gnn.plus.losses import Teacher, recalibrate
from crfbench.gnn.training import History, Loss
from crfbench.problem import Matrix, Training
from crfbench.settings.networks import PlusSettings


class CRFPlus(TrainedModule):
    """It trains each design that the settings leave open, and keeps the one with the least validation loss."""

    settings: PlusSettings
    scaling_of_counts = "l2"

    def __init__(self, settings: PlusSettings) -> None:
        super().__init__(settings)
        self.design = designs(settings)[0]

    def new_network(self, inputs: int, classes: int) -> Network:
        form = self.design, self.settings
        return Network([Centred(inputs, *form), Activation(torch.relu_), OutputField(classes, *form)])

    def learn(self, network: Any, features: Matrix, training: Training) -> History:
        mean = features[training.visible].mean(axis=0)
        tried = []
        for design in designs(self.settings):
            self.design = design
            network = self.new_network(features.shape[1], self.classes).to(self.runtime.device)
            network.layers[0].mean.copy_(torch.as_tensor(mean))
            tried.append((super().learn(network, features, training), network, design))
        history, self.network, self.design = min(tried, key=lambda each: each[0].kept_loss)
        return replace(history, beside=sum(each.epoch_seconds for each, *_ in tried if each is not history))

    def losses(self, network: Any, features: Matrix, training: Training) -> tuple[Loss, Loss]:
        """With the consistency loss both passes cover every node, and the validation pass teaches the next step."""
        trained, validated = training.train, training.validation
        if self.design.consistency:
            rest = np.setdiff1d(np.arange(features.shape[0]), np.r_[trained, validated])
            fields = [network.prepare(features, training.data.adjacency, np.r_[trained, validated, rest])] * 2
        else:
            fields = [
                network.prepare(features, training.data.adjacency, nodes) for nodes in (trained, validated)
            ]
        start = len(trained) if self.design.consistency else 0
        train_error = self.error(training, trained)
        labels = torch.as_tensor(training.data.labels[validated], device=self.runtime.device)
        weights = functional.normalize(self.class_weights(training)[labels], p=1, dim=0)
        teacher = Teacher(self.design.consistency, self.design.temperature, self.design.balance)
        sharpness = network.layers[-1].sharpness

        def train_loss() -> Tensor:
            logits = network(fields[0])
            return train_error(logits[: len(trained)]) + teacher.loss(logits)

        def validation_loss() -> Tensor:
            logits = network(fields[1]) / sharpness
            teacher.watch(logits)
            return recalibrate(sharpness, logits[start : start + len(validated)], labels, weights)

        return train_loss, validation_loss

    def learned(self, features: Matrix, training: Training) -> dict[str, float]:
        return {
            name: float(getattr(self.design, name))
            for name in ("iterations", "convolve", "compatibility", "consistency")
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        return super().to_arrays() | {
            f"design.{name}": np.array([value]) for name, value in self.design._asdict().items()
        }

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.design = Design(*(arrays[f"design.{name}"].item() for name in Design._fields))
        super().from_arrays(arrays)
