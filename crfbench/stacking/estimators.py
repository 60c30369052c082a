"""The Gaussian CRFs as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from crfbench.baselines.predictor import Features
from crfbench.errors import UserError, unknown
from crfbench.gcrf.arrays import as_targets
from crfbench.problem import Prediction
from crfbench.registry import TASKS, ModelEntry
from crfbench.stacking.stacked_estimator import StackedEstimator
from crfbench.stacking.stacks import JointStack

_METHODS = {entry.name.removeprefix("gcrfbc-"): entry for entry in TASKS["multilabel"].models if entry.is_crf}
# As in `GCRFBC`, "nb" takes a scale. The benchmark's model has none, since it changes no prediction.
_METHODS["nb"] = replace(_METHODS["nb"], settings=_METHODS["b"].settings)


@dataclass(eq=False, repr=False)
class GCRFRegressor(RegressorMixin, StackedEstimator):
    """Multi-target regression by a Gaussian CRF over stacked base predictors.

    At its defaults it is the benchmark's model `gcrf`. In the shapes below, M is the number of rows and N the
    number of targets.

    Args:
        estimators: A list of base predictors: scikit-learn regressors, `(name, regressor)` pairs, or the
            built-in "ridge", "lasso", "nn" and "rf". A regressor is cloned for each target, and gets `X` as
            it is given. None (the default) stands for the four built-in ones.
        graphs: A list of the graphs to learn: "correlation", of the targets, and "predictions", the
            correlation of their held-out predictions. None (the default) stands for both, and [] for none.
        structure: (N, N), known similarities of the outputs: dense or sparse, symmetric and not negative. They
            join the learned graphs with a β of their own. A DataFrame goes by the column names of `y`.
        cv: The folds whose held-out predictions α and β are learned on: their number (3 by default), a
            scikit-learn splitter, or `(train, test)` pairs of row numbers. Given a number, copies of a row
            stay in one fold.
        gap: For rows in time order, a number of rows. The folds are then expanding windows, with this many
            rows left out before each. None (the default) shuffles the rows. It cannot go with a splitter.
        random_state: Seeds the folds, and every estimator that has no seed of its own: a whole number (0 by
            default), a RandomState, or None for a new seed in each fit.
        smoothing: From 0 to 1, the share of the graphs' shift of the mean that is applied. 1 is the published
            GCRF. None (the default) chooses the share with the least held-out error.

    Attributes:
        alpha_: The weight of each base predictor, by name.
        beta_: The weight of each graph, by name.
        predictors_: The fitted base predictors, by name. Each has `predict(X)`, which gives (M, N) values.
        n_features_in_: The number of columns of `X`.
        feature_names_in_: Their names, if `X` was a DataFrame.

    Example:
        >>> from sklearn.datasets import make_regression
        >>> from sklearn.neighbors import KNeighborsRegressor
        >>> from crfbench import GCRFRegressor
        >>> X, Y = make_regression(300, 5, n_targets=3, noise=5, random_state=0)
        >>> model = GCRFRegressor(["ridge", ("knn", KNeighborsRegressor())]).fit(X[:200], Y[:200])
        >>> max(model.alpha_, key=model.alpha_.get)
        'ridge'
        >>> mean, std = model.predict(X[200:], return_std=True)
        >>> mean.shape, round(std.mean())
        ((100, 3), 5)
    """

    _: KW_ONLY
    smoothing: float | None = None

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the base predictors, and learn the graphs, α and β from their held-out predictions.

        Args:
            X: (M, features), an array, a sparse matrix or a DataFrame. The built-in base predictors take NaN.
            y: (M, N), or (M,) for one target. NaN or a masked cell is unknown.
            sample_weight: (M,), not negative. Only the ratios matter, and 0 leaves a row out. The weights reach
                the base predictors, so the `fit` of each of `estimators` must take them.
            groups: (M,). Rows with equal values stay in one fold. A splitter in `cv` is given them.

        Returns:
            This estimator, fitted.
        """
        rows = self._training_rows(X, y, sample_weight, groups)
        targets = as_targets("y", rows.y, binary=False)
        self._output_shape = targets.shape[1:]
        return self._fit(rows, targets.reshape(len(targets), -1))

    def predict(
        self, X: Features, return_std: bool = False, *, known: ArrayLike | None = None
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Predict the targets.

        Args:
            X: (M, features), with the columns that `fit` saw.
            return_std: Whether to return the standard deviations too.
            known: Shaped like `y`: the targets that have been observed, with NaN for those to predict given
                them. A DataFrame goes by the column names of `y`, and may leave targets out.

        Returns:
            The means, or the means and the standard deviations, in the shape and the units of `y`.
        """
        scores = self._scores(X)
        shape = (len(scores), *self._output_shape)
        prediction = self._stack.predict(scores)
        if known is not None:
            if prediction.given is None:
                raise UserError(
                    "known needs a graph over targets that vary, and this model was fitted with none."
                )
            prediction = prediction.given(self._known(known, shape))
        mean = prediction.values.reshape(shape)
        return (mean, np.asarray(prediction.std).reshape(shape)) if return_std else mean

    def score(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute R² on the known values of each target, averaged over the targets that have two or more.

        Args:
            X: (M, features), with the columns that `fit` saw.
            y: The true targets, with NaN for an unknown one.
            sample_weight: (M,), the weight of each row.
        """
        predicted = np.asarray(self.predict(X))
        truth = self._known(np.reshape(y, -1) if predicted.ndim == 1 else y, predicted.shape)
        weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight)
        scores = []
        for values, means in zip(truth.T, predicted.reshape(truth.shape).T, strict=True):
            known = ~np.isnan(values)
            if known.sum() > 1:
                scores.append(r2_score(values[known], means[known], sample_weight=weights[known]))
        return float(np.mean(scores or np.nan))

    def _entry(self) -> ModelEntry:
        return TASKS["regression"].model("gcrf")


