"""Node classification: one graph, one class for each node."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np

from crfbench import metrics
from crfbench.errors import UserError
from crfbench.problem import UNLABELLED, Graph, Partition, Prediction, Split
from crfbench.spec import ModelSpec, Runtime, SplitSpec

_TRAIN_FRACTION = 0.6
_VALIDATION_NODES = 500


def splits(data: Graph, spec: SplitSpec, seeds: Sequence[int]) -> list[Split]:
    name = spec.split or ("public" if data.given and spec.train_size is None else "random")
    if name not in ("public", "full", "random", "all"):
        raise UserError(f"A graph has no '{name}' split. Use public, full or random.")
    if spec.folds is not None or spec.gap is not None:
        raise UserError(f"--folds and --gap are for tables, and {data.name} is a graph.")
    if name == "random":
        size = spec.train_size or _TRAIN_FRACTION
        made = [Split(name, _draw(data, size, seed), seed, options={"train_size": size}) for seed in seeds]
    elif spec.train_size is not None:
        raise UserError(f"--train-size goes with --split random, not {name}.")
    elif name == "all":
        return [Split(name, _learn_from_all(data, seed), seed) for seed in seeds]
    elif not data.given:
        raise UserError(f"{data.name} has no split of its own, which '{name}' needs. Use --split random.")
    else:
        given = [_train_on_the_rest(data, rows) if name == "full" else rows for rows in data.given]
        made = [Split(name, given[seed % len(given)], seed) for seed in seeds]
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


def _draw(data: Graph, size: float, seed: int) -> Partition:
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


def score(data: Graph, rows: np.ndarray, prediction: Prediction) -> metrics.Scores:
    return metrics.classification(data.labels[rows], prediction.values)


def check_runtime(runtime: Runtime) -> None:
    if runtime.device != "cpu":
        resolve_name("crfbench.gnn.device:require_device")(runtime.device)


def memory_needed(data: Graph, model: ModelSpec) -> int:
    """Copies of the inputs, the weights with Adam's state, and what each step keeps for its backward pass."""
    setting = {"hidden": 0, "heads": 1, "layers": 0, "iterations": 0, "dimensions": 0, "batch_size": 0}
    setting |= {key: value for key, value in model.params.items() if isinstance(value, int)}
    nodes, edges = len(data.labels), data.adjacency.nnz + len(data.labels)
    width = max(setting["hidden"] * setting["heads"], len(data.classes))
    steps = max(2, setting["layers"]) + setting["iterations"]
    weights = width * (data.features.shape[1] + width * max(0, setting["layers"] - 2))
    weights += nodes * setting["dimensions"]
    training = 2 * data.features.size + 9 * edges + steps * (3 * nodes * width + edges * setting["heads"])
    if batch := setting["batch_size"]:  # a share of that, or else one layer of the prediction
        reached = min(nodes, batch * (1 + setting["fanout"]) ** steps)
        training = max(training * reached // nodes, 6 * edges + 3 * nodes * width)
    return 4 * (2 * data.features.size + 2 * edges + 5 * weights + training)


def describe(data: Graph) -> dict[str, Any]:
    edges = data.adjacency.tocoo()
    ends = data.labels[edges.row], data.labels[edges.col]
    known = (ends[0] != UNLABELLED) & (ends[1] != UNLABELLED)
    return {
        "nodes": len(data.labels),
        "edges": data.adjacency.nnz // 2,
        "features": data.features.shape[1],
        "classes": len(data.classes),
        "unlabelled_nodes": int((data.labels == UNLABELLED).sum()),
        "isolated_nodes": int((np.diff(data.adjacency.indptr) == 0).sum()),
        "edges_within_a_class": round(float((ends[0] == ends[1])[known].mean()), 3) if known.any() else None,
        "given_splits": len(data.given),
    }
