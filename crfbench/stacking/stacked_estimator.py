"""What the scikit-learn estimators share: their parameters, their own base predictors, and checking input."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from crfbench.baselines.plain import make_predictor
from crfbench.baselines.predictor import Features, Predictor
from crfbench.baselines.wrappers import PerOutput, weight_keyword
from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats, as_targets
from crfbench.registry import ModelEntry
from crfbench.registry.tables import require_base_predictor
from crfbench.settings import Settings
from crfbench.stacking.estimator_inputs import (
    BasePredictor,
    Splitting,
    Structure,
    TrainingRows,
    estimator_folds,
    named_estimators,
    ordered_known,
    ordered_structure,
)
from crfbench.stacking.graphs import checked_structure
from crfbench.stacking.models import StackedModel
from crfbench.stacking.stacks import HeldOut, Stack

_SEEDS = 2**32
_NOT_SETTINGS = {"estimators", "structure", "cv", "gap", "random_state", "method"}
"""Every other parameter of an estimator is a setting of the benchmark's model, under the same name."""


@dataclass(eq=False, repr=False)
class StackedEstimator(BaseEstimator):
    """One of the benchmark's stacked models, over base predictors and folds of the user's choice."""

    estimators: "Sequence[BasePredictor | tuple[str, BasePredictor]] | None" = None
    _: KW_ONLY
    graphs: Sequence[str] | None = None
    structure: "Structure | None" = None
    cv: Splitting = 3
    gap: int | None = None
    random_state: int | np.random.RandomState | None = 0

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters by name.

        Args:
            deep: Whether to add each of `estimators` by its name, and its parameters as `name__parameter`.
        """
        params = super().get_params(deep=False)
        if deep:
            for name, estimator in self._own_estimators().items():
                params[name] = estimator
                params |= {f"{name}__{key}": value for key, value in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and return this estimator.

        Args:
            params: Values under any of the names that `get_params` gives.
        """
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

    def _own_estimators(self) -> dict[str, BaseEstimator]:
        """The user's estimators by name. As scikit-learn asks, bad parameters wait for `fit` to be refused."""
        try:
            named = named_estimators(self.estimators)
        except UserError:
            return {}
        return {name: estimator for name, estimator in named.items() if not isinstance(estimator, str)}

    def _entry(self) -> ModelEntry:
        """The benchmark's model that it fits."""
        raise NotImplementedError

    def _changed_settings(self) -> dict[str, object]:
        """The settings that the user has moved from their defaults."""
        changed = {}
        for parameter in fields(self):
            value = getattr(self, parameter.name)
            is_default = value is parameter.default or (np.isscalar(value) and value == parameter.default)
            if parameter.name not in _NOT_SETTINGS and not is_default:
                changed[parameter.name] = value
        return changed

    def _training_rows(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> TrainingRows:
        if y is None:
            raise UserError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        self._output_names = list(getattr(y, "columns", ()))
        checked_y = check_array(
            _unmasked("y", y),
            input_name="y",
            accept_sparse="csr",
            ensure_2d=False,
            ensure_all_finite="allow-nan",
            dtype=None,
        )
        X = self._features(X, reset=True)
        check_consistent_length(X, checked_y)
        return TrainingRows.of(X, checked_y, sample_weight, groups)

    def _fit(self, rows: TrainingRows, targets: np.ndarray) -> Self:
        """`targets` (M, N) are the rows' `y` as numbers."""
        entry = self._entry()
        settings = entry.settings.parse({**entry.defaults, **self._changed_settings()}, type(self).__name__)
        model: StackedModel = entry.build(settings.model_dump())
        outputs = targets.shape[1]
        seed = self._seed()
        model.prepare_stack(outputs, seed)
        structure = checked_structure(ordered_structure(self.structure, self._output_names), outputs)
        reason = model.why_graphs_are_dropped(outputs, structure)
        if reason and (self.graphs is not None or structure is None):
            warnings.warn(reason, stacklevel=3)

        named = named_estimators(model.settings.estimators if self.estimators is None else self.estimators)
        predictors = {name: self._predictor(each, settings, seed) for name, each in named.items()}
        model.fit_stack(self._fit_predictors(list(predictors.values()), rows, targets, seed), structure)

        self._stack: Stack = model.stack
        self.predictors_ = predictors
        self.alpha_ = dict(zip(predictors, self._stack.alpha.tolist(), strict=True))
        self.beta_ = dict(zip(self._stack.graph_names, self._stack.beta.tolist(), strict=True))
        for failure in self._stack.failures():
            warnings.warn(failure, ConvergenceWarning, stacklevel=3)
        return self

    def _predictor(self, estimator: BasePredictor, settings: Settings, seed: int) -> Predictor:
        binary = is_classifier(self)
        if not isinstance(estimator, str):
            return PerOutput(estimator=estimator, binary=binary, seed=seed)
        require_base_predictor(estimator, classifies=binary)
        return make_predictor(estimator, settings, binary=binary, seed=seed)

    def _fit_predictors(
        self, predictors: Sequence[Predictor], rows: TrainingRows, targets: np.ndarray, seed: int
    ) -> HeldOut:
        if rows.sample_weight is not None:
            for estimator in self._own_estimators().values():
                weight_keyword(estimator)  # Refuses one that takes no weights, before any is fitted.
        folds, dependence = estimator_folds(
            rows, targets, cv=self.cv, gap=self.gap, seed=seed, stratify=is_classifier(self)
        )
        scores = []
        for predictor in predictors:
            predictor.fit(rows.X, targets, dependence, rows.sample_weight)
            scores.append(predictor.held_out(rows.X, targets, folds, dependence, rows.sample_weight))
        return HeldOut(np.stack(scores, axis=2), targets, sample_weight=rows.sample_weight)

    def _scores(self, X: Features) -> np.ndarray:
        check_is_fitted(self, "alpha_")
        X = self._features(X, reset=False)
        return np.stack([each.predict(X) for each in self.predictors_.values()], axis=2)

    def _features(self, X: Features, reset: bool) -> Features:
        """A DataFrame stays one, so that an estimator can pick its columns by name."""
        return validate_data(
            self,
            _unmasked("X", X),
            reset=reset,
            skip_check_array=hasattr(X, "columns"),
            accept_sparse="csr",
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )

    def _known(self, known: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
        """The outputs that have been observed, as (M, N). They must come in this `shape`."""
        values = as_targets("known", ordered_known(known, self._output_names), binary=is_classifier(self))
        if values.shape != shape:
            raise UserError(
                "known must have a row for each row of X and a column for each output, "
                f"{shape}, not {values.shape}."
            )
        return values.reshape(len(values), -1)

    def _seed(self) -> int:
        given = self.random_state
        if given is None or isinstance(given, np.random.RandomState):
            return check_random_state(given).randint(2**31 - 1)
        if not isinstance(given, Integral) or not 0 <= given < _SEEDS:
            raise UserError(
                f"random_state must be a whole number from 0 to 2**32 - 1, a RandomState or None, not {given!r}."
            )
        return int(given)


def _unmasked(name: str, values: ArrayLike) -> ArrayLike:
    """scikit-learn's checks drop a mask, and would learn from the values beneath it."""
    has_masked_cells = isinstance(values, np.ma.MaskedArray) and values.mask.any()
    return as_floats(name, values) if has_masked_cells else values
