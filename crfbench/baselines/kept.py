"""A base predictor that answers from the scores of an earlier command, and is fitted only if they fall short."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from crfbench.problem import KeptScores, Prediction, Table, Training, hash_arrays

if TYPE_CHECKING:
    from crfbench.baselines.plain import Base


class KeptBase:
    """Stands in for the `Base` that `fit` makes. Every time that it reports is what the work took when done.

    Args:
        key: Tells this predictor and its training data from the others in `kept`.
    """

    def __init__(
        self, name: str, binary: bool, fit: Callable[[], "Base"], kept: KeptScores, key: str
    ) -> None:
        self.name, self.binary = name, binary
        self._base, self._kept, self._key = cache(fit), kept, key
        converged, self.seconds = self._recall("fit", self._fit)
        self.converged = bool(converged.item())

    def held_out(self, training: Training, count: int) -> tuple[np.ndarray, float]:
        return self._recall(f"{count} folds", lambda: self._base().held_out(training, count))

    def predict(self, data: Table, rows: np.ndarray) -> Prediction:
        part = f"rows {hash_arrays(data.features[rows])}"
        reused = f"{self._key} {part}" in self._kept
        scores, seconds = self._recall(part, lambda: self._base().timed_scores(data.features[rows]))
        return Prediction(scores.copy(), saved_seconds=seconds if reused else 0.0)

    def _fit(self) -> tuple[np.ndarray, float]:
        return np.array([self._base().converged]), self._base().seconds

    def _recall(self, part: str, work: Callable[[], tuple[np.ndarray, float]]) -> tuple[np.ndarray, float]:
        if (name := f"{self._key} {part}") not in self._kept:
            self._kept[name] = work()
        return self._kept[name]
