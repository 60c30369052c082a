"""Kernel ridge regression on labels, which tunes itself and needs no refits for stacking."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import logit

from crfbench.baselines.calibration import label_lines
from crfbench.baselines.columns import averages, take_weights, weigh_rows
from crfbench.baselines.folds import Fold, inner_folds
from crfbench.baselines.landmarks import make_landmarks, manhattan
from crfbench.baselines.predictor import Standardised, are_few, tied_rows
from crfbench.problem import Dependence, Matrix
from crfbench.support.state import saved

_ROWS_AT_ONCE = 2000
_TUNING_ROWS = 2500
_TUNING_FOLDS = 3
_USUAL_SLOPE = 2.0
"""Logits for each standard deviation of a label, which is exact near a probability of one half."""
_LEAST_GAIN = 0.1
_SLOPE_PRECISION = 2.0
_TUNING_LANDMARKS = 500
_DECAYS = (1.0, 2.0, 4.0, 8.0)
"""How far the log of the kernel falls over the mean distance between a row and a landmark."""
_PENALTIES = np.geomspace(0.001, 10, 9)
_JITTER = 1e-4  # Equal landmarks would make the system singular.


@dataclass(eq=False, kw_only=True)
class KernelRidge(Standardised):
    """Ridge regression on exp(−γ·‖x − c‖₁), for landmarks c near centres of training rows.

    This is Nyström's approximation, whose time is linear in the rows. γ and the penalty are those whose
    held-out fits of a sample correlate best with its labels. Such fits also give each label the line that turns
    them into logits. They leave out one row at a time, or folds where rows are tied by a group or by time.

    Weighted rows are fitted as rows of the kernel and of the labels that are scaled by the roots of the weights.
    """

    kind = "kernel-ridge"

    landmarks: int

    landmarks_: Matrix = saved("landmarks", "features")
    gamma_: float = saved()
    coefficients_: np.ndarray = saved("landmarks", "varying outputs")
    intercepts_: np.ndarray = saved("varying outputs")

    def _left_out(self, features: Matrix, targets: np.ndarray) -> np.ndarray:
        return self.left_out_

    def _learn(
        self, features: Matrix, targets: np.ndarray, dependence: Dependence, sample_weight: np.ndarray | None
    ) -> None:
        generator = np.random.default_rng(self.seed)
        self.landmarks_ = make_landmarks(features, dependence, self.landmarks, generator)
        root_weights = None if sample_weight is None else np.sqrt(sample_weight)
        standardised = weigh_rows(_standardised(targets, sample_weight), root_weights)
        tied = tied_rows(len(targets), dependence)
        sample, others = np.split(generator.permutation(len(targets)), [_TUNING_ROWS])
        folds = []
        if not are_few(tied):
            folds = inner_folds(
                targets[sample], _TUNING_FOLDS, self.seed, stratify=True, dependence=dependence.take(sample)
            )

        distances = manhattan(features[sample], self.landmarks_)
        spacing = manhattan(self.landmarks_, self.landmarks_)
        self.gamma_, self.penalty_, sample_fits = tune(
            distances, spacing, standardised[sample], tied[sample], folds, take_weights(root_weights, sample)
        )
        sample_kernel = weigh_rows(np.exp(-self.gamma_ * distances), take_weights(root_weights, sample))

        def kernel_blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            yield sample, sample_kernel
            for rows in _in_blocks(others):
                yield rows, weigh_rows(self._kernel(features[rows]), take_weights(root_weights, rows))

        penalty_matrix = self.penalty_ * landmark_kernel(self.gamma_, spacing)
        weights, fits = _solve(kernel_blocks, standardised, penalty_matrix)
        fits[tied] = np.nan
        if folds:
            fits[sample] = sample_fits
        self._calibrate(weights, fits, standardised, targets, sample_weight)

    def _calibrate(
        self,
        weights: np.ndarray,
        fits: np.ndarray,
        standardised: np.ndarray,
        labels: np.ndarray,
        sample_weight: np.ndarray | None,
    ) -> None:
        """Make logits of the `weights`, by the held-out `fits`. Those are NaN in a row that has none."""
        base_logits = logit(averages(labels, binary=True, sample_weight=sample_weight))
        scored = np.nan_to_num(fits)
        shared_slope = np.vdot(scored, standardised) / (np.vdot(scored, scored) or 1.0)
        gain = _USUAL_SLOPE * max(shared_slope, _LEAST_GAIN)
        if sample_weight is not None:
            fits = fits / np.sqrt(sample_weight)[:, None]
        slopes, intercepts = label_lines(base_logits + gain * fits, labels, _SLOPE_PRECISION, sample_weight)
        self.coefficients_ = np.ascontiguousarray(slopes * gain * weights)
        self.intercepts_ = slopes * base_logits + intercepts
        self.left_out_ = slopes * gain * fits + self.intercepts_

    def _scores(self, features: Matrix) -> np.ndarray:
        fits = [
            self._kernel(features[rows]) @ self.coefficients_
            for rows in _in_blocks(np.arange(features.shape[0]))
        ]
        return np.vstack(fits) + self.intercepts_

    def _kernel(self, features: Matrix) -> np.ndarray:
        return np.exp(-self.gamma_ * manhattan(features, self.landmarks_))


def _solve(
    kernel_blocks: Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]],
    standardised: np.ndarray,
    penalty_matrix: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks' weights, and each row's leave-one-out fit.

    `kernel_blocks` yields row numbers with their rows of the kernel. `penalty_matrix` is overwritten.
    """
    system = penalty_matrix
    moments = np.zeros((len(system), standardised.shape[1]))
    for rows, kernel in kernel_blocks():
        system += kernel.T @ kernel
        moments += kernel.T @ standardised[rows]
    factor = linalg.cholesky(system, lower=True, overwrite_a=True)
    weights = linalg.cho_solve((factor, True), moments)

    fits = np.empty(standardised.shape)
    for rows, kernel in kernel_blocks():
        leverage = (linalg.solve_triangular(factor, kernel.T, lower=True) ** 2).sum(axis=0)[:, None]
        fits[rows] = (kernel @ weights - leverage * standardised[rows]) / (1 - leverage)
    return weights, fits


