"""What a scikit-learn user would reach for on labels: classifier chains, and gradient boosting."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

from crfbench.baselines.linear import Linear
from crfbench.baselines.predictor import Predictor
from crfbench.problem import Dependence, Matrix
from crfbench.settings.tables import BoostingSettings

_MAX_STEPS = 1000


@dataclass(eq=False, repr=False, kw_only=True)
class Chain(Predictor):
    """scikit-learn's chain of logistic regressions (Read and others, 2009), with the commonest label first.

    The features get the penalty of `logreg-l2`. That would all but silence the earlier labels, which get
    scikit-learn's own. The chain takes no unknown label, so `logreg-l2` fills those in.
    """

    penalty: float | None = None

    def _fit(self, features: Matrix, targets: np.ndarray, dependence: Dependence) -> None:
        alone = Linear(binary=True, seed=self.seed, norm="l2", penalty=self.penalty)
        alone.fit(features, targets, dependence)
        labels = np.where(np.isnan(targets), alone.predict(features) > 0, targets)
        self.scaler_, self.shrink_ = alone.scaler_, (alone.penalty_ * len(targets)) ** -0.5
        order = np.argsort(-labels.sum(axis=0), kind="stable")
        self.chain_ = ClassifierChain(LogisticRegression(max_iter=_MAX_STEPS), order=order)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.chain_.fit(self._inputs(features), labels.astype(int))
        self.converged_ = all(link.n_iter_.max() < _MAX_STEPS for link in self.chain_.estimators_)

    def _predict(self, features: Matrix) -> np.ndarray:
        return self.chain_.decision_function(self._inputs(features))

    def _inputs(self, features: Matrix) -> Matrix:
        return self.scaler_.transform(features).astype(float) * self.shrink_


def boosting(settings: BoostingSettings) -> HistGradientBoostingClassifier:
    """It never stops early: the stratified rows that it would hold out need a label to occur twice."""
    return HistGradientBoostingClassifier(
        max_iter=settings.rounds,
        learning_rate=settings.step,
        max_leaf_nodes=settings.leaves,
        min_samples_leaf=settings.min_leaf,
        max_features=settings.max_features,
        max_bins=settings.bins,
        l2_regularization=1.0,
        early_stopping=False,
    )
