"""The copula on top of stacked base predictors."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from crfbench.baselines.calibration import Calibration
from crfbench.gcrf.joint.copula import LabelCopula
from crfbench.gcrf.stacking import LabelStack
from crfbench.problem import Prediction


class JointStack(LabelStack):
    """Each label has the probability that `nb` gives it. The copula learns from the held-out ones."""

    def __init__(self, calibration: Calibration | None, factors: int, shrinkage: float) -> None:
        super().__init__(calibration, method="nb")
        self.copula = LabelCopula(factors, shrinkage)

    def predict(self, scores: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        chances = super().predict(scores, null).values
        return self.given(chances, np.full(chances.shape, np.nan))

    def learned(self, predictors: Sequence[str]) -> dict[str, float]:
        pairs = self.copula.correlation[np.triu_indices(len(self.copula.loadings_), 1)]
        extremes = {"correlation min": pairs.min(), "correlation max": pairs.max()} if pairs.size else {}
        return super().learned(predictors) | {name: float(value) for name, value in extremes.items()}

    def failures(self) -> Iterator[str]:
        yield from super().failures()
        if not self.copula.converged_:
            yield "The fit of the labels' correlations did not converge. Raise shrinkage."

    def _fit(self, scores: np.ndarray, targets: np.ndarray, null: np.ndarray | None) -> None:
        super()._fit(scores, targets, null)
        self.copula.fit(super().predict(scores, null).values, targets)

    def given(self, chances: np.ndarray, known: np.ndarray) -> Prediction:
        """From each label's own probability to those given the `known` labels of its row."""
        return Prediction(
            self.copula.conditional(chances, known),
            given=partial(self.given, chances),
            likeliest=partial(self.copula.likeliest, chances, known),
        )
