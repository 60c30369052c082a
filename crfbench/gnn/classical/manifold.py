"""Manifold regularisation: Belkin, Niyogi and Sindhwani (2006)."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from crfbench.gnn.classical.shared import Affine, fit_scaling, laplacian, one_hot_train_labels, solve
from crfbench.gnn.scaling import Scaling
from crfbench.problem import Fit, Graph, Matrix, Prediction, Training
from crfbench.settings.peers import ManifoldSettings

_LOG_INVERSE_TEMPERATURE_BOUNDS = (-3, 8)


class ManifoldRegularisation:
    """Laplacian regularised least squares with a linear kernel. With f = X·W + b, it minimises

        mean over training nodes of ‖y − f‖²  +  ambient · ‖W‖²  +  intrinsic · mean over edges of ‖f_i − f_j‖²

    Probabilities are a softmax of f, at a temperature that is fitted on the validation nodes.
    """

    def __init__(self, settings: ManifoldSettings) -> None:
        self.settings = settings

    def fit(self, training: Training) -> Fit:
        graph: Graph = training.data
        self.scaling = fit_scaling(self.settings.scaling, training)
        features = self.scaling.apply(graph.features)
        scorer = self.least_squares(features.astype(float), training)
        validation_scores = scorer(features[training.validation])
        inverse_temperature = _fit_inverse_temperature(validation_scores, graph.labels[training.validation])
        self.scorer = Affine(inverse_temperature * scorer.weights, inverse_temperature * scorer.bias)
        return Fit()

    def least_squares(self, features: Matrix, training: Training) -> Affine:
        """Solve the normal equations without forming them. Centring on the training nodes removes b."""
        graph: Graph = training.data
        ambient = self.settings.ambient
        labelled = features[training.train]
        targets = one_hot_train_labels(training)[training.train]
        total_edge_weight = graph.adjacency.sum() / 2 or 1
        graph_penalty = laplacian(graph) * (self.settings.intrinsic / total_edge_weight)

        def covariance_with(values: np.ndarray) -> np.ndarray:
            return labelled.T @ (values - values.mean(axis=0)) / len(values)

        def normal_matmul(weights: np.ndarray) -> np.ndarray:
            smoothness = features.T @ (graph_penalty @ (features @ weights))
            return covariance_with(labelled @ weights) + ambient * weights + smoothness

        mean_squares = (labelled * labelled).sum(axis=0) / len(targets)
        diagonal = mean_squares + ambient + (features * features).T @ graph_penalty.diagonal()
        weights = solve(normal_matmul, covariance_with(targets), diagonal)
        bias = targets.mean(axis=0) - labelled.mean(axis=0) @ weights
        return Affine(weights, bias)

    def predict(self, data: Graph, rows: np.ndarray) -> Prediction:
        scores = self.scorer(self.scaling.apply(data.features[rows]))
        return Prediction(softmax(scores, axis=1))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"weights": self.scorer.weights, "bias": self.scorer.bias} | self.scaling.to_arrays()

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.scorer = Affine(arrays["weights"], arrays["bias"])
        self.scaling = Scaling.from_arrays(arrays)


def _fit_inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor on the scores that gives the lowest log loss. It changes no predicted class."""

    def log_loss(log_factor: float) -> float:
        log_probabilities = log_softmax(np.exp(log_factor) * scores, axis=1)
        return -log_probabilities[np.arange(len(labels)), labels].mean()

    best = minimize_scalar(log_loss, bounds=_LOG_INVERSE_TEMPERATURE_BOUNDS)
    return np.exp(best.x)
