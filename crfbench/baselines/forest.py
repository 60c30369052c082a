"""Random forests, whose out-of-bag predictions save stacking its refits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import logit
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from crfbench.baselines.columns import averages, take_weights
from crfbench.baselines.memory import by_known_rows, rows_for_a_tree
from crfbench.baselines.predictor import Standardised
from crfbench.baselines.trees import TreeNodes, Trees
from crfbench.problem import Dependence, Matrix
from crfbench.support.limits import SKETCH, WIDE_OUTPUTS
from crfbench.support.state import saved

_SMOOTHING = 0.02
"""The share of a label's frequency in its probability, which keeps the logit of a unanimous vote finite."""

Ensemble: TypeAlias = RandomForestRegressor | ExtraTreesRegressor


@dataclass(eq=False, kw_only=True)
class Forest(Standardised):
    """One forest for all the outputs that are known in the same rows.

    Labels get regression trees too. On 0 and 1 those make the same splits as Gini's, in less time.

    Attributes:
        means_: The mean of each output.
        forests_: The trees of each block of outputs.
        forest_of_output_: The position in `forests_` of the one that predicts each output.
    """

    kind = "forest"

    trees: int
    max_features: float
    min_leaf: int

    means_: np.ndarray = saved("varying outputs")
    forests_: list[Trees] = saved()
    forest_of_output_: np.ndarray = saved("varying outputs", dtype=np.integer)

    def check(self) -> None:
        widths = [forest.values.shape[1] for forest in self.forests_]
        expected = np.repeat(np.arange(len(widths)), widths)
        if not np.array_equal(np.sort(self.forest_of_output_), expected):
            raise ValueError("the forests do not predict each output once.")

    def _learn(
        self, features: Matrix, targets: np.ndarray, dependence: Dependence, sample_weight: np.ndarray | None
    ) -> None:
        width = features.shape[1]
        self.means_ = averages(targets, sample_weight=sample_weight)
        self.forest_of_output_ = np.empty(targets.shape[1], np.int64)
        self.forests_ = []
        self.drawn_rows_: list[list[np.ndarray]] = []
        for number, (rows, columns) in enumerate(by_known_rows(targets)):
            ensemble = self._ensemble(len(rows)).set_params(
                n_estimators=self.trees,
                max_features=max(math.isqrt(width), round(self.max_features * width)),
                min_samples_leaf=self.min_leaf,
                random_state=self.seed,
            )
            grow_trees = grow_sketched if len(columns) > WIDE_OUTPUTS else grow
            block = targets[np.ix_(rows, columns)]
            forest, drawn = grow_trees(ensemble, features[rows], block, take_weights(sample_weight, rows))
            self.forest_of_output_[columns] = number
            self.forests_.append(forest)
            self.drawn_rows_.append(drawn)

    def _ensemble(self, rows: int) -> Ensemble:
        return RandomForestRegressor(max_samples=rows_for_a_tree(rows, len(self.means_)))

    def _scores(self, features: Matrix) -> np.ndarray:
        votes = np.empty((features.shape[0], len(self.means_)))
        for number, forest in enumerate(self.forests_):
            votes[:, self.forest_of_output_ == number] = forest.totals(features) / forest.n_trees
        return self._from_votes(votes)

    def _left_out(self, features: Matrix, targets: np.ndarray) -> np.ndarray:
        """Each row is scored by the trees that never drew it."""
        scaled = self.scaler_.transform(features)
        votes = np.tile(self.means_, (len(targets), 1))
        blocks = by_known_rows(targets[:, self.varying_])
        for (rows, columns), forest, drawn_rows in zip(blocks, self.forests_, self.drawn_rows_, strict=True):
            out_of_bag = np.ones((len(targets), self.trees), dtype=bool)
            for tree, drawn in enumerate(drawn_rows):
                out_of_bag[rows[drawn], tree] = False
            totals = forest.totals(scaled, out_of_bag)
            counts = out_of_bag.sum(axis=1, keepdims=True)
            votes[:, columns] = np.divide(totals, counts, out=votes[:, columns], where=counts > 0)
        return self.target_mean_ + self.target_scale_ * self._from_votes(votes)

    def _from_votes(self, votes: np.ndarray) -> np.ndarray:
        return logit(votes + _SMOOTHING * (self.means_ - votes)) if self.binary else votes


@dataclass(eq=False, kw_only=True)
class ExtraTrees(Forest):
    """Trees with random thresholds (Geurts, Ernst and Wehenkel, 2006), which can be grown to full depth.

    Each draws at most `drawn` rows, which bounds its size and leaves the others out of its bag.
    """

    kind = "extra-trees"

    drawn: int
    max_features: float = 0.3
    min_leaf: int = 1

    def _ensemble(self, rows: int) -> Ensemble:
        return ExtraTreesRegressor(bootstrap=True, max_samples=min(rows, self.drawn))


def grow(
    ensemble: Ensemble, features: Matrix, targets: np.ndarray, sample_weight: np.ndarray | None = None
) -> tuple[Trees, list[np.ndarray]]:
    """Fit the ensemble, and take its trees out of it. Also returns the rows that each tree drew."""
    ensemble.fit(features, targets if targets.shape[1] > 1 else targets[:, 0], sample_weight=sample_weight)
    drawn = ensemble.estimators_samples_
    return Trees.from_nodes(_take_trees(ensemble)), drawn


def grow_sketched(
    ensemble: Ensemble, features: Matrix, targets: np.ndarray, sample_weight: np.ndarray | None = None
) -> tuple[Trees, list[np.ndarray]]:
    """`grow` for so many outputs that a vector of them in every node would fill the memory.

    The splits are chosen on random combinations of the outputs. These keep the distances between rows, and so
    the gain of a split. A leaf still predicts the mean of its rows' real targets.
    """
    combinations = np.random.default_rng(ensemble.random_state).normal(size=(targets.shape[1], SKETCH))
    trees, drawn = grow(ensemble, features, targets @ combinations, sample_weight)
    trees.average_in_leaves(targets, trees.leaves(features), drawn)
    return trees, drawn


def _take_trees(ensemble: Ensemble) -> Iterator[TreeNodes]:
    """Each tree is freed once it has been copied, so that a large forest is never held twice."""
    while ensemble.estimators_:
        tree = ensemble.estimators_.pop(0).tree_
        left, right = tree.children_left, tree.children_right
        yield TreeNodes(left == right, left, right, tree.feature, tree.threshold, tree.value[:, :, 0])
