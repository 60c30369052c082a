"""Scores of predictions, of all the rows and with each block of them left out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from crfbench.metrics.blocks import Blocks, ratio
from crfbench.metrics.ranking import auc, average_precision, pooled_auc

_SMALLEST_PROBABILITY = 1e-15
_CALIBRATION_BINS = 15
_MASKS = 10
_NORMAL_QUANTILE_975 = 1.959963984540054
_ROUNDING = 1e-10

Sums = Callable[[np.ndarray], np.ndarray]
"""`Blocks.sums` for a score of each column, or `Blocks.pooled_sums` for one of all the cells."""


@dataclass(frozen=True, eq=False)
class Scores:
    """Metrics by name.

    Attributes:
        replicates: each metric of all the rows, and then without each block. NaN where it is undefined.
        left_out: for each macro mean, the number of classes or outputs on which it is undefined.
    """

    replicates: dict[str, np.ndarray]
    left_out: dict[str, int]

    @property
    def values(self) -> dict[str, float | None]:
        """The metrics of all the rows. One that the data leaves undefined is None."""
        of_all_rows = {name: float(replicates[0]) for name, replicates in self.replicates.items()}
        return {name: None if np.isnan(value) else value for name, value in of_all_rows.items()}


def classification(
    labels: np.ndarray, probabilities: np.ndarray, positive: int = 1, blocks: Blocks | None = None
) -> Scores:
    """Score (rows, classes) probabilities. Of two classes, `positive` is the position of the one to detect."""
    rows, classes = probabilities.shape
    blocks = blocks or Blocks.single(rows)
    predicted = probabilities.argmax(axis=1)
    is_correct = predicted == labels
    true_positives = blocks.bincount(labels, classes, is_correct)
    true_counts = blocks.bincount(labels, classes)
    predicted_counts = blocks.bincount(predicted, classes)
    row_count = true_counts.sum(axis=1)
    balanced_accuracy, without_recall = _macro(ratio(true_positives, true_counts))
    f1_macro, without_f1 = _macro(ratio(2 * true_positives, true_counts + predicted_counts))
    losses = _log_loss(probabilities[np.arange(rows), labels])
    values = {
        "accuracy": ratio(true_positives.sum(axis=1), row_count),
        "balanced_accuracy": balanced_accuracy,
        "f1_macro": f1_macro,
        "log_loss": ratio(blocks.sums(losses), row_count),
    }
    if classes == 2:
        is_positive = labels == positive
        scores = probabilities[:, positive]
        values["ece"] = _calibration_error(scores, is_positive, blocks)
        values["auc"] = pooled_auc(is_positive, scores, np.ones(rows, bool), blocks)
        values["average_precision"] = average_precision(is_positive, scores, blocks)
    else:
        values["ece"] = _calibration_error(probabilities.max(axis=1), is_correct, blocks)
    return Scores(values, {"balanced_accuracy": without_recall, "f1_macro": without_f1})


def multilabel(
    labels: np.ndarray,
    probabilities: np.ndarray,
    label_sets: np.ndarray | None = None,
    given: Callable[[np.ndarray], np.ndarray] | None = None,
    blocks: Blocks | None = None,
) -> Scores:
    """Score (rows, labels) probabilities. A NaN label is unknown, and counts for nothing.

    Args:
        label_sets: The model's choice of a whole set for each row, if not the labels over 0.5.
        given: The probabilities when some labels are known and the rest are NaN, if the model can use them.
    """
    blocks = blocks or Blocks.single(len(labels))
    known = ~np.isnan(labels)
    positive = labels == 1
    predicted = probabilities > 0.5
    predicted_sets = predicted if label_sets is None else label_sets
    set_is_correct = ((predicted_sets == positive) | ~known).all(axis=1)
    auc_macro, without_auc = _macro(auc(positive, probabilities, known, blocks))
    auc_conditional, without_conditional = _conditional_auc(labels, probabilities, given, blocks)
    f1_macro, without_f1 = _macro(_f1(positive, predicted & known, blocks.sums))
    losses = _log_loss(np.where(positive, probabilities, 1 - probabilities))
    values = {
        "auc_macro": auc_macro,
        "auc_micro": pooled_auc(positive, probabilities, known, blocks),
        "auc_conditional": auc_conditional,
        "f1_macro": f1_macro,
        "f1_micro": _f1(positive, predicted & known, blocks.pooled_sums),
        "hamming_accuracy": _mean(predicted == positive, known, blocks.pooled_sums),
        "subset_accuracy": _mean(set_is_correct, known.any(axis=1), blocks.sums),
        "log_loss": _mean(losses, known, blocks.pooled_sums),
    }
    left_out = {"auc_macro": without_auc, "auc_conditional": without_conditional, "f1_macro": without_f1}
    return Scores(values, left_out)


def _conditional_auc(
    labels: np.ndarray,
    probabilities: np.ndarray,
    given: Callable[[np.ndarray], np.ndarray] | None,
    blocks: Blocks,
) -> tuple[np.ndarray, int]:
    """Macro AUC on the cells that each mask hides, averaged; and the most labels that any mask left out."""
    # AUC reads one column at a time, which is faster in column-major order.
    known = np.asfortranarray(~np.isnan(labels))
    positive = np.asfortranarray(labels == 1)
    scores = np.asfortranarray(probabilities)
    by_mask = []
    most_left_out = 0
    for revealed in revealed_halves(labels.shape):
        if given:
            scores = np.asfortranarray(given(np.where(revealed, labels, np.nan)))
        hidden = known & np.asfortranarray(~revealed)
        macro_auc, left_out = _macro(auc(positive, scores, hidden, blocks))
        by_mask.append(macro_auc)
        most_left_out = max(most_left_out, left_out)
    mean_over_masks, _ = _macro(np.column_stack(by_mask))
    return mean_over_masks, most_left_out


def revealed_halves(shape: tuple[int, ...], seed: int = 0) -> Iterator[np.ndarray]:
    """Ten masks of a random half of each row, rounded down. They come in opposite pairs, so no cell is missed."""
    generator = np.random.default_rng(seed)
    columns = shape[1]
    half = columns // 2
    for _ in range(_MASKS // 2):
        permutations = generator.random(shape).argsort(axis=1)
        yield permutations < half
        yield permutations >= columns - half


def regression(
    targets: np.ndarray, predicted: np.ndarray, std: np.ndarray | None = None, blocks: Blocks | None = None
) -> Scores:
    """Score (rows, targets) predictions. A NaN target is unknown, and counts for nothing."""
    blocks = blocks or Blocks.single(len(targets))
    known = ~np.isnan(targets)
    errors = predicted - targets
    r2_macro, without_r2 = _macro(_r2(targets, predicted, known, blocks.sums))
    mean_square = _mean(errors**2, known, blocks.pooled_sums)
    values = {
        "r2_macro": r2_macro,
        "r2_pooled": _r2(targets, predicted, known, blocks.pooled_sums),
        "rmse": np.sqrt(np.maximum(mean_square, 0)),  # Taking away a block's sum can round to below 0.
    }
    if std is not None:
        is_covered = np.abs(errors) <= _NORMAL_QUANTILE_975 * std
        values["coverage_95"] = _mean(is_covered, known, blocks.pooled_sums)
    return Scores(values, {"r2_macro": without_r2})


def hybrid(
    targets: np.ndarray,
    predicted: np.ndarray,
    null_probability: np.ndarray | None,
    blocks: Blocks | None = None,
) -> Scores:
    """Score targets in which 0 is null. A cell wrongly predicted null is an error in `r2_non_null` too."""
    blocks = blocks or Blocks.single(len(targets))
    known = ~np.isnan(targets)
    null = targets == 0
    r2_non_null, without_r2 = _macro(_r2(targets, predicted, known & ~null, blocks.sums))
    overall = regression(targets, predicted, blocks=blocks)
    if null_probability is None:
        null_auc = np.full_like(r2_non_null, np.nan)
    else:
        null_auc = pooled_auc(null, null_probability, known, blocks)
    values = {
        "r2_non_null": r2_non_null,
        "r2_macro": overall.replicates["r2_macro"],
        "r2_pooled": overall.replicates["r2_pooled"],
        "null_auc": null_auc,
    }
    return Scores(values, {"r2_non_null": without_r2} | overall.left_out)


def _macro(scores: np.ndarray) -> tuple[np.ndarray, int]:
    """The mean of (replicates, columns) scores over the columns that define them, and the number that do not."""
    defined = ~np.isnan(scores)
    mean = ratio(np.nansum(scores, axis=1), defined.sum(axis=1))
    left_out = int(np.count_nonzero(~defined[0]))
    return mean, left_out


def _mean(values: np.ndarray, counted: np.ndarray, sums: Sums) -> np.ndarray:
    return ratio(sums(np.where(counted, values, 0)), sums(counted))


def _r2(truth: np.ndarray, predicted: np.ndarray, counted: np.ndarray, sums: Sums) -> np.ndarray:
    centred = np.where(counted, truth - _mean(truth, counted, sums)[0], 0)
    squares = sums(centred**2)
    variation = squares - ratio(sums(centred) ** 2, sums(counted))
    truth_varies = variation > _ROUNDING * squares[0]
    squared_error = sums(np.where(counted, truth - predicted, 0) ** 2)
    return 1 - ratio(squared_error, np.where(truth_varies, variation, 0))


def _f1(positive: np.ndarray, predicted: np.ndarray, sums: Sums) -> np.ndarray:
    return ratio(2 * sums(positive & predicted), sums(positive) + sums(predicted))


def _log_loss(probability_of_truth: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probability_of_truth, _SMALLEST_PROBABILITY), dtype=float)


def _calibration_error(probability: np.ndarray, happened: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The gap between probability and frequency, averaged over bins of equal width by their share of rows."""
    bins = np.minimum((probability * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    gaps = blocks.bincount(bins, _CALIBRATION_BINS, probability - happened)
    row_count = blocks.bincount(bins, _CALIBRATION_BINS).sum(axis=1)
    return ratio(np.abs(gaps).sum(axis=1), row_count)
