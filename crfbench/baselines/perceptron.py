"""A network with one hidden layer, for all outputs at once.

scikit-learn's has no dropout, cannot skip an unknown target, and stops on subset accuracy, not on the loss.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from crfbench.baselines.columns import averages
from crfbench.baselines.predictor import Loss, Standardised
from crfbench.errors import FitError
from crfbench.problem import Dependence, Matrix
from crfbench.support.state import saved

_BATCH = 128
_LEAST_BATCHES = 8


class Layers(NamedTuple):
    """The parameters, or their gradients."""

    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray

    def hidden(self, features: Matrix) -> np.ndarray:
        return np.maximum(features @ self.hidden_weights + self.hidden_bias, 0)

    def scores(self, features: Matrix) -> np.ndarray:
        return self.hidden(features) @ self.output_weights + self.output_bias

    def gradients(self, features: Matrix, loss: Loss, dropout_mask: np.ndarray, decay: float) -> "Layers":
        """Of the loss plus ½·decay·‖weights‖², where dropout multiplies the hidden units by `dropout_mask`."""
        hidden = self.hidden(features) * dropout_mask
        grad_scores = loss.gradient(hidden @ self.output_weights + self.output_bias)
        grad_hidden = (grad_scores @ self.output_weights.T) * dropout_mask * (hidden > 0)
        return Layers(
            features.T @ grad_hidden + decay * self.hidden_weights,
            grad_hidden.sum(axis=0),
            hidden.T @ grad_scores + decay * self.output_weights,
            grad_scores.sum(axis=0),
        )


@dataclass(eq=False, kw_only=True)
class Perceptron(Standardised):
    """ReLU units trained by Adam. It keeps the epoch with the least loss on held-out rows."""

    kind = "perceptron"

    hidden: int
    dropout: float
    lr: float
    weight_decay: float
    epochs: int
    patience: int

    hidden_weights_: np.ndarray = saved("features", "units")
    hidden_bias_: np.ndarray = saved("units")
    output_weights_: np.ndarray = saved("units", "varying outputs")
    output_bias_: np.ndarray = saved("varying outputs")

    def _learn(
        self, features: Matrix, targets: np.ndarray, dependence: Dependence, sample_weight: np.ndarray | None
    ) -> None:
        generator = np.random.default_rng(self.seed)
        layers = self._initial_layers(features.shape[1], targets, sample_weight, generator)
        loss = Loss.of(targets, self.binary, sample_weight)
        if self.patience:
            train, test = self._hold_out(len(targets), dependence)
        else:
            train = test = np.arange(len(targets))
        test_features, test_loss = features[test], loss.take(test)
        best_loss = np.inf
        waited = 0
        with np.errstate(over="ignore", invalid="ignore"):
            for averaged in self._epochs(layers, features[train], loss.take(train), generator):
                value = test_loss.value(averaged.scores(test_features))
                if not np.isfinite(value):
                    raise FitError("The network's loss is no longer finite. Lower lr.")
                if value < best_loss or not self.patience:
                    best_loss = value
                    best_layers = averaged
                    waited = 0
                else:
                    waited += 1
                    if waited >= self.patience:
                        break
        self.hidden_weights_, self.hidden_bias_, self.output_weights_, self.output_bias_ = best_layers

    def _scores(self, features: Matrix) -> np.ndarray:
        layers = Layers(self.hidden_weights_, self.hidden_bias_, self.output_weights_, self.output_bias_)
        return layers.scores(features.astype(float))

    def _initial_layers(
        self,
        inputs: int,
        targets: np.ndarray,
        sample_weight: np.ndarray | None,
        generator: np.random.Generator,
    ) -> Layers:
        """It starts by predicting each output's average."""
        hidden_weights = generator.normal(0, np.sqrt(2 / (inputs + self.hidden)), (inputs, self.hidden))
        output_weights = np.zeros((self.hidden, targets.shape[1]))
        means = averages(targets, self.binary, sample_weight)
        output_bias = logit(means) if self.binary else means
        parts = hidden_weights, np.zeros(self.hidden), output_weights, output_bias
        return Layers(*(part.astype(np.float32) for part in parts))

    def _epochs(
        self, layers: Layers, features: Matrix, loss: Loss, generator: np.random.Generator
    ) -> Iterator[Layers]:
        """Train `layers` in place, and yield their mean over the steps of each epoch, which is less noisy."""
        rows = features.shape[0]
        batches = min(rows, max(_LEAST_BATCHES, rows // _BATCH))
        adam = _Adam(layers, self.lr)
        for _ in range(self.epochs):
            totals = [np.zeros_like(part) for part in layers]
            for batch in np.array_split(generator.permutation(rows), batches):
                draws = generator.random((len(batch), self.hidden), np.float32)
                dropout_mask = (draws >= self.dropout) / np.float32(1 - self.dropout)
                adam.step(
                    layers.gradients(features[batch], loss.take(batch), dropout_mask, self.weight_decay)
                )
                for total, part in zip(totals, layers, strict=True):
                    total += part
            yield Layers(*(total / batches for total in totals))


class _Adam:
    """Kingma and Ba (2015), with their constants."""

    def __init__(self, layers: Layers, lr: float) -> None:
        self.state = [(part, np.zeros_like(part), np.zeros_like(part)) for part in layers]
        self.lr = lr
        self.steps = 0

    def step(self, gradients: Layers) -> None:
        self.steps += 1
        rate = self.lr * (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        for (part, mean, square), gradient in zip(self.state, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            part -= rate * mean / (np.sqrt(square) + 1e-8)
