"""The plain way to use the labels that a row already has: give them to a logistic regression as features."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from crfbench.baselines.linear import Linear
from crfbench.baselines.plain import Base, KeptBase, unconverged
from crfbench.baselines.predictor import Predictor
from crfbench.errors import UserError
from crfbench.metrics import revealed_halves
from crfbench.problem import Dependence, Fit, Prediction, Table, Training
from crfbench.settings import Settings
from crfbench.support.limits import require_few_labels
from crfbench.support.state import saved
from crfbench.support.stopwatch import timed

_FOLDS = 3
_ENOUGH_CELLS = 200_000


@dataclass(eq=False)
class KnownLabels:
    """`logreg-l2`, and for a row with known labels a second regression on those and on the first one's logits.

    The second learns from copies of the training rows, in which half the labels are given and half are asked.
    """

    settings: Settings

    base: Base | KeptBase = saved()
    second_stage: Predictor = saved(own_axis="features")

    def fit(self, training: Training) -> Fit:
        require_few_labels("logreg-known", len(training.data.target_names))
        self.base = Base.fitted("logreg-l2", self.settings, training)
        logits, cost = self.base.held_out(training, _FOLDS)
        seconds = {"base": self.base.seconds + cost}
        rows = np.flatnonzero(~np.isnan(logits).any(axis=1))
        if not len(rows):
            raise UserError("Too few training rows have a known label to hold any out.")
        labels = training.data.targets[training.train[rows]]
        dependence = training.dependence.take(training.train[rows])
        with timed(seconds, "fit"):
            self.second_stage = _second_stage(logits[rows], labels, dependence, training.seed)
        return Fit(notes=unconverged(self.base), seconds=seconds)

    def predict(self, data: Table, rows: np.ndarray) -> Prediction:
        first = self.base.predict(data, rows)
        return replace(first, values=expit(first.values), given=partial(self._given, first.values))

    def _given(self, logits: np.ndarray, known: np.ndarray) -> Prediction:
        unknown = np.isnan(known)
        informed = self.second_stage.predict(_inputs(logits, known))
        logits = np.where(unknown.all(axis=1, keepdims=True), logits, informed)
        return Prediction(np.where(unknown, expit(logits), known))


def _second_stage(logits: np.ndarray, labels: np.ndarray, dependence: Dependence, seed: int) -> Linear:
    """A row's copies are one group, so that none of them is held out to choose the penalty for another."""
    masks = list(revealed_halves(labels.shape, seed))[: max(2, _ENOUGH_CELLS // labels.size)]
    given = np.stack(masks, axis=1).reshape(-1, labels.shape[1])
    if dependence.groups is None:
        dependence = replace(dependence, groups=np.arange(len(labels)))
    copies = np.repeat(np.arange(len(labels)), len(masks))
    inputs = _inputs(logits[copies], np.where(given, labels[copies], np.nan))
    asked = np.where(given, np.nan, labels[copies])
    return Linear(binary=True, seed=seed, norm="l2").fit(inputs, asked, dependence.take(copies))


def _inputs(logits: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A known label enters as its residual, which is 0 on average, and so is 0 where it is unknown."""
    return np.hstack([logits, np.nan_to_num(known - expit(logits))])
