"""What a regression learns from its held-out rows beside its means: how its errors correlate, and where they grow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from crfbench.baselines.columns import spreads, varying
from crfbench.gcrf.regression import GCRF
from crfbench.problem import Matrix, Prediction
from crfbench.stacking.graphs import learn_graph, normalised
from crfbench.support.state import saved


@dataclass(eq=False)
class ResidualField:
    """A GCRF centred on 0 for the errors, which lets known targets correct the predictions of the rest.

    In the field that gives the means, one β both draws the means together and correlates their errors.
    If drawing them together does harm, that β falls to 0. This field has a β for the errors alone.

    Attributes:
        varying: Whether each target's errors vary.
        marginal_std: Each target's standard deviation in this field, when no other is known.
    """

    alpha: np.ndarray = saved(1)
    beta: np.ndarray = saved("graphs")
    graphs: list[Matrix] = saved("outputs", "outputs")
    varying: np.ndarray = saved("outputs", dtype=np.bool_)
    marginal_std: np.ndarray = saved("outputs")

    def fit(self, errors: np.ndarray, graphs: Sequence[Matrix], sample_weight: np.ndarray | None) -> Self:
        """Fit held-out `errors` (M, N), on `graphs` and on the errors' own correlation."""
        self.varying = varying(errors)
        standard = np.where(self.varying, errors / spreads(errors, sample_weight), np.nan)
        self.graphs = list(graphs)
        if not any(map(sparse.issparse, graphs)):  # A wide table keeps to its sparse structure.
            self.graphs.append(normalised(learn_graph("correlation", standard, sample_weight)))
        field = GCRF().fit(np.zeros((*errors.shape, 1)), standard, self.graphs, sample_weight=sample_weight)
        self.alpha = field.alpha_
        self.beta = field.beta_
        self.marginal_std = field.predict_std(np.zeros((1, errors.shape[1], 1)), self.graphs)[0]
        return self

    def given(self, mean: np.ndarray, std: np.ndarray, known: np.ndarray) -> Prediction:
        """A prediction, corrected by the errors that it made on the `known` targets."""
        units = std / self.marginal_std
        errors = np.full(mean.shape, np.nan)
        np.divide(known - mean, units, out=errors, where=self.varying & (units > 0))
        field = GCRF.from_weights(self.alpha, self.beta)
        shift, conditional_std = field.predict(
            np.zeros((*mean.shape, 1)), self.graphs, known=errors, return_std=True
        )
        unknown = np.isnan(known)
        corrected = np.where(unknown, mean + self.varying * units * shift, known)
        return Prediction(corrected, unknown * units * conditional_std)


@dataclass(eq=False)
class HeldOutRange:
    """How far the held-out predictions went, and how far the base predictors disagreed on them.

    Beyond the first, an error in a slope grows with the distance, as in simple regression. Beyond the second,
    one predictor goes on where another, such as a forest, stays flat, and either may be right.

    Shapes: `scores` (M, N, K), in standard deviations of the targets from their means; `alpha` (K,).
    """

    rows: int = saved()
    weights: np.ndarray = saved("predictors")
    max_distance: np.ndarray = saved("outputs")
    max_disagreement: np.ndarray = saved("outputs")

    def fit(self, scores: np.ndarray, alpha: np.ndarray) -> Self:
        self.rows = len(scores)
        self.weights = alpha / alpha.sum()
        distance, disagreement = self._measure(scores)
        self.max_distance = distance.max(axis=0)
        self.max_disagreement = disagreement.max(axis=0)
        return self

    def widened(self, std: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """`std` (M, N), in the same units. It stays as it is within the range."""
        distance, disagreement = self._measure(scores)
        leverage = np.maximum(distance - self.max_distance, 0) ** 2 / self.rows
        excess = np.maximum(disagreement - self.max_disagreement, 0)
        return np.hypot(std * np.sqrt(1 + leverage), excess)

    def _measure(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The size of the base predictions' weighted mean, and their standard deviation around it."""
        mean = scores @ self.weights
        return np.abs(mean), np.sqrt((scores - mean[..., None]) ** 2 @ self.weights)
