"""Choosing the width and the penalty of kernel ridge regression, on rows that each fit did not see."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from crfbench.baselines.folds import Fold

_LANDMARKS = 500
_DECAYS = (1.0, 2.0, 4.0, 8.0)
"""How far the log of the kernel falls over the mean distance between a row and a landmark."""
_PENALTIES = np.geomspace(0.001, 10, 9)
_JITTER = 1e-4  # Equal landmarks would make the system singular.


class Trial(NamedTuple):
    """A width and a penalty, with their held-out `fits`. Those are NaN in a row that gets none."""

    gamma: float
    penalty: float
    fits: np.ndarray


def tune(
    distances: np.ndarray, spacing: np.ndarray, goals: np.ndarray, tied: np.ndarray, folds: Sequence[Fold]
) -> Trial:
    """The trial whose fits correlate best with `goals`: on `folds`, or with none on each row that is not `tied`.

    `distances` run from rows to landmarks, and `spacing` between landmarks.
    """
    distances, spacing = distances[:, :_LANDMARKS], spacing[:_LANDMARKS, :_LANDMARKS]

    def fits_by_penalty(gamma: float) -> Iterator[np.ndarray]:
        kernel, among = np.exp(-gamma * distances), among_landmarks(gamma, spacing)
        if folds:
            return _fold_fits(kernel, among, goals, folds)
        return _left_out_fits(kernel, among, goals, tied)

    def agreement(trial: Trial) -> float:
        fits = np.nan_to_num(trial.fits)
        return float(np.vdot(fits, goals) / (np.linalg.norm(fits) or 1.0))

    trials = (
        Trial(float(gamma), float(penalty), fits)
        for gamma in np.array(_DECAYS) / (distances.mean() or 1.0)
        for penalty, fits in zip(_PENALTIES, fits_by_penalty(gamma), strict=True)
    )
    return max(trials, key=agreement)


def among_landmarks(gamma: float, spacing: np.ndarray) -> np.ndarray:
    """The kernel between the landmarks, which is the matrix of the penalty on their weights."""
    kernel = np.exp(-gamma * spacing)
    kernel[np.diag_indices_from(kernel)] += _JITTER
    return kernel


def _left_out_fits(
    kernel: np.ndarray, among: np.ndarray, goals: np.ndarray, tied: np.ndarray
) -> Iterator[np.ndarray]:
    """Each row's leave-one-out fit under each penalty. One eigendecomposition serves them all."""
    eigenvalues, directions = linalg.eigh(kernel.T @ kernel, among)
    design = kernel @ directions
    moments, squares = design.T @ goals, design**2
    for penalty in _PENALTIES:
        inverse = 1 / (eigenvalues + penalty)[:, None]
        leverage = squares @ inverse
        fits = (design @ (inverse * moments) - leverage * goals) / (1 - leverage)
        fits[tied] = np.nan
        yield fits


def _fold_fits(
    kernel: np.ndarray, among: np.ndarray, goals: np.ndarray, folds: Sequence[Fold]
) -> Iterator[np.ndarray]:
    """The fits of each fold's test rows under each penalty."""
    solved = []
    for train, test in folds:
        learned_from = kernel[train]
        eigenvalues, directions = linalg.eigh(learned_from.T @ learned_from, among)
        moments = directions.T @ (learned_from.T @ goals[train])
        solved.append((test, kernel[test] @ directions, eigenvalues[:, None], moments))
    for penalty in _PENALTIES:
        fits = np.full(goals.shape, np.nan)
        for test, design, eigenvalues, moments in solved:
            fits[test] = design @ (moments / (eigenvalues + penalty))
        yield fits
