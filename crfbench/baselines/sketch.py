"""A random forest for so many outputs that a vector of them in every node would fill the memory."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from crfbench.limits import SKETCH
from crfbench.problem import Matrix


class SketchedForest:
    """Grows `forest` on random combinations of the outputs.

    These keep the distances between rows, and so the worth of a split. A leaf still predicts the mean of its
    rows' real targets, which are kept once for all the trees.
    """

    def __init__(self, forest: RandomForestRegressor) -> None:
        self.forest = forest

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        return self.forest.estimators_samples_

    def fit(self, features: Matrix, targets: np.ndarray) -> Self:
        combinations = np.random.default_rng(self.forest.random_state).normal(size=(targets.shape[1], SKETCH))
        self.forest.fit(features, targets @ combinations)
        self.homes, self.targets = self.forest.apply(features), targets
        return self

    def predict(self, features: Matrix) -> np.ndarray:
        trees = self.forest.n_estimators
        return self.totals(features, np.full((features.shape[0], trees), 1 / trees))

    def totals(self, features: Matrix, weights: np.ndarray) -> np.ndarray:
        """The trees' predictions, summed with `weights` (rows, trees)."""
        draws = [np.bincount(rows, minlength=len(self.targets)) for rows in self.estimators_samples_]
        members = self._at_leaves(self.homes, np.column_stack(draws))
        shares = members @ sparse.diags_array(1 / np.maximum(members.sum(axis=0), 1))
        return self._at_leaves(self.forest.apply(features), weights) @ shares.T @ self.targets

    def _at_leaves(self, leaves: np.ndarray, values: np.ndarray) -> sparse.csr_array:
        """(rows, the nodes of all trees), with `values` at each row's `leaves` (rows, trees)."""
        starts = np.cumsum([0, *(tree.tree_.node_count for tree in self.forest.estimators_)])
        rows = np.repeat(np.arange(len(leaves)), leaves.shape[1])
        return sparse.csr_array(
            (values.ravel(), (rows, (leaves + starts[:-1]).ravel())), (len(leaves), starts[-1])
        )
