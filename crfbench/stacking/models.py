"""The benchmark's stacked models: `stack`, `gcrf`, the `gcrfbc` family, and those for targets that are often null."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np

# The clusterers load on first use, which would be inside a timed fit and beyond the thread limit.
import sklearn.cluster
import sklearn.mixture  # noqa: F401

from crfbench.baselines.calibration import Calibration
from crfbench.baselines.plain import Base, KeptBase, shared_work, unconverged, with_cost
from crfbench.problem import Fit, Matrix, Model, Prediction, Result, Table, Training
from crfbench.registry import TASKS, model_entry
from crfbench.settings.tables import (
    LabelFieldSettings,
    LabelStackSettings,
    NullSettings,
    StackSettings,
    TargetFieldSettings,
)
from crfbench.spec import TaskName
from crfbench.stacking.graphs import checked_structure, learn_graphs
from crfbench.stacking.stacks import HeldOut, LabelStack, Stack
from crfbench.support.limits import why_not_learned
from crfbench.support.state import saved
from crfbench.support.stopwatch import timed


class Sharing(Protocol):
    """Returns the result of `work` and its seconds. It may reuse those of earlier work with the same `key`."""

    def __call__(self, key: Hashable, work: Callable[[], Result]) -> tuple[Result, float]: ...


def _unshared(key: Hashable, work: Callable[[], Result]) -> tuple[Result, float]:
    return with_cost(work)


@dataclass(eq=False)
class StackedModel:
    """Base predictors under a Gaussian field.

    `fit` gets held-out scores from the base predictors that the models of a job share. The scikit-learn
    estimators get them from their own. From there on, both go through `fit_stack`.

    Args:
        settings: Those without `graphs` make the control, which ignores the table's own structure too.
        stack_class: The `Stack` that combines the scores, as `module:Class`.
        stack_arguments: Further keywords for it.
    """

    settings: StackSettings
    stack_class: str
    stack_arguments: Mapping[str, Any] = field(default_factory=dict)

    bases: list[Base | KeptBase] = saved()
    stack: Stack = saved()

    def fit(self, training: Training, null: np.ndarray | None = None) -> Fit:
        """`null` marks the outputs that are removed from each training row's graph."""
        settings = self.settings
        targets = training.data.targets[training.train]
        structure = training.data.structure if self._has_graphs else None
        self.prepare_stack(targets.shape[1], training.seed)

        self.bases = [Base.fitted(name, settings, training) for name in settings.estimators]
        scores, fold_seconds = zip(
            *(base.held_out(training, settings.inner_folds) for base in self.bases), strict=True
        )
        base_seconds = sum(base.seconds for base in self.bases) + sum(fold_seconds)

        def share(key: Hashable, work: Callable[[], Result]) -> tuple[Result, float]:
            return shared_work(training, (key, settings.inner_folds, *self.bases), work)

        held_out = HeldOut(np.stack(scores, axis=2), targets, null)
        seconds = self.fit_stack(held_out, checked_structure(structure, targets.shape[1]), share)
        seconds["base"] += base_seconds

        notes = list(unconverged(*self.bases))
        reason = self.why_graphs_are_dropped(targets.shape[1], structure)
        if reason:
            notes.append(reason)
        notes.extend(self.stack.notes())
        return Fit(self.stack.learned(settings.estimators), tuple(notes), seconds=seconds)

    def predict(self, data: Table, rows: np.ndarray, null: np.ndarray | None = None) -> Prediction:
        parts = [base.predict(data, rows) for base in self.bases]
        combined = self.stack.predict(np.stack([part.values for part in parts], axis=2), null)
        return replace(combined, saved_seconds=sum(part.saved_seconds for part in parts))

    def prepare_stack(self, outputs: int, seed: int) -> None:
        """Make the unfitted stack, and refuse too many outputs before any base predictor is fitted."""
        self.stack = resolve_name(self.stack_class)(self.settings, seed, **self.stack_arguments)
        self.stack.require_affordable(outputs)

    def fit_stack(
        self, held_out: HeldOut, structure: Matrix | None, share: Sharing = _unshared
    ) -> dict[str, float]:
        """Calibrate the scores, learn the graphs, and fit the prepared stack on both.

        Returns:
            The seconds that count for the base predictors, as `base`, and for the field, as `fit`.
        """
        settings, stack = self.settings, self.stack
        scores, targets = held_out.scores, held_out.targets
        seconds = {"fit": 0.0, "base": 0.0}

        if isinstance(stack, LabelStack) and isinstance(settings, LabelStackSettings) and settings.calibrate:
            by_label = settings.calibrate == "label"
            calibrate = partial(Calibration.fit, scores, targets, by_label, held_out.sample_weight)
            stack.calibration, seconds["base"] = share(("calibration", by_label), calibrate)

        names = () if self.why_graphs_are_dropped(targets.shape[1], structure) else self._graph_names
        learn = partial(learn_graphs, names, targets, scores, held_out.sample_weight)
        learned_graphs, seconds["fit"] = share(("graphs", names), learn)
        graphs: dict[str, Matrix] = dict(learned_graphs)
        if structure is not None:
            graphs["structure"] = structure

        with timed(seconds, "fit"):
            stack.fit(held_out, graphs)
        return seconds

    def why_graphs_are_dropped(self, outputs: int, structure: Matrix | None) -> str | None:
        """A sentence, if the settings ask for graphs that are too large to learn."""
        return why_not_learned(outputs, structure is not None) if self._graph_names else None

    @property
    def _has_graphs(self) -> bool:
        return isinstance(self.settings, LabelFieldSettings | TargetFieldSettings)

    @property
    def _graph_names(self) -> tuple[str, ...]:
        if isinstance(self.settings, LabelFieldSettings | TargetFieldSettings):
            return self.settings.graphs
        return ()


