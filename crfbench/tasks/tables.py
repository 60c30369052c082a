"""The multilabel, regression and hybrid tasks: rows of features, each with several outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from crfbench import metrics
from crfbench.baselines.folds import Fold, make_folds
from crfbench.baselines.forest_size import rows_for_a_tree, values_per_tree
from crfbench.errors import UserError
from crfbench.limits import why_not_learned
from crfbench.plugins import is_loaded
from crfbench.problem import Partition, Prediction, Split, Table
from crfbench.spec import ModelSpec, Runtime, SplitName, SplitSpec

_TRAIN_FRACTION = 0.8
_FOLDS = {"kfold": 10, "time": 5}
_TUNING_FOLDS = 3
_OPTIONS = {"kfold": ["folds"], "time": ["folds", "gap"], "random": ["train_size"], "public": [], "all": []}
_ABSENT_PARTS: dict[str, Any] = {"hidden": 0, "estimators": (), "graphs": ()}


def splits(data: Table, spec: SplitSpec, seeds: Sequence[int]) -> list[Split]:
    name = spec.split or _default_split(data, spec)
    if name not in _OPTIONS:
        raise UserError(f"A table has no '{name}' split. Use kfold, public, random or time.")
    for option in ("train_size", "folds", "gap"):
        if getattr(spec, option) is not None and option not in _OPTIONS[name]:
            homes = " or ".join(split for split, options in _OPTIONS.items() if option in options)
            raise UserError(f"--{option.replace('_', '-')} goes with --split {homes}, not {name}.")
    if not len(data.labelled):
        raise UserError(f"No row of {data.name} is labelled, so there is nothing to learn from or to score.")
    if name == "all":
        rows = _partition(Fold(data.labelled, data.labelled[:0]))
        in_order: dict[str, float] = {} if data.times is None else {"gap": _gap(data, spec)}
        return [Split(name, rows, seed, options=in_order) for seed in seeds]
    if name == "public":
        rows = _given(data)
        return [Split(name, rows, seed) for seed in seeds]
    if name == "random":
        size = spec.train_size or _TRAIN_FRACTION
        return [Split(name, _draw(data, size, seed), seed, options={"train_size": size}) for seed in seeds]
    count = spec.folds or _FOLDS[name]
    gap = _gap(data, spec) if name == "time" else None
    options: dict[str, float] = {"folds": count} if gap is None else {"folds": count, "gap": gap}
    return [
        Split(name, rows, seed, fold, options)
        for seed in seeds
        for fold, rows in enumerate(_folds(data, count, seed, gap))
    ]


def _default_split(data: Table, spec: SplitSpec) -> SplitName:
    if spec.train_size is not None:
        return "random"
    if data.held_out:
        return "public"
    return "kfold" if data.times is None else "time"


def _partition(fold: Fold) -> Partition:
    return Partition(fold.train, fold.train[:0], fold.test)


def _given(data: Table) -> Partition:
    if not data.given:
        raise UserError(f"{data.name} has no split of its own, which 'public' needs. Use --split kfold.")
    fold = Fold(
        *(np.intersect1d(rows, data.labelled) for rows in (data.given[0].visible, data.given[0].test))
    )
    for part, rows in fold._asdict().items():
        if not len(rows):
            raise UserError(f"The public split of {data.name} leaves no labelled {part} row.")
    return _partition(fold)


def _draw(data: Table, size: float, seed: int) -> Partition:
    """Train on a fraction or a count of the rows, and test on the rest."""
    rows = np.random.default_rng(seed).permutation(data.labelled)
    count = round(size * len(rows)) if size < 1 else int(size)
    if not 2 <= count < len(rows):
        raise UserError(
            f"--train-size {size:g} takes {count:,} of the {len(rows):,} labelled rows of {data.name}. "
            "Training needs at least two, and testing one."
        )
    return _partition(Fold(np.sort(rows[:count]), np.sort(rows[count:])))


def _gap(data: Table, spec: SplitSpec) -> int:
    if data.times is None:
        raise UserError(f"{data.name} has no timestamps, which the time split needs. Use --split kfold.")
    if (late := np.flatnonzero(~(np.diff(data.times) >= 0))).size:
        raise UserError(f"{data.name} leaves time order at row {late[0] + 2}. Sort it, or use --split kfold.")
    return data.gap if spec.gap is None else spec.gap


def _folds(data: Table, count: int, seed: int, gap: int | None) -> list[Partition]:
    folds = make_folds(data.targets, count, seed, stratify=data.task == "multilabel", gap=gap)
    if len(folds) < count:
        raise UserError(
            f"{len(data.labelled):,} labelled rows of {data.name} are too few for {count} folds"
            + (f" with a gap of {gap}." if gap else ".")
        )
    return [_partition(fold) for fold in folds]


def inner_partitions(data: Table, split: Split) -> list[Partition]:
    return _folds(data.revealing(split.rows.train), _TUNING_FOLDS, split.seed, split.gap)


def score(data: Table, rows: np.ndarray, prediction: Prediction) -> metrics.Scores:
    if data.task == "multilabel":
        again = prediction.given
        given = (lambda known: again(known).values) if again else None
        return metrics.multilabel(data.targets[rows], prediction.values, prediction.label_sets(), given)
    if data.task == "hybrid":
        return metrics.hybrid(data.targets[rows], prediction.values, prediction.null_probability)
    return metrics.regression(data.targets[rows], prediction.values, prediction.std)


def check_runtime(runtime: Runtime) -> None:
    if runtime.device != "cpu":
        raise UserError(
            f"The models for tables run on the CPU, not on '{runtime.device}'. Leave out --device."
        )


def memory_needed(data: Table, model: ModelSpec) -> int:
    """Copies of the inputs, the forests' nodes, the network with Adam's state, the kernel and the field."""
    setting = _ABSENT_PARTS | ({} if is_loaded(model.name) else model.params)
    rows, outputs = data.targets.shape
    parts = {model.name, *setting["estimators"]}
    network = setting["hidden"] * (3 * (data.features.shape[1] + outputs) + rows)
    learned = 0 if why_not_learned(outputs, data.structure is not None) else len(setting["graphs"])
    field = 4 * len(setting["estimators"]) * rows * outputs + 4 * learned * outputs**2
    kernel = 7 * min(rows, setting["landmarks"]) ** 2 if "kernel-ridge" in parts else 0
    return 8 * (5 * data.size + _forests(data, parts, setting) + network + kernel + field)


def _forests(data: Table, parts: set[str], setting: dict[str, Any]) -> int:
    """The values in their nodes. Behind a classifier, a forest takes the nulls for unknown."""
    targets, values = data.targets, 0
    if "rf" in parts:
        if setting.get("classifier", "none") != "none":
            targets = np.where(targets == 0, np.nan, targets)
        values += setting["trees"] * values_per_tree(
            targets, rows_for_a_tree(*targets.shape), setting["min_leaf"]
        )
    if "extra-trees" in parts:
        values += setting["trees"] * values_per_tree(targets, setting["drawn"], min_leaf=1)
    return values


def describe(data: Table) -> dict[str, Any]:
    known = data.targets[~np.isnan(data.targets)]
    stored = data.features.data if sparse.issparse(data.features) else data.features
    facts: dict[str, Any] = {
        "rows": len(data.targets),
        "features": len(data.feature_names),
        "targets": len(data.target_names),
        "sparse": sparse.issparse(data.features),
        "missing_feature_values": int(np.isnan(stored).sum()),
        "unknown_target_values": data.targets.size - known.size,
    }
    if known.size and data.task == "multilabel":
        facts["labels_per_row"] = round(float(known.sum() / len(data.labelled)), 3)
    if known.size and data.task == "hybrid":
        facts["share_null"] = round(float((known == 0).mean()), 3)
    return facts | {"default_split": _default_split(data, SplitSpec()), "given_splits": len(data.given)}
