"""What a model remembers of its training data: which rows it learned from, and how far their values went.

It keeps hashes and rough ranges, never values. Where rows differ from each other, an equal hash marks a training row.
Where rows recur by chance it proves nothing, and the data as a whole must first prove to be the training data, a
little changed.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from crfbench.baselines.copies import find_copies, row_digests, whole_row_digests
from crfbench.data.columns.groups import text_digests
from crfbench.data.relation import listing
from crfbench.problem import NO_GROUP, Dataset, Graph, Matrix, Table, dense, hash_arrays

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
        distinct = np.unique(digests)
        if len(distinct) >= _DISTINCT * originals:
            memory[way] = distinct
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


def _rows_of_training_groups(data: Dataset, memory: Memory) -> np.ndarray:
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
    found = _occurrences(patterns, among=np.sort(inputs))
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
    allowed = _occurrences(ordered, among=wanted)
    marks = np.empty(len(digests), dtype=bool)
    marks[order] = earlier_occurrences < allowed
    return marks


def _occurrences(digests: np.ndarray, among: np.ndarray) -> np.ndarray:
    """How often each digest stands in `among`, which must be sorted."""
    return np.searchsorted(among, digests, "right") - np.searchsorted(among, digests, "left")


def _digests(data: Dataset, way: str) -> np.ndarray:
    if way == "digests of features without time":
        # In single precision, so that a row is still known after a program has saved it so.
        return row_digests(_features_without_time(data).astype(np.float32))
    if way == "digests of features":
        return row_digests(data.features)
    return whole_row_digests(data.features, data.targets)


def _features_without_time(data: Dataset) -> Matrix:
    return data.features_without_time if isinstance(data, Table) else data.features


def remember_ranges(data: Dataset, train: np.ndarray) -> dict[str, np.ndarray]:
    """Each column's range. Of a graph, only whether its edges have weights."""
    if not isinstance(data, Table):
        return {"weighted": np.array([_is_weighted(data)])}
    low, high = _rough_range(data.features[train])
    least, most = _rough_range(data.targets[train])
    return {"low": low, "high": high, "target_low": least, "target_high": most}


def beyond_training(data: Dataset, memory: Memory) -> tuple[str, ...]:
    if not isinstance(data, Table):
        had = memory.get("weighted")  # 0.2 kept none
        if had is None or not data.adjacency.nnz or had.item() == _is_weighted(data):
            return ()
        then, now = ("weights", "none") if had.item() else ("no weights", "some")
        return (f"The edges in training had {then}, and these have {now}, so distrust the predictions.",)
    features = _far_outside(data.features, data.feature_names, memory["low"], memory["high"])
    notes = []
    if features:
        notes.append(
            f"Far outside the range that training saw: {features}. "
            "Training could not test the model there, so distrust those rows' predictions and intervals."
        )
    bounds = [memory[name] for name in ("target_low", "target_high") if name in memory]  # 0.1 kept none
    if bounds and (targets := _far_outside(data.targets, data.target_names, *bounds)):
        notes.append(
            f"Some values of {targets} are far outside the range that training saw. "
            "If they stand for unknown, name them with --missing."
        )
    return tuple(notes)


def _is_weighted(graph: Graph) -> bool:
    return bool((graph.adjacency.data != 1).any())


def _far_outside(values: Matrix, names: Sequence[str], low: np.ndarray, high: np.ndarray) -> str:
    (least, most), margin = _range(values), (high - low) / 2
    outside = np.flatnonzero((margin > 0) & ((least < low - margin) | (most > high + margin)))
    return listing([names[place] for place in outside.tolist()]) if outside.size else ""


def _rough_range(values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Rounded outwards to one or two digits of its length, since the exact ends are cells of the data."""
    low, high = _range(values)
    length = np.where(high > low, high - low, 1.0)
    unit = 10 ** np.floor(np.log10(length / 2))
    rough_low = np.floor(low / unit) * unit
    rough_high = np.ceil(high / unit) * unit
    return rough_low, np.where(high > low, rough_high, rough_low)


def _range(values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(values, np.ndarray):
        return np.fmin.reduce(values), np.fmax.reduce(values)
    return dense(values.nanmin(axis=0)), dense(values.nanmax(axis=0))


def unscored_rows(
    data: Dataset, split_name: str, memory: Memory, seen: np.ndarray, is_own_data: bool
) -> tuple[np.ndarray, list[str]]:
    """The rows that would not be a fair test, with notes on those that a user might expect to be scored."""
    every_row = np.arange(data.features.shape[0])
    notes = []
    of_known_groups = np.setdiff1d(_rows_of_training_groups(data, memory), seen)
    unscored = np.union1d(seen, of_known_groups)
    if is_own_data:
        # Its own test rows are fair, and so may be those that have been labelled since.
        labelled_then = memory.get("labelled", every_row)
        unscored = np.setdiff1d(np.union1d(unscored, labelled_then), memory["test"])
        labelled_since = len(np.setdiff1d(data.labelled, np.union1d(unscored, memory["test"])))
        if labelled_since:
            notes.append(f"Rows that have been labelled since training: {labelled_since:,}.")
    else:
        if len(seen):
            notes.append(f"{len(seen):,} of these rows are training rows, and are not scored.")
        if len(of_known_groups):
            notes.append(
                f"{len(of_known_groups):,} more share their '{data.schema.group}' with a training row, and are not "
                "scored. If the same ids mean something else here, give --group none."
            )
    was_split_otherwise = is_own_data and split_name in ("kfold", "random", "time")
    if data.held_out and not was_split_otherwise:
        unscored = np.union1d(unscored, np.setdiff1d(every_row, data.given[0].test))
    return unscored, notes
