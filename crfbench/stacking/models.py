"""The benchmark's stacked models: `stack`, `gcrf`, the `gcrfbc` family, and those for targets that are often null."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# The clusterers load on first use, which would be inside a timed fit and beyond the thread limit.
import sklearn.cluster
import sklearn.mixture  # noqa: F401

from crfbench.baselines.calibration import Calibration
from crfbench.baselines.plain import Base, KeptBase, shared_work, unconverged
from crfbench.limits import why_not_learned
from crfbench.problem import Fit, Matrix, Model, Prediction, Table, Training
from crfbench.registry import TASKS, model_entry
from crfbench.settings.tables import (
    LabelFieldSettings,
    LabelStackSettings,
    NullSettings,
    StackSettings,
    TargetFieldSettings,
)
from crfbench.spec import TaskName
from crfbench.stacking.graphs import learn_graphs
from crfbench.stacking.stacks import Stack, TargetStack, checked_structure, label_stack, require_affordable
from crfbench.state import saved
from crfbench.stopwatch import timed

_FIELD_SETTINGS = {"scale", "clusterer", "clusters", "group", "factors", "shrinkage", "smoothing"}


@dataclass(eq=False)
class StackedModel:
    """Base predictors under a Gaussian field: for labels a GCRFBC fitted by `method`, and else a GCRF.

    Settings without `graphs` make the control, which ignores the table's own structure too.
    """

    settings: StackSettings
    method: str = "nb"

    bases: list[Base | KeptBase] = saved()
    stack: Stack = saved()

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
        return TargetStack(fixed_smoothing=own.get("smoothing"))


@dataclass(eq=False, init=False)
class HybridModel:
    """For targets that are often null: a classifier says which, and a regressor gives the values of the rest.

    The classifier learns from every known cell, and the regressor from those that are not null.

    At prediction a GCRF's sub-graph comes from the classifier. With none, 0 is a value like any other.
    """

    regressor: Model = saved()
    classifier: Model | None = saved()

    def __init__(self, settings: NullSettings, regressor: str) -> None:
        self.regressor = model_entry("regression", regressor).build(
            settings.model_dump(exclude={"classifier"})
        )
        self.classifier = None
        if settings.classifier != "none":
            entry = TASKS["multilabel"].model(settings.classifier)
            self.classifier = entry.build(entry.params())

    def fit(self, training: Training) -> Fit:
        targets = training.data.targets
        if self.classifier is None:
            return self.regressor.fit(_recast(training, "all values", "regression", targets))
        null = targets == 0
        labels = _recast(training, "nulls", "multilabel", np.where(np.isnan(targets), np.nan, null))
        values = _recast(training, "non-null values", "regression", np.where(null, np.nan, targets))
        first = _timed_fit(self.classifier, labels)
        second = _timed_fit(self.regressor, values, **self._sub_graphs(null[training.train]))
        seconds = Counter(first.seconds)
        seconds.update(second.seconds)
        return Fit(
            learned=second.learned | {f"null {name}": value for name, value in first.learned.items()},
            notes=(*second.notes, *(f"Null classifier: {note}" for note in first.notes)),
            seconds=dict(seconds),
        )

    def predict(self, data: Table, rows: np.ndarray) -> Prediction:
        if self.classifier is None:
            return self.regressor.predict(data, rows)
        chances = self.classifier.predict(data, rows)
        null = chances.values > 0.5
        rest = self.regressor.predict(data, rows, **self._sub_graphs(null))
        return Prediction(
            np.where(null, 0.0, rest.values),
            None if rest.std is None else np.where(null, 0.0, rest.std),
            chances.values,
            chances.saved_seconds + rest.saved_seconds,
        )

    def _sub_graphs(self, null: np.ndarray) -> dict[str, np.ndarray]:
        """Only a field has a graph for the nulls to leave."""
        return {"null": null} if isinstance(self.regressor, StackedModel) else {}


def _recast(training: Training, part: str, task: TaskName, targets: np.ndarray) -> Training:
    """One part of the problem as a task of its own, whose shared work is kept apart from the others'."""
    data = replace(training.data, task=task, targets=targets)
    return replace(training, data=data, shared=training.once(part, dict))


def _timed_fit(model: Model, training: Training, **options: np.ndarray) -> Fit:
    seconds: dict[str, float] = {}
    with timed(seconds, "fit"):
        fit = model.fit(training, **options)
    return replace(fit, seconds=seconds | fit.seconds)
