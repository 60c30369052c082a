"""What every base predictor does, and what the built-in ones share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from scipy.special import logit

from crfbench.baselines.columns import averages, spreads, take_weights, varying, weigh_rows
from crfbench.baselines.folds import Fold, inner_hold_out
from crfbench.baselines.scaling import Scaler
from crfbench.problem import INDEPENDENT, Dependence, Matrix
from crfbench.support.state import saved

if TYPE_CHECKING:
    import pandas as pd

Features: TypeAlias = "Matrix | pd.DataFrame"
"""A matrix, or for a user's own estimator any table that it takes."""

_HELD_OUT_SHARE = 0.2
_CERTAIN_LOGIT = 20.0
_FEW_IN_GROUPS = 0.1
"""Stacking can do without this share of the rows, which costs less than refitting on folds."""


@dataclass(eq=False, kw_only=True)
class Predictor:
    """Maps features to a score for each output: a logit if the outputs are `binary`, and else a value.

    A NaN target is unknown. An output that does not vary in training gets its average, so a subclass
    fits and predicts only the others. To be saved, a subclass needs a `kind` and its `saved` fields.

    A `sample_weight` (rows,) is positive, and has a mean of 1 when it reaches a subclass.

    Attributes:
        constants_: The score of each output that does not vary.
        varying_: Whether each output varies.
    """

    kind = "constant"

    binary: bool = saved(init=True)
    seed: int = 0

    constants_: np.ndarray = saved("outputs")
    varying_: np.ndarray = saved("outputs", dtype=np.bool_)

    def fit(
        self,
        features: Features,
        targets: np.ndarray,
        dependence: Dependence = INDEPENDENT,
        sample_weight: np.ndarray | None = None,
    ) -> Self:
        """Any rows that it holds out for itself keep to their `dependence`."""
        if sample_weight is not None:
            sample_weight = sample_weight / sample_weight.mean()
        means = averages(targets, self.binary, sample_weight)
        self.constants_ = logit(means) if self.binary else means
        self.varying_ = varying(targets)
        self.converged_ = True
        if self.varying_.any():
            self._fit(features, targets[:, self.varying_], dependence, sample_weight)
        return self

    def predict(self, features: Features) -> np.ndarray:
        scores = np.tile(self.constants_, (count_rows(features), 1))
        if self.varying_.any():
            scores[:, self.varying_] = self._predict(features)
        return scores

    def held_out(
        self,
        features: Features,
        targets: np.ndarray,
        folds: Sequence[Fold],
        dependence: Dependence = INDEPENDENT,
        sample_weight: np.ndarray | None = None,
    ) -> np.ndarray:
        """Scores of the training rows, made without them or any row tied to them. NaN in a row that gets none.

        Weighted rows always get refits on the `folds`: a heavy row is in the bag of nearly every tree.
        """
        tied = tied_rows(len(targets), dependence)
        can_leave_out = self.varying_.any() and are_few(tied) and sample_weight is None
        left_out = self._left_out(features, targets) if can_leave_out else None
        if left_out is not None:
            scores = np.tile(self.constants_, (len(targets), 1))
            scores[:, self.varying_] = left_out
            scores[tied] = np.nan
            return scores
        scores = np.full(targets.shape, np.nan)
        for train, test in folds:
            copy = replace(self)
            copy.fit(
                take_rows(features, train),
                targets[train],
                dependence.take(train),
                take_weights(sample_weight, train),
            )
            scores[test] = copy.predict(take_rows(features, test))
        return _clipped(scores, targets, self.binary)

    def to_saved(self) -> "Predictor":
        """Where no output varies, the subclass has learned nothing, and only the constants are saved."""
        if self.varying_.any():
            return self
        constant = Predictor(binary=self.binary)
        constant.constants_ = self.constants_
        constant.varying_ = self.varying_
        return constant

    def _left_out(self, features: Features, targets: np.ndarray) -> np.ndarray | None:
        """Each training row's scores as if it alone had been left out, where that needs no refit."""
        return None

    def _fit(
        self,
        features: Features,
        targets: np.ndarray,
        dependence: Dependence,
        sample_weight: np.ndarray | None,
    ) -> None:
        raise NotImplementedError

    def _predict(self, features: Features) -> np.ndarray:
        raise NotImplementedError


