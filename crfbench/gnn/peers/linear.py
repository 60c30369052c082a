"""The linear algebra and the linear classifier that the classical methods share."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.linear_model import LogisticRegression

from crfbench.errors import FitError
from crfbench.gnn.scaling import Scaling
from crfbench.problem import Graph, Matrix, Training

_TOLERANCE = 1e-10
_MOST_STEPS = 1000


class Affine(NamedTuple):
    """A score for each class: features · weights + bias."""

    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def logistic(cls, features: Matrix, labels: np.ndarray, classes: int, penalty: float) -> Self:
        """Multinomial logistic regression. A class with no example scores −∞."""
        seen = np.unique(labels)
        weights, bias = np.zeros((features.shape[1], classes)), np.full(classes, -np.inf)
        bias[seen] = 0
        if len(seen) > 1:
            model = LogisticRegression(C=1 / penalty, tol=1e-6, max_iter=_MOST_STEPS)
            model.fit(features.astype(float), labels)
            scored = seen[-len(model.coef_) :]  # of two classes, scikit-learn scores only the second
            weights[:, scored], bias[scored] = model.coef_.T, model.intercept_
        return cls(weights, bias)

    def __call__(self, features: Matrix) -> np.ndarray:
        return features @ self.weights + self.bias


def solve(
    multiply: Callable[[np.ndarray], np.ndarray], right: np.ndarray, diagonal: np.ndarray
) -> np.ndarray:
    """X with `multiply(X) = right`, by conjugate gradients on all its columns together.

    `multiply` is symmetric and positive semi-definite, and `diagonal` is about its diagonal.
    """
    operator = LinearOperator(
        (right.size, right.size), lambda x: multiply(x.reshape(right.shape)).ravel(), dtype=float
    )
    scales = sparse.diags_array(np.repeat(1 / np.where(diagonal > 0, diagonal, 1), right.shape[1]))
    solution, unfinished = cg(operator, right.ravel(), rtol=_TOLERANCE, M=scales)
    if unfinished:
        raise FitError(f"Conjugate gradients did not converge in {unfinished} steps.")
    return solution.reshape(right.shape)


def laplacian(graph: Graph) -> sparse.csr_array:
    adjacency = graph.adjacency.astype(float)
    return (sparse.diags_array(adjacency.sum(axis=1)) - adjacency).tocsr()


def known_classes(training: Training) -> np.ndarray:
    """(nodes, classes): one-hot at the training nodes, and 0 elsewhere."""
    graph: Graph = training.data
    known = np.zeros((len(graph.labels), len(graph.classes)))
    known[training.train, graph.labels[training.train]] = 1
    return known


def fit_scaling(kind: str, training: Training) -> Scaling:
    return Scaling.fit(kind, training.data.features[training.visible])
