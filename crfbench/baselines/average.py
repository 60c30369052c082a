"""The controls, which look at nothing but the training targets."""

from dataclasses import dataclass

import numpy as np

from crfbench.baselines.columns import averages
from crfbench.problem import Fit, Graph, Prediction, Table, Training
from crfbench.settings import Settings
from crfbench.support.state import saved


@dataclass(eq=False)
class Average:
    """Gives every row the label frequencies, or the target means, of the training rows."""

    settings: Settings
    means: np.ndarray = saved("outputs")

    def fit(self, training: Training) -> Fit:
        table: Table = training.data
        self.means = averages(table.targets[training.train], binary=table.task == "multilabel")
        return Fit()

    def predict(self, data: Table, rows: np.ndarray) -> Prediction:
        return Prediction(np.tile(self.means, (len(rows), 1)))


@dataclass(eq=False)
class ClassPrior:
    """Gives every node the class frequencies of the training nodes."""

    settings: Settings
    frequencies: np.ndarray = saved("classes")

    def fit(self, training: Training) -> Fit:
        graph: Graph = training.data
        counts = np.bincount(graph.labels[training.train], minlength=len(graph.classes))
        self.frequencies = counts / counts.sum()
        return Fit()

    def predict(self, data: Graph, rows: np.ndarray) -> Prediction:
        return Prediction(np.tile(self.frequencies, (len(rows), 1)))
