"""What the scikit-learn estimators share: fitting their own base predictors and graphs, and checking input."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from crfbench.baselines.named import make_predictor
from crfbench.baselines.plugin import PerOutput, named_estimators
from crfbench.baselines.predictor import Predictor
from crfbench.errors import UserError, unknown
from crfbench.gcrf.arrays import as_floats, as_targets
from crfbench.limits import why_not_learned
from crfbench.registry import ModelEntry
from crfbench.settings.tables import LabelPredictor, TargetPredictor
from crfbench.stacking.estimator_inputs import estimator_folds, ordered_known, ordered_structure
from crfbench.stacking.graphs import learn_graphs
from crfbench.stacking.stacks import Stack, checked_structure

_SETTINGS = ("graphs", "smoothing", "calibrate", "factors", "shrinkage")
"""The arguments for which None means the default of the benchmark's model."""


@dataclass(eq=False, repr=False)
class StackedEstimator(BaseEstimator):
    """Base predictors under the stack that a subclass chooses."""

    estimators: Sequence[Any] | None = None
    _: KW_ONLY
    graphs: Sequence[str] | None = None
    structure: ArrayLike | None = None
    cv: Any = 3
    gap: int | None = None
    random_state: Any = 0

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also each estimator by its name, and its parameters as `name__parameter`."""
        params = super().get_params(deep=False)
        for name, estimator in self._own_estimators().items() if deep else ():
            params |= {name: estimator} | {
                f"{name}__{key}": value for key, value in estimator.get_params().items()
            }
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        if self._own_estimators().keys() & params.keys():
            named = named_estimators(self.estimators)
            self.estimators = [(name, params.pop(name, estimator)) for name, estimator in named.items()]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(estimator).input_tags for estimator in self._own_estimators().values()]
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        tags.target_tags.multi_output = True
        return tags

    def _own_estimators(self) -> dict[str, Any]:
        """The user's estimators by name. As scikit-learn asks, bad parameters wait for `fit` to be refused."""
        try:
            named = named_estimators(self.estimators)
        except UserError:
            return {}
        return {name: estimator for name, estimator in named.items() if not isinstance(estimator, str)}

    def _fit(self, X: Any, y: Any, targets: np.ndarray, groups: ArrayLike | None) -> Self:
        entry = self._entry()
        given = {key: getattr(self, key, None) for key in _SETTINGS if key in entry.settings.model_fields}
        changes = {key: value for key, value in given.items() if value is not None}
        settings: Any = entry.settings.parse({**entry.defaults, **changes}, type(self).__name__)
        X, binary, seed = self._features(X, reset=True), is_classifier(self), self._seed()
        check_consistent_length(X, targets)
        folds, dependence = estimator_folds(
            X, y, targets, groups, cv=self.cv, gap=self.gap, seed=seed, stratify=binary
        )
        structure = checked_structure(ordered_structure(self.structure, self.output_names_), targets.shape[1])
        reason = why_not_learned(targets.shape[1], bool(structure))
        if reason and settings.graphs and (self.graphs is not None or not structure):
            warnings.warn(reason, stacklevel=3)

        context = {"binary": binary, "seed": seed}
        named = named_estimators(settings.estimators if self.estimators is None else self.estimators)
        self.predictors_: dict[str, Predictor] = {
            name: _predictor(each, settings, context) for name, each in named.items()
        }
        held_out = [
            each.fit(X, targets, dependence).held_out(X, targets, folds, dependence)
            for each in self.predictors_.values()
        ]
        scores = np.stack(held_out, axis=2)
        graphs = learn_graphs(() if reason else settings.graphs, targets, scores) | structure

        stack = self._unfitted(settings, scores, targets, seed).fit(scores, targets, graphs)
        self.stack_: Stack = stack
        self.alpha_ = dict(zip(named, stack.alpha.tolist(), strict=True))
        self.beta_ = dict(zip(graphs, stack.beta.tolist(), strict=True))
        for failure in stack.failures():
            warnings.warn(failure, ConvergenceWarning, stacklevel=3)
        return self

    def _entry(self) -> ModelEntry:
        """The benchmark's model whose defaults it takes."""
        raise NotImplementedError

    def _unfitted(self, settings: Any, scores: np.ndarray, targets: np.ndarray, seed: int) -> Stack:
        raise NotImplementedError

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "stack_")
        X = self._features(X, reset=False)
        return np.stack([each.predict(X) for each in self.predictors_.values()], axis=2)

    def _features(self, X: Any, reset: bool) -> Any:
        """A DataFrame stays one, so that an estimator can pick its columns by name."""
        is_frame = hasattr(X, "columns")
        rules = {
            "accept_sparse": "csr",
            "ensure_all_finite": "allow-nan",
            "ensure_min_samples": 2 if reset else 1,
        }
        return validate_data(self, _unmasked("X", X), reset=reset, skip_check_array=is_frame, **rules)

    def _targets(self, y: Any) -> np.ndarray:
        if y is None:
            raise UserError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        rules = {"accept_sparse": True, "ensure_2d": False, "ensure_all_finite": "allow-nan", "dtype": None}
        self.output_names_ = list(getattr(y, "columns", ()))
        return check_array(_unmasked("y", y), input_name="y", **rules)

    def _known(self, known: Any, shape: tuple[int, ...]) -> np.ndarray:
        """The outputs that have been observed, as (M, N). They must come in this `shape`."""
        values = as_targets("known", ordered_known(known, self.output_names_), binary=is_classifier(self))
        if values.shape != shape:
            raise UserError(
                "known must have a row for each row of X and a column for each output, "
                f"{shape}, not {values.shape}."
            )
        return values.reshape(len(values), -1)

    def _seed(self) -> int:
        given = self.random_state
        return int(given) if isinstance(given, Integral) else check_random_state(given).randint(2**31 - 1)


def _unmasked(name: str, values: Any) -> Any:
    """scikit-learn's checks drop a mask, and would learn from the values beneath it."""
    return as_floats(name, values) if isinstance(values, np.ma.MaskedArray) and values.mask.any() else values


def _predictor(estimator: Any, settings: Any, context: dict[str, Any]) -> Predictor:
    if not isinstance(estimator, str):
        return PerOutput(estimator=estimator, **context)
    if estimator not in (names := get_args(LabelPredictor if context["binary"] else TargetPredictor)):
        raise unknown("base predictor", estimator, names)
    return make_predictor(estimator, settings, **context)
