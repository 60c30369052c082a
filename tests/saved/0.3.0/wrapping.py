"""Plug-ins that hold crfbench's own estimators."""

from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.linear_model import Ridge

from crfbench import GCRFClassifier, GCRFRegressor


class Targets(MultiOutputMixin, RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = GCRFRegressor(["nn", "lasso", Ridge()]).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


class Labels(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = GCRFClassifier(["logreg-l2", "logreg-l1"], method="joint").fit(X, y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)