@dataclass(eq=False, kw_only=True)
class Standardised(Predictor):
    """A predictor that learns from imputed, scaled features, and from real targets of unit variance."""

    scaler_: Scaler = saved()
    target_mean_: np.ndarray = saved("varying outputs")
    target_scale_: np.ndarray = saved("varying outputs")

    def _fit(
        self, features: Matrix, targets: np.ndarray, dependence: Dependence, sample_weight: np.ndarray | None
    ) -> None:
        self.scaler_ = Scaler().fit(features)
        if self.binary:
            self.target_mean_ = np.zeros(targets.shape[1])
            self.target_scale_ = np.ones(targets.shape[1])
        else:
            self.target_mean_ = averages(targets, sample_weight=sample_weight)
            self.target_scale_ = spreads(targets, sample_weight)
        standardised = (targets - self.target_mean_) / self.target_scale_
        self._learn(self.scaler_.transform(features), standardised, dependence, sample_weight)

    def _predict(self, features: Matrix) -> np.ndarray:
        scores = self._scores(self.scaler_.transform(features)).astype(float)
        return self.target_mean_ + self.target_scale_ * scores

    def _learn(
        self, features: Matrix, targets: np.ndarray, dependence: Dependence, sample_weight: np.ndarray | None
    ) -> None:
        raise NotImplementedError

    def _scores(self, features: Matrix) -> np.ndarray:
        raise NotImplementedError

    def _hold_out(self, rows: int, dependence: Dependence) -> Fold:
        """Rows to learn from, and rows on which to choose a penalty or stop."""
        held_out = max(1, round(_HELD_OUT_SHARE * rows))
        return inner_hold_out(rows, rows - held_out, self.seed, dependence)


@dataclass(frozen=True, eq=False)
class Loss:
    """Log loss or half the squared error of (rows, outputs) scores.

    Attributes:
        cell_weights: The weight of each cell's row, or 0 where its target is unknown.
    """

    targets: np.ndarray
    cell_weights: np.ndarray
    binary: bool

    @classmethod
    def of(cls, targets: np.ndarray, binary: bool, sample_weight: np.ndarray | None = None) -> Self:
        cell_weights = weigh_rows(~np.isnan(targets), sample_weight)
        return cls(np.nan_to_num(targets).astype(np.float32), cell_weights.astype(np.float32), binary)

    def take(self, rows: np.ndarray | slice) -> "Loss":
        return Loss(self.targets[rows], self.cell_weights[rows], self.binary)

    def value(self, scores: np.ndarray) -> float:
        """The mean over rows, summed over outputs."""
        if self.binary:
            softplus = np.logaddexp(0, scores)
            cells = softplus - self.targets * scores
        else:
            cells = (scores - self.targets) ** 2 / 2
        return float((cells * self.cell_weights).sum(dtype=float) / len(cells))

    def gradient(self, scores: np.ndarray) -> np.ndarray:
        # NumPy's tanh is vectorised, and several times faster than SciPy's expit.
        expected = 0.5 + 0.5 * np.tanh(0.5 * scores) if self.binary else scores
        return (expected - self.targets) * self.cell_weights / len(scores)


def _clipped(scores: np.ndarray, targets: np.ndarray, binary: bool) -> np.ndarray:
    """Held-out scores, bounded so that a wild cell in one row cannot decide a stack's weights and intervals.

    The bounds of a value lie beyond the targets of all the rows, so they never cut a trend that came true.
    """
    if binary:
        return scores.clip(-_CERTAIN_LOGIT, _CERTAIN_LOGIT)
    lowest, highest = np.fmin.reduce(targets), np.fmax.reduce(targets)
    margin = (highest - lowest) / 2
    bounded = scores.clip(lowest - margin, highest + margin)
    return np.where(np.isnan(margin), scores, bounded)


def tied_rows(count: int, dependence: Dependence) -> np.ndarray:
    """Whether leaving out each row alone would leave its future, or a row of its group, to learn from."""
    if dependence.steps is not None:
        return np.ones(count, dtype=bool)
    if dependence.groups is None:
        return np.zeros(count, dtype=bool)
    return np.bincount(dependence.groups)[dependence.groups] > 1


def are_few(tied: np.ndarray) -> bool:
    """Whether to leave out one row at a time and ignore the `tied` ones, instead of making folds."""
    return bool(tied.mean() <= _FEW_IN_GROUPS)


def count_rows(features: Features) -> int:
    return features.shape[0] if hasattr(features, "shape") else len(features)


def take_rows(features: Features, rows: np.ndarray) -> Features:
    """Rows by position, from a matrix or a DataFrame."""
    if hasattr(features, "columns") and hasattr(features, "take"):
        return features.take(rows)
    return features[rows]
