"""Scores of predictions. A score that the data leaves undefined is None."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

_SMALLEST_PROBABILITY = 1e-15
_CALIBRATION_BINS = 15
_MASKS = 10
_NORMAL_QUANTILE_975 = 1.959963984540054


@dataclass(frozen=True)
class Scores:
    """Metrics by name, and for each macro mean the number of classes or outputs that it left out."""

    values: dict[str, float | None]
    left_out: dict[str, int]


def classification(labels: np.ndarray, probabilities: np.ndarray) -> Scores:
    """Score (rows, classes) probabilities. With two classes, the second is the positive one."""
    classes = probabilities.shape[1]
    chosen = probabilities.argmax(axis=1)
    right = chosen == labels
    hits = np.bincount(labels[right], minlength=classes)
    actual = np.bincount(labels, minlength=classes)
    claimed = np.bincount(chosen, minlength=classes)
    present, involved = actual > 0, actual + claimed > 0
    values: dict[str, float | None] = {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float((hits[present] / actual[present]).mean()),
        "f1_macro": float((2 * hits[involved] / (actual + claimed)[involved]).mean()),
        "log_loss": log_loss(probabilities[np.arange(len(labels)), labels]),
        "ece": calibration_error(probabilities.max(axis=1), right),
    }
    if classes == 2:
        values["auc"] = auc(labels == 1, probabilities[:, 1])
        values["average_precision"] = average_precision(labels == 1, probabilities[:, 1])
    return Scores(values, {"balanced_accuracy": int((~present).sum()), "f1_macro": int((~involved).sum())})


def multilabel(
    labels: np.ndarray,
    probabilities: np.ndarray,
    label_sets: np.ndarray | None = None,
    given: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Scores:
    """Score (rows, labels) probabilities. A NaN label is unknown, and counts for nothing.

    Args:
        label_sets: The model's choice of a whole set for each row, if not the labels over 0.5.
        given: The probabilities when some labels are known and the rest are NaN, if the model can use them.
    """
    known, positive, chosen = ~np.isnan(labels), labels == 1, probabilities > 0.5
    right, whole = chosen == positive, (chosen if label_sets is None else label_sets) == positive
    auc_macro, without_auc = _macro(auc, positive, probabilities, known)
    auc_conditional, without_conditional = _conditional_auc(labels, given or (lambda _: probabilities))
    f1_macro, without_f1 = _macro(f1, positive, chosen, known)
    values = {
        "auc_macro": auc_macro,
        "auc_micro": auc(positive[known], probabilities[known]),
        "auc_conditional": auc_conditional,
        "f1_macro": f1_macro,
        "f1_micro": f1(positive[known], chosen[known]),
        "hamming_accuracy": float(right[known].mean()),
        "subset_accuracy": float((whole | ~known).all(axis=1)[known.any(axis=1)].mean()),
        "log_loss": log_loss(np.where(positive, probabilities, 1 - probabilities)[known]),
    }
    left_out = {"auc_macro": without_auc, "auc_conditional": without_conditional, "f1_macro": without_f1}
    return Scores(values, left_out)


def _conditional_auc(
    labels: np.ndarray, given: Callable[[np.ndarray], np.ndarray]
) -> tuple[float | None, int]:
    """Macro AUC on the cells that each mask hides, averaged; and the most labels that any mask left out."""
    known, positive = ~np.isnan(labels), labels == 1
    outcomes = [
        _macro(auc, positive, given(np.where(revealed, labels, np.nan)), known & ~revealed)
        for revealed in revealed_halves(labels.shape)
    ]
    defined = [score for score, _ in outcomes if score is not None]
    return float(np.mean(defined)) if defined else None, max(count for _, count in outcomes)


def revealed_halves(shape: tuple[int, ...], seed: int = 0) -> Iterator[np.ndarray]:
    """Ten masks of a random half of each row, rounded down. They come in opposite pairs, so no cell is missed."""
    generator, half = np.random.default_rng(seed), shape[1] // 2
    for _ in range(_MASKS // 2):
        places = generator.random(shape).argsort(axis=1)
        yield from (places < half, places >= shape[1] - half)


def regression(targets: np.ndarray, predicted: np.ndarray, std: np.ndarray | None = None) -> Scores:
    """Score (rows, targets) predictions. A NaN target is unknown, and counts for nothing."""
    known = ~np.isnan(targets)
    errors = (predicted - targets)[known]
    r2_macro, without_r2 = _macro(r2, targets, predicted, known)
    values = {
        "r2_macro": r2_macro,
        "r2_pooled": r2(targets[known], predicted[known]),
        "rmse": float(np.sqrt(np.mean(errors**2))),
    }
    if std is not None:
        values["coverage_95"] = float(np.mean(np.abs(errors) <= _NORMAL_QUANTILE_975 * std[known]))
    return Scores(values, {"r2_macro": without_r2})


def hybrid(targets: np.ndarray, predicted: np.ndarray, null_probability: np.ndarray | None) -> Scores:
    """Score targets in which 0 is null. A cell wrongly predicted null is an error in `r2_non_null` too."""
    known, null = ~np.isnan(targets), targets == 0
    r2_non_null, without_r2 = _macro(r2, targets, predicted, known & ~null)
    overall = regression(targets, predicted)
    values = {
        "r2_non_null": r2_non_null,
        "r2_macro": overall.values["r2_macro"],
        "r2_pooled": overall.values["r2_pooled"],
        "null_auc": None if null_probability is None else auc(null[known], null_probability[known]),
    }
    return Scores(values, {"r2_non_null": without_r2} | overall.left_out)


def _macro(
    metric: Callable[[np.ndarray, np.ndarray], float | None],
    truth: np.ndarray,
    predicted: np.ndarray,
    counted: np.ndarray,
) -> tuple[float | None, int]:
    """The mean of a metric over the columns that define it, and the number that do not."""
    scores = [metric(truth[rows, column], predicted[rows, column]) for column, rows in enumerate(counted.T)]
    defined = [score for score in scores if score is not None]
    return float(np.mean(defined)) if defined else None, len(scores) - len(defined)


def r2(truth: np.ndarray, predicted: np.ndarray) -> float | None:
    if not truth.size or truth.min() == truth.max():
        return None
    return float(1 - np.mean((truth - predicted) ** 2) / truth.var())


def f1(positive: np.ndarray, chosen: np.ndarray) -> float | None:
    involved = positive.sum() + chosen.sum()
    return float(2 * (positive & chosen).sum() / involved) if involved else None


def log_loss(probability_of_truth: np.ndarray) -> float:
    return float(-np.log(np.maximum(probability_of_truth, _SMALLEST_PROBABILITY)).mean())


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The gap between confidence and accuracy, averaged over bins of equal width by their share of rows."""
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=confidence - right)).sum() / len(right))


def auc(positive: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive row outscores a negative one; a tie counts half."""
    if positive.all() or not positive.any():
        return None
    positives, negatives = _counts_by_falling_score(positive, scores)
    positives_above = np.cumsum(positives) - positives / 2
    return float(negatives @ positives_above / (positives.sum() * negatives.sum()))


def average_precision(positive: np.ndarray, scores: np.ndarray) -> float | None:
    if not positive.any():
        return None
    positives, negatives = _counts_by_falling_score(positive, scores)
    precision = np.cumsum(positives) / np.cumsum(positives + negatives)
    return float(precision @ positives / positives.sum())


def _counts_by_falling_score(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, level = np.unique(-scores, return_inverse=True)
    return np.bincount(level, weights=positive), np.bincount(level, weights=~positive)
