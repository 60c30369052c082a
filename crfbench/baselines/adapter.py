"""Any scikit-learn estimator as a base predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from crfbench.baselines.predictor import Predictor
from crfbench.errors import UserError
from crfbench.problem import Dependence

_LEAST_PROBABILITY = 1e-3
"""Trees and neighbours give exact 0 and 1, whose logits would outweigh every other predictor."""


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
            return logits_of(estimator.predict_proba(features)[:, 1])
        if self.binary:
            return estimator.decision_function(features)
        return estimator.predict(features)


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
