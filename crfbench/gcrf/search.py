"""The search for the α and β that maximise a likelihood, and the coordinates in which it runs."""

from typing import NamedTuple

import numpy as np

from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import FieldData
from crfbench.gcrf.optimise import Minimiser
from crfbench.gcrf.solvers import Solver

TOLERANCE = 1e-9
"""The gain per known target that is not worth another step."""

ROUGH_TOLERANCE = 1e-7
"""The same for a stage that only prepares the next one."""

SAMPLE_CELLS = 2**13
"""A problem with several times this many known targets is first solved on a sample of about this size."""

LEAST_SAMPLE_ROWS = 100
LEAST_SAMPLE_STRIDE = 4
MOST_SAMPLE_STRIDE = 32

SMALLEST_RATIO = 1e-10
"""Stands for zero in a share or a strength, so that all weights stay positive."""

LARGEST_STRENGTH = 1e7
"""The limit on a graph's strength, which keeps Q well conditioned."""

INITIAL_STRENGTH = 0.3
INITIAL_CURVATURE = 0.2
PENALTY_WEIGHT = 10.0


class AlphaRange(NamedTuple):
    """Where Σα starts and may go."""

    start: float
    least: float
    most: float
    knee: float = 0.0  # The search is linear in 1 / Σα below this value, and logarithmic above.

    @classmethod
    def fixed(cls, value: float) -> "AlphaRange":
        return cls(value, value, value)

    @property
    def is_free(self) -> bool:
        return self.least < self.most


class Coordinates:
    """α and β in coordinates that suit an optimiser.

    The mean μ depends only on the ratios of the weights, and Σα then sets the variance. So a point holds

        K shares         α_k / Σα
        L strengths      β_l·degree_l / Σα, as log(1 + strength)
        the variance     1 / Σα, as log(knee + variance)

    In the logarithms of the weights, an optimum at α_k = 0, β_l = 0 or Σα = ∞ is infinitely far away, and the
    gradient vanishes on the way there. Here it lies on a bound, which one step can reach.

    Args:
        predictors: K.
        degrees: (L,), each graph's mean weighted degree, which makes the search independent of its units.
        alpha_range: The limits of Σα.
    """

    def __init__(self, predictors: int, degrees: np.ndarray, alpha_range: AlphaRange) -> None:
        self.predictors = predictors
        self.degrees = degrees
        self.alpha_range = alpha_range
        self.start = self._point(1 / predictors, INITIAL_STRENGTH, alpha_range.start)
        self.lower = self._point(SMALLEST_RATIO, SMALLEST_RATIO, alpha_range.most)
        self.upper = self._point(np.inf, LARGEST_STRENGTH, alpha_range.least)
        self.is_share = (np.arange(len(self.start)) < predictors).astype(float)

    def weights(self, point: np.ndarray) -> Weights:
        """α and β at `point`."""
        shares = point[: self.predictors]
        strengths = np.expm1(point[self.predictors : -1])
        variance = np.exp(point[-1]) - self.alpha_range.knee
        total_alpha = min(max(1 / variance, self.alpha_range.least), self.alpha_range.most)
        alpha = shares * (total_alpha / point.dot(self.is_share))
        beta = total_alpha * strengths / self.degrees
        return Weights(alpha, beta)

    def backward(self, point: np.ndarray, weights: Weights, grad_weights: Weights) -> np.ndarray:
        """Carry a gradient with respect to α and β back to `point`, whose `weights` they are."""
        alpha, beta = weights
        grad_alpha, grad_beta = grad_weights
        total_alpha = alpha.sum()
        along_alpha = alpha.dot(grad_alpha)
        grad = np.zeros(len(point))
        grad[: self.predictors] = (total_alpha * grad_alpha - along_alpha) / point.dot(self.is_share)
        grad[self.predictors : -1] = grad_beta * (beta + total_alpha / self.degrees)
        if self.alpha_range.is_free:
            grad[-1] = -(along_alpha + beta.dot(grad_beta)) * (1 + self.alpha_range.knee * total_alpha)
        return grad

    def penalty(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """A quadratic penalty, with its gradient, that keeps the shares' sum at 1. The sum affects no weight."""
        excess = point.dot(self.is_share) - 1
        return PENALTY_WEIGHT * excess**2 / 2, PENALTY_WEIGHT * excess * self.is_share

    def initial_hessian(self) -> np.ndarray:
        """A guess at the Hessian of a loss per target, with the penalty."""
        penalty_hessian = PENALTY_WEIGHT * np.outer(self.is_share, self.is_share)
        return INITIAL_CURVATURE * np.eye(len(penalty_hessian)) + penalty_hessian

    def _point(self, share: float, strength: float, total_alpha: float) -> np.ndarray:
        values = [share, np.log1p(strength), np.log(self.alpha_range.knee + 1 / total_alpha)]
        return np.repeat(values, [self.predictors, len(self.degrees), 1])


class WeightSearch:
    """Maximises a solver's likelihood in stages, each from the weights and curvature that the last one left.

    Attributes:
        objective: The likelihood where the last stage ended.
        converged: Whether that stage met its tolerance.
    """

    def __init__(self, solver: Solver, alpha_range: AlphaRange) -> None:
        degrees = solver.mean_degrees()
        degrees[degrees <= 0] = 1  # A graph with no edges has no units to remove.
        coordinates = Coordinates(solver.data.predictions.shape[2], degrees, alpha_range)
        hessian = coordinates.initial_hessian()
        self.solver = solver
        self.coordinates = coordinates
        self.minimiser = Minimiser(coordinates.start, hessian, coordinates.lower, coordinates.upper)
        self.objective = -np.inf
        self.converged = False

    @property
    def weights(self) -> Weights:
        """The best weights so far."""
        return self.coordinates.weights(self.minimiser.position)

    def warm_start(self) -> None:
        """Move near the maximum cheaply on a sample of the instances, if there are enough of them."""
        rows = _sample_rows(self.solver.data)
        if rows is not None:
            self._maximise(self.solver.take(rows), ROUGH_TOLERANCE)

    def maximise(self, tolerance: float = TOLERANCE) -> None:
        """Move to the maximum on all instances."""
        self._maximise(self.solver, tolerance)

    def _maximise(self, solver: Solver, tolerance: float) -> None:
        coordinates = self.coordinates
        known_weight = solver.data.known_weight

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights = coordinates.weights(point)
            value, grad_weights = solver.evaluate(weights)
            grad = coordinates.backward(point, weights, grad_weights)
            penalty, grad_penalty = coordinates.penalty(point)
            return penalty - value / known_weight, grad_penalty - grad / known_weight

        least_loss, self.converged = self.minimiser.minimise(loss, tolerance)
        penalty, _ = coordinates.penalty(self.minimiser.position)
        self.objective = float((penalty - least_loss) * known_weight)


def _sample_rows(data: FieldData) -> np.ndarray | None:
    """Evenly spaced instances with something known, or None where a sample would save little."""
    rows = np.flatnonzero(data.known.any(axis=1))
    stride = min(data.known_count // SAMPLE_CELLS, len(rows) // LEAST_SAMPLE_ROWS, MOST_SAMPLE_STRIDE)
    return rows[::stride] if stride >= LEAST_SAMPLE_STRIDE else None
