"""Which of two classes is the one to detect."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from crfbench.data.relation import are_truths, meaning
from crfbench.data.selection import find, listing
from crfbench.errors import UserError
from crfbench.problem import Graph

_NEGATIVE_AND_POSITIVE = (("-1", "1"), ("-1", "+1"), ("-", "+"), ("neg", "pos"), ("negative", "positive"))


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
