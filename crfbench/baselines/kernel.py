"""Kernel ridge regression on labels, which tunes itself and needs no refits for stacking."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import logit
from sklearn.metrics.pairwise import manhattan_distances

from crfbench.baselines.calibration import label_lines
from crfbench.baselines.columns import averages
from crfbench.baselines.predictor import Standardised
from crfbench.problem import Dependence, Matrix

_ROWS_AT_ONCE = 2000
_TUNING_ROWS = 1000
_DECAYS = (0.5, 1.0, 2.0, 4.0)
"""How far the log of the kernel falls over the mean distance between two rows."""
_PENALTIES = np.geomspace(0.01, 10, 7)
_JITTER = 1e-7  # Equal landmarks would make the system singular.
_USUAL_SLOPE = 2.0
"""Logits for each standard deviation of a label, which is exact near a probability of one half."""
_LEAST_GAIN = 0.1
_STIFFNESS = 2.0


@dataclass(eq=False, repr=False, kw_only=True)
class KernelRidge(Standardised):
    """Ridge regression on exp(−γ·‖x − c‖₁), for landmarks c drawn from the training rows.

    With every row a landmark it is exact. With more rows it is Nyström's approximation, whose time is linear
    in them. γ and the penalty are those whose leave-one-out fits of a sample correlate best with its labels.
    Such fits also give each label the line that turns them into logits.
    """

    landmarks: int

    def _left_out(self, features: Matrix, targets: np.ndarray) -> np.ndarray:
        return self.left_out_

    def _learn(self, features: Matrix, targets: np.ndarray, dependence: Dependence) -> None:
        levels, goals = logit(averages(targets, binary=True)), _standardised(targets)
        chosen, others = np.split(
            np.random.default_rng(self.seed).permutation(len(targets)), [self.landmarks]
        )
        self.landmarks_ = features[chosen]
        distances, sample = manhattan_distances(self.landmarks_), slice(_TUNING_ROWS)
        self.gamma_, self.penalty_ = _tune(distances[sample, sample], goals[chosen[sample]])
        among = np.exp(-self.gamma_ * distances, out=distances)
        weights, fits = self._solve(features, goals, chosen, others, among)

        gain = _USUAL_SLOPE * max(np.vdot(fits, goals) / (np.vdot(fits, fits) or 1.0), _LEAST_GAIN)
        slopes, intercepts = label_lines(levels + gain * fits, targets, _STIFFNESS)
        self.weights_, self.intercepts_ = slopes * gain * weights, slopes * levels + intercepts
        self.left_out_ = slopes * gain * fits + self.intercepts_

    def _solve(
        self, features: Matrix, goals: np.ndarray, chosen: np.ndarray, others: np.ndarray, among: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights and each row's leave-one-out fit. `among` is the kernel of the `chosen` rows."""

        def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            yield chosen, among
            for rows in _in_blocks(others):
                yield rows, self._kernel(features[rows])

        system, moments = self.penalty_ * among, np.zeros((len(chosen), goals.shape[1]))
        system[np.diag_indices(len(chosen))] += _JITTER
        for rows, kernel in blocks():
            system += kernel.T @ kernel
            moments += kernel.T @ goals[rows]
        factor = linalg.cholesky(system, lower=True, overwrite_a=True)
        weights = linalg.cho_solve((factor, True), moments)

        fits = np.empty(goals.shape)
        for rows, kernel in blocks():
            leverage = (linalg.solve_triangular(factor, kernel.T, lower=True) ** 2).sum(axis=0)[:, None]
            fits[rows] = (kernel @ weights - leverage * goals[rows]) / (1 - leverage)
        return weights, fits

    def _scores(self, features: Matrix) -> np.ndarray:
        fits = [
            self._kernel(features[rows]) @ self.weights_ for rows in _in_blocks(np.arange(features.shape[0]))
        ]
        return np.vstack(fits) + self.intercepts_

    def _kernel(self, features: Matrix) -> np.ndarray:
        return np.exp(-self.gamma_ * manhattan_distances(features, self.landmarks_))

    def __getstate__(self) -> dict[str, Any]:
        """The scores of the training rows serve only the fit."""
        return {name: value for name, value in super().__getstate__().items() if name != "left_out_"}


def _standardised(labels: np.ndarray) -> np.ndarray:
    """An unknown label is 0, and the known ones are larger to make up for it, so that one solve serves all."""
    means = averages(labels)
    return np.nan_to_num(labels - means) / (np.sqrt(means * (1 - means)) * (~np.isnan(labels)).mean(axis=0))


def _in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE)]


def _tune(distances: np.ndarray, goals: np.ndarray) -> tuple[float, float]:
    """γ and the penalty. One eigendecomposition gives the leave-one-out fits of every penalty."""
    trials = []
    for gamma in np.array(_DECAYS) / (distances.mean() or 1.0):
        strengths, directions = linalg.eigh(np.exp(-gamma * distances), driver="evd")
        projected, squares = directions.T @ goals, directions**2
        for penalty in _PENALTIES:
            inverse = 1 / (strengths + penalty)[:, None]
            fits = goals - directions @ (inverse * projected) / (squares @ inverse)
            agreement = np.vdot(fits, goals) / (np.linalg.norm(fits) or 1.0)
            trials.append((agreement, float(gamma), float(penalty)))
    return max(trials)[1:]
