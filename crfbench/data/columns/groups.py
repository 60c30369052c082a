"""Which rows of a user's table belong together: those of one patient or customer, and copies of a row."""

import re
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from crfbench.baselines.columns import varying
from crfbench.baselines.copies import find_copies, merged_groups
from crfbench.data.relation import Relation, has_fractions
from crfbench.problem import NO_GROUP, Groups, Matrix

_SUBJECTS = (
    "patient|subject|subj|participant|person|individual|respondent|user|customer|client|student|speaker|session"
    "|account|household|family|device"
)
_GROUP_NAME = re.compile(
    rf"(?i:(.+[ _.-])?(id|[cpsu]id|uuid|guid|mrn)|id[ _.-].+"
    rf"|({_SUBJECTS})[ _.-]?(id|no|nr|nbr|num|number|code|key|name|#)?)"
    r"|.*[a-z]I[dD]"
)
FLOAT_EXACT_BELOW = 2**53
"""Larger ids can differ and still be one float."""
_MIN_GROUPS = 15
_MIN_TELLING_GROUPS = 5
"""This many groups of an id are enough, whatever their size, if each has one value of a target."""
_CLUSTERED = 0.2
"""The most of a feature's variance that lies within groups whose rows are near copies."""
_COLUMNS_TO_CHECK = 50
_MAX_GROUP_SHARE = 0.1
"""The largest share of the rows that the group of a typical row may hold."""


def detect_group_column(relation: Relation, id_column: str | None, targets: Sequence[str]) -> str | None:
    """Of the columns that name who or what the rows are of, the one with the most groups.

    That shows in a column's name, or else in text whose groups are near copies with one value of a target.
    """
    target_set = set(targets)
    columns = [name for name in relation.names if name not in target_set]
    ids = [name for name in columns if name == id_column or _GROUP_NAME.fullmatch(name)]
    counts = {}
    for name in ids:
        sizes = _group_sizes(relation, name)
        if _are_many_and_small(sizes) or (
            len(sizes) >= _MIN_TELLING_GROUPS and determines_a_target(relation, name, targets)
        ):
            counts[name] = len(sizes)
    if not counts:
        texts = [name for name in columns if len(relation.column(name).levels) >= _MIN_GROUPS]
        counts = {
            name: len(relation.column(name).levels)
            for name in texts[:_COLUMNS_TO_CHECK]
            if _holds_near_copies(relation, name, columns, targets)
        }
    return max(counts, key=counts.__getitem__, default=None)


def _group_sizes(relation: Relation, name: str) -> np.ndarray:
    """The rows in each of a column's groups. It has none if no value repeats, or if it holds measurements."""
    values = relation.numbers(name)
    if relation.column(name).kind == "date" or has_fractions(values):
        return np.empty(0, int)
    _, sizes = np.unique(_codes_of_column(relation, name)[~np.isnan(values)], return_counts=True)
    return sizes if (sizes > 1).any() else sizes[:0]


def _are_many_and_small(sizes: np.ndarray) -> bool:
    return len(sizes) >= _MIN_GROUPS and bool(
        np.median(np.repeat(sizes, sizes)) <= _MAX_GROUP_SHARE * sizes.sum()
    )


def _holds_near_copies(relation: Relation, name: str, columns: Sequence[str], targets: Sequence[str]) -> bool:
    """Whether each group has one value of a target, and most measurements hardly vary within one."""
    sizes = _group_sizes(relation, name)
    has_enough_repeats = sizes.sum() >= 1.5 * len(sizes)
    if not (
        _are_many_and_small(sizes) and has_enough_repeats and determines_a_target(relation, name, targets)
    ):
        return False
    codes = _codes_of_column(relation, name)
    numeric = [column for column in columns if relation.column(column).kind == "numeric"]
    shares = [
        _variance_share_within(codes, relation.numbers(column)) for column in numeric[:_COLUMNS_TO_CHECK]
    ]
    return bool(shares and np.median(shares) <= _CLUSTERED)


