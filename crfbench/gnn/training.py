"""The training loop of every network."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter

import torch
from torch import Tensor, nn

from crfbench.errors import FitError
from crfbench.gnn.sparse import adam, reusing_buffers

Loss = Callable[[], Tensor]


class Adam:
    """Adam with an L2 penalty for each parameter. torch's own would be a third of a small network's epoch."""

    def __init__(self, decays: Mapping[nn.Parameter, float], lr: float) -> None:
        self.parameters, self.decays, self.lr, self.steps = list(decays), list(decays.values()), lr, 0
        for parameter in self.parameters:
            parameter.data = parameter.data.contiguous()
        self.values = [parameter.detach().view(-1) for parameter in self.parameters]
        self.moments = [(torch.zeros_like(values), torch.zeros_like(values)) for values in self.values]

    def step(self, loss: Tensor) -> None:
        slopes = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        self.steps += 1
        for decay, slope, moments, values in zip(self.decays, slopes, self.moments, self.values, strict=True):
            adam(self.lr, decay, self.steps, slope, *moments, values)


@dataclass
class History:
    """One entry for each epoch, and the epoch whose weights were kept, counted from 1.

    Attributes:
        beside: the seconds of an epoch of each network that was trained as its rival.
    """

    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    kept: int = 0
    beside: float = 0.0

    @property
    def curve(self) -> dict[str, list[float]]:
        epochs = [float(epoch) for epoch in range(1, len(self.seconds) + 1)]
        return {"epoch": epochs, "train_loss": self.train_loss, "validation_loss": self.validation_loss}

    @property
    def kept_loss(self) -> float:
        return self.validation_loss[self.kept - 1]

    @property
    def epoch_seconds(self) -> float:
        """The first epoch also loads kernels, so it counts only if it is alone."""
        return median(self.seconds[1:] or self.seconds) + self.beside


@reusing_buffers()
def train(
    network: nn.Module,
    optimiser: Adam,
    train_loss: Loss,
    validation_loss: Loss,
    epochs: int,
    patience: int,
) -> History:
    """Stop after `patience` epochs with no lower validation loss, and go back to the lowest.

    With `patience` 0 every epoch is run and the last one kept.
    """
    history, lowest, best = History(), math.inf, []
    for epoch in range(1, epochs + 1):
        start = perf_counter()
        network.train()
        loss = train_loss()
        optimiser.step(loss)
        network.eval()
        with torch.no_grad():
            losses = loss.item(), validation_loss().item()  # `item` waits for the device
        if not all(map(math.isfinite, losses)):
            raise FitError(f"The loss stopped being finite at epoch {epoch}. Try a lower lr.")
        if not patience or losses[1] < lowest:
            lowest, history.kept = losses[1], epoch
            best = [tensor.clone() for tensor in (*optimiser.values, *network.buffers())] if patience else []
        history.train_loss.append(losses[0])
        history.validation_loss.append(losses[1])
        history.seconds.append(perf_counter() - start)
        if patience and epoch - history.kept >= patience:
            break
    for tensor, kept in zip((*optimiser.values, *network.buffers()), best, strict=False):
        tensor.copy_(kept)
    return history
