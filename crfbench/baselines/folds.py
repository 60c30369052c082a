"""Folds of a table's rows, for scoring, tuning and stacking alike. All of them keep to a `Dependence`."""

from typing import NamedTuple

import numpy as np

from crfbench.problem import NO_TIME, Dependence


class Fold(NamedTuple):
    """Row numbers."""

    train: np.ndarray
    test: np.ndarray


def make_folds(
    targets: np.ndarray, count: int, seed: int, *, stratify: bool, dependence: Dependence
) -> list[Fold]:
    """Expanding windows where the rows have times, and else shuffled folds of whole groups.

    Rows with no known target enter none. Too few rows, times or groups for `count` folds give fewer, or none.
    """
    rows = np.flatnonzero(~np.isnan(targets).all(axis=1))
    if dependence.steps is not None:
        folds = _windows(rows, count, dependence.steps, dependence.gap)
        folds = [without_seen_groups(fold, dependence.groups) for fold in folds]
    else:
        rows = np.random.default_rng(seed).permutation(rows)
        positive = targets[rows] == 1 if stratify else None
        fold_of_row = _assign_groups(_groups_of(rows, dependence.groups), count, positive)
        folds = [
            Fold(np.sort(rows[fold_of_row != fold]), np.sort(rows[fold_of_row == fold]))
            for fold in range(count)
        ]
    return [fold for fold in folds if len(fold.train) and len(fold.test)]


def inner_folds(
    targets: np.ndarray, count: int, seed: int, *, stratify: bool, dependence: Dependence
) -> list[Fold]:
    """`make_folds` for a model's own training rows, which may be too few to divide by time or by group."""
    for looser in _loosened(dependence):
        if folds := make_folds(targets, count, seed, stratify=stratify, dependence=looser):
            return folds
    return []


def hold_out(rows: np.ndarray, train_rows: int, seed: int, dependence: Dependence) -> Fold:
    """About `train_rows` to learn from, the earliest or else whole groups at random, and the rest to test."""
    if dependence.steps is not None:
        rows = _in_time_order(rows, dependence.steps)
        _, later = _cut(rows, dependence.steps[rows], [train_rows])
        fold = Fold(_before(later, rows, dependence.steps, dependence.gap), later)
        return without_seen_groups(fold, dependence.groups)
    rows = np.random.default_rng(seed).permutation(rows)
    groups = _groups_of(rows, dependence.groups)
    order = np.argsort(groups, kind="stable")
    return Fold(*_cut(rows[order], groups[order], [train_rows]))


def inner_hold_out(count: int, train_rows: int, seed: int, dependence: Dependence) -> Fold:
    """`hold_out` for a model's own `count` training rows, which may be too few to divide by time or by group."""
    for looser in _loosened(dependence):
        fold = hold_out(np.arange(count), train_rows, seed, looser)
        if len(fold.train) and len(fold.test):
            break
    return fold


def without_seen_groups(fold: Fold, groups: np.ndarray | None) -> Fold:
    """The fold less each test row that shares its group with a training row."""
    if groups is None:
        return fold
    return Fold(fold.train, fold.test[~np.isin(groups[fold.test], groups[fold.train])])


def _loosened(dependence: Dependence) -> list[Dependence]:
    """The dependence, and then less and less of it. Rows of one time, or of one group, are all alike in that."""
    groups, steps = dependence.groups, dependence.steps
    return [dependence, Dependence(groups, steps), Dependence(groups), Dependence(steps=steps), Dependence()]


def _windows(rows: np.ndarray, count: int, steps: np.ndarray, gap: int) -> list[Fold]:
    """Each block of time but the first is tested, after training on the rows before it."""
    rows = _in_time_order(rows, steps)
    sizes = [len(block) for block in np.array_split(rows, count + 1)]
    blocks = _cut(rows, steps[rows], np.cumsum(sizes[:-1]).tolist())
    return [Fold(_before(block, rows, steps, gap), block) for block in blocks[1:]]


def _in_time_order(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    timed = rows[steps[rows] != NO_TIME]
    return timed[np.argsort(steps[timed], kind="stable")]


def _before(block: np.ndarray, rows: np.ndarray, steps: np.ndarray, gap: int) -> np.ndarray:
    """The rows that lie more than `gap` steps before the block."""
    if not len(block):
        return rows
    start = int(steps[block[0]])
    return rows[steps[rows] < start - min(gap, start)]


def _cut(rows: np.ndarray, keys: np.ndarray, places: list[int]) -> list[np.ndarray]:
    """The rows, cut as near each of `places` as can be without parting equal `keys`, which ascend.

    No two cuts fall together while there is another place for one.
    """
    boundaries = np.flatnonzero(np.diff(keys)) + 1
    cuts = []
    first_free = 0
    for number, place in enumerate(places, start=1):
        last_free = max(first_free, len(boundaries) - 1 - (len(places) - number))
        free = boundaries[first_free : last_free + 1]
        if not len(free):
            cuts.append(len(rows))
            continue
        nearest = int(np.abs(free - place).argmin())
        cuts.append(int(free[nearest]))
        first_free += nearest + 1
    return np.split(rows, cuts)


def _groups_of(rows: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Each row's group, numbered in the order in which the groups first appear among `rows`."""
    if groups is None:
        return np.arange(len(rows))
    _, first_rows, codes = np.unique(groups[rows], return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[codes]


def _assign_groups(groups: np.ndarray, count: int, positive: np.ndarray | None) -> np.ndarray:
    """Each row's fold. Groups go round the folds, the largest first, or are stratified by their `positive` labels."""
    sizes = np.bincount(groups)
    if positive is None:
        rank_by_size = np.argsort(-sizes, kind="stable").argsort()
        return (rank_by_size % count)[groups]
    has_label = np.zeros((len(sizes), positive.shape[1]), dtype=bool)
    rows, labels = np.nonzero(positive)
    has_label[groups[rows], labels] = True
    return _stratified(has_label, count)[groups]


def _stratified(positive: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold, by iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011).

    The label with the fewest rows left assigns them to the folds that have least of it. A last label,
    which every row has, assigns the rows that remain and so evens the sizes.
    """
    positive = np.column_stack([positive, np.ones(len(positive), dtype=bool)])
    by_label_set = np.lexsort(positive.T)  # so that equal label sets are assigned one after another
    fold_of_row = np.full(len(positive), -1)
    in_fold = np.zeros((count, positive.shape[1]), dtype=int)
    unassigned = positive.sum(axis=0)
    while unassigned.any():
        label = np.where(unassigned > 0, unassigned, np.inf).argmin()
        rows = by_label_set[positive[by_label_set, label] & (fold_of_row[by_label_set] < 0)]
        fold_of_row[rows] = _fill_emptiest_folds(len(rows), in_fold[:, label], sizes=in_fold[:, -1])
        np.add.at(in_fold, fold_of_row[rows], positive[rows])
        unassigned -= positive[rows].sum(axis=0)
    return fold_of_row


def _fill_emptiest_folds(rows: int, in_fold: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Folds for `rows` rows: each goes to a fold that holds fewest so far, the smallest fold first."""
    by_size = np.argsort(sizes, kind="stable")
    levels = np.arange(in_fold.min(), in_fold.max() + rows // len(in_fold) + 1)
    _, places = np.nonzero(levels[:, None] >= in_fold[by_size])
    return by_size[places[:rows]]