@dataclass(eq=False, init=False)
class HybridModel:
    """For targets that are often null: a classifier says which, and a regressor gives the values of the values.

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
            return self.regressor.fit(_as_task(training, "all values", "regression", targets))
        null = targets == 0
        labels = _as_task(training, "nulls", "multilabel", np.where(np.isnan(targets), np.nan, null))
        values = _as_task(training, "non-null values", "regression", np.where(null, np.nan, targets))
        classifier_fit = _timed_fit(self.classifier, labels)
        regressor_fit = _timed_fit(self.regressor, values, **self._null_argument(null[training.train]))
        seconds = Counter(classifier_fit.seconds)
        seconds.update(regressor_fit.seconds)
        return Fit(
            learned=regressor_fit.learned
            | {f"null {name}": value for name, value in classifier_fit.learned.items()},
            notes=(*regressor_fit.notes, *(f"Null classifier: {note}" for note in classifier_fit.notes)),
            seconds=dict(seconds),
        )

    def predict(self, data: Table, rows: np.ndarray) -> Prediction:
        if self.classifier is None:
            return self.regressor.predict(data, rows)
        null_prediction = self.classifier.predict(data, rows)
        null = null_prediction.values > 0.5
        values = self.regressor.predict(data, rows, **self._null_argument(null))
        return Prediction(
            np.where(null, 0.0, values.values),
            None if values.std is None else np.where(null, 0.0, values.std),
            null_prediction.values,
            null_prediction.saved_seconds + values.saved_seconds,
        )

    def _null_argument(self, null: np.ndarray) -> dict[str, np.ndarray]:
        """Only a stacked model takes `null`, since only it has graphs to remove outputs from."""
        return {"null": null} if isinstance(self.regressor, StackedModel) else {}


def _as_task(training: Training, part: str, task: TaskName, targets: np.ndarray) -> Training:
    """One part of the problem as a task of its own, whose shared work is kept apart from the others'."""
    data = replace(training.data, task=task, targets=targets)
    return replace(training, data=data, shared=training.once(part, dict))


def _timed_fit(model: Model, training: Training, **options: np.ndarray) -> Fit:
    seconds: dict[str, float] = {}
    with timed(seconds, "fit"):
        fit = model.fit(training, **options)
    return replace(fit, seconds=seconds | fit.seconds)
