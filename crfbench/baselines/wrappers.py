"""Any scikit-learn estimator as a base predictor."""

import inspect
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logit
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from crfbench.baselines.columns import take_weights
from crfbench.baselines.predictor import Features, Predictor, count_rows, take_rows
from crfbench.baselines.scaling import Scaler
from crfbench.errors import FitError, UserError
from crfbench.problem import Dependence, Matrix
from crfbench.support.state import saved

_LEAST_PROBABILITY = 1e-3
"""Trees and neighbours give exact 0 and 1, whose logits would outweigh every other predictor."""
ROUNDING = 1e-4
"""How far a probability in single precision may stray."""


@dataclass(eq=False, kw_only=True)
class PerOutput(Predictor):
    """A copy of `estimator` for each output, fitted where that output is known. It gets the features as given."""

    estimator: BaseEstimator

    estimators_: list[BaseEstimator] = saved(plugin=True)

    def _fit(
        self,
        features: Features,
        targets: np.ndarray,
        dependence: Dependence,
        sample_weight: np.ndarray | None,
    ) -> None:
        can_score = hasattr(self.estimator, "predict_proba") or hasattr(self.estimator, "decision_function")
        if self.binary and not can_score:
            raise UserError(
                f"{self.estimator!r} cannot score labels: it needs predict_proba or decision_function."
            )
        self.estimators_ = []
        for column in targets.T:
            rows = np.flatnonzero(~np.isnan(column))
            copy = self._fit_copy(take_rows(features, rows), column[rows], take_weights(sample_weight, rows))
            self.estimators_.append(copy)

    def _fit_copy(
        self, features: Features, targets: np.ndarray, sample_weight: np.ndarray | None
    ) -> BaseEstimator:
        copy = seeded(self.estimator, self.seed)
        options = {} if sample_weight is None else {weight_keyword(copy): sample_weight}
        copy.fit(features, targets.astype(int if self.binary else float), **options)
        return copy

    def _predict(self, features: Features) -> np.ndarray:
        return np.column_stack([self._scores(estimator, features) for estimator in self.estimators_])

    def _scores(self, estimator: BaseEstimator, features: Features) -> np.ndarray:
        if self.binary and hasattr(estimator, "predict_proba"):
            return logits_of(checked_call(estimator, "predict_proba", features, columns=2)[:, 1])
        method = "decision_function" if self.binary else "predict"
        return checked_call(estimator, method, features, columns=1)[:, 0]


@dataclass(eq=False, kw_only=True)
class ScaledEstimator(PerOutput):
    """An estimator on imputed and scaled features.

    One copy serves all the outputs if the estimator takes several and all are known. Otherwise each has its own.
    """

    kind = "plug-in"

    scaler_: Scaler = saved()
    multi_output_: bool = saved()

    def _fit(
        self, features: Matrix, targets: np.ndarray, dependence: Dependence, sample_weight: np.ndarray | None
    ) -> None:
        self.scaler_ = Scaler().fit(features)
        features = prepared(self.scaler_, features, self.estimator)
        tags = get_tags(self.estimator).target_tags
        can_share = tags.multi_output and targets.shape[1] > 1 and not np.isnan(targets).any()
        self.multi_output_ = bool(can_share or not tags.single_output)
        if self.multi_output_:
            self.estimators_ = [self._fit_copy(features, targets, sample_weight)]
        else:
            super()._fit(features, targets, dependence, sample_weight)

    def _predict(self, features: Matrix) -> np.ndarray:
        estimator = self.estimators_[0]
        features = prepared(self.scaler_, features, estimator)
        if not self.multi_output_:
            return super()._predict(features)
        rows, outputs = features.shape[0], int(self.varying_.sum())
        if not self.binary:
            return checked_call(estimator, "predict", features, outputs)
        if not hasattr(estimator, "predict_proba"):
            return checked_call(estimator, "decision_function", features, outputs)
        probabilities = estimator.predict_proba(features)
        if isinstance(probabilities, list):  # of (rows, 2) for each output
            pairs = [checked(each, estimator, "predict_proba", (rows, 2)) for each in probabilities]
            probabilities = np.column_stack([pair[:, 1] for pair in pairs])
        return logits_of(checked(probabilities, estimator, "predict_proba", (rows, outputs)))


def prepared(scaler: Scaler, features: Matrix, estimator: BaseEstimator) -> Matrix:
    scaled = scaler.transform(features).astype(float)
    if isinstance(scaled, sparse.csr_array) and not get_tags(estimator).input_tags.sparse:
        return scaled.toarray()
    return scaled


def checked_call(estimator: BaseEstimator, method: str, features: Features, columns: int) -> np.ndarray:
    """What a method of the estimator returns for `features`, as (rows, columns)."""
    return checked(getattr(estimator, method)(features), estimator, method, (count_rows(features), columns))


def checked(output: ArrayLike, estimator: BaseEstimator, method: str, shape: tuple[int, int]) -> np.ndarray:
    """The output of a method, unless it is wrong in a way that broadcasting or clipping would hide."""
    values = np.asarray(output, dtype=float)
    source = f"{type(estimator).__name__}.{method}"
    rows, columns = shape
    expected = (rows,) if columns == 1 else shape
    if values.shape not in (expected, shape):
        raise FitError(f"{source} returned shape {values.shape} for {rows:,} rows. It must be {expected}.")
    if not np.isfinite(values).all():
        raise FitError(f"{source} returned values that are not finite.")
    if method == "predict_proba" and ((values < -ROUNDING) | (values > 1 + ROUNDING)).any():
        raise FitError(
            f"{source} returned values from {values.min():.4g} to {values.max():.4g}. "
            "Probabilities must lie between 0 and 1."
        )
    return values.reshape(shape)


def seeded(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """An unfitted copy, with `seed` for every `random_state` that was left open."""
    open_states = [
        key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(open_states, seed))


def weight_keyword(estimator: BaseEstimator) -> str:
    """The keyword under which its `fit` takes the rows' weights. In a pipeline they go to the last step."""
    if isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last_step = estimator.steps[-1]
        return f"{name}__{weight_keyword(last_step)}"
    parameters = inspect.signature(estimator.fit).parameters
    passes_keywords_on = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if "sample_weight" not in parameters and not passes_keywords_on:
        raise UserError(
            f"{type(estimator).__name__}.fit takes no sample_weight. "
            "Leave out the weights, or use another base predictor."
        )
    return "sample_weight"


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
