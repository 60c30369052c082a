"""Iterative classification: Lu and Getoor (2003)."""

import numpy as np
from numpy import ndarray
from scipy.special import softmax
from sklearn.preprocessing import normalize

from crfbench.gnn.classical.shared import Affine, Transductive, fit_scaling
from crfbench.problem import Graph, Training
from crfbench.settings.peers import IterativeSettings
from crfbench.support.jit import kernel


class IterativeClassification(Transductive):
    """P(class) ∝ P(class | features) · P(class | neighbours' classes), with a logistic regression for each.

    The first alone gives each node a guess. Guesses are then revised in random order, until none changes.
    """

    def __init__(self, settings: IterativeSettings) -> None:
        self.settings = settings

    def classify(self, training: Training) -> np.ndarray:
        graph: Graph = training.data
        settings = self.settings
        train = training.train
        labels = graph.labels[train]
        classes = len(graph.classes)
        features = fit_scaling(settings.scaling, training).apply(graph.features)
        links = graph.adjacency.astype(float)
        if settings.links == "proportion":
            links = normalize(links, "l1")

        content_model = Affine.logistic(features[train], labels, classes, settings.penalty)
        content_scores = content_model(features)
        guesses = content_scores.argmax(axis=1)
        guesses[train] = labels

        link_features = links[train] @ np.eye(classes)[guesses]
        link_model = Affine.logistic(link_features, labels, classes, settings.link_penalty)
        fixed_scores = content_scores + link_model.bias

        generator = np.random.default_rng(training.seed)
        unlabelled = np.setdiff1d(np.arange(len(guesses)), train)
        for _ in range(settings.iterations):
            order = generator.permutation(unlabelled)
            changed = _revise(
                links.indptr, links.indices, links.data, fixed_scores, link_model.weights, order, guesses
            )
            if not changed:
                break
        return softmax(fixed_scores + links @ link_model.weights[guesses], axis=1)


@kernel
def _revise(
    indptr: ndarray,
    neighbours: ndarray,
    edge_weights: ndarray,
    fixed_scores: ndarray,
    link_weights: ndarray,
    order: ndarray,
    guesses: ndarray,
) -> int:
    """Give each node in turn its best class, given the latest guesses. Returns how many changed."""
    changed = 0
    for node in order:
        scores = fixed_scores[node].copy()
        for edge in range(indptr[node], indptr[node + 1]):
            neighbour_class = guesses[neighbours[edge]]
            for label in range(len(scores)):
                scores[label] += edge_weights[edge] * link_weights[neighbour_class, label]
        best = scores.argmax()
        changed += best != guesses[node]
        guesses[node] = best
    return changed
