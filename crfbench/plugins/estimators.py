"""A user's scikit-learn classifier as a model of nodes. On a table, it is a base predictor of `baselines.wrappers`."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from crfbench.baselines.scaling import Scaler
from crfbench.baselines.wrappers import ROUNDING, checked_call, prepared, seeded
from crfbench.errors import FitError
from crfbench.plugins import loading as plugins
from crfbench.problem import Fit, Graph, Matrix, Prediction, Training
from crfbench.settings import Settings
from crfbench.support.state import saved


@dataclass(eq=False)
class NodeEstimator:
    """A classifier of each node's own features, which ignores the graph."""

    settings: Settings
    name: str

    scaler: Scaler = saved()
    estimator: BaseEstimator = saved(plugin=True)
    seen_classes: np.ndarray = saved("seen classes", index_of="classes")

    def fit(self, training: Training) -> Fit:
        graph: Graph = training.data
        features, labels = graph.features[training.train], graph.labels[training.train]
        self.scaler = Scaler().fit(features)
        self.estimator = seeded(plugins.class_of(self.name)(**dict(self.settings)), training.seed)
        self.estimator.fit(prepared(self.scaler, features, self.estimator), labels)
        self.seen_classes = np.unique(labels)
        return Fit()

    def predict(self, data: Graph, rows: np.ndarray) -> Prediction:
        features = prepared(self.scaler, data.features[rows], self.estimator)
        probabilities = np.zeros((len(rows), len(data.classes)))
        probabilities[:, self.seen_classes] = self._probabilities_of_seen(features)
        return Prediction(probabilities)

    def _probabilities_of_seen(self, features: Matrix) -> np.ndarray:
        classes = len(self.seen_classes)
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
