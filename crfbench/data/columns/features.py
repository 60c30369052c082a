"""How a column becomes features.

`choose_inputs` looks at the training data, and describes each usable column as an `Input` of the schema.
`encode` follows those descriptions, for the training data and for new data alike.
"""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import groupby
from unicodedata import normalize

import numpy as np
from scipy import sparse

from crfbench.data.relation import (
    Column,
    Relation,
    are_booleans,
    find_names,
    listing,
    numeric_value,
    parse_number,
)
from crfbench.errors import UserError
from crfbench.problem import Matrix, dense
from crfbench.schema import Input
from crfbench.support.limits import require_memory

_SPARSE_BELOW = 0.1
"""Features are stored by their share of non-zeros, so that every format of one file gives the same table."""

_VALUES_IN_CACHE = 1 << 17
_ADVICE = "Mend it, name it with --missing, or give the column to --ignore or --nominal."


def choose_inputs(relation: Relation, excluded: Collection[str]) -> tuple[tuple[Input, ...], list[str]]:
    """An `Input` for every column that can give features and is not `excluded`, with notes on the unusual ones."""
    inputs = []
    columns_by_note = defaultdict(list)
    for column in relation.columns:
        if column.name in excluded:
            continue
        relation.require_readable(column.name, _ADVICE)
        if column.name in relation.empty_columns:
            columns_by_note["Dropped as empty"].append(column.name)
        elif column.kind == "string":
            columns_by_note["Dropped as free text"].append(column.name)
        elif column.kind == "date":
            inputs.append(Input(name=column.name, kind="date"))
            columns_by_note["Read as dates, in seconds"].append(column.name)
        elif column.levels and not are_booleans(column.levels):
            inputs.append(_nominal_input(relation, column))
            columns_by_note["Read as nominal"].append(column.name)
        else:
            inputs.append(Input(name=column.name, unit=column.unit))
    notes = [f"{note}: {listing(names)}." for note, names in columns_by_note.items()]
    for chosen in inputs:
        notes += similar_levels_note(chosen.name, chosen.levels)
    return tuple(inputs), notes


def _nominal_input(relation: Relation, column: Column) -> Input:
    """Where some rows have no value, missing is one more level."""
    levels = column.levels
    if "" not in levels and np.isnan(relation.numbers(column.name)).any():
        levels = (*levels, "")
    return Input(name=column.name, kind="nominal", levels=levels)


def similar_levels_note(name: str, levels: Sequence[str]) -> list[str]:
    """A note on levels that may be one value typed in two ways. They stay apart, as `Aa` and `AA` must."""
    spellings = defaultdict(list)
    for level in levels:
        spellings[normalize("NFKC", level).casefold().rstrip(".")].append(level)
    for similar in spellings.values():
        if len(similar) > 1:
            return [f"In '{name}' these count as different values: {listing(similar)}."]
    return []


def encode(relation: Relation, inputs: Sequence[Input]) -> tuple[Matrix, list[str]]:
    """(rows, features), with notes. Columns are found by name, so the relation may hold them in any order."""
    pairs = zip(inputs, _find_columns(relation, inputs), strict=True)
    blocks: list[Matrix] = []
    notes = []
    for needs_conversion, run in groupby(pairs, lambda pair: _needs_conversion(*pair)):
        if not needs_conversion:
            blocks += _column_views(relation, [relation.positions[column.name] for _, column in run])
            continue
        for wanted, column in run:
            if wanted.kind != "nominal":
                blocks.append(_encode_number(relation, column.name, wanted)[:, None])
                continue
            codes, unseen = level_codes(relation, column.name, wanted.levels)
            blocks.append(_encode_nominal(column.name, codes, len(wanted.levels)))
            if unseen:
                notes.append(
                    f"Values of '{column.name}' that training never saw count as missing: {listing(unseen)}."
                )
    features = stack_columns(blocks) if blocks else np.empty((len(relation), 0))
    return features, notes


def _find_columns(relation: Relation, inputs: Sequence[Input]) -> list[Column]:
    """The relation's column for each input. One that is absent or empty is an error."""
    names = find_names([wanted.name for wanted in inputs], relation.positions)
    columns = []
    for wanted, name in zip(inputs, names, strict=True):
        if name is None:
            raise UserError(f"{relation.source} has no column '{wanted.name}', which the model needs.")
        may_be_empty = len(relation) == 1 or "" in wanted.levels or "NA" in wanted.levels
        if name in relation.empty_columns and not may_be_empty:
            raise UserError(f"The column '{name}' of {relation.source} is empty, and the model needs it.")
        columns.append(relation.column(name))
    return columns


def _needs_conversion(wanted: Input, column: Column) -> bool:
    """False where the stored values are the feature already."""
    if wanted.kind == "nominal" or column.fault or column.unit != wanted.unit:
        return True
    if (wanted.kind == "date") != (column.kind == "date"):
        return True
    # Levels such as no and yes are stored as 0 and 1 already. Any others must be turned into their numbers.
    return any(numeric_value(level) != code for code, level in enumerate(column.levels))


