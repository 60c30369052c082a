"""Base predictors as the benchmark uses them: fitted once for all the models of a job, and each a model itself."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from crfbench.baselines.folds import inner_folds
from crfbench.baselines.predictor import Predictor
from crfbench.baselines.wrappers import ScaledEstimator
from crfbench.errors import UserError
from crfbench.plugins import loading as plugins
from crfbench.problem import Fit, KeptScores, Matrix, Prediction, Result, Table, Training, hash_arrays
from crfbench.registry import TASKS, model_entry
from crfbench.settings import Settings
from crfbench.support.hashing import hash_json
from crfbench.support.limits import require_few_labels
from crfbench.support.state import saved
from crfbench.support.stopwatch import timed


def _import_predictors() -> None:
    """A saved model finds its predictor's class by `kind`, so all are loaded, and before any fit is timed."""
    for task in TASKS.values():
        for entry in task.models:
            if entry.predictor:
                resolve_name(entry.predictor)


_import_predictors()


def make_predictor(name: str, settings: Settings, *, binary: bool, seed: int) -> Predictor:
    """The unfitted base predictor of a registry entry or a plug-in.

    It takes its own part of `settings`, such as a stack's. If they have no such part, it keeps its defaults.
    """
    entry = model_entry("multilabel" if binary else "regression", name)
    if not isinstance(settings, entry.settings):
        settings = entry.settings(**entry.defaults)
    own_settings = settings.model_dump(include=set(entry.settings.model_fields))
    if entry.predictor is None:
        estimator = plugins.class_of(name)(**own_settings)
        return ScaledEstimator(estimator=estimator, binary=binary, seed=seed)
    return resolve_name(entry.predictor)(**own_settings, binary=binary, seed=seed)


def shared_work(
    training: Training, key: Hashable, work: Callable[..., Result], *inputs: object
) -> tuple[Result, float]:
    """`work(*inputs)`, done once in a job, and the seconds that it took then."""
    return training.once(key, partial(with_cost, work, *inputs))


def with_cost(work: Callable[..., Result], *inputs: object) -> tuple[Result, float]:
    """`work(*inputs)`, and the seconds that it took."""
    seconds: dict[str, float] = {}
    with timed(seconds, "work"):
        result = work(*inputs)
    return result, seconds["work"]


class _LastScores(NamedTuple):
    features_hash: str
    scores: np.ndarray
    seconds: float


@dataclass(eq=False)
class Base:
    """A fitted predictor that several models share. It remembers its last scores, but is saved without them."""

    name: str = saved(init=True)
    feature_names: tuple[str, ...] = saved(init=True)
    predictor: Predictor = saved(init=True)
    seconds: float = 0.0
    last: _LastScores | None = field(default=None, repr=False)

    @staticmethod
    def fitted(name: str, settings: Settings, training: Training) -> "Base | KeptBase":
        """A plug-in's scores are never kept, since nothing tells when all of its code is the same."""
        table: Table = training.data
        binary = table.task == "multilabel"
        predictor = make_predictor(name, settings, binary=binary, seed=training.seed)

        def fit() -> Base:
            features, targets = table.features[training.train], table.targets[training.train]
            dependence = training.dependence.take(training.train)
            fitted, seconds = with_cost(predictor.fit, features, targets, dependence)
            return Base(name, table.feature_names, fitted, seconds)

        identity = name, repr(predictor)
        kept = training.kept
        if kept is None or plugins.is_loaded(name):
            return training.once(identity, fit)
        return training.once(
            identity, lambda: KeptBase(name, binary, fit, kept, hash_json([identity, table.hash]))
        )

    @property
    def binary(self) -> bool:
        return self.predictor.binary

    @property
    def converged(self) -> bool:
        return self.predictor.converged_

    def held_out(self, training: Training, count: int) -> tuple[np.ndarray, float]:
        """Scores of the training rows from `count` inner folds, and the seconds that they took."""

        def score() -> np.ndarray:
            features, targets = training.data.features[training.train], training.data.targets[training.train]
            dependence = training.dependence.take(training.train)
            folds = inner_folds(targets, count, training.seed, stratify=self.binary, dependence=dependence)
            return self.predictor.held_out(features, targets, folds, dependence)

        return shared_work(training, (self, count), score)

    def predict(self, data: Table, rows: np.ndarray) -> Prediction:
        """Its scores, which for labels are logits."""
        if data.feature_names != self.feature_names:
            raise UserError(
                f"{data.name} must have the features that the model learned from, in the same order."
            )
        features = data.features[rows]
        key = hash_arrays(features)
        if self.last and self.last.features_hash == key:
            return Prediction(self.last.scores.copy(), saved_seconds=self.last.seconds)
        scores, seconds = self.timed_scores(features)
        self.last = _LastScores(key, scores, seconds)
        return Prediction(scores.copy())

    def timed_scores(self, features: Matrix) -> tuple[np.ndarray, float]:
        return with_cost(self.predictor.predict, features)


class KeptBase:
    """Answers from the scores of an earlier command, and calls `fit` for a `Base` only if they fall short.

    Every time that it reports is what the work took when it was done.

    Args:
        key: Tells this predictor and its training data from the others in `kept`.
    """

    def __init__(self, name: str, binary: bool, fit: Callable[[], Base], kept: KeptScores, key: str) -> None:
        self.name = name
        self.binary = binary
        self._base = cache(fit)
        self._kept = kept
        self._key = key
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
        name = f"{self._key} {part}"
        if name not in self._kept:
            self._kept[name] = work()
        return self._kept[name]


def unconverged(*bases: Base | KeptBase) -> tuple[str, ...]:
    return tuple(f"{base.name} stopped before it converged." for base in bases if not base.converged)


@dataclass(eq=False)
class PlainModel:
    """One base predictor, alone.

    Args:
        fits_each_label: Whether it fits one label at a time, and so refuses very many.
    """

    settings: Settings
    name: str
    fits_each_label: bool = False

    base: Base | KeptBase = saved()

    def fit(self, training: Training) -> Fit:
        if self.fits_each_label:
            require_few_labels(self.name, len(training.data.target_names))
        self.base = Base.fitted(self.name, self.settings, training)
        return Fit(notes=unconverged(self.base), seconds={"fit": self.base.seconds})

    def predict(self, data: Table, rows: np.ndarray) -> Prediction:
        scores = self.base.predict(data, rows)
        return replace(scores, values=expit(scores.values)) if self.base.binary else scores
