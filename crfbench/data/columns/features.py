"""From columns to features: deciding how each is read, and reading it so."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import groupby, islice
from unicodedata import normalize

import numpy as np
from scipy import sparse

from crfbench.data.relation import Column, Relation, are_truths, as_number, find_all, listing, meaning
from crfbench.errors import UserError
from crfbench.limits import require_memory
from crfbench.problem import Matrix, dense
from crfbench.schema import Input

SPARSE_BELOW = 0.1
"""Features are stored by their share of non-zeros, so that every form of one file gives the same table."""

_CACHED_VALUES = 1 << 17
_MEND_A_FEATURE = "Mend it, name it with --missing, or give the column to --ignore or --nominal."


def choose_inputs(relation: Relation, taken: Collection[str]) -> tuple[tuple[Input, ...], list[str]]:
    """Every column that can give features and is not `taken`, with notes on the others."""
    inputs, noted = [], defaultdict(list)
    for column in relation.columns:
        if column.name in taken:
            continue
        require_sound(relation, column.name, _MEND_A_FEATURE)
        if column.name in relation.empty:
            noted["Dropped as empty"].append(column.name)
        elif column.kind == "string":
            noted["Dropped as free text"].append(column.name)
        else:
            inputs.append(_input(relation, column))
            if inputs[-1].kind != "number":
                noted["Read as nominal" if column.levels else "Read as dates, in seconds"].append(column.name)
    notes = [f"{what}: {listing(names)}." for what, names in noted.items()]
    nominal = (column for column in inputs if column.levels)
    return tuple(inputs), notes + [note for column in nominal for note in twins(column.name, column.levels)]


def _input(relation: Relation, column: Column) -> Input:
    if column.kind == "date":
        return Input(name=column.name, kind="date")
    if not column.levels or are_truths(column.levels):
        return Input(name=column.name, unit=column.unit)
    has_gaps = "" not in column.levels and np.isnan(relation.numbers(column.name)).any()
    return Input(name=column.name, kind="nominal", levels=(*column.levels, "") if has_gaps else column.levels)


def twins(name: str, levels: Sequence[str]) -> list[str]:
    """A note on values that may be one value typed in two ways. They stay apart, as `Aa` and `AA` must."""
    alike = defaultdict(list)
    for level in levels:
        alike[normalize("NFKC", level).casefold().rstrip(".")].append(level)
    groups = (group for group in alike.values() if len(group) > 1)
    return [f"In '{name}' these count as different values: {listing(group)}." for group in islice(groups, 1)]


def require_sound(relation: Relation, name: str, mend: str = "Mend it, or name it with --missing.") -> None:
    if fault := relation.column(name).fault:
        raise relation.refusal(name, fault.row, f"{fault.reason}. {mend}")


def as_numbers(relation: Relation, name: str, expected: str, words: Sequence[str] = ()) -> np.ndarray:
    """A nominal value is what its level says, not its position: `{1,0}` is not reversed.

    `words` are a further spelling of 0 and 1, and `expected` says what a value should have been.
    """
    require_sound(relation, name)
    levels, values = relation.column(name).levels, relation.numbers(name)
    if not levels:
        return values
    meanings = [words.index(level) if level in words else meaning(level) for level in levels]
    codes = np.nan_to_num(values, nan=-1).astype(int)
    is_unread = [number is None and level != "NA" for number, level in zip(meanings, levels, strict=True)]
    if (wrong := np.array([*is_unread, False])[codes]).any():
        raise relation.refusal(name, int(wrong.argmax()), f"and must be {expected}")
    return np.array([*meanings, None], dtype=float)[codes]


def recode(relation: Relation, name: str, levels: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's position among `levels` or -1, and the values that are not among them."""
    found, codes = relation.categories(name)
    by_text = {level: place for place, level in enumerate(levels)}
    value = meaning if are_truths(levels) else as_number
    by_value = {value(level): place for level, place in by_text.items()} | {None: -1}
    gap = by_text.get("", -1)
    by_text.setdefault("NA", gap)
    places = [by_text.get(level, by_value.get(value(level), -1)) for level in found]
    unseen = [level for level, place in zip(found, places, strict=True) if place < 0 and level != "NA"]
    recoded = np.array([*places, gap])[codes]
    if "NA" in levels:  # These rows alone may not show that it is a code.
        recoded[relation.text(name) == "NA"] = by_text["NA"]
    return recoded, unseen