def _column_views(relation: Relation, positions: list[int]) -> Iterator[Matrix]:
    """These columns, in blocks. Dense ones are not copied."""
    if sparse.issparse(relation.values):
        yield relation.by_column[:, positions]
        return
    breaks = np.flatnonzero(np.diff(positions) != 1) + 1
    for adjoining in np.split(np.array(positions), breaks):
        yield relation.values[:, adjoining[0] : adjoining[-1] + 1]


def _encode_number(relation: Relation, name: str, wanted: Input) -> np.ndarray:
    """A number or a date, from a column that does not hold it in the form of training."""
    relation.require_readable(name)
    if wanted.kind == "number" and relation.column(name).kind == "date":
        relation = relation.with_nominal([name])  # A number can look like the date 20240131.
    if wanted.kind == "date":
        _refuse_unless_empty(relation, name, "a date")
    require_unit(relation, name, wanted.unit)
    return relation.as_numbers(name, "a number: the column was a number in training.")


def require_unit(relation: Relation, name: str, unit: str) -> None:
    """Refuse a column that is not in the `unit` of training.

    A bare number is taken to be in any unit but `%`, as a share may be out of 1 or out of 100.
    """
    found = relation.column(name).unit
    if found != unit and (found or unit == "%"):
        in_training = f"a number in the unit '{unit}'" if unit else "a number with no unit"
        _refuse_unless_empty(relation, name, in_training)


def _refuse_unless_empty(relation: Relation, name: str, in_training: str) -> None:
    if name not in relation.empty_columns:
        first_known = np.isnan(relation.numbers(name)).argmin()
        raise relation.cell_error(name, first_known, f"and was {in_training} in training.")


def level_codes(relation: Relation, name: str, levels: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's position among `levels` or -1, and the values that are not among them.

    A value matches a level by its text, or else by the number that both spell, as `2.0` matches `2`.
    """
    as_number = numeric_value if are_booleans(levels) else parse_number
    code_by_text = {level: code for code, level in enumerate(levels)}
    code_by_number = {as_number(level): code for level, code in code_by_text.items()}
    code_by_number.pop(None, None)
    missing_code = code_by_text.get("", -1)
    code_by_text.setdefault("NA", missing_code)

    values, value_of_row = relation.categories(name)
    codes = [code_by_text.get(value, code_by_number.get(as_number(value), -1)) for value in values]
    unseen = [value for value, code in zip(values, codes, strict=True) if code < 0 and value != "NA"]
    row_codes = np.array([*codes, missing_code])[value_of_row]
    if "NA" in levels:  # New rows may hold no other code like it, in which case NA was read as missing.
        row_codes[relation.text(name) == "NA"] = code_by_text["NA"]
    return row_codes, unseen


def _encode_nominal(name: str, codes: np.ndarray, levels: int) -> Matrix:
    """One feature of 0 and 1 for two levels, and one for each level if there are more."""
    is_missing = codes < 0
    if levels <= 2:
        return np.where(is_missing, np.nan, codes)[:, None]
    if is_missing.any():
        require_memory(
            32 * levels * int(is_missing.sum()), f"Encoding '{name}'", "Leave it out with --ignore."
        )
    return _one_hot_rows(levels)[codes]


@cache
def _one_hot_rows(levels: int) -> sparse.csr_array:
    """A row for each level, and a last row of NaN for a missing value."""
    return sparse.vstack([sparse.eye_array(levels), np.full((1, levels), np.nan)], format="csr")


def impute_zeros(features: Matrix) -> Matrix:
    """A float64 copy with 0 for NaN. Dense columns are centred first, so that 0 is their mean."""
    values = features.astype(np.float64)
    if sparse.issparse(values):
        np.nan_to_num(values.data, copy=False)
        return values
    missing = np.isnan(values)
    values[missing] = 0
    known_counts = len(values) - missing.sum(axis=0)
    values -= values.sum(axis=0) / np.maximum(1, known_counts)
    values[missing] = 0
    return values


def stack_columns(blocks: Sequence[Matrix]) -> Matrix:
    """The blocks side by side in one matrix, which is sparse if few of its values are not 0."""
    shape = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    if _has_fewer_nonzeros(blocks, _SPARSE_BELOW * math.prod(shape)):
        return sparse.hstack([sparse.csc_array(block) for block in blocks], format="csc").tocsr()
    return hstack_row_major([dense(block) for block in blocks])


def _has_fewer_nonzeros(blocks: Sequence[Matrix], limit: float) -> bool:
    """The count stops as soon as it reaches the limit."""
    count = 0
    for block in blocks:
        parts = block.T if isinstance(block, np.ndarray) else [block.data]
        for part in parts:
            count += int(np.count_nonzero(part))
            if count >= limit:
                return False
    return True


def hstack_row_major(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """`np.hstack` in C order. Turning columns into rows is quickest in slabs that fit the cache, on every core."""
    stacked = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)))
    step = max(512, _VALUES_IN_CACHE // max(1, stacked.shape[1]))

    def fill_slab(start: int) -> None:
        rows = slice(start, start + step)
        np.concatenate([block[rows] for block in blocks], axis=1, out=stacked[rows])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill_slab, range(0, len(stacked), step)))
    return stacked