@dataclass(eq=False, repr=False)
class GCRFClassifier(ClassifierMixin, StackedEstimator):
    """Multi-label classification by a Gaussian CRF over stacked base predictors.

    At its defaults it is the benchmark's model `gcrfbc-<method>`. `fit` refuses an option of another method.
    In the shapes below, M is the number of rows and N the number of labels.

    Args:
        estimators: A list of base predictors: scikit-learn classifiers, `(name, classifier)` pairs, or the
            built-in "logreg-l2", "logreg-l1", "nn", "rf", "extra-trees" and "kernel-ridge". A classifier is
            cloned for each label, and gets `X` as it is given. None (the default) stands for the first four
            built-in ones, or with "joint" for all six.
        method: How the field is fitted.
            "nb" (the default): The field's mean gives the logits. It is the quickest.
            "b": The latent field is integrated out, by a lower bound on the likelihood.
            "fast": A looser form of that bound, in which clusters share the work.
            "pairwise": The exact probability of each label given a neighbour's.
            "joint": "nb", and then signed correlations between the labels. Only it takes `known` labels,
                chooses a whole set in `predict`, and can `sample`.
        graphs: A list of the graphs to learn: "chi2", "information" and "agreement", of the labels, and
            "predictions", the correlation of their held-out logits. None (the default) stands for all four,
            or with "joint" for none, as [] does.
        structure: (N, N), known similarities of the outputs: dense or sparse, symmetric and not negative. They
            join the learned graphs with a β of their own. A DataFrame goes by the column names of `y`.
        cv: The folds whose held-out predictions α and β are learned on: their number (3 by default), a
            scikit-learn splitter, or `(train, test)` pairs of row numbers. Given a number, copies of a row
            stay in one fold.
        gap: For rows in time order, a number of rows. The folds are then expanding windows, with this many
            rows left out before each. None (the default) shuffles the rows. It cannot go with a splitter.
        random_state: Seeds the folds, and every estimator that has no seed of its own: a whole number (0 by
            default), a RandomState, or None for a new seed in each fit.
        calibrate: True gives each base predictor's logits a slope and an intercept, "label" gives each label
            its own, and False leaves them as they are. None (the default) is True, or with "joint" is "label".
        scale: For all but "joint": a positive number at which to hold Σα. None (the default) learns it. It does
            not change the predictions of "nb", which has Σα = 1 by default.
        clusterer: For "fast": "kmeans" (the default), "minibatch-kmeans", "gmm" or "gmm-prob".
        clusters: For "fast": the most clusters to form, at least 1. The default is 5.
        group: For "fast": "instance" (the default) clusters rows, and "cell" clusters single labels.
        factors: For "joint": the most latent factors behind the correlations, from 1 to 256. None is 16.
        shrinkage: For "joint": how strongly the correlations are shrunk towards 0, a positive number. None is 2.

    Attributes:
        alpha_: The weight of each base predictor, by name.
        beta_: The weight of each graph, by name.
        predictors_: The fitted base predictors, by name. Each has `predict(X)`, which gives (M, N) logits.
        n_features_in_: The number of columns of `X`.
        feature_names_in_: Their names, if `X` was a DataFrame.
        classes_: For a 1-D `y`, its classes. Otherwise a list that holds the array [0, 1] for each label.
        correlation_: For "joint": (N, N), the correlations of the labels' latent errors.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_multilabel_classification
        >>> from crfbench import GCRFClassifier
        >>> X, Y = make_multilabel_classification(300, n_classes=3, random_state=0)
        >>> model = GCRFClassifier(["logreg-l2"], method="joint").fit(X[:200], Y[:200])
        >>> model.predict_proba(X[200:]).shape
        (100, 3)
        >>> known = np.where([True, False, False], Y[200:], np.nan)  # the first label has been observed
        >>> labels = model.predict(X[200:], known=known)
        >>> np.array_equal(labels[:, 0], Y[200:, 0])
        True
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

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the base predictors, and learn the graphs, α and β from their held-out predictions.

        Args:
            X: (M, features), an array, a sparse matrix or a DataFrame. The built-in base predictors take NaN.
            y: (M, N) of 0 and 1, in which NaN or a masked cell is unknown. Or (M,) of any two classes, which
                is one label.
            sample_weight: (M,), not negative. Only the ratios matter, and 0 leaves a row out. The weights reach
                the base predictors, so the `fit` of each of `estimators` must take them.
            groups: (M,). Rows with equal values stay in one fold. A splitter in `cv` is given them.

        Returns:
            This estimator, fitted.
        """
        self._check_method()
        rows = self._training_rows(X, y, sample_weight, groups)
        self._is_multilabel = rows.y.ndim == 2
        if self._is_multilabel:
            labels = as_targets("y", rows.y, binary=True)
            # As in scikit-learn's forests. One array of two entries would pass for a single binary target.
            self.classes_: list[np.ndarray] | np.ndarray = [np.array([0, 1]) for _ in labels.T]
            self._label_dtype = rows.y.dtype
        else:
            check_classification_targets(rows.y)
            self.classes_, codes = np.unique(rows.y, return_inverse=True)
            if len(self.classes_) > 2:
                raise UserError(
                    "Only binary classification is supported. Give y a column of 0 and 1 for each class."
                )
            labels = codes[:, None].astype(float)
        return self._fit(rows, labels)

    def predict_proba(self, X: Features, *, known: ArrayLike | None = None) -> np.ndarray:
        """Predict the probability that each label is 1.

        Args:
            X: (M, features), with the columns that `fit` saw.
            known: For "joint": (M, N), the labels that have been observed, with NaN for the others.
                A DataFrame goes by the column names of `y`, and may leave labels out.

        Returns:
            (M, N). For a 1-D `y`, a column for each of `classes_`.
        """
        probabilities = self._predict(X, known).values
        if self._is_multilabel:
            return probabilities
        if len(self.classes_) == 1:
            return np.ones_like(probabilities)
        return np.hstack([1 - probabilities, probabilities])

    def predict(self, X: Features, *, known: ArrayLike | None = None) -> np.ndarray:
        """Predict each row's likeliest set of labels.

        Args:
            X: (M, features), with the columns that `fit` saw.
            known: For "joint": (M, N), the labels that have been observed, with NaN for the others.
                A DataFrame goes by the column names of `y`, and may leave labels out.

        Returns:
            (M, N), of the type of `y`. For a 1-D `y`, each row's class.
        """
        chosen = self._predict(X, known).label_sets()
        if self._is_multilabel:
            return chosen.astype(int).astype(self._label_dtype)
        codes = np.minimum(chosen[:, 0], len(self.classes_) - 1)
        return np.asarray(self.classes_)[codes]

    def score(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the share of rows whose known labels are all predicted, among the rows that have any.

        Args:
            X: (M, features), with the columns that `fit` saw.
            y: The true labels, with NaN for an unknown one.
            sample_weight: (M,), the weight of each row.
        """
        predicted = self.predict(X)
        if not self._is_multilabel:
            return accuracy_score(y, predicted, sample_weight=sample_weight)
        truth = self._known(y, predicted.shape)
        is_unknown = np.isnan(truth)
        is_right = (is_unknown | (truth == predicted.astype(float))).all(axis=1)
        weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(is_right, weights=weights * ~is_unknown.all(axis=1)))

    def sample(
        self,
        X: Features,
        draws: int = 1,
        *,
        known: ArrayLike | None = None,
        random_state: int | np.random.Generator | None = 0,
    ) -> np.ndarray:
        """For "joint": draw sets of labels from each row's distribution.

        Args:
            X: (M, features), with the columns that `fit` saw.
            draws: The number of sets for each row, at least 1.
            known: (M, N), the labels that have been observed, with NaN for those to draw given them.
            random_state: A seed (0 by default), a NumPy Generator, or None for new draws in each call.

        Returns:
            (draws, M, N) integers 0 and 1.
        """
        marginals = self._predict(X, known=None).values
        copula = self._joint_stack("sample").copula
        if not isinstance(draws, Integral) or draws < 1:
            raise UserError(f"draws must be a whole number of at least 1, not {draws!r}.")
        labels = np.full(marginals.shape, np.nan) if known is None else self._known(known, marginals.shape)
        return copula.sample(marginals, labels, draws, np.random.default_rng(random_state)).astype(int)

    @property
    def correlation_(self) -> np.ndarray:
        """For "joint": (N, N), the correlations of the labels' latent errors."""
        stack = getattr(self, "_stack", None)
        if not isinstance(stack, JointStack):
            raise AttributeError("Only a fit with method='joint' learns correlation_.")
        return stack.copula.correlation

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags

    def _predict(self, X: Features, known: ArrayLike | None) -> Prediction:
        scores = self._scores(X)
        prediction = self._stack.predict(scores)
        if known is None:
            return prediction
        return self._joint_stack("known").given(
            prediction.values, self._known(known, prediction.values.shape)
        )

    def _joint_stack(self, needed_by: str) -> JointStack:
        if not isinstance(self._stack, JointStack):
            raise UserError(
                f"'{needed_by}' needs a joint distribution of the labels. Fit with method='joint'."
            )
        return self._stack

    def _entry(self) -> ModelEntry:
        return _METHODS[self.method]

    def _check_method(self) -> None:
        """Refuse an unknown method, and any option that belongs to other methods only."""
        if not isinstance(self.method, str) or self.method not in _METHODS:
            raise unknown("method", str(self.method), _METHODS)
        for name, value in self._changed_settings().items():
            methods = [method for method, entry in _METHODS.items() if name in entry.settings.model_fields]
            if self.method not in methods:
                raise UserError(
                    f"{name}={value!r} is an option of method={' or '.join(map(repr, methods))}, "
                    f"and this is method={self.method!r}. Leave it out, or change the method."
                )
