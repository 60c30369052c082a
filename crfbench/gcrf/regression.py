"""The Gaussian CRF for real outputs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from crfbench.gcrf.base import FieldModel
from crfbench.gcrf.coordinates import Scale
from crfbench.gcrf.inputs import Problem, labelled_problem, unlabelled_problem, with_targets
from crfbench.gcrf.search import Search
from crfbench.gcrf.similarities import Graphs
from crfbench.gcrf.solvers import solver_for

SCALE_RANGE = 1e16
"""How far Σα may move from its first estimate. This binds only where the targets are fitted exactly."""


@dataclass(eq=False)
class GCRF(FieldModel):
    """Gaussian conditional random field for multi-target regression, fitted by maximum likelihood.

        y ~ N(μ, Σ)      Σ⁻¹ = 2·(Σ_k α_k·I + Σ_l β_l·L_l)      μ = Σ·2·R·α

    Shapes, for M instances, N outputs, K base predictors and L graphs:
        R: (M, N, K), the base predictions.
        Y: (M, N), the targets. NaN marks an unknown one, which is integrated out.
        S: (L, N, N), (M, L, N, N) or a list of sparse matrices, symmetric and non-negative; or None.
        null: (M, N), true where an output is removed from its instance's graph. It is predicted as NaN.
    """

    def fit(self, R: ArrayLike, Y: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None) -> Self:
        """Learn α and β."""
        problem = labelled_problem(R, Y, S, null, binary=False)
        search = Search(problem, _scale(problem), by_known=True)
        search.approach(search.solver.gaussian_likelihood)
        search.maximise(search.solver.gaussian_likelihood)
        self._keep(search)
        return self

    def predict(
        self,
        R: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        known: ArrayLike | None = None,
        return_std: bool = False,
    ) -> Any:
        """The mean of every output as (M, N), or with `return_std` the means and standard deviations.

        `known` (M, N) holds the targets that have been observed, and NaN elsewhere. The others are then
        predicted given those. A known target comes back as it is, with a standard deviation of 0.
        """
        problem = unlabelled_problem(R, S, null)
        if known is not None:
            problem = with_targets(problem, "known", known, binary=False)
        mean, variance = self._moments(problem, variances=return_std)
        return (mean, np.sqrt(variance)) if return_std else mean

    def predict_std(
        self, R: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None, known: ArrayLike | None = None
    ) -> np.ndarray:
        """The standard deviation of every output, as (M, N)."""
        return self.predict(R, S, null=null, known=known, return_std=True)[1]

    def objective(
        self, R: ArrayLike, Y: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None
    ) -> float:
        """The log-likelihood of the known targets at this model's weights, summed over instances."""
        problem = labelled_problem(R, Y, S, null, binary=False)
        solver, weights = solver_for(problem), self._weights_for(problem)
        return solver.evaluate(solver.gaussian_likelihood, solver.split(problem, by_known=True), weights)[0]


def _scale(problem: Problem) -> Scale:
    """Start Σα where the variance matches the error of the averaged base predictors, in any units."""
    error = np.nanmean((problem.targets - problem.predictions.mean(axis=2)) ** 2)
    start = 1 / (2 * (error or np.nanmean(problem.targets**2) or 1.0))
    return Scale(start, start / SCALE_RANGE, start * SCALE_RANGE)
