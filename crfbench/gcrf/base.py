"""What the regression and classification models have in common: their weights."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats, reject
from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import Problem
from crfbench.gcrf.search import Search
from crfbench.gcrf.solvers import solver_for


class FieldModel:
    """A Gaussian field whose weights are learned by `fit` or given to `from_weights`.

    Attributes:
        alpha_: (K,), the weight of each base predictor.
        beta_: (L,), the weight of each graph.
        objective_: The maximised objective, summed over all instances.
        n_iter_: The number of quasi-Newton steps that the fit took.
        converged_: Whether the fit met its tolerance.
    """

    alpha_: np.ndarray
    beta_: np.ndarray
    objective_: float
    n_iter_: int
    converged_: bool

    @classmethod
    def from_weights(cls, alpha: ArrayLike, beta: ArrayLike, **settings: Any) -> Self:
        """A model that predicts with the given α (K,) and β (L,). `settings` go to the constructor."""
        model = cls(**settings)
        model.alpha_, model.beta_ = _checked("alpha", alpha), _checked("beta", beta)
        if not model.alpha_.any():
            raise UserError("alpha needs at least one positive weight.")
        return model

    def _keep(self, search: Search) -> None:
        self.alpha_, self.beta_ = search.weights
        self.objective_, self.converged_ = search.objective, search.converged
        self.n_iter_ = search.minimiser.iterations

    def _weights_for(self, problem: Problem) -> Weights:
        if not hasattr(self, "alpha_"):
            raise UserError(
                f"This {type(self).__name__} is not fitted. Call fit, or build it with from_weights."
            )
        predictors, graphs = problem.predictions.shape[2], problem.graphs.shape[1]
        if predictors != len(self.alpha_):
            raise UserError(
                f"R holds {predictors} base predictors, but alpha has {len(self.alpha_)} weights."
            )
        if graphs != len(self.beta_):
            raise UserError(f"S holds {graphs} graphs, but beta has {len(self.beta_)} weights.")
        return Weights(self.alpha_, self.beta_)

    def _moments(self, problem: Problem, *, variances: bool) -> tuple[np.ndarray, np.ndarray]:
        return solver_for(problem).moments(problem, self._weights_for(problem), variances)


def _checked(name: str, weights: ArrayLike) -> np.ndarray:
    values = np.atleast_1d(as_floats(name, weights)).copy()
    if values.ndim != 1:
        raise UserError(f"{name} must be a list of weights, not an array of shape {values.shape}.")
    reject(name, values, ~np.isfinite(values) | (values < 0), "weights must be finite and not negative")
    return values
