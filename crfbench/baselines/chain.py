"""A classifier chain, which is what a scikit-learn user would reach for to link labels."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

from crfbench.baselines.linear import Linear
from crfbench.baselines.predictor import Predictor
from crfbench.baselines.scaling import Scaler
from crfbench.problem import Dependence, Matrix
from crfbench.support.state import saved

_MAX_STEPS = 1000


@dataclass(eq=False, kw_only=True)
class Chain(Predictor):
    """scikit-learn's chain of logistic regressions (Read and others, 2009), with the commonest label first.

    The features get the penalty of `logreg-l2`. That would all but silence the earlier labels, which get
    scikit-learn's own. The chain takes no unknown label, so `logreg-l2` fills those in.

    Attributes:
        order_: The labels, in the order in which they are predicted.
        label_coefficients_: [i, j] is the weight of label i in the logit of a later label j.
    """

    kind = "chain"

    penalty: float | None = None

    scaler_: Scaler = saved()
    intercepts_: np.ndarray = saved("varying outputs")
    coefficients_: np.ndarray = saved("features", "varying outputs")
    label_coefficients_: np.ndarray = saved("varying outputs", "varying outputs")
    order_: np.ndarray = saved("varying outputs", index_of="varying outputs")

    def _fit(
        self, features: Matrix, targets: np.ndarray, dependence: Dependence, sample_weight: np.ndarray | None
    ) -> None:
        if sample_weight is not None:
            raise NotImplementedError("A chain takes no sample_weight.")
        independent = Linear(binary=True, seed=self.seed, norm="l2", penalty=self.penalty)
        independent.fit(features, targets, dependence)
        labels = np.where(np.isnan(targets), independent.predict(features) > 0, targets)
        self.scaler_ = independent.scaler_
        self.order_ = np.argsort(-labels.sum(axis=0), kind="stable")

        # Scaling the features down penalises their weights more, and leaves those of the labels alone.
        feature_scale = (independent.penalty_ * len(targets)) ** -0.5
        chain = ClassifierChain(LogisticRegression(max_iter=_MAX_STEPS), order=self.order_)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            chain.fit(self.scaler_.transform(features).astype(float) * feature_scale, labels.astype(int))
        links = chain.estimators_
        self.converged_ = all(link.n_iter_.max() < _MAX_STEPS for link in links)
        self.coefficients_, self.label_coefficients_, self.intercepts_ = weights_by_label(
            [link.coef_[0] for link in links],
            [link.intercept_[0] for link in links],
            self.order_,
            feature_scale,
        )

    def _predict(self, features: Matrix) -> np.ndarray:
        logits = self.scaler_.transform(features).astype(float) @ self.coefficients_ + self.intercepts_
        predicted = np.zeros(logits.shape)
        for label in self.order_:
            logits[:, label] += predicted @ self.label_coefficients_[:, label]
            predicted[:, label] = logits[:, label] > 0
        return logits


def with_l2_penalty(l2: float | None, binary: bool, seed: int) -> Chain:
    """`chain`, from the settings of `logreg-l2`."""
    return Chain(penalty=l2, binary=binary, seed=seed)


def weights_by_label(
    link_weights: Sequence[np.ndarray],
    link_intercepts: Sequence[float],
    order: np.ndarray,
    feature_scale: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A chain's coefficients, label coefficients and intercepts. Each link weighs the features, then earlier labels."""
    width, labels = len(link_weights[0]), len(order)
    coefficients = np.zeros((width, labels))
    label_coefficients = np.zeros((labels, labels))
    intercepts = np.zeros(labels)
    for position, label in enumerate(order):
        coefficients[:, label] = feature_scale * link_weights[position][:width]
        label_coefficients[order[:position], label] = link_weights[position][width:]
        intercepts[label] = link_intercepts[position]
    return coefficients, label_coefficients, intercepts
