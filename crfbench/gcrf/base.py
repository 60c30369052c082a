"""What the regression and classification models have in common: their weights."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats, reject_bad_weights
from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import FieldData
from crfbench.gcrf.search import WeightSearch
from crfbench.gcrf.solvers import moments


class FieldModel:
    """A Gaussian field whose weights are learned by `fit` or given to `from_weights`."""

    alpha_: np.ndarray
    beta_: np.ndarray
    objective_: float
    n_iter_: int
    converged_: bool

    @classmethod
    def from_weights(cls, alpha: ArrayLike, beta: ArrayLike, **settings: object) -> Self:
        """Build a model that predicts with the given weights, without fitting it.

        Args:
            alpha: (K,), the weight of each base predictor. None may be negative, and one must be positive.
            beta: (L,), the weight of each graph. None may be negative. Give `[]` for no graphs.
            **settings: The arguments of the constructor.

        Returns:
            A model that has `alpha_` and `beta_`, and none of the attributes that describe a fit.
        """
        model = cls(**settings)
        model.alpha_ = _checked_weights("alpha", alpha)
        model.beta_ = _checked_weights("beta", beta)
        if not model.alpha_.any():
            raise UserError("alpha needs at least one positive weight.")
        return model

    def _store_result(self, search: WeightSearch) -> None:
        self.alpha_, self.beta_ = search.weights
        self.objective_ = search.objective
        self.converged_ = search.converged
        self.n_iter_ = search.minimiser.iterations

    def _weights_for(self, data: FieldData) -> Weights:
        if not hasattr(self, "alpha_"):
            raise UserError(
                f"This {type(self).__name__} is not fitted. Call fit, or build it with from_weights."
            )
        predictors = data.predictions.shape[2]
        if predictors != len(self.alpha_):
            raise UserError(
                f"R holds {predictors} base predictors, but alpha has {len(self.alpha_)} weights."
            )
        graphs = data.graphs.shape[1]
        if graphs != len(self.beta_):
            raise UserError(f"S holds {graphs} graphs, but beta has {len(self.beta_)} weights.")
        return Weights(self.alpha_, self.beta_)

    def _moments(self, data: FieldData, *, variances: bool) -> tuple[np.ndarray, np.ndarray]:
        return moments(data, self._weights_for(data), variances=variances)


def _checked_weights(name: str, weights: ArrayLike) -> np.ndarray:
    values = np.atleast_1d(as_floats(name, weights)).copy()
    if values.ndim != 1:
        raise UserError(f"{name} must be a list of weights, not an array of shape {values.shape}.")
    reject_bad_weights(name, values)
    return values
