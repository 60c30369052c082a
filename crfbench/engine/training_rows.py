"""How a saved model knows its training rows in other data, so that `eval` never scores them.

It keeps hashes, never values. Where rows differ from each other, an equal hash marks a training row. Where rows
recur by chance it proves nothing, and the data as a whole must first prove to be the training data, a little changed.
"""

from collections.abc import Mapping

import numpy as np

from crfbench.baselines.copies import find_copies, row_digests
from crfbench.data.columns.groups import text_digests
from crfbench.problem import NO_GROUP, Dataset, Matrix, Table, hash_arrays

Memory = Mapping[str, np.ndarray]

_DISTINCT = 0.95
_WAYS_TO_HASH = ("digests of features without time", "digests of features", "digests")
"""The narrowest first, since that also knows a training row whose date or targets have been corrected."""
_FAR_FEWER = 0.1
_ENOUGH_TO_TELL = 5


def remember_rows(data: Dataset, learned_from: np.ndarray) -> dict[str, np.ndarray]:
    inputs = row_digests(data.features)
    patterns, counts = np.unique(inputs, return_counts=True)
    memory = {
        "patterns": patterns,
        "pattern counts": counts.astype(np.int32),
        "sequence": _sequence_digest(inputs),
    }
    copies = find_copies(_features_without_time(data)[learned_from], data.targets[learned_from]).same_answers
    originals = len(learned_from) if copies is None else len(np.unique(copies))
    for way in _WAYS_TO_HASH:
        digests = np.sort(_digests(data, way)[learned_from])
        if len(np.unique(digests)) >= _DISTINCT * originals:
            memory[way] = np.unique(digests)
            break
    else:
        memory["recurring digests"] = digests
    if data.ids is not None:
        memory["ids"] = np.setdiff1d(text_digests(data.ids[learned_from]), np.uint64(NO_GROUP))
    if data.groups.strict_keys is not None:
        memory["groups"] = np.setdiff1d(data.groups.strict_keys[learned_from], np.uint64(NO_GROUP))
    return memory


def is_complete(memory: Memory) -> bool:
    """A model of 0.3.0 or earlier kept only the digests of a table whose rows all differ."""
    return "patterns" in memory


def training_rows(data: Dataset, memory: Memory) -> np.ndarray:
    """The rows of other data that the model learned from."""
    is_seen = np.zeros(data.features.shape[0], dtype=bool)
    for way in memory.keys() & _WAYS_TO_HASH:
        is_seen |= np.isin(_digests(data, way), memory[way])
    if not is_complete(memory):
        return np.flatnonzero(is_seen)

    inputs = row_digests(data.features)
    start = _start_of_training_data(inputs, memory)
    if start is not None:
        is_seen[start + np.union1d(memory["train"], memory["validation"])] = True
    elif _is_training_data_edited(inputs, memory):
        if data.ids is not None and "ids" in memory:
            is_seen |= np.isin(text_digests(data.ids), memory["ids"])
        elif "recurring digests" in memory:
            is_seen |= _first_occurrences(_digests(data, "digests"), memory["recurring digests"])
    return np.flatnonzero(is_seen)


def rows_of_training_groups(data: Dataset, memory: Memory) -> np.ndarray:
    """The rows whose group the model learned from, where that gives their targets away."""
    if "groups" not in memory or data.groups.strict_keys is None:
        return np.empty(0, int)
    return np.flatnonzero(np.isin(data.groups.strict_keys, memory["groups"]))


def _start_of_training_data(inputs: np.ndarray, memory: Memory) -> int | None:
    """Where the training data starts, if it is here whole with any new rows all after it or all before."""
    count = int(memory["pattern counts"].sum())
    for start in (0, len(inputs) - count) if len(inputs) >= count else ():
        if np.array_equal(_sequence_digest(inputs[start : start + count]), memory["sequence"]):
            return start
    return None


def _sequence_digest(inputs: np.ndarray) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(hash_arrays(inputs)), np.uint8)


def _is_training_data_edited(inputs: np.ndarray, memory: Memory) -> bool:
    """Whether far fewer of the training data's rows are lacking here than in a fresh sample of this size."""
    patterns, counts = memory["patterns"], memory["pattern counts"]
    ordered = np.sort(inputs)
    found = np.searchsorted(ordered, patterns, "right") - np.searchsorted(ordered, patterns, "left")
    lacking = np.maximum(counts - found, 0).sum()
    fresh = np.random.default_rng(0).multinomial(found.sum(), counts / counts.sum())
    lacking_by_chance = np.maximum(counts - fresh, 0).sum()
    if lacking_by_chance < _ENOUGH_TO_TELL:
        return not lacking and len(inputs) <= counts.sum() + _ENOUGH_TO_TELL
    return lacking <= _FAR_FEWER * lacking_by_chance


def _first_occurrences(digests: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Marks each digest as often as it stands among the sorted `wanted`."""
    order = np.argsort(digests, kind="stable")
    ordered = digests[order]
    earlier_occurrences = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
    allowed = np.searchsorted(wanted, ordered, "right") - np.searchsorted(wanted, ordered, "left")
    marks = np.empty(len(digests), dtype=bool)
    marks[order] = earlier_occurrences < allowed
    return marks


def _digests(data: Dataset, way: str) -> np.ndarray:
    if way == "digests of features without time":
        return row_digests(_features_without_time(data))
    if way == "digests of features":
        return row_digests(data.features)
    return row_digests(data.features) + row_digests(data.targets, data.features.shape[1])


def _features_without_time(data: Dataset) -> Matrix:
    return data.features_without_time if isinstance(data, Table) else data.features
