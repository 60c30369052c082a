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
    positives, negatives = [], []
    for rows in blocks.rows:
        positives.append(np.sort(scores[rows][positive[rows] & counted[rows]]))
        negatives.append(np.sort(scores[rows][~positive[rows] & counted[rows]]))
    all_positives = np.sort(np.concatenate(positives))
    all_negatives = np.sort(np.concatenate(negatives))
    of_positives = np.array([_concordant(each, all_negatives) for each in positives])
    of_negatives = np.array([_concordant(all_positives, each) for each in negatives])
    within = np.array(list(map(_concordant, positives, negatives)))
    concordant = replicates(of_positives.sum(), of_positives + of_negatives - within)
    pairs = blocks.pooled_sums(positive & counted) * blocks.pooled_sums(~positive & counted)
    return ratio(concordant, pairs)


def _concordant(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The concordant pairs between two sorted arrays of scores. The shorter is looked up in the longer."""
    if len(positives) > len(negatives):
        return len(positives) * len(negatives) - _concordant(negatives, positives)
    return (
        negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
    ) / 2


def auc(positive: np.ndarray, scores: np.ndarray, counted: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The AUC of each column, as (replicates, columns). The arguments are (rows, columns)."""
    width = max(1, _CELLS_AT_ONCE // len(scores))
    pieces = [np.s_[:, start : start + width] for start in range(0, scores.shape[1], width)]
    return np.hstack(
        [_auc_of_columns(positive[piece], scores[piece], counted[piece], blocks) for piece in pieces]
    )


def _auc_of_columns(
    positive: np.ndarray, scores: np.ndarray, counted: np.ndarray, blocks: Blocks
) -> np.ndarray:
    """Many columns in one pass, since a wide table has too many for a call each."""
    columns = scores.shape[1]
    rows_by_score = np.argsort(scores.T, axis=1)
    column, place = np.nonzero(np.take_along_axis(counted.T, rows_by_score, axis=1))
    row = rows_by_score[column, place]
    is_positive, score, block = positive[row, column], scores[row, column], blocks.of_row[row]
    block_and_column = block.astype(np.intp) * columns + column

    def by_block(values: np.ndarray, keys: np.ndarray = block_and_column) -> np.ndarray:
        return np.bincount(keys, values, blocks.count * columns).reshape(blocks.count, columns)

    of_its_cells = by_block(_concordant_pairs(column, score, is_positive))
    order = np.argsort(block, kind="stable")
    keys = block_and_column[order]
    within = by_block(_concordant_pairs(keys, score[order], is_positive[order]), keys) / 2
    concordant = replicates(of_its_cells.sum(axis=0) / 2, of_its_cells - within)

    positives, negatives = by_block(is_positive), by_block(~is_positive)
    pairs = replicates(positives.sum(axis=0), positives) * replicates(negatives.sum(axis=0), negatives)
    return ratio(concordant, pairs)


def _concordant_pairs(segment: np.ndarray, score: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """The concordant pairs that each cell makes within its segment. Cells ascend by segment and then by score."""
    starts_level = np.ones(len(score), dtype=bool)
    starts_level[1:] = (segment[1:] != segment[:-1]) | (score[1:] != score[:-1])
    level = np.cumsum(starts_level) - 1

    positives_below = _below(level, is_positive)
    negatives_below = _below(level, ~is_positive)
    positives_through_segment = np.cumsum(np.bincount(segment, is_positive))
    negatives_of_segment = np.bincount(segment, ~is_positive)
    negatives_before_segment = np.cumsum(negatives_of_segment) - negatives_of_segment
    return np.where(
        is_positive,
        negatives_below - negatives_before_segment[segment],
        positives_through_segment[segment] - positives_below,
    )


def _below(level: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each cell, the counted cells at lower levels and half of those at its own."""
    at_level = np.bincount(level, counted)
    return (np.cumsum(at_level) - at_level / 2)[level]


def average_precision(positive: np.ndarray, scores: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The mean, over the positive rows, of the precision at each one's score. Of (rows,), as (replicates,)."""
    falling_thresholds = np.unique(-scores[positive])
    level = np.searchsorted(falling_thresholds, -scores)
    levels = len(falling_thresholds) + 1
    positives = blocks.tallies(level, levels, positive)
    retrieved = np.cumsum(blocks.tallies(level, levels), axis=1)
    precision = np.cumsum(positives, axis=1) / np.maximum(retrieved, 1)
    return ratio((precision * positives).sum(axis=1), positives.sum(axis=1))
