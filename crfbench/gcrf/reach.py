"""Wider intervals for predictions that go further than any held-out row tested."""

import numpy as np


class Reach:
    """How far the held-out predictions went, and how far the base predictors disagreed on them.

    Beyond the first, an error in a slope grows with the distance, as in simple regression. Beyond the second,
    one predictor goes on where another, such as a forest, stays flat, and either may be right.

    Shapes: `scores` (M, N, K), in standard deviations of the targets from their means; `alpha` (K,).
    """

    def __init__(self, scores: np.ndarray, alpha: np.ndarray) -> None:
        self.rows, self.shares = len(scores), alpha / alpha.sum()
        distance, disagreement = self._measure(scores)
        self.farthest, self.most_disagreement = distance.max(axis=0), disagreement.max(axis=0)

    def widened(self, std: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """`std` (M, N), in the same units. It stays as it is within the reach."""
        distance, disagreement = self._measure(scores)
        leverage = np.maximum(distance - self.farthest, 0) ** 2 / self.rows
        excess = np.maximum(disagreement - self.most_disagreement, 0)
        return np.hypot(std * np.sqrt(1 + leverage), excess)

    def _measure(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The size of the base predictions' weighted mean, and their standard deviation around it."""
        mean = scores @ self.shares
        return np.abs(mean), np.sqrt((scores - mean[..., None]) ** 2 @ self.shares)
