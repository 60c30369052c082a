"""A user's scikit-learn estimator as a model or a base predictor, on imputed and scaled features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.utils import get_tags

from crfbench import plugins
from crfbench.baselines.adapter import ROUNDING, PerOutput, checked, checked_call, logits_of, seeded
from crfbench.baselines.scaling import Scaler
from crfbench.errors import FitError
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
        rows, outputs = features.shape[0], int(self.varying_.sum())
        if not self.binary:
            return checked_call(self.joint_, "predict", features, outputs)
        if not hasattr(self.joint_, "predict_proba"):
            return checked_call(self.joint_, "decision_function", features, outputs)
        chances = self.joint_.predict_proba(features)
        if isinstance(chances, list):  # of (rows, 2) for each output
            pairs = [checked(each, self.joint_, "predict_proba", (rows, 2)) for each in chances]
            chances = np.column_stack([pair[:, 1] for pair in pairs])
        return logits_of(checked(chances, self.joint_, "predict_proba", (rows, outputs)))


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
        probabilities[:, self.seen] = self._probabilities_of_seen(features)
        return Prediction(probabilities)

    def _probabilities_of_seen(self, features: Matrix) -> np.ndarray:
        classes = len(self.seen)
        if hasattr(self.estimator, "predict_proba"):
            probabilities = checked_call(self.estimator, "predict_proba", features, classes)
            if not np.allclose(probabilities.sum(axis=1), 1, atol=ROUNDING):
                name = type(self.estimator).__name__
                raise FitError(f"{name}.predict_proba returned rows that do not sum to 1.")
            return probabilities.clip(0, 1)
        if classes == 2:
            logits = checked_call(self.estimator, "decision_function", features, columns=1)
            return softmax(np.column_stack([np.zeros(len(logits)), logits]), axis=1)
        return softmax(checked_call(self.estimator, "decision_function", features, classes), axis=1)


def _prepared(scaler: Scaler, features: Matrix, estimator: Any) -> Matrix:
    scaled = scaler.transform(features).astype(float)
    return (
        scaled.toarray()
        if isinstance(scaled, sparse.csr_array) and not get_tags(estimator).input_tags.sparse
        else scaled
    )
