"""Label propagation: Zhu, Ghahramani and Lafferty (2003)."""

import numpy as np

from crfbench.gnn.classical.shared import Transductive, laplacian, one_hot_train_labels, solve
from crfbench.problem import Training
from crfbench.settings.peers import PropagationSettings


class LabelPropagation(Transductive):
    """The harmonic function: the known class at each training node, and the neighbours' mean at any other.

    A node with no path to a training node gets the class frequencies.
    """

    def __init__(self, settings: PropagationSettings) -> None:
        self.settings = settings

    def classify(self, training: Training) -> np.ndarray:
        scores = one_hot_train_labels(training)
        frequencies = scores[training.train].mean(axis=0)
        unlabelled = np.flatnonzero(~scores.any(axis=1))

        # L_uu · f_u = −L_ul · f_l, for the unlabelled nodes u and the labelled nodes l.
        laplacian_u = laplacian(training.data)[unlabelled]
        laplacian_uu = laplacian_u[:, unlabelled]
        harmonic = solve(laplacian_uu.dot, -laplacian_u @ scores, laplacian_uu.diagonal()).clip(min=0)

        if self.settings.class_mass:
            masses = harmonic.sum(axis=0)
            harmonic *= frequencies / np.where(masses > 0, masses, 1)
        is_reached = harmonic.any(axis=1, keepdims=True)
        scores[unlabelled] = np.where(is_reached, harmonic, frequencies)
        return scores / scores.sum(axis=1, keepdims=True)
