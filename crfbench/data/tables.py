"""From a relation to a table: what its targets mean, and which task they make."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from crfbench.data.features import as_numbers, choose_inputs, encode, joined_rows
from crfbench.data.relation import TRUTH_WORDS, Relation, are_truths, as_number, meaning
from crfbench.data.selection import find, find_all, require
from crfbench.errors import UserError
from crfbench.limits import MAX_OUTPUTS, require_memory, require_within
from crfbench.problem import Table
from crfbench.schema import Schema
from crfbench.spec import TaskName

_A_TARGET = "a number, true or false, or yes or no."
_CLASSES = "To predict classes, give --edges FILE, or --knn 10 to join similar rows."


def make_table(
    relation: Relation,
    name: str,
    targets: Sequence[str],
    *,
    ignore: Collection[str] = (),
    time: str | None = None,
) -> Table:
    """The task is multilabel if every known target is 0 or 1, and else regression.

    Columns keep the file's order. `time` names the column of timestamps, which is not a feature.
    """
    chosen = {require(target, relation.places, relation.source) for target in targets}
    if not chosen:
        raise UserError(f"Nothing says which columns of {relation.source} to predict. Give --target.")
    require_within(MAX_OUTPUTS, len(chosen), "targets", relation.source, "Choose fewer with --target.")
    require_rows(relation)
    inputs, notes = choose_inputs(relation, {*chosen, *ignore, *([time] if time else [])})
    if not inputs:
        raise UserError(f"{relation.source} has no numeric, nominal or date column left as a feature.")
    outputs = sorted(chosen, key=relation.places.__getitem__)
    schema = Schema(
        task="regression",
        width=sum(len(column.features) for column in inputs),
        inputs=inputs,
        targets=tuple(outputs),
        words={target: pair for target in outputs if (pair := _words(relation, target))},
        time=time,
    )
    table = replace(read_table(relation, name, schema), notes=tuple(notes))
    return table if _not_binary(table.targets).any() else for_task(table, "multilabel")


def read_table(relation: Relation, name: str, schema: Schema) -> Table:
    """The table that `schema` describes. A target that the relation lacks is unknown."""
    require_rows(relation)
    features, notes = encode(relation, schema.inputs)
    require_memory(8 * len(relation) * len(schema.targets), f"Reading the targets of {relation.source}")
    columns = zip(schema.targets, find_all(schema.targets, relation.places), strict=True)
    targets = joined_rows([_target(relation, target, name, schema)[:, None] for target, name in columns])
    times = None
    if time := schema.time and find(schema.time, relation.places):
        times = as_numbers(
            relation, time, "a number or a date such as 2024-01-31 to serve as the time."
        ).copy()
    return Table(
        name,
        schema.task,
        features,
        targets,
        schema.features,
        schema.targets,
        times=times,
        notes=tuple(notes),
        schema=schema,
    )


def require_rows(relation: Relation) -> None:
    if not len(relation):
        raise UserError(f"{relation.source} has no rows.")


def for_task(table: Table, task: TaskName) -> Table:
    if task == "multilabel" and (wrong := np.argwhere(_not_binary(table.targets))).size:
        row, column = wrong[0]
        raise UserError(
            f"The multilabel task needs labels of 0 and 1, and '{table.target_names[column]}' is "
            f"{table.targets[row, column]:g} in row {row + 1} of {table.name}. Use --task regression."
        )
    return replace(table, task=task, schema=table.schema.model_copy(update={"task": task}))


def _not_binary(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values) & (values != 0) & (values != 1)


def _words(relation: Relation, name: str) -> tuple[str, str] | None:
    """A label's words for false and true. Of two that are neither, such as `ham` and `spam`, the later is true."""
    levels = relation.column(name).levels
    words = [level for level in levels if as_number(level) is None]
    if words and are_truths(levels):
        spelled = {meaning(word): word for word in words}
        usual = next(pair for pair in TRUTH_WORDS if words[0].lower() in pair)
        return spelled.get(0, usual[0]), spelled.get(1, usual[1])
    # `F` beside `M` is a class, but `maybe` beside `yes` is a mistake.
    if len(words) == len(levels) == 2 and all(len(word) == 1 or meaning(word) is None for word in words):
        return min(words, key=str.casefold), max(reversed(words), key=str.casefold)
    return None


def _target(relation: Relation, target: str, name: str | None, schema: Schema) -> np.ndarray:
    """`name` is the relation's column for the schema's `target`, if it has one."""
    if name is None:
        return np.full(len(relation), np.nan)
    column, words = relation.column(name), schema.words.get(target, ())
    if column.kind == "date":
        raise UserError(f"The target '{name}' of {relation.source} holds dates, and must be {_A_TARGET}")
    usual = f"{_A_TARGET} {_CLASSES}" if len(schema.targets) == 1 else _A_TARGET
    expected = f"'{words[0]}' or '{words[1]}'." if words else usual
    values = as_numbers(relation, name, expected, words)
    if schema.task == "multilabel" and (wrong := _not_binary(values)).any():
        raise relation.refusal(name, int(wrong.argmax()), "and was a label of 0 and 1 in training.")
    return values
