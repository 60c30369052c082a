"""The search for the α and β that maximise a likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crfbench.gcrf.coordinates import Coordinates, Scale
from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import Problem
from crfbench.gcrf.optimise import Minimiser
from crfbench.gcrf.solvers import solver_for

TOLERANCE = 1e-9
"""The gain per known target that is not worth another step."""

ROUGH_TOLERANCE = 1e-7
"""The same for a stage that only prepares the next one."""

SAMPLE_CELLS = 2**13
"""A problem with several times this many known targets is first solved on a sample of about this size."""


class Search:
    """Maximises one likelihood after another, each from the weights and curvature that the last one left.

    Args:
        problem: The training data.
        scale: The limits of Σα.
        by_known: Whether the likelihoods need the instances of a graph to know the same targets.
    """

    def __init__(self, problem: Problem, scale: Scale, *, by_known: bool = False) -> None:
        self.solver = solver = solver_for(problem)
        self.batches, self.cells = solver.split(problem, by_known=by_known), problem.cells
        sample = _sample(problem)
        self.sample = (solver.split(sample, by_known=by_known), sample.cells) if sample else None
        degrees = solver.mean_degrees(self.batches)
        self.space = space = Coordinates(
            problem.predictions.shape[2], np.where(degrees > 0, degrees, 1), scale
        )
        self.minimiser = Minimiser(space.start, space.first_hessian(), space.lower, space.upper)
        self.objective, self.converged = -np.inf, False

    @property
    def weights(self) -> Weights:
        """The best weights so far."""
        return self.space.weights(self.minimiser.position)

    def approach(self, likelihood: Callable[[Any], Any]) -> None:
        """Move near the maximum of `likelihood` cheaply, where the problem is large enough to sample."""
        if self.sample:
            self._climb(likelihood, *self.sample, ROUGH_TOLERANCE)

    def maximise(self, likelihood: Callable[[Any], Any], tolerance: float = TOLERANCE) -> None:
        """Move to the maximum of `likelihood`."""
        self._climb(likelihood, self.batches, self.cells, tolerance)

    def _climb(
        self, likelihood: Callable[[Any], Any], batches: list[Any], cells: int, tolerance: float
    ) -> None:
        space = self.space

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights = space.weights(point)
            value, by_weights = self.solver.evaluate(likelihood, batches, weights)
            penalty, by_penalty = space.spring(point)
            return penalty - value / cells, by_penalty - space.gradient(point, weights, by_weights) / cells

        least, self.converged = self.minimiser.minimise(loss, tolerance)
        self.objective = float((space.spring(self.minimiser.position)[0] - least) * cells)


def _sample(problem: Problem) -> Problem | None:
    """Evenly spaced instances with something known, or None where a sample would save little."""
    rows = np.flatnonzero(problem.known.any(axis=1))
    stride = min(problem.cells // SAMPLE_CELLS, len(rows) // 100, 32)
    return problem.take(rows[::stride]) if stride >= 4 else None
