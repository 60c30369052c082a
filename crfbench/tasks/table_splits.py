"""How a table's rows are divided."""

from collections.abc import Sequence

import numpy as np

from crfbench.baselines.folds import Fold, make_folds
from crfbench.errors import UserError
from crfbench.problem import Dependence, Partition, Split, Table
from crfbench.spec import SplitName, SplitSpec

_TRAIN_FRACTION = 0.8
_FOLDS = {"kfold": 10, "time": 5}
_TUNING_FOLDS = 3
_OPTIONS = {"kfold": ["folds"], "time": ["folds", "gap"], "random": ["train_size"], "public": [], "all": []}


def splits(data: Table, spec: SplitSpec, seeds: Sequence[int]) -> list[Split]:
    name = spec.split or default_split(data, spec)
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
        return [
            Split(name, rows, seed, options=in_order, dependence=_dependence(data, in_order))
            for seed in seeds
        ]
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
        Split(name, rows, seed, fold, options, _dependence(data, options))
        for seed in seeds
        for fold, rows in enumerate(_folds(data, count, seed, _dependence(data, options)))
    ]


def default_split(data: Table, spec: SplitSpec) -> SplitName:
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


def _folds(data: Table, count: int, seed: int, dependence: Dependence) -> list[Partition]:
    folds = make_folds(data.targets, count, seed, stratify=data.task == "multilabel", dependence=dependence)
    if len(folds) < count:
        raise UserError(
            f"{len(data.labelled):,} labelled rows of {data.name} are too few for {count} folds"
            + (f" with a gap of {dependence.gap}." if dependence.gap else ".")
        )
    return [_partition(fold) for fold in folds]


def inner_partitions(data: Table, split: Split) -> list[Partition]:
    return _folds(data.revealing(split.rows.train), _TUNING_FOLDS, split.seed, split.dependence)


def _dependence(data: Table, options: dict[str, float]) -> Dependence:
    if "gap" not in options:
        return Dependence()
    return Dependence(None, np.unique(data.times, return_inverse=True)[1], int(options["gap"]))  # type: ignore


def describe_split(data: Table) -> dict[str, object]:
    return {"default_split": default_split(data, SplitSpec()), "given_splits": len(data.given)}
