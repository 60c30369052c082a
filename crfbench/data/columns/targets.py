"""How columns become targets: their values, their positive class, and the task that they make."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from crfbench.data.columns.features import hstack_row_major, require_unit
from crfbench.data.relation import (
    BOOLEAN_WORDS,
    Relation,
    are_booleans,
    find_name,
    find_names,
    listing,
    numeric_value,
    parse_number,
)
from crfbench.errors import UserError
from crfbench.problem import Graph, Table
from crfbench.schema import Schema
from crfbench.spec import TaskName
from crfbench.support.limits import require_memory

_VALID_TARGET = "a number, true or false, or yes or no."
_HOW_TO_CLASSIFY = "To predict classes, give --edges FILE, or --knn 10 to join similar rows."
_NEGATIVE_AND_POSITIVE = (("-1", "1"), ("-1", "+1"), ("-", "+"), ("neg", "pos"), ("negative", "positive"))


def read_targets(relation: Relation, schema: Schema) -> np.ndarray:
    """(rows, targets). A target that the relation lacks is unknown."""
    require_memory(8 * len(relation) * len(schema.targets), f"Reading the targets of {relation.source}")
    names = find_names(schema.targets, relation.positions)
    columns = []
    for target, name in zip(schema.targets, names, strict=True):
        values = _read_target(relation, name, target, schema) if name else np.full(len(relation), np.nan)
        columns.append(values[:, None])
    return hstack_row_major(columns)


def _read_target(relation: Relation, name: str, target: str, schema: Schema) -> np.ndarray:
    """`name` is the relation's column for the schema's `target`. The two may differ in letter case."""
    if relation.column(name).kind == "date":
        raise UserError(f"The target '{name}' of {relation.source} holds dates, and must be {_VALID_TARGET}")
    if target in schema.words:
        values = _read_label(relation, name, schema.words[target])
    else:
        expected = f"{_VALID_TARGET} {_HOW_TO_CLASSIFY}" if len(schema.targets) == 1 else _VALID_TARGET
        values = relation.as_numbers(name, expected)
    require_unit(relation, name, schema.units.get(target, ""))
    if schema.task == "multilabel" and not are_binary(values):
        row = _is_not_binary(values).argmax()
        raise relation.cell_error(name, row, "and was a label of 0 and 1 in training.")
    return values


def _read_label(relation: Relation, name: str, words: tuple[str, str]) -> np.ndarray:
    """0 for the first of the `words` and 1 for the second. Booleans count in any spelling."""
    expected = f"'{words[0]}' or '{words[1]}'."
    false_is_positive = are_booleans(words) and numeric_value(words[0]) == 1
    if false_is_positive:
        return 1 - relation.as_numbers(name, expected)
    return relation.as_numbers(name, expected, words)


def with_task(table: Table, task: TaskName) -> Table:
    """The same table for this task, if its targets allow that."""
    if task == "multilabel" and not are_binary(table.targets):
        row, column = np.argwhere(_is_not_binary(table.targets))[0]
        raise UserError(
            f"The multilabel task needs labels of 0 and 1, and '{table.target_names[column]}' is "
            f"{table.targets[row, column]:g} in row {row + 1} of {table.name}. Use --task regression."
        )
    return replace(table, task=task, schema=table.schema.model_copy(update={"task": task}))


def are_binary(values: np.ndarray) -> bool:
    """Whether every known value is 0 or 1."""
    return not _is_not_binary(values).any()


def _is_not_binary(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values) & (values != 0) & (values != 1)


def label_words(
    relation: Relation, targets: Sequence[str], positive: Collection[str]
) -> dict[str, tuple[str, str]]:
    """For each label that is not simply 0 and 1, the words for its negative and its positive class.

    `positive` holds the classes that --positive names.
    """
    words = {}
    all_classes: list[str] = []
    for target in targets:
        classes = _two_words(relation.column(target).levels)
        if classes is None and positive and are_binary(relation.numbers(target)):
            classes = "0", "1"
        if classes is None:
            continue
        all_classes += classes
        values = _read_label(relation, target, classes)
        counts = [int((values == code).sum()) for code in (0, 1)]
        chosen = _positive_class(classes, counts, positive)
        words[target] = classes[1 - chosen], classes[chosen]
    _require_known_positives(positive, list(dict.fromkeys(all_classes)), relation.source)
    return {target: pair for target, pair in words.items() if pair != ("0", "1")}


def _two_words(levels: Sequence[str]) -> tuple[str, str] | None:
    """A label's words for false and true, or two others, such as `ham` and `spam`, in sorted order."""
    words = [level for level in levels if parse_number(level) is None]
    if words and are_booleans(levels):
        word_by_value = {numeric_value(word): word for word in words}
        false, true = next(pair for pair in BOOLEAN_WORDS if words[0].lower() in pair)
        return word_by_value.get(0, false), word_by_value.get(1, true)
    # `F` beside `M` is a class, but `maybe` beside `yes` is a mistake.
    has_boolean_word = any(len(word) != 1 and numeric_value(word) is not None for word in words)
    if len(words) == len(levels) == 2 and not has_boolean_word:
        first, second = sorted(words, key=str.casefold)
        return first, second
    return None


def with_positive_class(graph: Graph, positive: Collection[str]) -> Graph:
    """The graph with its positive class chosen and named, if it has two classes."""
    is_binary = len(graph.classes) == 2
    _require_known_positives(positive, graph.classes if is_binary else (), graph.name)
    if not is_binary:
        return graph
    counts = np.bincount(graph.labels[graph.labelled], minlength=2).tolist()
    name = graph.classes[_positive_class(graph.classes, counts, positive)]
    note = f"The positive class is '{name}'."
    is_obvious = numeric_value(name) == 1
    return replace(
        graph,
        schema=graph.schema.model_copy(update={"positive": name}),
        notes=(*graph.notes, note),
        cautions=graph.cautions if is_obvious else (*graph.cautions, note),
    )


def _positive_class(classes: Sequence[str], counts: Sequence[int], positive: Collection[str]) -> int:
    """Of two classes, the one that --positive names, or whose word says so, or else the rarer one."""
    named = {find_name(name, classes) for name in positive} - {None}
    if len(named) > 1:
        raise UserError(f"--positive names both {listing(classes)}. Give one of them.")
    if named:
        return classes.index(named.pop())
    if are_booleans(classes):
        return int(numeric_value(classes[1]) == 1)
    words = [name.lower() for name in classes]
    for negative_word, positive_word in _NEGATIVE_AND_POSITIVE:
        if {negative_word, positive_word} == set(words):
            return words.index(positive_word)
    return int(counts[1] <= counts[0])


def _require_known_positives(positive: Collection[str], classes: Sequence[str], source: str) -> None:
    """`classes` are those of all the targets that have two."""
    if positive and not classes:
        raise UserError(f"--positive does not apply: no target of {source} has just two classes.")
    for name in positive:
        if all(name.casefold() != known.casefold() for known in classes):
            raise UserError(f"--positive names '{name}', and the classes of {source} are {listing(classes)}.")
