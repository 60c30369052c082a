"""The control for tables, which looks at nothing but the training targets."""

import numpy as np

from crfbench.baselines.columns import averages
from crfbench.problem import Fit, Prediction, Table, Training
from crfbench.settings import Configured


class Average(Configured):
    """Gives every row the label frequencies, or the target means, of the training rows."""

    def fit(self, training: Training) -> Fit:
        table: Table = training.data
        self.means = averages(table.targets[training.train], binary=table.task == "multilabel")
        return Fit()

    def predict(self, data: Table, rows: np.ndarray) -> Prediction:
        return Prediction(np.tile(self.means, (len(rows), 1)))
