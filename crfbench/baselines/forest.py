"""Random forests, whose out-of-bag predictions save stacking its refits."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logit
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from crfbench.baselines.forest_size import by_known_rows, rows_for_a_tree
from crfbench.baselines.predictor import Standardised
from crfbench.baselines.sketch import SketchedForest
from crfbench.limits import WIDE_OUTPUTS
from crfbench.problem import Dependence, Matrix

_SMOOTHING = 0.02
"""The share of a label's frequency in its probability, which keeps the logit of a unanimous vote finite."""


@dataclass(eq=False, repr=False, kw_only=True)
class Forest(Standardised):
    """One forest for all the outputs that are known in the same rows.

    Labels get regression trees too. On 0 and 1 those make the same splits as Gini's, in less time.
    """

    trees: int
    max_features: float
    min_leaf: int

    def _left_out(self, features: Matrix, targets: np.ndarray) -> np.ndarray:
        """By the trees that never drew each row."""
        scaled = self.scaler_.transform(features)
        votes = np.tile(self.means_, (len(targets), 1))
        for (rows, columns), forest in zip(
            by_known_rows(targets[:, self.varying_]), self.forests_, strict=True
        ):
            unseen = np.ones((len(targets), self.trees), dtype=bool)
            for tree, drawn in enumerate(forest.estimators_samples_):
                unseen[rows[drawn], tree] = False
            totals, counts = _totals(forest, scaled, unseen), unseen.sum(axis=1, keepdims=True)
            votes[:, columns] = np.divide(totals, counts, out=votes[:, columns], where=counts > 0)
        return self.centre_ + self.spread_ * self._from_votes(votes)

    def _learn(self, features: Matrix, targets: np.ndarray, dependence: Dependence) -> None:
        width = features.shape[1]
        self.means_ = np.nanmean(targets, axis=0)
        self.columns_, self.forests_ = [], []
        for rows, columns in by_known_rows(targets):
            forest = self._ensemble(len(rows)).set_params(
                n_estimators=self.trees,
                max_features=max(math.isqrt(width), round(self.max_features * width)),
                min_samples_leaf=self.min_leaf,
                random_state=self.seed,
            )
            if len(columns) > WIDE_OUTPUTS:
                forest = SketchedForest(forest)
            block = targets[np.ix_(rows, columns)]
            self.columns_.append(columns)
            self.forests_.append(forest.fit(features[rows], block if len(columns) > 1 else block[:, 0]))

    def _ensemble(self, rows: int) -> RandomForestRegressor:
        return RandomForestRegressor(max_samples=rows_for_a_tree(rows, len(self.means_)))

    def _scores(self, features: Matrix) -> np.ndarray:
        votes = np.empty((features.shape[0], len(self.means_)))
        for columns, forest in zip(self.columns_, self.forests_, strict=True):
            votes[:, columns] = forest.predict(features).reshape(-1, len(columns))
        return self._from_votes(votes)

    def _from_votes(self, votes: np.ndarray) -> np.ndarray:
        return logit(votes + _SMOOTHING * (self.means_ - votes)) if self.binary else votes


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTrees(Forest):
    """Trees with random thresholds (Geurts, Ernst and Wehenkel, 2006), which bear growing out in full.

    Each draws at most `drawn` rows, which bounds its size and leaves the others out of its bag.
    """

    drawn: int
    max_features: float = 0.3
    min_leaf: int = 1

    def _ensemble(self, rows: int) -> ExtraTreesRegressor:
        return ExtraTreesRegressor(bootstrap=True, max_samples=min(rows, self.drawn))


def _totals(forest: RandomForestRegressor | SketchedForest, features: Matrix, used: np.ndarray) -> np.ndarray:
    """For each row, the sum of the predictions of the trees that `used` (rows, trees) marks."""
    if isinstance(forest, SketchedForest):
        return forest.totals(features, used)
    totals = np.zeros((len(used), forest.n_outputs_))
    for tree, marks in zip(forest.estimators_, used.T, strict=True):
        totals += marks[:, None] * tree.predict(features, check_input=False).reshape(totals.shape)
    return totals
