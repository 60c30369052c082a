"""A user's scikit-learn estimator as a model or a base predictor, on imputed and scaled features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.utils import get_tags

from crfbench import plugins
from crfbench.baselines.adapter import PerOutput, logits_of, seeded
from crfbench.baselines.scaling import Scaler
from crfbench.problem import Dependence, Fit, Graph, Matrix, Prediction, Training
from crfbench.settings import Settings


@dataclass(eq=False, repr=False, kw_only=True)
class Adopted(PerOutput):
    """One copy for all the outputs if the estimator takes several and all are known, and else one for each."""

    def _fit(self, features: Matrix, targets: np.ndarray, dependence: Dependence) -> None:
        self.scaler_ = Scaler().fit(features)
        features = _prepared(self.scaler_, features, self.estimator)
        takes = get_tags(self.estimator).target_tags
        several = takes.multi_output and targets.shape[1] > 1 and not np.isnan(targets).any()
        self.joint_ = None
        if several or not takes.single_output:
            self.joint_ = seeded(self.estimator, self.seed).fit(
                features, targets.astype(int if self.binary else float)
            )
        else:
            super()._fit(features, targets, dependence)

    def _predict(self, features: Matrix) -> np.ndarray:
        features = _prepared(self.scaler_, features, self.estimator)
        if self.joint_ is None:
            return super()._predict(features)
        if not self.binary:
            return self.joint_.predict(features)
        if not hasattr(self.joint_, "predict_proba"):
            return self.joint_.decision_function(features)
        chances = self.joint_.predict_proba(features)
        return logits_of(
            np.column_stack([each[:, 1] for each in chances]) if isinstance(chances, list) else chances
        )


class NodeEstimator:
    """A classifier of each node's own features, which ignores the graph."""

    def __init__(self, settings: Settings, name: str) -> None:
        self.estimator = plugins.class_of(name)(**dict(settings))

    def fit(self, training: Training) -> Fit:
        graph: Graph = training.data
        features, self.classes = graph.features[training.train], len(graph.classes)
        self.scaler, self.estimator = Scaler().fit(features), seeded(self.estimator, training.seed)
        self.estimator.fit(_prepared(self.scaler, features, self.estimator), graph.labels[training.train])
        self.seen = np.unique(graph.labels[training.train])
        return Fit()

    def predict(self, data: Graph, rows: np.ndarray) -> Prediction:
        features = _prepared(self.scaler, data.features[rows], self.estimator)
        probabilities = np.zeros((len(rows), self.classes))
        if hasattr(self.estimator, "predict_proba"):
            probabilities[:, self.seen] = self.estimator.predict_proba(features)
        else:
            scores = self.estimator.decision_function(features)
            probabilities[:, self.seen] = softmax(
                np.c_[0 * scores, scores] if scores.ndim == 1 else scores, axis=1
            )
        return Prediction(probabilities)


def _prepared(scaler: Scaler, features: Matrix, estimator: Any) -> Matrix:
    scaled = scaler.transform(features).astype(float)
    return (
        scaled.toarray()
        if isinstance(scaled, sparse.csr_array) and not get_tags(estimator).input_tags.sparse
        else scaled
    )
