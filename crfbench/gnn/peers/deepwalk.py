"""DeepWalk: Perozzi, Al-Rfou and Skiena (2014)."""

import numpy as np
from scipy.special import softmax

from crfbench.gnn.peers.linear import Affine
from crfbench.gnn.peers.skipgram import embed
from crfbench.gnn.peers.transductive import Transductive
from crfbench.problem import Graph, Training
from crfbench.settings.peers import DeepWalkSettings


class DeepWalk(Transductive):
    """Logistic regression on embeddings that are learned from the edges alone."""

    def __init__(self, settings: DeepWalkSettings) -> None:
        self.settings = settings

    def classify(self, training: Training) -> np.ndarray:
        graph: Graph = training.data
        rows = training.train
        vectors = embed(graph.adjacency, self.settings, np.random.default_rng(training.seed))
        scorer = Affine.logistic(vectors[rows], graph.labels[rows], len(graph.classes), self.settings.penalty)
        return softmax(scorer(vectors), axis=1)
