"""How the errors of a regression go together, which lets known targets correct the predictions of the rest."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from crfbench.baselines.columns import spreads, varying
from crfbench.gcrf.graphs import learn_graph, normalised
from crfbench.gcrf.regression import GCRF
from crfbench.gcrf.saving import HoldsGraphs
from crfbench.problem import Matrix, Prediction


class ResidualField(HoldsGraphs):
    """A GCRF centred on 0, fitted to held-out `errors` (M, N) on some graphs and on the errors' own correlation.

    The field that gives the means has one β for drawing them together and for correlating their errors, and
    where the first does harm it gives up both. This one has only the second to serve.
    """

    def __init__(self, errors: np.ndarray, graphs: Sequence[Matrix]) -> None:
        self.useful = varying(errors)
        standard = np.where(self.useful, errors / spreads(errors), np.nan)
        self.graphs = list(graphs)
        if not any(map(sparse.issparse, graphs)):  # A wide table keeps to its sparse structure.
            self.graphs.append(normalised(learn_graph("correlation", standard)))
        self.field = GCRF().fit(np.zeros((*errors.shape, 1)), standard, self.graphs)
        self.deviations = self.field.predict_std(np.zeros((1, errors.shape[1], 1)), self.graphs)[0]

    def given(self, mean: np.ndarray, std: np.ndarray, known: np.ndarray) -> Prediction:
        """A prediction, once the `known` targets have shown their own errors."""
        units, unknown = std / self.deviations, np.isnan(known)
        errors = np.divide(
            known - mean, units, out=np.full(mean.shape, np.nan), where=self.useful & (units > 0)
        )
        shift, narrowed = self.field.predict(
            np.zeros((*mean.shape, 1)), self.graphs, known=errors, return_std=True
        )
        return Prediction(
            np.where(unknown, mean + self.useful * units * shift, known), unknown * units * narrowed
        )