def _standardised(labels: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    """An unknown label is 0, and the known ones are larger to make up for it, so that one solve serves all."""
    means = averages(labels, sample_weight=sample_weight)
    known_share = np.average(~np.isnan(labels), axis=0, weights=sample_weight)
    return np.nan_to_num(labels - means) / (np.sqrt(means * (1 - means)) * known_share)


def _in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE)]


class KernelTrial(NamedTuple):
    """A width and a penalty, with their held-out `fits`. Those are NaN in a row that gets none."""

    gamma: float
    penalty: float
    fits: np.ndarray


def tune(
    distances: np.ndarray,
    spacing: np.ndarray,
    standardised: np.ndarray,
    tied: np.ndarray,
    folds: Sequence[Fold],
    root_weights: np.ndarray | None = None,
) -> KernelTrial:
    """The trial whose fits correlate best with `standardised`: on `folds`, or with none on each row that is not `tied`.

    `distances` run from rows to landmarks, and `spacing` between landmarks.
    """
    distances = distances[:, :_TUNING_LANDMARKS]
    spacing = spacing[:_TUNING_LANDMARKS, :_TUNING_LANDMARKS]

    def fits_by_penalty(gamma: float) -> Iterator[np.ndarray]:
        kernel = weigh_rows(np.exp(-gamma * distances), root_weights)
        gram = landmark_kernel(gamma, spacing)
        if folds:
            return _fold_fits(kernel, gram, standardised, folds)
        return _left_out_fits(kernel, gram, standardised, tied)

    def agreement(trial: KernelTrial) -> float:
        fits = np.nan_to_num(trial.fits)
        return float(np.vdot(fits, standardised) / (np.linalg.norm(fits) or 1.0))

    trials = (
        KernelTrial(float(gamma), float(penalty), fits)
        for gamma in np.array(_DECAYS) / (distances.mean() or 1.0)
        for penalty, fits in zip(_PENALTIES, fits_by_penalty(gamma), strict=True)
    )
    return max(trials, key=agreement)


def landmark_kernel(gamma: float, spacing: np.ndarray) -> np.ndarray:
    """The kernel between the landmarks, which is the matrix of the penalty on their weights."""
    kernel = np.exp(-gamma * spacing)
    kernel[np.diag_indices_from(kernel)] += _JITTER
    return kernel


def _left_out_fits(
    kernel: np.ndarray, gram: np.ndarray, standardised: np.ndarray, tied: np.ndarray
) -> Iterator[np.ndarray]:
    """Each row's leave-one-out fit under each penalty. One eigendecomposition serves them all."""
    eigenvalues, directions = linalg.eigh(kernel.T @ kernel, gram)
    design = kernel @ directions
    moments = design.T @ standardised
    squares = design**2
    for penalty in _PENALTIES:
        inverse = 1 / (eigenvalues + penalty)[:, None]
        leverage = squares @ inverse
        fits = (design @ (inverse * moments) - leverage * standardised) / (1 - leverage)
        fits[tied] = np.nan
        yield fits


def _fold_fits(
    kernel: np.ndarray, gram: np.ndarray, standardised: np.ndarray, folds: Sequence[Fold]
) -> Iterator[np.ndarray]:
    """The fits of each fold's test rows under each penalty."""
    solved = []
    for train, test in folds:
        learned_from = kernel[train]
        eigenvalues, directions = linalg.eigh(learned_from.T @ learned_from, gram)
        moments = directions.T @ (learned_from.T @ standardised[train])
        solved.append((test, kernel[test] @ directions, eigenvalues[:, None], moments))
    for penalty in _PENALTIES:
        fits = np.full(standardised.shape, np.nan)
        for test, design, eigenvalues, moments in solved:
            fits[test] = design @ (moments / (eigenvalues + penalty))
        yield fits
