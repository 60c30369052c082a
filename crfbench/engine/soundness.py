"""Refusing a prediction that broadcasting or clipping would let through to a score."""

import numpy as np

from crfbench.errors import FitError
from crfbench.problem import Dataset, Graph, Prediction

_ROUNDING = 1e-6
_ROUNDING_OF_A_SUM = 1e-3


def require_sound(prediction: Prediction, data: Dataset, rows: int) -> None:
    outputs = len(data.classes) if isinstance(data, Graph) else len(data.target_names)
    parts = {
        "predictions": prediction.values,
        "standard deviations": prediction.std,
        "probabilities of nulls": prediction.null_probability,
    }
    for name, values in parts.items():
        if values is not None and values.shape != (rows, outputs):
            raise FitError(f"The {name} have shape {values.shape}, where {(rows, outputs)} is needed.")
        if values is not None and not np.isfinite(values).all():
            raise FitError(f"Some {name} are not finite.")
    if prediction.std is not None and prediction.std.min() < 0:
        raise FitError("Some standard deviations are negative.")
    if prediction.null_probability is not None:
        _require_probabilities(prediction.null_probability)
    if data.task in ("node", "multilabel"):
        _require_probabilities(prediction.values)
    if data.task == "node":
        _require_unit_sums(prediction.values)


def _require_probabilities(values: np.ndarray) -> None:
    if values.min() < -_ROUNDING or values.max() > 1 + _ROUNDING:
        raise FitError(
            f"The probabilities run from {values.min():.7g} to {values.max():.7g}. They must lie between 0 and 1."
        )


def _require_unit_sums(probabilities: np.ndarray) -> None:
    sums = probabilities.sum(axis=1)
    worst = sums[np.abs(sums - 1).argmax()]
    if abs(worst - 1) > _ROUNDING_OF_A_SUM:
        raise FitError(f"The probabilities of a node's classes sum to {worst:.4g}. They must sum to 1.")
