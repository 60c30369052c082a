"""The training loop of every network."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter

import torch
from torch import Tensor, nn

from crfbench.errors import FitError
from crfbench.gnn import ops

Loss = Callable[[], Tensor]


class Adam:
    """Adam with an L2 penalty for each parameter. torch's own would take a third of a small network's epoch.

    Attributes:
        values: a flat view of each parameter, through which it is updated.
    """

    def __init__(self, decays: Mapping[nn.Parameter, float], lr: float) -> None:
        self.parameters = list(decays)
        self.decays = list(decays.values())
        self.lr = lr
        self.steps = 0
        for parameter in self.parameters:
            parameter.data = parameter.data.contiguous()
        self.values = [parameter.detach().view(-1) for parameter in self.parameters]
        self.moments = [(torch.zeros_like(values), torch.zeros_like(values)) for values in self.values]

    def step(self, loss: Tensor) -> None:
        grads = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        self.steps += 1
        for decay, grad, moments, values in zip(self.decays, grads, self.moments, self.values, strict=True):
            ops.adam_step(self.lr, decay, self.steps, grad, *moments, values)


@dataclass
class History:
    """The losses and the time of each epoch.

    Attributes:
        kept_epoch: the epoch whose weights were kept, counted from 1.
        discarded_epoch_seconds: the sum of `epoch_seconds` over the other networks that the fit tried.
    """

    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    kept_epoch: int = 0
    discarded_epoch_seconds: float = 0.0

    @property
    def curve(self) -> dict[str, list[float]]:
        epochs = [float(epoch) for epoch in range(1, len(self.seconds) + 1)]
        return {"epoch": epochs, "train_loss": self.train_loss, "validation_loss": self.validation_loss}

    @property
    def kept_loss(self) -> float:
        return self.validation_loss[self.kept_epoch - 1]

    @property
    def epoch_seconds(self) -> float:
        """The median time of an epoch. The first also loads kernels, so it counts only if it is alone."""
        return median(self.seconds[1:] or self.seconds) + self.discarded_epoch_seconds


@ops.reusing_buffers()
def train(
    network: nn.Module,
    optimiser: Adam,
    train_loss: Loss,
    validation_loss: Loss,
    epochs: int,
    patience: int,
) -> History:
    """Early stopping: stop after `patience` epochs with no lower validation loss, and restore the best weights.

    With `patience` 0 every epoch is run, and the last weights are kept.
    """

    def state() -> list[Tensor]:
        return [*optimiser.values, *network.buffers()]

    history = History()
    best_loss = math.inf
    best_state: list[Tensor] = []
    for epoch in range(1, epochs + 1):
        start = perf_counter()
        network.train()
        loss = train_loss()
        optimiser.step(loss)
        network.eval()
        with torch.no_grad():
            train_value = loss.item()
            validation_value = validation_loss().item()  # `item` waits for the device.
        if not (math.isfinite(train_value) and math.isfinite(validation_value)):
            raise FitError(f"The loss stopped being finite at epoch {epoch}. Try a lower lr.")

        if not patience:
            history.kept_epoch = epoch
        elif validation_value < best_loss:
            history.kept_epoch = epoch
            best_loss = validation_value
            best_state = [tensor.clone() for tensor in state()]
        history.train_loss.append(train_value)
        history.validation_loss.append(validation_value)
        history.seconds.append(perf_counter() - start)
        if patience and epoch - history.kept_epoch >= patience:
            break
    for tensor, best in zip(state(), best_state, strict=False):
        tensor.copy_(best)
    return history