def encode(relation: Relation, inputs: Sequence[Input]) -> tuple[Matrix, list[str]]:
    """(rows, features), with notes. Columns are found by name, so the relation may hold them in any order."""
    names = _present(relation, inputs)
    blocks: list[Matrix] = []
    notes = []
    pairs = zip(inputs, names, strict=True)
    for ready, run in groupby(pairs, lambda pair: _is_ready(pair[0], relation.column(pair[1]))):
        if ready:
            blocks += _slices(relation, [relation.places[name] for _, name in run])
            continue
        for wanted, name in run:
            block, unseen = _converted(relation, name, wanted)
            blocks.append(block)
            if unseen:
                notes.append(
                    f"Values of '{name}' that training never saw count as missing: {listing(unseen)}."
                )
    return side_by_side(blocks) if blocks else np.empty((len(relation), 0)), notes


def _present(relation: Relation, inputs: Sequence[Input]) -> list[str]:
    names = []
    for column, name in zip(
        inputs, find_all([column.name for column in inputs], relation.places), strict=True
    ):
        if name is None:
            raise UserError(f"{relation.source} has no column '{column.name}', which the model needs.")
        may_be_empty = len(relation) == 1 or "" in column.levels or "NA" in column.levels
        if name in relation.empty and not may_be_empty:
            raise UserError(f"The column '{name}' of {relation.source} is empty, and the model needs it.")
        names.append(name)
    return names


def _is_ready(wanted: Input, column: Column) -> bool:
    """Whether the stored values are the feature already."""
    if wanted.kind == "nominal" or column.fault or (wanted.kind == "date") != (column.kind == "date"):
        return False
    return column.unit == wanted.unit and all(
        meaning(level) == code for code, level in enumerate(column.levels)
    )


def _slices(relation: Relation, places: list[int]) -> Iterator[Matrix]:
    """These columns, with no copy of those that are dense."""
    if sparse.issparse(relation.values):
        yield relation.by_column[:, places]
        return
    for run in np.split(np.array(places), np.flatnonzero(np.diff(places) != 1) + 1):
        yield relation.values[:, run[0] : run[-1] + 1]


def _converted(relation: Relation, name: str, wanted: Input) -> tuple[Matrix, list[str]]:
    if wanted.kind == "nominal":
        codes, unseen = recode(relation, name, wanted.levels)
        if (count := len(wanted.levels)) <= 2:
            return np.where(codes < 0, np.nan, codes)[:, None], unseen
        if gaps := int((codes < 0).sum()):
            require_memory(32 * count * gaps, f"Encoding '{name}'", "Leave it out with --ignore.")
        return _one_hot(count)[codes], unseen
    require_sound(relation, name)
    column = relation.column(name)
    if wanted.kind == "number" and column.kind == "date":  # A number can look like the date 20240131.
        return _converted(relation.with_nominal([name]), name, wanted)
    is_bare = not column.unit and wanted.unit != "%"  # A share may be out of 1 or out of 100.
    if name not in relation.empty and (wanted.kind == "date" or not (column.unit == wanted.unit or is_bare)):
        first = int(np.isnan(relation.numbers(name)).argmin())
        unit = f" in the unit '{wanted.unit}'" if wanted.unit else " with no unit" if column.unit else ""
        raise relation.refusal(name, first, f"and was a {wanted.kind}{unit} in training.")
    return as_numbers(relation, name, "a number: the column was a number in training.")[:, None], []


@cache
def _one_hot(levels: int) -> sparse.csr_array:
    """A row for each level, and a last one for a missing value, which is missing in every level's column."""
    return sparse.vstack([sparse.eye_array(levels), np.full((1, levels), np.nan)], format="csr")


def filled(features: Matrix) -> Matrix:
    """A float64 copy with 0 for NaN. Dense columns are centred first, so that 0 is their mean."""
    values = features.astype(np.float64)
    if sparse.issparse(values):
        np.nan_to_num(values.data, copy=False)
        return values
    values[missing := np.isnan(values)] = 0
    values -= values.sum(axis=0) / np.maximum(1, len(values) - missing.sum(axis=0))
    values[missing] = 0
    return values


def side_by_side(blocks: Sequence[Matrix]) -> Matrix:
    """One matrix, stored as its share of non-zeros calls for."""
    shape = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    if _are_sparse(blocks, SPARSE_BELOW * math.prod(shape)):
        return sparse.hstack([sparse.csc_array(block) for block in blocks], format="csc").tocsr()
    return joined_rows([dense(block) for block in blocks])


def joined_rows(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """`np.hstack` in C order. Turning columns into rows is quickest in slabs that fit the cache, on every core."""
    joined = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)))
    step = max(512, _CACHED_VALUES // max(1, joined.shape[1]))

    def fill(row: int) -> None:
        np.concatenate([block[row : row + step] for block in blocks], axis=1, out=joined[row : row + step])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, range(0, len(joined), step)))
    return joined


def _are_sparse(blocks: Sequence[Matrix], most: float) -> bool:
    count = 0
    for block in blocks:
        for part in block.T if isinstance(block, np.ndarray) else [block.data]:
            if (count := count + int(np.count_nonzero(part))) >= most:
                return False
    return True
