"""AUC and average precision, with all their replicates at about the cost of one sort.

AUC is the share of pairs of a positive and a negative cell that are concordant: the positive one scores
higher, and a tie counts half. A block takes with it the pairs of each of its cells. That counts twice the
pairs that lie wholly within it, so those are given back once.
"""

import numpy as np

from crfbench.metrics.blocks import Blocks, ratio, replicates

_CELLS_AT_ONCE = 2**15


def pooled_auc(positive: np.ndarray, scores: np.ndarray, counted: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The AUC of all the counted cells, as (replicates,). The arguments are (rows,) or (rows, columns).

    It sorts the scores themselves and keeps no index of them, which for a whole table would fill the memory.
    """
    is_positive = positive & counted
    is_negative = ~positive & counted
    positives = [np.sort(scores[rows][is_positive[rows]]) for rows in blocks.rows]
    negatives = [np.sort(scores[rows][is_negative[rows]]) for rows in blocks.rows]
    all_positives = np.sort(np.concatenate(positives))
    all_negatives = np.sort(np.concatenate(negatives))

    of_its_positives = np.array([_concordant(of_block, all_negatives) for of_block in positives])
    of_its_negatives = np.array([_concordant(all_positives, of_block) for of_block in negatives])
    within_block = np.array(list(map(_concordant, positives, negatives)))
    concordant = replicates(of_its_positives.sum(), of_its_positives + of_its_negatives - within_block)
    pairs = blocks.pooled_sums(is_positive) * blocks.pooled_sums(is_negative)
    return ratio(concordant, pairs)


def _concordant(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The concordant pairs between two sorted arrays of scores. The shorter is looked up in the longer."""
    if len(positives) > len(negatives):
        return len(positives) * len(negatives) - _concordant(negatives, positives)
    lower = negatives.searchsorted(positives, "left").sum()
    lower_or_tied = negatives.searchsorted(positives, "right").sum()
    return (lower + lower_or_tied) / 2


def auc(positive: np.ndarray, scores: np.ndarray, counted: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The AUC of each column, as (replicates, columns). The arguments are (rows, columns)."""
    rows, columns = scores.shape
    columns_at_once = max(1, _CELLS_AT_ONCE // rows)
    aucs = []
    for start in range(0, columns, columns_at_once):
        chunk = np.s_[:, start : start + columns_at_once]
        aucs.append(_auc_of_columns(positive[chunk], scores[chunk], counted[chunk], blocks))
    return np.hstack(aucs)


def _auc_of_columns(
    positive: np.ndarray, scores: np.ndarray, counted: np.ndarray, blocks: Blocks
) -> np.ndarray:
    """The AUC of many columns in one pass, since a wide table has too many for a call each."""
    columns = scores.shape[1]
    cells = _counted_cells_by_score(scores, counted)
    column = np.repeat(np.arange(columns), np.count_nonzero(counted, axis=0))
    block = np.tile(blocks.of_row, columns)[cells]
    score = scores.ravel(order="F")[cells]
    is_positive = positive.ravel(order="F")[cells]
    block_and_column = block.astype(np.intp) * columns + column

    def sum_by_block(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return np.bincount(keys, values, blocks.count * columns).reshape(blocks.count, columns)

    of_its_cells = sum_by_block(_concordant_pairs(column, score, is_positive), block_and_column)
    by_block = np.argsort(block, kind="stable")
    segment = block_and_column[by_block]
    within_block = (
        sum_by_block(_concordant_pairs(segment, score[by_block], is_positive[by_block]), segment) / 2
    )
    concordant = replicates(of_its_cells.sum(axis=0) / 2, of_its_cells - within_block)

    positives = sum_by_block(is_positive, block_and_column)
    negatives = sum_by_block(~is_positive, block_and_column)
    pairs = replicates(positives.sum(axis=0), positives) * replicates(negatives.sum(axis=0), negatives)
    return ratio(concordant, pairs)


def _counted_cells_by_score(scores: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The column-major indices of the counted cells, sorted by column and then by score."""
    rows, columns = scores.shape
    is_counted = counted.ravel(order="F")
    if columns == 1:
        # A long column comes alone, and then its other cells need no sorting.
        cells = np.flatnonzero(is_counted)
        return cells[np.argsort(scores[cells, 0])]
    column_starts = rows * np.arange(columns)
    cells = (np.argsort(scores.T, axis=1) + column_starts[:, None]).ravel()
    return cells[is_counted[cells]]


def _concordant_pairs(segment: np.ndarray, score: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """The concordant pairs that each cell makes within its segment. Cells ascend by segment and then by score."""
    starts_tie = np.ones(len(score), dtype=bool)
    starts_tie[1:] = (segment[1:] != segment[:-1]) | (score[1:] != score[:-1])
    dense_rank = np.cumsum(starts_tie) - 1

    positives_below = _count_below(dense_rank, is_positive)
    negatives_below = _count_below(dense_rank, ~is_positive)
    positives_through_segment = np.cumsum(np.bincount(segment, is_positive))
    negatives_of_segment = np.bincount(segment, ~is_positive)
    negatives_before_segment = np.cumsum(negatives_of_segment) - negatives_of_segment
    return np.where(
        is_positive,
        negatives_below - negatives_before_segment[segment],
        positives_through_segment[segment] - positives_below,
    )


def _count_below(dense_rank: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each cell, the counted cells of lower rank, and half of those that tie with it."""
    at_rank = np.bincount(dense_rank, counted)
    return (np.cumsum(at_rank) - at_rank / 2)[dense_rank]


def average_precision(positive: np.ndarray, scores: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The mean, over the positive rows, of the precision at each one's score. Of (rows,), as (replicates,)."""
    falling_thresholds = np.unique(-scores[positive])
    threshold_of_row = np.searchsorted(falling_thresholds, -scores)
    count = len(falling_thresholds) + 1
    positives = blocks.bincount(threshold_of_row, count, positive)
    retrieved = np.cumsum(blocks.bincount(threshold_of_row, count), axis=1)
    precision = np.cumsum(positives, axis=1) / np.maximum(retrieved, 1)
    return ratio((precision * positives).sum(axis=1), positives.sum(axis=1))
