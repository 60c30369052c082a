"""Kernel ridge regression on labels, which tunes itself and needs no refits for stacking."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import logit

from crfbench.baselines.calibration import label_lines
from crfbench.baselines.columns import averages
from crfbench.baselines.distances import manhattan
from crfbench.baselines.folds import inner_folds
from crfbench.baselines.kernel_tuning import among_landmarks, tune
from crfbench.baselines.landmarks import make_landmarks
from crfbench.baselines.predictor import Standardised, are_few, tied_rows
from crfbench.problem import Dependence, Matrix

_ROWS_AT_ONCE = 2000
_TUNING_ROWS = 2500
_TUNING_FOLDS = 3
_USUAL_SLOPE = 2.0
"""Logits for each standard deviation of a label, which is exact near a probability of one half."""
_LEAST_GAIN = 0.1
_STIFFNESS = 2.0


@dataclass(eq=False, repr=False, kw_only=True)
class KernelRidge(Standardised):
    """Ridge regression on exp(−γ·‖x − c‖₁), for landmarks c near centres of training rows.

    This is Nyström's approximation, whose time is linear in the rows. γ and the penalty are those whose
    held-out fits of a sample correlate best with its labels. Such fits also give each label the line that turns
    them into logits. They leave out one row at a time, or folds where rows are tied by a group or by time.
    """

    landmarks: int

    def _left_out(self, features: Matrix, targets: np.ndarray) -> np.ndarray:
        return self.left_out_

    def _learn(self, features: Matrix, targets: np.ndarray, dependence: Dependence) -> None:
        generator = np.random.default_rng(self.seed)
        self.landmarks_ = make_landmarks(features, dependence, self.landmarks, generator)
        goals, tied = _standardised(targets), tied_rows(len(targets), dependence)
        sample, others = np.split(generator.permutation(len(targets)), [_TUNING_ROWS])
        folds = []
        if not are_few(tied):
            folds = inner_folds(
                targets[sample], _TUNING_FOLDS, self.seed, stratify=True, dependence=dependence.take(sample)
            )

        distances = manhattan(features[sample], self.landmarks_)
        spacing = manhattan(self.landmarks_, self.landmarks_)
        self.gamma_, self.penalty_, sample_fits = tune(distances, spacing, goals[sample], tied[sample], folds)
        of_sample, among = np.exp(-self.gamma_ * distances), among_landmarks(self.gamma_, spacing)
        weights, fits = self._solve(features, goals, sample, others, of_sample, among)
        fits[tied] = np.nan
        if folds:
            fits[sample] = sample_fits
        self._calibrate(weights, fits, goals, targets)

    def _calibrate(
        self, weights: np.ndarray, fits: np.ndarray, goals: np.ndarray, labels: np.ndarray
    ) -> None:
        """Make logits of the `weights`, by the held-out `fits`. Those are NaN in a row that has none."""
        levels, scored = logit(averages(labels, binary=True)), np.nan_to_num(fits)
        gain = _USUAL_SLOPE * max(np.vdot(scored, goals) / (np.vdot(scored, scored) or 1.0), _LEAST_GAIN)
        slopes, intercepts = label_lines(levels + gain * fits, labels, _STIFFNESS)
        self.weights_, self.intercepts_ = slopes * gain * weights, slopes * levels + intercepts
        self.left_out_ = slopes * gain * fits + self.intercepts_

    def _solve(
        self,
        features: Matrix,
        goals: np.ndarray,
        sample: np.ndarray,
        others: np.ndarray,
        of_sample: np.ndarray,
        among: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights and each row's leave-one-out fit, given the kernel `of_sample` and `among` the landmarks."""

        def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            yield sample, of_sample
            for rows in _in_blocks(others):
                yield rows, self._kernel(features[rows])

        system, moments = self.penalty_ * among, np.zeros((len(among), goals.shape[1]))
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
        return np.exp(-self.gamma_ * manhattan(features, self.landmarks_))

    def __getstate__(self) -> dict[str, Any]:
        """The scores of the training rows serve only the fit."""
        return {name: value for name, value in super().__getstate__().items() if name != "left_out_"}


def _standardised(labels: np.ndarray) -> np.ndarray:
    """An unknown label is 0, and the known ones are larger to make up for it, so that one solve serves all."""
    means = averages(labels)
    return np.nan_to_num(labels - means) / (np.sqrt(means * (1 - means)) * (~np.isnan(labels)).mean(axis=0))


def _in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE)]
