"""How a graph's nodes are divided."""

from collections.abc import Sequence

import numpy as np

from crfbench.baselines.folds import Fold, without_seen_groups
from crfbench.errors import UserError
from crfbench.problem import Dependence, Graph, Partition, Split
from crfbench.spec import SplitSpec
from crfbench.tasks.table_splits import on_unscored

_TRAIN_FRACTION = 0.6
_VALIDATION_NODES = 500


def splits(data: Graph, spec: SplitSpec, seeds: Sequence[int]) -> list[Split]:
    name = spec.split or ("public" if data.given and spec.train_size is None else "random")
    if name not in ("public", "full", "random", "all"):
        raise UserError(f"A graph has no '{name}' split. Use public, full or random.")
    if spec.folds is not None or spec.gap is not None:
        raise UserError(f"--folds and --gap are for tables, and {data.name} is a graph.")
    together = Dependence(data.groups.together)
    if name == "random":
        size = spec.train_size or _TRAIN_FRACTION
        made = [
            Split(name, _draw(data, size, seed), seed, None, {"train_size": size}, together) for seed in seeds
        ]
    elif spec.train_size is not None:
        raise UserError(f"--train-size goes with --split random, not {name}.")
    elif name == "all":
        return [Split(name, _learn_from_all(data, seed), seed) for seed in seeds]
    elif not data.given:
        raise UserError(f"{data.name} has no split of its own, which '{name}' needs. Use --split random.")
    else:
        given = [_train_on_the_rest(data, rows) if name == "full" else rows for rows in data.given]
        fair = [_without_seen_groups(data, rows) for rows in given]
        notes = on_unscored(len(given[0].test) - len(fair[0].test), data.schema.group)
        made = [Split(name, fair[seed % len(fair)], seed, None, {}, together, notes) for seed in seeds]
    for split in made:
        for part, size in split.rows.sizes.items():
            if not size:
                raise UserError(f"The {name} split of {data.name} leaves no labelled {part} node.")
    return made


def _learn_from_all(data: Graph, seed: int) -> Partition:
    """Early stopping still needs its validation nodes."""
    rows = splits(data, SplitSpec(), [seed])[0].rows
    return _train_on_the_rest(data, Partition(rows.train, rows.validation, rows.test[:0]))


def _train_on_the_rest(data: Graph, rows: Partition) -> Partition:
    train = np.setdiff1d(data.labelled, np.union1d(rows.validation, rows.test))
    return Partition(train, rows.validation, rows.test)


def _without_seen_groups(data: Graph, rows: Partition) -> Partition:
    fair = without_seen_groups(Fold(rows.visible, rows.test), data.groups.strict)
    return Partition(rows.train, rows.validation, fair.test)


def _draw(data: Graph, size: float, seed: int) -> Partition:
    """The first labelled node of each group is drawn, and the others follow it."""
    groups, labelled = data.groups.together, data.labelled
    if groups is None:
        return _draw_nodes(data, size, seed)
    first_nodes = labelled[np.unique(groups[labelled], return_index=True)[1]]
    drawn = _draw_nodes(data.revealing(first_nodes), size, seed)
    parts = drawn.train, drawn.validation, drawn.test
    return Partition(*(labelled[np.isin(groups[labelled], groups[part])] for part in parts))


def _draw_nodes(data: Graph, size: float, seed: int) -> Partition:
    """Train on a fraction or a count of each class, and halve the rest of it for validation and test.

    With a count, validation takes about 500 nodes at most, as the public splits do.
    """
    generator = np.random.default_rng(seed)
    members = [generator.permutation(np.flatnonzero(data.labels == c)) for c in range(len(data.classes))]
    sizes = np.array([len(nodes) for nodes in members])
    if size < 1:
        train, share = np.minimum(sizes, np.maximum(1, np.round(size * sizes))).astype(int), 0.5
    elif (short := np.flatnonzero((sizes > 0) & (sizes < size))).size:
        raise UserError(
            f"--train-size {size:g} is more than the {sizes[short[0]]} labelled nodes of the class "
            f"'{data.classes[short[0]]}' in {data.name}. Give a smaller count, or a fraction."
        )
    else:
        train = np.minimum(sizes, int(size))
        share = min(0.5, _VALIDATION_NODES / max(1, (sizes - train).sum()))
    # Rounding the running total keeps the overall share right however small the classes are.
    validation = np.diff(np.round(share * np.cumsum(sizes - train)), prepend=0).astype(int)
    pieces = [np.split(nodes, [t, t + v]) for nodes, t, v in zip(members, train, validation, strict=True)]
    return Partition(*(np.sort(np.concatenate(part)) for part in zip(*pieces, strict=True)))


def inner_partitions(data: Graph, split: Split) -> list[Partition]:
    return [Partition(split.rows.train, split.rows.validation, test=split.rows.validation)]