def _variance_share_within(groups: np.ndarray, values: np.ndarray) -> float:
    """The variance within groups over the whole variance, which is about 1 for groups drawn at random."""
    is_known = ~np.isnan(values)
    _, groups, sizes = np.unique(groups[is_known], return_inverse=True, return_counts=True)
    values = values[is_known]
    degrees_of_freedom = len(values) - len(sizes)
    if not degrees_of_freedom or not values.var():
        return 1.0
    deviations = values - (np.bincount(groups, values) / sizes)[groups]
    return float(deviations @ deviations / degrees_of_freedom / values.var())


def determines_a_target(relation: Relation, name: str, targets: Sequence[str]) -> bool:
    """Whether some target differs between the column's groups, and never within one."""
    if not targets:
        return False
    values = np.column_stack([relation.numbers(target) for target in targets])
    return _groups_determine_a_target(_codes_of_column(relation, name), values)


def group_keys(relation: Relation, name: str) -> np.ndarray:
    return text_digests(relation.text(name))


def text_digests(texts: np.ndarray) -> np.ndarray:
    """A hash of each id, which is the same in any file. A blank is NO_GROUP."""
    words = texts.tolist()
    digests = {word: _digest(word) for word in set(words)}
    return np.array([digests[word] for word in words], dtype=np.uint64)


def _digest(word: str) -> int:
    if not word:
        return NO_GROUP
    return int.from_bytes(blake2b(word.removesuffix(".0").encode(), digest_size=8).digest())


def find_groups(
    features: Matrix, targets: np.ndarray, keys: np.ndarray | None, column: str | None, *, is_explicit: bool
) -> tuple[Groups, list[str]]:
    """The groups that the `keys` of a `column` and the copies of rows make between them, with notes.

    Args:
        features: without the time, so that a row which was logged twice is a copy.
        is_explicit: whether the user named the column. Its groups are then strict.
    """
    copies = find_copies(features, targets)
    notes = []
    if copies.same_inputs is not None:
        count = len(targets) - len(np.unique(copies.same_inputs))
        notes.append(f"{count:,} rows are copies of others, and a split keeps them together.")
    if keys is None:
        return Groups(copies.same_inputs, copies.same_answers), notes

    codes = _codes_of_keys(keys)
    notes.insert(0, f"Groups: the {len(np.unique(codes)):,} values of '{column}'.")
    together = merged_groups(codes, copies.same_inputs)
    if is_explicit or _groups_determine_a_target(codes, targets):
        return Groups(together, merged_groups(codes, copies.same_answers), keys), notes
    return Groups(together, copies.same_answers), notes


def _codes_of_column(relation: Relation, name: str) -> np.ndarray:
    """Each row's group. A row with no value is a group of its own."""
    values = relation.numbers(name)
    if (np.abs(values) >= FLOAT_EXACT_BELOW).any():
        return _codes_of_keys(group_keys(relation, name))
    _, codes = np.unique(values, return_inverse=True, equal_nan=False)
    return codes


def _codes_of_keys(keys: np.ndarray) -> np.ndarray:
    """Each row's group, as the first row that has its key. A row with a blank is a group of its own."""
    _, first_rows, group_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == NO_GROUP, np.arange(len(keys)), first_rows[group_of_row])


def _groups_determine_a_target(groups: np.ndarray, targets: np.ndarray) -> bool:
    """Whether some target differs between the groups that have several rows, and never within one."""
    rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if not len(rows):
        return False
    rows = rows[np.argsort(groups[rows])]
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
    values = targets[rows]
    highest = np.fmax.reduceat(values, starts)
    lowest = np.fmin.reduceat(values, starts)
    known_counts = np.add.reduceat(~np.isnan(values), starts, dtype=int)
    differs_within = (highest > lowest).any(axis=0)
    differs_between = varying(np.where(known_counts > 1, highest, np.nan))
    return bool((differs_between & ~differs_within).any())
