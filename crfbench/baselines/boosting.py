"""scikit-learn's histogram gradient boosting, with one model for each label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sklearn
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from crfbench.baselines.predictor import Predictor
from crfbench.baselines.scaling import Scaler
from crfbench.baselines.trees import TreeNodes, Trees
from crfbench.baselines.wrappers import ScaledEstimator, logits_of
from crfbench.errors import UserError
from crfbench.problem import Matrix
from crfbench.settings.tables import BoostingSettings
from crfbench.support.state import saved

_CHECKED_ROWS = 32


def boosting_classifier(settings: BoostingSettings) -> HistGradientBoostingClassifier:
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


@dataclass(eq=False, kw_only=True)
class Boosting(ScaledEstimator):
    """Fits and predicts with `boosting_classifier`, and is saved as `BoostedTrees`."""

    def to_saved(self) -> Predictor:
        if not self.varying_.any():
            return super().to_saved()
        copy = BoostedTrees(binary=True)
        copy.constants_ = self.constants_
        copy.varying_ = self.varying_
        copy.scaler_ = self.scaler_
        copy.ensembles_ = [_copy_trees(classifier) for classifier in self.estimators_]
        return copy


def boosting(binary: bool, seed: int, **settings: float) -> Boosting:
    """`hgb`, from the fields of `BoostingSettings`."""
    classifier = boosting_classifier(BoostingSettings.model_validate(settings))
    return Boosting(estimator=classifier, binary=binary, seed=seed)


@dataclass(eq=False, kw_only=True)
class BoostedTrees(Predictor):
    """A fitted `Boosting` as plain arrays. A label's logit is the sum of its trees."""

    kind = "boosting"

    scaler_: Scaler = saved()
    ensembles_: list[Trees] = saved()

    def _predict(self, features: Matrix) -> np.ndarray:
        scaled = self.scaler_.transform(features)
        logits = np.hstack([trees.totals(scaled) for trees in self.ensembles_])
        return logits_of(expit(logits))


def trees_from_records(node_records: Sequence[np.ndarray], intercept: float) -> Trees:
    """From scikit-learn's structured array of the nodes of each tree. The first tree takes in the intercept."""
    trees = [
        TreeNodes(
            is_leaf=nodes["is_leaf"].astype(bool),
            left=nodes["left"],
            right=nodes["right"],
            feature=nodes["feature_idx"],
            threshold=nodes["num_threshold"],
            value=nodes["value"][:, None],
        )
        for nodes in node_records
    ]
    trees[0] = trees[0]._replace(value=intercept + trees[0].value)
    return Trees.from_nodes(trees)


def _copy_trees(classifier: HistGradientBoostingClassifier) -> Trees:
    """scikit-learn has no public access to these trees.

    So this reads two private attributes, only when a model is saved, and checks the copy against the
    classifier's own logits.
    """
    refusal = UserError(
        f"hgb cannot be saved under scikit-learn {sklearn.__version__}, which keeps its trees in a new way. "
        "Upgrade crfbench, or install scikit-learn 1.9."
    )
    rows = np.random.default_rng(0).normal(size=(_CHECKED_ROWS, classifier.n_features_in_))
    try:
        node_records = [tree.nodes for (tree,) in classifier._predictors]
        trees = trees_from_records(node_records, classifier._baseline_prediction.item())
        trees.check()
        logits = trees.totals(rows)[:, 0]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise refusal from error
    if not np.allclose(logits, classifier.decision_function(rows)):
        raise refusal
    return trees
