"""The Gaussian CRF for real outputs."""

from dataclasses import dataclass
from typing import Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from crfbench.gcrf.base import FieldModel
from crfbench.gcrf.inputs import FieldData, labelled_data, unlabelled_data, with_targets
from crfbench.gcrf.search import AlphaRange, WeightSearch
from crfbench.gcrf.similarities import Graphs
from crfbench.gcrf.solvers import gaussian_solver

SCALE_RANGE = 1e16
"""How far Σα may move from its first estimate. This binds only where the targets are fitted exactly."""


@dataclass(eq=False)
class GCRF(FieldModel):
    """Gaussian conditional random field for multi-target regression, fitted by maximum likelihood.

        y ~ N(μ, Σ)      Σ⁻¹ = 2·(Σ_k α_k·I + Σ_l β_l·L_l)      μ = Σ·2·R·α

    It combines K base predictors, whose predictions are R, with L graphs over the N outputs, whose Laplacians
    are L_l. The mean is a weighted average of the base predictions, smoothed along the graphs. The
    constructor takes no arguments. In the shapes below, M is the number of rows.

    Attributes:
        alpha_: (K,), the weight of each base predictor. One that the data rejects ends near 1e-10 of Σα.
        beta_: (L,), the weight of each graph.
        objective_: The maximised log-likelihood, summed over the rows.
        n_iter_: The number of quasi-Newton steps that the fit took.
        converged_: Whether the fit met its tolerance.

    Example:
        Five outputs share a level. The first base predictor is less noisy than the second.

        >>> import numpy as np
        >>> from crfbench.gcrf import GCRF
        >>> rng = np.random.default_rng(0)
        >>> Y = rng.normal(0, 2, (300, 1)) + rng.normal(0, 0.5, (300, 5))
        >>> R = Y[:, :, None] + rng.normal(0, [1, 2], (300, 5, 2))
        >>> S = np.ones((1, 5, 5))  # one graph, which joins all five
        >>> model = GCRF().fit(R, Y, S)
        >>> (model.alpha_ / model.alpha_.sum()).round(1)
        array([0.8, 0.2])
        >>> mean, std = model.predict(R, S, return_std=True)
        >>> mean.shape
        (300, 5)
    """

    def fit(
        self,
        R: ArrayLike,
        Y: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn α and β.

        Args:
            R: (M, N, K), finite base predictions. They should be out-of-fold predictions.
            Y: (M, N), the targets. NaN marks an unknown one, which is integrated out.
            S: Symmetric, non-negative similarities, whose diagonal is ignored: (L, N, N) or a list of L sparse
                matrices for graphs that all rows share, (M, L, N, N) for graphs that differ, or None for none.
            null: (M, N), true where an output is removed from its row's graphs. Its target is ignored.
            sample_weight: (M,), not negative. A weight of 2 counts a row twice, and 0 leaves it out.

        Returns:
            This model, fitted.
        """
        data = labelled_data(R, Y, S, null, sample_weight, binary=False)
        search = WeightSearch(gaussian_solver(data), _alpha_range(data))
        search.warm_start()
        search.maximise()
        self._store_result(search)
        return self

    @overload
    def predict(
        self,
        R: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        known: ArrayLike | None = None,
        return_std: Literal[False] = False,
    ) -> np.ndarray: ...

    @overload
    def predict(
        self,
        R: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        known: ArrayLike | None = None,
        return_std: Literal[True],
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def predict(
        self,
        R: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        known: ArrayLike | None = None,
        return_std: bool = False,
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Predict the mean of every output.

        Args:
            R: (M, N, K), the predictions of the same base predictors as in `fit`.
            S: As many graphs as in `fit`, in any of the forms that it takes.
            null: (M, N), true where an output is removed from its row's graphs. It is predicted as NaN.
            known: (M, N), the targets that have been observed, and NaN elsewhere. The others are predicted
                given those. A known target comes back as it is, with a standard deviation of 0.
            return_std: Whether to return the standard deviations too.

        Returns:
            The means as (M, N), or with `return_std` the pair of means and standard deviations.
        """
        data = unlabelled_data(R, S, null)
        if known is not None:
            data = with_targets(data, "known", known, binary=False)
        mean, variance = self._moments(data, variances=return_std)
        return (mean, np.sqrt(variance)) if return_std else mean

    def predict_std(
        self, R: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None, known: ArrayLike | None = None
    ) -> np.ndarray:
        """Predict the standard deviation of every output.

        Args:
            R: (M, N, K), the predictions of the same base predictors as in `fit`.
            S: As many graphs as in `fit`, in any of the forms that it takes.
            null: (M, N), true where an output is removed from its row's graphs.
            known: (M, N), the targets that have been observed, and NaN elsewhere.

        Returns:
            (M, N), with 0 at known targets and NaN at null outputs.
        """
        _, std = self.predict(R, S, null=null, known=known, return_std=True)
        return std

    def objective(
        self, R: ArrayLike, Y: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None
    ) -> float:
        """Compute the log-likelihood of the known targets at this model's weights.

        Args:
            R: (M, N, K), the predictions of the same base predictors as in `fit`.
            Y: (M, N), the targets, with NaN for an unknown one.
            S: As many graphs as in `fit`, in any of the forms that it takes.
            null: (M, N), true where an output is removed from its row's graphs.

        Returns:
            The sum over the rows.
        """
        data = labelled_data(R, Y, S, null, binary=False)
        value, _ = gaussian_solver(data).evaluate(self._weights_for(data))
        return value


def _alpha_range(data: FieldData) -> AlphaRange:
    """Start Σα where the variance matches the error of the averaged base predictors, in any units."""
    errors = data.targets - data.predictions.mean(axis=2)
    variance = _mean_square(data, errors) or _mean_square(data, data.targets) or 1.0
    start = 1 / (2 * variance)
    return AlphaRange(start, start / SCALE_RANGE, start * SCALE_RANGE)


def _mean_square(data: FieldData, values: np.ndarray) -> float:
    """The weighted mean square of `values` (M, N), which are NaN wherever the target is unknown."""
    squares = values**2
    if data.sample_weight is not None:
        squares *= data.sample_weight[:, None]
    return np.nansum(squares) / data.known_weight
