"""Any scikit-learn estimator as a base predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from crfbench.baselines.predictor import Predictor, count_rows
from crfbench.errors import FitError, UserError
from crfbench.problem import Dependence

_LEAST_PROBABILITY = 1e-3
"""Trees and neighbours give exact 0 and 1, whose logits would outweigh every other predictor."""
ROUNDING = 1e-4
"""How far a probability in single precision may stray."""


@dataclass(eq=False, repr=False, kw_only=True)
class PerOutput(Predictor):
    """A copy of `estimator` for each output, fitted where that output is known. It gets the features as given."""

    estimator: Any

    def _fit(self, features: Any, targets: np.ndarray, dependence: Dependence) -> None:
        if self.binary and not any(
            hasattr(self.estimator, way) for way in ("predict_proba", "decision_function")
        ):
            raise UserError(
                f"{self.estimator!r} cannot score labels: it needs predict_proba or decision_function."
            )
        self.estimators_ = []
        for column in targets.T:
            rows = np.flatnonzero(~np.isnan(column))
            copy = seeded(self.estimator, self.seed)
            copy.fit(_safe_indexing(features, rows), column[rows].astype(int if self.binary else float))
            self.estimators_.append(copy)

    def _predict(self, features: Any) -> np.ndarray:
        return np.column_stack([self._scores(estimator, features) for estimator in self.estimators_])

    def _scores(self, estimator: Any, features: Any) -> np.ndarray:
        if self.binary and hasattr(estimator, "predict_proba"):
            return logits_of(checked_call(estimator, "predict_proba", features, columns=2)[:, 1])
        method = "decision_function" if self.binary else "predict"
        return checked_call(estimator, method, features, columns=1)[:, 0]


def checked_call(estimator: Any, method: str, features: Any, columns: int) -> np.ndarray:
    """What a method of the estimator returns for `features`, as (rows, columns)."""
    return checked(getattr(estimator, method)(features), estimator, method, (count_rows(features), columns))


def checked(output: Any, estimator: Any, method: str, shape: tuple[int, int]) -> np.ndarray:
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


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy, with `seed` for every `random_state` that was left open."""
    open_states = [
        key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(open_states, seed))


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))


def named_estimators(estimators: Any) -> dict[str, Any]:
    """A list of estimators, `(name, estimator)` pairs and built-in names, by name. A repeat gets a number."""
    if not isinstance(estimators, list | tuple) or not estimators:
        raise UserError(f"estimators must be a list of at least one base predictor, not {estimators!r}.")
    named: dict[str, Any] = {}
    for entry in estimators:
        name, estimator = entry if isinstance(entry, tuple | list) and len(entry) == 2 else (None, entry)
        if isinstance(estimator, type) or not (
            isinstance(estimator, str) or hasattr(estimator, "get_params")
        ):
            raise UserError(
                f"A base predictor must be an instance of an estimator, or a name, not {estimator!r}."
            )
        name = name or (estimator if isinstance(estimator, str) else type(estimator).__name__.lower())
        while name in named:
            name = f"{name}-{len(named) + 1}"
        named[name] = estimator
    return named
