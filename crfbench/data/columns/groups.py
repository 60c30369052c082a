"""Which rows of a user's table belong together: those of one patient or customer, and copies of a row."""

import re
from collections.abc import Collection, Sequence
from hashlib import blake2b

import numpy as np

from crfbench.baselines.columns import varying
from crfbench.baselines.copies import find_copies, merged_groups
from crfbench.data.relation import Relation
from crfbench.problem import NO_GROUP, Groups, Matrix

_SUBJECTS = (
    "patient|subject|participant|person|individual|respondent|user|customer|client|student|speaker|session"
)
_ID_NAME = re.compile(
    rf"(?i:(.+[ _.-])?(id|uu?id|guid)|id[ _.-].+|({_SUBJECTS})[ _.-]?(id|no|nr|nbr|num|number|code|key|name|#)?)"
    r"|.*[a-z]I[dD]"
)
EXACT_BELOW = 2**53
"""Longer ids can differ and still be one float."""
_MANY_GROUPS = 15
_SMALL_GROUP = 0.1
"""The largest share of the rows that the group of a typical row holds."""


def repeating_id(relation: Relation, id: str | None, targets: Collection[str]) -> str | None:
    """Of the columns that are or are named as ids, and that repeat in many small groups, the one with most."""
    named = [name for name in relation.names if name == id or _ID_NAME.fullmatch(name)]
    counts = {name: _count_small_groups(relation, name) for name in named if name not in targets}
    best = max(counts, key=counts.__getitem__, default=None)
    return best if best and counts[best] >= _MANY_GROUPS else None


def _count_small_groups(relation: Relation, name: str) -> int:
    """The number of a column's groups. It is 0 if none repeats, if they are large, or if it holds measurements."""
    values = relation.numbers(name)
    if relation.column(name).kind == "date" or (np.floor(values) < values).any():
        return 0
    sizes = np.unique(_column_codes(relation, name)[~np.isnan(values)], return_counts=True)[1]
    if len(sizes) == sizes.sum():
        return 0
    typical_size = np.median(np.repeat(sizes, sizes))
    return len(sizes) if typical_size <= _SMALL_GROUP * len(relation) else 0


def decides_a_target(relation: Relation, name: str, targets: Sequence[str]) -> bool:
    """Whether some target differs between the column's groups, and never within one."""
    values = np.column_stack([relation.numbers(target) for target in targets])
    return _decide_a_target(_column_codes(relation, name), values)


def _column_codes(relation: Relation, name: str) -> np.ndarray:
    values = relation.numbers(name)
    if (np.abs(values) >= EXACT_BELOW).any():
        return _codes(group_keys(relation, name))
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def group_keys(relation: Relation, name: str) -> np.ndarray:
    return text_digests(relation.text(name))


def text_digests(texts: np.ndarray) -> np.ndarray:
    """A hash of each id, which is the same in any file. A blank is NO_GROUP."""
    words = texts.tolist()
    keys = {word: _key(word) for word in set(words)}
    return np.array([keys[word] for word in words], dtype=np.uint64)


def _key(word: str) -> int:
    if not word:
        return NO_GROUP
    return int.from_bytes(blake2b(word.removesuffix(".0").encode(), digest_size=8).digest())


def find_groups(
    features: Matrix, targets: np.ndarray, keys: np.ndarray | None, column: str | None, *, asked: bool
) -> tuple[Groups, list[str]]:
    """The groups that the `keys` of a `column` and the copies make between them, with notes.

    Args:
        features: without the time, so that a row which was logged twice is a copy.
        asked: whether the user named the column.
    """
    copies, notes = find_copies(features, targets), []
    if copies.same_inputs is not None:
        count = len(targets) - len(np.unique(copies.same_inputs))
        notes.append(f"{count:,} rows are copies of others, and a split keeps them together.")
    if keys is None:
        return Groups(copies.same_inputs, copies.same_answers), notes

    codes = _codes(keys)
    notes.insert(0, f"Groups: the {len(np.unique(codes)):,} values of '{column}'.")
    together = merged_groups(codes, copies.same_inputs)
    if asked or _decide_a_target(codes, targets):
        return Groups(together, merged_groups(codes, copies.same_answers), keys), notes
    return Groups(together, copies.same_answers), notes


def _codes(keys: np.ndarray) -> np.ndarray:
    """A row with a blank is a group of its own."""
    _, first_rows, group_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == NO_GROUP, np.arange(len(keys)), first_rows[group_of_row])


def _decide_a_target(groups: np.ndarray, targets: np.ndarray) -> bool:
    """Whether some target differs between the groups that have several rows, and never within one."""
    rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if not len(rows):
        return False
    rows = rows[np.argsort(groups[rows])]
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
    values = targets[rows]
    differs_within = np.fmax.reduceat(values, starts) > np.fmin.reduceat(values, starts)
    is_repeated = np.add.reduceat(~np.isnan(values), starts, dtype=int) > 1
    among_repeated = np.where(is_repeated, np.fmax.reduceat(values, starts), np.nan)
    return bool((varying(among_repeated) & ~differs_within.any(axis=0)).any())
