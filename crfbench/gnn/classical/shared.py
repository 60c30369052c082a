"""What the classical methods share: a base class, a linear classifier and some linear algebra."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.linear_model import LogisticRegression

from crfbench.errors import FitError
from crfbench.gnn.scaling import Scaling
from crfbench.problem import Fit, Graph, Matrix, Prediction, Training

_CG_TOLERANCE = 1e-10
_MAX_LOGISTIC_STEPS = 1000


class Transductive:
    """A model that classifies every node when it is fitted, and keeps nothing else."""

    portable = False

    def classify(self, training: Training) -> np.ndarray:
        """(nodes, classes) probabilities."""
        raise NotImplementedError

    def fit(self, training: Training) -> Fit:
        self.probabilities = self.classify(training)
        return Fit()

    def predict(self, data: Graph, rows: np.ndarray) -> Prediction:
        return Prediction(self.probabilities[rows])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"probabilities": np.ascontiguousarray(self.probabilities)}

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.probabilities = arrays["probabilities"]


class Affine(NamedTuple):
    """A score for each class: features · weights + bias."""

    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def logistic(cls, features: Matrix, labels: np.ndarray, classes: int, penalty: float) -> Self:
        """Multinomial logistic regression. A class with no example scores −∞."""
        seen = np.unique(labels)
        weights = np.zeros((features.shape[1], classes))
        bias = np.full(classes, -np.inf)
        bias[seen] = 0
        if len(seen) > 1:
            model = LogisticRegression(C=1 / penalty, tol=1e-6, max_iter=_MAX_LOGISTIC_STEPS)
            model.fit(features.astype(float), labels)
            scored = seen[-len(model.coef_) :]  # Of two classes, scikit-learn scores only the second.
            weights[:, scored] = model.coef_.T
            bias[scored] = model.intercept_
        return cls(weights, bias)

    def __call__(self, features: Matrix) -> np.ndarray:
        return features @ self.weights + self.bias


def solve(matmul: Callable[[np.ndarray], np.ndarray], rhs: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """The X with `matmul(X) = rhs`, by conjugate gradients on all its columns together.

    `matmul` multiplies by a symmetric, positive semi-definite matrix. `diagonal` is that matrix's diagonal,
    or near it, and serves as the preconditioner.
    """

    def matvec(x: np.ndarray) -> np.ndarray:
        return matmul(x.reshape(rhs.shape)).ravel()

    operator = LinearOperator((rhs.size, rhs.size), matvec, dtype=float)
    inverse_diagonal = 1 / np.where(diagonal > 0, diagonal, 1)
    preconditioner = sparse.diags_array(np.repeat(inverse_diagonal, rhs.shape[1]))
    solution, failed_after = cg(operator, rhs.ravel(), rtol=_CG_TOLERANCE, M=preconditioner)
    if failed_after:
        raise FitError(f"Conjugate gradients did not converge in {failed_after} steps.")
    return solution.reshape(rhs.shape)


def laplacian(graph: Graph) -> sparse.csr_array:
    adjacency = graph.adjacency.astype(float)
    return (sparse.diags_array(adjacency.sum(axis=1)) - adjacency).tocsr()


def one_hot_train_labels(training: Training) -> np.ndarray:
    """(nodes, classes): one-hot at the training nodes, and 0 elsewhere."""
    graph: Graph = training.data
    one_hot = np.zeros((len(graph.labels), len(graph.classes)))
    one_hot[training.train, graph.labels[training.train]] = 1
    return one_hot


def fit_scaling(kind: str, training: Training) -> Scaling:
    return Scaling.fit(kind, training.data.features[training.visible])
