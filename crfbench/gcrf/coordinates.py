"""α and β in coordinates that suit an optimiser."""

from typing import NamedTuple

import numpy as np

from crfbench.gcrf.field import Weights

SMALLEST_RATIO = 1e-10
"""Stands for zero in a share or a strength, so that all weights stay positive."""

LARGEST_STRENGTH = 1e7
"""The limit on a graph's strength, which keeps Q well conditioned."""

FIRST_STRENGTH = 0.3
TYPICAL_CURVATURE = 0.2
SPRING_STIFFNESS = 10.0


class Scale(NamedTuple):
    """Where Σα starts and may go."""

    start: float
    least: float
    most: float
    knee: float = 0.0  # The search is linear in 1 / Σα below this value, and logarithmic above.

    @classmethod
    def held(cls, value: float) -> "Scale":
        return cls(value, value, value)

    @property
    def is_free(self) -> bool:
        return self.least < self.most


class Coordinates:
    """The mean μ depends only on the ratios of the weights, and Σα then sets the variance. So a point holds

        K shares         α_k / Σα
        L strengths      β_l·degree_l / Σα, as log(1 + strength)
        the spread       1 / Σα, as log(knee + spread)

    In the logarithms of the weights, an optimum at α_k = 0, β_l = 0 or Σα = ∞ lies beyond an endless
    plateau. Here it is a wall at the foot of a slope, which one step reaches.

    Args:
        predictors: K.
        degrees: (L,), each graph's mean weighted degree, which makes the search blind to its units.
        scale: The limits of Σα.
    """

    def __init__(self, predictors: int, degrees: np.ndarray, scale: Scale) -> None:
        self.predictors, self.degrees, self.scale = predictors, degrees, scale
        self.start = self._point(1 / predictors, FIRST_STRENGTH, scale.start)
        self.lower = self._point(SMALLEST_RATIO, SMALLEST_RATIO, scale.most)
        self.upper = self._point(np.inf, LARGEST_STRENGTH, scale.least)
        self.is_share = (np.arange(len(self.start)) < predictors).astype(float)

    def weights(self, point: np.ndarray) -> Weights:
        """α and β at `point`."""
        shares, strengths = point[: self.predictors], np.expm1(point[self.predictors : -1])
        total = min(max(1 / (np.exp(point[-1]) - self.scale.knee), self.scale.least), self.scale.most)
        return Weights(shares * (total / point.dot(self.is_share)), total * strengths / self.degrees)

    def gradient(self, point: np.ndarray, weights: Weights, by_weights: Weights) -> np.ndarray:
        """Carry a gradient with respect to α and β over to `point`, whose `weights` they are."""
        (alpha, beta), (by_alpha, by_beta) = weights, by_weights
        total, along_alpha = alpha.sum(), alpha.dot(by_alpha)
        gradient = np.zeros(len(point))
        gradient[: self.predictors] = (total * by_alpha - along_alpha) / point.dot(self.is_share)
        gradient[self.predictors : -1] = by_beta * (beta + total / self.degrees)
        if self.scale.is_free:
            gradient[-1] = -(along_alpha + beta.dot(by_beta)) * (1 + self.scale.knee * total)
        return gradient

    def spring(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """A penalty, with its gradient, that keeps the shares' sum at 1. The sum affects no weight."""
        excess = point.dot(self.is_share) - 1
        return SPRING_STIFFNESS * excess**2 / 2, SPRING_STIFFNESS * excess * self.is_share

    def first_hessian(self) -> np.ndarray:
        """A guess at the Hessian of a loss per target, with the spring."""
        spring = SPRING_STIFFNESS * np.outer(self.is_share, self.is_share)
        return TYPICAL_CURVATURE * np.eye(len(spring)) + spring

    def _point(self, share: float, strength: float, total: float) -> np.ndarray:
        values = [share, np.log1p(strength), np.log(self.scale.knee + 1 / total)]
        return np.repeat(values, [self.predictors, len(self.degrees), 1])
