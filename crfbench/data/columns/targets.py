"""From a relation to a table: what its targets mean, and which task they make."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from crfbench.data.columns.features import as_numbers, choose_inputs, encode, joined_rows
from crfbench.data.columns.times import has_time, read_times
from crfbench.data.relation import (
    TRUTH_WORDS,
    Relation,
    are_truths,
    as_number,
    find,
    find_all,
    listing,
    meaning,
    require,
)
from crfbench.errors import UserError
from crfbench.limits import MAX_OUTPUTS, require_memory, require_within
from crfbench.problem import Graph, Table
from crfbench.schema import Schema
from crfbench.spec import TaskName

_A_TARGET = "a number, true or false, or yes or no."
_CLASSES = "To predict classes, give --edges FILE, or --knn 10 to join similar rows."

_NEGATIVE_AND_POSITIVE = (("-1", "1"), ("-1", "+1"), ("-", "+"), ("neg", "pos"), ("negative", "positive"))


def make_table(
    relation: Relation,
    name: str,
    targets: Sequence[str],
    *,
    ignore: Collection[str] = (),
    time: str | None = None,
    positive: Collection[str] = (),
) -> Table:
    """The task is multilabel if every known target is 0 or 1, and else regression.

    Columns keep the file's order. `time` names the column of times, and `positive` the classes that count as 1.
    """
    chosen = {require(target, relation.places, relation.source) for target in targets}
    if not chosen:
        raise UserError(f"Nothing says which columns of {relation.source} to predict. Give --target.")
    require_within(MAX_OUTPUTS, len(chosen), "targets", relation.source, "Choose fewer with --target.")
    require_rows(relation)
    inputs, notes = choose_inputs(relation, {*chosen, *ignore})
    if not inputs:
        raise UserError(f"{relation.source} has no numeric, nominal or date column left as a feature.")
    outputs = sorted(chosen, key=relation.places.__getitem__)
    schema = Schema(
        task="regression",
        width=sum(len(column.features) for column in inputs),
        inputs=inputs,
        targets=tuple(outputs),
        words=_label_words(relation, outputs, positive),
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
    times = read_times(relation, schema.time) if schema.time and has_time(relation, schema.time) else None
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


def _label_words(
    relation: Relation, targets: Sequence[str], asked: Collection[str]
) -> dict[str, tuple[str, str]]:
    """For each label that is not simply 0 and 1, the words for its negative and its positive class."""
    words = {}
    classes: list[str] = []
    for target in targets:
        pair = _two_words(relation, target)
        if pair is None and asked and not _not_binary(relation.numbers(target)).any():
            pair = "0", "1"
        if pair is None:
            continue
        classes += pair
        values = _as_labels(relation, target, pair)
        counts = [int((values == code).sum()) for code in (0, 1)]
        words[target] = pair if positive_class(pair, counts, asked) == 1 else (pair[1], pair[0])
    require_known_positives(asked, list(dict.fromkeys(classes)), relation.source)
    return {target: pair for target, pair in words.items() if pair != ("0", "1")}


def _as_labels(relation: Relation, name: str, words: tuple[str, str]) -> np.ndarray:
    """0 for the first of the `words` and 1 for the second. Truths count in any spelling, even if they are reversed."""
    expected = f"'{words[0]}' or '{words[1]}'."
    if meaning(words[0]) == 1 and are_truths(words):
        return 1 - as_numbers(relation, name, expected)
    return as_numbers(relation, name, expected, words)


def _two_words(relation: Relation, name: str) -> tuple[str, str] | None:
    """A label's words for false and true, or two others, such as `ham` and `spam`, in sorted order."""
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
    column, words = relation.column(name), schema.words.get(target)
    if column.kind == "date":
        raise UserError(f"The target '{name}' of {relation.source} holds dates, and must be {_A_TARGET}")
    usual = f"{_A_TARGET} {_CLASSES}" if len(schema.targets) == 1 else _A_TARGET
    values = _as_labels(relation, name, words) if words else as_numbers(relation, name, usual)
    if schema.task == "multilabel" and (wrong := _not_binary(values)).any():
        raise relation.refusal(name, int(wrong.argmax()), "and was a label of 0 and 1 in training.")
    return values


def positive_class(classes: Sequence[str], counts: Sequence[int], asked: Collection[str]) -> int:
    """The position of the class that was asked for, or whose word says so, or else of the rarer one."""
    named = {found for name in asked if (found := find(name, classes)) is not None}
    if len(named) > 1:
        raise UserError(f"--positive names both {listing(classes)}. Give one of them.")
    if named:
        return classes.index(named.pop())
    if are_truths(classes):
        return int(meaning(classes[1]) == 1)
    words = [name.lower() for name in classes]
    for negative, positive in _NEGATIVE_AND_POSITIVE:
        if {negative, positive} == set(words):
            return words.index(positive)
    return int(counts[1] <= counts[0])


def require_known_positives(asked: Collection[str], classes: Sequence[str], source: str) -> None:
    """`classes` are those of all the targets that have two."""
    if asked and not classes:
        raise UserError(f"--positive does not apply: no target of {source} has just two classes.")
    for name in asked:
        if all(name.casefold() != known.casefold() for known in classes):
            raise UserError(f"--positive names '{name}', and the classes of {source} are {listing(classes)}.")


def with_positive_class(graph: Graph, asked: Collection[str]) -> Graph:
    """The graph with its positive class chosen and named, if it has two classes."""
    is_binary = len(graph.classes) == 2
    require_known_positives(asked, graph.classes if is_binary else (), graph.name)
    if not is_binary:
        return graph
    counts = np.bincount(graph.labels[graph.labelled], minlength=2).tolist()
    name = graph.classes[positive_class(graph.classes, counts, asked)]
    note = f"The positive class is '{name}'."
    return replace(
        graph,
        schema=graph.schema.model_copy(update={"positive": name}),
        notes=(*graph.notes, note),
        cautions=graph.cautions if meaning(name) == 1 else (*graph.cautions, note),
    )
