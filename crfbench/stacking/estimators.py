"""The Gaussian CRFs as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from crfbench.baselines.calibration import Calibration
from crfbench.errors import UserError, unknown
from crfbench.gcrf.arrays import as_targets
from crfbench.gcrf.classification import METHODS
from crfbench.problem import Prediction
from crfbench.registry import TASKS, ModelEntry
from crfbench.stacking.stacked_estimator import StackedEstimator
from crfbench.stacking.stacks import JointStack, Stack, TargetStack, label_stack, require_affordable


@dataclass(eq=False, repr=False)
class GCRFRegressor(RegressorMixin, StackedEstimator):
    """Multi-target regression by a Gaussian CRF over stacked base predictors.

    Args:
        estimators: The base predictors: scikit-learn estimators, `(name, estimator)` pairs, or names of the
            built-in ones. An estimator is cloned for each output. By default, all four built-in ones.
        graphs: Names of the graphs to learn from the training rows. By default, those of the benchmark.
        structure: (N, N) known similarities of the outputs, which join the learned graphs with their own β.
        cv: The folds whose held-out predictions α and β are learned on: their number, a scikit-learn splitter,
            or `(train, test)` pairs of row numbers. Given a number, copies of a row stay in one fold.
        gap: For rows in time order: the folds are expanding windows, with this many rows before each left out.
        random_state: Seeds the folds, and every estimator that has no seed of its own.
        smoothing: The share of the graphs' pull on the mean that is applied; 1 is the published GCRF.
            By default, the share with the least held-out error.

    Attributes:
        alpha_: The weight of each base predictor, by name.
        beta_: The weight of each graph, by name.
        predictors_: The fitted base predictors, by name.
    """

    _: KW_ONLY
    smoothing: float | None = None

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`y` is (M, N) or (M,), with NaN for an unknown target. Rows with equal `groups` stay in one fold."""
        targets = as_targets("y", self._targets(y), binary=False)
        self.output_shape_ = targets.shape[1:]
        return self._fit(X, y, targets.reshape(len(targets), -1), groups)

    def predict(self, X: Any, return_std: bool = False, *, known: ArrayLike | None = None) -> Any:
        """The means, or with `return_std` the means and standard deviations, in the units of `y`.

        `known`, shaped like `y`, holds the targets that have been observed, and NaN for those to predict.
        """
        scores = self._scores(X)
        prediction, shape = self.stack_.predict(scores), (len(scores), *self.output_shape_)
        if known is not None:
            if prediction.given is None:
                raise UserError(
                    "known needs a graph over targets that vary, and this model was fitted with none."
                )
            prediction = prediction.given(self._known(known, shape))
        mean = prediction.values.reshape(shape)
        return (mean, np.asarray(prediction.std).reshape(shape)) if return_std else mean

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² on the known values of each target, averaged over the targets that have two or more."""
        predicted = self.predict(X)
        truth = self._known(np.reshape(y, -1) if predicted.ndim == 1 else y, predicted.shape)
        weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(values[known], means[known], sample_weight=weights[known])
            for values, means in zip(truth.T, predicted.reshape(truth.shape).T, strict=True)
            if (known := ~np.isnan(values)).sum() > 1
        ]
        return float(np.mean(scores or np.nan))

    def _entry(self) -> ModelEntry:
        return TASKS["regression"].model("gcrf")

    def _unfitted(self, settings: Any, scores: np.ndarray, targets: np.ndarray, seed: int) -> Stack:
        return TargetStack(fixed_smoothing=settings.smoothing)


@dataclass(eq=False, repr=False)
class GCRFClassifier(ClassifierMixin, StackedEstimator):
    """Multi-label classification by a Gaussian CRF over stacked base predictors.

    It has the attributes of `GCRFRegressor` and its arguments but `smoothing`. Those not listed here
    are those of `crfbench.gcrf.GCRFBC`. None stands for the default of the benchmark's `gcrfbc-<method>`.

    Args:
        method: One of `GCRFBC`'s, or `joint`, which learns signed correlations between the labels. Only it
            takes `known` labels, chooses a whole set in `predict`, and can `sample`.
        calibrate: True gives each base predictor's logits a slope and an intercept, and "label" each label's.
        factors: For `joint`, the most latent factors behind the correlations.
        shrinkage: For `joint`, how firmly the correlations are drawn towards 0.

    Attributes:
        correlation_: For `joint`, (N, N), the correlations of the labels' latent errors.
    """

    method: str = "nb"
    _: KW_ONLY
    calibrate: bool | str | None = None
    scale: float | None = None
    clusterer: str = "kmeans"
    clusters: int = 5
    group: str = "instance"
    factors: int | None = None
    shrinkage: float | None = None

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`y` is (M, N) of 0, 1 and NaN for unknown; or (M,) of two classes, which is one label.

        Rows with equal `groups` stay in one fold.
        """
        given = self._targets(y)
        self.multilabel_ = given.ndim == 2
        if self.multilabel_:
            labels = as_targets("y", given, binary=True)
            # As in scikit-learn's forests. One array of two entries would pass for a single binary target.
            self.classes_: Any = [np.array([0, 1]) for _ in labels.T]
            self.label_type_ = given.dtype
        else:
            check_classification_targets(given)
            self.classes_, codes = np.unique(given, return_inverse=True)
            if len(self.classes_) > 2:
                raise UserError(
                    "Only binary classification is supported. Give y a column of 0 and 1 for each class."
                )
            labels = codes[:, None].astype(float)
        require_affordable(self.method, labels.shape[1])
        return self._fit(X, y, labels, groups)

    def predict_proba(self, X: Any, *, known: ArrayLike | None = None) -> np.ndarray:
        """(M, N), the probability of each label; or for a 1-D `y`, of each of `classes_`.

        `known` (M, N) holds the labels that have been observed, and NaN for those to predict given them.
        """
        chances = self._predict(X, known).values
        if self.multilabel_:
            return chances
        return np.hstack([1 - chances, chances]) if len(self.classes_) == 2 else np.ones_like(chances)

    def predict(self, X: Any, *, known: ArrayLike | None = None) -> np.ndarray:
        """Each row's likeliest set of labels; or for a 1-D `y`, its class."""
        chosen = self._predict(X, known).label_sets()
        if self.multilabel_:
            return chosen.astype(int).astype(self.label_type_)
        return self.classes_[np.minimum(chosen[:, 0], len(self.classes_) - 1)]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose known labels are all predicted, among the rows that have any."""
        predicted = self.predict(X)
        if not self.multilabel_:
            return accuracy_score(y, predicted, sample_weight=sample_weight)
        truth = self._known(y, predicted.shape)
        gaps = np.isnan(truth)
        weights = ~gaps.all(axis=1) * (1 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average((gaps | (truth == predicted.astype(float))).all(axis=1), weights=weights))

    def sample(
        self, X: Any, draws: int = 1, *, known: ArrayLike | None = None, random_state: Any = 0
    ) -> np.ndarray:
        """(draws, M, N): sets of labels, as 0 and 1, from each row's distribution given its `known` ones."""
        chances, stack = self._predict(X, None).values, self._joint("sample")
        if not isinstance(draws, Integral) or draws < 1:
            raise UserError(f"draws must be a whole number of at least 1, not {draws!r}.")
        labels = np.full(chances.shape, np.nan) if known is None else self._known(known, chances.shape)
        return stack.copula.sample(chances, labels, draws, np.random.default_rng(random_state)).astype(int)

    @property
    def correlation_(self) -> np.ndarray:
        if not isinstance(self.stack_, JointStack):
            raise AttributeError("Only method='joint' learns correlation_.")
        return self.stack_.copula.correlation

    def _predict(self, X: Any, known: ArrayLike | None) -> Prediction:
        scores = self._scores(X)
        prediction = self.stack_.predict(scores)
        if known is None:
            return prediction
        return self._joint("known").given(prediction.values, self._known(known, prediction.values.shape))

    def _joint(self, wish: str) -> JointStack:
        if not isinstance(self.stack_, JointStack):
            raise UserError(f"'{wish}' needs a joint distribution of the labels. Fit with method='joint'.")
        return self.stack_

    def _entry(self) -> ModelEntry:
        if self.method not in (methods := (*METHODS, "joint")):
            raise unknown("method", str(self.method), methods)
        return TASKS["multilabel"].model(f"gcrfbc-{self.method}")

    def _unfitted(self, settings: Any, scores: np.ndarray, targets: np.ndarray, seed: int) -> Stack:
        own = {key: getattr(self, key) for key in ("scale", "clusterer", "clusters", "group")}
        if self.method == "joint":
            own = {"factors": settings.factors, "shrinkage": settings.shrinkage}
        by_label = settings.calibrate == "label"
        calibration = Calibration.fit(scores, targets, by_label) if settings.calibrate else None
        return label_stack(calibration, self.method, seed, **own)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        return tags
