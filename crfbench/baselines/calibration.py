"""Putting the logits of different predictors on one scale.

A field's mean is a weighted average of them, so it cannot make up for one that is too timid, as forests are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from crfbench.baselines.columns import averages, varying
from crfbench.state import saved

_SLOPE_PRECISION = 30.0
_LEVEL_PRECISION = 3.0
_LEAST_SLOPE = 0.1
_NEWTON_STEPS = 12


@dataclass(eq=False)
class Calibration:
    """Platt scaling: for each of K predictors, a slope and an intercept, as (K,) or for each label (N, K)."""

    slopes: np.ndarray = saved(..., "predictors", init=True)
    intercepts: np.ndarray = saved(..., "predictors", init=True)

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, by_label: bool = False) -> Self:
        """From held-out logits (M, N, K) and labels (M, N), either of which may hold NaN.

        A label's own line leaves the shared one only as far as its rows bear out.
        """
        usable = ~np.isnan(labels) & ~np.isnan(scores).any(axis=2)
        shared = cls(*np.transpose([_line(logits, labels[usable]) for logits in scores[usable].T]))
        if not by_label:
            return shared
        lines = [
            label_lines(logits, labels, _SLOPE_PRECISION)
            for logits in np.moveaxis(shared.apply(scores), 2, 0)
        ]
        slopes, intercepts = np.stack(lines, axis=2)
        return cls(slopes * shared.slopes, slopes * shared.intercepts + intercepts)

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return self.slopes * scores + self.intercepts


def _line(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """A predictor with no skill can look reversed on held-out rows. It is left as it is, never turned over."""
    if varying(labels):
        model = LogisticRegression().fit(logits[:, None], labels)
        if model.coef_.item() > 0:
            return model.coef_.item(), model.intercept_.item()
    return 1.0, 0.0


def label_lines(logits: np.ndarray, labels: np.ndarray, slope_precision: float) -> np.ndarray:
    """(2, N): each label's slope, always positive, and its intercept, from (M, N) arrays that may hold NaN.

    Newton's method, with Gaussian priors centred on the line that changes nothing.
    """
    known, centres = ~np.isnan(logits + labels), averages(logits)
    logits, labels = np.where(known, logits - centres, 0), np.nan_to_num(labels)
    slopes, levels = np.ones(len(centres)), centres
    for _ in range(_NEWTON_STEPS):
        probabilities = expit(slopes * logits + levels)
        errors = known * (probabilities - labels)
        weights = known * probabilities * (1 - probabilities)
        grad_slope = (errors * logits).sum(axis=0) + slope_precision * (slopes - 1)
        grad_level = errors.sum(axis=0) + _LEVEL_PRECISION * (levels - centres)
        mixed = (weights * logits).sum(axis=0)
        level_curvature = weights.sum(axis=0) + _LEVEL_PRECISION
        slope_curvature = (weights * logits**2).sum(axis=0) + slope_precision - mixed**2 / level_curvature
        step = (grad_slope - mixed / level_curvature * grad_level) / slope_curvature
        step = np.minimum(step.clip(-1, 1), np.minimum(slopes / 2, slopes - _LEAST_SLOPE))
        slopes = slopes - step
        levels = levels - ((grad_level - mixed * step) / level_curvature).clip(-1, 1)
    return np.array([slopes, levels - slopes * centres])
