"""Putting the logits of different predictors on one scale.

A field's mean is a weighted average of them, so it cannot make up for one that is too timid, as forests are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from crfbench.baselines.columns import averages, take_weights, varying, weigh_rows
from crfbench.support.state import saved

_SLOPE_PRECISION = 30.0
_INTERCEPT_PRECISION = 3.0
_LEAST_SLOPE = 0.1
_NEWTON_STEPS = 12


@dataclass(eq=False)
class Calibration:
    """Platt scaling: for each of K predictors, a slope and an intercept, as (K,) or for each label (N, K)."""

    slopes: np.ndarray = saved(..., "predictors", init=True)
    intercepts: np.ndarray = saved(..., "predictors", init=True)

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        labels: np.ndarray,
        by_label: bool = False,
        sample_weight: np.ndarray | None = None,
    ) -> Self:
        """From held-out logits (M, N, K) and labels (M, N), either of which may hold NaN.

        A label's own line leaves the shared one only as far as its rows bear out.
        """
        usable = ~np.isnan(labels) & ~np.isnan(scores).any(axis=2)
        cell_weights = take_weights(sample_weight, usable.nonzero()[0])
        shared_lines = [_shared_line(logits, labels[usable], cell_weights) for logits in scores[usable].T]
        shared = cls(*np.transpose(shared_lines))
        if not by_label:
            return shared
        lines = [
            label_lines(logits, labels, _SLOPE_PRECISION, sample_weight)
            for logits in np.moveaxis(shared.apply(scores), 2, 0)
        ]
        slopes, intercepts = np.stack(lines, axis=2)
        return cls(slopes * shared.slopes, slopes * shared.intercepts + intercepts)

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return self.slopes * scores + self.intercepts


def _shared_line(
    logits: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray | None
) -> tuple[float, float]:
    """A predictor with no skill can look reversed on held-out rows. Its logits are then left as they are."""
    if varying(labels):
        model = LogisticRegression().fit(logits[:, None], labels, sample_weight=sample_weight)
        if model.coef_.item() > 0:
            return model.coef_.item(), model.intercept_.item()
    return 1.0, 0.0


def label_lines(
    logits: np.ndarray, labels: np.ndarray, slope_precision: float, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """(2, N): each label's slope, always positive, and its intercept, from (M, N) arrays that may hold NaN.

    Newton's method, with Gaussian priors centred on the line that changes nothing.
    """
    known = ~np.isnan(logits + labels)
    cell_weights = weigh_rows(known, sample_weight)
    mean_logits = averages(logits, sample_weight=sample_weight)
    centred = np.where(known, logits - mean_logits, 0)
    labels = np.nan_to_num(labels)

    slopes = np.ones(len(mean_logits))
    intercepts = mean_logits
    for _ in range(_NEWTON_STEPS):
        probabilities = expit(slopes * centred + intercepts)
        errors = cell_weights * (probabilities - labels)
        grad_slope = (errors * centred).sum(axis=0) + slope_precision * (slopes - 1)
        grad_intercept = errors.sum(axis=0) + _INTERCEPT_PRECISION * (intercepts - mean_logits)

        # Each label's 2 × 2 system is solved by eliminating the intercept.
        curvatures = cell_weights * probabilities * (1 - probabilities)
        cross_curvature = (curvatures * centred).sum(axis=0)
        intercept_curvature = curvatures.sum(axis=0) + _INTERCEPT_PRECISION
        slope_curvature = (curvatures * centred**2).sum(axis=0) + slope_precision
        slope_curvature -= cross_curvature**2 / intercept_curvature
        slope_step = (grad_slope - cross_curvature / intercept_curvature * grad_intercept) / slope_curvature
        largest_fall = np.minimum(slopes / 2, slopes - _LEAST_SLOPE)
        slope_step = np.minimum(slope_step.clip(-1, 1), largest_fall)
        intercept_step = (grad_intercept - cross_curvature * slope_step) / intercept_curvature

        slopes = slopes - slope_step
        intercepts = intercepts - intercept_step.clip(-1, 1)
    return np.array([slopes, intercepts - slopes * mean_logits])
