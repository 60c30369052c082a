"""What every base predictor does, and what the built-in ones share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing

from crfbench.baselines.columns import averages, spreads, varying
from crfbench.baselines.folds import Fold
from crfbench.baselines.scaling import Scaler
from crfbench.problem import Matrix

_HELD_OUT_SHARE = 0.2


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor(BaseEstimator):
    """Maps features to a score for each output: a logit if the outputs are `binary`, and else a value.

    A NaN target is unknown. An output that does not vary in training gets its average, so a subclass
    fits and predicts only the others.

    Attributes:
        ordered: whether the rows follow time, so that any rows held out must be the last.
    """

    binary: bool
    seed: int = 0
    ordered: bool = False

    def fit(self, features: Any, targets: np.ndarray) -> Self:
        means = averages(targets, self.binary)
        self.constants_ = logit(means) if self.binary else means
        self.varying_, self.converged_ = varying(targets), True
        if self.varying_.any():
            self._fit(features, targets[:, self.varying_])
        return self

    def predict(self, features: Any) -> np.ndarray:
        scores = np.tile(self.constants_, (count_rows(features), 1))
        if self.varying_.any():
            scores[:, self.varying_] = self._predict(features)
        return scores

    def held_out(self, features: Any, targets: np.ndarray, folds: Sequence[Fold]) -> np.ndarray:
        """Scores of the training rows by copies that did not learn from them. NaN in a row that no fold tests."""
        scores = np.full(targets.shape, np.nan)
        for train, test in folds:
            copy = clone(self).fit(_safe_indexing(features, train), targets[train])
            scores[test] = copy.predict(_safe_indexing(features, test))
        return scores

    def _fit(self, features: Any, targets: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, features: Any) -> np.ndarray:
        raise NotImplementedError


class Standardised(Predictor):
    """A predictor that learns from imputed, scaled features, and from real targets of unit variance."""

    def _fit(self, features: Matrix, targets: np.ndarray) -> None:
        self.scaler_ = Scaler().fit(features)
        self.centre_ = np.zeros(targets.shape[1]) if self.binary else averages(targets)
        self.spread_ = np.ones(targets.shape[1]) if self.binary else spreads(targets)
        self._learn(self.scaler_.transform(features), (targets - self.centre_) / self.spread_)

    def _predict(self, features: Matrix) -> np.ndarray:
        return self.centre_ + self.spread_ * self._scores(self.scaler_.transform(features)).astype(float)

    def _learn(self, features: Matrix, targets: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self, features: Matrix) -> np.ndarray:
        raise NotImplementedError

    def _hold_out(self, rows: int) -> Fold:
        """Rows to learn from, and rows on which to choose a penalty or stop."""
        order = np.arange(rows) if self.ordered else np.random.default_rng(self.seed).permutation(rows)
        return Fold(*np.split(order, [rows - max(1, round(_HELD_OUT_SHARE * rows))]))


@dataclass(frozen=True, eq=False)
class Loss:
    """Log loss or half the squared error of (rows, outputs) scores. An unknown target adds nothing."""

    targets: np.ndarray
    known: np.ndarray
    binary: bool

    @classmethod
    def of(cls, targets: np.ndarray, binary: bool) -> Self:
        return cls(np.nan_to_num(targets).astype(np.float32), (~np.isnan(targets)).astype(np.float32), binary)

    def take(self, rows: np.ndarray | slice) -> "Loss":
        return Loss(self.targets[rows], self.known[rows], self.binary)

    def value(self, scores: np.ndarray) -> float:
        """The mean over rows, summed over outputs."""
        cells = (
            np.logaddexp(0, scores) - self.targets * scores
            if self.binary
            else (scores - self.targets) ** 2 / 2
        )
        return float((cells * self.known).sum(dtype=float) / len(cells))

    def gradient(self, scores: np.ndarray) -> np.ndarray:
        # NumPy's tanh is vectorised, and several times faster than SciPy's expit.
        expected = 0.5 + 0.5 * np.tanh(0.5 * scores) if self.binary else scores
        return (expected - self.targets) * self.known / len(scores)


def count_rows(features: Any) -> int:
    return features.shape[0] if hasattr(features, "shape") else len(features)
