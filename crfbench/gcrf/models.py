"""The benchmark's stacked models: `stack`, `gcrf` and the `gcrfbc` family."""

from dataclasses import replace
from typing import Any

import numpy as np

# The clusterers load on first use, which would be inside a timed fit and beyond the thread limit.
import sklearn.cluster
import sklearn.mixture  # noqa: F401

from crfbench.baselines.calibration import Calibration
from crfbench.baselines.plain import Base, shared_work, unconverged
from crfbench.gcrf.graphs import learn_graphs
from crfbench.gcrf.methods import label_stack, require_affordable
from crfbench.gcrf.stacking import Stack, TargetStack, checked_structure
from crfbench.limits import why_not_learned
from crfbench.problem import Fit, Matrix, Prediction, Table, Training
from crfbench.settings import Configured
from crfbench.settings.tables import (
    LabelFieldSettings,
    LabelStackSettings,
    StackSettings,
    TargetFieldSettings,
)
from crfbench.stopwatch import timed

_FIELD_SETTINGS = {"scale", "clusterer", "clusters", "group", "factors", "shrinkage", "smoothing"}


class StackedModel(Configured):
    """Base predictors under a Gaussian field: for labels a GCRFBC fitted by `method`, and else a GCRF.

    Settings without `graphs` make the control, which ignores the table's own structure too.
    """

    def __init__(self, settings: StackSettings, method: str = "nb") -> None:
        self.settings, self.method = settings, method

    def fit(self, training: Training, null: np.ndarray | None = None) -> Fit:
        """`null` marks the outputs that are removed from each training row's graph."""
        settings, targets = self.settings, training.data.targets[training.train]
        require_affordable(self.method, targets.shape[1])
        self.bases = [Base.fitted(name, settings, training) for name in settings.estimators]
        held_out, costs = zip(
            *(base.held_out(training, settings.inner_folds) for base in self.bases), strict=True
        )
        scores, source = np.stack(held_out, axis=2), (settings.inner_folds, *self.bases)
        seconds = {"fit": 0.0, "base": sum(base.seconds for base in self.bases) + sum(costs)}

        calibration, graphs, remarks = None, dict[str, Matrix](), list[str]()
        if isinstance(settings, LabelStackSettings) and settings.calibrate:
            by_label = settings.calibrate == "label"
            calibration, cost = shared_work(
                training, ("calibration", by_label, source), Calibration.fit, scores, targets, by_label
            )
            seconds["base"] += cost
        if isinstance(settings, LabelFieldSettings | TargetFieldSettings):
            names, structure = settings.graphs, training.data.structure
            if names and (reason := why_not_learned(targets.shape[1], structure is not None)):
                names, remarks = (), [reason]
            graphs, seconds["fit"] = shared_work(
                training, (names, source), learn_graphs, names, targets, scores
            )
            graphs = graphs | checked_structure(structure, targets.shape[1])

        with timed(seconds, "fit"):
            self.stack = self._unfitted(calibration, training.seed).fit(scores, targets, graphs, null)
        notes = (*unconverged(*self.bases), *remarks, *self.stack.notes())
        return Fit(self.stack.learned(settings.estimators), notes, seconds=seconds)

    def predict(self, data: Table, rows: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        parts = [base.predict(data, rows) for base in self.bases]
        combined = self.stack.predict(np.stack([part.values for part in parts], axis=2), null)
        return replace(combined, saved_seconds=sum(part.saved_seconds for part in parts))

    def _unfitted(self, calibration: Calibration | None, seed: int) -> Stack:
        own: dict[str, Any] = self.settings.model_dump(include=_FIELD_SETTINGS)
        if isinstance(self.settings, LabelStackSettings):
            return label_stack(calibration, self.method, seed, **own)
        return TargetStack(**own)
